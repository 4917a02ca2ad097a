import { clamp } from "./camera.js";
import {
  createOffscreenContext,
  createVerticalGradient,
  drawCircle,
  drawGlow,
  drawPolygon,
  hashNoise,
  selectRandomItem,
} from "./drawing.js";
import { PALETTE } from "./palette.js";

/** @import {CanvasContext, Viewport} from "./types.js" */

/**
 * The layers from far to near. `top` and `base` are fractions of the canvas height: no roof is
 * above `top`, and the layer is opaque below `base`. `unit` is the storey height in tiles.
 */
const LAYERS = [
  {
    parallax: 0.06,
    top: 0.3,
    base: 0.7,
    unit: 0.15,
    wall: "#47297a",
    haze: "#75398a",
    windowAlpha: "55",
  },
  {
    parallax: 0.16,
    top: 0.42,
    base: 0.82,
    unit: 0.22,
    wall: "#35236c",
    haze: "#582e7e",
    windowAlpha: "60",
  },
  {
    parallax: 0.34,
    top: 0.58,
    base: 0.94,
    unit: 0.3,
    wall: "#281c5c",
    haze: "#43296f",
    windowAlpha: "48",
  },
];
/** @typedef {typeof LAYERS[number]} Layer */

/** The horizontal period of a layer, in tiles. */
const LAYER_PERIOD = 44;
/** The camera height, in tiles, above which the layers stop moving down. */
const MAX_CAMERA_HEIGHT = 8;
const WINDOW_COLOURS = ["#ffd9a0", "#ffd9a0", "#ff9ad5", "#9fd8ff"];

/** The sky and the distant city, rendered once per canvas size. */
export class Backdrop {
  #viewport;
  #skyImage;
  #layerImages;

  /** @param {Viewport} viewport */
  constructor(viewport) {
    this.#viewport = viewport;
    this.#skyImage = createSkyImage(viewport);
    this.#layerImages = LAYERS.map((layer, seed) => createLayerImage(viewport, layer, seed));
  }

