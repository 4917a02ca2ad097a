import { html, nothing } from "lit-html";
import { GAMES } from "../../app/games.js";
import { formatCount } from "../../components/formatting.js";
import { renderFileButton } from "../../components/forms.js";
import { chooseModel, getModelGameOrTask } from "../../components/selection.js";
import { loadLevel } from "../../storage/levels.js";
import { loadModel } from "../../storage/models.js";
import { DemoList } from "./demo-list.js";

/** @import {Form, MethodInfo, LevelText} from "../../runtime/messages.js" */

/** More demos than this would make the URL too long for servers. */
const MAX_DEMOS_IN_URL = 100;

/** @param {string | null} idsText */
const parseIds = (idsText) => [...new Set(idsText?.split(",").filter(Boolean))];

/** Holds the next run's inputs from the library: demos, a parent model and levels. */
export class RunInputs {
  /** @type {import("../../storage/models.js").Model | undefined} */
  parentModel;
  /** @type {LevelText[]} */
  levels = [];
  #parentRef = "";
  /** @type {string[]} */
  #levelIds = [];
  #context;
  #onChange;

  /**
   * @param {import("../../app/types.js").AppContext} context
   * @param {() => void} onChange
   * @param {() => void} requestRender
   */
  constructor(context, onChange, requestRender) {
    this.#context = context;
    this.#onChange = onChange;
    this.demos = new DemoList(context, onChange, requestRender);
  }

  /**
   * Reads the demo ids, parent model reference and level ids from `params`.
   * @param {URLSearchParams} params
   */
  readParams(params) {
    this.demos.selectedIds = new Set(parseIds(params.get("demos")));
    this.#parentRef = params.get("init") ?? "";
    this.#levelIds = parseIds(params.get("own"));
    this.parentModel = undefined;
    this.levels = [];
  }

  /**
   * Writes the demo ids, parent model reference and level ids to `params`.
   * @param {URLSearchParams} params
   */
  writeParams(params) {
    const { selectedIds } = this.demos;
    if (this.#parentRef) params.set("init", this.#parentRef);
    if (this.#levelIds.length) params.set("own", this.#levelIds.join());
    if (selectedIds.size && selectedIds.size <= MAX_DEMOS_IN_URL)
      params.set("demos", [...selectedIds].join());
  }

  /** Fetches the selected parent model and levels unless they are already loaded. */
  async loadMissing() {
    const [{ library }, parentRef, levelIds] = [this.#context, this.#parentRef, this.#levelIds];
    await this.demos.deselectDeleted();
    if (parentRef && !this.parentModel) {
      const parentModel = await loadModel(library, parentRef);
      if (parentRef === this.#parentRef) this.parentModel = parentModel;
    }
    if (this.levels.length === levelIds.length) return;
    const levels = await Promise.all(levelIds.map((id) => loadLevel(library, id)));
    if (levelIds === this.#levelIds) this.levels = levels;
  }

  /**
   * Renders one line for each kind of input, with a button that removes it.
   * @param {MethodInfo} method
   */
  renderSummary({ title, demos: demoMode, parent_kinds }) {
    const { selectedIds } = this.demos;
    const demoCountText = formatCount(selectedIds.size, "demo");
    const parentName = this.parentModel?.name ?? "a model";
    const levelNames = this.levels.map(({ name }) => name).join(", ") || "your own levels";
    const demoDescriptions = {
      "start states": `Some episodes start from states in ${demoCountText}, without cloning.`,
      "cloned first": `The run first clones ${demoCountText}.`,
      "its own way": `The run also learns from ${demoCountText}.`,
      refused: `${title} cannot learn from demos, so it ignores the ${demoCountText}.`,
    };
    const parentDescription = parent_kinds.length
      ? `The run starts from ${parentName}.`
      : `${title} starts from scratch, without ${parentName}.`;
    /** @param {string} description @param {() => void} onRemove */
    const renderSummaryLine = (description, onRemove) =>
      html`<p class="help">${description} <button class="small" @click=${onRemove}>Remove</button></p>`;
    return html`
      ${this.#parentRef ? renderSummaryLine(parentDescription, () => this.#setParent()) : nothing}
      ${selectedIds.size ? renderSummaryLine(demoDescriptions[demoMode], this.demos.clearSelection) : nothing}
      ${this.#levelIds.length ? renderSummaryLine(`The run also trains on ${levelNames}.`, this.#removeLevels) : nothing}`;
  }

  /**
   * Renders the panels that select demos, a parent model or a checkpoint.
   * @param {Form} form @param {(file: File) => void} openCheckpoint
   */
  renderPanel(form, openCheckpoint) {
    const acceptsParent = form.method.parent_kinds.length > 0;
    const parentPicker = html`
      <p class="muted">The new run starts from the model's weights, with a new critic and optimiser. If you set another architecture under All settings, the network is grown to match.</p>
      <div class="row">
        <button @click=${() => this.#promptForParent(form)}>Choose a model…</button>
        <bdi>${this.parentModel?.name}</bdi>
      </div>`;
    return html`
      ${form.method.demos === "refused" || !Object.hasOwn(GAMES, form.game) ? nothing : this.demos.renderList(form.game)}
      <details class="panel">
        <summary>Start from ${acceptsParent ? "a model or " : ""}a checkpoint</summary>
        <div class="stack">
          ${acceptsParent ? parentPicker : nothing}
          <p class="muted">A checkpoint resumes its run exactly where it stopped.</p>
          <p>${renderFileButton("Open a checkpoint…", ([file]) => openCheckpoint(file))}</p>
        </div>
      </details>`;
  }

  /** @param {Form} form */
  async #promptForParent({ game, method }) {
    const model = await chooseModel(
      this.#context,
      game,
      "Start from a model",
      method.parent_kinds,
      getModelGameOrTask,
    );
    if (model) this.#setParent(model);
  }

  /** @param {RunInputs["parentModel"]} [model] */
  #setParent(model) {
    this.#parentRef = model?.ref ?? "";
    this.parentModel = model;
    this.#onChange();
  }

  #removeLevels = () => {
    [this.#levelIds, this.levels] = [[], []];
    this.#onChange();
  };
}
