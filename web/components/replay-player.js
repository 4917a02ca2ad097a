import { html, render } from "lit-html";
import { live } from "lit-html/directives/live.js";
import { clamp } from "../renderer/camera.js";
import { TickClock } from "../renderer/clock.js";
import { SceneRenderer } from "../renderer/scene-renderer.js";
import { getPoseAt, getTrajectoryLength } from "../renderer/trajectory.js";
import { VideoButton } from "./video-button.js";

/** @import {Playback, Trajectory} from "../runtime/messages.js" */
/**
 * The camera follows the main trajectory. If `ticks` lists the ticks of the decisions, the player
 * steps by decision instead of by tick.
 * @typedef {Playback & {ghosts?: Ghost[], ticks?: number[]}} Replay
 */
/** @typedef {{trajectory: Trajectory, label: string, colour: string}} Ghost */

const SPEEDS = [0.1, 0.25, 0.5, 1, 2, 4];
const END_DELAY_TICKS = 75;

/**
 * Plays one episode with pause, step and seek controls. It dispatches "frame" before each draw,
 * "rest" after the user pauses or seeks, and "end", which a listener can cancel to keep playing.
 */
export class ReplayPlayer extends EventTarget {
  element = document.createElement("div");
  /** An overlay on the canvas. */
  hud = document.createElement("div");
  tick = 0;
  isPlaying = false;
  /** @type {Replay | undefined} */
  #replay;
  /** @type {number[]} */
  #stepTicks = [];
  #lastTick = 0;
  #canvas = document.createElement("canvas");
  #clock = new TickClock();
  #animationFrameId = 0;
  #renderedStep = -1;
  #videoButton = new VideoButton(this.#canvas, () => {
    this.seekTo(0, true);
    return this.#replay?.scene.name;
  });

  constructor(speed = 1) {
    super();
    this.#clock.speed = speed;
    this.#canvas.role = "img";
    this.#canvas.ariaLabel = "The episode";
    this.element.className = "player stack";
    this.renderer = new SceneRenderer(this.#canvas);
    this.#renderControls();
  }

  /** The index of the current decision, or of the current tick if the replay lists no decisions. */
  get step() {
    return this.#stepTicks.findLastIndex((tick) => tick <= this.tick);
  }

  /**
   * Loads `replay` and plays it, unless the user prefers reduced motion.
   * @param {Replay} [replay]
   */
  loadReplay(replay) {
    this.#videoButton.stopRecording();
    this.replaceReplay(replay);
    this.seekTo(0, Boolean(replay) && !matchMedia("(prefers-reduced-motion: reduce)").matches);
  }

  /** Replaces the replay without changing the current tick. @param {Replay} [replay] */
  replaceReplay(replay) {
    this.#replay = replay;
    const playbacks = replay ? [replay, ...(replay.ghosts ?? [])] : [];
    this.#lastTick = Math.max(
      0,
      ...playbacks.map(({ trajectory }) => getTrajectoryLength(trajectory) - 1),
    );
    this.#stepTicks =
      replay?.ticks ?? Array.from({ length: this.#lastTick + 1 }, (_, tick) => tick);
    if (replay) this.renderer.setScene(replay.scene);
    this.#renderControls();
  }

  /**
   * Moves to `step`, clamped to the replay, and pauses unless `isPlaying` is true.
   * @param {number} step
   */
  seekTo(step, isPlaying = false) {
    this.tick = this.#stepTicks[clamp(step, 0, this.#stepTicks.length - 1)] ?? 0;
    this.isPlaying = isPlaying;
    this.#clock.reset();
    this.#renderControls();
  }

  startAnimation() {
    cancelAnimationFrame(this.#animationFrameId);
    this.#animationFrameId = requestAnimationFrame((now) => {
      this.startAnimation();
      if (this.#replay) this.#drawFrame(this.#replay, now);
    });
  }

  stopAnimation() {
    cancelAnimationFrame(this.#animationFrameId);
    this.#videoButton.stopRecording();
  }

  /** @param {Replay} replay @param {number} now */
  #drawFrame({ trajectory, ghosts = [] }, now) {
    if (this.isPlaying) this.tick += this.#clock.advanceTo(now);
    const tick = this.tick + this.#clock.remainder;
    this.dispatchEvent(new Event("frame"));
    this.renderer.drawIfChanged(
      getPoseAt(trajectory, tick),
      ghosts.map((ghost) => ({ ...ghost, pose: getPoseAt(ghost.trajectory, tick) })),
    );
    if (this.step !== this.#renderedStep) this.#renderControls();
    if (!this.isPlaying || this.tick < this.#lastTick + END_DELAY_TICKS) return;
    this.#videoButton.stopRecording();
    if (this.dispatchEvent(new Event("end", { cancelable: true }))) this.seekTo(Infinity);
  }

  /** @param {number} step */
  #seekAndNotify(step, isPlaying = false) {
    this.seekTo(step, isPlaying);
    this.dispatchEvent(new Event("rest"));
  }

  #renderControls() {
    const { step, isPlaying } = this;
    const lastStep = this.#stepTicks.length - 1;
    const stepLabel = this.#replay?.ticks ? "Decision" : "Tick";
    const togglePlayback = () =>
      this.#seekAndNotify(!isPlaying && step === lastStep ? 0 : step, !isPlaying);
    /** @typedef {{target: HTMLInputElement}} InputEvent */
    const setSpeed = (/** @type {InputEvent} */ { target }) => {
      this.#clock.speed = Number(target.value);
    };
    const speedOptions = SPEEDS.map(
      (speed) =>
        html`<option value=${speed} ?selected=${speed === this.#clock.speed}>${speed}×</option>`,
    );
    this.#renderedStep = step;
    const template = html`
      <div class="screen ${this.#replay ? "ready" : ""}">${this.#canvas}${this.hud}</div>
      <fieldset class="row playback-controls" data-repeats ?disabled=${!this.#replay}>
        <button class="small primary" @click=${togglePlayback}>${isPlaying ? "Pause" : "Play"}</button>
        <button class="small" aria-label="Step back" @click=${() => this.#seekAndNotify(step - 1)}>‹</button>
        <button class="small" aria-label="Step forward" @click=${() => this.#seekAndNotify(step + 1)}>›</button>
        <input type="range" aria-label=${stepLabel} max=${lastStep} .value=${live(String(step))}
          @input=${(/** @type {InputEvent} */ { target }) => this.seekTo(target.valueAsNumber)}
          @change=${() => this.#seekAndNotify(this.step)}>
        <select aria-label="Speed" @change=${setSpeed}>${speedOptions}</select>
        ${this.#videoButton.element}
      </fieldset>`;
    render(template, this.element);
  }
}
