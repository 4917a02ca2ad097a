// Renders the founding experiment's table and figure, which Python has formatted.
import { html } from "lit-html";
import { downloadFile } from "../../components/download.js";
import { renderTable } from "../../components/table.js";

const HEADING = "The founding experiment";

/** @param {import("../../runtime/messages.js").ProtocolResults} results */
export function renderProtocolResults({ answer, columns, rows, notes, files }) {
  /** @type {import("../../components/table.js").Columns<string[]>} */
  const cellRenderers = Object.fromEntries(
    columns.map((heading, index) => [heading, (/** @type {string[]} */ row) => row[index]]),
  );
  const downloadButtons = Object.entries(files).map(
    ([name, content]) =>
      html`<button @click=${() => downloadFile(name, content)}>Download ${name}</button>`,
  );
  return html`<section class="panel stack protocol-results" aria-label=${HEADING}>
    <h2>${HEADING}</h2>
    <p>${answer}</p>
    ${renderTable("Results by method", cellRenderers, rows)}
    ${notes.map((note) => html`<p class="help">${note}</p>`)}
    <img alt="Clear rates on held-out levels. The table has the values."
      src="data:image/svg+xml,${encodeURIComponent(files["figure.svg"])}">
    <div class="row">${downloadButtons}</div>
  </section>`;
}
