// A session runs the user's code in a new sandbox. The trusted worker validates its outputs.
import { GAMES, getGameTitle } from "../../app/games.js";
import { assertValid } from "../../runtime/schemas.js";

/** @import {Workers, RunWorkers, TrainingWorker} from "../../app/types.js" */
/** @import {Args, Call, CodePlan, LevelChoice, ReportEpisode} from "../../runtime/messages.js" */
/** @import {Sandbox} from "../../runtime/sandbox.js" */
/** @typedef {import("./drafts.js").CodeInputs} CodeInputs */
/** @typedef {{[Name in Call]?: (...args: Args<Name>) => Promise<unknown>}} CallRoutes */

/** A sentinel that replaces model bytes in a call to select the policy in the user's code. */
export const CUSTOM_POLICY = new Uint8Array();
export const UNRESPONSIVE_MESSAGE = "The code did not respond, so it was stopped.";
export const SANDBOX_EVALUATION_NOTE =
  "Computed in the sandbox, where the code could have changed the result.";
const ABORT_TIMEOUT_MS = 3000;

/** The page generates the id, because the library overwrites any run with the same id. */
const generateRunId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) =>
    byte.toString(16).padStart(2, "0"),
  ).join("");

/**
 * Returns a `call` function that dispatches to `routes`, or else to `fallback`.
 * @param {CallRoutes} routes @param {TrainingWorker["call"]} fallback @returns {TrainingWorker["call"]}
 */
const createCallRouter =
  (routes, fallback) =>
  (callName, ...args) =>
    /** @type {any} */ (routes[callName] ? routes[callName](...args) : fallback(callName, ...args));

/** Runs the user's code in one sandbox, and routes worker calls to it or to the trusted worker. */
export class SandboxSession {
  /** The id of the session's run. */
  id = "";
  /**
   * The expected result kind of each sandbox job, by job id.
   * @type {Map<number, "check" | "evaluate" | "rank">}
   */
  #jobKindsById = new Map();
  #callTrustedWorker;

  /**
   * Loads the code and its packages in `sandbox`, does a dry run, and returns the session.
   * @param {Sandbox} sandbox @param {Workers} workers @param {CodeInputs} inputs
   */
  static async startSession(sandbox, workers, inputs) {
    const { name, text, game, settings } = inputs;
    const plan = await sandbox.call("code.load_code", name, text, game, settings);
    for (const packageName of plan.packages) await sandbox.loadPackage(packageName);
    await sandbox.call("code.dry_run", plan);
    return new SandboxSession(sandbox, workers, inputs, plan);
  }

  /** @param {Sandbox} sandbox @param {Workers} workers @param {CodeInputs} inputs @param {CodePlan} plan */
  constructor(sandbox, workers, inputs, plan) {
    this.sandbox = sandbox;
    this.inputs = inputs;
    this.plan = plan;
    /** Whether evaluation runs in the sandbox. If false, the code cannot affect the verdict. */
    this.evaluatesInSandbox = plan.needs_code || plan.has_custom_game || plan.is_policy;
    /** @type {TrainingWorker["call"]} */
    this.#callTrustedWorker = async (name, ...args) =>
      (await workers.getEvaluationWorker()).call(name, ...args);
    /** @type {TrainingWorker} */
    this.trainer = {
      call: createCallRouter(this.#createTrainingRoutes(), (...callArgs) =>
        sandbox.call(...callArgs),
      ),
      runLoop: (...args) => sandbox.runLoop(...args),
      stopLoop: () => sandbox.stopLoop(),
      onCrash: (listener) => sandbox.onCrash(listener),
    };
    const evaluator = {
      call: createCallRouter(this.#createEvaluationRoutes(), this.#callTrustedWorker),
    };
    /**
     * Replaces the page's workers for `TrainingRun` and the report components.
     * @type {RunWorkers}
     */
    this.workers = {
      getTrainingWorker: async () => this.trainer,
      getEvaluationWorker: async () => evaluator,
    };
  }

  /**
   * Starts a run, or resumes one from `resumePoint`.
   * @param {{id: string, checkpoint: Uint8Array}} [resumePoint]
   */
  async openRun(resumePoint) {
    const { sandbox, plan } = this;
    const initialState = await (resumePoint
      ? sandbox.call("training.open_run", resumePoint.checkpoint, "The run")
      : sandbox.call("training.prepare_and_start", { ...plan.overrides, game: plan.game }));
    if (initialState.settings.game !== plan.game) {
      throw new Error(
        `That run is for ${getGameTitle(initialState.settings.game)}. Choose that game to continue.`,
      );
    }
    await this.#assignRunId(resumePoint?.id ?? generateRunId());
    return { ...initialState, id: this.id };
  }

  /**
   * Plays an episode of a built-in game. The sandbox supplies only the actions.
   * @param {Uint8Array} modelBytes @param {LevelChoice} levelChoice @param {ReportEpisode} [episode]
   */
  async playEpisode(modelBytes, levelChoice, episode) {
    const actions = await this.sandbox.call(
      "evaluation.compute_actions",
      modelBytes,
      levelChoice,
      episode,
    );
    return this.#callTrustedWorker("evaluation.play_actions", this.plan.game, levelChoice, actions);
  }

  /**
   * Terminates the sandbox if it is unresponsive after `signal` aborts.
   * @param {AbortSignal} signal
   */
  terminateOnAbort(signal) {
    signal.addEventListener("abort", () =>
      this.sandbox.terminateIfUnresponsive(ABORT_TIMEOUT_MS, new Error(UNRESPONSIVE_MESSAGE)),
    );
  }

  /** @param {string} id */
  #assignRunId(id) {
    this.id = id;
    return this.sandbox.call("training.fork_run", id).then(() => id);
  }

