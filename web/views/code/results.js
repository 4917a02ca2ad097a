// Renders the Code view's results pane: the canvas, run status, verdict and curves.
import { html, nothing } from "lit-html";
import { GAMES, getGameTitle } from "../../app/games.js";
import { formatCompact } from "../../components/formatting.js";
import { renderError, renderProgressBar } from "../../components/forms.js";
import { renderReport, renderVerdict } from "../../components/report.js";
import { renderPacePicker } from "../train/controls.js";
import { renderCurves } from "../train/curves.js";
import { renderExportActions } from "../train/export-actions.js";
import { getRunProgress, getRunStatusText } from "../train/status.js";
import { SANDBOX_EVALUATION_NOTE } from "./session.js";

/** @import {CodeStore} from "./store.js" */

const TRUSTED_EVALUATION_NOTE =
  "Evaluated outside the sandbox, on the unmodified game, without your code.";

/** @param {CodeStore} store */
function getStatusText(store) {
  const { busyLabel, run, policyEvaluation, wasTerminated, error, autosave, document } = store;
  if (busyLabel) return `${busyLabel}…`;
  if (wasTerminated) return "Stopped";
  if (run) return run.error && run.isComplete ? "Failed" : getRunStatusText(run, autosave);
  if (policyEvaluation) return policyEvaluation.report ? "Finished" : "Testing your policy…";
  return error ? "Failed" : document ? "Ready to run" : "Loading the editor…";
}

/**
 * Renders the episode player, status, verdict and curves of the last run of the code.
 * @param {CodeStore} store @param {import("../../components/chart.js").ChartCache} charts
 */
export function renderResults(store, charts) {
  const { run, policyEvaluation, session, report, context, wasTerminated } = store;
  const { fraction, label } = run
    ? getRunProgress(run)
    : { fraction: policyEvaluation?.fraction, label: undefined };
  const hasPacePicker = !(policyEvaluation || run?.isTrained || run?.state === "lost");
  const errorMessages = new Set([
    store.error || run?.error,
    wasTerminated ? "" : store.autosave.error,
  ]);
  return html`
    <div class="screen-space">${store.player.element}
      <p class="muted" ?hidden=${!!store.inputs}>Press Run, and the agent plays here.</p></div>
    <div class="panel stack controls">
      <div class="row"><p role="status">${getStatusText(store)}</p>
        <span class="badge" ?hidden=${!store.isStale}>This result is from an earlier version of the code or settings</span></div>
      ${fraction === undefined || report ? nothing : renderProgressBar(fraction, label)}
      ${[...errorMessages].map((error) => renderError(error ?? ""))}
      ${report ? renderGoalVerdict(store, report) : nothing}
      ${renderStoredRun(store)}
      ${hasPacePicker ? renderPacePicker(run, store.pace, (pace) => store.runAction(() => store.setPace(pace))) : nothing}
      ${run && store.wasResumed ? html`<p class="help">The run resumed with its original settings. ${run.initialState.warning}</p>` : nothing}
    </div>
    ${run ? renderCurves(charts, run) : nothing}
    ${report && session ? renderReport("The verdict", report, { ...context, workers: session.workers }) : nothing}
    ${run && run.state !== "lost" ? html`<div class="panel stack">${renderExportActions(store)}</div>` : nothing}`;
}

/**
 * Renders the exercise's goal result, the verdict, and where the verdict was computed.
 * @param {CodeStore} store @param {import("../../components/report.js").LoadedReport} report
 */
function renderGoalVerdict(store, report) {
  const { session, goal, isStale, wasTerminated } = store;
  const goalResult = goal?.report === report && !isStale ? goal.result : undefined;
  const canRace =
    session?.plan.is_policy && Object.hasOwn(GAMES, session.plan.game) && !wasTerminated;
  return html`
    ${
      goalResult
        ? html`<p class="goal ${goalResult.is_met ? "met" : ""}">
            <strong>${goalResult.is_met ? "✓ Goal met." : "Goal not met yet."}</strong> ${goalResult.message}</p>`
        : nothing
    }
    ${renderVerdict(report)}
    <p class="help evaluation-note">${getGameTitle(report.data.versions.game)}. ${session?.evaluatesInSandbox ? SANDBOX_EVALUATION_NOTE : TRUSTED_EVALUATION_NOTE}</p>
    ${canRace ? html`<button @click=${() => store.openArena()}>Race the champion</button>` : nothing}`;
}

/** Renders the state of the checkpoint from which the code can resume. @param {CodeStore} store */
function renderStoredRun({ document, inputs, resumable, wasTerminated, run }) {
  if (inputs) {
    const wasInterrupted = resumable && run && (wasTerminated || !run.isConsistent);
    return wasInterrupted
      ? html`<p class="help">Its last checkpoint is kept. Fix the code, and press Continue.</p>`
      : nothing;
  }
  if (!document?.run) return nothing;
  const { id, decisions, verdict, isFile } = document.run;
  return html`<p>This run is at ${formatCompact(decisions)} decisions. ${verdict}
    <span class="help" ?hidden=${!verdict}>This stored result has not been verified.</span>
    <a href="?view=compare&runs=${id}" ?hidden=${isFile}>Show its curves</a></p>`;
}
