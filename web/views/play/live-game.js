import { html, render } from "lit-html";
import { DEFAULT_GAME, GAMES, getGameParams } from "../../app/games.js";
import { COMMANDS } from "../../input/bindings.js";
import { ButtonState } from "../../input/button-state.js";
import { readGamepads } from "../../input/gamepad.js";
import { listenToKeyboard } from "../../input/keyboard.js";
import { VirtualGamepad } from "../../input/virtual-gamepad.js";
import { recordTime } from "./best-times.js";
import { getPromptText, renderHeading } from "./captions.js";
import { GameLoop } from "./game-loop.js";
import { getNextLevel, toLevelParams } from "./level-selection.js";
import { renderDistricts, renderFileOpener, renderGenerator } from "./levels.js";
import { ModelPanel } from "./model-panel.js";
import { RecordedDemos } from "./recorded-demos.js";
import { GameScreen } from "./screen.js";

/** @import {AppContext} from "../../app/types.js" */
/** @import {Binding} from "../../input/bindings.js" */
/** @import {District} from "../../runtime/messages.js" */
/** @import {LevelSelection} from "./level-selection.js" */

/**
 * Mounts the interactive game in `element`.
 * @param {HTMLElement} element
 * @param {AppContext} context
 * @param {{onFiles: (files: File[]) => void, onError: (error: Error) => void, onRender: () => void}} parent
 */
