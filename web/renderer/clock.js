import { TICKS_PER_SECOND } from "../runtime/constants.js";

/** A longer gap between frames indicates a hidden tab or a stall, and its ticks are dropped. */
const MAX_FRAME_MS = 250;
/** The maximum drift from real time, in ticks, that is allowed to keep a constant tick count. */
const MAX_DRIFT_TICKS = 0.9;
/** Below this rate some frames must have no tick, so the tick count cannot be constant. */
const MIN_STEADY_TICKS_PER_FRAME = 0.6;

/** Converts animation-frame timestamps to integer tick counts. */
export class TickClock {
  /** Game seconds per real second. It may change at any time. */
  speed = 1;
  /** The fractional ticks not yet run, negative if ahead. Add it to the tick to interpolate. */
  remainder = 0;
  /** @type {number | undefined} */
  #previousTimestamp;
  #tickMs;

  constructor(ticksPerSecond = TICKS_PER_SECOND) {
    this.#tickMs = 1000 / ticksPerSecond;
  }

  /** Discards the elapsed time, for example after a pause. The next frame runs no ticks. */
  reset() {
    this.#previousTimestamp = undefined;
    this.remainder = 0;
  }

  /**
   * Advances the clock to `timestamp`, and stores the fractional ticks in `remainder`.
   * @param {number} timestamp milliseconds, from requestAnimationFrame
   * @returns {number} the ticks to run in this frame
   */
  advanceTo(timestamp) {
    const elapsedMs = timestamp - (this.#previousTimestamp ?? timestamp);
    this.#previousTimestamp = timestamp;
    const elapsedTicks = (elapsedMs > MAX_FRAME_MS ? 1 : elapsedMs / this.#tickMs) * this.speed;
    const pendingTicks = this.remainder + elapsedTicks;
    // Rounding `pendingTicks` alone would alternate between 0 and 2 when it is near a half.
    const steadyTicks = Math.round(elapsedTicks);
    const isSteady =
      elapsedTicks > MIN_STEADY_TICKS_PER_FRAME &&
      Math.abs(pendingTicks - steadyTicks) < MAX_DRIFT_TICKS;
    const tickCount = isSteady ? steadyTicks : Math.max(0, Math.round(pendingTicks));
    this.remainder = pendingTicks - tickCount;
    return tickCount;
  }
}
