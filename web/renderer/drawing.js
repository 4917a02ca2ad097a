import { FONT } from "./palette.js";

/** @import {CanvasContext} from "./types.js" */

/**
 * Hashes three integers to a number in [0, 1), so that the scenery is deterministic.
 * @param {number} a
 * @param {number} b
 */
export function hashNoise(a, b, c = 0) {
  let hash = Math.imul(a + 1, 0x27d4eb2d) ^ Math.imul(b + 7, 0x165667b1) ^ Math.imul(c, 0x9e3779b1);
  hash = Math.imul(hash ^ (hash >>> 15), 0x85ebca6b);
  hash = Math.imul(hash ^ (hash >>> 13), 0xc2b2ae35);
  return ((hash ^ (hash >>> 16)) >>> 0) / 2 ** 32;
}

/**
 * Returns the item at the fraction `randomValue` of the array's length.
 * @template Item
 * @param {Item[]} items
 * @param {number} randomValue in [0, 1)
 */
export function selectRandomItem(items, randomValue) {
  return items[Math.floor(randomValue * items.length)];
}

/**
 * Returns the 2D context of a new off-screen canvas, for caching an image across frames.
 * @param {number} width
 * @param {number} height
 */
export function createOffscreenContext(width, height, alpha = true) {
  const canvas = new OffscreenCanvas(Math.ceil(width), Math.ceil(height));
  return /** @type {OffscreenCanvasRenderingContext2D} */ (canvas.getContext("2d", { alpha }));
}

/**
 * @param {CanvasContext} ctx
 * @param {number} top
 * @param {number} bottom
 * @param {string[]} colours evenly spaced from top to bottom
 */
export function createVerticalGradient(ctx, top, bottom, colours) {
  const gradient = ctx.createLinearGradient(0, top, 0, bottom);
  for (const [index, colour] of colours.entries()) {
    gradient.addColorStop(index / (colours.length - 1), colour);
  }
  return gradient;
}

/**
 * @param {CanvasContext} ctx
 * @param {string} colour
 * @param {number} x
 * @param {number} y
 * @param {number} radius
 */
export function drawCircle(ctx, colour, x, y, radius) {
  ctx.fillStyle = colour;
  ctx.beginPath();
  ctx.arc(x, y, radius, 0, 2 * Math.PI);
  ctx.fill();
}

/**
 * @param {CanvasContext} ctx
 * @param {string | CanvasGradient} colour
 * @param {number[]} points x0, y0, x1, y1, ...
 */
export function drawPolygon(ctx, colour, points) {
  ctx.fillStyle = colour;
  tracePath(ctx, points);
  ctx.fill();
}

/**
 * @param {CanvasContext} ctx
 * @param {string} colour
 * @param {number} width
 * @param {number[]} points x0, y0, x1, y1, ...
 */
export function drawPolyline(ctx, colour, width, points) {
  ctx.strokeStyle = colour;
  ctx.lineWidth = width;
  ctx.lineCap = "round";
  ctx.lineJoin = "round";
  tracePath(ctx, points);
  ctx.stroke();
}

/**
 * @param {CanvasContext} ctx
 * @param {string} colour
 * @param {number} x
 * @param {number} y
 * @param {number} halfSize from the centre to each side
 */
export function drawCross(ctx, colour, x, y, halfSize) {
  drawPolyline(ctx, colour, halfSize * 0.6, [
    x - halfSize,
    y - halfSize,
    x + halfSize,
    y + halfSize,
  ]);
  drawPolyline(ctx, colour, halfSize * 0.6, [
    x - halfSize,
    y + halfSize,
    x + halfSize,
    y - halfSize,
  ]);
}

const GLOW_RADIUS = 48;
/** @type {Map<string, OffscreenCanvas>} */
const glowSprites = new Map();

/**
 * Draws a radial glow from a sprite that is cached per colour.
 * @param {CanvasContext} ctx
 * @param {string} colour as #rrggbb
 * @param {number} x
 * @param {number} y
 * @param {number} radius
 */
export function drawGlow(ctx, colour, x, y, radius) {
  const sprite = glowSprites.get(colour) ?? createGlowSprite(colour);
  glowSprites.set(colour, sprite);
  ctx.drawImage(sprite, x - radius, y - radius, 2 * radius, 2 * radius);
}

/** @param {string} colour */
function createGlowSprite(colour) {
  const ctx = createOffscreenContext(2 * GLOW_RADIUS, 2 * GLOW_RADIUS);
  ctx.setTransform(GLOW_RADIUS, 0, 0, GLOW_RADIUS, GLOW_RADIUS, GLOW_RADIUS);
  const gradient = ctx.createRadialGradient(0, 0, 0, 0, 0, 1);
  gradient.addColorStop(0, `${colour}90`);
  gradient.addColorStop(0.35, `${colour}40`);
  gradient.addColorStop(0.7, `${colour}10`);
  gradient.addColorStop(1, `${colour}00`);
  ctx.fillStyle = gradient;
  ctx.fillRect(-1, -1, 2, 2);
  return ctx.canvas;
}

/**
 * @param {CanvasContext} ctx
 * @param {number[]} points
 */
function tracePath(ctx, points) {
  ctx.beginPath();
  for (let index = 0; index < points.length; index += 2) {
    ctx.lineTo(points[index], points[index + 1]);
  }
}

/**
 * Draws bold text centred on (`x`, `y`), with a font size of `size` in the units of `ctx`.
 * @param {CanvasContext} ctx
 * @param {string} text
 * @param {string} colour
 * @param {number} x
 * @param {number} y
 */
export function drawText(ctx, text, colour, x, y, size = 0.9) {
  ctx.save();
  ctx.translate(x, y);
  // Browsers round or reject font sizes below one pixel, regardless of the transform.
  ctx.scale(size / 20, size / 20);
  Object.assign(ctx, { font: `700 20px ${FONT}`, textAlign: "center", textBaseline: "middle" });
  ctx.fillStyle = colour;
  ctx.fillText(text, 0, 0);
  ctx.restore();
}
