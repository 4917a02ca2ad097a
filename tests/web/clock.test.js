import assert from "node:assert/strict";
import { test } from "node:test";
import { TickClock } from "../../web/renderer/clock.js";
import { hashNoise } from "../../web/renderer/drawing.js";

const sum = (tickCounts) => tickCounts.reduce((total, count) => total + count, 0);

/**
 * Returns the tick count of each frame after the first, with up to `jitter` ms of timestamp noise.
 */
function simulateFrames({ hertz, seconds, speed = 1, jitter = 0, seed = 0 }) {
  const clock = new TickClock();
  clock.speed = speed;
  const tickCounts = Array.from({ length: Math.round(hertz * seconds) + 1 }, (_, frame) =>
    clock.advanceTo(5000 + (frame * 1000) / hertz + jitter * (2 * hashNoise(frame, seed) - 1)),
  );
  return tickCounts.slice(1);
}

for (const hertz of [30, 60, 75, 90, 120, 144]) {
  test(`ten minutes at ${hertz} Hz are 36,000 ticks, evenly spread`, () => {
    const tickCounts = simulateFrames({ hertz, seconds: 600 });
    assert.equal(sum(tickCounts), 36000);
    assert.ok(tickCounts.every((count) => Math.abs(count - 60 / hertz) < 1));
  });
}

test("speed scales the ticks", () => {
  for (const speed of [0, 0.25, 2, 8]) {
    assert.equal(sum(simulateFrames({ hertz: 60, seconds: 10, speed })), 600 * speed);
  }
});

test("noisy timestamps at 60 Hz give one tick in every frame", () => {
  for (let seed = 0; seed < 20; seed++) {
    assert.deepEqual(
      new Set(simulateFrames({ hertz: 60, seconds: 20, jitter: 3, seed })),
      new Set([1]),
    );
  }
});

test("noisy 59.94 Hz display adds one tick for each tick of drift", () => {
  const tickCounts = simulateFrames({ hertz: 59.94, seconds: 100, jitter: 2 });
  assert.deepEqual(
    tickCounts.filter((count) => count !== 1),
    [2, 2, 2, 2, 2, 2],
  );
});

test("clock catches up after dropped frames but not after a hidden tab", () => {
  const clock = new TickClock();
  const tickCounts = [0, 50, 60050, 60067].map((timestamp) => clock.advanceTo(timestamp));
  assert.deepEqual(tickCounts, [0, 3, 1, 1]);
});

test("ticks plus the remainder follow real time, until a reset", () => {
  const clock = new TickClock();
  clock.advanceTo(0);
  assert.ok(Math.abs(clock.advanceTo(40) + clock.remainder - 2.4) < 1e-9);
  clock.reset();
  assert.deepEqual([clock.advanceTo(140), clock.remainder], [0, 0]);
});
