// Draws the edited level and its analysis overlay.

import { getLifePaths, isStall } from "../../components/episode-outcome.js";
import {
  drawCircle,
  drawCross,
  drawPolygon,
  drawPolyline,
  drawText,
} from "../../renderer/drawing.js";
import { PALETTE } from "../../renderer/palette.js";
import { drawRunner } from "../../renderer/runner.js";
import { drawProps } from "../../renderer/skyline/props.js";
import { Terrain } from "../../renderer/skyline/terrain.js";
import { getPoseAt, getRunnerCentre } from "../../renderer/trajectory.js";
import { findTiles } from "./grid.js";

/** @import {LevelAnalysis, SkylineScene, RunnerStartState} from "../../runtime/messages.js" */
/** @import {CanvasContext, Viewport} from "../../renderer/types.js" */
/** @import {Rows, TilePosition} from "./grid.js" */

/**
 * Draws the level, and leaves `ctx` transformed to tile units.
 * @param {CanvasContext} ctx
 * @param {Rows} rows
 * @param {RunnerStartState} runnerStartState
 * @param {Viewport} viewport
 * @param {number[]} offset The viewport's left and top, in integer device pixels.
 */
export function drawLevel(ctx, rows, { scene, trajectory }, viewport, [left, top]) {
  const { scale, width, height } = viewport;
  new Terrain(rows, viewport).drawChunks(ctx, left, top);
  ctx.setTransform(scale, 0, 0, scale, -left, -top);
  const [right, bottom] = [(left + width) / scale, (top + height) / scale];
  const visibleBounds = { left: left / scale, top: top / scale, right, bottom, seconds: 0 };
  const pose = getPoseAt(trajectory, 0);
  const drones = /** @type {const} */ (["h", "v"]).flatMap((kind) =>
    findTiles(rows, kind).map((tile) => ({
      kind,
      path: tile.map((coordinate) => (coordinate + 0.5) * scene.tile),
    })),
  );
  drawProps(
    ctx,
    { ...scene, drones, checkpoints: findTiles(rows, "C") },
    undefined,
    pose,
    visibleBounds,
  );
  const emptyScene = { ...scene, drones: [], checkpoints: [] };
  for (const [x, y] of findTiles(rows, "G")) {
    drawProps(ctx, emptyScene, { x: x + 0.5, y: y + 0.5 }, pose, visibleBounds);
  }
  const startCentre = getRunnerCentre(scene, pose);
  for (const [x, y] of findTiles(rows, "S")) {
    ctx.save();
    ctx.translate(x - Math.floor(startCentre.x), y - Math.floor(startCentre.y));
    drawRunner(ctx, scene, pose, 0);
    ctx.restore();
  }
  for (const [x, y] of findTiles(rows, "?")) drawText(ctx, "?", PALETTE.ink, x + 0.5, y + 0.5);
}

/**
 * Draws the visible grid lines, with every tenth column emphasised.
 * @param {CanvasContext} ctx (in tile units)
 * @param {Rows} rows
 * @param {number} left
 * @param {number} right
 */
export function drawGrid(ctx, rows, left, right) {
  const pixelSize = 1 / ctx.getTransform().a;
  for (let x = Math.floor(left); x <= right; x++) {
    ctx.fillStyle = x % 10 ? "#ffffff10" : "#ffffff30";
    ctx.fillRect(x, 0, pixelSize, rows.length);
    if (x && x % 10 === 0) drawText(ctx, String(x), PALETTE.muted, x - 0.5, 0.5, 0.42);
  }
  ctx.fillStyle = "#ffffff10";
  for (let y = 1; y < rows.length; y++) ctx.fillRect(left, y, right - left, pixelSize);
}

/**
 * Returns the runner's path for each life, in tile units.
 * @param {SkylineScene} scene @param {RunnerStartState["trajectory"]} trajectory
 */
