// Renders the Editor's toolbar and the panels that open and save a level.
import { html, nothing } from "lit-html";
import { formatTitle } from "../../components/formatting.js";
import { createSubmitHandler, renderFileButton } from "../../components/forms.js";
import { MAX_NAME_LENGTH } from "../../runtime/constants.js";
import { PAN_BRUSH } from "./canvas.js";
import { DEFAULT_DISTRICT_INDEX } from "./store.js";

/** @import {InputEvent} from "../../components/forms.js" */
/** @import {EditorStore} from "./store.js" */

/**
 * Renders the brush, undo, redo and zoom controls.
 * @param {EditorStore} store
 */
export function renderToolbar({ canvas, brushes, draft, runAction }) {
  /** @param {string} tile @param {string} name @param {unknown} icon @param {number} shortcutDigit */
  const renderBrush = (
    tile,
    name,
    icon,
    shortcutDigit,
  ) => html`<label class="brush" title="${name} (key ${shortcutDigit})">
    <input class="visually-hidden" type="radio" name="brush" .checked=${canvas.brush === tile}
      @change=${() => runAction(() => Object.assign(canvas, { brush: tile }))}>
    ${icon}${name}
  </label>`;
  const panIcon = html`<svg viewBox="0 0 24 24" aria-hidden="true">
    <path d="M12 3v18M3 12h18M9 6l3-3 3 3M9 18l3 3 3-3M6 9l-3 3 3 3M18 9l3 3-3 3" /></svg>`;
  const handleZoomInput = (/** @type {InputEvent} */ { target }) =>
    runAction(() => Object.assign(canvas, { zoom: target.valueAsNumber }));
  return html`<div class="toolbar" data-repeats>
    <fieldset class="brushes" aria-label="Brush">
      ${brushes.map(({ tile, name, icon }, index) => renderBrush(tile, name, icon, index + 1))}
      ${renderBrush(PAN_BRUSH, "Scroll", panIcon, 0)}
    </fieldset>
    <div class="row">
      <button aria-disabled=${!draft.undoStack.length} @click=${draft.undo}>Undo</button>
      <button aria-disabled=${!draft.redoStack.length} @click=${draft.redo}>Redo</button>
      <label class="row help">Zoom
        <input type="range" min="8" max="44" step="2" .value=${String(canvas.zoom)} @input=${handleZoomInput}>
      </label>
    </div>
  </div>`;
}

/**
 * Renders the forms that open a district, import a file or generate a level.
 * @param {EditorStore} store
 */
export function renderStartPanel(store) {
  const { setup, draft, runAction } = store;
  const { districts, styles } = setup;
  const handleOpen = createSubmitHandler(({ district: districtIndex }) =>
    runAction(() => draft.replaceRows(districts[+districtIndex].rows)),
  );
  const handleGenerate = createSubmitHandler(({ style, difficulty }) =>
    runAction(() => store.generateLevel(style, +difficulty)),
  );
  return html`<section class="panel stack" aria-label="Start from">
    <h2>Start from</h2>
    <form class="line" @submit=${handleOpen}>
      <label class="field help">A district
        <select name="district">
          ${districts.map(({ title }, index) => html`<option value=${index} ?selected=${index === DEFAULT_DISTRICT_INDEX}>${index + 1}. ${title}</option>`)}
        </select>
      </label>
      <button>Open</button>
      ${renderFileButton("Import a file…", ([file]) => runAction(() => store.importFile(file)))}
    </form>
    <form class="line" @submit=${handleGenerate}>
      <label class="field help">A generated level
        <select name="style">${styles.map((name) => html`<option value=${name}>${formatTitle(name)}</option>`)}</select>
      </label>
      <label class="field help">Difficulty
        <input name="difficulty" type="range" min="0" max="1" step="0.1" value="0.5">
      </label>
      <button data-repeats>Generate</button>
    </form>
    <p class="help">A file may be in Skyline's format, the Video Game Level Corpus's or the Mario AI Framework's. Undo brings your level back.</p>
  </section>`;
}

/**
 * Renders the controls that rename, resize, save and export the level.
 * @param {EditorStore} store
 */
export function renderLevelPanel(store) {
  const { draft, runAction, fitsInLink } = store;
  const isInvalid = !!store.visibleAnalysis?.fault;
  const handleResize = createSubmitHandler(({ columns: columnCount, rows: rowCount }) =>
    runAction(() => store.resizeLevel(+columnCount, +rowCount)),
  );
  const handleNameChange = (/** @type {InputEvent} */ { target }) =>
    store.renameLevel(target.value);
  const renderSaveButton = (/** @type {string} */ label, view = "") =>
    html`<button ?disabled=${isInvalid} @click=${() => runAction(() => store.saveLevel(view))}>${label}</button>`;
  return html`<section class="panel stack" aria-label="This level">
    <h2>This level</h2>
    <form class="line" @submit=${handleResize}>
      <label class="field help name">Name <input maxlength=${MAX_NAME_LENGTH} .value=${store.name} @change=${handleNameChange}></label>
      <label class="field help size">Columns
        <input name="columns" inputmode="numeric" .value=${String(draft.rows[0].length)}></label>
      <label class="field help size">Rows
        <input name="rows" inputmode="numeric" .value=${String(draft.rows.length)}></label>
      <button>Resize</button>
    </form>
    <div class="line">
      ${renderSaveButton("Play and record", "play")} ${renderSaveButton("Train on it", "train")} ${renderSaveButton("Save to library")}
      <button @click=${() => store.exportFile()}>Export</button>
    </div>
    <p class="help">Playing or training also saves it to the library.
      ${fitsInLink ? "This page's URL contains the level, so you can share it as a link." : nothing}</p>
    ${fitsInLink ? nothing : html`<p class="error">This level is too large for a link. Save or export it to share it.</p>`}
  </section>`;
}
