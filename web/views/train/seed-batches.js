import { MAX_SELECTED_RUNS } from "../compare/limits.js";

/** The run ids of each batch of seeds that this tab has trained, by game. */
export class SeedBatches {
  /** @type {Map<string, string[][]>} */
  #batchesByGame = new Map();

  /**
   * Adds a batch, and selects the runs of `game` to compare, oldest first. Above Compare's limit,
   * the oldest batches after the first are omitted, so that the baseline never changes.
   * @param {string} game
   * @param {string[]} runIds
   */
  addBatch(game, runIds) {
    const batches = [...(this.#batchesByGame.get(game) ?? []), runIds];
    this.#batchesByGame.set(game, batches);
    const selectedBatches = [...batches];
    while (selectedBatches.flat().length > MAX_SELECTED_RUNS) selectedBatches.splice(1, 1);
    const selectedIds = selectedBatches.flat();
    return { selectedIds, omittedCount: batches.flat().length - selectedIds.length };
  }
}
