import { html, render } from "lit-html";
import { SceneRenderer } from "../../renderer/scene-renderer.js";
import { formatTime } from "./best-times.js";

/** @import {Scene} from "../../runtime/messages.js" */
/** @import {Ghost, Pose} from "../../renderer/types.js" */

/** Draws the game canvas with the clock and death count, on every frame while it is visible. */
export class GameScreen {
  element = document.createElement("div");
  /** @type {Scene | undefined} */
  scene;
  #countersElement = document.createElement("div");
  #renderer;
  #animationFrameId = 0;
  #isVisible = true;

  constructor() {
    const canvas = document.createElement("canvas");
    this.element.append(canvas, this.#countersElement);
    this.#renderer = new SceneRenderer(canvas);
    new IntersectionObserver((entries) => {
      this.#isVisible = entries[entries.length - 1].isIntersecting;
    }).observe(canvas);
  }

  /**
   * Calls `onFrame` on every animation frame until `stopAnimation` is called.
   * @param {(timestamp: number) => void} onFrame
   */
  startAnimation(onFrame) {
    this.stopAnimation();
    const runFrame = (/** @type {number} */ timestamp) => {
      this.#animationFrameId = requestAnimationFrame(runFrame);
      onFrame(timestamp);
    };
    this.#animationFrameId = requestAnimationFrame(runFrame);
  }

  stopAnimation() {
    cancelAnimationFrame(this.#animationFrameId);
  }

  destroy() {
    this.#renderer.destroy();
  }

  /**
   * @param {Pose} pose
   * @param {Ghost[]} [ghosts]
   */
  drawFrame(pose, ghosts) {
    if (!this.scene) return;
    this.#renderer.setScene(this.scene);
    if (this.#isVisible) this.#renderer.drawIfChanged(pose, ghosts);
    render(renderCounters(this.scene, pose), this.#countersElement);
  }
}

/**
 * Renders the elapsed time and the death count.
 * @param {Scene} scene @param {Pose} pose
 */
export const renderCounters = (
  { ticksPerSecond },
  { t: tickCount, deaths: deathCount },
) => html`<dl class="play-counters">
  <div><dt>Time</dt><dd data-counter="time">${formatTime(tickCount / ticksPerSecond)}</dd></div>
  <div><dt>Deaths</dt><dd data-counter="deaths">${deathCount}</dd></div>
</dl>`;
