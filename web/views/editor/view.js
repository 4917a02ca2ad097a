// The Editor view edits a level, and analyses it with a model and the solver after each change.
import { html, nothing, render } from "lit-html";
import { getErrorMessage } from "../../components/formatting.js";
import { renderError } from "../../components/forms.js";
import { chooseModel } from "../../components/selection.js";
import { openModelFile } from "../../storage/models.js";
import { renderAnalysis } from "./analysis-panel.js";
import { PAN_BRUSH } from "./canvas.js";
import { renderLevelPanel, renderStartPanel, renderToolbar } from "./controls.js";
import { TILES } from "./grid.js";
import { EditorStore, GAME } from "./store.js";

const BRUSH_KEYS = [PAN_BRUSH, ...TILES.map(({ tile }) => tile)];

/** @type {import("../../app/types.js").Route["mount"]} */
export function mountEditorView(element, context) {
  /** @type {EditorStore | undefined} */
  let store;
  /**
   * The URL parameters of the current visit.
   * @type {URLSearchParams | undefined}
   */
  let requestedParams;
  let errorMessage = "";

  /** @type {import("./store.js").ActionRunner} */
  async function runAction(action) {
    errorMessage = "";
    try {
      await action();
    } catch (error) {
      errorMessage = getErrorMessage(error);
    }
    renderView();
    if (errorMessage) element.querySelector("[role=alert]")?.scrollIntoView({ block: "nearest" });
  }

  const openModelPicker = () =>
    runAction(async () => {
      const model = await chooseModel(context, GAME);
      if (model) await store?.setModel(model);
    });

  /** @param {EditorStore} store */
  const renderEditor = (store) => html`
    ${renderToolbar(store)}
    <div class="workbench">
      <div class="stack">
        ${store.canvas.element}
        <p class="row help hints">
          ${store.canvas.cursorLabel}
          <span class="keys"><kbd>Arrows</kbd> move, <kbd>Space</kbd> paints, <kbd>Delete</kbd> erases,
            <kbd>1</kbd> to <kbd>9</kbd> choose a tile, <kbd>Ctrl</kbd> <kbd>Z</kbd> undoes</span>
        </p>
      </div>
      <div class="stack">${renderError(errorMessage || store.analysis.error)}${renderAnalysis(store, openModelPicker)}</div>
    </div>
    <div class="forms">${renderLevelPanel(store)} ${renderStartPanel(store)}</div>`;

  function renderView() {
    const placeholder = html`<div class="screen loading">${errorMessage ? nothing : "Opening the editor…"}</div>
      ${renderError(errorMessage)}`;
    const template = html`
      <p class="lead">Build a level that a model fails. The model's path updates as you paint.</p>
      ${store ? renderEditor(store) : placeholder}`;
    render(template, element);
    store?.canvas.requestDraw();
  }

  element.onkeydown = (event) => {
    const isTyping = /** @type {Element} */ (event.target).matches("input:not([type]), select");
    if (!store || isTyping || event.altKey) return;
    const [key, hasCommandModifier] = [event.key.toLowerCase(), event.ctrlKey || event.metaKey];
    const digit = /^Digit(\d)$/.exec(event.code)?.[1];
    if (hasCommandModifier && (key === "y" || (key === "z" && event.shiftKey))) store.draft.redo();
    else if (hasCommandModifier && key === "z") store.draft.undo();
    else if (!hasCommandModifier && digit) store.canvas.brush = BRUSH_KEYS[Number(digit)];
    else return;
    event.preventDefault();
    renderView();
  };

  return {
    onShow(params) {
      requestedParams = params;
      renderView();
      runAction(async () => {
        const setup =
          store?.setup ??
          (await (await context.workers.getEvaluationWorker()).call("editor.get_setup"));
        store ??= new EditorStore(context, setup, renderView, runAction);
        if (requestedParams === params) await store.loadFromParams(params);
      });
    },
    onHide() {
      requestedParams = undefined;
      store?.stopTasks();
    },
    dropTarget: {
      hint: "Drop a level to edit it, or a model to play it",
      handlers: {
        level: ([file]) => runAction(() => store?.importFile(file)),
        model: ([file]) => runAction(async () => store?.setModel(await openModelFile(file))),
      },
    },
  };
}
