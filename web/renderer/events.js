/** @import {Pose, RenderScene} from "./types.js" */

/** @typedef {"cut" | "death" | "checkpoint" | "clear" | "jump" | "land"} PoseEvent */

/** A larger time step between poses indicates a seek instead of playback. */
const MAX_STEP_SECONDS = 0.5;

/**
 * Returns the events between two successively drawn poses. A "cut" is a seek or a change of
 * episode, across which no events can be inferred.
 * @param {RenderScene} scene
 * @param {Pose | undefined} previousPose
 * @param {Pose} pose
 * @returns {PoseEvent[]}
 */
export function detectEvents(scene, previousPose, pose) {
  if (!previousPose) return ["cut"];
  const elapsedTicks = pose.t - previousPose.t;
  if (elapsedTicks < 0 || elapsedTicks > MAX_STEP_SECONDS * scene.ticksPerSecond) return ["cut"];
  if (pose.deaths > previousPose.deaths) return ["death"];
  const tilesMoved = Math.hypot(pose.x - previousPose.x, pose.y - previousPose.y) / scene.tile;
  if (pose.deaths < previousPose.deaths || tilesMoved > elapsedTicks + 1) return ["cut"];

  /** @type {PoseEvent[]} */
  const events = [];
  if (pose.checkpoints > previousPose.checkpoints) events.push("checkpoint");
  if (pose.completed && !previousPose.completed) events.push("clear");
  if (previousPose.grounded && !pose.grounded && pose.vy < 0) events.push("jump");
  if (pose.grounded && !previousPose.grounded && previousPose.vy > 0) events.push("land");
  return events;
}
