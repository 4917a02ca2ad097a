import { html } from "lit-html";
import { GAMES } from "../app/games.js";
import { COMMANDS } from "../input/bindings.js";
import { ButtonState } from "../input/button-state.js";
import { listenToKeyboard } from "../input/keyboard.js";
import { VirtualGamepad } from "../input/virtual-gamepad.js";
import { getPromptText } from "../views/play/captions.js";
import { GameLoop } from "../views/play/game-loop.js";
import { GameScreen } from "../views/play/screen.js";

/** A race between the reader and a model's ghost. Python plays both, and nothing is recorded. */
export class Race {
  #buttonState = new ButtonState(() => this.restart());
  gamepad = new VirtualGamepad(this.#buttonState);
  #screen = new GameScreen();
  #listenerController = new AbortController();
  #outcomeText = "";
  #gameLoop;
  #worker;
  #gameName;
  #modelName;

  /**
   * @param {import("../runtime/python-worker.js").PythonWorker} worker
   * @param {string} gameName
   * @param {string} modelName
   * @param {() => void} onChange
   */
  constructor(worker, gameName, modelName, onChange) {
    this.#worker = worker;
    this.#gameName = gameName;
    this.#modelName = modelName;
    const finishRace = (/** @type {string} */ outcomeText) => {
      this.#outcomeText = outcomeText;
      this.#gameLoop.phase = "cleared";
      onChange();
    };
    this.#gameLoop = new GameLoop(worker, this.#buttonState, {
      onChange,
      onClear: (_source, scene, tickCount) => finishRace(this.#describeOutcome(scene, tickCount)),
      onError: (error) => finishRace(error.message),
    });
    this.#gameLoop.isGhostOn = true;
    const { title, buttons } = GAMES[gameName];
    this.gamepad.setBindings(buttons);
    Object.assign(this.#screen.element, { tabIndex: 0, role: "application", ariaLabel: title });
    new IntersectionObserver((entries) => {
      if (!entries[entries.length - 1].isIntersecting) this.#gameLoop.pauseGame();
    }).observe(this.#screen.element);
  }

  /** @param {string} levelName @param {Uint8Array} modelBytes */
  async openLevel(levelName, modelBytes) {
    await this.#gameLoop.openLevel({ game: this.#gameName, district: levelName });
    await this.#worker.call("play.set_model", modelBytes, this.#modelName);
  }

  /** Starts to read input and to draw. The screen must be in the document. */
  start() {
    const [screen, gameLoop] = [this.#screen, this.#gameLoop];
    const bindings = [...GAMES[this.#gameName].buttons, COMMANDS.restart];
    this.#listenerController = new AbortController();
    const { signal } = this.#listenerController;
    listenToKeyboard(this.#buttonState, () => bindings, screen.element, signal);
    screen.scene = gameLoop.scene;
    screen.startAnimation((timestamp) => {
      gameLoop.advanceTo(timestamp);
      const renderState = gameLoop.getRenderState(timestamp);
      if (!renderState) return;
      const { pose, ghost, nibble } = renderState;
      screen.drawFrame(pose, ghost ? [{ pose: ghost, label: this.#modelName }] : []);
      this.gamepad.highlightButtons(nibble);
    });
    screen.element.focus({ preventScroll: true });
  }

  restart() {
    this.#gameLoop.restartLevel();
    this.#screen.element.focus({ preventScroll: true });
  }

  stop() {
    this.#listenerController.abort();
    this.#screen.stopAnimation();
  }

  renderScreen() {
    return html`<div class="screen" data-phase=${this.#gameLoop.phase}>
      ${this.#screen.element}
      <p class="play-prompt" aria-live="polite">${getPromptText(this.#gameLoop, this.#outcomeText)}</p>
    </div>`;
  }

  /** @param {import("../runtime/messages.js").Scene} scene @param {number} tickCount */
  #describeOutcome({ ticksPerSecond }, tickCount) {
    const ghost = this.#gameLoop.getRenderState(Infinity)?.ghost;
    if (!ghost?.completed) return "You won";
    const marginSeconds = (tickCount - ghost.t) / ticksPerSecond;
    return marginSeconds ? `The model won by ${marginSeconds.toFixed(2)} s` : "A tie";
  }
}
