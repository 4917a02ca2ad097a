// The library backend of a static site. IndexedDB stores it, and Python applies the server's rules.
import { ERROR_STATUS_CODES } from "../runtime/constants.js";
import { IndexedDbStore } from "./indexed-db-store.js";
import { HTTP_STATUS, LibraryError } from "./types.js";

/** @import {Args, Call, ItemMetadata, ItemChange, Result, StoredItem} from "../runtime/messages.js" */
/** @import {Bytes, ItemKind, LibraryBackend} from "./types.js" */

/** Statuses by Python error class. Other errors, such as a worker crash, count as temporary. */
const STATUS_BY_ERROR_NAME = new Map(
  Object.entries({ ...ERROR_STATUS_CODES, LabError: HTTP_STATUS.invalid }),
);

/** @type {IndexedDbStore<StoredItem>} */
const itemStore = new IndexedDbStore("library-items");
/** @type {IndexedDbStore<Uint8Array>} a separate store, so that listing items reads no files */
const fileStore = new IndexedDbStore("library-files");

/** @param {{kind: ItemKind, id: string}} item */
const getItemKey = ({ kind, id }) => `${kind}/${id}`;
/**
 * Loads one item as a list, which is empty if the item does not exist.
 * @param {ItemKind} kind @param {string} id
 */
const loadItemAsList = (kind, id) =>
  itemStore.get(getItemKey({ kind, id })).then((storedItem) => (storedItem ? [storedItem] : []));

/**
 * Returns a library backend that stores its items and files in IndexedDB.
 * @param {import("../app/types.js").Workers} workers
 * @param {Record<string, ItemMetadata>} shippedMetadata the metadata of the site's models, by name
 * @returns {LibraryBackend}
 */
export function createBrowserBackend(workers, shippedMetadata) {
  const [callPython, callWithNumpy] = [
    createCaller(workers.getAnyWorker),
    createCaller(workers.getEvaluationWorker),
  ];
  /** @type {LibraryBackend["getItem"]} */
  const getItem = async (kind, id) =>
    callPython("library.get_item", await loadItemAsList(kind, id), kind, id);
  /** @type {LibraryBackend["getFile"]} */
  const getFile = async (kind, id) =>
    /** @type {Bytes} */ (await fileStore.get(getItemKey(await getItem(kind, id))));
  /** @type {(kind: ItemKind, id: string, isDeleted: boolean) => Promise<void>} */
  const setDeleted = (kind, id, isDeleted) =>
    commitChange((storedItems) =>
      callPython("library.set_deleted", storedItems, kind, id, isDeleted),
    );

  return {
    getItem,
    getFile,
    getOverview: async () => ({
      ...(await callPython("library.get_overview", await itemStore.values())),
      isInBrowser: true,
    }),
    setNickname: () =>
      Promise.reject(
        new LibraryError("A library in the browser has no guests.", HTTP_STATUS.forbidden),
      ),
    listItems: async (collection, query = {}) =>
      callPython("library.query_page", await itemStore.values(), collection, query),
    getItemState: async (kind, id) =>
      callPython("library.get_state", await loadItemAsList(kind, id), kind, id),
    getLevelText: async (id) =>
      callPython(
        "library.get_level_text",
        await loadItemAsList("levels", id),
        id,
        await getFile("levels", id),
      ),
    async addItem(kind, bytes, name = "", isAutomatic = false) {
      /** @type {Result<"library.add_item">[]} */
      const responses = [];
      await commitChange(async (storedItems) => {
        responses[0] = await callWithNumpy(
          "library.add_item",
          storedItems,
          kind,
          bytes,
          name,
          isAutomatic,
        );
        return responses[0][0];
      }, bytes);
      return responses[0][1];
    },
    renameItem: (kind, id, name) =>
      commitChange((storedItems) => callPython("library.rename_item", storedItems, kind, id, name)),
    deleteItem: (kind, id) => setDeleted(kind, id, true),
    restoreItem: (kind, id) => setDeleted(kind, id, false),
    emptyBin: () => commitChange((storedItems) => callPython("library.empty_bin", storedItems)),
    async getActor(source, format = "safetensors") {
      const { from, id } = source;
      const bytes = await (from === "shipped"
        ? fetchShippedModel(shippedMetadata, id)
        : getFile(from, id));
      if (from !== "runs" && format === "safetensors") return bytes;
      return callWithNumpy(
        "library.export_actor",
        bytes,
        from === "runs" ? source.which : null,
        format,
      );
    },
    getShippedMetadata: async () => shippedMetadata,
  };
}

/** @param {import("../app/types.js").Workers["getAnyWorker"]} getWorker */
function createCaller(getWorker) {
  /** @template {Call} Name @param {Name} name @param {Args<Name>} args */
  return (name, ...args) =>
    getWorker()
      .then((worker) => worker.call(name, ...args))
      .catch((error) => {
        throw new LibraryError(
          error.message,
          STATUS_BY_ERROR_NAME.get(error.name) ?? HTTP_STATUS.unavailable,
        );
      });
}

let changeQueue = Promise.resolve();

/**
 * Stores the changes that Python computes. Commits are serialised, and one that conflicts with
 * another tab's write is recomputed.
 * @param {(storedItems: StoredItem[]) => Promise<ItemChange[]>} computeChanges
 * @param {Uint8Array} [bytes] of the file being added
 */
function commitChange(computeChanges, bytes = new Uint8Array()) {
  /** @returns {Promise<void>} */
  async function tryCommit() {
    const storedItems = await itemStore.values();
    const originalJsonByKey = new Map(
      storedItems.map((stored) => [getItemKey(stored.item), JSON.stringify(stored)]),
    );
    const changes = (await computeChanges(storedItems)).map((change) => ({
      ...change,
      key: getItemKey(change.stored.item),
    }));
    // Write a file before its item and delete it after, so a crash never leaves an item without a
    // file.
    for (const { key, file } of changes) if (file === "put") await fileStore.put(key, bytes);
    const isStored = await itemStore.runTransaction(async (store) => {
      for (const { key } of changes) {
        if (JSON.stringify(await store.get(key)) !== originalJsonByKey.get(key)) return false;
      }
      await Promise.all(changes.map(({ key, stored }) => store.put(stored, key)));
      return true;
    });
    if (!isStored) return tryCommit();
    for (const { key, file } of changes) if (file === "delete") await fileStore.delete(key);
  }
  changeQueue = changeQueue.then(tryCommit, tryCommit);
  return changeQueue;
}

/** @param {object} shippedMetadata @param {string} name may come from the page's URL */
async function fetchShippedModel(shippedMetadata, name) {
  if (!Object.hasOwn(shippedMetadata, name))
    throw new LibraryError("There is no shipped model with that name.", HTTP_STATUS.notFound);
  let cause = "Check your connection.";
  try {
    const response = await fetch(`models/${encodeURIComponent(name)}.safetensors`);
    if (response.ok) return new Uint8Array(await response.arrayBuffer());
    cause = `The site responded with status ${response.status}.`;
  } catch {}
  throw new LibraryError(
    `The model ${name} could not be downloaded. ${cause}`,
    HTTP_STATUS.unavailable,
  );
}
