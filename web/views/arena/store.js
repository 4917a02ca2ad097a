import { runEvaluation } from "../../app/evaluation-job.js";
import { GAMES } from "../../app/games.js";
import { AsyncTask } from "../../components/async-task.js";
import { formatCount, getErrorMessage } from "../../components/formatting.js";
import {
  DEFAULT_LEVEL,
  getGeneratorParams,
  getLevelParams,
  getModelGame,
  openLevel,
} from "../../components/selection.js";
import { PALETTE } from "../../renderer/palette.js";
import { getPoseAt, getTrajectoryLength } from "../../renderer/trajectory.js";
import { assertValid } from "../../runtime/schemas.js";
import { getPolicySession, loadModel, POLICY_REF } from "../../storage/models.js";
import { SANDBOX_EVALUATION_NOTE } from "../code/session.js";
import { TRAINING_LEVEL } from "./memorisation-trap.js";

/** @import {AppContext} from "../../app/types.js" */
/** @import {Model} from "../../storage/models.js" */
/** @import {ChosenLevel, FinishedEpisode, Ranking} from "../../runtime/messages.js" */
/** @import {LoadedLevel} from "../../components/selection.js" */
/** @typedef {Model & {colour: string, badge: string}} ArenaModel */
/**
 * @typedef {object} Roster
 * @property {string} game
 * @property {ArenaModel[]} racingModels
 * @property {string[]} unreadableRefs The references that failed to load.
 * @property {string[]} errorMessages The reasons why models were excluded.
 */
/** @typedef {FinishedEpisode & {label: string, colour: string, badge: string, exposure?: string, ref?: string}} Racer */

export const DEFAULT_LEVEL_COUNT = "200";
const DEFAULT_MODELS = "champion,heuristic,hold-right,random";
const MAX_MODELS = 60;
const MODEL_COLOURS = ["#ffe066", "#3ee6ff", "#ff93ab", "#5dffb0", "#b79cff", "#ffb547", "#8fb0ff"];

/**
 * Returns A to Z, then A2 and so on. A plain number would look like a rank.
 * @param {number} index
 */
const getBadge = (index) =>
  `${String.fromCharCode(65 + (index % 26))}${index < 26 ? "" : Math.floor(index / 26) + 1}`;

/** Holds the Arena's models, their race on one level, and their ranking on many levels. */
export class ArenaStore {
  /** @type {Record<string, string>} */
  params = {};
  /**
   * Running the policy again replaces its session, which invalidates the roster.
   * @type {Model["session"]}
   */
  #policySession;
  #context;