  /** @returns {CallRoutes} */
  #createTrainingRoutes() {
    const { sandbox, plan } = this;
    return {
      "training.fork_run": () => this.#assignRunId(generateRunId()),
      "training.export_file": async (kind) => {
        const { id } = this;
        const fileBytes = await sandbox.call(
          "training.export_file",
          kind === "onnx" ? "actor" : kind,
        );
        if (kind !== "checkpoint") {
          const format = kind === "onnx" ? kind : "safetensors";
          return this.#callTrustedWorker("code_checks.validate_model", fileBytes, format);
        }
        const { text } = this.inputs;
        await this.#callTrustedWorker("code_checks.validate_checkpoint", fileBytes, id, text);
        return fileBytes;
      },
      "training.get_next_request": async () => {
        const response = await sandbox.call("training.get_next_request");
        const { request } = response;
        assertValid(!request || request.settings.game === plan.game, "this run's game");
        return response;
      },
      // Display the report that the page passed in, because the sandbox could alter its copy.
      "training.record_result": async (resultJson) => {
        const update = await sandbox.call("training.record_result", resultJson);
        if (JSON.parse(resultJson).kind === "final") {
          update.run_results.reports.final = await this.#callTrustedWorker(
            "code_checks.extract_report",
            resultJson,
          );
        }
        return update;
      },
    };
  }

  /**
   * Returns the calls that go to the sandbox. All others go to the trusted worker.
   * @returns {CallRoutes}
   */
  #createEvaluationRoutes() {
    const { sandbox, plan } = this;
    if (!this.evaluatesInSandbox) return {};
    /** @param {"check" | "evaluate" | "rank"} kind @returns {(...args: any) => Promise<number>} */
    const createJobRoute =
      (kind) =>
      async (...args) => {
        const jobId = await sandbox.call(`evaluation.${kind}`, .../** @type {[any]} */ (args));
        this.#jobKindsById.set(jobId, kind);
        return jobId;
      };
    const isBuiltInGame = Object.hasOwn(GAMES, plan.game);
    return {
      "evaluation.check": createJobRoute("check"),
      "evaluation.evaluate": createJobRoute("evaluate"),
      "evaluation.rank": createJobRoute("rank"),
      "evaluation.advance_job": async (jobId) => {
        const jobStatus = await sandbox.call("evaluation.advance_job", jobId);
        const kind = this.#jobKindsById.get(jobId) ?? "check";
        if (jobStatus.result !== null)
          await this.#callTrustedWorker("code_checks.validate_result", kind, jobStatus.result);
        return jobStatus;
      },
      "evaluation.cancel_job": (jobId) => {
        this.#jobKindsById.delete(jobId);
        return sandbox.call("evaluation.cancel_job", jobId);
      },
      "evaluation.replay_report_episode": (modelBytes, episode) =>
        isBuiltInGame
          ? this.playEpisode(modelBytes, { file: episode.level }, episode)
          : sandbox.call("evaluation.replay_report_episode", modelBytes, episode),
      // The page does not parse this file. It only saves it, as data, beside the player's script.
      "replays.build_replay": (...args) => sandbox.call("replays.build_replay", ...args),
      ...(plan.has_custom_game && {
        "evaluation.replay_episode": (episode) =>
          sandbox.call("evaluation.replay_episode", episode),
      }),
    };
  }
}
