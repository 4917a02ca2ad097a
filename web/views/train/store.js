import { runAction } from "../../app/view-helpers.js";
import { EpisodePlayer } from "../../components/episode-player.js";
import { getErrorMessage } from "../../components/formatting.js";
import { MAX_CHECKPOINT_BYTES } from "../../runtime/constants.js";
import { readFile } from "../../storage/files.js";
import { openModelFile } from "../../storage/models.js";
import { transferCheckpoint } from "../code/sources.js";
import { Autosave } from "./autosave.js";
import { MultiSeedTrainer } from "./multi-seed.js";
import { Playlist } from "./playlist.js";
import { TrainingRun } from "./run.js";
import { RunSetup } from "./setup.js";

/** @typedef {"new" | "file" | "browser" | "library"} RunSource */

const OPENING_LABEL = "Opening the run";
const CONFIRM_UNSAVED_MESSAGE = "This run is not saved anywhere. Close it anyway?";

/** Holds the Train view's state and implements its actions. */
export class TrainStore {
  /** @type {TrainingRun | undefined} */
  run;
  /** @type {import("./autosave.js").LocalRun[]} */
  recoverableRuns = [];
  /** The label of the exclusive operation in progress, or "" if there is none. */
  busyLabel = "";
  error = "";
  hasDownloaded = false;
  /** Whether Train is the current view. */
  isVisible = false;
  /** @type {RunSource} */
  #source = "new";
  #playlist;
  #requestRender;

  /** @param {import("../../app/types.js").AppContext} context @param {(isDeferred?: boolean) => void} requestRender */
  constructor(context, requestRender) {
    this.context = context;
    this.#requestRender = requestRender;
    this.setup = new RunSetup(
      context,
      () => this.busyLabel || this.runAction(() => this.#showSetup()),
      requestRender,
    );
    this.autosave = new Autosave(context, () => {
      this.syncUrl();
      requestRender();
    });
    this.multiSeedTrainer = new MultiSeedTrainer(this, requestRender);
    this.player = new EpisodePlayer((error) => context.notify(getErrorMessage(error)));
    this.#playlist = new Playlist(
      context,
      this.player,
      () => !this.busyLabel || this.multiSeedTrainer.isTraining,
    );
    context.library.onChange(async (kind = "runs") => {
      if (kind === "runs" && !this.run) await this.#loadRecoverableRuns();
    });
  }

  /**
   * Runs `action`. Its error, if any, replaces the displayed error.
   * @param {() => unknown} action
   */
  runAction(action) {
    return runAction(this, this.#requestRender, action);
  }

  /** Includes the id of a stored or completed run, so that a reload restores its verdict. */
  getUrlParams() {
    const { run, setup, autosave } = this;
    const params = setup.getUrlParams();
    if (run && (this.#wasStored || (run.isComplete && run.isConsistent && autosave.run === run)))
      params.set("run", run.id);
    return params;
  }

  /**
   * Returns whether `params` is this state's URL, or its URL before the run completed.
   * @param {URLSearchParams} params
   */
  matchesParams(params) {
    const setupParams = this.#wasStored ? "" : this.setup.getUrlParams();
    const validQueries = ["", this.getUrlParams(), setupParams];
    return validQueries.map(String).includes(String(params));
  }

  get #wasStored() {
    return this.#source === "browser" || this.#source === "library";
  }

  syncUrl() {
    this.context.navigate("train", this.getUrlParams(), { replace: true });
  }

  /**
   * Replaces any run with the state in `params`, or with the current setup if that is omitted.
   * @param {URLSearchParams} [params]
   */
  loadFromParams(params) {
    return this.#replaceRun(async () => {
      const runId = params?.get("run");
      if (params) this.setup.readParams(params);
      if (runId) await this.openRun(runId);
    });
  }

