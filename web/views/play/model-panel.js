import { html } from "lit-html";
import { live } from "lit-html/directives/live.js";
import { GAMES } from "../../app/games.js";
import { getErrorMessage } from "../../components/formatting.js";
import { renderError } from "../../components/forms.js";
import { promptForModel } from "../../components/model-picker.js";
import { COMMANDS } from "../../input/bindings.js";
import { loadModel } from "../../storage/models.js";

/** @import {AppContext} from "../../app/types.js" */
/** @import {Binding} from "../../input/bindings.js" */
/** @import {Model} from "../../storage/models.js" */
/** @import {GameLoop} from "./game-loop.js" */

/** Selects the model that can control the runner or race it as a ghost. */
export class ModelPanel {
  /** @type {Model | undefined} */
  model;
  #modelGame = "";
  #isLoading = false;
  #errorMessage = "";
  #context;
  #gameLoop;
  #onChange;
  #openGame;
  #revealScreen;

  /**
   * @param {AppContext} context
   * @param {GameLoop} gameLoop
   * @param {() => void} onChange
   * @param {(name: string) => Promise<void>} openGame Switches to another game.
   * @param {() => void} revealScreen Scrolls the canvas into the viewport.
   */
  constructor(context, gameLoop, onChange, openGame, revealScreen) {
    this.#revealScreen = revealScreen;
    this.#openGame = openGame;
    this.#context = context;
    this.#gameLoop = gameLoop;
    this.#onChange = onChange;
  }

  get playsAnotherGame() {
    return Boolean(this.model) && this.#modelGame !== this.#gameLoop.scene?.game;
  }

  /**
   * Loads the model that a URL refers to, and switches to its game if necessary.
   * @param {string | null} ref
   */
  async loadModelRef(ref) {
    this.#errorMessage = "";
    if (!ref || (ref === this.model?.ref && !this.playsAnotherGame)) return this.#onChange();
    this.#isLoading = true;
    this.#onChange();
    try {
      const [model, worker] = await Promise.all([
        loadModel(this.#context.library, ref),
        this.#getWorker(),
      ]);
      const gameName = await worker.call("play.get_model_game", model.bytes);
      if (gameName !== this.#gameLoop.scene?.game && gameName in GAMES)
        await this.#openGame(gameName);
      await this.#setModel(model);
    } catch (error) {
      this.#errorMessage = getErrorMessage(error);
    }
    this.#isLoading = false;
    this.#onChange();
  }

  async toggleAutopilot() {
    if (await this.#ensureModel()) this.#gameLoop.setAutopilot(!this.#gameLoop.isAutopilotOn);
    this.#onChange();
    if (this.#gameLoop.isAutopilotOn) this.#revealScreen();
  }

  async toggleGhost() {
    if (await this.#ensureModel()) this.#gameLoop.isGhostOn = !this.#gameLoop.isGhostOn;
    this.#onChange();
  }

  async #ensureModel() {
    if (!this.model || this.playsAnotherGame) await this.#openModelPicker();
    return this.model && !this.playsAnotherGame;
  }

  async #openModelPicker() {
    if (this.#isLoading) return;
    this.#gameLoop.pauseGame();
    const requirements = { game: this.#gameLoop.scene?.game, validateModel: this.#setModel };
    await promptForModel(this.#context.library, "Choose a model", requirements);
  }

  /**
   * Sets the model. Python rejects a model of another game without affecting the run.
   * @param {Model} model
   */
  #setModel = async (model) => {
    await (await this.#getWorker()).call("play.set_model", model.bytes, model.name);
    [this.model, this.#modelGame, this.#errorMessage] = [
      model,
      this.#gameLoop.scene?.game ?? "",
      "",
    ];
    this.#onChange();
  };

  async #getWorker() {
    const worker = await this.#context.workers.getPlayWorker();
    await worker.loadNumpy();
    return worker;
  }

  renderPanel() {
    const headingText = this.#isLoading ? "Loading…" : (this.model?.name ?? "Play with a model");
    const modelGameTitle = GAMES[this.#modelGame]?.title;
    return html`<section class="panel stack">
      <div class="play-heading">
        <h3><bdi>${headingText}</bdi></h3>
        <button class="small" ?disabled=${this.#isLoading} @click=${() => this.#openModelPicker()}>
          ${this.model ? "Change" : "Choose"}<span class="visually-hidden"> model</span>
        </button>
      </div>
      <p class="help" ?hidden=${!this.playsAnotherGame}>This model plays ${modelGameTitle}.</p>
      ${this.#renderSwitch(COMMANDS.toggleAutopilot, this.#gameLoop.isAutopilotOn, () => this.toggleAutopilot())}
      ${this.#renderSwitch(COMMANDS.ghost, this.#gameLoop.isGhostOn, () => this.toggleGhost())}
      ${renderError(this.#errorMessage)}
    </section>`;
  }

  /**
   * @param {Binding} command
   * @param {boolean} isOn
   * @param {() => void} onToggle
   */
  #renderSwitch({ name, keyLabel }, isOn, onToggle) {
    return html`<label class="play-switch">
      <input type="checkbox" role="switch" .checked=${live(isOn)} ?disabled=${this.#isLoading}
        aria-keyshortcuts=${keyLabel} @change=${onToggle}>
      <span>${name}</span><kbd aria-hidden="true">${keyLabel}</kbd>
    </label>`;
  }
}
