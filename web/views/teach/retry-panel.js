import { html } from "lit-html";
import { SceneRenderer } from "../../renderer/scene-renderer.js";
import { getPoseAt, getTrajectoryLength } from "../../renderer/trajectory.js";

/** @import {AgentRetry} from "../../runtime/messages.js" */

const REPLAY_COUNT = 2;
const HOLD_TICKS = 40;

/** Shows the retrained agent's attempt at the failure that was corrected last. */
export class RetryPanel {
  #canvas = Object.assign(document.createElement("canvas"), {
    role: "img",
    ariaLabel: "The agent's new attempt",
  });
  #renderer = new SceneRenderer(this.#canvas);
  /** @type {AgentRetry | undefined} */
  #retry;
  #animationFrameId = 0;

  /** @param {AgentRetry | undefined} retry a new value is played @param {boolean} isRetraining */
  renderPanel(retry, isRetraining) {
    if (retry && retry !== this.#retry) this.#playRetry(retry);
    this.#retry = retry;
    const outcomeText = retry?.has_passed ? "Now it gets past" : "It still fails here";
    return html`<section class="panel stack teach-retry" data-passed=${retry?.has_passed ?? ""}>
      <header class="row">
        <h3>The agent tries again</h3>
        <span class="badge" ?hidden=${!isRetraining}>Retraining…</span>
      </header>
      <div class="teach-retry-screen" ?hidden=${!retry}>${this.#canvas}<p>${outcomeText}</p></div>
      <p class="help" ?hidden=${Boolean(retry)}>
        After each correction, the agent retrains and retries the same obstacle here, while you continue.
      </p>
    </section>`;
  }

  /** @param {AgentRetry} retry */
  #playRetry({ scene, trajectory, start_tick }) {
    const cycleTicks = getTrajectoryLength(trajectory) - start_tick + HOLD_TICKS;
    /** @type {number | undefined} */
    let startTimestamp;
    const drawFrame = (/** @type {number} */ timestamp) => {
      startTimestamp ??= timestamp;
      const ticks = ((timestamp - startTimestamp) * scene.ticksPerSecond) / 1000;
      const isFinished = ticks >= REPLAY_COUNT * cycleTicks;
      const tick = start_tick + (isFinished ? cycleTicks : ticks % cycleTicks);
      this.#renderer.drawFrame(getPoseAt(trajectory, tick));
      if (!isFinished) this.#animationFrameId = requestAnimationFrame(drawFrame);
    };
    cancelAnimationFrame(this.#animationFrameId);
    this.#renderer.setScene(scene);
    this.#animationFrameId = requestAnimationFrame(drawFrame);
  }
}