  startRun() {
    return this.#runExclusively("Starting", async () => {
      if (!(await this.setup.validateSettings())) return;
      const worker = await this.context.workers.getTrainingWorker();
      const run = this.#attachRun(worker, await worker.call("training.start_run"), "new");
      await this.autosave.attachRun(run, { isNew: true });
      run.resumeTraining();
    });
  }

  /** With `isProtocol`, trains the founding experiment's runs instead of the setup's seeds. */
  trainSeeds(isProtocol = false) {
    const label = isProtocol ? "the experiment" : `${this.multiSeedTrainer.seedCount} seeds`;
    return this.#runExclusively(`Training ${label}`, async () => {
      const isValid = await this.setup.validateSettings();
      // This validation may have aborted the one in `#showSetup` before it filled the canvas.
      this.#playlist.followSetup(this.setup);
      if (!isValid) return;
      this.player.isThrottled = true;
      await this.multiSeedTrainer.trainSeeds(isProtocol).finally(() => {
        this.player.isThrottled = false;
      });
    });
  }

  /**
   * Opens the latest checkpoint of the run with `id`, without resuming it.
   * @param {string} id
   */
  openRun(id) {
    return this.#runExclusively(OPENING_LABEL, async () => {
      const { checkpoint, isLocal } = await this.autosave.loadLatestCheckpoint(id);
      await this.#openCheckpoint(checkpoint, "The run", isLocal ? "browser" : "library");
    });
  }

  /**
   * Opens a checkpoint file as a copy, because the library may have a later state of the run.
   * @param {File} file
   */
  async openFile(file) {
    const checkpoint = await readFile(file, MAX_CHECKPOINT_BYTES / 2 ** 20);
    await this.#replaceRun(() =>
      this.#runExclusively(OPENING_LABEL, () =>
        this.#openCheckpoint(checkpoint, file.name, "file"),
      ),
    );
  }

  /** Sets up a run that starts from a model's file. @param {File} file */
  async startFromModel(file) {
    const params = this.setup.getUrlParams();
    params.set("init", (await openModelFile(file)).ref);
    await this.loadFromParams(params);
  }

  /** Resumes the run's pending work. With `shouldTrain`, a stopped run trains again. */
  async resumeRun({ shouldTrain = false } = {}) {
    const { run } = this;
    if (!run) return;
    await this.#runExclusively("Resuming", async () => {
      await this.#attachAutosave(run);
      if (shouldTrain) await run.undoStop();
      run.resumeTraining();
      this.syncUrl();
    });
  }

  /**
   * Saves the run's current state to the library, and returns whether that succeeded.
   * @param {TrainingRun} run
   */
  async saveToLibrary(run) {
    if (run.state === "opened" && this.#source === "library") return true;
    await this.#attachAutosave(run);
    this.autosave.saveCheckpoint(true);
    return (await this.autosave.waitUntilSaved()) && !this.autosave.error;
  }

  /**
   * Replaces the current run with the latest checkpoint of run `id`, and resumes it.
   * @param {string} id
   */
  recoverRun(id) {
    return this.#replaceRun(async () => {
      await this.openRun(id);
      this.#source = "new"; // Restore the state from before the reload or crash.
      await this.resumeRun();
    });
  }

  /** @param {import("./autosave.js").LocalRun} localRun */
  async moveToLibrary(localRun) {
    await this.autosave.moveToLibrary(localRun);
    await this.#loadRecoverableRuns();
  }

  /**
   * Deletes this browser's copy of the run with `id`, if the user confirms.
   * @param {string} id
   */
  async discardLocalRun(id) {
    if (confirm("Delete this browser's copy of the run?")) await this.autosave.discardLocalRun(id);
    await this.#loadRecoverableRuns();
  }

  /** @param {import("./pace.js").Pace} pace */
  setPace(pace) {
    this.setup.pace = pace;
    this.run?.setState({ pace });
    this.syncUrl();
  }

  /** @param {TrainingRun} run */
  #attachAutosave(run) {
    return this.autosave.attachRun(run, { isCopy: this.#source === "file" });
  }

  async #loadRecoverableRuns() {
    this.recoverableRuns = (await this.autosave.listLocalRuns()).filter(
      ({ settings }) => !settings.has_code,
    );
    this.#requestRender();
  }

  /**
   * Runs `action` unless another exclusive operation is in progress.
   * @param {string} busyLabel @param {() => Promise<unknown>} action
   */
  async #runExclusively(busyLabel, action) {
    if (this.busyLabel) return;
    this.busyLabel = busyLabel;
    this.#requestRender();
    await action().finally(() => {
      this.busyLabel = "";
    });
  }

  /** @param {Uint8Array} checkpoint @param {string} description @param {RunSource} source */
  async #openCheckpoint(checkpoint, description, source) {
    const worker = await this.context.workers.getTrainingWorker();
    const storedCode = await worker.call("code_checks.read_stored_code", checkpoint, description);
    if (storedCode) {
      const params =
        source === "file" ? transferCheckpoint(checkpoint, description) : { run: storedCode.id };
      const action = { label: "Show its code", run: () => this.context.navigate("code", params) };
      this.context.notify(`${description} has custom code.`, { action });
      throw new Error(`${description} has custom code, so it opens in Code.`);
    }
    for (const packageName of await worker.call("training.list_packages", checkpoint, description))
      await worker.loadPackage(packageName);
    const initialState = await worker.call("training.open_run", checkpoint, description);
    this.#attachRun(worker, initialState, source);
  }

  /**
   * @param {import("../../runtime/python-worker.js").PythonWorker} worker
   * @param {import("../../runtime/messages.js").OpenedRun} initialState
   * @param {RunSource} source
   */
  #attachRun(worker, initialState, source) {
    const run = new TrainingRun(worker, this.context.workers, initialState, this.setup.pace);
    [this.run, this.#source, this.hasDownloaded] = [run, source, false];
    this.setup.abortValidation();
    run.addEventListener("change", () => this.#requestRender(true));
    // Show the verdict without delay, but after the autosave's listener has started saving.
    run.addEventListener("rest", () => queueMicrotask(this.#requestRender));
    this.#playlist.followRun(run, initialState.episode);
    this.syncUrl();
    return run;
  }

  /**
   * Closes the current run and calls `openNextRun`, or shows the setup if that opens no run. If the
   * current run could not be saved, the user must confirm first.
   * @param {() => Promise<void>} openNextRun
   */
  async #replaceRun(openNextRun) {
    const { run } = this;
    if (run) {
      if (run.isBusy) run.pauseTraining();
      if (
        run.state !== "lost" &&
        !(await this.autosave.waitUntilSaved()) &&
        !confirm(CONFIRM_UNSAVED_MESSAGE)
      )
        return;
      this.autosave.detachRun();
      run.close();
      this.run = undefined;
    }
    await openNextRun().finally(() =>
      Promise.all([this.#loadRecoverableRuns(), this.#showSetup()]),
    );
  }

  async #showSetup() {
    if (this.run) return;
    this.syncUrl();
    // Boot the evaluation worker alongside the training worker, so that it does not slow the start
    // of a run. Its first use reports any error.
    const validationPromise = this.setup.validateSettings();
    this.context.workers.getEvaluationWorker().catch(() => {});
    if ((await validationPromise) === undefined) return;
    this.syncUrl();
    this.#playlist.followSetup(this.setup);
    if (!this.setup.validationError) this.setup.estimateDuration().catch(() => {});
  }
}
