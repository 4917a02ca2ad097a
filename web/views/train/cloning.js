import { html, nothing } from "lit-html";
import { formatCount, formatPrecisePercent } from "../../components/formatting.js";

const DEMO_COUNT_HINT =
  "A clone of one demo rarely clears another level. It takes tens of good demos, on varied levels, " +
  "to clear most unseen ones.";

/** @import {CloningSummary} from "../../runtime/messages.js" */

/**
 * Renders a warning if the clone was rejected for scoring below its parent model.
 * @param {CloningSummary | null} summary
 */
export function renderCloneRejection(summary) {
  if (!summary?.comparison?.worse) return nothing;
  const {
    levels: levelCount,
    before: parentClearCount,
    after: cloneClearCount,
  } = summary.comparison;
  return html`<p class="error">The clone was rejected: it cleared ${cloneClearCount} of ${levelCount} validation
    levels, and the initial model cleared ${parentClearCount}. Training continues from the initial model. To use
    the clone anyway, turn on Keep clone.</p>`;
}

/**
 * Renders the clone's accuracy, and the error from converting key presses into actions.
 * @param {CloningSummary} summary
 */
export function renderCloningSummary(summary) {
  const validationDemos = formatCount(summary.held_back_demos, "demo");
  /** @type {[number | null, string][]} */
  const statistics = [
    [summary.accuracy, "accuracy on the demos' actions"],
    [summary.held_back_accuracy, `accuracy on ${validationDemos} held out for validation`],
    [summary.changed, "of labels differ from the keys that were held"],
    [summary.tied, "of labels were a tie between two actions"],
    [summary.presses_between, "of key presses began between decisions"],
    [summary.presses_lost, "of key presses were dropped as a result"],
  ];
  const renderStatistic = (/** @type {[number | null, string]} */ [fraction, description]) =>
    fraction === null
      ? nothing
      : html`
    <li><strong>${formatPrecisePercent(fraction)}</strong><span class="help">${description}</span></li>`;
  return html`<section class="panel stack">
    <h2>Cloned from ${formatCount(summary.demos, "demo")}</h2>
    <p class="muted">Behaviour cloning trains the agent to predict the demos' actions. Their key presses
      were converted to ${formatCount(summary.samples, "label")}, one action per decision.
      ${summary.held_back_demos ? "" : "No demo was held out for validation."} ${DEMO_COUNT_HINT}</p>
    <ul class="statistics">${statistics.map(renderStatistic)}</ul>
  </section>`;
}
