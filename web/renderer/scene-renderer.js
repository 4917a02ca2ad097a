import { Backdrop } from "./backdrop.js";
import { fitViewport } from "./camera.js";
import { drawGlow } from "./drawing.js";
import { FlappyRenderer } from "./flappy/renderer.js";
import { drawClearBanner, drawLabels, drawProgress } from "./hud.js";
import { PALETTE } from "./palette.js";
import { SkylineRenderer } from "./skyline/renderer.js";
import { drawTask, isTaskScene } from "./task-renderer.js";
import { getRunnerCentre } from "./trajectory.js";

/** @import {Scene} from "../runtime/messages.js" */
/** @import {Ghost, Pose, RenderScene, GameRenderer, VisibleArea, Viewport} from "./types.js" */

/** Below this tile size in device pixels, the canvas counts as collapsed and is not drawn. */
const MIN_TILE_PIXELS = 4;
const MAX_FRAME_SECONDS = 0.1;
/** All effects finish within this time after the last movement. */
const IDLE_TIMEOUT_MS = 3000;

/** @type {Record<string, new (scene: any, viewport: Viewport) => GameRenderer>} each takes its game's scene */
const GAME_RENDERERS = { skyline: SkylineRenderer, flappy: FlappyRenderer };

/**
 * Draws a scene of any game on a canvas, whose size must be set by CSS. Call `drawIfChanged` in
 * every animation frame, even if the pose is unchanged, so that effects finish.
 */
export class SceneRenderer {
  /**
   * An optional callback that draws over the level and the players, in tile coordinates.
   * @type {((ctx: CanvasRenderingContext2D) => void) | undefined}
   */
  drawOverlay;
  /**
   * The margins around the runner, in tiles, that stay visible even beyond the level's edge.
   * @type {{above: number, below: number} | undefined}
   */
  visibleMargins;
  #canvas;
  #ctx;
  #resizeObserver;
  #reducedMotionQuery = matchMedia("(prefers-reduced-motion: reduce)");
  #viewport = fitViewport(0, 0, 1);
  #lastDrawSeconds = 0;
  #lastChange = { key: "", since: 0 };
  /** @type {Scene | undefined} */
  #scene;
  /** @type {Backdrop | undefined} */
  #backdrop;
  /** @type {GameRenderer | undefined} */
  #gameRenderer;
  /** @type {[Pose, Ghost[]] | undefined} */
  #lastDrawArgs;

