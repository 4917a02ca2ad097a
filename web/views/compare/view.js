// The Compare view overlays the curves of stored runs, and replays one run's snapshots.
import { html, nothing, render } from "lit-html";
import { live } from "lit-html/directives/live.js";
import { repeat } from "lit-html/directives/repeat.js";
import { ChartCache, renderLegendMarker } from "../../components/chart.js";
import { downloadFile } from "../../components/download.js";
import { formatTitle, getErrorMessage } from "../../components/formatting.js";
import { renderError, renderSearchField } from "../../components/forms.js";
import { renderTable } from "../../components/table.js";
import { describeItem } from "../../storage/descriptions.js";
import { renderCodeDiff } from "./code-diff.js";
import { MAX_SELECTED_RUNS } from "./limits.js";
import { LINE_STYLES } from "./line-styles.js";
import { renderSeedStudy } from "./seed-study.js";
import { Timeline } from "./timeline.js";

/** @import {RunComparison, Difference, Item, Overlay} from "../../runtime/messages.js" */

const MAX_LISTED_RUNS = 30;

/** @type {import("../../app/types.js").Route["mount"]} */
export function mountCompareView(element, context) {
  const { library, workers, navigate } = context;
  const timeline = new Timeline(workers, renderView);
  const charts = new ChartCache();
  /** @type {string[]} */
  let selectedIds = [];
  /**
   * The comparison of the selected runs, once they have loaded.
   * @type {RunComparison | undefined}
   */
  let comparison;
  /** @type {import("../../runtime/messages.js").SeedStudy | null} */
  let study = null;
  /** @type {{items: Item[], total: number} | undefined} */
  let runListing;
  let [searchText, errorMessage, isVisible] = ["", "", false];

  /** @param {Promise<unknown>} promise */
  async function runAction(promise) {
    await promise.catch((error) => {
      errorMessage = getErrorMessage(error);
    });
    renderView();
  }

  /** @param {string} query */
  async function searchRuns(query) {
    [searchText, errorMessage] = [query, ""];
    const page = await library.listItems("runs", { search: searchText, limit: MAX_LISTED_RUNS });
    if (query === searchText) runListing = page;
  }

  /**
   * Loads and compares the runs in `requestedIds`. An unreadable run is deselected.
   * @param {string[]} requestedIds
   */
  async function loadComparison(requestedIds) {
    if (String(requestedIds) !== String(selectedIds)) [comparison, study] = [undefined, null];
    selectedIds = requestedIds;
    /** @type {string[]} */
    const loadedIds = [];
    for (const id of requestedIds) {
      await runAction(addRun(id).then(() => loadedIds.push(id)));
      if (requestedIds !== selectedIds) return;
    }
    const worker = loadedIds.length ? await workers.getEvaluationWorker() : undefined;
    const loadedComparison = await worker?.call(
      "compare.compare_runs",
      loadedIds,
      LINE_STYLES.length,
    );
    if (requestedIds !== selectedIds) return;
    [selectedIds, comparison] = [loadedIds, loadedComparison];
    timeline.setRuns(loadedComparison?.runs ?? []);
    renderView();
    const seedStudy =
      loadedIds.length > 1 && (await worker?.call("compare.compare_seeds", loadedIds));
    if (loadedIds === selectedIds) study = seedStudy || null;
  }

  /** @param {string} id */
  async function addRun(id) {
    const [worker, { name }, checkpoint] = await Promise.all([
      workers.getEvaluationWorker(),
      library.getItem("runs", id),
      library.getFile("runs", id),
    ]);
    await worker.call("compare.add_run", name, checkpoint);
  }

  async function saveCsv() {
    const worker = await workers.getEvaluationWorker();
    downloadFile("metrics.csv", await worker.call("compare.export_csv", selectedIds));
  }

  /** @param {string} id */
  function toggleRun(id) {
    const nextIds = selectedIds.includes(id)
      ? selectedIds.filter((otherId) => otherId !== id)
      : [...selectedIds, id];
    navigate("compare", { runs: nextIds.join(",") });
  }

  /** @param {{id: string, name: string, description?: string}} run */
  function renderRunOption({ id, name, description }) {
    const [lineStyle, isSelected] = [
      LINE_STYLES[selectedIds.indexOf(id)],
      selectedIds.includes(id),
    ];
    return html`<label class="run">
      <input type="checkbox" .checked=${live(isSelected)} ?disabled=${!isSelected && selectedIds.length >= MAX_SELECTED_RUNS}
        @change=${() => toggleRun(id)}>
      <span><b><bdi>${comparison?.names[id] ?? name}</bdi></b><span class="help">${description}</span></span>
      ${lineStyle ? renderLegendMarker(lineStyle) : nothing}
    </label>`;
  }

  function renderRunPicker() {
    if (runListing?.total === 0 && !searchText) {
      return html`<div class="panel stack none"><h2>No runs yet</h2>
        <p class="muted">Train twice with one setting changed, then come back to see what it did.</p>
        <a class="button primary" href="?view=train">Train an agent</a></div>`;
    }
    const listedRuns = (runListing?.items ?? []).map((item) => ({
      ...item,
      description: describeItem(item),
    }));
    const unlistedRuns = Object.entries(comparison?.names ?? {})
      .map(([id, name]) => ({ id, name }))
      .filter((run) => !listedRuns.some(({ id }) => id === run.id));
    return html`<section class="panel stack" aria-label="Runs">
      <header class="row">
        <h2>Runs <span class="help">Select up to ${MAX_SELECTED_RUNS}.
          ${(runListing?.total ?? 0) > MAX_LISTED_RUNS ? "Search to find older ones." : nothing}</span></h2>
        ${renderSearchField("Search runs", (query) => runAction(searchRuns(query)))}
        <button ?disabled=${!comparison} @click=${() => runAction(saveCsv())}>Download CSV</button>
      </header>
      <div class="runs">${repeat([...unlistedRuns, ...listedRuns], ({ id }) => id, renderRunOption)}</div>
    </section>`;
  }

  /** @param {RunComparison} comparison */
  function renderComparison(comparison) {
    const {
      runs,
      outcomes: outcomeOverlays,
      others: otherOverlays,
      differences,
      span: decisionSpan,
    } = comparison;
    const renderOverlay = (/** @type {Overlay} */ overlay) => {
      const { curves, notes } = overlay;
      const series = curves.map((curve, index) => ({
        curve,
        lineStyle: LINE_STYLES[index],
        note: notes[index],
      }));
      const spec = { ...overlay, title: formatTitle(overlay.title) };
      return charts.renderChart(spec, series, { xMax: decisionSpan });
    };
    const verdictItems = runs.map(
      ({ name, verdict }, index) =>
        html`<li>${renderLegendMarker(LINE_STYLES[index])} <b><bdi>${name}</bdi></b><br> <span class="muted">${verdict}</span></li>`,
    );
    const subsetHeading = html`<h2>The first ${runs.length} runs, one by one</h2>`;
    return html`
      ${study ? renderSeedStudy(study, charts) : nothing}
      ${selectedIds.length > runs.length ? subsetHeading : nothing}
      <ul class="panel stack verdicts" aria-label="Verdicts">${verdictItems}</ul>
      <h2>Curves <span class="help">The horizontal axis is decisions (environment steps).</span></h2>
      <div class="charts">${outcomeOverlays.map(renderOverlay)}</div>
      <details><summary>Other metrics</summary><div class="charts">${otherOverlays.map(renderOverlay)}</div></details>
      ${runs.length > 1 ? renderDifferences(runs, differences) : nothing}
      ${renderCodeDiff(comparison)}
      ${timeline.renderTimeline(runs)}`;
  }

  function renderView() {
    const loadingMessage =
      selectedIds.length && !errorMessage ? html`<p class="muted">Reading the runs…</p>` : nothing;
    const template = html`
      <p class="lead">Which setting made the difference? Overlay the curves of several runs, and watch one learn.</p>
      ${renderRunPicker()} ${renderError(errorMessage)} ${comparison ? renderComparison(comparison) : loadingMessage}`;
    render(template, element);
  }

  library.onChange((kind = "runs") => {
    if (isVisible && kind === "runs")
      runAction(Promise.all([searchRuns(searchText), loadComparison([...selectedIds])]));
  });

  return {
    onShow(params) {
      const urlIds = params.get("runs")?.split(",").filter(Boolean);
      // The tab's link has no parameters, and restores the last comparison.
      const requestedIds = [...new Set(urlIds ?? (isVisible ? [] : selectedIds))];
      if (!urlIds && requestedIds.length)
        navigate("compare", { runs: requestedIds.join(",") }, { replace: true });
      if (!isVisible) runAction(searchRuns(searchText));
      errorMessage =
        requestedIds.length > MAX_SELECTED_RUNS
          ? `Only the first ${MAX_SELECTED_RUNS} runs are shown.`
          : "";
      isVisible = true;
      runAction(loadComparison(requestedIds.slice(0, MAX_SELECTED_RUNS)));
      renderView();
    },
    onHide() {
      isVisible = false;
      timeline.stopPendingCode();
    },
  };
}

/**
 * Renders a table of the settings whose values differ between `runs`.
 * @param {RunComparison["runs"]} runs @param {Difference[]} rows
 */
function renderDifferences(runs, rows) {
  /** @type {Record<string, (row: Difference) => string>} */
  const columns = { Setting: ({ name }) => formatTitle(name) };
  for (const [index, { name }] of runs.entries()) {
    columns[`${LINE_STYLES[index].letter}: ${name}`] = ({ values }) => values[index];
  }
  const emptyMessage = html`<p class="muted">None: these runs have the same initial model and settings.</p>`;
  return html`<section class="panel stack">
    <h2>Settings that differ</h2>
    ${rows.length ? renderTable("Settings that differ", columns, rows) : emptyMessage}
  </section>`;
}
