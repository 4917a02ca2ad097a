import { drawGlow } from "../drawing.js";
import { FONT, PALETTE } from "../palette.js";
import { getRunnerCentre } from "../trajectory.js";
import { FlappyAnimator } from "./animator.js";
import { drawBird } from "./bird.js";
import { createPipeSprite, createStreetSprite } from "./sprites.js";

/** @import {FlappyScene} from "../../runtime/messages.js" */
/** @import {CanvasContext, Pose, VisibleArea, Viewport} from "../types.js" */

/** The canvas height in tiles. The bottom half tile is the street. */
const ROWS = 13;
const SKY_ROWS = 12.5;

/** The `GameRenderer` for Flappy. */
export class FlappyRenderer {
  rows = ROWS;
  #viewport;
  #pipes;
  #pipeWidth;
  #sprites;

  /** @param {FlappyScene} scene @param {Viewport} viewport */
  constructor(scene, viewport) {
    const { height, bird, pipeWidth, gap, pipes } = scene;
    const tile = height / SKY_ROWS;
    this.scene = { ...scene, tile, runner: bird, checkpoints: [] };
    this.#viewport = viewport;
    this.#pipeWidth = pipeWidth / tile;
    this.#pipes = pipes.map(([x, gapCentre]) => ({
      x: x / tile,
      above: (gapCentre - gap / 2) / tile,
      below: (gapCentre + gap / 2) / tile,
    }));
    this.finishX = this.#pipes[pipes.length - 1].x + this.#pipeWidth;
    this.animator = new FlappyAnimator(this.scene, viewport, ROWS);
    this.#sprites = {
      hanging: createPipeSprite(viewport, this.#pipeWidth, true),
      standing: createPipeSprite(viewport, this.#pipeWidth, false),
      street: createStreetSprite(viewport),
    };
  }

  /**
   * Draws the visible pipes and the street, in device pixels.
   * @param {CanvasContext} ctx
   * @param {number} left
   * @param {number} top
   */
  drawTerrain(ctx, left, top) {
    const { width, scale } = this.#viewport;
    const { hanging, standing, street } = this.#sprites;
    for (const { x, above, below } of this.#getPipesBetween(left / scale, (left + width) / scale)) {
      const screenX = Math.round(x * scale) - left;
      ctx.drawImage(hanging, screenX, Math.round(above * scale) - top - hanging.height);
      ctx.drawImage(standing, screenX, Math.round(below * scale) - top);
    }
    ctx.drawImage(street, -(((left % scale) + scale) % scale), Math.round(SKY_ROWS * scale) - top);
  }

  /**
   * Draws the pipes' lights, the finish line and the score, in tiles.
   * @param {CanvasContext} ctx
   * @param {Pose} pose
   * @param {VisibleArea} view
   */
  drawProps(ctx, pose, { left, right, top }) {
    const passedCount = pose.passed ?? 0;
    for (const pipe of this.#getPipesBetween(left, right)) {
      const pipeIndex = this.#pipes.indexOf(pipe);
      const colour = pipeIndex < passedCount ? PALETTE.checkpoint : PALETTE.solid;
      const x = pipe.x + this.#pipeWidth / 2;
      for (const y of [pipe.above - 0.25, pipe.below + 0.25]) {
        drawGlow(ctx, colour, x, y, 0.9);
        ctx.fillStyle = colour;
        ctx.fillRect(x - 0.45, y - 0.05, 0.9, 0.1);
      }
      if (pipeIndex === this.#pipes.length - 1) this.#drawFinish(ctx, pipe);
    }
    if (!pose.completed) this.#drawScore(ctx, passedCount, (left + right) / 2, top);
  }

  /** @param {CanvasContext} ctx @param {Pose} pose @param {number} seconds @param {string} [colour] */
  drawPlayer(ctx, pose, seconds, colour) {
    const size = this.scene.runner.width / this.scene.tile;
    drawBird(ctx, getRunnerCentre(this.scene, pose), size, pose.vy, seconds, colour);
  }

  /** @param {number} left @param {number} right */
  #getPipesBetween(left, right) {
    return this.#pipes.filter(({ x }) => x + this.#pipeWidth > left && x < right);
  }

  /** @param {CanvasContext} ctx @param {{above: number, below: number}} gap */
  #drawFinish(ctx, { above, below }) {
    const squareSize = (below - above) / 16;
    ctx.fillStyle = PALETTE.goal;
    for (let squareIndex = 0; squareIndex < 16; squareIndex++) {
      ctx.fillRect(
        this.finishX - squareSize * (1 + (squareIndex % 2)),
        above + squareIndex * squareSize,
        squareSize,
        squareSize,
      );
    }
  }

  /** @param {CanvasContext} ctx @param {number} passedCount @param {number} x @param {number} top */
  #drawScore(ctx, passedCount, x, top) {
    const { scale, pixelRatio } = this.#viewport;
    const text = `${passedCount} / ${this.#pipes.length}`;
    ctx.save();
    ctx.translate(x, top);
    ctx.scale(1 / scale, 1 / scale);
    ctx.font = `italic 800 ${scale}px ${FONT}`;
    ctx.textAlign = "center";
    ctx.textBaseline = "top";
    ctx.fillStyle = PALETTE.night;
    ctx.fillText(text, 2 * pixelRatio, 62 * pixelRatio);
    ctx.fillStyle = PALETTE.ink;
    ctx.fillText(text, 0, 60 * pixelRatio);
    ctx.restore();
  }
}
