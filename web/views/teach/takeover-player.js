import { GAMES } from "../../app/games.js";
import { TEACHING_COMMANDS } from "../../input/bindings.js";
import { ButtonState } from "../../input/button-state.js";
import { readGamepads } from "../../input/gamepad.js";
import { listenToKeyboard } from "../../input/keyboard.js";
import { VirtualGamepad } from "../../input/virtual-gamepad.js";
import { PALETTE } from "../../renderer/palette.js";
import { getPoseAt, getTrajectoryLength } from "../../renderer/trajectory.js";
import { GameLoop } from "../play/game-loop.js";
import { GameScreen } from "../play/screen.js";

/** @import {Binding} from "../../input/bindings.js" */
/** @import {FailureMessage, TakeoverOpening} from "../../runtime/messages.js" */
/** @import {PythonWorker} from "../../runtime/python-worker.js" */
/** @import {TeachingSession} from "./session.js" */
/** @typedef {"waiting" | "replay" | "rewind" | "countdown" | "playing" | "passed" | "failed"} Stage */

const SLOW_MOTION_SPEED = 0.5;
const COUNTDOWN_STEP_MS = 450;
const COUNTDOWN_STEPS = 3;
const REWIND_MS = 500;
/** The time for which a failure or a success stays on the screen. */
const HOLD_MS = 600;
const REPLAY_LEAD_TICKS = 30;
/** A longer replay, such as that of a stall, is sped up. */
const MAX_REPLAY_MS = 2000;
/** The marker precedes the end of the failure, because a fall ends outside the level. */
const MARKER_LEAD_TICKS = 6;
const MAX_FRAME_MS = 250;

/** Replays a failure, rewinds it, counts down and gives the person control, again and again. */
export class TakeoverPlayer {
  /** @type {Stage} */
  stage = "waiting";
  isSlowMotionOn = false;
  /** The number that the countdown shows. */
  countdown = COUNTDOWN_STEPS;
  /** @type {FailureMessage | undefined} */
  failure;
  /** The seconds of play since the last saved demo, which the next one records. */
  unsavedSeconds = 0;
  screen = new GameScreen();
  #buttonState = new ButtonState((command) => this.runCommand(command));
  gamepad = new VirtualGamepad(this.#buttonState);
  /** @type {TakeoverOpening | undefined} */
  #opening;
  /** @type {AbortController | undefined} */
  #listenerController;
  #isPaused = false;
  #isLoading = false;
  #hasInput = false;
  #hasError = false;
  #attemptIndex = 0;
  #stageMs = 0;
  #previousTimestamp = 0;
  #worker;
  #session;
  #listener;
  #gameLoop;
  #bindings;

  /**
   * @param {PythonWorker} worker Play's worker
   * @param {TeachingSession} session
   * @param {{onChange: () => void, onError: (error: unknown) => void}} listener
   */
  constructor(worker, session, listener) {
    this.#worker = worker;
    this.#session = session;
    this.#listener = listener;
    const { title, buttons } = GAMES[session.record.game];
    this.#bindings = [...buttons, ...Object.values(TEACHING_COMMANDS)];
    this.gamepad.setBindings(buttons);
    this.#gameLoop = new GameLoop(
      worker,
      this.#buttonState,
      { ...listener, onClear() {} },
      (nibbles) => this.#sendInputs(nibbles),
    );
    const { element } = this.screen;
    Object.assign(element, { tabIndex: 0, role: "application", ariaLabel: title });
    element.addEventListener("pointerdown", () => {
      if (buttons.length > 1) return;
      this.#buttonState.pressButton("screen", buttons[0]);
      this.#buttonState.releaseButton("screen");
    });
  }

  get isPaused() {
    return this.stage === "playing" ? this.#gameLoop.phase === "paused" : this.#isPaused;
  }

  /** Whether the clock of a whole demo waits for the first input. */
  get isReady() {
    return this.stage === "playing" && this.#gameLoop.phase === "ready";
  }

