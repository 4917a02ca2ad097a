import { runEvaluation } from "../../app/evaluation-job.js";
import { GAMES } from "../../app/games.js";
import { runAction, SANDBOX_STOPPED_ERROR } from "../../app/view-helpers.js";
import { EpisodePlayer } from "../../components/episode-player.js";
import { getErrorMessage } from "../../components/formatting.js";
import { createReportEpisodeSource, parseReport } from "../../components/report.js";
import { Sandbox } from "../../runtime/sandbox.js";
import { openPolicy, updatePolicy } from "../../storage/models.js";
import { Autosave } from "../train/autosave.js";
import { Playlist } from "../train/playlist.js";
import { TrainingRun } from "../train/run.js";
import { CUSTOM_POLICY, SandboxSession, UNRESPONSIVE_MESSAGE } from "./session.js";

/** @import {LoadedReport} from "../../components/report.js" */
/** @import {CodeDocument} from "./document.js" */

const MAX_CONSOLE_CHARACTERS = 20_000;
/** After Stop, the sandbox is terminated if it does not respond within this timeout. */
const STOP_TIMEOUT_MS = 1000;

/** Holds the results of running the editor's code, and implements the Code view's actions. */
export class CodeStore {
  /** @type {CodeDocument | undefined} */
  document;
  /** The inputs of the last run. @type {import("./session.js").CodeInputs | undefined} */
  inputs;
  /** @type {SandboxSession | undefined} */
  session;
  /** @type {TrainingRun | undefined} */
  run;
  /**
   * The evaluation of a hand-written policy, which has no training run.
   * @type {{fraction: number, report?: LoadedReport} | undefined}
   */
  policyEvaluation;
  /** @type {import("../../runtime/sandbox.js").CodeFailure | undefined} */
  failure;
  /**
   * The exercise's goal result, and the report from which it was computed.
   * @type {{report: LoadedReport, result?: import("../../runtime/messages.js").GoalResult} | undefined}
   */
  goal;
  /**
   * The run that the "Continue" button resumes.
   * @type {{id: string, checkpoint?: Uint8Array, isFile?: boolean} | undefined}
   */
  resumable;
  /** @type {import("../train/autosave.js").LocalRun[]} */
  recoverableRuns = [];
  /** @type {import("../train/pace.js").Pace} */
  pace = "turbo";
  busyLabel = "";
  error = "";
  output = "";
  /** Whether the sandbox was terminated before it finished. */
  wasTerminated = false;
  /** Whether the run was resumed from a checkpoint, and so uses the checkpoint's settings. */
  wasResumed = false;
  hasDownloaded = false;
  /** @type {Sandbox | undefined} */
  #sandbox;
  /** A sandbox that was booted in advance and has run no user code. @type {Sandbox | undefined} */
  #prewarmedSandbox;
  #playlist;
  #requestRender;

  /** @param {import("../../app/types.js").AppContext} context @param {(isDeferred?: boolean) => void} requestRender */
  constructor(context, requestRender) {
    this.context = context;
    this.#requestRender = requestRender;
    this.autosave = new Autosave(context, () => requestRender(true));
    this.player = new EpisodePlayer(
      (error) => this.wasTerminated || context.notify(getErrorMessage(error)),
    );
    this.#playlist = new Playlist(context, this.player, () => true);
  }

  get report() {
    return this.run?.reports.final ?? this.policyEvaluation?.report;
  }

  get isBusy() {
    const { busyLabel, run, policyEvaluation } = this;
    return Boolean(busyLabel || run?.isBusy || (policyEvaluation && !policyEvaluation.report));
  }

  get isPaused() {
    return this.run?.state === "paused" && !this.run.isComplete;
  }

  /** Whether the code or settings have changed since the results were computed. */
  get isStale() {
    const { inputs, document } = this;
    return Boolean(inputs) && JSON.stringify(inputs) !== JSON.stringify(document?.inputs);
  }

