// Formats a library item's metadata for display.

import { formatCompact, formatCount } from "../components/formatting.js";
import { TICKS_PER_SECOND } from "../runtime/constants.js";

/** @import {ItemMetadata, Item, AddResult} from "../runtime/messages.js" */

/** The label of each source of a demo's inputs. */
export const DEMO_SOURCE_LABELS = new Map([
  ["player", "played by a person"],
  ["assisted", "helped by a model"],
  ["model", "played by a model"],
  ["scripted", "found by a script"],
  ["correction", "a correction of an agent"],
]);
const MODEL_KIND_LABELS = new Map([
  ["neat", "an evolved network"],
  ["sequence", "a fixed action sequence"],
  ["script", "a scripted policy"],
]);
const SHIPPED_MODEL_DESCRIPTIONS = new Map([
  ["champion", "The strongest general model, a good first choice"],
  ["robust", "Trained with sticky actions (random action repeats)"],
  ["heuristic", "A scripted baseline"],
  ["hold-right", "A baseline that only runs right"],
  ["random", "A baseline that acts at random"],
  ["trap-jerk", "Memorised one level"],
  ["trap-ppo", "Trained on only one level"],
  ["trap-neat", "Evolved on only one level"],
]);

/** Returns the message for an upload's outcome. @param {AddResult} addResult */
export function formatAddResult({ outcome, name, author }) {
  return {
    added: `Saved “${name}” in the library${author && `, under the name ${author}`}.`,
    updated: `Saved a later checkpoint of “${name}” in the library.`,
    restored: `Restored “${name}” from the bin.`,
    held: `This is already in the library, as “${name}”${author && ` by ${author}`}.`,
    duplicate: `${author || "The owner"} has already added the same file, as “${name}”, so it is not under your name.`,
  }[outcome];
}

/**
 * Returns a one-line summary of a library item's metadata and author.
 * @param {Item} item
 */
export function describeItem({ kind, name, facts: metadata, author }) {
  const describeKind = {
    demos: describeDemo,
    models: describeModel,
    runs: describeRun,
    levels: describeLevel,
  }[kind];
  const levelTitle = metadata.level_title ?? metadata.level;
  return joinParts([
    levelTitle !== name && levelTitle,
    describeGame(metadata),
    ...describeKind(metadata),
    author && `by ${author}`,
  ]);
}

/**
 * Returns a one-line summary of a model that comes with the lab.
 * @param {string} name
 * @param {ItemMetadata} metadata
 */
export const describeShippedModel = (name, metadata) =>
  joinParts([
    SHIPPED_MODEL_DESCRIPTIONS.get(name),
    describeGame(metadata),
    ...describeModel(metadata),
  ]);

/** @param {unknown[]} parts */
const joinParts = (parts) => parts.filter(Boolean).join(" · ");

/** Returns the game's label, or false for the default game. @param {ItemMetadata} metadata */
const describeGame = ({ game }) => game !== "skyline" && `for ${game}`;

/** @param {ItemMetadata} metadata */
function describeLevel({ width, height }) {
  return [`${width} by ${height} tiles`];
}

/** @param {ItemMetadata} metadata */
function describeDemo({ ticks = 0, deaths, source = "" }) {
  const secondsText = (ticks / TICKS_PER_SECOND).toFixed(2);
  const deathLabel = deaths ? formatCount(deaths, "death") : "no deaths";
  return [`${secondsText} s`, deathLabel, source !== "player" && DEMO_SOURCE_LABELS.get(source)];
}

/** @param {ItemMetadata} metadata */
function describeModel({ kind = "", parameters = 0, decisions }) {
  const modelSummary = MODEL_KIND_LABELS.get(kind) ?? `${formatCompact(parameters)} weights`;
  return [modelSummary, decisions && `${formatCompact(decisions)} decisions`];
}

/** @param {ItemMetadata} metadata */
function describeRun({ stage, decisions, budget = 0, best, code, game }) {
  const decisionsText = formatCompact(decisions ?? 0);
  const progressText =
    stage === "finished"
      ? `finished at ${decisionsText} decisions`
      : `${decisionsText} of ${formatCompact(budget)} decisions`;
  const hasClears = best && !game?.startsWith("gym:");
  const clearsText =
    hasClears && `best actor clears ${best.clears} of ${best.episodes} validation levels`;
  return [progressText, clearsText, code && `with ${code}`];
}
