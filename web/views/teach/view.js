import { html, nothing, render } from "lit-html";
import { DEFAULT_GAME, GAMES, getGameParams } from "../../app/games.js";
import { createRenderScheduler, runAction } from "../../app/view-helpers.js";
import { setViewState } from "../../app/view-state.js";
import { ChartCache } from "../../components/chart.js";
import { downloadFile } from "../../components/download.js";
import { formatCount, getErrorMessage } from "../../components/formatting.js";
import { renderError, renderProgressBar } from "../../components/forms.js";
import { renderReport } from "../../components/report.js";
import { PALETTE } from "../../renderer/palette.js";
import { loadRecord, saveRecord } from "./records.js";
import { RetryPanel } from "./retry-panel.js";
import { TeachingSession } from "./session.js";
import { renderPoolSwitch, SETUP_PARAMS, SessionSetup } from "./setup.js";
import { TakeoverPlayer } from "./takeover-player.js";
import { renderGame, renderTotals } from "./workspace.js";

/** @import {AppContext, View} from "../../app/types.js" */
/** @import {SessionRecord} from "./records.js" */

const CHART_SPEC = {
  metric: "validation",
  title: "Validation levels cleared",
  description:
    "The horizontal axis is minutes of play. These levels are never used for corrections.",
  is_fraction: true,
};

/**
 * Mounts the Teach view, which shows the setup form, a session's game, or its verdict.
 * @param {HTMLElement} element
 * @param {AppContext} context
 * @returns {View}
 */