export const getTilePaths = ({ tile, runner }, trajectory) =>
  getLifePaths(trajectory, ({ x, y }) => [
    (x + runner.width / 2) / tile,
    (y + runner.height / 2) / tile,
  ]);

/**
 * Draws drone patrols, the solver's route, the model's paths and validation markers.
 * @param {CanvasContext} ctx (in tile units) @param {LevelAnalysis} analysis @param {SkylineScene} scene
 */
export function drawAnalysis(ctx, { fault, warnings, patrols, attempt, route }, scene) {
  for (const patrol of patrols) {
    const points = patrol.map((coordinate) => coordinate / scene.tile);
    drawPolyline(ctx, `${PALETTE.danger}70`, 0.06, points);
  }
  ctx.setLineDash([0.01, 0.3]);
  if (route && attempt?.ending.cause !== null)
    drawPolyline(ctx, PALETTE.checkpoint, 0.13, getTilePaths(scene, route)[0]);
  ctx.setLineDash([]);
  const lifePaths = attempt ? getTilePaths(scene, attempt.trajectory) : [];
  for (const [lifeIndex, points] of lifePaths.entries()) {
    const [x, y] = points.slice(-2);
    const death = attempt?.ending.deaths[lifeIndex];
    drawPolyline(ctx, `${PALETTE.night}90`, 0.2, points);
    drawPolyline(ctx, PALETTE.scarf, 0.1, points);
    if (death) {
      const markerY = y - 0.9 * Number(death.cause === "fall");
      drawCircle(ctx, PALETTE.night, x, markerY, 0.42);
      drawCross(ctx, PALETTE.ink, x, markerY, 0.2);
    } else if (attempt && isStall(attempt.ending)) {
      drawCircle(ctx, PALETTE.night, x, y, 0.42);
      for (const offset of [-0.12, 0.12])
        drawPolyline(ctx, PALETTE.ink, 0.12, [x + offset, y - 0.18, x + offset, y + 0.18]);
    }
  }
  for (const { tile } of warnings) if (tile) drawWarningMarker(ctx, tile, PALETTE.ledge);
  if (fault?.tile) drawWarningMarker(ctx, fault.tile, PALETTE.danger);
}

/** @param {CanvasContext} ctx @param {TilePosition} tile @param {string} colour */
export function drawTileOutline(ctx, [x, y], colour) {
  drawPolyline(ctx, colour, 0.09, [x, y, x + 1, y, x + 1, y + 1, x, y + 1, x, y]);
}

/** @param {CanvasContext} ctx @param {TilePosition} tile @param {string} colour */
function drawWarningMarker(ctx, [x, y], colour) {
  drawTileOutline(ctx, [x, y], colour);
  const top = y ? y - 1.1 : 1.2;
  drawPolygon(ctx, colour, [x + 0.5, top, x + 1.05, top + 0.9, x - 0.05, top + 0.9]);
  drawText(ctx, "!", PALETTE.night, x + 0.5, top + 0.6, 0.62);
}

/**
 * Returns a canvas with an icon of `tile`.
 * @param {string} tile @param {RunnerStartState} runnerStartState
 */
export function createTileIcon(tile, runnerStartState) {
  const canvas = document.createElement("canvas");
  const isTall = "CG".includes(tile);
  const [iconSize, scale] = [64, isTall ? 20 : 52];
  canvas.width = canvas.height = iconSize;
  canvas.ariaHidden = "true";
  const ctx = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  const offset = [3 * scale - (isTall ? 14 : 6), 4 * scale - iconSize + (isTall ? 0 : 6)];
  const rows = [...Array(3).fill("......."), `...${tile}...`, "......."];
  drawLevel(
    ctx,
    rows,
    runnerStartState,
    { width: iconSize, height: iconSize, scale, pixelRatio: 1 },
    offset,
  );
  if (tile === ".") drawTileOutline(ctx, [3, 3], PALETTE.muted);
  return canvas;
}
