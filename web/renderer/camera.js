/** @import {Point, Viewport} from "./types.js" */

/** The minimum visible area in tiles, which fits a whole jump and the terrain ahead. */
const MIN_COLUMNS = 16;
const MIN_ROWS = 13;
/** The camera's lead over the runner and the visible width of each side wall, in tiles. */
const LOOK_AHEAD = 3.5;
const VISIBLE_WALL_WIDTH = 0.5;
/** The margins above and below the runner that stay visible at any speed, in tiles. */
const TOP_MARGIN = 2;
const BOTTOM_MARGIN = 2.5;
/** The fraction of the view's height that is above the runner's ground. */
const GROUND_HEIGHT_FRACTION = 0.62;

/**
 * Returns the viewport for a canvas size. The tile size is an integer number of device pixels, so
 * that terrain is copied without resampling.
 * @param {number} cssWidth
 * @param {number} cssHeight
 * @param {number} pixelRatio
 * @returns {Viewport}
 */
export function fitViewport(cssWidth, cssHeight, pixelRatio) {
  const width = Math.round(cssWidth * pixelRatio);
  const height = Math.round(cssHeight * pixelRatio);
  const scale = Math.floor(Math.min(width / MIN_COLUMNS, height / MIN_ROWS));
  return { width, height, scale, pixelRatio };
}

/** @typedef {Point & {facing: number, grounded: number}} CameraTarget */

/** Follows the runner through one level. All coordinates are in tiles. */
export class Camera {
  left = 0;
  top = 0;
  #lookAhead = 0;
  #groundY = 0;

  /**
   * @param {{columns: number, rows: number}} level
   * @param {Viewport} viewport
   */
  constructor(level, { width, height, scale }) {
    this.level = level;
    this.columns = width / scale;
    this.rows = height / scale;
  }

  /**
   * Returns whether the point is inside the visible area.
   * @param {Point} point
   */
  containsPoint({ x, y }) {
    const [offsetX, offsetY] = [x - this.left, y - this.top];
    return offsetX >= 0 && offsetX <= this.columns && offsetY >= 0 && offsetY <= this.rows;
  }

  /**
   * Moves the camera vertically so that the point and its margins are visible.
   * @param {Point} point
   * @param {{above: number, below: number}} margins
   */
  clampToViewport({ y }, { above, below }) {
    this.top = clamp(this.top, y + below - this.rows, y - above);
  }

  /**
   * Moves the camera to `runner` without easing.
   * @param {CameraTarget} runner
   */
  snapTo(runner) {
    this.#groundY = runner.y;
    this.followTarget(runner, Number.POSITIVE_INFINITY);
  }

  /**
   * Eases the camera towards `runner`, within the level's side and bottom edges.
   * @param {CameraTarget} runner
   * @param {number} elapsedSeconds since the previous frame
   */
  followTarget(runner, elapsedSeconds) {
    // Levels run rightwards, so facing left reduces the lead to zero without reversing it.
    this.#lookAhead = easeTowards(
      this.#lookAhead,
      runner.facing > 0 ? LOOK_AHEAD : 0,
      1.2 * elapsedSeconds,
    );
    const centredLeft = runner.x - this.columns / 2;
    const left = easeTowards(this.left, centredLeft + this.#lookAhead, 12 * elapsedSeconds);
    const maxLeft = this.level.columns - this.columns;
    this.left =
      maxLeft < -2 * VISIBLE_WALL_WIDTH
        ? maxLeft / 2
        : clamp(left, -VISIBLE_WALL_WIDTH, maxLeft + VISIBLE_WALL_WIDTH);

    // Following the last ground, not the runner, keeps the view still through a jump.
    if (runner.grounded || runner.y > this.#groundY) this.#groundY = runner.y;
    const maxTop = this.level.rows - this.rows;
    const restingTop = Math.min(this.#groundY - this.rows * GROUND_HEIGHT_FRACTION, maxTop);
    const top = easeTowards(
      this.top,
      Math.min(restingTop, runner.y - 2 * TOP_MARGIN),
      4 * elapsedSeconds,
    );
    const clampedTop = clamp(top, runner.y + BOTTOM_MARGIN - this.rows, runner.y - TOP_MARGIN);
    this.top = Math.min(clampedTop, maxTop);
  }
}

/**
 * @param {number} value
 * @param {number} min
 * @param {number} max
 */
export function clamp(value, min, max) {
  return Math.max(min, Math.min(value, max));
}

/**
 * Returns `to + (from - to) * exp(-amount)`. This easing is independent of the frame rate.
 * @param {number} from
 * @param {number} to
 * @param {number} decayExponent
 */
function easeTowards(from, to, decayExponent) {
  return to + (from - to) * Math.exp(-decayExponent);
}
