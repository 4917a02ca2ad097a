import { drawRunner } from "../runner.js";
import { SkylineAnimator } from "./animator.js";
import { drawProps, findGoal } from "./props.js";
import { Terrain } from "./terrain.js";

/** @import {SkylineScene} from "../../runtime/messages.js" */
/** @import {CanvasContext, Pose, VisibleArea, Viewport} from "../types.js" */

/** The `GameRenderer` for Skyline Run. */
export class SkylineRenderer {
  #terrain;

  /** @param {SkylineScene} scene @param {Viewport} viewport */
  constructor(scene, viewport) {
    this.scene = scene;
    this.rows = scene.rows.length;
    this.goal = findGoal(scene);
    this.finishX = this.goal?.x ?? scene.rows[0].length;
    this.animator = new SkylineAnimator(scene, viewport);
    this.#terrain = new Terrain(scene.rows, viewport);
  }

  /** @param {CanvasContext} ctx @param {number} left @param {number} top */
  drawTerrain(ctx, left, top) {
    this.#terrain.drawChunks(ctx, left, top);
  }

  /**
   * Draws the visible checkpoints, goal and drones, in tiles.
   * @param {CanvasContext} ctx
   * @param {Pose} pose
   * @param {VisibleArea} visibleArea
   */
  drawProps(ctx, pose, visibleArea) {
    drawProps(ctx, this.scene, this.goal, pose, visibleArea);
  }

  /** @param {CanvasContext} ctx @param {Pose} pose @param {number} seconds @param {string} [colour] */
  drawPlayer(ctx, pose, seconds, colour) {
    drawRunner(ctx, this.scene, pose, seconds, colour);
  }
}
