// Renders the next run's settings: primary fields beside the canvas, and the others collapsed
// below.
import { html, nothing } from "lit-html";
import { getGameTitle } from "../../app/games.js";
import { formatDuration, formatTitle } from "../../components/formatting.js";
import { renderError, renderSettingField } from "../../components/forms.js";

/** @import {Form, FieldSpec} from "../../runtime/messages.js" */
/** @import {RunSetup} from "./setup.js" */

const PRIMARY_FIELDS = ["learner", "game", "recipe", "decisions", "seed"];

/** @param {RunSetup} setup @param {FieldSpec} field @param {Record<string, string>} [titles] */
function renderField(setup, field, titles) {
  const { overrides, validationError } = setup;
  const errorMessage = validationError?.setting === field.name ? validationError.error_message : "";
  const displayedField = titles ? { ...field, titles, help: "" } : field;
  const value = overrides[field.name] ?? field.default;
  return renderSettingField("train", displayedField, value, setup.setOverride, errorMessage);
}

/** @param {RunSetup} setup @param {Form} form */
export function renderPrimaryFields(setup, { fields, learners }) {
  const gameNames = fields.find(({ name }) => name === "game")?.choices ?? [];
  const gameTitleEntries = gameNames.map((name) => [name, getGameTitle(name)]);
  /** @type {Record<string, Record<string, string>>} */
  const titles = { learner: learners, game: Object.fromEntries(gameTitleEntries) };
  const primaryFields = PRIMARY_FIELDS.flatMap((name) =>
    fields.filter((field) => field.name === name),
  );
  return html`<div class="primary-fields">${primaryFields.map((field) => renderField(setup, field, titles[field.name]))}</div>`;
}

/**
 * Renders the fields that are not in `PRIMARY_FIELDS`, by group, in a collapsible panel.
 * @param {RunSetup} setup @param {Form} form
 */
export function renderAdvancedFields(setup, { fields }) {
  const advancedFields = fields.filter(({ name }) => !PRIMARY_FIELDS.includes(name));
  const groupFieldsets = [...new Set(advancedFields.map(({ group }) => group))].map(
    (group) => html`<fieldset>
      <legend>${group}</legend>
      <div class="fields">
        ${advancedFields.filter((field) => field.group === group).map((field) => renderField(setup, field))}
      </div>
    </fieldset>`,
  );
  const overrideCount = advancedFields.filter(({ name }) => name in setup.overrides).length;
  return html`<details class="panel">
    <summary>All settings ${overrideCount ? html`<span class="badge">${overrideCount} set</span>` : nothing}</summary>
    <div class="stack">
      ${groupFieldsets}
      <p><button @click=${setup.resetOverrides}>Reset to defaults</button></p>
    </div>
  </details>`;
}

/** @param {RunSetup} setup */
export function renderTimeEstimate({ estimatedSeconds }) {
  if (estimatedSeconds === undefined) return nothing;
  const estimateText = estimatedSeconds
    ? `On this computer it will take about ${formatDuration(estimatedSeconds)} in Turbo.`
    : "Estimating the training time…";
  return html`<p class="help estimate">${estimateText}</p>`;
}

/**
 * Renders a validation error beside the Train button, with a link to its field if it has one.
 * @param {RunSetup} setup
 */
export function renderValidationError({ validationError, form, resetOverrides }) {
  if (!validationError) return nothing;
  const field = form?.fields.find(({ name }) => name === validationError.setting);
  if (field && PRIMARY_FIELDS.includes(field.name)) return nothing;
  const revealField = () => {
    const control = document.getElementById(`train-${field?.name}`);
    control?.closest("details")?.setAttribute("open", "");
    control?.scrollIntoView({ block: "center" });
    control?.focus();
  };
  return field
    ? html`<p class="error">${validationError.error_message}</p>
        <button class="small" @click=${revealField}>Go to ${formatTitle(field.name)}</button>`
    : html`${renderError(validationError.error_message)}
        <button class="small" ?hidden=${validationError.isRetryable} @click=${resetOverrides}>Reset the settings</button>`;
}
