// Edits a level that is stored as rows of text, and encodes it for a URL.

/** @typedef {string[]} Rows Immutable, with the top row first. */
/** @typedef {[column: number, row: number]} TilePosition */

/** `letter` encodes the tile in a URL. A level contains only one of each `isUnique` tile. */
export const TILES = [
  { tile: "#", letter: "b", name: "Solid" },
  { tile: "=", letter: "l", name: "Ledge" },
  { tile: "^", letter: "k", name: "Spikes" },
  { tile: "h", letter: "h", name: "Horizontal drone" },
  { tile: "v", letter: "v", name: "Vertical drone" },
  { tile: "S", letter: "s", name: "Start", isUnique: true },
  { tile: "C", letter: "c", name: "Checkpoint" },
  { tile: "G", letter: "g", name: "Goal", isUnique: true },
  { tile: ".", letter: "a", name: "Empty" },
];
const ALL_TILES = [...TILES, { tile: "?", letter: "q", name: "Not a tile" }];
const LETTER_BY_TILE = new Map(ALL_TILES.map(({ tile, letter }) => [tile, letter]));
const TILE_BY_LETTER = new Map(ALL_TILES.map(({ tile, letter }) => [letter, tile]));

/** @param {string} tile */
export const getTileName = (tile) =>
  ALL_TILES.find((tileDefinition) => tileDefinition.tile === tile)?.name;

/** @param {Rows} rows */
export const serialiseRows = (rows) => `${rows.join("\n")}\n`;

/**
 * Returns `rows` with `tile` at `position`. A unique tile is moved from its old position.
 * @param {Rows} rows @param {TilePosition} position @param {string} tile
 */
export function setTile(rows, [column, row], tile) {
  if (rows[row][column] === tile) return rows;
  const isUnique = TILES.some(
    (tileDefinition) => tileDefinition.tile === tile && tileDefinition.isUnique,
  );
  return rows
    .map((rowText) => (isUnique ? rowText.replaceAll(tile, ".") : rowText))
    .map((rowText, y) =>
      y === row ? rowText.slice(0, column) + tile + rowText.slice(column + 1) : rowText,
    );
}

/**
 * Returns resized rows. Rows are added or removed at the top, and columns at the right, where solid
 * ground is extended.
 * @param {Rows} rows @param {number} width @param {number} height
 */
export function resizeRows(rows, width, height) {
  const resizedRows = rows.slice(-height).map((row) => {
    return row.slice(0, width).padEnd(width, row.endsWith("#") ? "#" : ".");
  });
  return [...Array(height - resizedRows.length).fill(".".repeat(width)), ...resizedRows];
}

/**
 * Interpolates the tiles after `from` up to `to`, so that a fast stroke has no gaps.
 * @param {TilePosition} from @param {TilePosition} to
 */
export function getTilesBetween([x0, y0], [x1, y1]) {
  const stepCount = Math.max(Math.abs(x1 - x0), Math.abs(y1 - y0), 1);
  return Array.from({ length: stepCount }, (_, index) => {
    const fraction = (index + 1) / stepCount;
    const tile = [Math.round(x0 + (x1 - x0) * fraction), Math.round(y0 + (y1 - y0) * fraction)];
    return /** @type {TilePosition} */ (tile);
  });
}

/**
 * Returns every position of `tile` in `rows`.
 * @param {Rows} rows @param {string} tile @returns {TilePosition[]}
 */
export function findTiles(rows, tile) {
  return rows.flatMap((rowText, row) => {
    /** @type {TilePosition[]} */
    const positions = [];
    for (
      let column = rowText.indexOf(tile);
      column >= 0;
      column = rowText.indexOf(tile, column + 1)
    )
      positions.push([column, row]);
    return positions;
  });
}

/**
 * Returns the width and a row-major run-length encoding: "4-s2ag4b" is S..G above ####.
 * @param {Rows} rows
 */
export function encodeLevel(rows) {
  const tileRuns = rows.join("").match(/(.)\1*/g) ?? [];
  const encodedRuns = tileRuns.map(
    (tileRun) => `${tileRun.length > 1 ? tileRun.length : ""}${LETTER_BY_TILE.get(tileRun[0])}`,
  );
  return `${rows[0].length}-${encodedRuns.join("")}`;
}

/**
 * Reverses `encodeLevel`. Throws if `encodedLevel` is invalid or the level exceeds `maxSize`.
 * @param {string} encodedLevel @param {{columns: number, rows: number}} maxSize @returns {Rows}
 */
export function decodeLevel(encodedLevel, maxSize) {
  const decodeError = new Error("The level in this link is damaged, truncated or too large.");
  const [, widthText, encodedRuns] = /^([1-9]\d*)-([\da-z]*[a-z])$/.exec(encodedLevel) ?? [];
  const width = Number(widthText);
  if (!encodedRuns || width > maxSize.columns) throw decodeError;
  let tiles = "";
  for (const [, countText, letter] of encodedRuns.matchAll(/(\d*)([a-z])/g)) {
    const [tile, runLength] = [TILE_BY_LETTER.get(letter), Number(countText || 1)];
    if (!tile || tiles.length + runLength > width * maxSize.rows) throw decodeError;
    tiles += tile.repeat(runLength);
  }
  if (!tiles || tiles.length % width) throw decodeError;
  return Array.from({ length: tiles.length / width }, (_, y) =>
    tiles.slice(y * width, (y + 1) * width),
  );
}
