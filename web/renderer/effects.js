import { drawCross, drawGlow, hashNoise } from "./drawing.js";
import { PALETTE } from "./palette.js";
import { drawRunner } from "./runner.js";

/** @import {CanvasContext, Point, Pose, RenderScene} from "./types.js" */

const { checkpoint, danger, goal, ink, muted, scarf, solid } = PALETTE;

/** Speeds, gravity, sizes and rings are in tiles; `lifetime` is in seconds. */
const BURST_STYLES = {
  dust: {
    count: 5,
    speed: 2.5,
    gravity: -1,
    lifetime: 0.3,
    size: 0.13,
    ringRadius: 0,
    colours: [muted],
  },
  death: {
    count: 34,
    speed: 11,
    gravity: 12,
    lifetime: 0.7,
    size: 0.24,
    ringRadius: 2.2,
    colours: [danger, ink, scarf],
  },
  spawn: {
    count: 0,
    speed: 0,
    gravity: 0,
    lifetime: 0.4,
    size: 0,
    ringRadius: 1.2,
    colours: [solid],
  },
  checkpoint: {
    count: 16,
    speed: 6,
    gravity: 3,
    lifetime: 0.7,
    size: 0.16,
    ringRadius: 1.6,
    colours: [checkpoint, ink],
  },
  confetti: {
    count: 60,
    speed: 10,
    gravity: 4,
    lifetime: 2.2,
    size: 0.18,
    ringRadius: 2.5,
    colours: [goal, solid, checkpoint, scarf, ink],
  },
};
/** @typedef {Point & {style: typeof BURST_STYLES.death, age: number}} Burst */

/** The confetti bursts of a clear: offsets from the runner in tiles, and delays in seconds. */
const FIREWORKS = [
  { x: 0, y: -1, delay: 0 },
  { x: -5, y: -4, delay: 0.2 },
  { x: -1, y: -6, delay: 0.4 },
  { x: -9, y: -2.5, delay: 0.6 },
];

const MAX_BURSTS = 12;
const MAX_DEATH_MARKERS = 12;
const DRAG_COEFFICIENT = 2.5;
const GOLDEN_ANGLE = 2.39996;
const TRAIL_TICKS = 14;
const TRAIL_INTERVAL_TICKS = 1.5;

/** Particle bursts, the dash trail and death markers. */
export class Effects {
  /** @type {Point[]} */
  deaths = [];
  /** @type {Burst[]} */
  #bursts = [];
  /** @type {Pose[]} */
  #trail = [];

  /**
   * Adds a particle burst at `position`, and keeps only the newest `MAX_BURSTS`.
   * @param {keyof typeof BURST_STYLES} styleName
   * @param {Point} position
   * @param {number} delay in seconds
   */
  addBurst(styleName, position, delay = 0) {
    const burst = { x: position.x, y: position.y, style: BURST_STYLES[styleName], age: -delay };
    this.#bursts = [...this.#bursts, burst].slice(-MAX_BURSTS);
  }

  /**
   * Adds the confetti bursts of a level clear around `position`.
   * @param {Point} position
   */
  addFireworks(position) {
    for (const { x, y, delay } of FIREWORKS) {
      this.addBurst("confetti", { x: position.x + x, y: position.y + y }, delay);
    }
  }

  /**
   * Adds a death marker at `position`, and clears the dash trail.
   * @param {Point} position
   */
  markDeath(position) {
    this.deaths = [...this.deaths, position].slice(-MAX_DEATH_MARKERS);
    this.#trail = [];
  }

  /**
   * Advances the effects. Bursts age in real time, so that they finish after the last tick. The
   * trail ages in game time.
   * @param {Pose} pose
   * @param {number} elapsedSeconds since the previous frame
   */
  update(pose, elapsedSeconds) {
    for (const burst of this.#bursts) burst.age += elapsedSeconds;
    this.#bursts = this.#bursts.filter(({ age, style }) => age < style.lifetime);
    this.#trail = this.#trail.filter(({ t }) => !pose.completed && pose.t - t < TRAIL_TICKS);
    const newestPose = this.#trail.at(-1);
    if (
      pose.dashing &&
      !pose.completed &&
      (!newestPose || pose.t - newestPose.t >= TRAIL_INTERVAL_TICKS)
    ) {
      this.#trail.push(pose);
    }
  }

  /**
   * Draws the runner's recent dash poses, which fade with age.
   * @param {CanvasContext} ctx in tiles
   * @param {RenderScene} scene
   * @param {number} tick
   */
  drawTrail(ctx, scene, tick) {
    for (const trailPose of this.#trail) {
      ctx.globalAlpha = 0.6 * (1 - (tick - trailPose.t) / TRAIL_TICKS);
      const [x, y] = [trailPose.x / scene.tile, trailPose.y / scene.tile];
      drawGlow(ctx, solid, x + 0.3, y + 0.45, 0.9);
      drawRunner(ctx, scene, trailPose, 0, solid);
    }
    ctx.globalAlpha = 1;
  }

  /** @param {CanvasContext} ctx in tiles */
  drawDeaths(ctx) {
    for (const { x, y } of this.deaths) drawCross(ctx, `${ink}70`, x, y, 0.13);
  }

  /** @param {CanvasContext} ctx in tiles */
  drawBursts(ctx) {
    for (const burst of this.#bursts) if (burst.age >= 0) drawBurst(ctx, burst);
    ctx.globalAlpha = 1;
  }
}

/**
 * Draws a burst. Particle positions depend only on its age, so particles need no state.
 * @param {CanvasContext} ctx
 * @param {Burst} burst
 */
function drawBurst(ctx, { x, y, age, style }) {
  const remainingLife = 1 - age / style.lifetime;
  const flashAlpha = 1 - age / 0.4;
  if (style.ringRadius && flashAlpha > 0) {
    ctx.globalAlpha = flashAlpha;
    drawGlow(ctx, style.colours[0], x, y, style.ringRadius);
    ctx.strokeStyle = style.colours[0];
    ctx.lineWidth = 0.16 * flashAlpha;
    ctx.beginPath();
    ctx.arc(x, y, style.ringRadius * (1 - flashAlpha ** 3), 0, 2 * Math.PI);
    ctx.stroke();
  }
  ctx.globalAlpha = Math.min(1, 2.5 * remainingLife);
  const maxDistance = (style.speed * (1 - Math.exp(-DRAG_COEFFICIENT * age))) / DRAG_COEFFICIENT;
  const fallDistance = (style.gravity * age ** 2) / 2;
  const size = style.size * (0.4 + 0.6 * remainingLife);
  for (let particleIndex = 0; particleIndex < style.count; particleIndex++) {
    const angle = particleIndex * GOLDEN_ANGLE + x;
    const distance = maxDistance * Math.sqrt(hashNoise(particleIndex, style.count));
    const heightScale = 0.3 + 0.7 * Math.abs(Math.cos(particleIndex + 9 * age));
    ctx.fillStyle = style.colours[particleIndex % style.colours.length];
    ctx.fillRect(
      x + distance * Math.cos(angle),
      y + distance * Math.sin(angle) + fallDistance,
      size,
      size * heightScale,
    );
  }
}
