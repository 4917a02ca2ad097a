import { serialiseRows, setTile } from "./grid.js";

/** @import {Rows, TilePosition} from "./grid.js" */

const MAX_UNDO_STEPS = 200;

/** Holds the edited level and its undo history. A stroke over many tiles is one undo step. */
export class LevelDraft {
  /** @type {Rows} */
  rows;
  /** @type {Rows[]} */
  undoStack = [];
  /** @type {Rows[]} */
  redoStack = [];
  #committedRows;
  #listeners;

  /**
   * `onChange` is called for every change, and `onStep` when changes are committed as a step.
   * @param {Rows} rows
   * @param {{onChange: () => void, onStep: () => void}} listeners
   */
  constructor(rows, listeners) {
    this.rows = this.#committedRows = rows;
    this.#listeners = listeners;
  }

  /**
   * Sets `tile` at each of `positions`, without committing an undo step.
   * @param {TilePosition[]} positions @param {string} tile
   */
  paintTiles(positions, tile) {
    this.#setRows(positions.reduce((rows, position) => setTile(rows, position, tile), this.rows));
  }

  /**
   * Commits the changes as one undo step. With `isSilent`, `onStep` is not called.
   * @param {boolean} [isSilent]
   */
  endStroke(isSilent = false) {
    if (serialiseRows(this.rows) === serialiseRows(this.#committedRows)) return;
    this.undoStack = [...this.undoStack, this.#committedRows].slice(-MAX_UNDO_STEPS);
    this.redoStack = [];
    this.#committedRows = this.rows;
    if (!isSilent) this.#listeners.onStep();
  }

  /**
   * Replaces the level with `rows` as one undo step.
   * @param {Rows} rows @param {boolean} [isSilent]
   */
  replaceRows(rows, isSilent) {
    if (serialiseRows(rows) !== serialiseRows(this.rows)) this.#setRows(rows);
    this.endStroke(isSilent);
  }

  /**
   * Handles the browser's Back or Forward by moving to the nearest step that equals `rows`, so that
   * Undo still goes to the preceding step. If no step matches, a new history starts. `keepsCurrent`
   * then keeps the current level for Redo, for when the URL could not store it.
   * @param {Rows} rows @param {boolean} [keepsCurrent]
   */
  restoreFromHistory(rows, keepsCurrent = false) {
    const historySteps = [...this.undoStack, this.rows, ...this.redoStack.toReversed()];
    const [serialisedRows, currentIndex] = [serialiseRows(rows), this.undoStack.length];
    if (serialisedRows === serialiseRows(this.rows)) return;
    const [nearestIndex] = [...historySteps.keys()]
      .filter((stepIndex) => serialiseRows(historySteps[stepIndex]) === serialisedRows)
      .sort((a, b) => Math.abs(a - currentIndex) - Math.abs(b - currentIndex));
    if (nearestIndex === undefined)
      [this.undoStack, this.redoStack] = [[], keepsCurrent ? [this.rows] : []];
    else
      [this.undoStack, this.redoStack] = [
        historySteps.slice(0, nearestIndex),
        historySteps.slice(nearestIndex + 1).reverse(),
      ];
    this.#committedRows = rows;
    this.#setRows(rows);
  }

  undo = () => this.#moveInHistory(this.undoStack, this.redoStack);
  redo = () => this.#moveInHistory(this.redoStack, this.undoStack);

  /** @param {Rows[]} sourceStack @param {Rows[]} targetStack */
  #moveInHistory(sourceStack, targetStack) {
    const rows = sourceStack.pop();
    if (!rows) return;
    targetStack.push(this.rows);
    this.#committedRows = rows;
    this.#setRows(rows);
    this.#listeners.onStep();
  }

  /** @param {Rows} rows */
  #setRows(rows) {
    if (rows === this.rows) return;
    this.rows = rows;
    this.#listeners.onChange();
  }
}