  /** Starts to listen and to draw. If `isPaused`, nothing moves until the person presses a key. */
  startGame(/** @type {boolean} */ isPaused) {
    if (this.#listenerController) return;
    this.#listenerController = new AbortController();
    const { signal } = this.#listenerController;
    listenToKeyboard(this.#buttonState, () => this.#bindings, this.screen.element, signal);
    addEventListener("blur", () => this.#setPaused(true), { signal });
    this.screen.startAnimation((timestamp) => this.#runFrame(timestamp));
    this.#setPaused(isPaused);
  }

  suspendGame() {
    this.#listenerController?.abort();
    this.#listenerController = undefined;
    this.screen.stopAnimation();
    this.#setPaused(true);
  }

  /** @param {Binding} command */
  runCommand(command) {
    const { slowMotion, retry, skip, pause } = TEACHING_COMMANDS;
    if (command === slowMotion) this.isSlowMotionOn = !this.isSlowMotionOn;
    if (command === pause) this.#setPaused(!this.isPaused);
    if (this.failure && this.stage !== "passed" && (command === retry || command === skip)) {
      this.#isPaused = false;
      this.#load(() => (command === skip ? this.#openNextFailure() : this.#retryFailure()));
    }
    this.#listener.onChange();
  }

  /** @param {boolean} isPaused */
  #setPaused(isPaused) {
    if (isPaused) this.#buttonState.releaseAll();
    if (this.stage !== "playing") this.#isPaused = isPaused;
    else if (isPaused) this.#gameLoop.pauseGame();
    else this.#gameLoop.resumeGame();
    this.#listener.onChange();
  }

  /** Runs `action` while the stage stands still, unless another action is running. */
  async #load(/** @type {() => Promise<void>} */ action) {
    if (this.#isLoading) return;
    this.#isLoading = true;
    try {
      await action();
    } catch (error) {
      this.#isPaused = this.#hasError = true;
      this.#listener.onError(error);
    }
    this.#isLoading = false;
  }

  async #openNextFailure() {
    const failure = (await this.#session.takeFailure()) ?? undefined;
    this.#attemptIndex = 0;
    if (failure) return this.#beginAttempt(failure, "replay");
    this.failure = undefined;
    this.#setStage("waiting");
  }

  async #retryFailure() {
    if (this.stage === "playing" || this.stage === "failed") this.#attemptIndex++;
    if (this.failure) await this.#beginAttempt(this.failure, "countdown");
  }

  /** @param {FailureMessage} failure @param {Stage} firstStage for a correction */
  async #beginAttempt(failure, firstStage) {
    const opening = await this.#worker.call(
      "takeovers.begin_takeover",
      failure,
      this.#attemptIndex,
    );
    [this.failure, this.#opening, this.#hasInput] = [failure, opening, false];
    this.screen.scene = this.#gameLoop.scene = opening.scene;
    this.#gameLoop.beginEpisode(opening.frame);
    if (!failure.actions.length) this.#isPaused = false;
    this.#setStage(failure.actions.length ? firstStage : "playing");
  }

  /** @param {Uint8Array} nibbles */
  async #sendInputs(nibbles) {
    const { scene, clock } = this.#gameLoop;
    this.unsavedSeconds += nibbles.length / ((scene?.ticksPerSecond ?? 1) * clock.speed);
    this.#hasInput ||= nibbles.some(Boolean);
    const frame = await this.#worker.call("takeovers.advance", nibbles);
    if (frame.outcome === "playing" || this.stage !== "playing" || this.#isLoading) return frame;
    // Without any input, the person has probably left, and a retry would only add to the time.
    this.#isPaused = !this.#hasInput;
    this.#setStage(frame.outcome);
    if (frame.outcome === "passed") this.#load(() => this.#saveAttempt());
    return frame;
  }

  async #saveAttempt() {
    const demo = await this.#worker.call("takeovers.export_demo", this.unsavedSeconds);
    await this.#session.addDemo(demo, /** @type {FailureMessage} */ (this.failure));
    this.unsavedSeconds = 0;
  }

  /** @param {Stage} stage */
  #setStage(stage) {
    [this.stage, this.#stageMs, this.countdown] = [stage, 0, COUNTDOWN_STEPS];
    this.#listener.onChange();
  }

