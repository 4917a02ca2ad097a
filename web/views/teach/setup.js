import { html, nothing } from "lit-html";
import { live } from "lit-html/directives/live.js";
import { GAMES, getGameParams } from "../../app/games.js";
import { formatCount } from "../../components/formatting.js";
import { promptForModel } from "../../components/model-picker.js";
import { getModelGame } from "../../components/selection.js";
import { loadModel } from "../../storage/models.js";
import { DemoList } from "../train/demo-list.js";

/** @import {AppContext} from "../../app/types.js" */
/** @import {Model} from "../../storage/models.js" */

/** The URL parameters that describe a new session. */
export const SETUP_PARAMS = ["init", "demos", "pool", "seed", "difficulty", "style"];
const STEPS = [
  ["Show", "Play a level or two, to give the agent demos to imitate."],
  ["Watch it fail", "The agent plays by itself. The lab finds where it fails, and rewinds."],
  ["Take over", "You get the controls for about two seconds, to play past that spot."],
  ["See it learn", "It retrains while you continue, and is then evaluated on unseen levels."],
];

/** Renders the checkbox that pools corrections. @param {(isPooled: boolean) => void} onChange */
export const renderPoolSwitch = (/** @type {boolean} */ isPooled, onChange) => html`
  <label class="play-switch">
    <span>Pool corrections <span class="help">Also learn from all the corrections in this lab's
      library, such as those of your class.</span></span>
    <input type="checkbox" .checked=${live(isPooled)} @change=${() => onChange(!isPooled)}>
  </label>`;

/** The form that chooses what a new session begins with. */
export class SessionSetup {
  game = "";
  /** @type {Model | undefined} */
  #parent;
  #isPooled = false;
  /** @type {Record<string, string>} */
  #settings = {};
  #context;
  #demoList;
  #requestRender;

  /** @param {AppContext} context @param {() => void} requestRender */
  constructor(context, requestRender) {
    this.#context = context;
    this.#requestRender = requestRender;
    this.#demoList = new DemoList(context, requestRender, requestRender);
  }

  /** @param {string} game @param {URLSearchParams} params */
  async readParams(game, params) {
    const { init, demos = "", pool, seed, difficulty, style } = Object.fromEntries(params);
    [this.game, this.#isPooled, this.#parent] = [game, pool === "1", undefined];
    this.#settings = JSON.parse(JSON.stringify({ seed, difficulty, style }));
    this.#demoList.selectedIds = new Set(demos.split(",").filter(Boolean));
    if (init) this.#parent = await loadModel(this.#context.library, init);
  }

  /** @returns {Promise<import("./records.js").SessionRecord>} */
  async createRecord() {
    const [parent, demoIds] = [this.#parent, [...this.#demoList.selectedIds]];
    let parentRef = parent?.ref ?? "";
    // A file or a run's actor could be gone, or different, after a reload.
    if (parent && /^file-|-(last|best)$/.test(parentRef))
      parentRef = (await this.#context.library.addItem("models", parent.bytes, parent.name)).id;
    return {
      id: crypto.getRandomValues(new Uint32Array(1))[0],
      game: this.game,
      settings: this.#settings,
      parentRef,
      demoIds,
      isOpening: !parent && !demoIds.length,
      isPooled: this.#isPooled,
      curve: [[], []],
    };
  }

  async #promptForParent() {
    const { game } = this;
    const validateModel = (/** @type {Model} */ model) => getModelGame(this.#context, model, game);
    const requirements = { game, capability: /** @type {const} */ ("train"), validateModel };
    this.#setParent(
      (await promptForModel(this.#context.library, "Teach an actor", requirements)) ?? this.#parent,
    );
  }

  /** @param {Model} [parent] */
  #setParent(parent) {
    this.#parent = parent;
    this.#requestRender();
  }

  /** @param {() => void} onStart @param {(() => void) | undefined} onResume of a stored session */
  renderForm(onStart, onResume) {
    const demoCount = this.#demoList.selectedIds.size;
    const sources = [this.#parent?.name, demoCount && formatCount(demoCount, "recorded demo")];
    const sourceText =
      sources.filter(Boolean).join(" and ") || "nothing, and you play two levels first";
    const setPooled = (/** @type {boolean} */ isPooled) => {
      this.#isPooled = isPooled;
      this.#requestRender();
    };
    return html`<div class="stack teach-setup">
      <header>
        <h2>Teach an agent by correcting it</h2>
        <p class="lead">Spend your time only where the agent goes wrong.</p>
      </header>
      <ol class="teach-steps">
        ${STEPS.map(([title, text]) => html`<li class="panel"><b>${title}</b> ${text}</li>`)}
      </ol>
      <section class="panel stack">
        <div class="play-games">
          ${Object.entries(GAMES).map(
            ([game, { title }]) => html`<a class="button" aria-current=${game === this.game}
              href="?${new URLSearchParams({ view: "teach", ...getGameParams(game) })}">${title}</a>`,
          )}
        </div>
        <div class="row">
          <button class="primary" @click=${onStart}>Start teaching</button>
          <button @click=${() => this.#promptForParent()}>Start from an actor…</button>
          ${onResume ? html`<button @click=${onResume}>Back to the last session</button>` : nothing}
        </div>
        <p class="muted">The agent starts from <bdi>${sourceText}</bdi>.
          <button class="small" ?hidden=${!this.#parent} @click=${() => this.#setParent()}>Remove the actor</button>
          ${onResume ? "The last session's corrections stay in the library." : nothing}</p>
        ${renderPoolSwitch(this.#isPooled, setPooled)}
      </section>
      ${this.#demoList.renderList(this.game)}
    </div>`;
  }
}
