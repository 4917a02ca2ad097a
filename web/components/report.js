// Renders and exports an evaluation report, and supplies its episodes to the episode player.

import { html, nothing, render } from "lit-html";
import { guard } from "lit-html/directives/guard.js";
import { keyed } from "lit-html/directives/keyed.js";
import { REPORT_COLUMNS, WIDE_SUITE } from "../runtime/constants.js";
import { downloadFile } from "./download.js";
import {
  formatCount,
  formatMeasurement,
  formatPercent,
  formatTitle,
  getErrorMessage,
} from "./formatting.js";
import { getReportRows, renderReplayButtons, replayEpisode } from "./replays.js";
import { renderClearsCell, renderIntervalCell, renderTable } from "./table.js";

/** @import {ReportContext, RunWorkers} from "../app/types.js" */
/** @import {LevelRow, Report, SuiteResult} from "../runtime/messages.js" */
/** @import {ReportRow} from "./replays.js" */
/** @import {Columns} from "./table.js" */
/** @typedef {{json: string, data: Report, model?: Uint8Array}} LoadedReport */

const SUITE_LABELS = new Map([
  ["campaign", "Campaign"],
  ["held-out", "Held out"],
  [WIDE_SUITE, "More held out"],
  ["recorded", "Recorded"],
  ["own", "Your levels"],
]);

const renderSuiteCell = (/** @type {{suite: string}} */ { suite }) =>
  SUITE_LABELS.get(suite) ?? suite;

/**
 * The heading and the cell renderer of each column in `REPORT_COLUMNS`.
 * @type {Record<string, [string, Columns<LevelRow | SuiteResult>[string]]>}
 */
const COLUMNS_BY_KEY = {
  sticky: ["Sticky", ({ sticky }) => sticky],
  exposure: ["Seen in training?", ({ exposure }) => exposure],
  episodes: ["Episodes", ({ episodes }) => episodes],
  clears: ["Clears", renderClearsCell],
  flawless: ["Flawless", ({ flawless }) => flawless],
  progress: ["Progress", ({ progress }) => formatPercent(progress)],
  return: [
    "Mean return",
    (row) =>
      formatMeasurement(row.return ?? 0, "return_interval" in row ? row.return_interval : null),
  ],
};

/**
 * Returns the outcome columns. The main outcome comes first, so that it is visible on a phone.
 * @param {boolean} hasGoal if true, the Clears cell includes the episode count
 */
function getOutcomeColumns(hasGoal) {
  const [primaryKey, ...secondaryKeys] = REPORT_COLUMNS[hasGoal ? "clears" : "return"];
  const conditionKeys = REPORT_COLUMNS.conditions.filter((key) => !hasGoal || key !== "episodes");
  return Object.fromEntries(
    [primaryKey, ...conditionKeys, ...secondaryKeys].map((key) => COLUMNS_BY_KEY[key]),
  );
}

/** @param {SuiteResult} result */
const formatReturnInterval = ({ return_interval }) =>
  return_interval?.map((bound) => formatMeasurement(bound, return_interval)).join(" to ") ?? "none";

/** @param {string} json @returns {LoadedReport} */
export const parseReport = (json) => ({ json, data: JSON.parse(json) });

/** Renders the verdict with its first sentence emphasised. @param {LoadedReport} report */
export function renderVerdict({ data }) {
  const [firstSentence, ...otherSentences] = data.verdict.split(/(?<=\.) /);
  return html`<p class="verdict"><strong>${firstSentence}</strong> ${otherSentences.join(" ")}</p>`;
}

/**
 * Renders a report's verdict, result tables and export buttons.
 * @param {string} title
 * @param {LoadedReport} report
 * @param {ReportContext} context
 */
