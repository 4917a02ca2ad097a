// Renders one page of items, with its selection bar and pagination.
import { html, nothing } from "lit-html";
import { repeat } from "lit-html/directives/repeat.js";
import { formatCount } from "../../components/formatting.js";
import { renderIcon } from "./icons.js";
import { renderRow } from "./row.js";
import { BULK_ACTIONS, PAGE_SIZE } from "./store.js";

/** @import {Item} from "../../storage/types.js" */
/** @import {LibraryStore} from "./store.js" */

const EMPTY_STATES = {
  demos: html`<h3>No demos yet</h3>
    <p>Every level that you finish is saved here, and an agent can learn from it.</p>
    <a class="button primary" href="?view=play">Play a level</a>`,
  models: html`<h3>No models yet</h3>
    <p>Upload an actor's .safetensors file. The actors that you train are kept with their runs.</p>
    <a class="button" href="?view=library&in=runs">See the runs</a>`,
  runs: html`<h3>No runs yet</h3>
    <p>A training run is saved here while it trains, with its curves and its best actor.</p>
    <a class="button primary" href="?view=train">Train an agent</a>`,
  levels: html`<h3>No levels yet</h3>
    <p>Build a level, and see whether a model can clear it.</p>
    <a class="button primary" href="?view=editor">Open the editor</a>`,
  bin: html`<h3>The bin is empty</h3>
    <p>Deleted items stay here until you restore them or empty the bin.</p>`,
};

/**
 * Renders the current page of items, or a loading or empty state.
 * @param {LibraryStore} store
 */
export function renderList(store) {
  if (!store.listing || store.listing.collection !== store.collection) {
    return store.error ? nothing : html`<p class="empty">Loading…</p>`;
  }
  const { collection, items, total: totalCount } = store.listing;
  if (!totalCount) {
    const noMatchMessage = html`<h3>Nothing matches “${store.search}”</h3>
      <button @click=${() => store.navigateWith({ search: "", page: 0 })}>Clear the search</button>`;
    return html`<div class="empty ${collection}">
      ${renderIcon(collection)} ${store.search.trim() ? noMatchMessage : EMPTY_STATES[collection]}
    </div>`;
  }
  return html`
    ${collection in BULK_ACTIONS ? renderSelectionBar(store, items, BULK_ACTIONS[collection]) : nothing}
    ${collection === "bin" ? renderEmptyBinBar(store) : nothing}
    <ul>
      ${repeat(
        items,
        (item) => item.id,
        (item) => renderRow(store, item, collection === "bin"),
      )}
    </ul>
    <div class="bar pager" ?hidden=${!store.singleItemId}>
      <span class="muted">Showing the one that you uploaded</span>
      <button class="small" @click=${() => store.navigateWith({ page: 0 })}>Show all</button>
    </div>
    ${totalCount > PAGE_SIZE ? renderPagination(store, totalCount) : nothing}`;
}

/** @param {LibraryStore} store @param {Item[]} items @param {(typeof BULK_ACTIONS)[string]} bulkAction */
function renderSelectionBar(store, items, { verb, noun, query, help }) {
  const { selectedIds } = store;
  const areAllSelected = items.every(({ id }) => selectedIds.has(id));
  const bulkButtons = html`
    <button class="small quiet" @click=${() => store.clearSelection()}>Clear</button>
    <a class="button small primary" href="?view=${query}=${[...selectedIds].join(",")}">
      ${verb} ${formatCount(selectedIds.size, noun)}
    </a>`;
  return html`<div class="bar">
    <label>
      <input type="checkbox" .checked=${areAllSelected} @change=${() => store.setSelected(items, !areAllSelected)}>
      Select this page
    </label>
    ${selectedIds.size ? bulkButtons : html`<span class="help">${help}</span>`}
  </div>`;
}

/** @param {LibraryStore} store */
function renderEmptyBinBar(store) {
  const { isConfirmingEmptyBin } = store;
  const itemCountText = formatCount(store.overview?.counts.bin ?? 0, "item");
  function emptyBin() {
    store.update({ isConfirmingEmptyBin: false });
    store.runAction(store.library.emptyBin(), "Emptied the bin.");
  }
  return html`<div class="bar">
    <span aria-live="polite">
      ${isConfirmingEmptyBin ? `Delete ${itemCountText} permanently? This cannot be undone.` : "Items in the bin count towards the size limit until it is emptied."}
    </span>
    <button class="small danger" ?hidden=${!isConfirmingEmptyBin} @click=${emptyBin}>Delete permanently</button>
    <button class="small" @click=${() => store.update({ isConfirmingEmptyBin: !isConfirmingEmptyBin })}>
      ${isConfirmingEmptyBin ? "Cancel" : "Empty the bin"}
    </button>
  </div>`;
}

/** @param {LibraryStore} store @param {number} totalCount */
function renderPagination(store, totalCount) {
  const { page } = store;
  const endIndex = Math.min((page + 1) * PAGE_SIZE, totalCount);
  const [firstLabel, lastLabel, totalLabel] = [page * PAGE_SIZE + 1, endIndex, totalCount].map(
    (value) => value.toLocaleString("en"),
  );
  return html`<nav class="bar pager" aria-label="Pages" data-repeats>
    <span class="muted" aria-live="polite">${firstLabel}–${lastLabel} of ${totalLabel}</span>
    <button class="small" ?disabled=${!page} @click=${() => store.navigateWith({ page: page - 1 })}>Newer</button>
    <button class="small" ?disabled=${endIndex === totalCount} @click=${() => store.navigateWith({ page: page + 1 })}>Older</button>
  </nav>`;
}
