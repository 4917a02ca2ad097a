import { TickClock } from "../../renderer/clock.js";
import { getPoseAt } from "../../renderer/trajectory.js";

/** @import {ButtonState} from "../../input/button-state.js" */
/** @import {PythonWorker} from "../../runtime/python-worker.js" */
/** @import {PlayFrame, Scene} from "../../runtime/messages.js" */

/** @typedef {"ready" | "running" | "paused" | "cleared"} Phase */
/**
 * @typedef {object} GameListener
 * @property {() => void} onChange
 * @property {(source: Required<PlayFrame>["cleared"], scene: Scene, ticks: number) => void} onClear
 * @property {(error: Error) => void} onError
 */

/** With this many pending requests, the game waits for the worker instead of queueing ticks. */
const MAX_PENDING_REQUESTS = 4;

/** Paces the game in the worker: sends one nibble per elapsed tick and stores the latest frame. */
export class GameLoop {
  /** @type {Phase} */
  phase = "ready";
  isAutopilotOn = false;
  isGhostOn = false;
  clock = new TickClock();
  /** @type {Scene | undefined} */
  scene;
  /** @type {PlayFrame | undefined} */
  #frame;
  #frameTimestamp = 0;
  #pendingRequestCount = 0;
  #pendingResetCount = 0;
  #worker;
  #buttons;
  #listener;
  #advanceCall;

  /**
   * @param {Pick<PythonWorker, "call">} worker
   * @param {ButtonState} buttons
   * @param {GameListener} listener
   * @param {(nibbles: Uint8Array) => Promise<PlayFrame>} [advanceCall] replaces `play.advance`
   */
  constructor(worker, buttons, listener, advanceCall) {
    this.#advanceCall =
      advanceCall ??
      ((/** @type {Uint8Array} */ nibbles) =>
        worker.call("play.advance", nibbles, this.isAutopilotOn, this.isGhostOn));
    this.#worker = worker;
    this.#buttons = buttons;
    this.#listener = listener;
  }

  /** @param {import("./level-selection.js").LevelSelection} levelSelection */
  async openLevel(levelSelection) {
    const { scene, frame } = await this.#suspendTicksDuring(
      this.#worker.call("play.open_level", levelSelection),
    );
    this.scene = scene;
    this.isAutopilotOn = false;
    this.beginEpisode(frame);
  }

  restartLevel() {
    const responsePromise = this.#suspendTicksDuring(this.#worker.call("play.restart_level"));
    responsePromise.then((frame) => this.beginEpisode(frame), this.#listener.onError);
  }

  pauseGame() {
    if (this.phase !== "running") return;
    this.#buttons.releaseAll();
    this.#setPhase("paused");
  }

  resumeGame() {
    if (this.phase === "paused") this.#setPhase("running");
  }

  /**
   * Sets whether the model controls the runner. Enabling it also starts the game.
   * @param {boolean} isEnabled
   */
  setAutopilot(isEnabled) {
    this.isAutopilotOn = isEnabled;
    if (isEnabled && this.phase === "cleared") this.restartLevel();
    else if (isEnabled) this.#setPhase("running");
  }

  /**
   * Samples the buttons for each tick up to the animation frame's `timestamp`, and sends them.
   * @param {number} timestamp
   */
  advanceTo(timestamp) {
    const tickCount = this.clock.advanceTo(timestamp);
    if (!this.scene || this.#pendingResetCount || this.#pendingRequestCount >= MAX_PENDING_REQUESTS)
      return;
    const nibbles = [];
    for (let tick = 0; tick < tickCount; tick++) {
      const nibble = this.#buttons.sampleNibble();
      if (nibble && (this.phase === "ready" || this.phase === "paused")) this.#setPhase("running");
      if (this.phase === "running") nibbles.push(nibble);
    }
    if (nibbles.length) this.#sendInputs(Uint8Array.from(nibbles), timestamp);
  }

  /**
   * Returns the poses to draw. On a fast display, they are interpolated within the last tick.
   * @param {number} timestamp
   */
  getRenderState(timestamp) {
    if (!this.#frame || !this.scene) return undefined;
    const { runner, ghost, nibble } = this.#frame;
    const ticksPerMs = (this.scene.ticksPerSecond * this.clock.speed) / 1000;
    const tickFraction = (timestamp - this.#frameTimestamp) * ticksPerMs;
    const tick = tickFraction > 0.95 ? 1 : tickFraction;
    return {
      pose: getPoseAt(runner, tick),
      ghost: ghost && this.isGhostOn ? getPoseAt(ghost, tick) : undefined,
      nibble: this.phase === "running" ? nibble : 0,
    };
  }

  /**
   * @param {Uint8Array} nibbles
   * @param {number} timestamp
   */
  async #sendInputs(nibbles, timestamp) {
    this.#pendingRequestCount++;
    await this.#advanceCall(nibbles).then(
      (frame) => this.#handleFrame(frame, timestamp),
      this.#listener.onError,
    );
    this.#pendingRequestCount--;
  }

  /**
   * @param {PlayFrame} frame
   * @param {number} timestamp
   */
  #handleFrame(frame, timestamp) {
    this.#frame = frame;
    this.#frameTimestamp = timestamp;
    if (frame.is_unattended) this.pauseGame();
    if (!frame.cleared || !this.scene) return;
    this.phase = "cleared";
    this.#listener.onClear(frame.cleared, this.scene, getPoseAt(frame.runner, 1).t);
  }

  /**
   * Suspends ticks until `responsePromise` settles, because they would start the next run's clock.
   * @template T
   * @param {Promise<T>} responsePromise
   */
  #suspendTicksDuring(responsePromise) {
    this.#pendingResetCount++;
    return responsePromise.finally(() => this.#pendingResetCount--);
  }

  /**
   * Shows `frame`. Unless `isRunning`, the clock starts at the first input.
   * @param {PlayFrame} frame
   */
  beginEpisode(frame, isRunning = this.isAutopilotOn) {
    this.#frame = frame;
    this.#setPhase(isRunning ? "running" : "ready");
  }

  /** @param {Phase} phase */
  #setPhase(phase) {
    this.phase = phase;
    this.#listener.onChange();
  }
}
