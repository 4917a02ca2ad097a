import { html, render } from "lit-html";
import { getGameTitle } from "../app/games.js";
import { TickClock } from "../renderer/clock.js";
import { SceneRenderer } from "../renderer/scene-renderer.js";
import { getPoseAt, getTrajectoryLength } from "../renderer/trajectory.js";
import { VideoButton } from "./video-button.js";

/**
 * @typedef {object} Episode
 * @property {import("../runtime/messages.js").Scene} scene
 * @property {import("../runtime/messages.js").Trajectory} trajectory
 * @property {string[]} labels
 * @property {string} [key] a longer episode with the same key continues from the current tick
 * @property {boolean} [isUnfinished] whether a longer episode may follow
 * @property {number} [seconds] the display time after which a newer episode may replace it
 */
/** @typedef {() => Promise<Episode | null>} EpisodeSource resolves to null if there is no new episode */

const POLL_INTERVAL_MS = 250;
// The delay before an episode loops, by its outcome.
const END_DELAY_TICKS = { unfinished: 10, ended: 45, cleared: 110 };
/** Every second frame of a 60 Hz display, with a margin for timer jitter. */
const THROTTLED_FRAME_MS = 30;
const PREFETCH_TICKS = 30;
const MIN_REPLAY_TICKS = 120;

/** A canvas that plays successive episodes in real time while it is visible. */
export class EpisodePlayer {
  element = document.createElement("div");
  /** If true, the canvas is drawn 30 times per second, to leave CPU time for training. */
  isThrottled = false;
  #lastFrameTime = 0;
  #labelsElement = document.createElement("p");
  #canvas = document.createElement("canvas");
  #renderer;
  #isFrozen = matchMedia("(prefers-reduced-motion: reduce)").matches;
  #videoButton;
  #clock = new TickClock();
  /** @type {Episode | undefined} */
  #episode;
  /** @type {EpisodeSource | undefined} */
  #source;
  #tick = 0;
  #displayedTicks = 0;
  /** Ticks before this one have already been displayed. */
  #replayEndTick = 0;
  #nextPollTime = 0;
  #animationFrameId = 0;
  #onError;

  /** @param {(error: unknown) => void} onError */
  constructor(onError) {
    this.#onError = onError;
    const canvas = this.#canvas;
    canvas.role = "img";
    this.element.className = "screen episode-player empty";
    this.#labelsElement.className = "row labels";
    this.#videoButton = new VideoButton(canvas, () => {
      this.#tick = this.#replayEndTick = 0;
      this.#renderLabels();
      return this.#episode?.scene.name;
    });
    this.element.append(canvas, this.#labelsElement, this.#videoButton.element);
    this.#renderer = new SceneRenderer(canvas);
    new IntersectionObserver((entries) => {
      cancelAnimationFrame(this.#animationFrameId);
      if (entries[entries.length - 1].isIntersecting) this.#scheduleFrame();
      else this.#videoButton.stopRecording();
    }).observe(this.element);
  }

  /**
   * Plays `episode` from the start, or from the current tick if it has the current episode's key.
   * @param {Episode} episode
   */
  showEpisode(episode) {
    this.#videoButton.stopRecording();
    if (episode.key && episode.key === this.#episode?.key) {
      this.#tick = Math.min(this.#tick, getTrajectoryLength(this.#episode.trajectory) - 1);
    } else this.#tick = this.#replayEndTick = 0;
    this.#episode = episode;
    this.#displayedTicks = 0;
    this.#renderer.setScene(episode.scene);
    this.#canvas.ariaLabel = `A level of ${getGameTitle(episode.scene.game)}`;
    this.element.classList.remove("empty");
    this.#renderLabels();
  }

  /**
   * Sets the function that is polled for new episodes, or stops polling if it is omitted.
   * @param {EpisodeSource} [source] its first episode is displayed immediately
   */
  setSource(source) {
    this.#source = source;
    this.#displayedTicks = Infinity;
    this.#nextPollTime = 0;
  }

  clearEpisode() {
    this.#videoButton.stopRecording();
    this.setSource();
    this.#episode = undefined;
    this.element.classList.add("empty");
  }

  #scheduleFrame() {
    this.#animationFrameId = requestAnimationFrame((now) => {
      this.#scheduleFrame();
      const isThrottled = this.isThrottled && !this.#videoButton.isRecording;
      if (isThrottled && now - this.#lastFrameTime < THROTTLED_FRAME_MS) return;
      this.#lastFrameTime = now;
      if (!this.#episode || this.#drawFrame(this.#episode, now)) this.#pollSource(now);
    });
  }

  /**
   * Draws a frame, and returns whether another episode may replace this one.
   * @param {Episode} episode
   * @param {number} now
   */
  #drawFrame({ trajectory, scene, isUnfinished, seconds = 600 }, now) {
    if (this.#isFrozen) this.#clock.reset();
    const elapsedTicks = this.#clock.advanceTo(now);
    this.#tick += elapsedTicks;
    this.#displayedTicks += elapsedTicks;
    const lastTick = getTrajectoryLength(trajectory) - 1;
    const pose = getPoseAt(trajectory, this.#tick + this.#clock.remainder);
    this.#renderer.drawIfChanged(pose);
    this.#videoButton.element.hidden = lastTick === 0;
    if (lastTick === 0) return true;

    const endTick =
      lastTick +
      END_DELAY_TICKS[isUnfinished ? "unfinished" : pose.completed ? "cleared" : "ended"];
    if (this.#tick >= endTick) this.#videoButton.stopRecording();
    if (this.#videoButton.isRecording) return false;
    // Do not loop while a poll is pending, because the next episode may be about to arrive.
    if (this.#tick >= endTick && this.#nextPollTime !== Infinity) {
      [this.#tick, this.#replayEndTick] = [0, endTick];
      this.#renderLabels();
    } else if (this.#replayEndTick && this.#tick > this.#replayEndTick) {
      this.#replayEndTick = 0;
      this.#renderLabels();
    }
    const timeoutTicks = this.#replayEndTick ? MIN_REPLAY_TICKS : seconds * scene.ticksPerSecond;
    return this.#displayedTicks > timeoutTicks || this.#tick >= endTick - PREFETCH_TICKS;
  }

  /** @param {number} now */
  async #pollSource(now) {
    const source = this.#source;
    if (!source || now < this.#nextPollTime) return;
    this.#nextPollTime = Infinity;
    try {
      const episode = await source();
      if (source !== this.#source) return;
      if (episode) this.showEpisode(episode);
      this.#nextPollTime = now + POLL_INTERVAL_MS;
    } catch (error) {
      if (source !== this.#source) return;
      this.setSource();
      this.#onError(error);
    }
  }

  #renderLabels() {
    const labels = [...(this.#episode?.labels ?? []), ...(this.#replayEndTick ? ["Replay"] : [])];
    const toggleFreeze = () => {
      this.#isFrozen = !this.#isFrozen;
      this.#renderLabels();
    };
    const template = html`${labels.map((label) => html`<span class="badge">${label}</span>`)}
      <button class="small" aria-pressed=${this.#isFrozen} aria-label="Freeze the display"
        title="Freeze the display" @click=${toggleFreeze}>${this.#isFrozen ? "▶" : "❙❙"}</button>`;
    render(template, this.#labelsElement);
  }
}
