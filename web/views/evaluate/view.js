import { html, nothing, render } from "lit-html";
import { setViewState } from "../../app/view-state.js";
import { EpisodePlayer } from "../../components/episode-player.js";
import { formatCount, getErrorMessage } from "../../components/formatting.js";
import {
  renderError,
  renderFileButton,
  renderProgressBar,
  renderSettingField,
} from "../../components/forms.js";
import { createReportEpisodeSource, renderReport, renderVerdict } from "../../components/report.js";
import { chooseModel, getModelGameOrTask } from "../../components/selection.js";
import { downloadReplayPage } from "../../components/share.js";
import { EvaluateStore } from "./store.js";

const isPrimaryField = (/** @type {{name: string}} */ field) => field.name === "blindfold";

/** @type {import("../../app/types.js").Route["mount"]} */
export function mountEvaluateView(element, context) {
  const store = new EvaluateStore(context, renderView);
  const { evaluation } = store;
  const player = new EpisodePlayer((error) => context.notify(getErrorMessage(error)));
  /**
   * The report whose episodes are playing.
   * @type {import("../../components/report.js").LoadedReport | undefined}
   */
  let displayedReport;
  let error = "";
  let pendingActionCount = 0;

  /** @param {() => unknown} action */
  async function runAction(action) {
    error = "";
    pendingActionCount++;
    updateViewState();
    try {
      await action();
      context.navigate("evaluate", store.getUrlParams(), { replace: true });
      await store.validateSettings();
    } catch (cause) {
      error = getErrorMessage(cause);
    }
    pendingActionCount--;
    renderView();
  }

  function updateViewState() {
    if (evaluation.isBusy) return setViewState(element, "running");
    if (pendingActionCount) return setViewState(element, "loading");
    const errorMessage = error || evaluation.error || Object.values(store.settingErrors).join(" ");
    setViewState(element, evaluation.value ? "finished" : "ready", errorMessage);
  }

  async function openModelPicker() {
    const model = await chooseModel(context, undefined, undefined, undefined, getModelGameOrTask);
    if (model) await store.setModel(model);
  }

  /** @type {Record<"model" | "level" | "report", (files: File[]) => unknown>} */
  const fileHandlers = {
    model: (files) => runAction(() => store.openModel(files)),
    level: (files) => runAction(() => store.openLevels(files)),
    report: (files) => runAction(() => store.repeatReport(files)),
  };

  /** @param {EvaluateStore["fields"][number]} field */
  function renderSetting(field) {
    const setOverride = (/** @type {string} */ name, /** @type {string} */ value) =>
      runAction(() => store.setOverrides({ ...store.overrides, [name]: value }));
    const value = store.overrides[field.name] ?? field.default;
    const settingError = store.settingErrors[field.name];
    return renderSettingField("evaluate", field, value, setOverride, settingError);
  }

  /** Returns the errors of settings that are in the URL but have no form field. */
  const getErrorsWithoutField = () =>
    Object.entries(store.settingErrors)
      .filter(([name]) => !store.fields.some((field) => field.name === name))
      .map(([, message]) => message);

  async function toggleEvaluation() {
    if (evaluation.isBusy) return evaluation.stop();
    if (await store.validateSettings()) return store.evaluateModel();
    renderView();
    revealInvalidField()?.focus();
  }

  /** Downloads the model's replay. A model without a report is evaluated first. */
  async function downloadModelReplay() {
    if (!evaluation.value) await toggleEvaluation();
    const [{ model }, report] = [store, evaluation.value?.report];
    if (model && report) await downloadReplayPage(context.workers, model, report);
  }

  /** Opens the settings panel if it contains an invalid field, and returns that field. */
  function revealInvalidField() {
    const field = element.querySelector('[aria-invalid="true"]');
    field?.closest("details")?.setAttribute("open", "");
    return /** @type {HTMLElement | null} */ (field);
  }

  function renderLevelSource() {
    const { levels, own: levelId, reportFile } = store.levelSource;
    if (!reportFile && !levels.length) {
      return "The model plays the fixed campaign levels, then held-out generated levels, which are never used for training.";
    }
    const levelDescription = levelId
      ? `level “${levels[0].name}”`
      : formatCount(levels.length, "level");
    const clearLevelSource = () =>
      runAction(() => Object.assign(store, { levelSource: { levels: [] } }));
    return html`${reportFile ? `The evaluation repeats ${reportFile.name}, with that report's settings and levels.` : `The model plays your ${levelDescription}.`}
      <button class="small" @click=${clearLevelSource}>Remove</button>`;
  }

  function renderModelPanel() {
    const { model } = store;
    return html`<div class="panel stack controls">
      <h2><bdi>${model?.name ?? "No model chosen"}</bdi></h2>
      <div class="row actions">
        <button class=${model ? "" : "primary"} @click=${() => runAction(openModelPicker)}>Choose a model…</button>
        ${renderFileButton("Open an actor file…", fileHandlers.model)}
      </div>
      <p class="help">Or drop an actor file here, with or without level files or a saved report.</p>
      <p>${renderLevelSource()}</p>
      ${store.fields.filter(isPrimaryField).map(renderSetting)}
      <div class="row actions">
        <button class=${model ? "primary" : ""} ?disabled=${!model}
          @click=${() => runAction(toggleEvaluation)}>
          ${evaluation.isBusy ? "Stop" : "Evaluate"}
        </button>
        <button ?disabled=${!model || evaluation.isBusy} @click=${() => runAction(downloadModelReplay)}>Share</button>
        ${model && store.capabilities.includes("play") ? html`<a class="button" href="?view=inspect&model=${encodeURIComponent(model.ref)}">View its network</a>` : nothing}
      </div>
      ${evaluation.isBusy ? renderProgressBar(evaluation.fraction) : nothing}
      ${[error || evaluation.error, ...getErrorsWithoutField()].map(renderError)}
    </div>`;
  }

  const renderOptions = () => html`<details class="panel">
    <summary>Settings, your own levels, and repeating a report</summary>
    <div class="stack">
      <div class="fields">${store.fields.filter((field) => !isPrimaryField(field)).map(renderSetting)}</div>
      <div class="row">
        ${renderFileButton("Open level files…", fileHandlers.level, { multiple: true })}
        ${store.model ? renderFileButton("Repeat a report…", fileHandlers.report) : nothing}
        <button @click=${() => runAction(() => store.setOverrides({}))}>Reset to defaults</button>
      </div>
    </div>
  </details>`;

  function renderView() {
    const { model } = store;
    if (displayedReport !== evaluation.value?.report) {
      displayedReport = evaluation.value?.report;
      player.clearEpisode();
      if (displayedReport && model)
        player.setSource(
          createReportEpisodeSource(context.workers, model.bytes, displayedReport, model.name),
        );
    }
    const template = html`
      <p class="lead">Has a model learnt the game, or only its levels? Test it on ones that it has
        never seen.</p>
      <div class="workbench">
        <div class="stack outcome">
          <div aria-live="polite">
            ${displayedReport ? renderVerdict(displayedReport) : nothing}
            <p>${evaluation.value?.comparison}</p>
          </div>
          <div class="episodes">
            ${player.element}
            <p ?hidden=${!!displayedReport}>The model's episodes will play here.</p>
          </div>
        </div>
        ${renderModelPanel()}
      </div>
      ${renderOptions()}
      ${displayedReport ? renderReport("The verdict", displayedReport, context) : nothing}`;
    render(template, element);
    updateViewState();
  }

  return {
    onShow(params) {
      renderView();
      const visitParams = String(params) ? params : new URLSearchParams(store.getUrlParams());
      runAction(() => store.loadFromParams(visitParams)).then(revealInvalidField);
    },
    dropTarget: { hint: "Drop an actor, levels or a report", handlers: fileHandlers },
  };
}
