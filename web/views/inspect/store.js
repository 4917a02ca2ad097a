import { getLevelParams, openLevel } from "../../components/selection.js";
import { loadModel } from "../../storage/models.js";

/** @import {Args, CauseRow, DecisionTrace, ModelSummary, FinishedEpisode, TracedEpisode} from "../../runtime/messages.js" */

export const LIVE_MODEL_REF = "live";
const PREFETCH_COUNT = 12;
const MIN_POLL_INTERVAL_MS = 1000;
/** Fetching a live actor uses at most this fraction of the trainer's time, whatever its size. */
const MAX_POLL_TIME_FRACTION = 0.04;

/** Holds the Inspect view's state for one URL: the model, the traced episode and other episodes. */
export class InspectStore {
  name = "";
  /** @type {ModelSummary | undefined} */
  summary;
  /** @type {import("../../components/selection.js").LoadedLevel | undefined} */
  level;
  /** @type {TracedEpisode | undefined} */
  episode;
  /** @type {number | null} */
  unit = null;
  /** @type {FinishedEpisode[]} */
  episodes = [];
  /** @type {CauseRow[]} */
  causes = [];
  /** The actor's training decision count when `episodes` were played. */
  playedAtDecisions = 0;
  pollIntervalMs = MIN_POLL_INTERVAL_MS;
  error = "";
  /** @type {DecisionTrace[]} */
  #decisions = [];
  #isFetching = false;
  #abortController = new AbortController();
  #context;

  /** @param {import("../../app/types.js").AppContext} context @param {Record<string, string>} params */
  constructor(context, params) {
    this.#context = context;
    this.params = params;
    this.isLive = params.model === LIVE_MODEL_REF && !params.run;
    this.episodeIndex = Number(params.episode ?? 0);
  }

  /** Makes all later calls reject, because the worker holds only the current store's model. */
  close() {
    this.#abortController.abort();
  }

  get isClosed() {
    return this.#abortController.signal.aborted;
  }

  get hasEpisodes() {
    return this.episodes.length === this.summary?.episodes;
  }

  /**
   * Reuses the episodes of `previousStore` if it has the same fixed model and the same level.
   * @param {InspectStore} previousStore
   */
  reuseEpisodes(previousStore) {
    const getCacheKey = (/** @type {InspectStore} */ { params }) =>
      JSON.stringify([params.model, getLevelParams(params)]);
    const mayHaveChanged = [this, previousStore].some(({ isLive, params }) => isLive || params.run);
    if (
      mayHaveChanged ||
      !previousStore.hasEpisodes ||
      getCacheKey(this) !== getCacheKey(previousStore)
    )
      return;
    [this.episodes, this.causes] = [previousStore.episodes, previousStore.causes];
  }

  async loadModelAndLevel() {
    const { game } = await this.#openModel();
    const { level, params } = await openLevel(this.#context, game, this.params);
    [this.level, this.params] = [level, params];
    await this.traceEpisode(0);
  }

  /** Fetches the actor in training, and returns whether it has changed. */
  async refreshLiveModel() {
    const previousDecisionCount = this.summary?.decisions;
    return (await this.#openModel()).decisions !== previousDecisionCount;
  }

  /**
   * Replays the episode, keeping its first `prefixLength` decisions.
   * @param {number} prefixLength
   */
  async traceEpisode(prefixLength) {
    if (this.level)
      this.episode = await this.#callWorker(
        "inspection.trace_episode",
        this.level.choice,
        this.episodeIndex,
        prefixLength,
      );
    this.#decisions = this.#decisions.slice(0, prefixLength);
  }

  /**
   * Selects a hidden unit, or none for null, and clears the cached decision traces.
   * @param {number | null} unit
   */
  selectUnit(unit) {
    this.unit = unit;
    this.#decisions = [];
  }

  /**
   * Returns the decision's trace, or undefined until `prefetchDecisions` has fetched it.
   * @param {number} decisionIndex
   */
  getDecision(decisionIndex) {
    return /** @type {DecisionTrace | undefined} */ (this.#decisions[decisionIndex]);
  }

  /**
   * Fetches missing traces within `PREFETCH_COUNT` decisions of `decisionIndex`.
   * @param {number} decisionIndex
   */
  async prefetchDecisions(decisionIndex) {
    const decisions = this.#decisions;
    const endIndex = Math.min(decisionIndex + PREFETCH_COUNT, this.episode?.ticks.length ?? 0);
    let startIndex = decisionIndex;
    while (startIndex < endIndex && decisions[startIndex]) startIndex++;
    if (startIndex >= endIndex || this.#isFetching) return;
    // The flag stays set after a failure, so that the request is not repeated on every frame.
    this.#isFetching = true;
    const traces = await this.#callWorker("inspection.trace_decisions", startIndex, this.unit);
    for (const [index, decision] of traces.entries()) decisions[startIndex + index] = decision;
    this.#isFetching = false;
  }

  /** Plays every episode of the level, one per worker call. @param {() => void} onEpisode */
  async playAllEpisodes(onEpisode) {
    /** @type {FinishedEpisode[]} */
    const episodes = [];
    this.episodes = episodes;
    this.playedAtDecisions = this.summary?.decisions ?? 0;
    while (this.level && episodes === this.episodes && !this.hasEpisodes) {
      episodes.push(
        await this.#callWorker("inspection.play_level", this.level.choice, episodes.length),
      );
      const endings = this.episodes.map(({ ending }) => ending);
      this.causes = await this.#callWorker("inspection.count_failure_causes", endings);
      onEpisode();
    }
  }

  async #openModel() {
    const { library, workers } = this.#context;
    const { run: runId, model: modelRef = "champion" } = this.params;
    if (runId) {
      const checkpoint = await library.getFile("runs", runId);
      this.name = (await library.getItem("runs", runId)).name;
      this.summary = await this.#callWorker("inspection.open_run", checkpoint, this.name);
    } else if (this.isLive) {
      // Only PPO's checkpoint has more to display than the actor, because it includes the critic.
      const learner = this.summary?.learner ?? "ppo";
      const trainingWorker = await workers.getTrainingWorker();
      const startTime = performance.now();
      const exportKind = learner === "ppo" ? "checkpoint" : "actor";
      const fileBytes = await trainingWorker.call("training.export_file", exportKind);
      this.name = "The run in training";
      this.pollIntervalMs = Math.max(
        MIN_POLL_INTERVAL_MS,
        this.summary ? (performance.now() - startTime) / MAX_POLL_TIME_FRACTION : 0,
      );
      this.summary = await (learner === "ppo"
        ? this.#callWorker("inspection.open_run", fileBytes, this.name)
        : this.#callWorker("inspection.open_model", fileBytes, this.name, learner));
    } else {
      const { name, bytes } = await loadModel(library, modelRef);
      this.name = name;
      this.summary = await this.#callWorker("inspection.open_model", bytes, name);
    }
    return this.summary;
  }

  /** @template {import("../../runtime/messages.js").Call} Name @param {Name} callName @param {Args<Name>} args */
  async #callWorker(callName, ...args) {
    const worker = await this.#context.workers.getEvaluationWorker();
    this.#abortController.signal.throwIfAborted();
    const response = await worker.call(callName, ...args);
    this.#abortController.signal.throwIfAborted();
    return response;
  }
}
