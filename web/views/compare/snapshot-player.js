// Plays a stored run's saved actors, in a sandbox if they need the run's code.
import { SANDBOX_STOPPED_ERROR } from "../../app/view-helpers.js";
import { Sandbox } from "../../runtime/sandbox.js";
import { SandboxSession } from "../code/session.js";

/** @import {ComparedRun} from "../../runtime/messages.js" */

/** Computes episodes with the actor snapshots of one stored run. */
export class SnapshotPlayer {
  /** @type {Sandbox | undefined} */
  #sandbox;
  /** @type {Promise<SandboxSession> | undefined} */
  #session;
  #workers;

  /** @param {import("../../app/types.js").Workers} workers @param {ComparedRun} run */
  constructor(workers, run) {
    this.#workers = workers;
    this.run = run;
  }

  /** False until the user has started the run's required code. */
  get canPlay() {
    return !this.run.required_code || Boolean(this.#session);
  }

  /** Runs the required code in a new sandbox. Only a user's click may call this. */
  startCode() {
    const code = this.run.required_code;
    if (!code) return;
    this.stopCode();
    const sandbox = new Sandbox();
    this.#sandbox = sandbox;
    this.#session = sandbox.ready.then(() =>
      SandboxSession.startSession(sandbox, this.#workers, code),
    );
    this.#session.catch(() => {}); // `playEpisode` reports the failure.
  }

  stopCode() {
    this.#sandbox?.terminate(SANDBOX_STOPPED_ERROR);
    this.#sandbox = this.#session = undefined;
  }

  /**
   * Plays one level with the snapshot that was saved at `decisions`.
   * @param {number} decisions @param {number} levelIndex
   */
  async playEpisode(decisions, levelIndex) {
    const worker = await this.#workers.getEvaluationWorker();
    const { id } = this.run;
    const request = await worker.call("compare.get_snapshot_request", id, decisions, levelIndex);
    const evaluator = await ((await this.#session)?.workers ?? this.#workers).getEvaluationWorker();
    return evaluator.call("evaluation.replay_report_episode", request.actor, request.episode);
  }
}
