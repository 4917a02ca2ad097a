// Renders three cards beside the level: the model's episode, the solver's result and validation.
import { html, nothing } from "lit-html";
import { isStall } from "../../components/episode-outcome.js";
import { formatCount, formatPercent } from "../../components/formatting.js";
import { renderError, renderProgressBar } from "../../components/forms.js";
import { getTilePaths } from "./drawing.js";

/** @import {Model} from "../../storage/models.js" */
/** @import {FinishedEpisode, LevelAnalysis, Diagnostic, SearchProgress} from "../../runtime/messages.js" */
/** @import {TilePosition} from "./grid.js" */
/** @import {EditorStore} from "./store.js" */

const MAX_WARNINGS = 5;
/** @type {Record<string, string>} */
const CAUSE_LABELS = { fall: "falls", spikes: "lands on spikes", drone: "hits a drone" };
/** @type {Record<string, string>} */
const CONTAMINATION_MESSAGES = {
  pending: "Checking whether it has seen this level…",
  seen: "It has seen this level, or a near copy.",
  unseen: "It has never seen this level.",
};

/**
 * Renders the analysis panel for the current level.
 * @param {EditorStore} store @param {() => void} openModelPicker
 */
export function renderAnalysis(store, openModelPicker) {
  const analysis = store.visibleAnalysis;
  return html`<div class="analysis panel stack" aria-busy=${!!analysis && !store.analysis.value}>
    ${renderModelCard(store, analysis, openModelPicker)} ${renderSolverCard(store, analysis)} ${renderRulesCard(store, analysis)}
  </div>`;
}

/** @param {"good" | "bad" | "open"} status @param {string} text */
const renderHeadline = (status, text) => html`<p class="headline ${status}" aria-live="polite">
  <span aria-hidden="true">${{ good: "✓", bad: "✕", open: "…" }[status]}</span>${text}</p>`;

/**
 * Renders a button that scrolls the canvas to `tile`.
 * @param {EditorStore} store @param {TilePosition} tile @param {string} label
 */
function renderTileButton({ canvas }, tile, label) {
  function revealTile() {
    canvas.element.focus();
    canvas.scrollToTile(tile);
  }
  return html`<button class="small quiet tile-link" @click=${revealTile}>${label}</button>`;
}

/** @param {EditorStore} store @param {LevelAnalysis | undefined} analysis @param {() => void} openModelPicker */
function renderModelCard(store, analysis, openModelPicker) {
  const { model, modelWarning } = store;
  const pendingLabel = analysis?.fault
    ? "The level must be valid first"
    : model
      ? "Playing"
      : "No model";
  return html`<section class="stack" aria-label="The model">
    <header class="row">
      <h2><i class="key model"></i><bdi>${model?.name ?? "The model"}</bdi></h2>
      <button class="small" @click=${openModelPicker}>Choose a model…</button>
    </header>
    ${renderError(modelWarning)}
    ${analysis?.attempt ? renderModelEpisode(store, analysis.attempt, analysis.exposure) : renderHeadline("open", pendingLabel)}
    ${model ? renderSearch(store, model) : nothing}
  </section>`;
}

/** @param {EditorStore} store @param {FinishedEpisode} episode */
function renderModelEpisode(store, { ending, trajectory }, exposure = "pending") {
  const { cause, progress, deaths } = ending;
  const deathSummary = deaths.length
    ? `after ${formatCount(deaths.length, "death")}`
    : "with no death";
  const lifePaths = getTilePaths(store.setup.standing.scene, trajectory);
  const [x, y] =
    lifePaths[isStall(ending) ? lifePaths.length - 1 : Math.max(deaths.length - 1, 0)].slice(-2);
  const tile = /** @type {TilePosition} */ ([Math.floor(x), Math.floor(y)]);
  const failureText = isStall(ending) ? "gets stuck" : CAUSE_LABELS[deaths.at(-1)?.cause ?? ""];
  return html`
    ${cause ? renderHeadline("bad", `Fails, ${formatPercent(Math.min(progress, 0.99))} of the way`) : renderHeadline("good", `Clears it ${deathSummary}`)}
    <p class="help">
      ${failureText ? html`It ${failureText} at ${renderTileButton(store, tile, `column ${tile[0] + 1}`)}.` : nothing}
      This is one episode, with no sticky actions. ${CONTAMINATION_MESSAGES[exposure]}
    </p>`;
}

