import { html, nothing, render } from "lit-html";
import { getErrorMessage } from "../components/formatting.js";
import { getAssetUrl } from "../runtime/assets.js";
import { startPythonWorker } from "../runtime/python-worker.js";

/** @import {PythonWorker, BootProgress} from "../runtime/python-worker.js" */

const OUTDATED_MESSAGE =
  "The lab was updated after this page was opened. Reload the page: your runs and demos are kept.";

/** Resolves to true if the server no longer serves this build's main script. */
const isBuildOutdated = () =>
  fetch(getAssetUrl("main.js"), { cache: "no-store" }).then(
    ({ status }) => status === 404,
    () => false,
  );

/**
 * Returns the lazy worker getters, and renders boot progress and boot errors in `element`.
 * @param {HTMLElement} element
 * @returns {import("./types.js").Workers}
 */
export function createWorkers(element) {
  /** @type {Map<string, BootProgress>} */
  const bootProgress = new Map();
  let errorMessage = "";

  function renderBootStatus() {
    const [progress] = bootProgress.values();
    render(
      progress
        ? renderProgressCard(progress)
        : errorMessage
          ? renderFailureCard(errorMessage)
          : nothing,
      element,
    );
  }

  /**
   * @param {string} workerName
   * @param {boolean} needsNumpy
   */
  async function bootWorker(workerName, needsNumpy) {
    errorMessage = "";
    const onProgress = (/** @type {BootProgress} */ progress) => {
      const label = `${progress.label}, for ${workerName}`;
      bootProgress.set(workerName, { ...progress, label });
      renderBootStatus();
    };
    try {
      return await startPythonWorker({ numpy: needsNumpy, onProgress });
    } catch (error) {
      errorMessage = (await isBuildOutdated()) ? OUTDATED_MESSAGE : getErrorMessage(error);
      throw new Error(errorMessage, { cause: error });
    } finally {
      bootProgress.delete(workerName);
      renderBootStatus();
    }
  }

  /** @type {Map<string, Promise<PythonWorker>>} */
  const workersByName = new Map();

  /** @param {string} workerName */
  function getWorker(workerName) {
    let workerPromise = workersByName.get(workerName);
    if (!workerPromise) {
      const removeWorker = () => workersByName.delete(workerName);
      workerPromise = bootWorker(workerName, workerName !== "play");
      workerPromise.then((bootedWorker) => bootedWorker.onCrash(removeWorker), removeWorker);
      workersByName.set(workerName, workerPromise);
    }
    return workerPromise;
  }

  return {
    getPlayWorker: () => getWorker("play"),
    getTrainingWorker: () => getWorker("training"),
    getEvaluationWorker: () => getWorker("evaluation"),
    getAnyWorker: () => workersByName.get("evaluation") ?? getWorker("play"),
  };
}

/** @param {BootProgress} progress */
const renderProgressCard = ({ label, loaded, total }) => html`
  <label class="toast boot">${label}<progress max=${total} .value=${loaded}></progress></label>`;

/** @param {string} errorMessage */
const renderFailureCard = (errorMessage) => html`
  <p class="toast error">${errorMessage}<button @click=${() => location.reload()}>Reload</button></p>`;
