// Holds the Library view's state and implements its actions.

import { downloadFile } from "../../components/download.js";
import { formatCount, getErrorMessage } from "../../components/formatting.js";
import { MAX_CHECKPOINT_BYTES, MAX_SEARCH_LENGTH } from "../../runtime/constants.js";
import { formatAddResult } from "../../storage/descriptions.js";
import { readFile } from "../../storage/files.js";

/** @import {Item, Overview, Collection} from "../../storage/types.js" */
/** @import {AddResult} from "../../runtime/messages.js" */

export const PAGE_SIZE = 25;
/** @type {Record<Collection, string>} */
export const COLLECTION_LABELS = {
  demos: "Demos",
  models: "Models",
  runs: "Runs",
  levels: "Levels",
  bin: "Bin",
};

/**
 * The action that is offered for several selected items, by collection.
 * @type {Record<string, {verb: string, noun: string, query: string, help: string}>}
 */
export const BULK_ACTIONS = {
  demos: {
    verb: "Train on",
    noun: "demo",
    query: "train&demos",
    help: "Select demos to train an agent on them.",
  },
  runs: {
    verb: "Compare",
    noun: "run",
    query: "compare&runs",
    help: "Select runs to compare them.",
  },
  levels: {
    verb: "Train on",
    noun: "level",
    query: "train&own",
    help: "Select levels to train on them.",
  },
};

export class LibraryStore {
  /** @type {Collection} */
  collection = "demos";
  search = "";
  page = 0;
  /** If set, the list shows only the item with this id. */
  singleItemId = "";
  /** @type {Overview | undefined} */
  overview;
  /** @type {{query: string, collection: Collection, items: Item[], total: number} | undefined} */
  listing;
  /** @type {import("../../storage/outbox.js").PendingDemo[]} */
  pendingDemos = [];
  /** @type {Map<Collection, Set<string>>} */
  #selectedIdsByCollection = new Map();
  renamingId = "";
  /** The id of the item whose download menu is open. */
  downloadMenuId = "";
  isConfirmingEmptyBin = false;
  error = "";
  /** @type {{completedCount: number, count: number, isCancelled: boolean} | undefined} */
  upload;
  /** @type {{text: string, existingItem?: Item}[]} */
  rejectedFiles = [];
  #context;
  #lastRequestId = 0;

  /** @param {import("../../app/types.js").AppContext} context @param {() => void} requestRender */
  constructor(context, requestRender) {
    this.#context = context;
    this.library = context.library;
    this.requestRender = requestRender;
  }

  /** The selected ids in the current collection. */
  get selectedIds() {
    const ids = this.#selectedIdsByCollection.get(this.collection) ?? new Set();
    this.#selectedIdsByCollection.set(this.collection, ids);
    return ids;
  }

  clearSelection() {
    this.selectedIds.clear();
    this.requestRender();
  }

  get isOwner() {
    return this.overview?.role === "owner";
  }

  /**
   * Assigns `changes` to the store and requests a render.
   * @param {Partial<LibraryStore>} changes
   */
  update(changes) {
    Object.assign(this, changes);
    this.requestRender();
  }

  /**
   * Reads the collection, search text and page from `params`, and loads the listing.
   * @param {URLSearchParams} params
   */
  loadFromParams(params) {
    const collection = /** @type {Collection} */ (params.get("in") ?? "");
    const pageIndex = Number(/^[1-9]\d{0,5}$/.exec(params.get("page") ?? "") ?? 1) - 1;
    const search = (params.get("search") ?? "").slice(0, MAX_SEARCH_LENGTH);
    this.update({
      collection: Object.hasOwn(COLLECTION_LABELS, collection) ? collection : "demos",
      search,
      page: pageIndex,
    });
    this.update({ singleItemId: "", renamingId: "", isConfirmingEmptyBin: false });
    this.loadListing();
  }

  /**
   * Applies `changes`, updates the URL and reloads the listing.
   * @param {{collection?: Collection, search?: string, singleItemId?: string, page: number}} changes
   */
  navigateWith(changes) {
    this.update({ singleItemId: "", ...changes });
    const params = new URLSearchParams({ in: this.collection });
    if (this.search) params.set("search", this.search);
    if (this.page) params.set("page", String(this.page + 1));
    this.#context.navigate("library", params, { replace: true });
    this.loadListing();
  }

  /** @param {Item} item */
  showSingleItem({ kind, id }) {
    this.navigateWith({ collection: kind, search: "", page: 0, singleItemId: id });
  }

