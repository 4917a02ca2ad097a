// Result tables and their shared cell renderers.
import { html } from "lit-html";
import { formatPercent } from "./formatting.js";

/** @import {Standing, SuiteResult} from "../runtime/messages.js" */
/** @template Row @typedef {Record<string, (row: Row) => unknown>} Columns each column's heading and its cell */

/**
 * Renders the clear count out of the episode count, as a meter and as text.
 * @param {Pick<SuiteResult, "clears" | "episodes">} row
 */
export const renderClearsCell = ({ clears, episodes }) =>
  html`<meter aria-hidden="true" max=${episodes} value=${clears}></meter>${clears} of ${episodes}`;

/**
 * Formats a row's confidence interval as two percentages.
 * @param {SuiteResult | Standing} row
 */
export const renderIntervalCell = ({ interval }) => interval.map(formatPercent).join(" to ");

/**
 * Renders a scrollable table with one column per entry of `columns`.
 * @template Row
 * @param {string} label
 * @param {Columns<Row>} columns
 * @param {Row[]} rows
 */
export const renderTable = (label, columns, rows) => html`
  <div class="scrolls results" tabindex="0" role="group" aria-label=${label}>
    <table>
      <thead><tr>${Object.keys(columns).map((heading) => html`<th scope="col">${heading}</th>`)}</tr></thead>
      <tbody>
        ${rows.map((row) => html`<tr>${Object.values(columns).map((renderCell) => html`<td>${renderCell(row)}</td>`)}</tr>`)}
      </tbody>
    </table>
  </div>`;
