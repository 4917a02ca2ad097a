// Renders runs that differ only in seed, as a band and confidence intervals for each variant.
import { html, nothing } from "lit-html";
import { renderLegendMarker } from "../../components/chart.js";
import { renderTable } from "../../components/table.js";
import { LINE_STYLES } from "./line-styles.js";
import { renderProtocolResults } from "./protocol-results.js";

/** @import {BandChart, Curve, SeedEstimate, SeedStudy, SeedTable} from "../../runtime/messages.js" */
/** @import {Series} from "../../components/chart.js" */

/** Labels variants with numbers, because letters identify single runs. @param {number} variantIndex */
const getVariantStyle = (variantIndex) => ({
  ...LINE_STYLES[variantIndex % LINE_STYLES.length],
  letter: `${variantIndex + 1}:`,
});

/** On a narrow screen, CSS shows `label` in place of the column's heading. @param {string} label @param {unknown} value */
const renderLabelledValue = (label, value) => html`<span data-label=${label}>${value}</span>`;

/**
 * A chart is recreated unless it receives the same series array.
 * @type {WeakMap<BandChart, Series[]>}
 */
const seriesCache = new WeakMap();

/**
 * Renders the confidence interval tables and band charts of `study`.
 * @param {SeedStudy} study @param {import("../../components/chart.js").ChartCache} charts
 */
export function renderSeedStudy({ variants, tables, charts: bandCharts, notes, protocol }, charts) {
  const renderVariantName = (/** @type {number} */ variantIndex) =>
    html`${renderLegendMarker(getVariantStyle(variantIndex))} <bdi>${variants[variantIndex].name}</bdi>`;
  /** @type {import("../../components/table.js").Columns<SeedEstimate>} */
  const columns = {
    Variant: ({ variant: variantIndex }) => renderVariantName(variantIndex),
    Result: ({ value }) => html`<b>${value}</b>`,
    Sticky: ({ sticky }) => renderLabelledValue("Sticky", sticky),
    "95% interval": ({ interval }) => renderLabelledValue("95% interval", interval),
    Seeds: ({ variant: variantIndex }) =>
      renderLabelledValue("Seeds", variants[variantIndex].seeds.join(", ")),
    Remark: ({ remark }) => remark,
  };
  const renderSeedTable = (/** @type {SeedTable} */ { title, levels, rows }) => html`
    <h3><bdi>${title}</bdi> <span class="help">${levels}</span></h3>${renderTable(title, columns, rows)}`;

  /** @param {BandChart} chart */
  function renderBandChart(chart) {
    const series =
      seriesCache.get(chart) ??
      chart.bands.map(([variantIndex, decisions, mean, min, max]) => ({
        curve: /** @type {Curve} */ ([decisions, mean]),
        band: [max, min].map((boundValues) => /** @type {Curve} */ ([decisions, boundValues])),
        lineStyle: getVariantStyle(variantIndex),
        note: variants[variantIndex].name,
      }));
    seriesCache.set(chart, series);
    return charts.renderChart(chart, series);
  }

  return html`
    ${protocol ? renderProtocolResults(protocol) : nothing}
    <section class="panel stack seed-study" aria-label="Seeds">
      <h2>Comparison over seeds <span class="help">Each 95% interval includes the variance between seeds and between levels. Sticky is the probability of repeating the previous action.</span></h2>
      ${tables.map(renderSeedTable)}
      ${notes.map((note) => html`<p class="help">${note}</p>`)}
    </section>
    <h2>Curves over seeds <span class="help">The line is the mean, and the band spans the minimum to the maximum.</span></h2>
    <div class="charts">${bandCharts.map(renderBandChart)}</div>`;
}
