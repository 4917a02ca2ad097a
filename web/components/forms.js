// Form controls, including those generated from Python's field specifications.

import { html, nothing } from "lit-html";
import { live } from "lit-html/directives/live.js";
import { MAX_SEARCH_LENGTH } from "../runtime/constants.js";
import { formatPercent, formatTitle } from "./formatting.js";

/**
 * A setting's specification. `titles` maps each choice to its label.
 * @typedef {Pick<import("../runtime/messages.js").FieldSpec, "name" | "kind" | "help" | "choices">
 *   & {label?: string, titles?: Record<string, string>}} Field
 */
/** @typedef {{target: HTMLInputElement}} InputEvent */

/**
 * Renders a setting's labelled control. Values remain strings, which Python parses and validates.
 * @param {string} formId a prefix that makes the element ids unique
 * @param {Field} field
 * @param {unknown} value
 * @param {(name: string, value: string) => void} onChange
 * @param {string} error the validation error message
 */
export function renderSettingField(formId, field, value, onChange, error = "") {
  const id = `${formId}-${field.name}`;
  const handleChange = (/** @type {string} */ text) => onChange(field.name, text);
  return html`<div class="field">
    <label for=${id}>${field.label ?? formatTitle(field.name)}</label>
    ${renderControl(id, field, String(value), handleChange, Boolean(error))}
    <div id="${id}-help">${renderError(error)}<p class="help">${field.help}</p></div>
  </div>`;
}

/**
 * @param {string} id
 * @param {Field} field
 * @param {string} value
 * @param {(value: string) => void} onChange
 * @param {boolean} isInvalid
 */
function renderControl(id, { kind, choices, titles = {} }, value, onChange, isInvalid) {
  const handleInput = (/** @type {InputEvent} */ { target }) => onChange(target.value);
  if (kind === "switch") {
    return html`<input id=${id} type="checkbox" aria-describedby="${id}-help" aria-invalid=${isInvalid}
      .checked=${live(/^(true|1)$/i.test(value))}
      @change=${(/** @type {InputEvent} */ { target }) => onChange(String(target.checked))}>`;
  }
  if (choices.length) {
    const options = [...new Set([...choices, value])].map(
      (choice) => html`<option value=${choice} .selected=${live(choice === value)}>
        ${Object.hasOwn(titles, choice) ? titles[choice] : choice}</option>`,
    );
    return html`<select id=${id} aria-describedby="${id}-help" aria-invalid=${isInvalid}
      @change=${handleInput}>${options}</select>`;
  }
  const inputMode = { integer: "numeric", number: "decimal", text: "text", sizes: "text" }[kind];
  return html`<input id=${id} inputmode=${inputMode} autocomplete="off" aria-describedby="${id}-help"
    aria-invalid=${isInvalid} .value=${value} @input=${handleInput}>`;
}

/**
 * Renders a button that opens the file picker and passes the selected files to `onFiles`.
 * @param {string} label
 * @param {(files: File[]) => void} onFiles
 */
export function renderFileButton(label, onFiles, { multiple = false } = {}) {
  const handleFileChange = (/** @type {InputEvent} */ { target }) => {
    const files = [...(target.files ?? [])];
    target.value = "";
    if (files.length) onFiles(files);
  };
  return html`<label class="button">${label}
    <input class="visually-hidden" type="file" ?multiple=${multiple} @change=${handleFileChange}>
  </label>`;
}

/**
 * Returns a submit listener that calls `action` with the form's values by field name.
 * @param {(values: Record<string, string>, form: HTMLFormElement) => unknown} action
 */
export const createSubmitHandler =
  (action) => (/** @type {SubmitEvent & {target: HTMLFormElement}} */ event) => {
    event.preventDefault();
    const values = Object.fromEntries(new FormData(event.target));
    action(/** @type {Record<string, string>} */ (values), event.target);
  };

/**
 * Renders `message` as an alert, or nothing if it is empty.
 * @param {string} message
 */
export const renderError = (message) =>
  message ? html`<p class="error" role="alert">${message}</p>` : nothing;

/** @param {string} label @param {(query: string) => unknown} onSearch */
export const renderSearchField = (label, onSearch) =>
  html`<input type="search" aria-label=${label} placeholder="Search" maxlength=${MAX_SEARCH_LENGTH}
    @input=${(/** @type {InputEvent} */ { target }) => onSearch(target.value)}>`;

/** @param {number} fraction @param {string} label */
export const renderProgressBar = (fraction, label = `${formatPercent(fraction)} done`) =>
  html`<label class="field help"><progress .value=${fraction}></progress>${label}</label>`;