  /** @param {number} timestamp */
  #runFrame(timestamp) {
    // Some browsers omit the Gamepad API over plain HTTP.
    readGamepads(this.#buttonState, this.#bindings, navigator.getGamepads?.() ?? []);
    const elapsedMs = Math.min(timestamp - this.#previousTimestamp, MAX_FRAME_MS);
    this.#previousTimestamp = timestamp;
    const gameLoop = this.#gameLoop;
    gameLoop.clock.speed = this.isSlowMotionOn ? SLOW_MOTION_SPEED : 1;
    if (this.stage === "playing" && !this.#isLoading) gameLoop.advanceTo(timestamp);
    else {
      // Sampling discards the taps before the takeover. Held buttons carry over into it.
      const nibble = this.#buttonState.sampleNibble();
      if (nibble && this.#isPaused) this.#setPaused(false);
      this.gamepad.highlightButtons(nibble);
      gameLoop.clock.reset();
      if (!this.#isPaused) this.#stageMs += elapsedMs;
      // After an error, the stage advances only when the person resumes.
      this.#hasError &&= this.#isPaused;
      if (!this.#isLoading && !this.#hasError) this.#advanceStage();
    }
    this.#drawFrame(timestamp);
  }

  #advanceStage() {
    const { stage } = this;
    const { status, needsDemo } = this.#session;
    if (
      stage === "waiting" &&
      (needsDemo || (status?.failure_count && this.#stageMs > MAX_FRAME_MS / 2))
    )
      this.#load(() => this.#openNextFailure());
    if (stage === "passed" && this.#stageMs > HOLD_MS) this.#load(() => this.#openNextFailure());
    if (stage === "failed" && this.#stageMs > HOLD_MS) this.#load(() => this.#retryFailure());
    if (stage === "replay" && this.#stageMs > this.#getReplay().durationMs + HOLD_MS)
      this.#setStage("rewind");
    if (stage === "rewind" && this.#stageMs > REWIND_MS) this.#setStage("countdown");
    if (stage !== "countdown" || !this.#opening) return;
    const countdown = COUNTDOWN_STEPS - Math.floor(this.#stageMs / COUNTDOWN_STEP_MS);
    if (countdown <= 0) {
      this.#gameLoop.beginEpisode(this.#opening.frame, true);
      this.#setStage("playing");
    } else if (countdown !== this.countdown) {
      this.countdown = countdown;
      this.#listener.onChange();
    }
  }

  #getReplay() {
    const { scene, trajectory, start_tick } = /** @type {TakeoverOpening} */ (this.#opening);
    const firstTick = Math.max(start_tick - REPLAY_LEAD_TICKS, 0);
    const lastTick = getTrajectoryLength(trajectory) - 1;
    const realMs = (1000 * (lastTick - firstTick)) / scene.ticksPerSecond;
    return { firstTick, lastTick, durationMs: Math.min(Math.max(realMs, 1), MAX_REPLAY_MS) };
  }

  /** @param {number} timestamp */
  #drawFrame(timestamp) {
    if (!this.#opening) return;
    const { trajectory, start_tick } = this.#opening;
    const { firstTick, lastTick, durationMs } = this.#getReplay();
    const renderState = this.#gameLoop.getRenderState(timestamp);
    let pose = renderState?.pose;
    if (this.stage === "playing") this.gamepad.highlightButtons(renderState?.nibble ?? 0);
    if (this.stage === "replay")
      pose = getPoseAt(
        trajectory,
        firstTick + ((lastTick - firstTick) * this.#stageMs) / durationMs,
      );
    if (this.stage === "rewind") {
      const fraction = Math.min(this.#stageMs / REWIND_MS, 1);
      pose = getPoseAt(trajectory, lastTick + (start_tick - lastTick) * fraction);
    }
    const marker = {
      pose: getPoseAt(trajectory, lastTick - MARKER_LEAD_TICKS),
      label: this.failure?.is_stall ? "It stalled here" : "It failed here",
      colour: PALETTE.danger,
    };
    const hasMarker = this.failure?.actions.length && this.stage !== "replay";
    if (pose) this.screen.drawFrame(pose, hasMarker ? [marker] : []);
  }
}