export function renderReport(title, report, context) {
  const { workers, notify } = context;
  const { json, data } = report;
  const hasGoal = data.results.every((result) => result.return === undefined);
  const outcomeColumns = getOutcomeColumns(hasGoal);

  /** A report can have thousands of levels, so the table is rendered when it is expanded. */
  function renderLevelTable(/** @type {string} */ summary, /** @type {ReportRow[]} */ rows) {
    /** @type {Columns<ReportRow>} */
    const columns = {
      Level: ({ level, copy_of }) =>
        copy_of ? `${level} (a duplicate of ${copy_of}, not counted)` : level,
      Watch: (row) => renderReplayButtons(report, row, context),
      ...outcomeColumns,
      Suite: renderSuiteCell,
    };
    const renderTableOnToggle = (/** @type {{target: HTMLElement}} */ { target }) =>
      render(
        renderTable(`${title}, by level`, columns, rows),
        /** @type {HTMLElement} */ (target.lastElementChild),
      );
    return rows.length
      ? html`<details @toggle=${renderTableOnToggle}><summary>${summary}</summary><div></div></details>`
      : nothing;
  }

  /** @param {"md" | "csv" | "json"} extension */
  async function exportReport(extension) {
    try {
      const worker = await workers.getEvaluationWorker();
      const text =
        extension === "json"
          ? json
          : await worker.call("evaluation.export_report", json, extension);
      downloadFile(`report.${extension}`, text);
    } catch (error) {
      notify(getErrorMessage(error));
    }
  }

  function renderContent() {
    const rows = getReportRows(data);
    const samplingNote = data.sampling_advantage?.description;
    /** @type {Columns<SuiteResult>} */
    const columns = {
      Suite: renderSuiteCell,
      ...Object.fromEntries(Object.entries(outcomeColumns).slice(0, 1)),
      "95% interval": hasGoal ? renderIntervalCell : formatReturnInterval,
      ...outcomeColumns, // Its first key keeps the position above, next to its interval.
      Levels: ({ levels }) => levels,
    };
    return html`<section class="panel stack report">
      <h2>${title}</h2>
      ${renderVerdict(report)}
      <p class="help" ?hidden=${!hasGoal}>A clear is an episode that reaches the goal, and a flawless clear has no death. Progress is the fraction of the distance to the goal.</p>
      <p ?hidden=${!samplingNote}>${samplingNote}</p>
      <p class="muted">${data.details.filter((detail) => detail !== samplingNote).join(" ")}</p>
      ${renderTable(`${title}, by suite`, columns, data.results)}
      ${hasGoal && data.causes?.length ? renderFailureCauses(title, data) : nothing}
      ${renderLevelTable(
        "Level by level, with replays",
        rows.filter(({ suite }) => suite !== WIDE_SUITE),
      )}
      ${renderLevelTable(
        "More held-out levels, with replays",
        rows.filter(({ suite }) => suite === WIDE_SUITE),
      )}
      <div class="row">
        <span class="muted">Export as</span>
        <button class="small" @click=${() => exportReport("md")}>Markdown</button>
        <button class="small" @click=${() => exportReport("csv")}>CSV</button>
        <button class="small" @click=${() => exportReport("json")}>JSON</button>
        <span class="help">Model ${data.model.hash.slice(0, 12)}, seed ${data.settings.seed}.
          To repeat this evaluation, open the JSON file in Evaluate.</span>
      </div>
    </section>`;
  }
  return guard([report], () => keyed(report, renderContent()));
}

/** Renders a table with one column per failure cause. @param {string} title @param {Report} report */
function renderFailureCauses(title, { causes, results }) {
  /** @type {Columns<SuiteResult>} */
  const columns = { Suite: renderSuiteCell, Sticky: COLUMNS_BY_KEY.sticky[1] };
  for (const { cause } of causes) {
    columns[formatTitle(cause)] = ({ suite, sticky }) => {
      const causeRow = causes.find(
        (row) => row.cause === cause && row.suite === suite && row.sticky === sticky,
      );
      return html`${causeRow?.failures ?? 0}
        <span class="help">${causeRow?.deaths ? `(${formatCount(causeRow.deaths, "death")})` : ""}</span>`;
    };
  }
  return html`<h3>Failures by cause</h3>
    ${renderTable(`${title}, by cause`, columns, results)}
    <p class="help">Each cell counts the episodes that failed for that cause. A death ends an episode only on its last life.</p>`;
}

/**
 * Returns a source of the report's episodes, failures included, that cycles through the suites.
 * It also stores `model` in `report` for later replays.
 * @param {RunWorkers} workers
 * @param {Uint8Array} model
 * @param {LoadedReport} report
 * @param {string} modelLabel the model's display name
 * @returns {import("./episode-player.js").EpisodeSource}
 */
export function createReportEpisodeSource(workers, model, report, modelLabel) {
  const rows = getReportRows(Object.assign(report, { model }).data).filter(({ sticky }) => !sticky);
  const rowsBySuite = report.data.suites
    .filter(({ name }, _, allSuites) => name !== "campaign" || allSuites.length === 1)
    .map(({ name }) => rows.filter(({ suite }) => suite === name))
    .filter((suiteRows) => suiteRows.length);
  let episodeCount = 0;
  return async () => {
    if (!rowsBySuite.length) return null;
    const suiteRows = rowsBySuite[episodeCount % rowsBySuite.length];
    const row = suiteRows[Math.floor(episodeCount++ / rowsBySuite.length) % suiteRows.length];
    const episode = await replayEpisode(workers, report, row, 0);
    const labels = [modelLabel, row.level, `${row.exposure} level`];
    return { ...episode, labels, seconds: episode.ending.cause ? 10 : undefined };
  };
}
