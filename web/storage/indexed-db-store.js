import { openDB } from "idb";
import { HTTP_STATUS, LibraryError } from "./types.js";

/** @typedef {import("idb").IDBPObjectStore<unknown, ["items"], "items", "readwrite">} WritableObjectStore */

let hasRequestedPersistence = false;

/**
 * A key-value store in the browser's IndexedDB. A write is on disk when it resolves.
 * @template T
 */
export class IndexedDbStore {
  #name;
  /** @type {Promise<import("idb").IDBPDatabase> | undefined} */
  #databasePromise;

  /** @param {string} name */
  constructor(name) {
    this.#name = `skyline-lab-${name}`;
  }

  /** @type {(key: string) => Promise<T | undefined>} */
  get = (key) => this.#runWithRetry((database) => database.get("items", key));

  /** @type {() => Promise<T[]>} */
  values = () => this.#runWithRetry((database) => database.getAll("items"));

  /** @type {(key: string, value: T) => Promise<unknown>} */
  put = (key, value) => this.runTransaction((store) => store.put(value, key));

  /** @type {(key: string) => Promise<void>} */
  delete = (key) => this.runTransaction((store) => store.delete(key));

  /**
   * Runs `operation` in one transaction, which is atomic with respect to other tabs.
   * @template Result
   * @param {(store: WritableObjectStore) => Promise<Result>} operation
   */
  runTransaction(operation) {
    // Plain HTTP has no `navigator.storage`.
    if (!hasRequestedPersistence) navigator.storage?.persist().catch(() => {});
    hasRequestedPersistence = true;
    return this.#runWithRetry(async (database) => {
      const { store, done } = database.transaction("items", "readwrite", { durability: "strict" });
      const [, result] = await Promise.all([done, (async () => operation(store))()]);
      return result;
    });
  }

  /**
   * Retries once on a new connection, because iOS silently closes a background tab's connections.
   * @template Result
   * @param {(database: import("idb").IDBPDatabase) => Promise<Result>} operation
   */
  async #runWithRetry(operation) {
    this.#databasePromise ??= this.#openDatabase();
    const initialConnection = this.#databasePromise;
    try {
      return await operation(await initialConnection);
    } catch {
      initialConnection.then((database) => database.close(), Boolean);
      if (this.#databasePromise === initialConnection) this.#databasePromise = this.#openDatabase();
    }
    return this.#databasePromise.then(operation).catch((error) => {
      const cause = error.name === "QuotaExceededError" ? "It is full." : error.message;
      throw new LibraryError(
        `This browser's storage cannot be used now. ${cause}`,
        HTTP_STATUS.unavailable,
      );
    });
  }

  async #openDatabase() {
    return openDB(this.#name, 1, { upgrade: (database) => database.createObjectStore("items") });
  }
}

/** Returns a key that is unique across tabs. `crypto.randomUUID` is unavailable over plain HTTP. */
export function generateKey() {
  return `${Date.now()}-${crypto.getRandomValues(new Uint32Array(1))[0]}`;
}