  /** @param {HTMLCanvasElement} canvas */
  constructor(canvas) {
    this.#canvas = canvas;
    this.#ctx = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d", { alpha: false }));
    this.#resizeObserver = new ResizeObserver(() => {
      if (this.#resizeCanvas() && this.#lastDrawArgs) this.drawFrame(...this.#lastDrawArgs);
    });
    this.#resizeObserver.observe(canvas);
    this.#resizeCanvas();
  }

  /**
   * Sets the scene for the next frame. It does nothing if `scene` has the current id.
   * @param {Scene} scene
   */
  setScene(scene) {
    if (scene.id === this.#scene?.id) return;
    this.#scene = scene;
    this.#gameRenderer = undefined;
    this.#lastDrawArgs = undefined;
  }

  /** Forces `drawIfChanged` to redraw, for example after the overlay has changed. */
  invalidateFrame() {
    this.#lastChange.key = "";
  }

  /**
   * Draws a frame, unless no pose has changed for `IDLE_TIMEOUT_MS`.
   * @param {Pose} pose
   * @param {Ghost[]} ghosts
   */
  drawIfChanged(pose, ghosts = []) {
    const key = [pose.t, pose.x, ...ghosts.map((ghost) => ghost.pose.t), devicePixelRatio].join();
    const now = performance.now();
    if (key !== this.#lastChange.key || !this.#lastDrawArgs) this.#lastChange = { key, since: now };
    if (now - this.#lastChange.since < IDLE_TIMEOUT_MS) this.drawFrame(pose, ghosts);
  }

  /**
   * Draws the scene, the players, the effects and the HUD for `pose`.
   * @param {Pose} pose the runner that the camera follows
   * @param {Ghost[]} ghosts
   */
  drawFrame(pose, ghosts = []) {
    this.#lastDrawArgs = [pose, ghosts];
    // Moving to another screen changes the pixel ratio without a resize event.
    if (this.#viewport.pixelRatio !== devicePixelRatio) this.#resizeCanvas();
    const [ctx, viewport] = [this.#ctx, this.#viewport];
    const { width, height, scale, pixelRatio } = viewport;
    if (!this.#scene || scale < MIN_TILE_PIXELS) return;
    if (isTaskScene(this.#scene)) {
      ctx.setTransform(pixelRatio, 0, 0, pixelRatio, 0, 0);
      drawTask(ctx, this.#scene, pose.t, {
        width: width / pixelRatio,
        height: height / pixelRatio,
      });
      return;
    }
    this.#backdrop ??= new Backdrop(viewport);
    this.#gameRenderer ??= new GAME_RENDERERS[this.#scene.game](this.#scene, viewport);
    const gameRenderer = this.#gameRenderer;
    const { scene, animator, finishX } = gameRenderer;

    const now = performance.now() / 1000;
    animator.update(pose, Math.min(now - this.#lastDrawSeconds, MAX_FRAME_SECONDS));
    this.#lastDrawSeconds = now;
    const { camera, effects } = animator;
    if (this.visibleMargins)
      camera.clampToViewport(getRunnerCentre(scene, pose), this.visibleMargins);
    const isAnimated = !this.#reducedMotionQuery.matches;
    const [left, top] = [Math.round(camera.left * scale), Math.round(camera.top * scale)];
    const visibleArea = {
      left: left / scale,
      top: top / scale,
      right: (left + width) / scale,
      bottom: (top + height) / scale,
      seconds: isAnimated ? now : 0,
    };

    ctx.resetTransform();
    if (isAnimated)
      this.#backdrop.drawLayers(ctx, visibleArea.left, gameRenderer.rows - visibleArea.bottom);
    else this.#backdrop.drawLayers(ctx, 0, 0);
    gameRenderer.drawTerrain(ctx, left, top);

    ctx.setTransform(scale, 0, 0, scale, -left, -top);
    effects.drawDeaths(ctx);
    gameRenderer.drawProps(ctx, pose, visibleArea);
    const visibleGhosts = ghosts.filter((ghost) =>
      camera.containsPoint(getRunnerCentre(scene, ghost.pose)),
    );
    if (isAnimated) effects.drawTrail(ctx, scene, pose.t);
    this.#drawPlayers(gameRenderer, pose, visibleGhosts, visibleArea);
    if (isAnimated) effects.drawBursts(ctx);
    this.drawOverlay?.(ctx);

    ctx.setTransform(pixelRatio, 0, 0, pixelRatio, 0, 0);
    drawLabels(ctx, getGhostLabels(scene, visibleGhosts, visibleArea, viewport));
    drawProgress(ctx, width / pixelRatio, scene, { finishX, pose, ghosts, deaths: effects.deaths });
    if (pose.completed) drawClearBanner(ctx, width / pixelRatio, height / pixelRatio, scene, pose);
  }

  /** Disconnects the resize observer and releases the cached images. */
  destroy() {
    this.#resizeObserver.disconnect();
    this.#scene = undefined;
    this.#gameRenderer = undefined;
    this.#backdrop = undefined;
  }

  /**
   * @param {GameRenderer} gameRenderer
   * @param {Pose} pose
   * @param {Ghost[]} ghosts
   * @param {VisibleArea} visibleArea
   */
  #drawPlayers(gameRenderer, pose, ghosts, { seconds }) {
    const ctx = this.#ctx;
    ctx.globalAlpha = 0.5;
    for (const { pose: ghostPose, colour = PALETTE.ghost } of ghosts) {
      gameRenderer.drawPlayer(ctx, ghostPose, seconds, colour);
    }
    const { x, y } = getRunnerCentre(gameRenderer.scene, pose);
    drawGlow(ctx, PALETTE.solid, x, y, 1.1);
    ctx.globalAlpha = 1;
    gameRenderer.drawPlayer(ctx, pose, seconds);
  }

  /** Resizes the canvas buffer to its displayed size. Returns whether the viewport changed. */
  #resizeCanvas() {
    const canvas = this.#canvas;
    const newViewport = fitViewport(canvas.clientWidth, canvas.clientHeight, devicePixelRatio);
    const { width, height, pixelRatio } = this.#viewport;
    if (
      newViewport.width === width &&
      newViewport.height === height &&
      newViewport.pixelRatio === pixelRatio
    )
      return false;
    this.#viewport = newViewport;
    this.#backdrop = undefined;
    this.#gameRenderer = undefined;
    if (newViewport.scale >= MIN_TILE_PIXELS) {
      canvas.width = newViewport.width;
      canvas.height = newViewport.height;
    }
    return true;
  }
}

/**
 * Returns each ghost's label and its position in CSS pixels.
 * @param {RenderScene} scene
 * @param {Ghost[]} ghosts
 * @param {VisibleArea} visibleArea
 * @param {Viewport} viewport
 */
function getGhostLabels(scene, ghosts, visibleArea, { scale, pixelRatio }) {
  const labelledGhosts = ghosts.filter(({ label }) => label);
  return labelledGhosts.map(({ pose, label, colour = PALETTE.ghost }) => {
    const { x, y } = getRunnerCentre(scene, pose);
    const cssPixelsPerTile = scale / pixelRatio;
    return {
      x: (x - visibleArea.left) * cssPixelsPerTile,
      y: (y - 0.7 - visibleArea.top) * cssPixelsPerTile,
      label,
      colour,
    };
  });
}
