import assert from "node:assert/strict";
import { test } from "node:test";
import { getDroneCentre, getPoseAt, getTrajectoryLength } from "../../web/renderer/trajectory.js";

const records = [
  [32, 100, 1, 0, 0],
  [64, 60, -1, 1, 0],
  [900, 500, 1, 2, 1],
];
const trajectory = {
  fields: ["x", "y", "facing", "t", "deaths"],
  values: Int32Array.from(records.flat()),
};

test("integer tick returns its record, clamped to the trajectory", () => {
  assert.equal(getTrajectoryLength(trajectory), 3);
  assert.deepEqual(getPoseAt(trajectory, 1), { x: 64, y: 60, facing: -1, t: 1, deaths: 0 });
  assert.equal(getPoseAt(trajectory, -0.5).x, 32);
  assert.equal(getPoseAt(trajectory, 9.5).x, 900);
});

test("between ticks only position and time are interpolated", () => {
  assert.deepEqual(getPoseAt(trajectory, 0.25), { x: 40, y: 90, facing: 1, t: 0.25, deaths: 0 });
});

test("runner does not slide from a death to its respawn", () => {
  assert.deepEqual(getPoseAt(trajectory, 1.5), { x: 64, y: 60, facing: -1, t: 1.5, deaths: 0 });
});

test("drone's path repeats, and is interpolated across its end", () => {
  const drone = { kind: "h", path: [0, 256, 256, 256, 512, 768] };
  assert.deepEqual(getDroneCentre({ tile: 256 }, drone, 4), { x: 1, y: 1 });
  assert.deepEqual(getDroneCentre({ tile: 256 }, drone, 2.5), { x: 1, y: 2 });
});
