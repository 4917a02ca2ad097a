// Renders the race results and the ranking table.
import { html, nothing } from "lit-html";
import { formatOutcome } from "../../components/episode-outcome.js";
import { formatInteger, formatPercent, formatPrecisePercent } from "../../components/formatting.js";
import { renderClearsCell, renderIntervalCell, renderTable } from "../../components/table.js";
import { getTrajectoryLength } from "../../renderer/trajectory.js";

/** @import {Ranking} from "../../runtime/messages.js" */
/** @import {ArenaModel, Racer} from "./store.js" */

/** @param {{colour: string, badge: string}} model */
const renderBadge = ({ colour, badge }) =>
  html`<span class="racer-badge" .style=${`background: ${colour}`}>${badge}</span>`;

/**
 * Renders the list of racers. The camera follows `followedRacer`.
 * @param {Racer[]} racers
 * @param {Racer | undefined} followedRacer
 * @param {{followRacer: (racer: Racer) => void, removeModel: (ref: string) => void}} actions
 */
export function renderRacers(racers, followedRacer, { followRacer, removeModel }) {
  const renderRacer = (/** @type {Racer} */ racer) => {
    const { label, ending, exposure, trajectory, scene, ref } = racer;
    const secondsText = ((getTrajectoryLength(trajectory) - 1) / scene.ticksPerSecond).toFixed(2);
    const detailLabels = [
      formatOutcome(ending),
      !ending.cause && `${secondsText} s`,
      exposure && `${exposure} level`,
    ];
    return html`<li>
      <button class="racer" aria-pressed=${racer === followedRacer} @click=${() => followRacer(racer)}>
        ${renderBadge(racer)}<bdi>${label}</bdi><small class="help">${detailLabels.filter(Boolean).join(" · ")}</small>
      </button>
      ${ref ? html`<button class="quiet small" aria-label="Remove ${label}" @click=${() => removeModel(ref)}>×</button>` : nothing}
    </li>`;
  };
  return html`<ol class="racers" aria-label="The race">${racers.map(renderRacer)}</ol>`;
}

/**
 * Renders one row per model, with its clear rates and confidence interval.
 * @param {Ranking} ranking @param {ArenaModel[]} racingModels
 */
export function renderRankingTable({ ranking, details }, racingModels) {
  /** @type {import("../../components/table.js").Columns<Ranking["ranking"][number]>} */
  const columns = {
    Rank: ({ rank }) => rank,
    Model: ({ model, entrant }) => html`${renderBadge(racingModels[entrant])}
      ${racingModels[entrant].session ? html`<bdi>${model}</bdi>` : html`<a title="View its network" href="?view=inspect&model=${encodeURIComponent(racingModels[entrant].ref)}"><bdi>${model}</bdi></a>`}`,
    "Clear rate": ({ share: fraction }) => html`<b>${formatPrecisePercent(fraction)}</b>`,
    "95% interval": renderIntervalCell,
    ...Object.fromEntries(
      ranking[0].results.map(({ sticky }, resultIndex) => [
        `Clears at sticky ${sticky}`,
        (/** @type {(typeof ranking)[number]} */ { results }) =>
          renderClearsCell(results[resultIndex]),
      ]),
    ),
    Progress: ({ progress }) => formatPercent(progress),
    "Decisions trained": ({ decisions }) =>
      decisions === null ? "unknown" : formatInteger(decisions),
    "Seen in training?": ({ exposure }) => exposure,
  };
  return html`<p class="muted">${details.join(" ")}</p>${renderTable("The ranking", columns, ranking)}`;
}
