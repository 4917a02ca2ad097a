// Renders the panel beside the canvas: the primary settings before a run, and its controls after.
import { html, nothing } from "lit-html";
import { live } from "lit-html/directives/live.js";
import { getGameTitle } from "../../app/games.js";
import { formatDuration, formatInteger, formatTitle } from "../../components/formatting.js";
import { renderError, renderProgressBar, renderSettingField } from "../../components/forms.js";
import { renderVerdict } from "../../components/report.js";
import { renderCloneRejection } from "./cloning.js";
import { renderExportActions } from "./export-actions.js";
import { renderPrimaryFields, renderTimeEstimate, renderValidationError } from "./form.js";
import { getProgress, getStatusText } from "./status.js";

/** @import {TrainStore} from "./store.js" */
/** @import {Pace} from "./pace.js" */
/** @import {TrainingRun} from "./run.js" */

/** @type {[Pace, string][]} */
const PACE_OPTIONS = [
  ["watch", "One step per frame"],
  ["turbo", "Fastest, same result"],
];

/**
 * Renders the status, buttons and primary settings of the current or next run.
 * @param {TrainStore} store
 */
export function renderControls(store) {
  const { run, setup } = store;
  const { fraction, label } = getProgress(store);
  const hasEnded = run?.isTrained || run?.state === "lost";
  const setPace = (/** @type {Pace} */ pace) => store.runAction(() => store.setPace(pace));
  return html`<div class="panel stack controls">
    <p role="status">${getStatusText(store)}</p>
    ${fraction === undefined ? nothing : renderProgressBar(fraction, label)}
    <div class="row actions">${run ? renderRunButtons(store, run) : renderStartButton(store)}</div>
    ${run ? nothing : store.multiSeedTrainer.renderControls(!canStart(store))}
    ${renderError(store.error || run?.error || "")}
    ${run ? renderRunSummary(store, run) : [renderValidationError(setup), renderTimeEstimate(setup)]}
    <fieldset class="stack" ?disabled=${!!store.busyLabel} ?hidden=${hasEnded}>
      ${!run && setup.form ? [setup.inputs.renderSummary(setup.form.method), renderPrimaryFields(setup, setup.form)] : nothing}
      ${hasEnded ? nothing : [renderPacePicker(run, setup.pace, setPace), renderLevelField(store)]}
    </fieldset>
    ${renderExportActions(store)}
  </div>`;
}

/** @param {TrainStore} store */
function canStart({ setup: { form, validationError }, busyLabel }) {
  return Boolean(form && !busyLabel && (!validationError || validationError.isRetryable));
}

/** @param {TrainStore} store */
function renderStartButton(store) {
  const { progress } = store.setup;
  const cancelValidation = () => store.runAction(() => store.setup.cancelValidation());
  return html`
    <button class="primary" ?disabled=${!canStart(store)}
      @click=${() => store.runAction(() => store.startRun())}>Train</button>
    ${progress?.fraction === undefined ? nothing : html`<button @click=${cancelValidation}>Stop</button>`}`;
}

/** @param {TrainStore} store @param {TrainingRun} run */
function renderRunButtons(store, run) {
  const { isBusy, isComplete, isTrained, isPreviewingClone } = run;
  const canResume = !isComplete && (run.state === "paused" || run.state === "opened");
  const isStopped = run.update.stage === "stopped";
  const resumeLabel = isTrained
    ? "Resume evaluation"
    : run.state === "paused"
      ? "Resume"
      : "Continue";
  /** @type {[boolean, string, () => unknown][]} */
  const buttonSpecs = [
    [
      !run.isConsistent && !isBusy,
      "Continue from the last checkpoint",
      () => store.recoverRun(run.id),
    ],
    [
      isBusy && isPreviewingClone,
      `Start ${run.method.title} now`,
      () => run.setState({ isPreviewingClone: false }),
    ],
    [
      isBusy && isPreviewingClone && !!run.cloneTimer,
      "Keep watching",
      () => run.extendClonePreview(),
    ],
    [
      isBusy && !isPreviewingClone,
      isTrained ? "Skip evaluation" : "Pause",
      () => run.pauseTraining(),
    ],
    [canResume, resumeLabel, () => store.resumeRun()],
    [
      isStopped && !isBusy && run.isConsistent,
      "Continue",
      () => store.resumeRun({ shouldTrain: true }),
    ],
    [
      !isTrained && (run.state === "running" || run.state === "paused"),
      "Stop",
      () => run.stopTraining(),
    ],
    [!isBusy, "New run", () => store.loadFromParams()],
  ];
  // Render one list, so that the focus stays on Pause when it changes to Resume.
  return buttonSpecs
    .filter(([isVisible]) => isVisible)
    .map(
      ([, label, action]) =>
        html`<button ?data-interrupts=${label === "Pause"} @click=${() => store.runAction(action)}>${label}</button>`,
    );
}

/** @param {TrainStore} store @param {TrainingRun} run */
function renderRunSummary({ autosave }, { settings, reports, results, method, initialState }) {
  const { game, recipe, seed, decisions } = settings;
  return html`
    ${reports.final ? renderVerdict(reports.final) : nothing}
    <p class="help">${method.title} on ${getGameTitle(game)}, recipe ${recipe}, seed ${seed},
      ${formatInteger(decisions)} decisions. ${initialState.warning}</p>
    ${renderCloneRejection(results.cloning)} ${renderError(autosave.error)}`;
}

/** @param {TrainingRun | undefined} run @param {Pace} selectedPace @param {(pace: Pace) => void} onSelect */
export function renderPacePicker(run, selectedPace, onSelect) {
  const stageSuffix = run?.update.stage === "training" ? "" : `of ${run?.update.stage}`;
  const paceOptions = PACE_OPTIONS.map(([pace, description]) => {
    const remainingSeconds = run?.update.remaining_seconds[pace];
    return html`<label>
      <input type="radio" name="pace" .checked=${live(selectedPace === pace)}
        @change=${() => onSelect(pace)}>
      ${formatTitle(pace)}
      <span class="help">${remainingSeconds ? `${formatDuration(remainingSeconds)} ${stageSuffix} left` : description}</span>
    </label>`;
  });
  const canSwitchToTurbo = run?.state === "running" && run.pace === "watch";
  return html`
    <fieldset><legend>Pace</legend><div class="paces">${paceOptions}</div></fieldset>
    <button ?hidden=${!canSwitchToTurbo} @click=${() => onSelect("turbo")}>
      Finish in Turbo
    </button>`;
}

/** @param {TrainStore} store */
function renderLevelField(store) {
  const { run, setup } = store;
  const levelInfo = run?.initialState ?? setup.preview;
  if (!levelInfo?.levels.length) return nothing;
  const field = {
    name: "pinned",
    label: "Level on screen",
    help: run ? "It changes at the next iteration." : "The training level that you watch.",
    kind: /** @type {const} */ ("text"),
    choices: levelInfo.levels,
  };
  const pinLevel = (/** @type {string} */ name, /** @type {string} */ level) =>
    run ? store.runAction(() => run.pinLevel(level)) : setup.setOverride(name, level);
  const value = run?.pinnedLevel ?? (setup.overrides.pinned || levelInfo.pinned);
  return renderSettingField("primary", field, value, pinLevel);
}
