// Formats episode outcomes and extracts paths from trajectories.
import { getTrajectoryLength } from "../renderer/trajectory.js";
import { formatCount, formatPercent } from "./formatting.js";

/** @import {Failure, Trajectory} from "../runtime/messages.js" */

/**
 * Returns whether the episode ended by stalling or by reaching the time limit.
 * @param {Failure} ending
 */
export const isStall = ({ cause }) => cause === "stalled" || cause === "out of time";

/**
 * Returns an episode's outcome as text, with its failure cause or its death count.
 * @param {Failure} ending
 */
export function formatOutcome({ cause, progress, deaths }) {
  if (cause) return `✕ Failed at ${formatPercent(Math.min(progress, 0.99))} (${cause})`;
  return deaths.length ? `✓ Cleared after ${formatCount(deaths.length, "death")}` : "✓ Cleared";
}

/**
 * Returns one projected path per life, each as x0, y0, x1, y1, ...
 * @param {Trajectory} trajectory @param {(pose: {x: number, y: number}) => number[]} projectPose
 */
export function getLifePaths(trajectory, projectPose) {
  const { fields, values } = trajectory;
  const [xIndex, yIndex, deathsIndex] = ["x", "y", "deaths"].map((field) => fields.indexOf(field));
  /** @type {number[][]} */
  const lifePaths = [];
  for (let tick = 0; tick < getTrajectoryLength(trajectory); tick++) {
    const offset = tick * fields.length;
    const lifeIndex = values[offset + deathsIndex];
    lifePaths[lifeIndex] ??= [];
    lifePaths[lifeIndex].push(
      ...projectPose({ x: values[offset + xIndex], y: values[offset + yIndex] }),
    );
  }
  return lifePaths;
}
