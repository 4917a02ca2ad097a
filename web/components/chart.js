// Charts of a metric against decisions, each with current values and a caption.
import { html, nothing, render, svg } from "lit-html";
import uPlot from "uplot";
import { FONT, PALETTE } from "../renderer/palette.js";
import { formatCompact, formatMeasurement, formatPercent } from "./formatting.js";

/** @import {ChartSpec, Curve} from "../runtime/messages.js" */
/** @typedef {{colour: string, dash?: number[], letter?: string}} LineStyle */
/**
 * One line of a chart. Points may be appended to `curve` later. `band` is [upper edge, lower edge].
 * @typedef {{curve: Curve, lineStyle: LineStyle, note?: string, band?: Curve[]}} Series
 */

/** At most one live chart is redrawn per interval, so that no frame includes two redraws. */
const REDRAW_INTERVAL_MS = 150;
/** The minimum time between two redraws of a live chart. */
const MIN_REDRAW_DELAY_MS = { visible: 500, offScreen: 4000 };
const AXIS_OPTIONS = {
  stroke: PALETTE.muted,
  font: `11px ${FONT}`,
  grid: { stroke: `${PALETTE.muted}18`, width: 1 },
  ticks: { show: false },
};

/** Returns the width in CSS pixels that fits the longest label. @param {uPlot} _ @param {string[] | null} labels */
function getAxisWidth(_, labels) {
  return Math.max(46, ...(labels ?? []).map((label) => 14 + 7 * label.length));
}

/**
 * Renders a sample of a series' line, followed by its letter.
 * @param {LineStyle} lineStyle
 */
export function renderLegendMarker({ letter, colour, dash = [] }) {
  const stroke = svg`<path d="M0 4h28" stroke=${colour} stroke-width="2.5" stroke-dasharray=${dash.join(" ")} />`;
  return html`<span class="legend-marker"><svg viewBox="0 0 28 8" aria-hidden="true">${stroke}</svg>${letter}</span>`;
}

/** Caches a view's charts by metric across renders. */
export class ChartCache {
  /** The charts, least recently redrawn first. @type {Map<string, Chart>} */
  #charts = new Map();

