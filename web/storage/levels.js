// A level's ref in a URL is a library id, or `file-<key>` for a level that only this tab stores.
import { generateKey } from "./indexed-db-store.js";
import { getWebStorage } from "./web-storage.js";

/** @import {LevelText} from "../runtime/messages.js" */

const TAB_REF_PREFIX = "file-";
const tabStorage = getWebStorage("sessionStorage");
const getStorageKey = (/** @type {string} */ ref) => `skyline-lab/level/${ref}`;
/**
 * The levels as JSON by ref, in case the browser denies access to `sessionStorage`.
 * @type {Map<string, string>}
 */
const tabLevels = new Map();

export const isTabLevel = (/** @type {string} */ ref) => ref.startsWith(TAB_REF_PREFIX);

/**
 * Loads a level from the library or from this tab, in the form that Python accepts.
 * @param {import("./library.js").Library} library
 * @param {string} id
 * @returns {Promise<LevelText>}
 */
export async function loadLevel(library, id) {
  if (isTabLevel(id)) {
    const json = tabLevels.get(id) ?? tabStorage?.getItem(getStorageKey(id));
    if (!json) throw new Error("That level was stored only in another tab. Open it in the Editor.");
    return JSON.parse(json);
  }
  const [{ name }, text] = await Promise.all([
    library.getItem("levels", id),
    library.getLevelText(id),
  ]);
  return { name, text };
}

/**
 * Stores `level` for the lifetime of this tab, and returns its ref for `loadLevel`.
 * @param {LevelText} level
 */
export function storeLevelInTab(level) {
  const [ref, json] = [`${TAB_REF_PREFIX}${generateKey()}`, JSON.stringify(level)];
  tabLevels.set(ref, json);
  tabStorage?.setItem(getStorageKey(ref), json);
  return ref;
}
