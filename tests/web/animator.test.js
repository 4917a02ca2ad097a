import assert from "node:assert/strict";
import { test } from "node:test";
import { fitViewport } from "../../web/renderer/camera.js";
import { hashNoise } from "../../web/renderer/drawing.js";
import { detectEvents } from "../../web/renderer/events.js";
import { SkylineAnimator } from "../../web/renderer/skyline/animator.js";
import { getRunnerCentre } from "../../web/renderer/trajectory.js";

const createScene = (columns, rows) => ({
  rows: Array(rows).fill(".".repeat(columns)),
  tile: 256,
  runner: { width: 192, height: 224 },
  ticksPerSecond: 60,
});
const scene = createScene(2000, 64);
const wideViewport = fitViewport(1200, 520, 1);
const standingPose = { x: 25600, y: 12800, vx: 0, vy: 0, facing: 1, grounded: 1, dashing: 0 };
const createPose = (changes) => ({
  ...standingPose,
  t: 100,
  checkpoints: 0,
  deaths: 0,
  completed: 0,
  ...changes,
});

test("events are detected from successive poses", () => {
  const detectAfter = (changes) =>
    detectEvents(scene, createPose(), createPose({ t: 101, ...changes }));
  assert.deepEqual(detectAfter({ x: 25680 }), []);
  assert.deepEqual(detectAfter({ x: 32, deaths: 1 }), ["death"]);
  assert.deepEqual(detectAfter({ checkpoints: 1, completed: 1 }), ["checkpoint", "clear"]);
  assert.deepEqual(detectAfter({ grounded: 0, vy: -92 }), ["jump"]);
  assert.deepEqual(
    detectEvents(scene, createPose({ grounded: 0, vy: 50 }), createPose({ t: 101 })),
    ["land"],
  );
  assert.deepEqual(
    detectEvents(scene, createPose({ completed: 1 }), createPose({ completed: 1 })),
    [],
  );
});

test("scrubbing and new episodes are cuts, with no effects", () => {
  for (const changes of [{ t: 99 }, { t: 400, deaths: 2 }, { x: 32, checkpoints: 1 }]) {
    assert.deepEqual(detectEvents(scene, createPose(), createPose(changes)), ["cut"]);
  }
});

test("death adds a marker and snaps the camera, and rewinding clears the marker", () => {
  const [animator, freshAnimator] = [
    new SkylineAnimator(scene, wideViewport),
    new SkylineAnimator(scene, wideViewport),
  ];
  const respawnPose = createPose({ t: 101, x: 12800, y: 2560, deaths: 1 });
  animator.update(createPose(), 1 / 60);
  animator.update(respawnPose, 1 / 60);
  freshAnimator.update(respawnPose, 1 / 60);
  assert.deepEqual(animator.camera, freshAnimator.camera);
  assert.deepEqual(animator.effects.deaths, [{ x: 100.375, y: 50.4375 }]);
  animator.update(createPose({ t: 50 }), 1 / 60);
  assert.deepEqual(animator.effects.deaths, []);
});

test("camera keeps the runner in view at any size and replay speed", () => {
  for (const viewport of [wideViewport, fitViewport(360, 220, 3), fitViewport(360, 640, 1.5)]) {
    for (const tickCount of [1, 8, 30]) {
      const animator = new SkylineAnimator(scene, viewport);
      for (let frame = 0, pose = createPose(); frame < 300; frame++) {
        const facing = hashNoise(frame >> 4, 1) < 0.3 ? -1 : 1;
        const verticalSpeed = hashNoise(frame >> 5, 2) < 0.5 ? -96 : 112;
        const x = Math.max(0, Math.min(pose.x + facing * 80 * tickCount, 1999 * 256));
        const y = Math.max(-1500, Math.min(pose.y + verticalSpeed * tickCount, 63 * 256));
        pose = createPose({ x, y, facing, grounded: 0, t: pose.t + tickCount });
        animator.update(pose, 1 / 60);
        assert.ok(
          animator.camera.containsPoint(getRunnerCentre(scene, pose)),
          `frame ${frame} at ${tickCount}x`,
        );
      }
    }
  }
});

test("level smaller than the view is centred, and stands on its bottom edge", () => {
  const animator = new SkylineAnimator(createScene(10, 5), wideViewport);
  animator.update(createPose({ x: 32, y: 800 }), 0);
  assert.deepEqual([animator.camera.left, animator.camera.top], [-10, -8]);
});