  constructor() {
    setInterval(() => {
      const redrawnEntry =
        !document.hidden &&
        [...this.#charts].find(([, chart]) => chart.isDue && chart.redrawIfStale());
      if (redrawnEntry && this.#charts.delete(redrawnEntry[0])) this.#charts.set(...redrawnEntry);
    }, REDRAW_INTERVAL_MS);
  }

  /**
   * Updates or creates the chart for `spec.metric`, and returns its element.
   * @param {ChartSpec} spec
   * @param {Series[]} seriesList
   * @param {object} [options]
   * @param {number} [options.xMax] defaults to the last point's x
   * @param {boolean} [options.isLive] whether points are being appended, which limits the redraws
   */
  renderChart(spec, seriesList, { xMax, isLive } = {}) {
    const chart = this.#charts.get(spec.metric) ?? new Chart();
    this.#charts.set(spec.metric, chart);
    chart.setSeries(spec, seriesList, xMax);
    if (!isLive) chart.redrawIfStale();
    return chart.element;
  }
}

/** A line chart of one metric, with its title, current value and caption. */
export class Chart {
  element = document.createElement("figure");
  #plotContainer = document.createElement("div");
  /** @type {ChartSpec | undefined} */
  #spec;
  /** @type {Series[]} */
  #series = [];
  #xMax = 0;
  /** @type {uPlot | undefined} */
  #plot;
  #drawnPointCount = -1;
  #lastDrawTime = 0;
  #size = { width: 0, height: 0 };
  #isVisible = false;

  constructor() {
    this.element.className = "panel chart";
    new ResizeObserver(([{ contentRect }]) => {
      this.#size = { width: Math.floor(contentRect.width), height: contentRect.height };
      this.redrawIfStale();
    }).observe(this.#plotContainer);
    new IntersectionObserver((entries) => {
      this.#isVisible = entries[entries.length - 1].isIntersecting;
    }).observe(this.element);
  }

  /**
   * Replaces the chart's series. The next `redrawIfStale` call draws them.
   * @param {ChartSpec} spec
   * @param {Series[]} seriesList
   */
  setSeries(spec, seriesList, xMax = 0) {
    const previousSeries = this.#series;
    const hasSameCurves =
      previousSeries.length === seriesList.length &&
      previousSeries.every((series, index) => series.curve === seriesList[index].curve);
    if (hasSameCurves && spec === this.#spec) return;
    [this.#spec, this.#series, this.#xMax] = [spec, seriesList, xMax];
    if (!hasSameCurves) {
      this.#plot?.destroy();
      [this.#plot, this.#drawnPointCount] = [undefined, -1];
    }
    this.#renderCaption();
  }

  /** Whether the delay between redraws has passed. A chart that shows no line has no delay. */
  get isDue() {
    const delayMs = MIN_REDRAW_DELAY_MS[this.#isVisible ? "visible" : "offScreen"];
    return this.#drawnPointCount < 2 || performance.now() - this.#lastDrawTime > delayMs;
  }

  /** Redraws the chart if its points or its width have changed. Returns whether it was redrawn. */
  redrawIfStale() {
    const [size, pointCount] = [this.#size, this.#pointCount];
    const isResized = this.#plot?.width !== size.width;
    if (!size.width || (pointCount === this.#drawnPointCount && !isResized)) return false;
    const curves = [
      ...this.#series.map(({ curve }) => curve),
      ...this.#series.flatMap(({ band = [] }) => band),
    ];
    const data = curves.length > 1 ? uPlot.join(curves) : curves[0];
    this.#plot ??= new uPlot({ ...size, ...this.#createPlotOptions() }, data, this.#plotContainer);
    if (isResized) this.#plot.setSize(size);
    this.#plot.setData(data);
    [this.#drawnPointCount, this.#lastDrawTime] = [pointCount, performance.now()];
    this.#renderCaption();
    return true;
  }

  get #pointCount() {
    return this.#series.reduce((sum, { curve }) => sum + curve[0].length, 0);
  }

  get #formatter() {
    return this.#spec?.is_fraction ? formatPercent : formatMeasurement;
  }

  /** @param {number[]} ticks of the y axis, which get enough digits to differ from each other */
  #formatTicks(ticks) {
    if (this.#spec?.is_fraction) return ticks.map(formatPercent);
    return ticks.map((tick) => formatMeasurement(tick, ticks.slice(0, 2), true));
  }

  /** Renders each series' value at the pointer, or its last value if there is no pointer. */
  #renderCaption() {
    const cursorX = this.#plot?.data[0][this.#plot.cursor.idx ?? -1];
    const formatReading = (/** @type {Series} */ { curve: [decisions, values] }) => {
      const value = values[decisions.findLastIndex((x) => x <= (cursorX ?? x))];
      return value === undefined ? "no data yet" : this.#formatter(value);
    };
    const [firstSeries] = this.#series;
    const cursorSuffix = cursorX === undefined ? "" : ` at ${formatCompact(cursorX)}`;
    const legend = this.#series.map(
      (series) =>
        html`<span>${renderLegendMarker(series.lineStyle)} <b>${formatReading(series)}</b> ${series.note}</span>`,
    );
    const template = html`
      <header><h3>${this.#spec?.title}</h3>
        <span class="reading">${firstSeries.lineStyle.letter ? cursorSuffix || "at the end" : formatReading(firstSeries) + cursorSuffix}</span></header>
      ${this.#plotContainer}
      <figcaption class="help">${firstSeries.lineStyle.letter ? legend : nothing}${this.#spec?.description}</figcaption>`;
    this.element.classList.toggle("empty", !this.#pointCount);
    render(template, this.element);
  }

  /** @returns {Omit<uPlot.Options, "width" | "height">} */
  #createPlotOptions() {
    const series = this.#series.map(({ curve, lineStyle: { colour, dash = [] } }) => ({
      stroke: colour,
      dash: dash.map((length) => length * devicePixelRatio),
      width: 1.5,
      spanGaps: true,
      points: { show: () => curve[0].length < 25, size: 5, fill: colour },
    }));
    const bandedSeries = this.#series.filter(({ band }) => band);
    const bandEdgeOptions = { stroke: "transparent", spanGaps: true, points: { show: false } };
    const bands = bandedSeries.map(({ lineStyle }, index) => {
      const upperEdgeIndex = 1 + series.length + 2 * index;
      return /** @type {uPlot.Band} */ ({
        series: [upperEdgeIndex, upperEdgeIndex + 1],
        fill: `${lineStyle.colour}30`,
      });
    });
    return {
      bands,
      legend: { show: false },
      padding: [8, 16, 0, 0],
      cursor: { y: false, drag: { x: false, y: false } },
      scales: {
        x: { time: false, range: (_, __, dataMax) => [0, this.#xMax || dataMax || 1] },
        y: this.#spec?.is_fraction ? { range: [0, 1] } : {},
      },
      axes: [
        { ...AXIS_OPTIONS, size: 22, space: 60, values: (_, ticks) => ticks.map(formatCompact) },
        {
          ...AXIS_OPTIONS,
          size: getAxisWidth,
          space: 24,
          values: (_, ticks) => this.#formatTicks(ticks),
        },
      ],
      series: [
        {},
        ...series,
        ...bandedSeries.flatMap(() => [{ ...bandEdgeOptions }, { ...bandEdgeOptions }]),
      ],
      hooks: { setCursor: [() => this.#renderCaption()] },
    };
  }
}