  /**
   * Runs `action`. Its error, if any, replaces the displayed error.
   * @param {() => unknown} action
   */
  runAction(action) {
    return runAction(this, this.#requestRender, action);
  }

  /**
   * Ends the current session, selects `document`, and lists the recoverable runs.
   * @param {CodeDocument} document
   */
  async showDocument(document) {
    this.#resetSession();
    this.document = document;
    this.resumable = document.run?.is_finished ? undefined : document.run;
    this.prewarmSandbox();
    this.recoverableRuns = (await this.autosave.listLocalRuns()).filter(
      ({ settings }) => settings.has_code,
    );
  }

  /** Boots the next sandbox in advance, because each run needs a clean Python interpreter. */
  prewarmSandbox() {
    if (!this.#prewarmedSandbox) {
      const sandbox = new Sandbox();
      sandbox.onCrash(() => {
        if (this.#prewarmedSandbox === sandbox) this.#prewarmedSandbox = undefined;
      });
      this.#prewarmedSandbox = sandbox;
      const { text = "", game = "" } = this.document?.inputs ?? {};
      sandbox.ready.then(() => sandbox.call("code.import_packages", text, game)).catch(() => {});
    }
    this.context.workers.getEvaluationWorker().catch(() => {}); // The first use reports any error.
    return this.#prewarmedSandbox;
  }

  /**
   * Runs the editor's code, which no other method does. With `shouldResume`, training continues
   * from the checkpoint of `resumable`.
   */
  async runCode({ shouldResume = false } = {}) {
    const [inputs, resumableRun] = [
      this.document?.inputs,
      shouldResume ? this.resumable : undefined,
    ];
    if (!inputs) return;
    this.#resetSession();
    const sandbox = this.prewarmSandbox();
    [this.#sandbox, this.#prewarmedSandbox, this.inputs] = [sandbox, undefined, inputs];
    [this.resumable, this.wasResumed] = [resumableRun, Boolean(resumableRun)];
    this.#attachSandboxListeners(sandbox);
    /**
     * Awaits `promise` while displaying `busyLabel`. Throws if the sandbox stopped meanwhile.
     * @template T @param {string} busyLabel @param {Promise<T>} promise
     */
    const runStep = async (busyLabel, promise) => {
      this.busyLabel = busyLabel;
      this.#requestRender();
      const result = await promise;
      if (sandbox !== this.#sandbox || this.wasTerminated) throw SANDBOX_STOPPED_ERROR;
      return result;
    };
    try {
      await runStep("Starting the sandbox", sandbox.ready);
      const session = await runStep(
        "Checking your code",
        SandboxSession.startSession(sandbox, this.context.workers, inputs),
      );
      this.session = session;
      updatePolicy(session);
      if (session.plan.is_policy) return await runStep("", this.#evaluatePolicy(session));
      const resumePoint =
        resumableRun && (await runStep("Opening the run", this.#loadCheckpoint(resumableRun)));
      const initialState = await runStep("Starting", session.openRun(resumePoint));
      const run = new TrainingRun(session.trainer, session.workers, initialState, this.pace);
      this.#attachRun(run, session);
      const runOrigin = { isNew: !resumePoint, isCopy: resumableRun?.isFile };
      await runStep("Starting", this.autosave.attachRun(run, runOrigin));
      if (run.update.stage === "stopped") await runStep("Starting", run.undoStop());
      // The library rejects another user's run, which then continues as a copy.
      this.autosave.saveCheckpoint(Boolean(resumePoint));
      run.resumeTraining();
    } finally {
      if (sandbox === this.#sandbox) {
        this.busyLabel = "";
        if (!this.run?.isBusy) this.prewarmSandbox();
      }
    }
  }

  /** Continues a paused run. After an error or an edit, a fresh sandbox runs the editor's code. */
  async resumeRun() {
    const { run } = this;
    if (!run) return;
    if (!run.error && this.inputs?.text === this.document?.inputs.text) return run.resumeTraining();
    this.resumable = { id: run.id };
    await this.runCode({ shouldResume: true });
  }

  /** Stops a responsive run with a final evaluation. Otherwise, terminates the sandbox. */
  async stopRun() {
    const { run } = this;
    if (!run || run.isTrained || this.busyLabel)
      return this.#sandbox?.terminateWithError(SANDBOX_STOPPED_ERROR);
    this.#sandbox?.terminateIfUnresponsive(STOP_TIMEOUT_MS, new Error(UNRESPONSIVE_MESSAGE));
    await run.stopTraining();
  }

  /** @param {import("../train/pace.js").Pace} pace */
  setPace(pace) {
    this.pace = pace;
    this.run?.setState({ pace });
  }

  /** Saves the run's current state to the library, and returns whether that succeeded. */
  async saveToLibrary() {
    this.autosave.saveCheckpoint(true);
    return (await this.autosave.waitUntilSaved()) && !this.autosave.error;
  }

  /** Opens the Arena on the test levels of the policy's report. */
  openArena() {
    const { session, report } = this;
    if (!session || !report) return;
    const { ref } = openPolicy(session.inputs.name, session);
    const { difficulty, style, wide } = report.data.settings;
    this.context.navigate("arena", {
      models: `${ref},${GAMES[session.plan.game].champion}`,
      difficulty: String(difficulty),
      style: String(style),
      ...(Boolean(wide) && { wide: String(wide) }),
    });
  }

  /** @param {NonNullable<CodeStore["resumable"]>} resumableRun */
  async #loadCheckpoint({ id, checkpoint }) {
    await this.autosave.waitUntilSaved();
    return {
      id,
      checkpoint: checkpoint ?? (await this.autosave.loadLatestCheckpoint(id)).checkpoint,
    };
  }

  /** @param {Sandbox} sandbox */
  #attachSandboxListeners(sandbox) {
    sandbox.onPrint = (text) => {
      this.output = (this.output + text).slice(-MAX_CONSOLE_CHARACTERS);
      this.#requestRender(true);
    };
    sandbox.onFailure = (failure) => {
      this.failure ??= failure;
      this.#requestRender(true);
    };
    sandbox.onCrash((error) => {
      if (sandbox !== this.#sandbox) return;
      this.wasTerminated = true;
      updatePolicy();
      if (error !== SANDBOX_STOPPED_ERROR) this.error = getErrorMessage(error);
      if (!this.policyEvaluation?.report) this.policyEvaluation = undefined;
      this.player.setSource();
      this.#saveLastCheckpoint();
      this.#requestRender();
    });
  }

  /** @param {TrainingRun} run @param {SandboxSession} session */
  #attachRun(run, session) {
    this.run = run;
    run.addEventListener("change", () => {
      if (run !== this.run) return;
      this.#checkGoal();
      this.#requestRender(true);
    });
    run.addEventListener("rest", () => {
      if (run !== this.run || !run.isComplete) return;
      this.prewarmSandbox();
      if (!run.isConsistent) this.#saveLastCheckpoint();
      else this.resumable = run.update.stage === "stopped" ? { id: run.id } : undefined;
    });
    this.#playlist.followRun(run, null, session.workers);
  }

  /** @param {SandboxSession} session */
  async #evaluatePolicy(session) {
    const { workers, plan } = session;
    /** @type {NonNullable<CodeStore["policyEvaluation"]>} */
    const evaluation = { fraction: 0 };
    this.policyEvaluation = evaluation;
    const onProgress = (/** @type {number} */ fraction) => {
      evaluation.fraction = fraction;
      this.#requestRender(true);
    };
    try {
      const reportJson = await runEvaluation(
        workers,
        ["evaluate", CUSTOM_POLICY, "The policy", plan.overrides, []],
        new AbortController().signal,
        onProgress,
      );
      if (!reportJson || evaluation !== this.policyEvaluation) return;
      evaluation.report = parseReport(reportJson);
      this.player.setSource(
        createReportEpisodeSource(workers, CUSTOM_POLICY, evaluation.report, "Your policy"),
      );
      this.#checkGoal();
    } finally {
      if (evaluation === this.policyEvaluation && !evaluation.report)
        this.policyEvaluation = undefined;
    }
  }

  /** Checks the exercise's goal, once per report. */
  async #checkGoal() {
    const [{ report, run, session }, exercise] = [this, this.document?.exercise];
    if (!report || !session || !exercise || report === this.goal?.report) return;
    /** @type {NonNullable<CodeStore["goal"]>} */
    const goal = { report };
    this.goal = goal;
    try {
      const worker = await this.context.workers.getEvaluationWorker();
      const checkpoint = run?.isConsistent ? await run.exportFile("checkpoint") : null;
      const { sandbox, plan } = session;
      const hookProbeResult = await sandbox.call("code.probe_hooks", plan.game, exercise.goal);
      const { json: reportJson } = report;
      goal.result = await worker.call(
        "code_checks.check_goal",
        exercise,
        reportJson,
        checkpoint,
        hookProbeResult,
      );
    } catch (error) {
      if (goal === this.goal && error !== SANDBOX_STOPPED_ERROR)
        this.error = getErrorMessage(error);
    }
    this.#requestRender();
  }

  /** Moves the last local checkpoint to the library, for a run that can no longer export one. */
  async #saveLastCheckpoint() {
    const { run, autosave } = this;
    if (!run) return;
    await autosave.waitUntilSaved();
    const localRun = (await autosave.listLocalRuns()).find(({ id }) => id === run.id);
    if (!localRun) return;
    if (run === this.run) this.resumable = { id: run.id, checkpoint: localRun.checkpoint };
    // If the library rejects the checkpoint, it remains recoverable in this browser.
    await autosave.moveToLibrary(localRun).catch(() => {});
    this.#requestRender();
  }

  /** Terminates the sandbox and clears its results. */
  #resetSession() {
    const sandbox = this.#sandbox;
    this.#saveLastCheckpoint();
    this.autosave.detachRun();
    this.run?.close();
    this.#sandbox = this.session = this.run = this.policyEvaluation = undefined;
    this.inputs = this.failure = this.goal = undefined;
    [this.busyLabel, this.output, this.wasTerminated, this.recoverableRuns] = ["", "", false, []];
    sandbox?.terminate(SANDBOX_STOPPED_ERROR);
    updatePolicy();
    this.player.clearEpisode();
  }
}
