// Replays the episodes of a report.
import { html, render } from "lit-html";
import { getGameTitle } from "../app/games.js";
import { isTaskScene } from "../renderer/task-renderer.js";
import { formatOutcome } from "./episode-outcome.js";
import { getErrorMessage } from "./formatting.js";
import { ReplayPlayer } from "./replay-player.js";

/** @import {ReportContext, RunWorkers} from "../app/types.js" */
/** @import {FinishedEpisode, FailureRow, LevelRow, LevelText, Report} from "../runtime/messages.js" */
/** @import {LoadedReport} from "./report.js" */
/** @typedef {LevelRow & {file: LevelText, failures: FailureRow[]}} ReportRow a result row with its level file and its episodes that were not flawless */

/**
 * Joins each row with its level and its failures. The report lists all three in the same order.
 * @param {Report} report @returns {ReportRow[]}
 */
export function getReportRows({ rows, suites, mishaps = [] }) {
  const stickyValues = [...new Set(rows.map(({ sticky }) => sticky))];
  const levels = suites.flatMap(({ levels }) => stickyValues.flatMap(() => levels));
  let failureOffset = 0;
  return rows.map((row, index) => {
    const { name, text } = levels[index];
    const startOffset = failureOffset;
    failureOffset += row.episodes - row.flawless;
    return { ...row, file: { name, text }, failures: mishaps.slice(startOffset, failureOffset) };
  });
}

/**
 * Replays one episode of `row`. A report without a model uses the training run's actor, whose hash
 * Python verifies.
 * @param {RunWorkers} workers @param {LoadedReport} report @param {ReportRow} row @param {number} episodeIndex
 */
export async function replayEpisode(workers, { data, model }, { file, sticky }, episodeIndex) {
  const modelBytes =
    model ?? (await (await workers.getTrainingWorker()).call("training.export_file", "actor"));
  const episodeSpec = {
    hash: data.model.hash,
    settings: data.settings,
    level: file,
    sticky,
    number: episodeIndex,
  };
  return (await workers.getEvaluationWorker()).call(
    "evaluation.replay_report_episode",
    modelBytes,
    episodeSpec,
  );
}

/**
 * Renders a replay button for each episode of `row`.
 * @param {LoadedReport} report @param {ReportRow} row @param {ReportContext} context
 */
export const renderReplayButtons = (report, row, { workers, notify }) =>
  Array.from({ length: row.episodes }, (_, episodeIndex) => {
    const failure = row.failures.find(({ episode }) => episode === episodeIndex);
    const cause = row.return === undefined ? failure?.cause : null;
    const title = `${row.level}, sticky ${row.sticky}, episode ${episodeIndex + 1}`;
    const openReplay = () =>
      replayEpisode(workers, report, row, episodeIndex).then(
        (episode) => showReplayDialog(title, episode),
        (error) => notify(getErrorMessage(error)),
      );
    return html`<button class="small ${cause ? "danger" : ""}" @click=${openReplay}>
      <span aria-hidden="true">▶</span><span class="visually-hidden">Replay ${title}:</span>
      ${cause ? `✕ ${cause}` : episodeIndex + 1}
    </button>`;
  });

/** @param {string} title @param {FinishedEpisode} episode */
function showReplayDialog(title, episode) {
  const dialog = document.createElement("dialog");
  dialog.className = "panel stack replay";
  dialog.ariaLabel = `Replay of ${title}`;
  const player = new ReplayPlayer();
  render(
    html`<header class="row">
        <h2><bdi>${title}</bdi></h2>
        <span class="badge">${isTaskScene(episode.scene) ? getGameTitle(episode.scene.game) : formatOutcome(episode.ending)}</span>
        <button class="small" @click=${() => dialog.close()}>Close</button>
      </header>
      ${player.element}`,
    dialog,
  );
  dialog.onclose = () => {
    player.stopAnimation();
    player.renderer.destroy();
    dialog.remove();
  };
  document.body.append(dialog);
  dialog.showModal();
  player.loadReplay(episode);
  player.startAnimation();
}
