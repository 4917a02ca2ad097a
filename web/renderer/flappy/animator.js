import { Camera } from "../camera.js";
import { Effects } from "../effects.js";
import { detectEvents } from "../events.js";
import { getRunnerCentre } from "../trajectory.js";

/** @import {Pose, RenderScene, Viewport} from "../types.js" */

/** The fraction of the view's width that is behind the bird. */
const BIRD_OFFSET_FRACTION = 0.28;

/** Updates the camera and the effects from successive Flappy poses. It does not draw. */
export class FlappyAnimator {
  effects = new Effects();
  /** @type {Pose | undefined} */
  #previousPose;
  #scene;

  /** @param {RenderScene} scene @param {Viewport} viewport @param {number} rows */
  constructor(scene, viewport, rows) {
    this.#scene = scene;
    this.camera = new Camera({ columns: Infinity, rows }, viewport);
    this.camera.top = rows - this.camera.rows;
  }

  /**
   * Moves the camera to `pose`, and adds effects for the events since the previous pose.
   * @param {Pose} pose
   * @param {number} elapsedSeconds the real time since the previous pose
   */
  update(pose, elapsedSeconds) {
    const previousPose = this.#previousPose ?? pose;
    const events = detectEvents(this.#scene, this.#previousPose, pose);
    const birdCentre = getRunnerCentre(this.#scene, pose);
    this.#previousPose = { ...pose };
    this.camera.left = birdCentre.x - BIRD_OFFSET_FRACTION * this.camera.columns;
    if (events.includes("cut")) {
      this.effects = new Effects();
      return;
    }
    const { effects } = this;
    effects.update(pose, elapsedSeconds);
    if (events.includes("death")) {
      const crashPosition = getRunnerCentre(this.#scene, previousPose);
      effects.markDeath(crashPosition);
      // The camera has returned to the start, so draw the burst at the same screen position.
      effects.addBurst("death", { x: birdCentre.x, y: crashPosition.y });
      effects.addBurst("spawn", birdCentre);
    } else if (events.includes("clear")) effects.addFireworks(birdCentre);
    else if (pose.passed !== previousPose.passed) effects.addBurst("checkpoint", birdCentre);
    else if (pose.vy < previousPose.vy)
      effects.addBurst("dust", { x: birdCentre.x - 0.2, y: birdCentre.y + 0.4 });
  }
}