export function mountTeachView(element, context) {
  const store = { error: "" };
  const requestRender = createRenderScheduler(element, renderView);
  const setup = new SessionSetup(context, () => requestRender());
  const [charts, retryPanel] = [new ChartCache(), new RetryPanel()];
  /** @type {TeachingSession | undefined} */
  let session;
  /** It is undefined while the session loads. @type {TakeoverPlayer | undefined} */
  let player;
  /** It is defined from Finish until teaching continues. @type {AbortController | undefined} */
  let verdictController;

  const run = (/** @type {() => unknown} */ action) => runAction(store, requestRender, action);
  const listener = {
    onChange: () => requestRender(),
    onError(/** @type {unknown} */ error) {
      store.error = getErrorMessage(error);
      requestRender();
    },
  };

  function closeSession() {
    player?.suspendGame();
    player?.screen.destroy();
    session?.close();
    session = player = verdictController = undefined;
  }

  /** @param {SessionRecord} record @param {boolean} isPaused */
  async function openSession(record, isPaused) {
    closeSession();
    const newSession = new TeachingSession(context, record, listener);
    session = newSession;
    requestRender();
    try {
      const [worker] = await Promise.all([context.workers.getPlayWorker(), newSession.open()]);
      if (session !== newSession) return;
      player = new TakeoverPlayer(worker, newSession, listener);
    } catch (error) {
      if (session !== newSession) return;
      closeSession();
      throw error;
    }
    saveRecord(record);
    context.navigate("teach", getGameParams(record.game), { replace: true });
    if (!element.hidden) showGame(isPaused);
  }

  /** @param {boolean} isPaused */
  function showGame(isPaused) {
    verdictController?.abort();
    verdictController = undefined;
    if (session) session.report = undefined;
    player?.startGame(isPaused);
    requestRender();
    player?.screen.element.focus({ preventScroll: true });
  }

  /** @param {TeachingSession} currentSession */
  function showVerdict(currentSession) {
    player?.suspendGame();
    verdictController = new AbortController();
    return currentSession.evaluateActor(verdictController.signal);
  }

  /** Saves the actor in the library, so that the run can be set up again after a reload. */
  async function continueWithPpo(/** @type {TeachingSession} */ currentSession) {
    const { record, status } = currentSession;
    const name = `Taught with ${formatCount(status?.correction_count ?? 0, "correction")}`;
    const { id } = await context.library.addItem(
      "models",
      await currentSession.exportActor(),
      name,
    );
    context.navigate("train", { ...getGameParams(record.game), init: id });
    document.querySelector(".view-train")?.dispatchEvent(new Event("start-run"));
  }

  /** @param {TeachingSession} currentSession */
  function renderActions(currentSession) {
    const { record, status, report } = currentSession;
    const downloadActor = async () =>
      downloadFile("actor.safetensors", await currentSession.exportActor());
    /** @param {string} label @param {() => unknown} action */
    const renderButton = (label, action, isPrimary = false) =>
      html`<button class=${isPrimary ? "primary" : ""} ?disabled=${!status?.has_actor}
        @click=${() => run(action)}>${label}</button>`;
    const setPooled = (/** @type {boolean} */ isPooled) =>
      run(() => openSession({ ...record, isPooled }, true));
    return html`<div class="teach-actions">
        ${
          verdictController
            ? renderButton("Teach more", () => showGame(true))
            : renderButton("Finish and test", () => showVerdict(currentSession), true)
        }
        ${renderButton("Continue with PPO", () => continueWithPpo(currentSession), Boolean(report))}
        ${renderButton("Download actor", downloadActor)}
        <button @click=${() => run(closeSession)}>New session</button>
      </div>
      ${renderPoolSwitch(record.isPooled, setPooled)}`;
  }

  /** @param {TeachingSession} currentSession */
  function renderVerdictPanel({ report, evaluationFraction = 0 }) {
    if (report) return renderReport("The taught agent", report, context);
    return html`<section class="panel stack">
      <h2>Testing the agent on levels that it has never seen</h2>
      ${renderProgressBar(evaluationFraction)}
    </section>`;
  }

  /** @param {TeachingSession} currentSession @param {TakeoverPlayer} currentPlayer */
  function renderSession(currentSession, currentPlayer) {
    const { record, status, agentRetry } = currentSession;
    const series = { curve: record.curve, lineStyle: { colour: PALETTE.checkpoint } };
    return html`<div class="play-layout">
      <div class="stack">
        ${verdictController ? renderVerdictPanel(currentSession) : renderGame(currentPlayer, currentSession)}
      </div>
      <div class="stack teach-side">
        ${renderTotals(currentSession, currentPlayer.unsavedSeconds)}
        ${verdictController ? nothing : retryPanel.renderPanel(agentRetry, Boolean(status?.is_retraining))}
        ${charts.renderChart(CHART_SPEC, [series])} ${renderActions(currentSession)}
      </div>
    </div>`;
  }

  function renderSetup() {
    const storedRecord = loadRecord(setup.game);
    return setup.renderForm(
      () => run(async () => openSession(await setup.createRecord(), false)),
      storedRecord && (() => run(() => openSession(storedRecord, true))),
    );
  }

  function getViewState() {
    if (!session) return "ready";
    if (!player) return "loading";
    if (verdictController) return session.report ? "finished" : "running";
    return player.isPaused ? "paused" : "running";
  }

  function renderView() {
    const loadingTemplate = html`<p class="screen teach-loading" role="status">Loading the session…</p>`;
    const content = session
      ? player
        ? renderSession(session, player)
        : loadingTemplate
      : renderSetup();
    render(html`${renderError(store.error)}${content}`, element);
    setViewState(element, getViewState(), store.error);
  }

  /** @param {URLSearchParams} params */
  async function showParams(params) {
    const requestedGame = params.get("game") ?? DEFAULT_GAME;
    const isKnownGame = Object.hasOwn(GAMES, requestedGame);
    const game = isKnownGame ? requestedGame : DEFAULT_GAME;
    const hasSetupParams = SETUP_PARAMS.some((name) => params.has(name));
    if (session && !hasSetupParams && (!params.has("game") || game === session.record.game)) {
      context.navigate("teach", getGameParams(session.record.game), { replace: true });
      if (!verdictController) showGame(true);
      return;
    }
    // A change of game in the form stays in the form.
    const storedRecord = !hasSetupParams && (session || !setup.game) && loadRecord(game);
    closeSession();
    await setup.readParams(game, params);
    if (!isKnownGame)
      throw new Error(
        `The page can teach ${Object.keys(GAMES).join(" and ")}, not ${requestedGame}.`,
      );
    if (storedRecord) await openSession(storedRecord, true);
  }

  return {
    onShow: (params) => run(() => showParams(params)),
    onHide: () => player?.suspendGame(),
  };
}
