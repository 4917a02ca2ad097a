// An overview of a whole level with the paths of several episodes.
import { drawCross, drawPolygon, drawPolyline } from "../renderer/drawing.js";
import { PALETTE } from "../renderer/palette.js";
import { getPoseAt } from "../renderer/trajectory.js";
import { prepareCanvas } from "./canvas.js";
import { getLifePaths, isStall } from "./episode-outcome.js";

/** @import {FlappyScene, FinishedEpisode, Scene, SkylineScene, Trajectory} from "../runtime/messages.js" */
/** @typedef {FinishedEpisode & {colour: string, badge?: string}} EpisodeTrace */
/**
 * A level's layout in game units. Each block is [colour, left, top, width, height].
 * @typedef {object} MinimapLayout
 * @property {number} width
 * @property {number} height
 * @property {{width: number, height: number}} playerSize
 * @property {[string, number, number, number, number][]} blocks
 */

const MARGIN = 12;
/** Each tile's [colour, top, height], in tiles. @type {Record<string, [string, number, number]>} */
const TILE_STYLES = {
  "#": ["#27507a", 0, 1],
  "=": [PALETTE.ledge, 0, 0.3],
  "^": [PALETTE.danger, 0.6, 0.4],
  h: [`${PALETTE.danger}90`, 0.2, 0.6],
  v: [`${PALETTE.danger}90`, 0.2, 0.6],
  C: [PALETTE.checkpoint, 0, 1],
  G: [PALETTE.goal, -1, 2],
};

/** A canvas that shows a whole level with each episode's path and deaths. */
export class Minimap {
  element = document.createElement("div");
  #canvas = document.createElement("canvas");
  #container = document.createElement("div");
  /** @type {EpisodeTrace[]} */
  #traces = [];
  /** @type {{marker: HTMLElement, trajectory: Trajectory}[]} */
  #markers = [];
  /** @type {(pose: {x: number, y: number}) => number[]} */
  #projectPose = () => [0, 0];

  constructor() {
    Object.assign(this.element, { className: "minimap scrolls", tabIndex: 0, role: "img" });
    this.element.ariaLabel = "The whole level, with each episode's path";
    this.#container.append(this.#canvas);
    this.element.append(this.#container);
    new ResizeObserver(() => this.#drawMap()).observe(this.#canvas);
  }

  /**
   * Draws the level and the path of each episode in `traces`.
   * @param {EpisodeTrace[]} traces episodes of one level; each one with a badge gets a marker
   */
  setTraces(traces) {
    this.#traces = traces;
    const badgedTraces = traces.filter(({ badge }) => badge !== undefined);
    this.#markers = badgedTraces.map(({ trajectory, badge, colour }) => {
      const marker = document.createElement("span");
      Object.assign(marker, { className: "marker", textContent: badge });
      marker.style.background = colour;
      return { marker, trajectory };
    });
    this.#container.replaceChildren(this.#canvas, ...this.#markers.map(({ marker }) => marker));
    this.#drawMap();
  }

  /**
   * Moves each marker to its episode's position at `tick`.
   * @param {number} tick
   */
  moveMarkers(tick) {
    for (const { marker, trajectory } of this.#markers) {
      const [x, y] = this.#projectPose(getPoseAt(trajectory, tick));
      marker.style.transform = `translate(${x}px, ${y}px)`;
    }
  }

  #drawMap() {
    const { ctx, width, height } = prepareCanvas(this.#canvas);
    if (!this.#traces.length || !width) return;
    const layout = computeLayout(this.#traces[0].scene);
    const [scaleX, scaleY] = [
      (width - 2 * MARGIN) / layout.width,
      (height - MARGIN) / layout.height,
    ];
    this.#projectPose = ({ x, y }) => [
      MARGIN + (x + layout.playerSize.width / 2) * scaleX,
      Math.max(
        0,
        Math.min(MARGIN + (y + layout.playerSize.height / 2) * scaleY, height - MARGIN / 2),
      ),
    ];
    for (const [colour, left, top, blockWidth, blockHeight] of layout.blocks) {
      ctx.fillStyle = colour;
      const [x, y] = [Math.floor(MARGIN + left * scaleX), Math.floor(MARGIN + top * scaleY)];
      ctx.fillRect(x, y, Math.ceil(blockWidth * scaleX), Math.ceil(blockHeight * scaleY));
    }
    const projectedTraces = this.#traces.map((trace) => ({
      ...trace,
      lives: getLifePaths(trace.trajectory, this.#projectPose),
    }));
    for (const { lives, colour, badge } of projectedTraces) {
      for (const points of lives) drawPolyline(ctx, colour, badge === undefined ? 1 : 1.75, points);
    }
    for (const { lives, ending } of projectedTraces) {
      const endPoints = lives.map((points) => points.slice(-2));
      const [x, y] = endPoints.pop() ?? [];
      for (const [left, top] of endPoints) {
        drawCross(ctx, PALETTE.night, left, top, 5.5);
        drawCross(ctx, PALETTE.danger, left, top, 4);
      }
      if (isStall(ending)) {
        drawPolygon(ctx, PALETTE.ledge, [x - 6, y - 14, x + 6, y - 14, x, y - 3]);
      }
    }
  }
}

/** @param {Scene} scene @returns {MinimapLayout} */
function computeLayout(scene) {
  /** @type {MinimapLayout["blocks"]} */
  const blocks = [];
  if (scene.game === "flappy") {
    const { pipes, pipeWidth, gap, height, bird } = /** @type {FlappyScene} */ (scene);
    for (const [left, gapCentre] of pipes) {
      blocks.push([TILE_STYLES["#"][0], left, 0, pipeWidth, gapCentre - gap / 2]);
      blocks.push([TILE_STYLES["#"][0], left, gapCentre + gap / 2, pipeWidth, height]);
    }
    return { width: pipes[pipes.length - 1][0] + 2 * pipeWidth, height, playerSize: bird, blocks };
  }
  const { rows, tile, runner } = /** @type {SkylineScene} */ (scene);
  for (const [row, rowText] of rows.entries()) {
    for (const [column, character] of [...rowText].entries()) {
      if (!TILE_STYLES[character]) continue;
      const [colour, top, blockHeight] = TILE_STYLES[character];
      blocks.push([colour, column * tile, (row + top) * tile, tile, blockHeight * tile]);
    }
  }
  return { width: rows[0].length * tile, height: rows.length * tile, playerSize: runner, blocks };
}
