import { drawCircle, drawPolygon, drawPolyline } from "./drawing.js";
import { PALETTE } from "./palette.js";
import { getRunnerCentre } from "./trajectory.js";

/** @import {CanvasContext, Pose, RenderScene} from "./types.js" */

/**
 * The stance of a right-facing figure, in sixteenths of a tile from the midpoint of its feet. Each
 * limb is the angles of its two bones, in radians forward of straight down, and the far limb is
 * first. `scarfAngle` uses the same convention.
 * @typedef {{hipHeight: number, lean: number, scarfAngle: number, legs: number[][], arms: number[][]}} Stance
 */

/** @satisfies {Record<string, Stance>} */
const STANCES = {
  rise: {
    hipHeight: 5.4,
    lean: 0.15,
    scarfAngle: -0.9,
    legs: [
      [-0.3, -0.7],
      [1.4, -0.2],
    ],
    arms: [
      [2, 2.7],
      [-0.9, -0.4],
    ],
  },
  fall: {
    hipHeight: 5.2,
    lean: 0.05,
    scarfAngle: -2.4,
    legs: [
      [-0.2, -1],
      [0.7, 0.2],
    ],
    arms: [
      [1.7, 2.3],
      [-1.7, -2.3],
    ],
  },
  dash: {
    hipHeight: 5.4,
    lean: 1,
    scarfAngle: -1.6,
    legs: [
      [-1.2, -1.5],
      [0.2, -1.4],
    ],
    arms: [
      [-1.7, -1.8],
      [-1.3, -1.5],
    ],
  },
  cheer: {
    hipHeight: 5.2,
    lean: -0.1,
    scarfAngle: -1,
    legs: [
      [0.35, 0.2],
      [-0.35, -0.2],
    ],
    arms: [
      [1.6, 2.3],
      [-1.8, -2.5],
    ],
  },
};
/** Radians of the run cycle per tile. The phase depends on distance, so the feet do not slide. */
const STRIDE_RADIANS_PER_TILE = 2.3;
const RUNNER_COLOURS = {
  suit: PALETTE.ink,
  far: "#9aa6dd",
  scarf: PALETTE.scarf,
  visor: PALETTE.solid,
};

/**
 * @param {CanvasContext} ctx in tiles
 * @param {RenderScene} scene
 * @param {Pose} pose
 * @param {number} seconds drives breathing and the scarf
 * @param {string} [tint] draws the figure in one colour, for ghosts and after-images
 */
export function drawRunner(ctx, scene, pose, seconds, tint) {
  const centre = getRunnerCentre(scene, pose);
  const { hipHeight, lean, scarfAngle, legs, arms } = getStance(pose, centre.x, seconds);
  const colours = tint ? { suit: tint, far: tint, scarf: tint, visor: tint } : RUNNER_COLOURS;
  const getSpinePoint = (/** @type {number} */ spineOffset) => [
    spineOffset * Math.sin(lean),
    -hipHeight - spineOffset * Math.cos(lean),
  ];
  const [hips, shoulder, neck, [headX, headY]] = [0, 3, 3.9, 6.3].map(getSpinePoint);

  ctx.save();
  ctx.translate(centre.x, (pose.y + scene.runner.height) / scene.tile);
  ctx.scale(pose.facing / 16, 1 / 16);
  drawScarf(ctx, colours.scarf, neck, scarfAngle, seconds);
  drawPolyline(ctx, colours.far, 1.6, computeJoints(shoulder, arms[0], 2.2));
  drawPolyline(ctx, colours.far, 2, computeJoints(hips, legs[0], 2.3));
  drawPolyline(ctx, colours.suit, 3.6, [...getSpinePoint(0.5), ...shoulder]);
  drawPolyline(ctx, colours.suit, 2.1, computeJoints(hips, legs[1], 2.3));
  drawCircle(ctx, colours.suit, headX, headY, 2.9);
  drawPolyline(ctx, colours.scarf, 1.6, [
    neck[0] - 1.6,
    neck[1] - 0.1,
    neck[0] + 1.5,
    neck[1] + 0.5,
  ]);
  drawPolyline(ctx, PALETTE.night, 2.3, [headX + 0.3, headY - 0.1, headX + 1.9, headY - 0.1]);
  drawPolyline(ctx, colours.visor, 0.9, [headX + 0.8, headY - 0.1, headX + 2.1, headY - 0.1]);
  drawPolyline(ctx, colours.suit, 1.6, computeJoints(shoulder, arms[1], 2.2));
  ctx.restore();
}

