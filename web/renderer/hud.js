import { clamp } from "./camera.js";
import { drawCircle, drawCross, drawPolygon, drawPolyline } from "./drawing.js";
import { FONT, PALETTE } from "./palette.js";
import { getRunnerCentre } from "./trajectory.js";

/** @import {CanvasContext, Ghost, Point, Pose, RenderScene} from "./types.js" */

// The HUD is drawn in CSS pixels, so that it stays legible at any tile size.

const PROGRESS_BAR_MARGIN = 16;
const PROGRESS_BAR_Y = 12;
/** The height at the top that is reserved for the page's labels, in CSS pixels. */
const BANNER_MIN_TOP = 84;
const LABEL_WIDTH = 120;
const LABEL_HEIGHT = 16;

/**
 * Draws the progress bar with the checkpoints, deaths, ghosts, runner and goal.
 * @param {CanvasContext} ctx
 * @param {number} width
 * @param {RenderScene} scene
 * @param {{finishX: number, pose: Pose, ghosts: Ghost[], deaths: Point[]}} marks
 */
export function drawProgress(ctx, width, scene, { finishX, pose, ghosts, deaths }) {
  const { checkpoint, danger, ghost, ink, muted, night, scarf, solid } = PALETTE;
  const barEndX = width - PROGRESS_BAR_MARGIN;
  const toBarX = (/** @type {number} */ x) =>
    PROGRESS_BAR_MARGIN + clamp(x / finishX, 0, 1) * (barEndX - PROGRESS_BAR_MARGIN);
  const runnerX = pose.completed ? barEndX : toBarX(getRunnerCentre(scene, pose).x);

  ctx.fillStyle = `${night}c0`;
  ctx.fillRect(0, 0, width, 2 * PROGRESS_BAR_Y);
  ctx.fillStyle = `${muted}50`;
  ctx.fillRect(PROGRESS_BAR_MARGIN, PROGRESS_BAR_Y - 1, barEndX - PROGRESS_BAR_MARGIN, 2);
  ctx.fillStyle = solid;
  ctx.fillRect(PROGRESS_BAR_MARGIN, PROGRESS_BAR_Y - 1, runnerX - PROGRESS_BAR_MARGIN, 2);
  for (const [index, [column]] of scene.checkpoints.entries()) {
    const isReached = index < pose.checkpoints;
    drawCircle(ctx, isReached ? checkpoint : muted, toBarX(column), PROGRESS_BAR_Y, 4);
    if (!isReached) drawCircle(ctx, night, toBarX(column), PROGRESS_BAR_Y, 2.5);
  }
  ctx.fillStyle = PALETTE.goal;
  for (let squareIndex = 0; squareIndex < 9; squareIndex += 2) {
    ctx.fillRect(
      barEndX - 4 + 4 * (squareIndex % 3),
      PROGRESS_BAR_Y - 6 + 4 * Math.floor(squareIndex / 3),
      4,
      4,
    );
  }
  for (const { x } of deaths) drawCross(ctx, danger, toBarX(x), PROGRESS_BAR_Y, 3);
  for (const { pose: ghostPose, colour = ghost } of ghosts) {
    const x = toBarX(getRunnerCentre(scene, ghostPose).x);
    drawPolyline(ctx, colour, 3, [x, PROGRESS_BAR_Y - 4, x, PROGRESS_BAR_Y + 4]);
  }
  drawCircle(ctx, ink, runnerX, PROGRESS_BAR_Y, 5.5);
  drawCircle(ctx, scarf, runnerX, PROGRESS_BAR_Y, 3.5);
}

/**
 * Draws the ghosts' labels, and stacks those that would overlap.
 * @param {CanvasContext} ctx
 * @param {(Point & {label: string, colour: string})[]} labels
 */
export function drawLabels(ctx, labels) {
  ctx.font = `600 11px ${FONT}`;
  ctx.textAlign = "center";
  ctx.textBaseline = "middle";
  /** @type {(Point & {halfWidth: number})[]} */
  const placedLabels = [];
  for (const { x, y, label, colour } of labels) {
    const halfWidth = Math.min(ctx.measureText(label).width, LABEL_WIDTH) / 2 + 4;
    let top = y - LABEL_HEIGHT;
    for (const placedLabel of placedLabels.toSorted((a, b) => b.y - a.y)) {
      const isSeparate = Math.abs(placedLabel.x - x) >= placedLabel.halfWidth + halfWidth;
      if (!isSeparate && Math.abs(placedLabel.y - top) < LABEL_HEIGHT)
        top = placedLabel.y - LABEL_HEIGHT;
    }
    placedLabels.push({ x, y: top, halfWidth });
    ctx.fillStyle = `${PALETTE.night}c0`;
    ctx.fillRect(x - halfWidth, top, 2 * halfWidth, LABEL_HEIGHT - 1);
    ctx.fillStyle = colour;
    ctx.fillText(label, x, top + LABEL_HEIGHT / 2, LABEL_WIDTH);
  }
}

/**
 * Draws the level-clear banner with the completion time and the death count.
 * @param {CanvasContext} ctx
 * @param {number} width
 * @param {number} height
 * @param {RenderScene} scene
 * @param {Pose} pose the pose that completed the level
 */
export function drawClearBanner(ctx, width, height, scene, { t, deaths }) {
  const fontSize = clamp(Math.min(width / 14, height / 11), 18, 48);
  const top = Math.round(Math.max(height * 0.13, BANNER_MIN_TOP));
  const bannerHeight = Math.round(fontSize * 1.5 + 20);
  const [left, right, slantOffset] = [
    width / 2 - 4.9 * fontSize,
    width / 2 + 4.9 * fontSize,
    bannerHeight / 4,
  ];
  const outline = [
    left + slantOffset,
    top,
    right,
    top,
    right - slantOffset,
    top + bannerHeight,
    left,
    top + bannerHeight,
  ];
  drawPolygon(ctx, PALETTE.night, outline);
  drawPolyline(ctx, PALETTE.goal, 2, [...outline, left + slantOffset, top]);
  ctx.fillStyle = PALETTE.goal;
  ctx.textAlign = "center";
  ctx.textBaseline = "middle";
  ctx.font = `italic 800 ${fontSize}px ${FONT}`;
  ctx.fillText("LEVEL CLEAR", width / 2, top + fontSize * 0.8);
  const deathLabel = ["flawless", "1 death"][deaths] ?? `${deaths} deaths`;
  ctx.font = `600 13px ${FONT}`;
  ctx.fillStyle = PALETTE.ink;
  ctx.fillText(
    `${(t / scene.ticksPerSecond).toFixed(2)} s · ${deathLabel}`,
    width / 2,
    top + bannerHeight - 14,
  );
}
