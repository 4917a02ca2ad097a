import { html, nothing, render } from "lit-html";
import { formatCount, formatPercent } from "../../components/formatting.js";
import { clamp } from "../../renderer/camera.js";
import { formatSigned, renderBar } from "./attribution.js";
import { NetworkDiagram } from "./diagram.js";
import { getMaxMagnitude } from "./observation.js";
import { renderSaliency } from "./saliency.js";

/** @import {DecisionTrace, ModelSummary, NetworkOutline} from "../../runtime/messages.js" */
/**
 * One decision and all the data that is needed to draw it.
 * @typedef {{summary: ModelSummary, network: NetworkOutline | null, decision: DecisionTrace, unit: number | null}} DecisionFrame
 */

/** @type {Record<string, number>} */
const KEY_OFFSETS = {
  ...{ ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 },
  ...{ PageDown: 10, PageUp: -10, End: Infinity, Home: -Infinity },
};
/** @type {Record<string, string>} */
const NO_NETWORK_MESSAGES = {
  sequence: "No network. It replays a fixed action sequence, and ignores its observations.",
  script: "No network. A fixed script chooses its actions.",
};

/** Displays the inputs, hidden units and outputs with their activations for one decision. */
export class NetworkView {
  element = document.createElement("div");
  #diagram = new NetworkDiagram();
  /** @type {DecisionFrame | undefined} */
  #frame;
  #onSelect;

  /** @param {(unit: number | null) => void} onSelect */
  constructor(onSelect) {
    this.#onSelect = onSelect;
    this.element.className = "network";
    new ResizeObserver(() => this.#frame && this.#drawDiagram(this.#frame, true)).observe(
      this.element,
    );
  }

  /**
   * Renders the inputs, hidden units and outputs of the decision in `frame`.
   * @param {DecisionFrame} frame
   */
  showFrame(frame) {
    const hasLayoutChanged =
      frame.network !== this.#frame?.network || frame.summary !== this.#frame?.summary;
    this.#frame = frame;
    const template = html`${this.#diagram.canvas}${renderInputs(frame)}${this.#renderHiddenLayers(frame)}${renderOutputs(frame)}`;
    render(template, this.element);
    this.#drawDiagram(frame, hasLayoutChanged);
  }

  /** Updates the selection immediately, before the worker responds. @param {number | null} unit */
  selectUnit(unit) {
    if (this.#frame) this.showFrame({ ...this.#frame, unit });
  }

  /** @param {DecisionFrame} frame @param {boolean} hasLayoutChanged */
  #drawDiagram({ summary, network, decision, unit }, hasLayoutChanged) {
    if (hasLayoutChanged) this.#diagram.measureLayout(summary.layout, network);
    this.#diagram.drawNetwork(summary.layout, network, decision, unit);
  }

  /** @param {DecisionFrame} frame */
  #renderHiddenLayers({ summary, network, unit }) {
    if (!network?.layers.length) {
      const emptyMessage =
        NO_NETWORK_MESSAGES[summary.kind] ?? "No hidden units: inputs feed the outputs directly.";
      return html`<p class="units help">${emptyMessage}</p>`;
    }
    const renderLayer = (/** @type {number[]} */ unitIndices, /** @type {number} */ layerIndex) => {
      const isMemory = network.memory > 0 && layerIndex === network.layers.length - 1;
      const selectedIndex = unitIndices.indexOf(unit ?? -1);
      /** @param {KeyboardEvent} event */
      const handleKeyDown = (event) => {
        if (event.key === "Escape") this.#onSelect(null);
        if (!KEY_OFFSETS[event.key]) return;
        event.preventDefault();
        this.#onSelect(
          unitIndices[clamp(selectedIndex + KEY_OFFSETS[event.key], 0, unitIndices.length - 1)],
        );
      };
      /** @param {MouseEvent} event */
      const handleClick = ({ clientX, clientY }) => {
        const { x, y } = this.#diagram.canvas.getBoundingClientRect();
        const point = { x: clientX - x, y: clientY - y };
        const nearestUnit = this.#diagram.findNearestUnit(network, unitIndices, point);
        this.#onSelect(nearestUnit === unit ? null : nearestUnit);
      };
      return html`<div class="layer ${isMemory ? "memory" : ""}" role="slider" tabindex="0" aria-label="Unit of ${isMemory ? "memory" : `hidden layer ${layerIndex + 1}`}"
        aria-valuemin="0" aria-valuemax=${unitIndices.length} aria-valuenow=${selectedIndex + 1}
        aria-valuetext=${selectedIndex < 0 ? "None" : `Unit ${unitIndices[selectedIndex] + 1}`}
        @keydown=${handleKeyDown} @click=${handleClick}></div>`;
    };
    return html`<div class="units">
      <h3>${formatCount(network.layers.flat().length - network.memory, "hidden unit")}${network.memory ? `, ${network.memory} recurrent` : ""}</h3>
      <div class="layers" .style=${`--layers: ${network.layers.length}`}>${network.layers.map(renderLayer)}</div>
    </div>`;
  }
}

/** @param {DecisionFrame} frame */
function renderInputs({ summary: { layout }, network, decision, unit }) {
  const { inputs, network: trace } = decision;
  const features = inputs.subarray(-layout.floats.length);
  const frameCount = (network?.inputs ?? 0) / inputs.length;
  if (trace?.saliency) return renderSaliency(trace.saliency, frameCount, unit !== null);
  const renderPlane = (/** @type {string} */ name) =>
    html`<figure><div class="plane"></div><figcaption>${name}</figcaption></figure>`;
  const renderFeature = (/** @type {string} */ name, /** @type {number} */ index) =>
    html`<li><span>${name}</span><b>${formatSigned(features[index])}</b>${renderBar(features[index])}<i class="port"></i></li>`;
  return html`<div class="inputs">
    <h3>${formatCount(inputs.length, "input")}${frameCount > 1 ? ` × ${frameCount} frames` : ""}</h3>
    ${layout.planes.length ? html`<div class="planes">${layout.planes.map(renderPlane)}</div>` : nothing}
    <ul>${layout.floats.map(renderFeature)}</ul>
  </div>`;
}

/** @param {DecisionFrame} frame */
function renderOutputs({ summary, decision: { network, taken_action: takenAction } }) {
  const hasQValues = summary.learner === "dqn";
  const renderOutput = (/** @type {string} */ name, /** @type {number} */ actionIndex) => {
    const renderOutputValue = (
      /** @type {NonNullable<typeof network>} */ { outputs, probabilities },
    ) =>
      hasQValues
        ? html`<b>${formatSigned(outputs[actionIndex])}</b>${renderBar(outputs[actionIndex] / getMaxMagnitude(outputs))}`
        : html`<b>${formatPercent(probabilities[actionIndex])}</b><small title="Logit">${formatSigned(outputs[actionIndex])}</small>
            ${renderBar(probabilities[actionIndex], "plain")}`;
    return html`<li aria-current=${actionIndex === (network?.best ?? takenAction)}>
      <i class="port"></i><span>${name.replaceAll(" + ", "+")}</span>${network ? renderOutputValue(network) : nothing}</li>`;
  };
  return html`<div class="outputs">
    <h3>${formatCount(summary.actions.length, hasQValues ? "Q-value" : network ? "output" : "action")}${network && !hasQValues ? " (logit, probability)" : ""}</h3>
    <ul>${summary.actions.map(renderOutput)}</ul>
  </div>`;
}
