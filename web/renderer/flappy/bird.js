import { clamp } from "../camera.js";
import { drawCircle, drawPolygon } from "../drawing.js";
import { PALETTE } from "../palette.js";

/** @import {CanvasContext, Point} from "../types.js" */

const { goal, ink, night, scarf, solid } = PALETTE;

/**
 * Draws a round bird that fills its bounding box and pitches with its vertical speed.
 * @param {CanvasContext} ctx in tiles
 * @param {Point} centre
 * @param {number} size the side of its bounding box
 * @param {number} vy in game units
 * @param {number} seconds
 * @param {string} [colour] draws the bird in one colour, for a ghost
 */
export function drawBird(ctx, { x, y }, size, vy, seconds, colour) {
  const wingOffset = vy < 0 ? Math.sin(vy / 7) : 0.3 * Math.sin(9 * seconds) - 0.5;
  const tailOffset = 0.15 * Math.sin(20 * seconds);
  ctx.save();
  ctx.translate(x, y);
  ctx.rotate(clamp(vy / 130, -0.45, 0.8));
  ctx.scale(size / 2, size / 2);
  drawPolygon(ctx, colour ?? scarf, [
    -0.6,
    -0.2,
    -1.9,
    tailOffset - 0.6,
    -1.4,
    0,
    -1.8,
    0.4,
    -0.6,
    0.4,
  ]);
  drawPolygon(ctx, colour ?? goal, [0.8, -0.25, 1.55, 0.1, 0.8, 0.4]);
  drawCircle(ctx, colour ?? ink, 0, 0, 1);
  drawPolygon(ctx, colour ?? scarf, [0.1, -0.9, -0.7, -1.4, -0.55, -0.7]);
  drawPolygon(ctx, colour ?? solid, [
    0.25,
    0.2,
    -0.5,
    0.25 + 1.2 * wingOffset,
    -1.2,
    wingOffset,
    -0.65,
    0.3,
  ]);
  drawCircle(ctx, night, 0.45, -0.25, 0.22);
  ctx.restore();
}
