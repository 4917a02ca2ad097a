import { runEvaluation, runSplitEvaluation } from "../../app/evaluation-job.js";
import { getErrorMessage } from "../../components/formatting.js";
import { parseReport } from "../../components/report.js";
import { Curves } from "./curves.js";
import { DRIVERS } from "./pace.js";

/** @import {Args, RunResults, OpenedRun, Update} from "../../runtime/messages.js" */
/** @import {Pace} from "./pace.js" */

const CLONE_PREVIEW_MS = 20_000;

/**
 * The page's proxy for the run in the training worker. It dispatches "change" on every update, and
 * "rest" when the run pauses, stops or completes, and so should be saved.
 */
export class TrainingRun extends EventTarget {
  /** @type {"opened" | "running" | "paused" | "lost"} */
  state = "opened";
  /** Training is suspended while the clone is previewed. */
  isPreviewingClone = false;
  /** The timer that ends the clone preview, or 0 if the user has extended the preview. */
  cloneTimer = 0;
  /**
   * The run's current evaluation job.
   * @type {{kind: string, fraction: number, abortController: AbortController} | undefined}
   */
  job;
  error = "";
  curves = new Curves();
  /** @type {Update["events"]} */
  events = [];
  /** @type {Record<string, import("../../components/report.js").LoadedReport | undefined>} */
  reports = {};
  #workers;
  #stopListening;
  /** @type {{pace: Pace, stopTraining: () => void} | undefined} */
  #driver;

  /**
   * @param {import("../../app/types.js").TrainingWorker} worker
   * @param {import("../../app/types.js").RunWorkers} workers
   * @param {OpenedRun} initialState
   * @param {Pace} pace
   */
  constructor(worker, workers, initialState, pace) {
    super();
    this.worker = worker;
    this.#workers = workers;
    this.initialState = initialState;
    this.pace = pace;
    this.id = initialState.id;
    this.method = initialState.method;
    this.settings = initialState.settings;
    this.pinnedLevel = initialState.pinned;
    this.update = initialState.update;
    this.results = initialState.run_results;
    this.#applyUpdate(initialState.update, initialState.run_results);
    this.#stopListening = worker.onCrash(() => this.setState({ state: "lost" }));
  }

  /** Whether training has finished or was stopped. The final evaluation may still be pending. */
  get isTrained() {
    return this.update.stage === "finished" || this.update.stage === "stopped";
  }

  get isComplete() {
    return this.isTrained && !this.update.has_request;
  }

  /** Whether the run can be saved and resumed. */
  get isConsistent() {
    return this.state !== "lost" && this.update.is_consistent;
  }

  get isBusy() {
    return this.state === "running" && !this.isComplete;
  }

  /** @param {Args<"training.export_file">[0]} kind */
  exportFile(kind) {
    return this.worker.call("training.export_file", kind);
  }

  /**
   * Applies `changes` and starts or stops the workers to match, unless the run is lost.
   * @param {Partial<Pick<TrainingRun, "state" | "pace" | "isPreviewingClone" | "error">>} changes
   */
  setState(changes) {
    if (this.state === "lost") return;
    Object.assign(this, changes);
    this.#syncWorkers();
  }

  resumeTraining() {
    this.setState({ state: "running", error: "" });
  }

  pauseTraining() {
    this.setState({ state: "paused" });
    this.dispatchEvent(new Event("rest"));
  }

  async stopTraining() {
    this.#applyUpdate(await this.worker.call("training.stop_run"));
    this.setState({ state: "running", isPreviewingClone: false });
    this.dispatchEvent(new Event("rest"));
  }

  /** Reverts a stop, which also removes the final evaluation from the reports and curves. */
  async undoStop() {
    this.setState({ state: "paused" });
    const { update, run_results: results } = await this.worker.call("training.resume_run");
    [this.curves, this.events, this.reports.final] = [new Curves(), [], undefined];
    this.#applyUpdate(update, results);
  }

  extendClonePreview() {
    clearTimeout(this.cloneTimer);
    this.cloneTimer = 0;
  }

  /** Releases the training worker for another run. */
  close() {
    this.setState({ state: "lost" });
    this.#stopListening();
  }

  /**
   * Selects the training level that the canvas displays.
   * @param {string} level
   */
  async pinLevel(level) {
    await this.worker.call("training.pin_level", level);
    this.pinnedLevel = level;
  }

  async forkRun() {
    this.id = await this.worker.call("training.fork_run");
  }

  /** @param {Update} update @param {RunResults} [results] */
  #applyUpdate(update, results) {
    this.update = update;
    this.results = results ?? this.results;
    for (const [kind, reportJson] of Object.entries(results?.reports ?? {}))
      this.reports[kind] = parseReport(reportJson);
    this.curves.appendRows(update);
    this.events.push(...update.events);
    this.#syncWorkers();
  }

  /** Starts or stops training and evaluation to match the current state. */
  #syncWorkers() {
    const shouldTrain = this.state === "running" && !this.isPreviewingClone && !this.update.done;
    const pace = shouldTrain ? this.pace : undefined;
    if (pace !== this.#driver?.pace) {
      this.#driver?.stopTraining();
      const handleUpdate = (/** @type {Update} */ update) => this.#applyUpdate(update);
      const handleError = (/** @type {unknown} */ error) => this.#handleTrainingError(error);
      this.#driver = pace && {
        pace,
        stopTraining: DRIVERS[pace](this.worker, handleUpdate, handleError),
      };
    }
    if (!this.isBusy) this.job?.abortController.abort();
    else if (this.update.has_request && !this.job) this.#runPendingEvaluation();
    this.dispatchEvent(new Event("change"));
  }

  /**
   * Stops training. The worker keeps the last valid actor, which is evaluated as usual.
   * @param {unknown} error
   */
  #handleTrainingError(error) {
    if (this.state !== "running") return;
    this.setState({ state: "paused", error: getErrorMessage(error) });
    this.stopTraining().catch(() => this.setState({ state: "lost" }));
  }

  /** Runs the next evaluation request, and records its result. */
  async #runPendingEvaluation() {
    const job = { kind: "", fraction: 0, abortController: new AbortController() };
    const onProgress = (/** @type {number} */ fraction) => {
      job.fraction = fraction;
      this.dispatchEvent(new Event("change"));
    };
    this.job = job;
    try {
      const { request, update } = await this.worker.call("training.get_next_request");
      this.#applyUpdate(update);
      job.kind = request?.kind ?? "";
      const { signal } = job.abortController;
      const isSplit =
        request && request.kind !== "levels" && update.done && !this.settings.has_code;
      const resultJson = await (isSplit
        ? runSplitEvaluation(this.#workers, request, signal, onProgress)
        : request && runEvaluation(this.#workers, ["check", request], signal, onProgress));
      if (resultJson) await this.#recordResult(job.kind, resultJson);
    } catch (error) {
      if (this.isBusy) {
        this.error = getErrorMessage(error);
        this.pauseTraining();
      }
    }
    this.job = undefined;
    this.#syncWorkers();
  }

  /** @param {string} kind @param {string} resultJson */
  async #recordResult(kind, resultJson) {
    if (kind === "clone" && !this.isTrained) {
      this.isPreviewingClone = true;
      this.cloneTimer = setTimeout(
        () => this.setState({ isPreviewingClone: false }),
        CLONE_PREVIEW_MS,
      );
    }
    const { update, run_results: results } = await this.worker.call(
      "training.record_result",
      resultJson,
    );
    this.#applyUpdate(update, results);
    if (this.isComplete) this.dispatchEvent(new Event("rest"));
  }
}