/** @param {EditorStore} store @param {Model} model */
function renderSearch(store, model) {
  const { search, runAction } = store;
  const { value: searchProgress, isBusy } = search;
  const openInEvaluate = () => runAction(() => store.saveLevel("evaluate", { model: model.ref }));
  return html`
    <button class=${searchProgress?.found ? "" : "primary"}
      @click=${() => runAction(() => (isBusy ? search.stop() : store.startSearch(model)))}>
      ${isBusy ? "Stop searching" : "Find a level that this model fails"}
    </button>
    ${isBusy ? renderProgressBar(search.fraction, `${formatCount(searchProgress?.attempt_count ?? 0, "level")} tried`) : nothing}
    ${renderError(search.error)}
    <p class="help" aria-live="polite">${searchProgress?.done ? formatSearchResult(searchProgress) : nothing}</p>
    ${searchProgress?.found ? html`<button class="primary" @click=${openInEvaluate}>Test it in Evaluate</button>` : nothing}`;
}

/** @param {SearchProgress} progress */
function formatSearchResult({ found: foundLevel, max_attempts: maxAttemptCount }) {
  if (!foundLevel)
    return `The model failed none of ${maxAttemptCount} levels. Search again, or build one yourself.`;
  const { is_user_level: isUserLevel, changes: changeCount, episodes: episodeCount } = foundLevel;
  const levelDescription = `${isUserLevel ? "your level" : "a generated level"} ${changeCount ? `with ${formatCount(changeCount, "change")}` : "as it is"}`;
  return `Found one: ${levelDescription}. The model fails all ${episodeCount} of Evaluate's episodes.${isUserLevel && !changeCount ? "" : " Undo restores your level."}`;
}

/** @param {EditorStore} store @param {LevelAnalysis} [analysis] */
function renderSolverCard(store, analysis) {
  const {
    fault: validationError,
    done: isDone,
    route,
    fraction_done: fraction = 0,
    furthest: furthestColumn = 0,
  } = analysis ?? {};
  const tileButton = renderTileButton(store, [furthestColumn, 0], `column ${furthestColumn + 1}`);
  const progressTemplate = html`${renderHeadline("open", validationError ? "The level must be valid first" : "Searching")}
    <progress aria-label="The solver's budget" ?hidden=${!!validationError} .value=${fraction}></progress>`;
  const resultTemplate = route
    ? html`${renderHeadline("good", "Cleared")}
        <p class="help">A solution without a death exists. It is drawn dotted if the model fails.</p>`
    : html`${renderHeadline("bad", "Not found within the budget")}
        <p class="help">The search reached ${tileButton}. That does not prove the level impossible.</p>`;
  return html`<section class="stack" aria-label="The solver">
    <h2><i class="key solver"></i>The solver</h2>
    ${isDone && !validationError ? resultTemplate : progressTemplate}
  </section>`;
}

/** @param {EditorStore} store @param {LevelAnalysis} [analysis] */
function renderRulesCard(store, analysis) {
  const { fault: validationError, warnings = [] } = analysis ?? {};
  /** @param {Diagnostic} diagnostic */
  const renderDiagnostic = ({ text, tile }) => html`<li>${text}
    ${tile ? renderTileButton(store, tile, `Row ${tile[1] + 1}, column ${tile[0] + 1}`) : nothing}</li>`;
  const validLabel = warnings.length
    ? `Valid, with ${formatCount(warnings.length, "warning")}`
    : "Valid";
  return html`<section class="stack" aria-label="The rules">
    <h2>The rules</h2>
    ${analysis ? renderHeadline(validationError ? "bad" : "good", validationError ? "Not valid" : validLabel) : renderHeadline("open", "Checking")}
    ${
      validationError || warnings.length
        ? html`<ul>${(validationError ? [validationError] : warnings.slice(0, MAX_WARNINGS)).map(renderDiagnostic)}</ul>`
        : html`<p class="help">A level needs one start, and one goal to its right. Checkpoints go between them.</p>`
    }
  </section>`;
}
