// Renders the input attribution of one decision, and the sensitivity of the selected unit.
import { html, nothing } from "lit-html";
import { ref } from "lit-html/directives/ref.js";
import { formatTitle } from "../../components/formatting.js";
import { clamp } from "../../renderer/camera.js";
import { drawPlane, getMaxMagnitude } from "./observation.js";

/** @import {DecisionFrame} from "./network.js" */
/** @import {WindowLayout} from "../../runtime/messages.js" */

const MAP_CELL_PIXELS = 32;

export const formatSigned = new Intl.NumberFormat("en", {
  minimumFractionDigits: 2,
  maximumFractionDigits: 2,
  signDisplay: "exceptZero",
}).format;

/**
 * Renders a centred bar for `fraction` in [-1, 1], or a "plain" bar for `fraction` in [0, 1].
 * @param {number} fraction
 */
export const renderBar = (fraction, kind = fraction < 0 ? "minus" : "plus") =>
  html`<span class="bar ${kind}"><i .style=${`scale: ${clamp(fraction, -1, 1)} 1`}></i></span>`;

/**
 * Renders the inputs ranked by how much changing each would reduce the action's lead.
 * @param {DecisionFrame} frame @param {number} decisionIndex @param {boolean} isSticky
 */
export function renderAttribution(
  { summary: { actions, layout }, decision, network: networkOutline },
  decisionIndex,
  isSticky,
) {
  const { taken_action: takenAction, inputs, network } = decision;
  const title = html`<h2>Decision ${decisionIndex + 1}: <em>${actions[network?.best ?? takenAction]}</em></h2>`;
  if (!network) return title;
  const {
    best: bestAction,
    value: valueEstimate,
    ranked_inputs,
    loss: leadLosses,
    ablated_actions: alternativeActions,
  } = network;
  const maxLoss = Math.max(...leadLosses);
  const renderRankedInput = (/** @type {number} */ index) => html`<li>
    <span>${describeInput(layout, inputs, index)}</span>
    <b>${alternativeActions[index] === bestAction ? "" : `→ ${actions[alternativeActions[index]]}`}</b>
    ${renderBar(leadLosses[index] / maxLoss, "plain")}
  </li>`;
  /** @param {string} heading @param {string} className @param {number[]} indices */
  const renderRanking = (
    heading,
    className,
    indices,
  ) => html`<h3 class="ranking-title">${heading}</h3>
    <ol class=${className} aria-label=${heading}>${indices.map(renderRankedInput)}</ol>`;
  const hasTiles = layout.planes.length > 0;
  const overrideNote = `${isSticky ? "A sticky action (a random repeat of the previous one) executed" : "The actor that played this episode chose"} ${actions[takenAction]} instead.`;
  return html`
    ${title}
    <div class="attribution" role="group" aria-label="Most influential inputs">
      ${hasTiles ? renderRanking("Tiles in view", "present-tiles", ranked_inputs.present_tiles) : nothing}
      ${renderRanking(hasTiles ? "Other inputs" : "Inputs", "features", ranked_inputs.features)}
      ${hasTiles ? renderRanking("Empty tiles, if made solid", "empty-tiles", ranked_inputs.empty_tiles) : nothing}
    </div>
    <p class="help">A bar is the logit margin lost if that input changes, and → is the new action.
      ${networkOutline?.memory ? "The recurrent state is held fixed." : nothing}</p>
    <p class="help aside">${takenAction === bestAction ? "" : overrideNote}</p>
    ${valueEstimate === null ? nothing : html`<p class="critic">The critic's value estimate (expected return) is <b>${formatSigned(valueEstimate)}</b>.</p>`}`;
}

/**
 * Describes an input. `index` counts the window's cells first, then the scalar features.
 * @param {WindowLayout} layout @param {Float64Array} inputs @param {number} index
 */
function describeInput({ rows, columns, planes, floats: featureNames, runner }, inputs, index) {
  const cellCount = rows * columns;
  if (index >= cellCount) return `If “${featureNames[index - cellCount]}” were 0`;
  const [column, row] = runner ?? [0, 0];
  const [dx, dy] = [(index % columns) - column, Math.floor(index / columns) - row];
  const offsetLabels = [
    dx && `${Math.abs(dx)} ${dx > 0 ? "ahead" : "behind"}`,
    dy && `${Math.abs(dy)} ${dy > 0 ? "down" : "up"}`,
  ];
  const planeName = planes.findLast((_, planeIndex) => inputs[planeIndex * cellCount + index]);
  const positionLabel = offsetLabels.filter(Boolean).join(", ") || "right here";
  return planeName
    ? `${formatTitle(planeName)} tile (${positionLabel})`
    : `If (${positionLabel}) were solid`;
}

/**
 * Renders the selected unit's activation and its sensitivity to each input.
 * @param {DecisionFrame} frame
 */
export function renderUnitDetails({ summary: { layout }, network, decision, unit: unitIndex }) {
  const { inputs } = decision;
  const { excitation: inputGradients, activity: activations } = decision.network ?? {};
  if (!network?.layers.length) return nothing;
  if (unitIndex === null || !inputGradients || !activations) {
    return html`<p class="muted unit-hint">Select a hidden unit, by a click or with the arrow keys,
      to see which inputs activate it.</p>`;
  }
  const renderPlaneMap = (/** @type {string} */ name, /** @type {number} */ planeIndex) => {
    const drawPlaneMap = (/** @type {Element | undefined} */ canvas) => {
      const ctx = /** @type {HTMLCanvasElement | undefined} */ (canvas)?.getContext("2d");
      ctx?.setTransform(MAP_CELL_PIXELS, 0, 0, MAP_CELL_PIXELS, 0, 0);
      if (ctx) drawPlane(ctx, layout, planeIndex, inputs, inputGradients);
    };
    return html`<figure>
      <canvas role="img" aria-label="Where a ${name} tile activates this unit"
        width=${layout.columns * MAP_CELL_PIXELS} height=${layout.rows * MAP_CELL_PIXELS} ${ref(drawPlaneMap)}></canvas>
      <figcaption>${name}</figcaption>
    </figure>`;
  };
  const featureGradients = inputGradients.subarray(-layout.floats.length);
  const renderFeatureWeight = (/** @type {string} */ name, /** @type {number} */ index) =>
    html`<li><span>${name}</span><b>${formatSigned(featureGradients[index])}</b>${renderBar(featureGradients[index] / getMaxMagnitude(featureGradients))}</li>`;
  const isFirstLayer = network.layers[0].includes(unitIndex) && !network.convolved;
  const isMemory = network.memory > 0 && network.layers.at(-1)?.includes(unitIndex);
  const deepUnitNote = `It ${isMemory ? "is recurrent, and also depends on earlier decisions" : "is in a later layer"}, so these gradients change with each decision.`;
  return html`
    <h2>Unit ${unitIndex + 1} has activation <em>${formatSigned(activations[unitIndex])}</em></h2>
    <div class="input-gradients">
      ${layout.planes.length ? html`<div class="planes">${layout.planes.map(renderPlaneMap)}</div>` : nothing}
      ${decision.network?.saliency ? nothing : html`<ul>${layout.floats.map(renderFeatureWeight)}</ul>`}
    </div>
    <p class="help"><b class="plus">■</b> raises the activation and <b class="minus">□</b> lowers it. A larger mark has more effect.
      ${isFirstLayer ? "These are its weights." : deepUnitNote}</p>`;
}
