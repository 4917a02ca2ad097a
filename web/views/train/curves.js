// Stores a run's metrics and renders their charts.
import { html } from "lit-html";
import { PALETTE } from "../../renderer/palette.js";

/** @import {ChartSpec, Curve, Update} from "../../runtime/messages.js" */
/** @import {ChartCache} from "../../components/chart.js" */
/** @import {TrainingRun} from "./run.js" */

/** How many of a run's charts Train shows directly below the canvas. */
export const MAIN_CHART_COUNT = 2;

/** Stores a run's curves by metric name or evaluation kind. */
export class Curves {
  /** @type {Map<string, Curve>} */
  #curves = new Map();

  /**
   * Returns the curve of `metric`, and creates an empty one if it has none.
   * @param {string} metric
   */
  getCurve(metric) {
    const curve = this.#curves.get(metric) ?? [[], []];
    this.#curves.set(metric, curve);
    return curve;
  }

  /**
   * Appends the metrics in an update's JSON Lines `rows`. Null values are skipped.
   * @param {Update} update
   */
  appendRows({ rows }) {
    for (const line of rows.split("\n").filter(Boolean)) {
      /** @type {Record<string, number>} */
      const row = JSON.parse(line);
      for (const metric in row) {
        if (row[metric] === null) continue;
        const [decisions, values] = this.getCurve(metric);
        decisions.push(row.decisions);
        values.push(row[metric]);
      }
    }
  }
}

/** @param {ChartCache} charts @param {TrainingRun} run @param {ChartSpec} spec @param {string} [colour] */
function renderChart(charts, run, spec, colour) {
  const lineStyle = { colour: colour ?? (spec.is_fraction ? PALETTE.checkpoint : PALETTE.solid) };
  const seriesList = [{ curve: run.curves.getCurve(spec.metric), lineStyle }];
  return charts.renderChart(spec, seriesList, { isLive: run.isBusy });
}

/**
 * Renders the run's first `MAIN_CHART_COUNT` charts.
 * @param {ChartCache} charts @param {TrainingRun} run
 */
export function renderMainCharts(charts, run) {
  const specs = run.results.charts.slice(0, MAIN_CHART_COUNT);
  return html`<div class="charts main-charts">${specs.map((spec) => renderChart(charts, run, spec))}</div>`;
}

/**
 * Renders the run's charts, except the first `skipCount`, which are displayed elsewhere.
 * @param {ChartCache} charts @param {TrainingRun} run @param {number} skipCount
 */
export function renderCurves(charts, run, skipCount = 0) {
  const { curves, results, method } = run;
  const learnerCharts = method.charts.filter(({ metric }) => curves.getCurve(metric)[0].length);
  return html`
    <h2>Is it learning? <span class="help">The horizontal axis is decisions (environment steps).</span></h2>
    <div class="charts">
      ${results.charts.slice(skipCount).map((spec) => renderChart(charts, run, spec))}
    </div>
    <h2 ?hidden=${!learnerCharts.length}>Learner diagnostics</h2>
    <div class="charts">${learnerCharts.map((spec) => renderChart(charts, run, spec, PALETTE.ghost))}</div>`;
}
