// Stores each level's fastest unassisted time in seconds, keyed by the level's digest.
import { getWebStorage } from "../../storage/web-storage.js";

const storage = getWebStorage("localStorage");
const STORAGE_PREFIX = "skyline-lab/best-time/";
const getStorageKey = (/** @type {string} */ levelDigest) => STORAGE_PREFIX + levelDigest;

export const hasBestTime = () =>
  Object.keys(storage ?? {}).some((key) => key.startsWith(STORAGE_PREFIX));

/**
 * Returns the level's best time in seconds, or undefined if it has none.
 * @param {string} levelDigest
 */
export function getBestTime(levelDigest) {
  return Number(storage?.getItem(getStorageKey(levelDigest))) || undefined;
}

/**
 * Stores `seconds` if it is a new best time, and returns whether it is.
 * @param {string} levelDigest
 * @param {number} seconds
 */
export function recordTime(levelDigest, seconds) {
  const isBest = seconds < (getBestTime(levelDigest) ?? Number.POSITIVE_INFINITY);
  if (isBest) storage?.setItem(getStorageKey(levelDigest), `${seconds}`);
  return isBest;
}

/** @param {number | undefined} seconds */
export const formatTime = (seconds) => (seconds === undefined ? "–" : `${seconds.toFixed(2)} s`);
