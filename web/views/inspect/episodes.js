// Renders the paths and outcomes of many episodes on one level.
import { html, nothing } from "lit-html";
import { formatOutcome } from "../../components/episode-outcome.js";
import { formatCompact, formatTitle } from "../../components/formatting.js";
import { renderTable } from "../../components/table.js";
import { PALETTE } from "../../renderer/palette.js";

/** @import {InspectStore} from "./store.js" */

/** @type {import("../../components/table.js").Columns<import("../../runtime/messages.js").CauseRow>} */
const CAUSE_COLUMNS = {
  Cause: ({ cause }) => formatTitle(cause),
  "Episodes ended": ({ failures }) => failures,
  Deaths: ({ deaths }) => deaths || "–",
};

/**
 * Returns the minimap traces of all episodes, with the displayed episode last.
 * @param {InspectStore} store @returns {import("../../components/minimap.js").EpisodeTrace[]}
 */
export const getEpisodeTraces = ({ episodes, episode }) => [
  ...episodes.map((otherEpisode) => ({ ...otherEpisode, colour: `${PALETTE.ghost}70` })),
  ...(episode ? [{ ...episode, colour: PALETTE.ink, badge: "" }] : []),
];

/**
 * Renders the minimap, a button for each episode, and the table of failure causes.
 * @param {InspectStore} store
 * @param {HTMLElement} minimap
 * @param {(episodeIndex: number) => void} onSelect
 */
export function renderEpisodes(store, minimap, onSelect) {
  const { episodes, causes, summary, isLive, playedAtDecisions } = store;
  const episodeCount = summary?.episodes ?? 0;
  const clearCount = episodes.filter(({ ending }) => !ending.cause).length;
  const episodeButtons = episodes.map(
    ({ ending }, episodeIndex) => html`<button class="small ${ending.cause ? "danger" : ""}"
      aria-label="Episode ${episodeIndex}: ${formatOutcome(ending)}" title=${formatOutcome(ending)}
      aria-pressed=${episodeIndex === store.episodeIndex} @click=${() => onSelect(episodeIndex)}>
      ${ending.cause ? "✕" : "✓"} ${episodeIndex}</button>`,
  );
  return html`<section class="panel stack all-episodes">
    <h2>The whole level: ${clearCount} of ${episodes.length} episodes cleared</h2>
    ${episodes.length < episodeCount ? html`<progress aria-label="Episodes played" max=${episodeCount} .value=${episodes.length}></progress>` : nothing}
    ${minimap}
    <p class="help"><b class="error">✕</b> a death, <b class="stall">▼</b> a stall. The thick path is
      the selected episode. All but episode 0 have sticky actions: the previous action sometimes repeats.
      ${isLive ? `This is the actor after ${formatCompact(playedAtDecisions)} decisions. Pause to update it.` : ""}</p>
    <div class="row" role="group" aria-label="Episodes">${episodeButtons}</div>
    ${causes.length ? renderTable("Failures by cause", CAUSE_COLUMNS, causes) : nothing}
  </section>`;
}
