import { Camera } from "../camera.js";
import { Effects } from "../effects.js";
import { detectEvents } from "../events.js";
import { getRunnerCentre } from "../trajectory.js";

/** @import {SkylineScene} from "../../runtime/messages.js" */
/** @import {Point, Pose, Viewport} from "../types.js" */

/** Updates the camera and the effects from successive Skyline Run poses. It does not draw. */
export class SkylineAnimator {
  effects = new Effects();
  /** @type {Pose | undefined} */
  #previousPose;
  #scene;

  /**
   * @param {SkylineScene} scene
   * @param {Viewport} viewport
   */
  constructor(scene, viewport) {
    this.#scene = scene;
    this.camera = new Camera({ columns: scene.rows[0].length, rows: scene.rows.length }, viewport);
  }

  /**
   * Moves the camera towards `pose`, and adds effects for the events since the previous pose.
   * @param {Pose} pose
   * @param {number} elapsedSeconds the real time since the previous pose
   */
  update(pose, elapsedSeconds) {
    const scene = this.#scene;
    const previousPose = this.#previousPose ?? pose;
    const events = detectEvents(scene, this.#previousPose, pose);
    this.#previousPose = { ...pose };
    const centre = getRunnerCentre(scene, pose);
    const target = { ...centre, facing: pose.facing, grounded: pose.grounded };

    if (events.includes("cut")) {
      this.effects = new Effects();
      this.camera.snapTo(target);
    } else if (events.includes("death")) {
      this.#handleRespawn(getRunnerCentre(scene, previousPose), target);
    } else {
      // At high replay speeds, the camera must follow game time instead of real time.
      this.camera.followTarget(
        target,
        Math.max(elapsedSeconds, (pose.t - previousPose.t) / scene.ticksPerSecond),
      );
    }
    this.effects.update(this.#previousPose, elapsedSeconds);

    if (events.includes("jump") || events.includes("land")) {
      const { x, y } = getRunnerCentre(scene, pose.grounded ? pose : previousPose);
      this.effects.addBurst("dust", { x, y: y + 0.3 });
    }
    if (events.includes("checkpoint")) {
      const [column, row] = scene.checkpoints[pose.checkpoints - 1];
      this.effects.addBurst("checkpoint", { x: column + 0.5, y: row - 0.6 });
    }
    if (events.includes("clear")) this.effects.addFireworks(centre);
  }

  /**
   * Snaps the camera to the respawn. If the death is then out of view, its burst is drawn at the
   * death's previous screen position, where the viewer was looking.
   * @param {Point} deathPosition
   * @param {import("../camera.js").CameraTarget} runner
   */
  #handleRespawn(deathPosition, runner) {
    const { camera, effects } = this;
    const position = { x: deathPosition.x, y: Math.min(deathPosition.y, camera.level.rows - 0.4) };
    const screenPosition = { x: position.x - camera.left, y: position.y - camera.top };
    camera.snapTo(runner);
    const shiftedPosition = { x: camera.left + screenPosition.x, y: camera.top + screenPosition.y };
    effects.markDeath(position);
    effects.addBurst("death", camera.containsPoint(position) ? position : shiftedPosition);
    effects.addBurst("spawn", runner);
  }
}
