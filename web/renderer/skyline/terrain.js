import { createOffscreenContext } from "../drawing.js";
import { TileRenderer } from "./tiles.js";

/** @import {CanvasContext, Viewport} from "../types.js" */

/** A chunk's side in tiles. It is small, so that rendering a new chunk never drops a frame. */
const CHUNK_TILES = 4;
/** The cache capacity in screens of chunks, regardless of the level's size. */
const CACHED_SCREEN_COUNT = 2;

/** A level's static tiles, rendered and cached in chunks as they become visible. */
export class Terrain {
  /** @type {Map<string, OffscreenCanvas | null>} least recently drawn first; null is empty sky */
  #chunks = new Map();
  #tileRenderer;
  #viewport;

  /**
   * @param {string[]} rows
   * @param {Viewport} viewport
   */
  constructor(rows, viewport) {
    this.#tileRenderer = new TileRenderer(rows, viewport.scale);
    this.#viewport = viewport;
  }

  /**
   * Draws the visible chunks, and evicts the least recently drawn ones from a full cache.
   * @param {CanvasContext} ctx in device pixels
   * @param {number} left the view's offset from the level's left edge, in integer device pixels
   * @param {number} top
   */
  drawChunks(ctx, left, top) {
    const { width, height, scale } = this.#viewport;
    const chunkPixels = CHUNK_TILES * scale;
    let visibleCount = 0;
    for (
      let chunkY = Math.floor(top / chunkPixels);
      chunkY * chunkPixels < top + height;
      chunkY++
    ) {
      for (
        let chunkX = Math.floor(left / chunkPixels);
        chunkX * chunkPixels < left + width;
        chunkX++
      ) {
        const chunk = this.#getChunk(chunkX, chunkY);
        if (chunk) ctx.drawImage(chunk, chunkX * chunkPixels - left, chunkY * chunkPixels - top);
        visibleCount++;
      }
    }
    for (const key of this.#chunks.keys()) {
      if (this.#chunks.size <= CACHED_SCREEN_COUNT * visibleCount) break;
      this.#chunks.delete(key);
    }
  }

  /**
   * @param {number} chunkX
   * @param {number} chunkY
   */
  #getChunk(chunkX, chunkY) {
    const key = `${chunkX},${chunkY}`;
    const cachedChunk = this.#chunks.get(key);
    const chunk =
      cachedChunk === undefined
        ? this.#createChunk(chunkX * CHUNK_TILES, chunkY * CHUNK_TILES)
        : cachedChunk;
    this.#chunks.delete(key);
    this.#chunks.set(key, chunk);
    return chunk;
  }

  /**
   * @param {number} firstColumn
   * @param {number} firstRow
   */
  #createChunk(firstColumn, firstRow) {
    const { scale } = this.#viewport;
    /** @type {OffscreenCanvasRenderingContext2D | undefined} */
    let ctx;
    // Include the row below the chunk, because its glow extends upwards.
    for (let y = 0; y <= CHUNK_TILES; y++) {
      for (let x = 0; x < CHUNK_TILES; x++) {
        if (!this.#tileRenderer.hasVisibleTile(firstColumn + x, firstRow + y)) continue;
        ctx ??= createOffscreenContext(CHUNK_TILES * scale, CHUNK_TILES * scale);
        ctx.setTransform(scale / 16, 0, 0, scale / 16, x * scale, y * scale);
        this.#tileRenderer.drawTile(ctx, firstColumn + x, firstRow + y);
      }
    }
    return ctx?.canvas ?? null;
  }
}