  /**
   * Draws the sky and the layers, each only down to where the next layer hides it.
   * @param {CanvasContext} ctx in device pixels
   * @param {number} scrollX tiles from the level's left side
   * @param {number} cameraHeight tiles above the level's bottom
   */
  drawLayers(ctx, scrollX, cameraHeight) {
    const { width, height, scale } = this.#viewport;
    const offsetY = clamp(cameraHeight, 0, MAX_CAMERA_HEIGHT) * scale * 0.6;
    const opaqueTops = LAYERS.map(
      ({ base, parallax }) => Math.ceil(base * height + offsetY * parallax) + 2,
    );
    ctx.drawImage(this.#skyImage, 0, 0, width, opaqueTops[0], 0, 0, width, opaqueTops[0]);
    for (const [index, layer] of LAYERS.entries()) {
      const layerImage = this.#layerImages[index];
      const top = Math.round(layer.top * height + offsetY * layer.parallax);
      const visibleHeight = (opaqueTops[index + 1] ?? height) - top;
      const offsetX =
        Math.round((scrollX + LAYER_PERIOD) * layer.parallax * scale) % layerImage.width;
      for (let x = -offsetX; x < width; x += layerImage.width) {
        ctx.drawImage(
          layerImage,
          0,
          0,
          layerImage.width,
          visibleHeight,
          x,
          top,
          layerImage.width,
          visibleHeight,
        );
      }
    }
  }
}

/** @param {Viewport} viewport */
function createSkyImage({ width, height, scale, pixelRatio }) {
  const ctx = createOffscreenContext(width, height, false);
  const { night, indigo, dusk, horizon, ink } = PALETTE;
  ctx.fillStyle = createVerticalGradient(ctx, 0, height * 0.74, [night, indigo, dusk, horizon]);
  ctx.fillRect(0, 0, width, height);

  const starCount = (width * height) / scale ** 2 / 2;
  for (let starIndex = 0; starIndex < starCount; starIndex++) {
    const [x, yFraction, size] = [
      hashNoise(starIndex, 1) * width,
      hashNoise(starIndex, 2),
      hashNoise(starIndex, 3) ** 6,
    ];
    ctx.globalAlpha = (1 - yFraction) * (0.4 + 0.6 * hashNoise(starIndex, 4));
    drawCircle(ctx, ink, x, yFraction * height * 0.6, (0.55 + size) * pixelRatio);
    if (size > 0.6) drawGlow(ctx, "#9fd8ff", x, yFraction * height * 0.6, 6 * pixelRatio);
  }
  ctx.globalAlpha = 1;

  ctx.setTransform(1.15 * scale, 0, 0, 1.15 * scale, width * 0.78, height * 0.23);
  drawGlow(ctx, "#b79cff", 0, 0, 5);
  drawGlow(ctx, "#ffe9f4", 0, 0, 2.1);
  drawCircle(ctx, "#f6ecf7", 0, 0, 1);
  drawCircle(ctx, "#e1d3ee", -0.35, -0.3, 0.24);
  drawCircle(ctx, "#e1d3ee", 0.3, 0.38, 0.3);
  drawCircle(ctx, "#e1d3ee", 0.42, -0.35, 0.12);
  drawCircle(ctx, "#e1d3ee", -0.45, 0.4, 0.11);

  for (let cloudIndex = 0; cloudIndex < 9; cloudIndex++) {
    const [x, y] = [
      hashNoise(cloudIndex, 5) * width,
      (0.18 + 0.3 * hashNoise(cloudIndex, 6)) * height,
    ];
    ctx.setTransform(scale, 0, 0, scale * 0.09, x, y);
    ctx.globalAlpha = 0.45;
    drawGlow(ctx, "#c583d8", 0, 0, 4 + 4 * hashNoise(cloudIndex, 7));
  }
  return ctx.canvas;
}

/**
 * @param {Viewport} viewport
 * @param {Layer} layer
 * @param {number} seed
 */
function createLayerImage({ height, scale }, layer, seed) {
  const ctx = createOffscreenContext(LAYER_PERIOD * scale, (1 - layer.top) * height + 1);
  const { width, height: bottom } = ctx.canvas;
  const storeyHeight = Math.max(3, Math.round(layer.unit * scale));
  const baseY = Math.floor((layer.base - layer.top) * height);
  const wallGradient = createVerticalGradient(ctx, baseY * 0.25, baseY * 1.2, [
    layer.wall,
    layer.haze,
  ]);
  ctx.fillStyle = wallGradient;
  ctx.fillRect(0, baseY, width, bottom);

  for (let x = 0, buildingIndex = seed * 1000; x < width - 4 * storeyHeight; buildingIndex++) {
    const bayCount = Math.min(
      5 + Math.floor(hashNoise(buildingIndex, 1) * 6),
      Math.floor((width - x) / storeyHeight),
    );
    const roofY = Math.round(
      5 * storeyHeight + (baseY - 7 * storeyHeight) * hashNoise(buildingIndex, 2) ** 0.7,
    );
    ctx.fillStyle = wallGradient;
    ctx.fillRect(x, roofY, bayCount * storeyHeight, bottom);
    drawRoofDetail(
      ctx,
      wallGradient,
      x + (bayCount * storeyHeight) / 2,
      roofY,
      storeyHeight,
      hashNoise(buildingIndex, 3),
    );
    ctx.fillStyle = "#ffffff0c";
    ctx.fillRect(x + (bayCount - 1) * storeyHeight, roofY, storeyHeight, bottom);

    ctx.fillStyle =
      selectRandomItem(WINDOW_COLOURS, hashNoise(buildingIndex, 4)) + layer.windowAlpha;
    const litFraction = 0.1 + 0.3 * hashNoise(buildingIndex, 5);
    const windowSize = Math.round(storeyHeight * 0.4);
    for (let y = roofY + storeyHeight; y < bottom; y += storeyHeight) {
      for (let bayIndex = 1; bayIndex < bayCount - 1; bayIndex++) {
        if (hashNoise(buildingIndex, bayIndex, y) < litFraction)
          ctx.fillRect(x + bayIndex * storeyHeight, y, windowSize, windowSize + 1);
      }
    }
    x += (bayCount + Math.floor(hashNoise(buildingIndex, 6) * 3)) * storeyHeight;
  }
  return ctx.canvas;
}

/**
 * Draws a mast, a spire, a stepped roof or nothing, depending on `randomValue`.
 * @param {CanvasContext} ctx
 * @param {CanvasGradient} wallGradient
 * @param {number} x the middle of the roof
 * @param {number} y
 * @param {number} storeyHeight
 * @param {number} randomValue
 */
function drawRoofDetail(ctx, wallGradient, x, y, storeyHeight, randomValue) {
  if (randomValue < 0.55)
    ctx.fillRect(x - 1.5 * storeyHeight, y - storeyHeight, 3 * storeyHeight, storeyHeight + 1);
  if (randomValue < 0.25) {
    ctx.fillRect(
      x - storeyHeight * 0.1,
      y - 4 * storeyHeight,
      storeyHeight * 0.2,
      3 * storeyHeight,
    );
    drawCircle(ctx, "#ff9ad5a0", x, y - 4 * storeyHeight, storeyHeight * 0.2);
  } else if (randomValue < 0.38) {
    drawPolygon(ctx, wallGradient, [
      x - storeyHeight,
      y - storeyHeight + 1,
      x,
      y - 4.5 * storeyHeight,
      x + storeyHeight,
      y - storeyHeight + 1,
    ]);
  }
}