  /** Fetches the current page. The response to a superseded request is ignored. */
  async loadListing() {
    const requestId = ++this.#lastRequestId;
    const { library, collection, search, page, singleItemId } = this;
    const queryKey = JSON.stringify([collection, search, page, singleItemId]);
    this.update({ pendingDemos: await library.listPendingDemos() });
    try {
      const [overview, itemPage] = await Promise.all([library.getOverview(), this.#queryItems()]);
      if (requestId !== this.#lastRequestId) return;
      const lastPage = Math.max(0, Math.ceil(itemPage.total / PAGE_SIZE) - 1);
      if (page > lastPage || (singleItemId && !itemPage.total))
        this.navigateWith({ page: Math.min(page, lastPage) });
      else
        this.update({ overview, listing: { query: queryKey, collection, ...itemPage }, error: "" });
    } catch (error) {
      const listing = this.listing?.query === queryKey ? this.listing : undefined;
      if (requestId === this.#lastRequestId)
        this.update({ listing, error: getErrorMessage(error) });
    }
  }

  async #queryItems() {
    const { library, collection, search, page, singleItemId } = this;
    if (!singleItemId || collection === "bin") {
      return library.listItems(collection, { search, offset: page * PAGE_SIZE, limit: PAGE_SIZE });
    }
    const isStored = (await library.getItemState(collection, singleItemId)) === "kept";
    const items = isStored ? [await library.getItem(collection, singleItemId)] : [];
    return { items, total: items.length };
  }

  /**
   * Awaits `promise`, notifies the user of the result, and returns whether it succeeded.
   * @param {Promise<unknown>} promise @param {string} [successMessage]
   */
  async runAction(promise, successMessage) {
    try {
      await promise;
      if (successMessage) this.#context.notify(successMessage);
      return true;
    } catch (error) {
      this.#context.notify(getErrorMessage(error));
      return false;
    }
  }

  /** @param {Item[]} items @param {boolean} isSelected */
  setSelected(items, isSelected) {
    for (const { id } of items) this.selectedIds[isSelected ? "add" : "delete"](id);
    this.requestRender();
  }

  /**
   * Moves `item` to the bin, and shows a notification with an Undo action.
   * @param {Item} item
   */
  async deleteItem(item) {
    if (!(await this.runAction(this.library.deleteItem(item.kind, item.id)))) return;
    this.setSelected([item], false);
    const action = { label: "Undo", run: () => this.restoreItem(item) };
    this.#context.notify(`Moved “${item.name}” to the bin.`, { action });
  }

  /** @param {Item} item */
  restoreItem({ kind, id, name }) {
    return this.runAction(this.library.restoreItem(kind, id), `Restored “${name}”.`);
  }

  /** @param {string} name @param {Promise<Uint8Array>} bytesPromise */
  downloadItem(name, bytesPromise) {
    return this.runAction(bytesPromise.then((bytes) => downloadFile(name, bytes)));
  }

  /**
   * Adds `files` to the library in order, and records those that are rejected.
   * @param {File[]} files
   */
  async uploadFiles(files) {
    if (this.upload) return this.#context.notify("Wait for this upload to end, or stop it.");
    const upload = { completedCount: 0, count: files.length, isCancelled: false };
    this.update({ upload, rejectedFiles: [] });
    /** @type {AddResult[]} */
    const addedItems = [];
    for (const file of files) {
      if (upload.isCancelled) break;
      const name = file.name.replace(/(\.checkpoint)?\.(json|safetensors|txt)$/i, "");
      try {
        const bytes = await readFile(file, MAX_CHECKPOINT_BYTES / 2 ** 20);
        const addResult = await this.library.addItem("any", bytes, name);
        if (addResult.outcome === "held" || addResult.outcome === "duplicate") {
          this.rejectedFiles.push({
            text: `${file.name}: ${formatAddResult(addResult)}`,
            existingItem: addResult,
          });
        } else addedItems.push(addResult);
      } catch (error) {
        const errorMessage = getErrorMessage(error);
        this.rejectedFiles.push({
          text: errorMessage.startsWith(file.name) ? errorMessage : `${file.name}: ${errorMessage}`,
        });
      }
      upload.completedCount += 1;
      this.requestRender();
    }
    this.update({ upload: undefined });
    const [firstAdded] = addedItems;
    const isExisting = addedItems.length === 1 && firstAdded.outcome !== "added";
    if (firstAdded) {
      const authorSuffix = firstAdded.author && `, under the name ${firstAdded.author}`;
      const message = `Added ${formatCount(addedItems.length, "file")} to the library${authorSuffix}.`;
      this.#context.notify(isExisting ? formatAddResult(firstAdded) : message);
    }
    // An existing item keeps its position in the list, which may be on another page.
    const itemToShow =
      firstAdded ?? this.rejectedFiles.find(({ existingItem }) => existingItem)?.existingItem;
    if (firstAdded && !isExisting)
      this.navigateWith({ collection: firstAdded.kind, search: "", page: 0 });
    else if (itemToShow) this.showSingleItem(itemToShow);
  }
}
