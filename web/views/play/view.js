import { DEFAULT_GAME, getGameParams } from "../../app/games.js";
import { setViewState } from "../../app/view-state.js";
import { MAX_DEMO_BYTES } from "../../runtime/constants.js";
import { loadLevel } from "../../storage/levels.js";
import { parseLevelParams } from "./level-selection.js";
import { mountLiveGame } from "./live-game.js";
import { mountReplay } from "./replay.js";

/** @import {AppContext, View} from "../../app/types.js" */

/** This only avoids reading a huge file. Python enforces the exact limits on levels and demos. */
const MAX_READ_BYTES = 2 * MAX_DEMO_BYTES;

/**
 * Mounts the Play view, which shows the live game or a replay according to the URL.
 * @param {HTMLElement} element
 * @param {AppContext} context
 * @returns {View}
 */
export function mountPlayView(element, context) {
  const errorElement = Object.assign(document.createElement("p"), {
    className: "error",
    role: "alert",
  });
  const [liveElement, replayElement] = [0, 1].map(() => document.createElement("div"));
  liveElement.className = "play-live";
  replayElement.hidden = true;
  element.append(errorElement, liveElement, replayElement);

  const replay = mountReplay(replayElement);
  /** @type {Awaited<ReturnType<typeof mountLiveGame>> | undefined} */
  let liveGame;
  /** @type {ReturnType<typeof mountLiveGame> | undefined} */
  let liveGamePromise;
  /**
   * The files that were opened in this tab, by the name in the URL.
   * @type {Map<string, File>}
   */
  const filesByName = new Map();
  /** Identifies the latest request, so that a slow load cannot replace a later one. */
  let latestRequestId = 0;
  let isLoading = true;

  function updateViewState() {
    if (isLoading) return setViewState(element, "loading");
    const visibleGame = liveElement.hidden ? undefined : liveGame;
    const errorMessage = errorElement.textContent || visibleGame?.getSaveError();
    setViewState(element, visibleGame?.getState() ?? "ready", errorMessage);
  }

  /** @param {Error} error */
  function onError(error) {
    errorElement.textContent = error.message;
    updateViewState();
  }

  /** @param {File[]} selectedFiles */
  function onFiles([file]) {
    filesByName.set(file.name, file);
    context.navigate("play", { ...getGameParams(liveGame?.getGameName()), file: file.name });
  }

  /**
   * @param {URLSearchParams} params
   * @returns {Promise<{name: string, demo?: Uint8Array, level?: import("./level-selection.js").LevelSelection}>}
   */
  async function loadContent(params) {
    const [demoId, fileName] = [params.get("demo"), params.get("file")];
    if (demoId) {
      const { library } = context;
      const item = await library.getItem("demos", demoId);
      return { name: item.name, demo: await library.getFile("demos", demoId) };
    }
    const levelId = params.get("own");
    if (levelId)
      return { name: "", level: { ...(await loadLevel(context.library, levelId)), own: levelId } };
    if (!fileName) return { name: "", level: parseLevelParams(params) };
    const file = filesByName.get(fileName)?.slice(0, MAX_READ_BYTES);
    if (!file) throw new Error("That came from a local file. Open the file again.");
    const bytes = new Uint8Array(await file.arrayBuffer());
    const game = params.get("game") ?? DEFAULT_GAME;
    const worker = await context.workers.getPlayWorker();
    const level = await worker.call("play.read_level", bytes, fileName, game);
    return level ? { name: fileName, level } : { name: fileName, demo: bytes };
  }

  /**
   * @param {URLSearchParams} params
   * @param {() => boolean} isCurrentRequest
   */
  async function showContent(params, isCurrentRequest) {
    const { name, demo, level } = await loadContent(params);
    if (demo) {
      const worker = await context.workers.getPlayWorker();
      const playback = await worker.call("play.replay_demo", demo, name);
      if (!isCurrentRequest()) return;
      liveGame?.suspendGame();
      [liveElement.hidden, replayElement.hidden] = [true, false];
      replay.showReplay(playback, name);
      return;
    }
    liveGamePromise ??= mountLiveGame(liveElement, context, {
      onFiles,
      onError,
      onRender: updateViewState,
    });
    liveGame = await liveGamePromise;
    if (!isCurrentRequest()) return;
    replay.stopReplay();
    [liveElement.hidden, replayElement.hidden] = [false, true];
    await liveGame.showLevel(level, params.get("model"));
  }

  return {
    async onShow(params) {
      const requestId = ++latestRequestId;
      const isCurrentRequest = () => requestId === latestRequestId;
      errorElement.textContent = "";
      isLoading = true;
      updateViewState();
      try {
        await showContent(params, isCurrentRequest);
      } catch (error) {
        if (!isCurrentRequest()) return;
        onError(/** @type {Error} */ (error));
        await showContent(new URLSearchParams(), isCurrentRequest).catch(onError);
      }
      if (isCurrentRequest()) isLoading = false;
      updateViewState();
    },

    onHide() {
      latestRequestId++;
      liveGame?.suspendGame();
      replay.stopReplay();
    },

    dropTarget: { hint: "Drop a level or a demo", handlers: { level: onFiles, demo: onFiles } },
  };
}
