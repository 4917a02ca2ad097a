import { html, nothing, render } from "lit-html";
import { formatCompact, getErrorMessage } from "../../components/formatting.js";
import { renderError } from "../../components/forms.js";
import { mergeLevelParams, renderLevelPicker } from "../../components/level-picker.js";
import { Minimap } from "../../components/minimap.js";
import { ReplayPlayer } from "../../components/replay-player.js";
import { chooseModel } from "../../components/selection.js";
import { getPoseAt, getRunnerCentre } from "../../renderer/trajectory.js";
import { openModelFile } from "../../storage/models.js";
import { renderAttribution, renderUnitDetails } from "./attribution.js";
import { getEpisodeTraces, renderEpisodes } from "./episodes.js";
import { NetworkView } from "./network.js";
import { drawObservationWindow, getWindowMargins } from "./observation.js";
import { InspectStore, LIVE_MODEL_REF } from "./store.js";

/** A newer actor takes effect this many decisions ahead, so that playback is continuous. */
const ACTOR_SWAP_OFFSET = 6;
const PLAYBACK_SPEED = 0.5;

/** @type {import("../../app/types.js").Route["mount"]} */
export function mountInspectView(element, context) {
  const player = new ReplayPlayer(PLAYBACK_SPEED);
  const minimap = new Minimap();
  const networkView = new NetworkView(selectUnit);
  const attributionElement = document.createElement("div");
  const unitElement = document.createElement("div");
  attributionElement.className = "panel stack decision";
  unitElement.className = "stack unit";
  let store = new InspectStore(context, {});
  /** @type {{decision: import("../../runtime/messages.js").DecisionTrace, decisionIndex: number} | undefined} */
  let displayedDecision;
  /**
   * The last loaded level, which keeps the picker visible while the next one loads.
   * @type {InspectStore["level"]}
   */
  let level;

  /** @param {(store: InspectStore) => Promise<unknown>} action */
  async function runAction(action) {
    const activeStore = store;
    try {
      await action(activeStore);
    } catch (cause) {
      activeStore.error = getErrorMessage(cause);
      renderView();
    }
  }

  /** @param {Record<string, string>} changes */
  function navigateWith(changes, shouldReplace = false) {
    const mergedEntries = Object.entries(mergeLevelParams(store.params, { at: "", ...changes }));
    const params = Object.fromEntries(mergedEntries.filter(([, value]) => value));
    if (shouldReplace) store.params = params;
    context.navigate("inspect", params, { replace: shouldReplace });
  }

  function syncUrl() {
    const decisionPosition = player.isPlaying ? "" : String(player.step + 1);
    navigateWith(
      { at: decisionPosition, unit: store.unit === null ? "" : String(store.unit + 1) },
      true,
    );
  }

  /** @param {number | null} unit */
  function selectUnit(unit) {
    store.selectUnit(unit);
    networkView.selectUnit(unit);
    syncUrl();
  }

  async function openModelPicker() {
    const model = await chooseModel(context);
    if (!model) return;
    // Open a run's last actor as the run, so that its critic is included.
    const [, runId] = /^([0-9a-f]{32})-last$/.exec(model.ref) ?? [];
    navigateWith({ run: runId ?? "", model: runId ? "" : model.ref, unit: "" });
  }

  /** @param {InspectStore} activeStore */
  async function loadInspection(activeStore) {
    await activeStore.loadModelAndLevel();
    // Add the model, because a URL with no parameters restores the previous state.
    activeStore.params = {
      ...(!activeStore.params.run && { model: "champion" }),
      ...activeStore.params,
    };
    context.navigate("inspect", activeStore.params, { replace: true });
    const [decisionPosition, requestedUnit] = [activeStore.params.at, activeStore.params.unit].map(
      (text) => Number(text) - 1,
    );
    if (activeStore.episode?.network?.layers.flat().includes(requestedUnit))
      activeStore.selectUnit(requestedUnit);
    player.renderer.visibleMargins = getWindowMargins(activeStore.summary?.layout);
    player.loadReplay(activeStore.episode);
    if (Number.isInteger(decisionPosition)) player.seekTo(decisionPosition);
    updateEpisodes();
    if (!activeStore.hasEpisodes) await activeStore.playAllEpisodes(updateEpisodes);
    while (activeStore.isLive && !activeStore.isClosed) {
      await new Promise((resolve) => setTimeout(resolve, activeStore.pollIntervalMs));
      if (document.hidden || activeStore.isClosed || !player.isPlaying) continue;
      if (await activeStore.refreshLiveModel())
        await swapActor(activeStore, player.step + ACTOR_SWAP_OFFSET);
    }
  }

  /** @param {InspectStore} activeStore @param {number} prefixLength */
  async function swapActor(activeStore, prefixLength) {
    await activeStore.traceEpisode(prefixLength);
    player.replaceReplay(activeStore.episode);
    updateEpisodes();
  }

  player.addEventListener("frame", () => {
    const { summary, episode } = store;
    const decisionIndex = player.step;
    minimap.moveMarkers(player.tick);
    runAction((activeStore) => activeStore.prefetchDecisions(decisionIndex));
    const decision = store.getDecision(decisionIndex);
    if (!summary || !episode || !decision || decision === displayedDecision?.decision) return;
    const isFirstFrame = !displayedDecision;
    displayedDecision = { decision, decisionIndex };
    player.renderer.invalidateFrame();
    const frame = { summary, network: episode.network, decision, unit: store.unit };
    render(renderAttribution(frame, decisionIndex, store.episodeIndex > 0), attributionElement);
    render(renderUnitDetails(frame), unitElement);
    networkView.showFrame(frame);
    if (isFirstFrame) renderView();
  });
  player.addEventListener("rest", () => {
    syncUrl();
    const isStale = store.isLive && store.playedAtDecisions !== store.summary?.decisions;
    if (isStale && !player.isPlaying)
      runAction((activeStore) => activeStore.playAllEpisodes(updateEpisodes));
  });
  player.addEventListener("end", (event) => {
    event.preventDefault();
    player.seekTo(0, true);
    if (store.isLive) runAction((activeStore) => swapActor(activeStore, 0));
  });
  player.renderer.drawOverlay = (ctx) => {
    const { summary, episode } = store;
    if (!summary?.layout.runner || !episode || !displayedDecision) return;
    const { x, y } = getRunnerCentre(
      /** @type {import("../../runtime/messages.js").SkylineScene} */ (episode.scene),
      getPoseAt(episode.trajectory, episode.ticks[displayedDecision.decisionIndex]),
    );
    ctx.save();
    const [column, row] = summary.layout.runner;
    ctx.translate(Math.floor(x) - column, Math.floor(y) - row);
    drawObservationWindow(ctx, summary.layout, displayedDecision.decision);
    ctx.restore();
  };

  function updateEpisodes() {
    renderView();
    minimap.setTraces(getEpisodeTraces(store));
  }

  function renderView() {
    const { summary, episode, name, error, isLive, params } = store;
    level = store.level ?? (error ? undefined : level);
    const badgeLabels = [
      summary?.decisions && `trained for ${formatCompact(summary.decisions)} decisions`,
      episode && `${episode.exposure} level`,
    ];
    const template = html`
      <p class="lead">Why did it jump? Follow one decision from what the agent sees, through its
        network, to what it does.</p>
      <div class="row picker-row">
        <button @click=${() => runAction(openModelPicker)}>Choose a model…</button>
        <button aria-pressed=${isLive} @click=${() => navigateWith({ model: LIVE_MODEL_REF, run: "", unit: "" })}>Follow a run in Train</button>
        ${level ? renderLevelPicker(level, params, (change) => navigateWith({ ...change, episode: "" })) : nothing}
      </div>
      ${renderError(error)}
      ${error && isLive ? html`<p><a href="?view=train">Start a run in Train</a>, then come back to watch it learn.</p>` : nothing}
      <div class="inspection" ?hidden=${Boolean(error) && !episode} aria-busy=${!displayedDecision}>
        ${player.element}${attributionElement}
        <section class="panel stack">
          <header class="row">
            <h2><bdi>${name || "Loading…"}</bdi></h2>
            ${badgeLabels.filter(Boolean).map((label) => html`<span class="badge">${label}</span>`)}
          </header>
          ${networkView.element}
          <p class="help" ?hidden=${!episode?.network}><b class="plus">● ──</b> positive,
            <b class="minus">○ ╌╌</b> negative. Highlighted connections contribute most to the chosen action, or to
            the selected unit.</p>
          ${unitElement}
        </section>
      </div>
      ${episode ? renderEpisodes(store, minimap.element, (index) => navigateWith({ episode: String(index) })) : nothing}`;
    render(template, element);
  }

  return {
    onShow(params) {
      // The tab's link has no parameters, and restores the previous state.
      store.close();
      const previousStore = store;
      const visitParams = String(params) ? Object.fromEntries(params) : previousStore.params;
      store = new InspectStore(context, visitParams);
      store.reuseEpisodes(previousStore);
      displayedDecision = undefined;
      player.loadReplay();
      player.startAnimation();
      renderView();
      runAction(loadInspection);
    },
    onHide() {
      store.close();
      player.stopAnimation();
    },
    dropTarget: {
      hint: "Drop an actor file to inspect it",
      handlers: {
        model: ([file]) =>
          runAction(async () =>
            navigateWith({ model: (await openModelFile(file)).ref, run: "", unit: "" }),
          ),
      },
    },
  };
}