  /** @param {AppContext} context @param {() => void} requestRender */
  constructor(context, requestRender) {
    this.#context = context;
    /** @type {AsyncTask<Roster>} */
    this.roster = new AsyncTask(() => [this.refs.join(), this.#policySession], requestRender);
    const createInputsGetter = (/** @type {() => unknown} */ getExtraInputs) => () => [
      this.roster.value,
      JSON.stringify(getExtraInputs()),
    ];
    const getLevel = () => getLevelParams(this.params);
    const getSettings = () => this.#settings;
    /** @type {AsyncTask<{level: LoadedLevel, racers: Racer[]}>} */
    this.race = new AsyncTask(createInputsGetter(getLevel), requestRender);
    /** The memorisation trap's race on the training level. @type {AsyncTask<Racer[]>} */
    this.trainingLevelRace = new AsyncTask(() => [this.roster.value], requestRender);
    /** @type {AsyncTask<Ranking>} */
    this.ranking = new AsyncTask(createInputsGetter(getSettings), requestRender);
  }

  get refs() {
    return [...new Set((this.params.models ?? DEFAULT_MODELS).split(",").filter(Boolean))];
  }

  get #settings() {
    return { ...getGeneratorParams(this.params), wide: this.params.wide ?? DEFAULT_LEVEL_COUNT };
  }

  /**
   * Loads the models and the level in `params`, runs the race, then starts the ranking.
   * @param {Record<string, string>} params
   */
  async loadFromParams(params) {
    // Add the level, because a URL with no parameters restores the previous state.
    this.params = params.own ? params : { level: DEFAULT_LEVEL, ...params };
    this.#policySession = this.refs.includes(POLICY_REF) ? getPolicySession() : undefined;
    this.#context.navigate("arena", this.params, { replace: true });
    const requestedParams = this.params;
    await this.roster.ensureStarted(({ signal }) => this.#loadRoster(this.refs, signal));
    const roster = this.roster.value;
    if (requestedParams !== this.params || !roster?.racingModels.length) return;
    await this.race.start(async ({ signal }) => {
      const { level, params } = await openLevel(this.#context, roster.game, requestedParams);
      signal.throwIfAborted();
      if (params !== requestedParams) return void this.loadFromParams(params);
      const racers = [
        ...(await this.#loadUserRacer(level)),
        ...(await this.#playLevel(roster, level, signal)),
      ];
      return { level, racers: racers.sort(compareRacers) };
    });
    if (requestedParams !== this.params) return;
    if (params.trap) {
      this.trainingLevelRace.ensureStarted(async ({ signal }) => {
        const worker = await this.#context.workers.getEvaluationWorker();
        const levelChoice = { level: TRAINING_LEVEL };
        const level = await worker.call("choices.describe_level", roster.game, levelChoice);
        return this.#playLevel(roster, level, signal);
      });
    }
    this.rankModels();
  }

  /** Starts the ranking unless it is current. It runs in the sandbox if any model needs code. */
  rankModels() {
    const modelFiles = (this.roster.value?.racingModels ?? []).map(
      ({ name, bytes }) => /** @type {[string, Model["bytes"]]} */ ([name, bytes]),
    );
    const session = this.roster.value?.racingModels.find((model) => model.session)?.session;
    const { workers } = session ?? this.#context;
    return this.ranking.ensureStarted(async ({ signal, reportProgress }) => {
      session?.terminateOnAbort(signal);
      const rankingJson = await runEvaluation(
        workers,
        ["rank", modelFiles, this.#settings],
        signal,
        reportProgress,
      );
      /** @type {Ranking | undefined} */
      const ranking = rankingJson && JSON.parse(rankingJson);
      if (session && ranking) {
        assertValid(
          ranking.ranking.every(({ entrant }) => entrant in modelFiles),
          "these models",
        );
        ranking.details = [SANDBOX_EVALUATION_NOTE, ...ranking.details];
      }
      return ranking;
    });
  }

  /**
   * Loads `refs` and keeps the models of the most common game. A file that fails to load does not
   * affect the others.
   * @param {string[]} refs @param {AbortSignal} signal @returns {Promise<Roster>}
   */
  async #loadRoster(refs, signal) {
    /** @type {Record<string, Model[]>} */
    const modelsByGame = {};
    /** @type {Map<string, string>} */
    const errorsByRef = new Map();
    for (const ref of refs) {
      signal.throwIfAborted();
      try {
        const model = await loadModel(this.#context.library, ref);
        const game = model.session?.plan.game ?? (await getModelGame(this.#context, model));
        modelsByGame[game] = [...(modelsByGame[game] ?? []), model];
      } catch (error) {
        errorsByRef.set(ref, getErrorMessage(error));
      }
    }
    const gameGroups = Object.entries(modelsByGame).sort(([, a], [, b]) => b.length - a.length);
    const [[game, models] = ["", []], ...otherGroups] = gameGroups;
    const errorMessages = [
      ...new Set(errorsByRef.values()),
      ...otherGroups.flatMap(([otherGame, models]) =>
        models.map(
          ({ name }) =>
            `${name} plays ${GAMES[otherGame].title}, but this race uses ${GAMES[game].title}.`,
        ),
      ),
    ];
    if (models.length > MAX_MODELS) {
      const excludedCountText = formatCount(models.length - MAX_MODELS, "model");
      errorMessages.push(
        `The Arena takes at most ${MAX_MODELS} models. Omitted: ${excludedCountText}.`,
      );
    }
    // Make the names unique, because a class's files may all be named "actor".
    const usedNames = new Set(["You"]);
    const racingModels = models.slice(0, MAX_MODELS).map((model, index) => {
      const stem = model.name.replace(/\.safetensors$/i, "");
      let name = stem;
      for (let suffix = 2; usedNames.has(name); suffix++) name = `${stem} (${suffix})`;
      usedNames.add(name);
      return {
        ...model,
        name,
        colour: MODEL_COLOURS[index % MODEL_COLOURS.length],
        badge: getBadge(index),
      };
    });
    return { game, racingModels, errorMessages, unreadableRefs: [...errorsByRef.keys()] };
  }

  /**
   * Plays one episode of the level with each model in the roster.
   * @param {Roster} roster @param {ChosenLevel} level @param {AbortSignal} signal
   */
  async #playLevel({ racingModels }, { choice: levelChoice }, signal) {
    const worker = await this.#context.workers.getEvaluationWorker();
    /** @type {Racer[]} */
    const racers = [];
    for (const { bytes, name: label, session, ...modelProperties } of racingModels) {
      signal.throwIfAborted();
      session?.terminateOnAbort(signal);
      const episode =
        session?.playEpisode(bytes, levelChoice) ??
        worker.call("evaluation.play_level", bytes, levelChoice);
      racers.push({ ...(await episode), ...modelProperties, label });
    }
    return racers;
  }

  /**
   * Returns the user's fastest unassisted demo of `level` as a racer, or [] if there is none.
   * @param {ChosenLevel} level @returns {Promise<Racer[]>}
   */
  async #loadUserRacer(level) {
    const { workers, library } = this.#context;
    const { items } = await library.listItems("demos", { mine: true });
    const userDemos = items
      .filter(({ facts }) => facts.level_digest === level.digest && facts.source === "player")
      .sort((a, b) => Number(a.facts.ticks) - Number(b.facts.ticks));
    const worker = await workers.getEvaluationWorker();
    for (const demo of userDemos) {
      const demoBytes = await library.getFile("demos", demo.id);
      const episode = await worker.call("play.replay_demo", demoBytes);
      if (episode.scene.id !== level.scene) continue;
      const deaths = Array(getPoseAt(episode.trajectory, Infinity).deaths);
      const ending = { cause: null, progress: 1, deaths };
      return [{ ...episode, ending, label: "You", colour: PALETTE.ink, badge: "★" }];
    }
    return [];
  }
}

/**
 * Orders clears by duration, followed by failures by progress.
 * @param {Racer} a @param {Racer} b
 */
function compareRacers(a, b) {
  if (!a.ending.cause && !b.ending.cause) {
    return getTrajectoryLength(a.trajectory) - getTrajectoryLength(b.trajectory);
  }
  return Number(!b.ending.cause) - Number(!a.ending.cause) || b.ending.progress - a.ending.progress;
}
