/** @import {Scene, SkylineScene} from "../runtime/messages.js" */

/**
 * A scene of any game, with the dimensions that the camera, the effects and the HUD need.
 * @typedef {Scene & Pick<SkylineScene, "tile" | "runner" | "checkpoints">} RenderScene
 */

/**
 * One record of a trajectory. On the tick of a death it already holds the respawn.
 * @typedef {object} Pose
 * @property {number} x left of the runner's box
 * @property {number} y top of the runner's box
 * @property {number} vx
 * @property {number} vy
 * @property {number} facing
 * @property {number} grounded
 * @property {number} dashing
 * @property {number} t
 * @property {number} checkpoints
 * @property {number} deaths
 * @property {number} completed
 * @property {number} [passed] pipes, in Flappy
 */

/** @typedef {{pose: Pose, label: string, colour?: string}} Ghost */

/** @typedef {{x: number, y: number}} Point */

/**
 * The canvas size in device pixels, and the device pixels per tile (`scale`) and per CSS pixel
 * (`pixelRatio`).
 * @typedef {{width: number, height: number, scale: number, pixelRatio: number}} Viewport
 */

/**
 * The edges of the visible area in tiles, and the time in seconds for idle animations.
 * @typedef {{left: number, top: number, right: number, bottom: number, seconds: number}} VisibleArea
 */

/** @typedef {CanvasRenderingContext2D | OffscreenCanvasRenderingContext2D} CanvasContext */

/**
 * The game-specific part of rendering. Terrain is drawn in device pixels, and the rest in tiles.
 * @typedef {object} GameRenderer
 * @property {RenderScene} scene
 * @property {number} rows
 * @property {number} finishX the column at which progress is complete
 * @property {Pick<import("./skyline/animator.js").SkylineAnimator, "camera" | "effects" | "update">} animator
 * @property {(ctx: CanvasContext, left: number, top: number) => void} drawTerrain
 * @property {(ctx: CanvasContext, pose: Pose, view: VisibleArea) => void} drawProps
 * @property {(ctx: CanvasContext, pose: Pose, seconds: number, colour?: string) => void} drawPlayer
 */

export {};
