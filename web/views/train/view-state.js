import { setViewState } from "../../app/view-state.js";
import { getRunStatusText } from "./status.js";

/**
 * Sets the Train view's state attributes from its store.
 * @param {HTMLElement} element
 * @param {import("./store.js").TrainStore} store
 */
export function setTrainViewState(element, { run, setup, busyLabel, autosave, error }) {
  if (busyLabel || (!run && setup.progress)) return setViewState(element, "loading");
  if (!run) return setViewState(element, "ready", error || setup.validationError?.error_message);
  const crashMessage = run.state === "lost" ? getRunStatusText(run, autosave) : "";
  setViewState(element, getRunState(run, autosave), error || run.error || crashMessage);
}

/** @param {import("./run.js").TrainingRun} run @param {import("./autosave.js").Autosave} autosave */
function getRunState(run, autosave) {
  if (run.isComplete) return autosave.pendingWriteCount ? "running" : "finished";
  if (!run.isBusy) return "paused";
  return run.isPreviewingClone ? "preview" : "running";
}
