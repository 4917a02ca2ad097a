// The Code view's drafts in localStorage. A write never replaces content that its tab has not read.
import { generateKey } from "../../storage/indexed-db-store.js";
import { getWebStorage } from "../../storage/web-storage.js";

/** @typedef {{text: string, name: string, game: string, settings: string}} CodeInputs */
/**
 * @typedef {object} DraftMetadata
 * @property {string} [exercise] The id of the draft's exercise.
 * @property {string} [origin] The source of third-party code, such as "a link".
 * @property {string} [label] The text that identifies the draft in the list.
 * @property {number} [created] The creation time in milliseconds since the Unix epoch.
 */
/** @typedef {CodeInputs & DraftMetadata} Draft */

const STORAGE_PREFIX = "skyline-code-";

/** @param {string} key */
const readDraftJson = (key) => getWebStorage("localStorage")?.getItem(STORAGE_PREFIX + key) ?? null;

/** @param {string | null} draftJson @returns {Draft | undefined} */
function parseDraft(draftJson) {
  try {
    const draft = JSON.parse(draftJson ?? "");
    const requiredValues = [draft.text, draft.name, draft.game, draft.settings];
    return requiredValues.every((value) => typeof value === "string") ? draft : undefined;
  } catch {
    return undefined;
  }
}

/** Returns every valid draft with its key, oldest first. */
export function listDrafts() {
  return Object.keys(getWebStorage("localStorage") ?? {})
    .filter((storageKey) => storageKey.startsWith(STORAGE_PREFIX))
    .map((storageKey) => storageKey.slice(STORAGE_PREFIX.length))
    .flatMap((key) => {
      const draft = parseDraft(readDraftJson(key));
      return draft ? [{ ...draft, key }] : [];
    })
    .sort((a, b) => (a.created ?? 0) - (b.created ?? 0));
}

/** Wraps one storage entry and caches the content that this tab last read or wrote. */
export class DraftEntry {
  #cachedJson;

  /** @param {string} key The default is a new unique key. */
  constructor(key = `copy-${generateKey()}`) {
    this.key = key;
    this.#cachedJson = readDraftJson(key);
  }

  get draft() {
    return parseDraft(this.#cachedJson);
  }

  /** Whether another tab has written the entry since this tab last accessed it. */
  get isStale() {
    const storedJson = readDraftJson(this.key);
    return storedJson !== null && storedJson !== this.#cachedJson;
  }

  /** Returns whether the browser stored `draft`. @param {Draft} draft */
  writeDraft(draft) {
    try {
      const draftJson = JSON.stringify(draft);
      localStorage.setItem(STORAGE_PREFIX + this.key, draftJson);
      this.#cachedJson = draftJson;
      return true;
    } catch {
      return false;
    }
  }

  deleteDraft() {
    getWebStorage("localStorage")?.removeItem(STORAGE_PREFIX + this.key);
  }
}