/**
 * @param {Pose} pose
 * @param {number} distance in tiles
 * @param {number} seconds
 * @returns {Stance}
 */
function getStance(pose, distance, seconds) {
  if (pose.completed) return STANCES.cheer;
  if (pose.dashing) return STANCES.dash;
  if (!pose.grounded && pose.vy !== 0) return pose.vy < 0 ? STANCES.rise : STANCES.fall;
  if (pose.vx === 0) {
    const hipHeight = 5.3 + 0.2 * Math.sin(3 * seconds);
    return {
      hipHeight,
      lean: 0.04,
      scarfAngle: -0.75,
      legs: [
        [0.4, 0.1],
        [-0.15, -0.3],
      ],
      arms: [
        [0.4, 0.9],
        [-0.45, 0],
      ],
    };
  }
  const phase = distance * pose.facing * STRIDE_RADIANS_PER_TILE;
  const phases = [phase, phase + Math.PI];
  return {
    hipHeight: 4.9 + 0.5 * Math.abs(Math.sin(phase)),
    lean: 0.3,
    scarfAngle: -1.55,
    legs: phases.map((angle) => [
      0.2 + Math.sin(angle),
      Math.sin(angle) - 0.5 - 0.8 * Math.cos(angle + 0.5),
    ]),
    arms: phases.map((angle) => [-0.2 - 1.1 * Math.sin(angle), 1.2 - 1.1 * Math.sin(angle)]),
  };
}

/**
 * Returns the joints of a chain of equal-length bones, as x0, y0, x1, y1, ...
 * @param {number[]} root
 * @param {number[]} angles
 * @param {number} boneLength
 */
function computeJoints([x, y], angles, boneLength) {
  const joints = [x, y];
  for (const angle of angles) {
    const [lastX, lastY] = joints.slice(-2);
    joints.push(lastX + boneLength * Math.sin(angle), lastY + boneLength * Math.cos(angle));
  }
  return joints;
}

/**
 * Draws the scarf as a polygon around an oscillating chain that narrows at the neck.
 * @param {CanvasContext} ctx
 * @param {string} colour
 * @param {number[]} neck
 * @param {number} scarfAngle
 * @param {number} seconds
 */
function drawScarf(ctx, colour, [x, y], scarfAngle, seconds) {
  const getRippleAngle = (/** @type {number} */ segmentIndex) =>
    Math.sin(segmentIndex * 1.1 - 15 * seconds) * 0.25 * scarfAngle;
  const angles = Array.from(
    { length: 7 },
    (_, segmentIndex) => scarfAngle + getRippleAngle(segmentIndex),
  );
  const joints = computeJoints([x - 0.5, y], angles, 1.5);
  const outline = [];
  for (let segmentIndex = 0; segmentIndex < angles.length; segmentIndex++) {
    const [midX, midY] = joints.slice(2 * segmentIndex + 2);
    const [dx, dy] = [
      Math.cos(angles[segmentIndex]) * 0.95,
      -Math.sin(angles[segmentIndex]) * 0.95,
    ];
    outline.unshift(midX - dx, midY - dy);
    outline.push(midX + dx, midY + dy);
  }
  outline.splice(outline.length / 2, 0, x + 0.5, y);
  drawPolygon(ctx, colour, outline);
}
