import { html, nothing, render } from "lit-html";
import { createRenderScheduler } from "../../app/view-helpers.js";
import { ChartCache } from "../../components/chart.js";
import { formatCompact } from "../../components/formatting.js";
import { renderReport } from "../../components/report.js";
import { renderCloningSummary } from "./cloning.js";
import { renderControls } from "./controls.js";
import { MAIN_CHART_COUNT, renderCurves, renderMainCharts } from "./curves.js";
import { renderAdvancedFields } from "./form.js";
import { Gallery } from "./gallery.js";
import { renderGuide, renderMethodDescription } from "./guide.js";
import { TrainStore } from "./store.js";
import { setTrainViewState } from "./view-state.js";

const MAX_LOG_ENTRIES = 20;

/** @type {import("../../app/types.js").Route["mount"]} */
export function mountTrainView(element, context) {
  const requestRender = createRenderScheduler(element, renderView);
  const store = new TrainStore(context, requestRender);
  const charts = new ChartCache();
  const gallery = new Gallery(store, element, requestRender);
  /**
   * The parameters of a link that was followed while a run was in progress.
   * @type {URLSearchParams | undefined}
   */
  let pendingParams;
  let paramsPromise = Promise.resolve();
  let hasBeenShown = false;
  /** @type {import("./run.js").TrainingRun | undefined} */
  let displayedRun;

  function renderView() {
    const template = html`
      <p class="lead" ?hidden=${!!store.run}>Train a reinforcement learning agent in your browser,
        then see if it can clear levels that it has never seen.</p>
      ${renderGuide(store)}
      ${pendingParams ? renderPendingLink(pendingParams) : nothing}
      ${store.run || store.busyLabel ? nothing : store.recoverableRuns.map(renderRecoverableRun)}
      <div class="workbench">
        ${store.player.element}${renderControls(store)}
        ${store.run ? renderMainCharts(charts, store.run) : renderMethodDescription(store)}
      </div>
      ${store.run ? renderMethodDescription(store) : nothing}
      ${store.run ? renderRun(store.run) : renderSetup(store.setup)}`;
    element.classList.toggle("has-run", Boolean(store.run));
    render(template, element);
    setTrainViewState(element, store);
    if (store.run && store.run !== displayedRun) scrollTo(0, 0);
    displayedRun = store.run;
  }

  /** @param {import("./setup.js").RunSetup} setup */
  const renderSetup = (setup) => html`<fieldset class="stack" ?disabled=${!!store.busyLabel}>
    ${setup.form ? [setup.inputs.renderPanel(setup.form, openFile), renderAdvancedFields(setup, setup.form)] : nothing}
  </fieldset>`;

  /** @param {File} file */
  const openFile = (file) => store.runAction(() => store.openFile(file));

  /** @param {URLSearchParams} [params] */
  function applyParams(params) {
    pendingParams = undefined;
    paramsPromise = store.runAction(() =>
      params ? store.loadFromParams(params) : store.syncUrl(),
    );
  }

  // Another view dispatches this event after navigating here, because a URL must not start a run.
  element.addEventListener("start-run", async () => {
    await paramsPromise;
    if (!store.run && !pendingParams && !store.error) store.runAction(() => store.startRun());
  });

  /** @param {URLSearchParams} params */
  const renderPendingLink = (params) => html`<div class="panel row action-banner">
    <span>Opening that link closes the current run, which stays in the library.</span>
    <button @click=${() => applyParams(params)}>Close this run</button>
    <button @click=${() => applyParams()}>Keep this run open</button>
  </div>`;

  /** @param {import("./autosave.js").LocalRun} localRun */
  function renderRecoverableRun(localRun) {
    const { id, settings, decisions, isOver, saved: savedTimestamp } = localRun;
    const savedTime = new Date(savedTimestamp).toLocaleString([], {
      dateStyle: "medium",
      timeStyle: "short",
    });
    const openRun = () => (isOver ? store.openRun(id) : store.recoverRun(id));
    return html`<div class="panel row action-banner">
      <span>Your run from ${savedTime} is at ${formatCompact(decisions)} of ${formatCompact(settings.decisions)} decisions.</span>
      <button @click=${() => store.runAction(openRun)}>${isOver ? "Open" : "Continue"}</button>
      <button @click=${() => store.runAction(() => store.moveToLibrary(localRun))}>Move to the library</button>
      <button class="danger" @click=${() => store.runAction(() => store.discardLocalRun(id))}>Discard</button>
    </div>`;
  }

  /** @param {import("./run.js").TrainingRun} run */
  function renderRun(run) {
    const { reports, results, events, update, isPreviewingClone } = run;
    const { final: finalReport, clone: cloneReport } = reports;
    const cloneResults = html`
      ${results.cloning ? renderCloningSummary(results.cloning) : nothing}
      ${cloneReport ? renderReport("The clone's verdict", cloneReport, context) : nothing}`;
    const showsCloneFirst = isPreviewingClone || !update.decisions;
    const logEntries = events
      .slice(-MAX_LOG_ENTRIES)
      .map(
        ({ decisions, text }) => html`<li>At ${formatCompact(decisions)} decisions: ${text}</li>`,
      );
    return html`
      ${finalReport ? renderReport("The verdict", finalReport, context) : nothing}
      ${showsCloneFirst ? cloneResults : nothing}
      ${gallery.renderGallery(run)}
      ${logEntries.length ? html`<ul class="log muted" aria-label="Log">${logEntries}</ul>` : nothing}
      ${renderCurves(charts, run, MAIN_CHART_COUNT)}
      ${showsCloneFirst ? nothing : cloneResults}`;
  }

  /** @param {(file: File) => Promise<void>} openDroppedFile */
  const createDropHandler =
    (openDroppedFile) =>
    (/** @type {File[]} */ [file]) =>
      store.run?.isBusy || store.busyLabel
        ? context.notify("A run is in progress. Pause it, then drop the file again.")
        : store.runAction(() => openDroppedFile(file));

  return {
    dropTarget: {
      hint: "Drop a checkpoint to resume its run, or a model to start from it",
      handlers: {
        checkpoint: createDropHandler((file) => store.openFile(file)),
        model: createDropHandler((file) => store.startFromModel(file)),
      },
    },
    onShow(params) {
      if (hasBeenShown && store.matchesParams(params)) store.syncUrl();
      else if (store.run?.isBusy || store.busyLabel) pendingParams = params;
      else applyParams(params);
      hasBeenShown = store.isVisible = true;
      requestRender();
    },
    onHide() {
      store.isVisible = false;
    },
  };
}
