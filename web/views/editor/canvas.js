import { Backdrop } from "../../renderer/backdrop.js";
import { clamp } from "../../renderer/camera.js";
import { createOffscreenContext } from "../../renderer/drawing.js";
import { PALETTE } from "../../renderer/palette.js";
import { drawAnalysis, drawGrid, drawLevel, drawTileOutline } from "./drawing.js";
import { findTiles, getTileName, getTilesBetween } from "./grid.js";

/** @import {TilePosition} from "./grid.js" */

/** The brush that scrolls instead of painting. */
export const PAN_BRUSH = "move";
/** @type {Record<string, number[]>} */
const ARROW_KEY_OFFSETS = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};

/** Displays the level on a scrollable canvas that is painted with a pointer or the keyboard. */
export class EditorCanvas {
  element = document.createElement("div");
  /** Displays the cursor's position. */
  cursorLabel = document.createElement("span");
  brush = "#";
  /** The tile size in CSS pixels. The default fits a district's height on a short screen. */
  zoom = innerWidth < 700 ? 18 : innerHeight < 700 ? 22 : 26;
  #container = document.createElement("div");
  #canvas = document.createElement("canvas");
  /** @type {TilePosition} */
  #cursor;
  /** The tile being painted while a button or key is held. */
  #activeBrush = "";
  #animationFrameId = 0;
  /** @type {{key: string, backdrop: Backdrop} | undefined} */
  #backdropCache;
  /** @type {{key: string, rows: string[], image: OffscreenCanvas} | undefined} */
  #sceneryCache;
  #draft;
  #getAnalysis;
  #runnerStartState;

  /**
   * @param {import("./draft.js").LevelDraft} draft
   * @param {() => import("../../runtime/messages.js").LevelAnalysis | undefined} getAnalysis
   * @param {import("../../runtime/messages.js").RunnerStartState} runnerStartState
   */
  constructor(draft, getAnalysis, runnerStartState) {
    this.#draft = draft;
    this.#getAnalysis = getAnalysis;
    this.#runnerStartState = runnerStartState;
    const [element, canvas] = [this.element, this.#canvas];
    Object.assign(element, { className: "level-canvas", tabIndex: 0, role: "application" });
    element.ariaLabel = "The level. Arrow keys move, Space paints and Delete erases.";
    element.appendChild(this.#container).append(canvas);
    element.onscroll = () => this.requestDraw();
    element.onkeydown = (event) => this.#handleKeyDown(event);
    element.onkeyup = ({ key }) => key in ARROW_KEY_OFFSETS || key === "Shift" || this.#endStroke();
    element.onblur = canvas.onlostpointercapture = () => this.#endStroke();
    canvas.onpointerdown = (event) => this.#handlePointerDown(event);
    canvas.onpointermove = (event) => this.#handlePointerMove(event);
    canvas.oncontextmenu = (event) => event.preventDefault();
    new ResizeObserver(() => this.requestDraw()).observe(element);
    this.#cursor = findTiles(draft.rows, "S")[0];
  }

  /** Moves the cursor to `tile` and scrolls it into view. @param {TilePosition} tile */
  scrollToTile(tile) {
    const { element, zoom } = this;
    this.#moveCursor(tile, true);
    const [x, y] = this.#cursor.map((coordinate) => coordinate * zoom);
    const clampScroll = (/** @type {number[]} */ ...[scrollOffset, targetOffset, viewportSize]) =>
      Math.min(
        Math.max(scrollOffset, targetOffset + 4 * zoom - viewportSize),
        targetOffset - 3 * zoom,
      );
    element.scrollLeft = clampScroll(element.scrollLeft, x, element.clientWidth);
    element.scrollTop = clampScroll(element.scrollTop, y, element.clientHeight);
  }

  requestDraw() {
    const { rows } = this.#draft;
    this.#container.style.width = `${rows[0].length * this.zoom}px`;
    this.#container.style.height = `${rows.length * this.zoom}px`;
    this.element.classList.toggle("moving", this.brush === PAN_BRUSH);
    this.#animationFrameId ||= requestAnimationFrame(() => {
      this.#animationFrameId = 0;
      if (this.element.clientWidth) this.#drawCanvas();
    });
  }

