// Formats a run's status. Screen readers announce the status line, so it contains no counters.
import { formatInteger, formatTitle } from "../../components/formatting.js";

/** @import {TrainingRun} from "./run.js" */
/** @import {TrainStore} from "./store.js" */

/** @param {TrainStore} store */
export function getStatusText({ run, setup, busyLabel, autosave }) {
  if (!run && setup.progress) return `${setup.progress.label}…`;
  if (busyLabel) return `${busyLabel}…`;
  if (!run) return setup.validationError ? "Not ready" : "Ready to learn";
  return getRunStatusText(run, autosave);
}

/** @param {TrainingRun} run @param {import("./autosave.js").Autosave} autosave */
export function getRunStatusText(run, autosave) {
  const { stage } = run.update;
  if (run.state === "lost") return "Python crashed. The last checkpoint is safe.";
  if (run.isComplete) return autosave.pendingWriteCount ? "Saving the run…" : formatTitle(stage);
  if (run.state === "opened") return "Opened, and ready to continue";
  if (run.state === "paused") return "Paused";
  if (run.isTrained) return "Testing the actor…";
  if (run.isPreviewingClone) {
    return run.cloneTimer
      ? `Showing the cloned actor. ${run.method.title} starts soon.`
      : "Showing the cloned actor";
  }
  if (stage === "growing") return "Growing the network…";
  if (stage === "cloning") return "Cloning the demos…";
  if (run.job?.kind === "clone") return "Testing the clone…";
  return `Training in ${formatTitle(run.pace)}`;
}

/**
 * Returns the progress of the run, or of the validation if there is no run.
 * @param {TrainStore} store @returns {{fraction?: number, label?: string}}
 */
export function getProgress({ run, setup }) {
  return run ? getRunProgress(run) : { fraction: setup.progress?.fraction };
}

/**
 * Returns the completed fraction of the run's current stage, with a label during training.
 * @param {TrainingRun} run @returns {{fraction: number, label?: string}}
 */
export function getRunProgress(run) {
  const { update, job, settings } = run;
  if (job?.kind === "final" || job?.kind === "clone") return { fraction: job.fraction };
  if (update.stage === "growing" || update.stage === "cloning")
    return { fraction: update.fraction_done };
  const decisionCount = Math.min(update.decisions, settings.decisions);
  return {
    fraction: settings.decisions ? decisionCount / settings.decisions : 1,
    label: `${formatInteger(decisionCount)} of ${formatInteger(settings.decisions)} decisions`,
  };
}
