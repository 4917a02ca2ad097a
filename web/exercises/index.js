// The exercises of the Code view. Each has ID.py and ID.solution.py, which the tests run.
import byHand from "./by-hand.py";
import byHandSolution from "./by-hand.solution.py";
import clip from "./clip.py";
import clipSolution from "./clip.solution.py";
import exerciseMetadata from "./exercises.json";
import gridworld from "./gridworld.py";
import gridworldSolution from "./gridworld.solution.py";
import hide from "./hide.py";
import hideSolution from "./hide.solution.py";
import sparse from "./sparse.py";
import sparseSolution from "./sparse.solution.py";
import speed from "./speed.py";
import speedSolution from "./speed.solution.py";

export { default as OPENING_TEXT } from "./opening.py";

/** @typedef {import("../runtime/messages.js").Goal} Goal */
/** @typedef {Omit<(typeof exerciseMetadata)[number], "goal"> & {goal: Goal, text: string, solution: string}} Exercise */

/** @type {Record<string, string[]>} */
const SOURCES_BY_ID = {
  "by-hand": [byHand, byHandSolution],
  speed: [speed, speedSolution],
  sparse: [sparse, sparseSolution],
  hide: [hide, hideSolution],
  clip: [clip, clipSolution],
  gridworld: [gridworld, gridworldSolution],
};

/** @type {Exercise[]} */
export const EXERCISES = exerciseMetadata.map((exercise) => {
  const [text, solution] = SOURCES_BY_ID[exercise.id];
  return { ...exercise, goal: /** @type {Goal} */ (exercise.goal), text, solution };
});
