// Sprites that are rendered once and copied every frame. Red marks hazards, as in Skyline Run.
import { createOffscreenContext, drawPolygon } from "../drawing.js";
import { PALETTE } from "../palette.js";

/** @import {Viewport} from "../types.js" */

const { danger, night } = PALETTE;

/**
 * Returns a pipe sprite as tall as the canvas and exactly as wide as the pipe's hitbox.
 * @param {Viewport} viewport
 * @param {number} width in tiles
 * @param {boolean} isTopPipe whether its opening is at the bottom
 */
export function createPipeSprite({ height, scale }, width, isTopPipe) {
  const ctx = createOffscreenContext(width * scale, height, false);
  const pipeLength = height / scale;
  ctx.setTransform(scale, 0, 0, isTopPipe ? -scale : scale, 0, isTopPipe ? height : 0);
  const bodyGradient = ctx.createLinearGradient(0, 0, width, 0);
  bodyGradient.addColorStop(0, "#141a45");
  bodyGradient.addColorStop(0.25, "#35418f");
  bodyGradient.addColorStop(1, "#0c1030");
  ctx.fillStyle = bodyGradient;
  ctx.fillRect(0, 0, width + 1, pipeLength);
  for (let jointY = 0.5; jointY < pipeLength; jointY += 2) {
    ctx.fillStyle = night;
    ctx.fillRect(0, jointY, width, 0.08);
    ctx.fillStyle = "#ffffff28";
    for (const fraction of [0.2, 0.4, 0.6, 0.8])
      ctx.fillRect(fraction * width, jointY + 0.2, 0.06, 0.06);
  }
  ctx.fillStyle = `${night}b0`;
  ctx.fillRect(0, 0, width, 0.5);
  for (const [edgeWidth, colour] of /** @type {const} */ ([
    [0.16, `${danger}30`],
    [0.06, danger],
  ])) {
    ctx.fillStyle = colour;
    ctx.fillRect(0, 0, width, edgeWidth);
    ctx.fillRect(0, 0, edgeWidth, pipeLength);
    ctx.fillRect(width - edgeWidth, 0, edgeWidth + 1, pipeLength);
  }
  return ctx.canvas;
}

/**
 * Returns the ground sprite, which is one tile wider than the canvas so that it can scroll.
 * @param {Viewport} viewport
 */
export function createStreetSprite({ width, scale }) {
  const ctx = createOffscreenContext(width + scale, scale, false);
  ctx.fillStyle = night;
  ctx.fillRect(0, 0, width + scale, scale);
  ctx.scale(scale, scale);
  for (let x = -1; x < width / scale + 1; x++) {
    drawPolygon(ctx, `${danger}50`, [x + 0.4, 0, x + 0.9, 0, x + 0.5, 0.6, x, 0.6]);
  }
  ctx.fillStyle = danger;
  ctx.fillRect(0, 0, width / scale + 1, 0.06);
  return ctx.canvas;
}
