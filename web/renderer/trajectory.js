/** @import {DronePath, Trajectory} from "../runtime/messages.js" */
/** @import {Point, Pose, RenderScene} from "./types.js" */

/**
 * Returns the number of records, which is the number of ticks played plus one.
 * @param {Trajectory} trajectory
 */
export function getTrajectoryLength(trajectory) {
  return trajectory.values.length / trajectory.fields.length;
}

/**
 * Returns the pose at `tick`, clamped to the trajectory. Between ticks, `x`, `y` and `t` are
 * interpolated, except that the position is not interpolated from a death to its respawn.
 * @param {Trajectory} trajectory
 * @param {number} tick
 * @returns {Pose}
 */
export function getPoseAt(trajectory, tick) {
  const clampedTick = Math.max(0, Math.min(tick, getTrajectoryLength(trajectory) - 1));
  const pose = readPose(trajectory, Math.floor(clampedTick));
  const fraction = clampedTick % 1;
  if (fraction === 0) return pose;
  const nextPose = readPose(trajectory, Math.ceil(clampedTick));
  pose.t = interpolateLinearly(pose.t, nextPose.t, fraction);
  if (nextPose.deaths === pose.deaths) {
    pose.x = interpolateLinearly(pose.x, nextPose.x, fraction);
    pose.y = interpolateLinearly(pose.y, nextPose.y, fraction);
  }
  return pose;
}

/**
 * Returns the runner's centre in tiles.
 * @param {RenderScene} scene
 * @param {Pose} pose
 * @returns {Point}
 */
export function getRunnerCentre({ runner, tile }, pose) {
  return { x: (pose.x + runner.width / 2) / tile, y: (pose.y + runner.height / 2) / tile };
}

/**
 * Returns a drone's centre in tiles at an integer or fractional `tick`.
 * @param {RenderScene} scene
 * @param {DronePath} drone
 * @param {number} tick
 * @returns {Point}
 */
export function getDroneCentre({ tile }, { path }, tick) {
  const startOffset = (2 * Math.floor(tick)) % path.length;
  const endOffset = (startOffset + 2) % path.length;
  return {
    x: interpolateLinearly(path[startOffset], path[endOffset], tick % 1) / tile,
    y: interpolateLinearly(path[startOffset + 1], path[endOffset + 1], tick % 1) / tile,
  };
}

/**
 * @param {Trajectory} trajectory
 * @param {number} tick
 */
function readPose({ fields, values }, tick) {
  const entries = fields.map((field, index) => [field, values[tick * fields.length + index]]);
  return /** @type {Pose} */ (Object.fromEntries(entries));
}

/**
 * @param {number} from
 * @param {number} to
 * @param {number} fraction
 */
function interpolateLinearly(from, to, fraction) {
  return from + (to - from) * fraction;
}
