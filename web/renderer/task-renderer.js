// Draws a frame of a Gymnasium task as strokes, pixels, text or a plot of its observation.
import { STROKE_FIELD_COUNT } from "../runtime/constants.js";
import { FONT, PALETTE } from "./palette.js";

/** @import {Scene, TaskScene} from "../runtime/messages.js" */
/** @typedef {{width: number, height: number}} Size in CSS pixels */
/** @typedef {(ctx: CanvasRenderingContext2D, scene: TaskScene, frameIndex: number, size: Size) => void} FrameRenderer */

/** The colours by index, in the order of the enum in lab/apps/worker/sketches.py. */
const STROKE_COLOURS = [
  PALETTE.muted,
  PALETTE.solid,
  PALETTE.ledge,
  PALETTE.goal,
  PALETTE.danger,
  "#2a2f5e",
];
const SERIES_COLOURS = [
  PALETTE.solid,
  PALETTE.ledge,
  PALETTE.checkpoint,
  PALETTE.ghost,
  PALETTE.danger,
];
/** The margins reserve space for the labels at the top and the caption at the bottom. */
const MARGIN = { top: 58, side: 12, bottom: 26 };

/**
 * Returns whether `scene` shows a Gymnasium task instead of a built-in game.
 * @param {Scene} scene
 * @returns {scene is TaskScene}
 */
export const isTaskScene = (scene) => "render_mode" in scene;

/**
 * Draws the task's frame at `tick`, with a caption that gives the step and the return.
 * @param {CanvasRenderingContext2D} ctx
 * @param {TaskScene} scene
 * @param {number} tick
 * @param {Size} size
 */
export function drawTask(ctx, scene, tick, { width, height }) {
  const frameIndex = Math.max(0, Math.min(Math.floor(tick) || 0, scene.returns.length - 1));
  ctx.fillStyle = PALETTE.night;
  ctx.fillRect(0, 0, width, height);
  ctx.save();
  ctx.translate(MARGIN.side, MARGIN.top);
  FRAME_RENDERERS[scene.render_mode](ctx, scene, frameIndex, {
    width: width - 2 * MARGIN.side,
    height: height - MARGIN.top - MARGIN.bottom,
  });
  ctx.restore();
  Object.assign(ctx, { font: `12px ${FONT}`, fillStyle: PALETTE.muted, textAlign: "left" });
  const episodeReturn = Number(scene.returns[frameIndex].toPrecision(4));
  const caption = [`Step ${frameIndex}`, `return ${episodeReturn}`, scene.note]
    .filter(Boolean)
    .join(" · ");
  ctx.fillText(caption, MARGIN.side, height - 9);
}

/**
 * Transforms `ctx` so that content of `contentSize` is centred and scaled to fit `size`.
 * @param {CanvasRenderingContext2D} ctx @param {Size} contentSize @param {Size} size
 */
function scaleToFit(ctx, contentSize, { width, height }) {
  const scale = Math.min(width / contentSize.width, height / contentSize.height);
  ctx.translate((width - scale * contentSize.width) / 2, (height - scale * contentSize.height) / 2);
  ctx.scale(scale, scale);
}

/** @template {Float32Array | Uint8Array} T @param {T} values @param {TaskScene} scene @param {number} frameIndex */
function getFrameSlice(values, scene, frameIndex) {
  const frameSize = Math.floor(values.length / scene.returns.length);
  return values.subarray(frameIndex * frameSize, (frameIndex + 1) * frameSize);
}

/** @type {Record<TaskScene["render_mode"], FrameRenderer>} */
const FRAME_RENDERERS = {
  strokes(ctx, scene, frameIndex, size) {
    scaleToFit(ctx, scene, size);
    for (const strokeValues of [
      scene.static_strokes,
      getFrameSlice(scene.frame_values, scene, frameIndex),
    ]) {
      for (
        let offset = 0;
        offset + STROKE_FIELD_COUNT <= strokeValues.length;
        offset += STROKE_FIELD_COUNT
      ) {
        const [x0, y0, x1, y1, lineWidth, colourIndex, isRound] = strokeValues.subarray(
          offset,
          offset + STROKE_FIELD_COUNT,
        );
        Object.assign(ctx, { lineWidth, strokeStyle: STROKE_COLOURS[colourIndex] });
        ctx.lineCap = isRound ? "round" : "butt";
        ctx.beginPath();
        ctx.moveTo(x0, scene.height - y0);
        ctx.lineTo(x1 + 0.001, scene.height - y1); // A zero-length line has no caps.
        ctx.stroke();
      }
    }
  },

  pixels(ctx, scene, frameIndex, size) {
    const [rgb, image] = [
      getFrameSlice(scene.pixels, scene, frameIndex),
      new ImageData(scene.width, scene.height),
    ];
    for (let index = 0; index < image.data.length; index++) {
      image.data[index] = index % 4 === 3 ? 255 : rgb[index - (index >> 2)];
    }
    const offscreenCanvas = new OffscreenCanvas(scene.width, scene.height);
    offscreenCanvas.getContext("2d")?.putImageData(image, 0, 0);
    scaleToFit(ctx, scene, size);
    ctx.imageSmoothingEnabled = false;
    ctx.drawImage(offscreenCanvas, 0, 0);
  },

  text(ctx, scene, frameIndex, size) {
    const lines = (scene.texts[frameIndex] ?? "").split("\n");
    Object.assign(ctx, { font: "20px monospace", fillStyle: PALETTE.ink, textAlign: "left" });
    const width = Math.max(1, ...lines.map((line) => ctx.measureText(line).width));
    scaleToFit(ctx, { width, height: 22 * Math.max(lines.length, 4) }, size);
    for (const [row, line] of lines.entries()) ctx.fillText(line, 0, 22 * row + 17);
  },

  plot(ctx, { texts, frame_values: frameValues, returns }, frameIndex, { width, height }) {
    const laneHeight = (height - 16) / texts.length; // Leave space for "Save as video".
    Object.assign(ctx, { font: `11px ${FONT}`, lineWidth: 1.5, textAlign: "right" });
    for (const [seriesIndex, name] of texts.entries()) {
      ctx.fillStyle = ctx.strokeStyle = SERIES_COLOURS[seriesIndex % SERIES_COLOURS.length];
      ctx.fillText(name, width, laneHeight * (seriesIndex + 0.5) + 4);
      ctx.beginPath();
      for (let index = 0; index <= frameIndex; index++) {
        const x = (index / Math.max(returns.length - 1, 1)) * (width - 130);
        ctx.lineTo(
          x,
          laneHeight *
            (seriesIndex + 0.92 - 0.84 * frameValues[index * texts.length + seriesIndex]),
        );
      }
      ctx.stroke();
    }
  },
};
