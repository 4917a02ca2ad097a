import { drawCircle, drawGlow, drawPolygon, drawPolyline } from "../drawing.js";
import { PALETTE } from "../palette.js";
import { getDroneCentre } from "../trajectory.js";

/** @import {SkylineScene} from "../../runtime/messages.js" */
/** @import {CanvasContext, Point, Pose, VisibleArea} from "../types.js" */

/** A prop this many tiles outside the view can still overlap it. */
const CULLING_MARGIN = 3;

/**
 * Returns the centre of the goal tile, or undefined if there is none, as in a level being edited.
 * @param {SkylineScene} scene
 * @returns {Point | undefined}
 */
export function findGoal({ rows }) {
  const row = rows.findIndex((rowText) => rowText.includes("G"));
  return row < 0 ? undefined : { x: rows[row].indexOf("G") + 0.5, y: row + 0.5 };
}

/**
 * Draws the checkpoints, the goal and the drones that are in view.
 * @param {CanvasContext} ctx in tiles
 * @param {SkylineScene} scene
 * @param {Point | undefined} goal
 * @param {Pose} pose
 * @param {VisibleArea} visibleArea
 */
export function drawProps(ctx, scene, goal, pose, visibleArea) {
  const drawAt = (/** @type {Point} */ { x, y }, /** @type {() => void} */ draw) => {
    if (x < visibleArea.left - CULLING_MARGIN || x > visibleArea.right + CULLING_MARGIN) return;
    ctx.save();
    ctx.translate(x, y);
    draw();
    ctx.restore();
  };
  for (const [index, [column, row]] of scene.checkpoints.entries()) {
    const isReached = index < pose.checkpoints;
    drawAt({ x: column + 0.5, y: row + 0.5 }, () =>
      drawCheckpoint(ctx, isReached, visibleArea.seconds),
    );
  }
  if (goal) drawAt(goal, () => drawGoal(ctx, visibleArea.top - goal.y, visibleArea.seconds));
  for (const drone of scene.drones) {
    drawAt(getDroneCentre(scene, drone, pose.t), () =>
      drawDrone(ctx, drone.kind, visibleArea.seconds),
    );
  }
}

/**
 * Draws a checkpoint as a hollow pennant at half mast, or as a full flag with a tick if reached.
 * @param {CanvasContext} ctx
 * @param {boolean} isReached
 * @param {number} seconds
 */
function drawCheckpoint(ctx, isReached, seconds) {
  const colour = isReached ? PALETTE.checkpoint : PALETTE.muted;
  if (isReached) {
    const waveOffset = 0.05 * Math.sin(5 * seconds);
    drawGlow(ctx, colour, 0.3, -1.1, 1.4);
    drawPolygon(ctx, colour, [
      0,
      -1.45,
      1.05,
      -1.45 + waveOffset,
      0.85,
      -1.1,
      1.05,
      -0.75 + waveOffset,
      0,
      -0.75,
    ]);
    drawPolyline(ctx, PALETTE.night, 0.1, [0.22, -1.1, 0.37, -0.94, 0.64, -1.27]);
  } else {
    drawPolyline(ctx, colour, 0.07, [0, -0.85, 0.7, -0.58, 0, -0.3]);
  }
  drawPolyline(ctx, PALETTE.ink, 0.08, [0, 0.42, 0, -1.5]);
  drawCircle(ctx, colour, 0, -1.56, 0.11);
  drawPolygon(ctx, colour, [-0.28, 0.5, -0.16, 0.34, 0.16, 0.34, 0.28, 0.5]);
}

/**
 * Draws a chequered flag in a column of light, because the whole column is the finish line.
 * @param {CanvasContext} ctx
 * @param {number} viewTop the top of the view
 * @param {number} seconds
 */
function drawGoal(ctx, viewTop, seconds) {
  const { goal, ink, night } = PALETTE;
  ctx.fillStyle = `${goal}16`;
  for (const halfWidth of [0.5, 0.32, 0.14])
    ctx.fillRect(-halfWidth, viewTop, 2 * halfWidth, 0.5 - viewTop);
  drawGlow(ctx, goal, 0, -0.6, 2.2);
  const squareSize = 0.27;
  for (let flagColumn = 0; flagColumn < 5; flagColumn++) {
    const waveOffset = 0.025 * flagColumn * Math.sin(flagColumn - 6 * seconds);
    for (let flagRow = 0; flagRow < 4; flagRow++) {
      ctx.fillStyle = (flagColumn + flagRow) % 2 ? night : ink;
      ctx.fillRect(
        flagColumn * squareSize,
        -2.4 + flagRow * squareSize + waveOffset,
        squareSize,
        squareSize,
      );
    }
  }
  drawPolyline(ctx, goal, 0.11, [0, 0.42, 0, -2.45]);
  drawCircle(ctx, goal, 0, -2.55, 0.15);
  drawPolygon(ctx, goal, [-0.45, 0.5, -0.28, 0.3, 0.28, 0.3, 0.45, 0.5]);
}

/**
 * Draws a drone with arrows along its patrol axis.
 * @param {CanvasContext} ctx
 * @param {"h" | "v"} kind
 * @param {number} seconds
 */
function drawDrone(ctx, kind, seconds) {
  const { danger, ink } = PALETTE;
  drawGlow(ctx, danger, 0, 0, 1);
  const bladeRadius = 0.1 + 0.08 * Math.abs(Math.cos(30 * seconds));
  for (const x of [-0.3, 0.3]) {
    drawPolyline(ctx, "#ffb3c4", 0.06, [0, 0, x, -0.16, x, -0.3]);
    drawPolyline(ctx, ink, 0.05, [x - bladeRadius, -0.32, x + bladeRadius, -0.32]);
  }
  drawCircle(ctx, danger, 0, 0, 0.29);
  drawCircle(ctx, "#24081c", 0, 0, 0.22);
  drawCircle(ctx, danger, 0, 0, 0.13);
  drawCircle(ctx, ink, 0, 0, 0.06);
  if (kind === "v") ctx.rotate(Math.PI / 2);
  for (const direction of [-1, 1]) {
    drawPolygon(ctx, danger, [
      direction * 0.46,
      -0.11,
      direction * 0.62,
      0,
      direction * 0.46,
      0.11,
    ]);
  }
}