  #drawCanvas() {
    const { element, zoom } = this;
    const { rows } = this.#draft;
    const scale = Math.round(zoom * devicePixelRatio);
    const pixelRatio = scale / zoom;
    const cssWidth = Math.min(element.clientWidth, rows[0].length * zoom);
    const cssHeight = Math.min(element.clientHeight, rows.length * zoom);
    const width = Math.round(cssWidth * pixelRatio);
    const height = Math.round(cssHeight * pixelRatio);
    const viewport = { width, height, scale, pixelRatio };
    const [left, top] = [element.scrollLeft, element.scrollTop].map((coordinate) =>
      Math.round(coordinate * pixelRatio),
    );
    Object.assign(this.#canvas.style, { width: `${cssWidth}px`, height: `${cssHeight}px` });
    Object.assign(this.#canvas, { width, height });
    const ctx = /** @type {CanvasRenderingContext2D} */ (this.#canvas.getContext("2d"));
    ctx.drawImage(this.#getSceneryImage(viewport, left, top), 0, 0);
    ctx.setTransform(scale, 0, 0, scale, -left, -top);
    const analysis = this.#getAnalysis();
    if (analysis) drawAnalysis(ctx, analysis, this.#runnerStartState.scene);
    drawTileOutline(ctx, this.#cursor, PALETTE.ink);
  }

  /**
   * Returns the background, level and grid as an image, cached until the view or level changes.
   * @param {import("../../renderer/types.js").Viewport} viewport @param {number} left @param {number} top
   */
  #getSceneryImage(viewport, left, top) {
    const { width, height, scale } = viewport;
    const { rows } = this.#draft;
    const backdropKey = `${width} ${height} ${scale}`;
    const sceneryKey = `${backdropKey} ${left} ${top}`;
    if (this.#sceneryCache?.key === sceneryKey && this.#sceneryCache.rows === rows)
      return this.#sceneryCache.image;
    if (this.#backdropCache?.key !== backdropKey)
      this.#backdropCache = { key: backdropKey, backdrop: new Backdrop(viewport) };
    const ctx = createOffscreenContext(width, height);
    this.#backdropCache.backdrop.drawLayers(ctx, 0, 0);
    ctx.fillStyle = `${PALETTE.night}50`;
    ctx.fillRect(0, 0, width, height);
    drawLevel(ctx, rows, this.#runnerStartState, viewport, [left, top]);
    drawGrid(ctx, rows, left / scale, (left + width) / scale);
    this.#sceneryCache = { key: sceneryKey, rows, image: ctx.canvas };
    return ctx.canvas;
  }

  /** @param {PointerEvent} event @returns {TilePosition} */
  #getTileAt({ clientX, clientY }) {
    const { left, top } = this.#container.getBoundingClientRect();
    return [Math.floor((clientX - left) / this.zoom), Math.floor((clientY - top) / this.zoom)];
  }

  /** @param {PointerEvent} event */
  #handlePointerDown(event) {
    if (!event.isPrimary || event.button === 1) return;
    this.#canvas.setPointerCapture(event.pointerId);
    this.#moveCursor(this.#getTileAt(event));
    this.#beginStroke(event.button === 2 ? "." : this.brush);
  }

  /** @param {PointerEvent} event */
  #handlePointerMove(event) {
    if (!event.isPrimary) return;
    if (this.#activeBrush !== PAN_BRUSH) this.#moveCursor(this.#getTileAt(event));
    else if (event.pointerType === "mouse")
      this.element.scrollBy(-event.movementX, -event.movementY);
  }

  /** @param {KeyboardEvent} event */
  #handleKeyDown(event) {
    const { key, shiftKey, ctrlKey, metaKey, altKey } = event;
    if (ctrlKey || metaKey || altKey) return;
    const [x, y] = this.#cursor;
    if (key in ARROW_KEY_OFFSETS) {
      const [dx, dy] = ARROW_KEY_OFFSETS[key].map((step) => step * (shiftKey ? 10 : 1));
      this.scrollToTile([x + dx, y + dy]);
    } else if (key === " " || key === "Enter") this.#beginStroke(this.brush);
    else if (key === "Delete" || key === "Backspace") this.#beginStroke(".");
    else return;
    event.preventDefault();
  }

  /** @param {string} tile */
  #beginStroke(tile) {
    this.#activeBrush = tile;
    this.#moveCursor(this.#cursor, true);
  }

  #endStroke() {
    this.#activeBrush = "";
    this.#draft.endStroke();
  }

  /**
   * Moves the cursor to `tile`, painting along the path during a stroke. `shouldAnnounce` is false
   * for pointer moves, which would flood a screen reader.
   * @param {TilePosition} tile @param {boolean} [shouldAnnounce]
   */
  #moveCursor(tile, shouldAnnounce = false) {
    const { rows } = this.#draft;
    /** @type {(tile: TilePosition) => TilePosition} */
    const clampToLevel = ([x, y]) => [
      clamp(x, 0, rows[0].length - 1),
      clamp(y, 0, rows.length - 1),
    ];
    const strokeTiles = getTilesBetween(clampToLevel(this.#cursor), clampToLevel(tile));
    if (this.#activeBrush && this.#activeBrush !== PAN_BRUSH)
      this.#draft.paintTiles(strokeTiles, this.#activeBrush);
    this.#cursor = clampToLevel(tile);
    const [column, row] = this.#cursor;
    const tileName = getTileName(this.#draft.rows[row][column]);
    this.cursorLabel.ariaLive = shouldAnnounce ? "polite" : "off";
    this.cursorLabel.textContent = `Row ${row + 1}, column ${column + 1}: ${tileName}`;
    this.requestDraw();
  }
}
