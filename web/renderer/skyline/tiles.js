import {
  createVerticalGradient,
  drawGlow,
  drawPolygon,
  drawPolyline,
  hashNoise,
  selectRandomItem,
} from "../drawing.js";
import { PALETTE } from "../palette.js";

/** @import {CanvasContext} from "../types.js" */

/** Windows are [left, top, width, height] in sixteenths of a tile. */
const FACADES = [
  {
    wall: "#0d1230",
    light: "#ffd08a",
    windows: [
      [3, 5, 3, 6],
      [10, 5, 3, 6],
    ],
  },
  { wall: "#0a162e", light: "#8fd4ff", windows: [[2, 6, 12, 4]] },
  {
    wall: "#130f2e",
    light: "#f3b0ff",
    windows: [
      [2, 5, 5, 5],
      [9, 5, 5, 5],
    ],
  },
  {
    wall: "#0b1029",
    light: "#ffe3b0",
    windows: [
      [2, 4, 2, 8],
      [7, 4, 2, 8],
      [12, 4, 2, 8],
    ],
  },
];
const UNLIT_WINDOW_COLOUR = "#182048";
const SIDE_EDGE_COLOUR = "#2a8fc4";

/** Draws a level's static tiles one at a time, each with its top-left corner at the origin. */
export class TileRenderer {
  #rows;
  #tilePixels;

  /**
   * @param {string[]} rows
   * @param {number} tilePixels device pixels per tile
   */
  constructor(rows, tilePixels) {
    this.#rows = rows;
    this.#tilePixels = tilePixels;
  }

  /**
   * Returns whether the tile draws anything. Its glow may extend into the tile above.
   * @param {number} column
   * @param {number} row
   */
  hasVisibleTile(column, row) {
    return "#=^".includes(this.#getTile(column, row));
  }

  /**
   * @param {CanvasContext} ctx scaled so that a tile is 16 wide
   * @param {number} column
   * @param {number} row
   */
  drawTile(ctx, column, row) {
    const tile = this.#getTile(column, row);
    if (tile === "#") {
      this.#drawFacade(ctx, column, row);
      this.#drawEdges(ctx, column, row);
    }
    if (tile === "=") this.#drawLedge(ctx);
    if (tile === "^") this.#drawSpikes(ctx);
  }

  /**
   * @param {number} column
   * @param {number} row
   */
  #getTile(column, row) {
    if (column < 0 || column >= this.#rows[0].length) return "#";
    // Repeat the last row downwards, so that buildings have no bottom edge there.
    return this.#rows[Math.min(row, this.#rows.length - 1)]?.[column] ?? ".";
  }

  /**
   * @param {number} column
   * @param {number} row
   */
  #isSolid(column, row) {
    return this.#getTile(column, row) === "#";
  }

