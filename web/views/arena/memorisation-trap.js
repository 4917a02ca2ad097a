// The memorisation trap compares the champion with three models that trained on one district.
import { html, nothing } from "lit-html";
import { formatPrecisePercent } from "../../components/formatting.js";

export const TRAINING_LEVEL = "district-01";
export const TRAP_PARAMS = {
  models: "trap-neat,trap-jerk,trap-ppo,champion",
  level: TRAINING_LEVEL,
  trap: "1",
};

/** @import {ArenaStore} from "./store.js" */

/**
 * Renders the buttons that switch between the training level and an unseen level.
 * @param {ArenaStore} store @param {{showTrainingLevel: () => void, showUnseenLevel: () => void}} actions
 */
export function renderTrapSteps({ params, race }, actions) {
  const isTrainingLevel = params.level === TRAINING_LEVEL && !params.own;
  const modelRacers = race.value?.racers.filter(({ ref }) => ref) ?? [];
  const exposedModels = modelRacers.filter(({ exposure }) => exposure !== "unseen");
  const isUnseen = modelRacers.length > 0 && !exposedModels.length;
  const exposureNotes = exposedModels.map(
    ({ label, exposure }) =>
      `${label} ${exposure === "seen" ? "has" : "may have"} seen this level.`,
  );
  return html`<h2>The memorisation trap</h2>
    <p class="help">An evolved network, a memorised action sequence and a PPO actor each trained only on
      ${TRAINING_LEVEL}. The champion trained on many levels.</p>
    <div class="row actions">
      <button class="small" aria-pressed=${isTrainingLevel} @click=${actions.showTrainingLevel}>1. The level they trained on</button>
      <button class="small" aria-pressed=${isUnseen} @click=${actions.showUnseenLevel}>2. A level they have never seen</button>
    </div>
    <p class="help" ?hidden=${isTrainingLevel || !exposureNotes.length}>${exposureNotes.join(" ")}</p>`;
}

/**
 * Renders each model's result. All text about a model derives from its measured results.
 * @param {ArenaStore} store
 */
export function renderTrapResults({ trainingLevelRace, ranking }) {
  const resultItems = (trainingLevelRace.value ?? []).map(({ label, ending }, index) => {
    const rankingRow = ranking.value?.ranking.find(({ entrant }) => entrant === index);
    const unseenSummary =
      rankingRow &&
      `It clears ${formatPrecisePercent(rankingRow.share)} of episodes on unseen levels. ${describeGeneralisation(!ending.cause, rankingRow.interval)}`;
    return html`<li><b>${label}</b> ${ending.cause ? "fails" : "clears"} ${TRAINING_LEVEL}. ${unseenSummary}</li>`;
  });
  return html`<section class="panel stack trap">
    <p>A model can clear a training level by memorising it. Only levels that it has never
      seen measure generalisation.</p>
    ${resultItems.length ? html`<ul>${resultItems}</ul>` : nothing}
  </section>`;
}

/**
 * Describes a model's generalisation from the confidence interval of its unseen clear rate.
 * @param {boolean} clearsTrainingLevel @param {number[]} interval
 */
function describeGeneralisation(clearsTrainingLevel, [lowerBound, upperBound]) {
  if (lowerBound > 0.5) return "It generalises to most new levels.";
  if (upperBound >= 0.5)
    return "Its confidence interval includes 50%, so it may or may not clear most new levels.";
  return clearsTrainingLevel
    ? "It has overfitted to its training level."
    : "It fails both its training level and most new ones.";
}