export async function mountLiveGame(element, context, { onFiles, onError, onRender }) {
  const worker = await context.workers.getPlayWorker();
  /** @type {District[]} */
  let districts = [];
  /** @type {string[] | undefined} */
  let styles;
  /** @type {Binding[]} */
  let bindings = [];
  /** @type {LevelSelection | undefined} */
  let levelSelection;
  /** @type {AbortController | undefined} */
  let listenerController;
  let outcomeText = "";
  let isSavingDemo = false;
  const getGameName = () => levelSelection?.game ?? DEFAULT_GAME;

  const buttonState = new ButtonState(runCommand);
  const gameLoop = new GameLoop(worker, buttonState, { onChange: renderView, onClear, onError });
  const modelPanel = new ModelPanel(
    context,
    gameLoop,
    renderView,
    (gameName) => openLevel({ ...getGameParams(gameName), district: "" }),
    () => screen.element.scrollIntoView({ block: "nearest" }),
  );
  const recordedDemos = new RecordedDemos(context, renderView);
  const gamepad = new VirtualGamepad(buttonState);
  const screen = new GameScreen();
  Object.assign(screen.element, { tabIndex: 0, role: "application" });

  const hasOneButton = () => GAMES[getGameName()].buttons.length === 1;
  screen.element.addEventListener("pointerdown", handleTap);
  screen.element.addEventListener("pointerup", handleTap);

  /**
   * Presses a one-button game's button. Until the game runs, a touch counts only on release,
   * because it may be the start of a scroll.
   * @param {PointerEvent} event
   */
  function handleTap({ type, pointerType }) {
    const mayScroll = pointerType !== "mouse" && gameLoop.phase !== "running";
    if (!hasOneButton() || type !== (mayScroll ? "pointerup" : "pointerdown")) return;
    buttonState.pressButton("screen", GAMES[getGameName()].buttons[0]);
    buttonState.releaseButton("screen");
  }

  /** @param {Binding} command */
  function runCommand(command) {
    if (command === COMMANDS.restart) gameLoop.restartLevel();
    if (command === COMMANDS.pause)
      gameLoop.phase === "paused" ? gameLoop.resumeGame() : gameLoop.pauseGame();
    if (command === COMMANDS.next && levelSelection)
      selectLevel(getNextLevel(levelSelection, districts));
    if (command === COMMANDS.toggleAutopilot) modelPanel.toggleAutopilot();
    if (command === COMMANDS.ghost) modelPanel.toggleGhost();
  }

  /** @param {LevelSelection} nextLevel */
  function selectLevel(nextLevel) {
    context.navigate("play", toLevelParams(nextLevel));
    screen.element.focus();
  }

  /** @type {import("./game-loop.js").GameListener["onClear"]} */
  function onClear(source, scene, tickCount) {
    isSavingDemo = true;
    worker
      .call("play.export_demo")
      .then(
        (bytes) => recordedDemos.saveDemo(bytes),
        (error) => onError(new Error(`The demo was not saved. ${error.message}`)),
      )
      .finally(() => {
        isSavingDemo = false;
        onRender();
      });
    const isBest = source === "player" && recordTime(scene.id, tickCount / scene.ticksPerSecond);
    const playerOutcomeText = isBest ? "A new best time!" : "Cleared";
    outcomeText = {
      player: playerOutcomeText,
      assisted: "Cleared with help",
      model: "The model cleared it",
    }[source];
    renderView();
  }

  async function listStyles() {
    styles = await worker.call("play.list_styles", getGameName());
    renderView();
  }

  /** @param {number} timestamp */
  function onFrame(timestamp) {
    // Some browsers omit the Gamepad API over plain HTTP.
    readGamepads(buttonState, bindings, navigator.getGamepads?.() ?? []);
    gameLoop.advanceTo(timestamp);
    const renderState = gameLoop.getRenderState(timestamp);
    if (!renderState) return;
    const label = modelPanel.model?.name ?? "";
    screen.scene = gameLoop.scene;
    const { pose, ghost, nibble } = renderState;
    screen.drawFrame(pose, ghost ? [{ pose: ghost, label }] : []);
    gamepad.highlightButtons(nibble);
  }

  /**
   * Refocuses the game after a click, so that Space jumps instead of repeating the click.
   * @param {MouseEvent} event
   */
  function restoreFocus({ detail: clickCount, target }) {
    const control = /** @type {Element} */ (target).closest("button, a, .play-switch");
    if (clickCount && control) screen.element.focus({ preventScroll: !control.matches("a") });
  }

  /** @param {Binding} command */
  function renderCommandButton(command, label = command.name) {
    const isPrimary = command === COMMANDS.next && gameLoop.phase === "cleared";
    return html`<button class=${isPrimary ? "primary" : ""} aria-keyshortcuts=${command.keyLabel}
      @click=${() => runCommand(command)}>${label} <kbd aria-hidden="true">${command.keyLabel}</kbd></button>`;
  }

  function renderView() {
    const district = districts.find(({ id }) => id === gameLoop.scene?.id);
    const template = html`<div class="play-layout" data-phase=${gameLoop.scene ? gameLoop.phase : "empty"}
      @click=${{ handleEvent: restoreFocus, capture: true }}>
      <div class="stack">
        ${renderHeading(levelSelection, district, gameLoop)}
        <div class="screen">
          ${screen.element}
          <p class="play-prompt" aria-live="polite">${getPromptText(gameLoop, outcomeText)}</p>
        </div>
        <div class="play-controls" data-repeats>
          ${gamepad.element}
          <div class="row">
            ${renderCommandButton(COMMANDS.restart)}
            ${renderCommandButton(COMMANDS.pause, gameLoop.phase === "paused" ? "Resume" : "Pause")}
            ${renderCommandButton(COMMANDS.next)}
          </div>
        </div>
      </div>
      <div class="stack">
        ${renderDistricts(districts, district, getGameName())}
        ${recordedDemos.renderPanel(getGameName())} ${modelPanel.renderPanel()}
        ${renderGenerator({ choice: levelSelection, styles, onExpand: listStyles, onChoose: selectLevel })}
        ${renderFileOpener(onFiles)}
      </div>
    </div>`;
    render(template, element);
    screen.element.style.touchAction = hasOneButton() && gameLoop.phase === "running" ? "none" : "";
    syncUrl();
    onRender();
  }

  let lastQuery = "";
  function syncUrl() {
    if (!levelSelection || !listenerController) return;
    const params = new URLSearchParams(toLevelParams(levelSelection));
    if (modelPanel.model && !modelPanel.playsAnotherGame) params.set("model", modelPanel.model.ref);
    if (`${params}` !== lastQuery) context.navigate("play", params, { replace: true });
    lastQuery = `${params}`;
  }

  /** @param {LevelSelection} requestedLevel */
  async function openLevel(requestedLevel) {
    const gameName = requestedLevel.game ?? DEFAULT_GAME;
    const isSameGame = levelSelection && gameName === getGameName();
    const gameDistricts = isSameGame
      ? districts
      : await worker.call("play.list_districts", gameName);
    const nextLevel =
      "district" in requestedLevel
        ? { ...requestedLevel, district: requestedLevel.district || gameDistricts[0].name }
        : requestedLevel;
    if (JSON.stringify(nextLevel) !== JSON.stringify(levelSelection))
      await gameLoop.openLevel(nextLevel);
    [levelSelection, districts] = [nextLevel, gameDistricts];
    if (isSameGame) return;
    const { title, buttons: gameBindings } = GAMES[gameName];
    bindings = [...gameBindings, ...Object.values(COMMANDS)];
    buttonState.releaseAll();
    gamepad.setBindings(gameBindings);
    screen.element.ariaLabel = title;
    if (styles) await listStyles();
  }

  return {
    getGameName,

    getState() {
      if (gameLoop.phase !== "cleared") return gameLoop.phase;
      return isSavingDemo ? "running" : "finished";
    },

    /** Returns why the demo of the cleared level is not in the library, or "". */
    getSaveError: () =>
      gameLoop.phase === "cleared" && !isSavingDemo ? recordedDemos.saveError : "",

    /**
     * Opens `requestedLevel`, or keeps the current one if that is undefined.
     * @param {LevelSelection | undefined} requestedLevel
     * @param {string | null} modelRef
     */
    async showLevel(requestedLevel, modelRef) {
      if (!listenerController) {
        listenerController = new AbortController();
        listenToKeyboard(buttonState, () => bindings, screen.element, listenerController.signal);
        screen.startAnimation(onFrame);
        recordedDemos.refreshStatus();
      }
      try {
        await openLevel(requestedLevel ?? levelSelection ?? { district: "" });
      } finally {
        lastQuery = "";
        renderView();
      }
      await modelPanel.loadModelRef(modelRef);
    },

    suspendGame() {
      listenerController?.abort();
      listenerController = undefined;
      screen.stopAnimation();
      gameLoop.pauseGame();
    },
  };
}
