// Selects a lesson, a generated level or a library level. See lab/apps/worker/choices.py for names.
import { html, nothing } from "lit-html";
import { live } from "lit-html/directives/live.js";
import { getLevelParams } from "./selection.js";

/** @import {LoadedLevel} from "./selection.js" */
/** @import {InputEvent} from "./forms.js" */
/** @typedef {Record<string, string>} Params */

const SPLIT_LABELS = {
  "held-out": "Generated, held-out (test) split",
  validation: "Generated, validation split",
  training: "Generated, training split",
  practice: "Generated, as in Play",
};
/** Other splits are listed only when the URL selects them. */
const MENU_SPLITS = ["held-out", "training"];
const RANDOM_SEED_RANGE = 1_000_000;
const MAX_SEED = 10 ** 15 - 1;

/**
 * Merges `changes` into the URL's `params`. The keys `level` and `own` replace each other.
 * @param {Params} params @param {Params} changes
 */
export function mergeLevelParams(params, changes) {
  const { own: _own, level: _level, ...otherParams } = params;
  return { ...(changes.level || changes.own ? otherParams : params), ...changes };
}

/** Returns the URL parameters of a held-out level with a random seed. */
export const getRandomLevelParams = () => ({
  level: `held-out-${Math.floor(Math.random() * RANDOM_SEED_RANGE)}`,
});

/** Returns [split, seed] for a generated level, or undefined. @param {Params} params */
export const parseGeneratedLevel = (params) =>
  params.own
    ? undefined
    : /^(held-out|validation|training|practice)-(\d+)$/
        .exec(getLevelParams(params).level)
        ?.slice(1);

/**
 * @param {string} label
 * @param {string[][]} options each a value and its text
 * @param {string} selectedValue
 * @param {(value: string) => void} onSelect
 */
export const renderSelectField = (label, options, selectedValue, onSelect) => html`<label>${label}
  <select aria-label=${label} @change=${(/** @type {InputEvent} */ { target }) => onSelect(target.value)}>
    ${options.map(([value, text]) => html`<option value=${value} .selected=${live(value === selectedValue)}>${text}</option>`)}
  </select></label>`;

/**
 * Renders a number input that reverts to `value` if the entry is empty or out of range.
 * @param {string} label @param {string} value @param {number} max @param {number} step
 * @param {(value: string) => void} onChange
 */
function renderNumberField(label, value, max, step, onChange) {
  function handleChange(/** @type {InputEvent} */ { target }) {
    const enteredValue = target.valueAsNumber;
    if (enteredValue >= 0 && enteredValue <= max && (step < 1 || Number.isInteger(enteredValue)))
      onChange(`${enteredValue}`);
    else target.value = value;
  }
  return html`<label>${label}
    <input type="number" min="0" max=${max} step=${step} .value=${value} @change=${handleChange}></label>`;
}

/**
 * Renders the level generator's difficulty field, and its style field if the game has styles.
 * @param {LoadedLevel} level
 * @param {Params} params
 * @param {(change: Params) => void} onChange
 */
export function renderGeneratorFields({ styles, ...level }, params, onChange) {
  const { difficulty = `${level.difficulty}`, style = level.style } = params;
  const styleOptions = styles.map((name) => [name, name]);
  return html`
    ${renderNumberField("Difficulty", difficulty, 1, 0.1, (difficulty) => onChange({ difficulty }))}
    ${styles.length ? renderSelectField("Style", styleOptions, style, (style) => onChange({ style })) : nothing}`;
}

/**
 * Renders the level menu, the New level button and, for a generated level, its settings.
 * @param {LoadedLevel} level
 * @param {Params} params
 * @param {(change: Params) => void} onChange
 */
export function renderLevelPicker(level, params, onChange) {
  const { own } = params;
  const libraryLabelsById = new Map(
    level.libraryLevels.map(({ id, name }) => [id, `Library: ${name}`]),
  );
  if (own && !libraryLabelsById.has(own)) libraryLabelsById.set(own, "A level from the library");
  const [split, seed = "0"] = parseGeneratedLevel(params) ?? [];
  const levelOptions = [
    ...Object.entries(SPLIT_LABELS).filter(
      ([name]) => name === split || MENU_SPLITS.includes(name),
    ),
    ...level.lessons.map(([name, title]) => [name, `${name}: ${title}`]),
    ...libraryLabelsById,
  ];
  const selectLevel = (/** @type {string} */ name) =>
    onChange(
      libraryLabelsById.has(name)
        ? { own: name }
        : { level: name in SPLIT_LABELS ? `${name}-${seed}` : name },
    );
  const generatorFields = html`
    ${renderNumberField("Seed", seed, MAX_SEED, 1, (seed) => onChange({ level: `${split}-${seed}` }))}
    ${renderGeneratorFields(level, params, onChange)}`;
  return html`
    ${renderSelectField("Level", levelOptions, own || (split ?? params.level), selectLevel)}
    ${split ? generatorFields : nothing}
    <button data-repeats @click=${() => onChange(getRandomLevelParams())}>New level</button>`;
}