  /**
   * Fills a rectangle on whole device pixels, which keeps small details crisp.
   * @param {CanvasContext} ctx
   * @param {string | CanvasGradient} colour
   * @param {number[]} box left, top, width, height
   */
  #fillSnappedRect(ctx, colour, [left, top, width, height]) {
    const pixelSize = 16 / this.#tilePixels;
    const snapToPixel = (/** @type {number} */ value) => Math.round(value / pixelSize) * pixelSize;
    const [x, y] = [snapToPixel(left), snapToPixel(top)];
    ctx.fillStyle = colour;
    ctx.fillRect(x, y, snapToPixel(left + width) - x, snapToPixel(top + height) - y);
  }

  /**
   * Draws a wall tile. Columns with the same roof height share a style, and look like one building.
   * @param {CanvasContext} ctx
   * @param {number} column
   * @param {number} row
   */
  #drawFacade(ctx, column, row) {
    let roofRow = Math.max(row, 0);
    while (roofRow > 0 && this.#isSolid(column, roofRow - 1)) roofRow--;
    const { wall, light, windows } = selectRandomItem(FACADES, hashNoise(roofRow, 11));
    this.#fillSnappedRect(ctx, wall, [0, 0, 16, 16]);
    if (!this.#isSolid(column, row - 1)) {
      this.#fillSnappedRect(ctx, "#1d2a5a", [0, 0, 16, 6]);
      this.#fillSnappedRect(ctx, "#060818", [0, 6, 16, 1]);
      for (const left of [2, 6.5, 11])
        this.#fillSnappedRect(ctx, UNLIT_WINDOW_COLOUR, [left, 10, 3, 2]);
      return;
    }
    this.#fillSnappedRect(ctx, "#ffffff08", [0, 0, 16, 1]);
    for (const [index, box] of windows.entries()) {
      const noise = hashNoise(column, row, index);
      this.#fillSnappedRect(ctx, UNLIT_WINDOW_COLOUR, box);
      if (noise > 0.3) continue;
      ctx.globalAlpha = 0.25 + 2 * noise;
      this.#fillSnappedRect(ctx, light, box);
      this.#fillSnappedRect(ctx, `${light}18`, [box[0] - 1, box[1] - 1, box[2] + 2, box[3] + 2]);
      ctx.globalAlpha = 1;
    }
  }

  /**
   * Draws a neon edge on each exposed face. The top face, where the runner can stand, is brightest.
   * @param {CanvasContext} ctx
   * @param {number} column
   * @param {number} row
   */
  #drawEdges(ctx, column, row) {
    const { solid } = PALETTE;
    for (const [columnOffset, edgeX, highlightX] of [
      [-1, 0, 0],
      [1, 15.2, 13.5],
    ]) {
      if (this.#isSolid(column + columnOffset, row)) continue;
      this.#fillSnappedRect(ctx, `${solid}16`, [highlightX, 0, 2.5, 16]);
      this.#fillSnappedRect(ctx, SIDE_EDGE_COLOUR, [edgeX, 0, 0.8, 16]);
    }
    if (!this.#isSolid(column, row + 1)) {
      this.#fillSnappedRect(ctx, `${solid}16`, [0, 13.5, 16, 2.5]);
      this.#fillSnappedRect(ctx, SIDE_EDGE_COLOUR, [0, 15.2, 16, 0.8]);
    }
    if (!this.#isSolid(column, row - 1)) {
      const glowGradient = createVerticalGradient(ctx, -5, 5, [
        `${solid}00`,
        `${solid}58`,
        `${solid}00`,
      ]);
      this.#fillSnappedRect(ctx, glowGradient, [0, -5, 16, 10]);
      this.#fillSnappedRect(ctx, solid, [0, 0, 16, 1.6]);
      this.#fillSnappedRect(ctx, "#d9fbff", [0, 0, 16, 0.8]);
    }
  }

  /**
   * Draws a thin grating, with an arrow that shows that the runner can jump through it.
   * @param {CanvasContext} ctx
   */
  #drawLedge(ctx) {
    const { ledge } = PALETTE;
    const glowGradient = createVerticalGradient(ctx, -4, 6, [
      `${ledge}00`,
      `${ledge}50`,
      `${ledge}00`,
    ]);
    this.#fillSnappedRect(ctx, glowGradient, [0, -4, 16, 10]);
    this.#fillSnappedRect(ctx, ledge, [0, 0, 16, 2]);
    this.#fillSnappedRect(ctx, "#fff0cf", [0, 0, 16, 0.8]);
    for (const left of [1, 5, 9, 13]) this.#fillSnappedRect(ctx, "#b9772e", [left, 2, 2, 1.6]);
    drawPolyline(ctx, `${ledge}c0`, 1.1, [5, 9, 8, 6, 11, 9]);
  }

  /** @param {CanvasContext} ctx */
  #drawSpikes(ctx) {
    const { danger } = PALETTE;
    drawGlow(ctx, danger, 8, 8, 8);
    for (const [x, tipY] of [
      [3, 4.5],
      [13, 4.5],
      [8, 1],
    ]) {
      drawPolyline(ctx, PALETTE.night, 1.2, [x - 2.4, 15.4, x, tipY, x + 2.4, 15.4]);
      drawPolygon(ctx, danger, [x - 3, 16, x, tipY, x + 3, 16]);
      drawPolygon(ctx, "#ffd6df", [x - 3, 16, x, tipY, x - 1.2, 16]);
    }
    this.#fillSnappedRect(ctx, danger, [0, 14.8, 16, 1.2]);
  }
}
