// Stores the current teaching session of each game in the browser. Its demos are in the library.
import { getWebStorage } from "../../storage/web-storage.js";

/**
 * @typedef {object} SessionRecord
 * @property {number} id a random number, which is also the default seed
 * @property {string} game
 * @property {Record<string, string>} settings overrides of `TeachingSettings`
 * @property {string} parentRef the initial actor, or "" for random weights
 * @property {string[]} demoIds the initial demos, and those that the session has recorded
 * @property {boolean} isOpening whether the session begins with whole demos
 * @property {boolean} isPooled whether it also learns from every correction in the library
 * @property {import("../../runtime/messages.js").Curve} curve minutes of play, and clear rates
 */

const getStorageKey = (/** @type {string} */ game) => `skyline-lab-teaching-${game}`;

/** @param {string} game @returns {SessionRecord | undefined} */
export function loadRecord(game) {
  const json = getWebStorage("localStorage")?.getItem(getStorageKey(game));
  return json ? JSON.parse(json) : undefined;
}

/** Stores `record`, with any demos that another tab has added to the same session. */
export function saveRecord(/** @type {SessionRecord} */ record) {
  const storedRecord = loadRecord(record.game);
  const storedIds = storedRecord?.id === record.id ? storedRecord.demoIds : [];
  record.demoIds = [...new Set([...storedIds, ...record.demoIds])];
  getWebStorage("localStorage")?.setItem(getStorageKey(record.game), JSON.stringify(record));
}
