// The page's interface to stored items. `LibraryBackend` in types.js lists the methods.
import { Outbox } from "./outbox.js";
import { serverBackend } from "./server-backend.js";

/** @typedef {import("./types.js").Item} Item */
/** @typedef {import("./types.js").ItemKind} ItemKind */
/** @typedef {import("./types.js").LibraryBackend} LibraryBackend */
/**
 * @typedef {object} LibraryExtensions
 * @property {(checkpoint: Uint8Array) => ReturnType<LibraryBackend["addItem"]>} saveRun
 *   replaces the run's stored checkpoint, unless that is another user's, newer or deleted
 * @property {Outbox["saveDemo"]} saveDemo resolves to the `AddResult`, or to null if the demo is queued
 * @property {Outbox["listPending"]} listPendingDemos
 * @property {Outbox["discardDemo"]} discardPendingDemo
 * @property {(listener: (kind?: ItemKind) => void) => () => void} onChange
 *   subscribes to changes in any tab (no `kind` means any kind), and returns an unsubscribe function
 */
/** @typedef {LibraryBackend & LibraryExtensions} Library */

/**
 * Extends `backend` with the demo outbox and with change notifications across tabs.
 * @param {LibraryBackend} backend
 * @returns {Library}
 */
export function openLibrary(backend = serverBackend) {
  /** @type {Set<(kind?: ItemKind) => void>} */
  const listeners = new Set();
  const broadcastChannel = new BroadcastChannel("skyline-lab-library");
  broadcastChannel.onmessage = (event) => notifyListeners(event.data ?? undefined);

  /** @param {ItemKind} [kind] */
  function notifyListeners(kind) {
    for (const listener of listeners) listener(kind);
  }

  /** @param {ItemKind} [kind] */
  function broadcastChange(kind) {
    broadcastChannel.postMessage(kind);
    notifyListeners(kind);
  }

  /** @template T @param {Promise<T>} changePromise @param {ItemKind} [kind] */
  async function broadcastAfter(changePromise, kind) {
    const result = await changePromise;
    broadcastChange(kind);
    return result;
  }

  /** @type {LibraryBackend["addItem"]} */
  const addItem = (kind, ...args) =>
    broadcastAfter(backend.addItem(kind, ...args), kind === "any" ? undefined : kind);
  const outbox = new Outbox(
    (bytes, isRetry) => backend.addItem("demos", bytes, "", isRetry),
    () => broadcastChange("demos"),
  );
  return {
    ...backend,
    setNickname: (nickname) => broadcastAfter(backend.setNickname(nickname)),
    addItem,
    renameItem: (kind, id, name) => broadcastAfter(backend.renameItem(kind, id, name), kind),
    deleteItem: (kind, id) => broadcastAfter(backend.deleteItem(kind, id), kind),
    restoreItem: (kind, id) => broadcastAfter(backend.restoreItem(kind, id), kind),
    emptyBin: () => broadcastAfter(backend.emptyBin()),
    saveRun: (checkpoint) => addItem("runs", checkpoint, "", true),
    saveDemo: outbox.saveDemo,
    listPendingDemos: outbox.listPending,
    discardPendingDemo: outbox.discardDemo,
    onChange(listener) {
      listeners.add(listener);
      return () => listeners.delete(listener);
    },
  };
}
