// Queues demos in IndexedDB until the library has accepted them.
import { generateKey, IndexedDbStore } from "./indexed-db-store.js";
import { LibraryError } from "./types.js";

/** @import {AddResult} from "../runtime/messages.js" */
/**
 * @typedef {object} PendingDemo
 * @property {string} key
 * @property {Uint8Array} bytes
 * @property {string} [reason] why the last attempt failed
 * @property {boolean} [refused] the rejection is permanent, so the demo stays until it is discarded
 */

const RETRY_MS = 3000;

/** A persistent queue that uploads demos, and retries after a temporary failure. */
export class Outbox {
  /** @type {IndexedDbStore<PendingDemo>} */
  #store = new IndexedDbStore("outbox");
  #uploadDemo;
  #onChange;
  #retryTimer = 0;

  /**
   * @param {(bytes: Uint8Array, isRetry: boolean) => Promise<AddResult>} uploadDemo
   * @param {() => void} onChange
   */
  constructor(uploadDemo, onChange) {
    this.#uploadDemo = uploadDemo;
    this.#onChange = onChange;
    this.#flushPending();
  }

  /** Lists the pending demos. The list is empty if browser storage is unavailable. */
  listPending = () => this.#store.values().catch(() => []);

  /** @param {string} key */
  discardDemo = async (key) => {
    await this.#store.delete(key);
    this.#onChange();
  };

  /**
   * Resolves to an `AddResult`, or to null if the demo is queued under `key`. Rejects if the library
   * refuses the demo permanently.
   * @param {Uint8Array} bytes
   */
  saveDemo = async (bytes, key = generateKey()) => {
    try {
      await this.#store.put(key, { key, bytes });
    } catch {
      return this.#uploadDemo(bytes, false);
    }
    return this.#tryUpload({ key, bytes }, false);
  };

  /** @param {PendingDemo} demo @param {boolean} isRetry */
  async #tryUpload(demo, isRetry) {
    try {
      const addResult = await this.#uploadDemo(demo.bytes, isRetry);
      await this.discardDemo(demo.key);
      return addResult;
    } catch (error) {
      if (!(error instanceof LibraryError)) throw error;
      const { message: reason, isTemporary } = error;
      if (demo.reason !== reason) {
        // Another tab may have delivered or discarded it meanwhile.
        await this.#store.runTransaction(async (store) => {
          const updatedDemo = { ...demo, reason, refused: !isTemporary };
          if (await store.getKey(demo.key)) await store.put(updatedDemo, demo.key);
        });
        this.#onChange();
      }
      if (!isTemporary) throw error;
      clearTimeout(this.#retryTimer);
      this.#retryTimer = setTimeout(() => this.#flushPending(), RETRY_MS);
      return null;
    }
  }

  // Two tabs may upload the same demo concurrently. The library deduplicates identical files.
  async #flushPending() {
    for (const demo of await this.listPending()) {
      if (demo.refused) continue;
      const isUnavailable = (await this.#tryUpload(demo, true).catch(() => "refused")) === null;
      if (isUnavailable) return;
    }
  }
}
