// Draws the network on one canvas, behind elements that CSS has laid out.

import { prepareCanvas } from "../../components/canvas.js";
import { drawCircle } from "../../renderer/drawing.js";
import { PALETTE } from "../../renderer/palette.js";
import {
  drawPlane,
  getMaxMagnitude,
  getPlaneCells,
  NEGATIVE_COLOUR,
  POSITIVE_COLOUR,
} from "./observation.js";

/** @import {DecisionTrace, Edges, NetworkOutline, WindowLayout} from "../../runtime/messages.js" */
/** @typedef {{x: number, y: number, radius?: number}} NodePosition */

const MAX_CELL_SIZE = 40;

/** Draws a network's input planes, edges and hidden units on a canvas. */
export class NetworkDiagram {
  canvas = document.createElement("canvas");
  /** The position of each node: inputs, then hidden units, then outputs. @type {NodePosition[]} */
  #nodePositions = [];
  /** @type {DOMRect[]} */
  #planeRects = [];
  #isVertical = false;

  /**
   * Measures the node positions. Call this after the network or the page layout changes.
   * @param {WindowLayout} layout
   * @param {NetworkOutline | null} network
   */
  measureLayout(layout, network) {
    const canvasRect = this.canvas.getBoundingClientRect();
    const measureRects = (/** @type {string} */ selector) =>
      [...(this.canvas.parentElement?.querySelectorAll(selector) ?? [])].map((element) => {
        const { x, y, width, height } = element.getBoundingClientRect();
        return new DOMRect(x - canvasRect.x, y - canvasRect.y, width, height);
      });
    const getCentre = (/** @type {DOMRect} */ { x, y, width, height }) => ({
      x: x + width / 2,
      y: y + height / 2,
    });
    const [inputsRect, outputsRect] = measureRects(".inputs, .outputs");
    this.#isVertical = outputsRect.top >= inputsRect.bottom;
    this.#planeRects = measureRects(".plane");
    const cellPositions = this.#planeRects.flatMap((rect) => {
      const cellSize = rect.width / layout.columns;
      return getPlaneCells(layout).map(({ x, y }) => ({
        x: rect.x + (x + 0.5) * cellSize,
        y: rect.y + (y + 0.5) * cellSize,
      }));
    });
    // Stacked frames use the positions of the newest frame.
    const inputPositions = [...cellPositions, ...measureRects(".inputs .port").map(getCentre)];
    const inputCount = network?.inputs ?? 0;
    this.#nodePositions = Array.from(
      { length: inputCount },
      (_, inputIndex) => inputPositions[inputIndex % inputPositions.length],
    );
    for (const [layerIndex, rect] of measureRects(".layer").entries()) {
      const unitIndices = network?.layers[layerIndex] ?? [];
      for (const [index, position] of layOutUnits(rect, unitIndices.length).entries()) {
        this.#nodePositions[inputCount + unitIndices[index]] = position;
      }
    }
    this.#nodePositions.push(...measureRects(".outputs .port").map(getCentre));
  }

  /**
   * Returns the member of `unitIndices` that is nearest to `point`.
   * @param {NetworkOutline} network @param {number[]} unitIndices @param {NodePosition} point
   */
  findNearestUnit(network, unitIndices, point) {
    const distances = unitIndices.map((unitIndex) => {
      const { x, y } = this.#nodePositions[network.inputs + unitIndex];
      return Math.hypot(x - point.x, y - point.y);
    });
    return unitIndices[distances.indexOf(Math.min(...distances))];
  }

  /**
   * Draws the input planes, edges and units for one decision.
   * @param {WindowLayout} layout
   * @param {NetworkOutline | null} network
   * @param {DecisionTrace} decision
   * @param {number | null} selectedUnit
   */
  drawNetwork(layout, network, { inputs, network: trace }, selectedUnit) {
    const { ctx } = prepareCanvas(this.canvas);
    for (const [planeIndex, { x, y, width }] of this.#planeRects.entries()) {
      ctx.save();
      ctx.transform(width / layout.columns, 0, 0, width / layout.columns, x, y);
      drawPlane(ctx, layout, planeIndex, inputs);
      ctx.restore();
    }
    if (!network || !trace) return;
    const { activity: activations, flow } = trace;
    ctx.strokeStyle = `${PALETTE.muted}${network.edges.sources.length < 100 ? "48" : "1c"}`;
    ctx.lineWidth = 1;
    for (const edgeIndex of network.edges.sources.keys())
      this.#drawEdge(ctx, network.edges, edgeIndex);
    const maxStrength = getMaxMagnitude(flow.strengths);
    for (const [edgeIndex, strength] of flow.strengths.entries()) {
      const fraction = Math.abs(strength) / maxStrength;
      ctx.strokeStyle = strength > 0 ? POSITIVE_COLOUR : NEGATIVE_COLOUR;
      ctx.setLineDash(strength > 0 ? [] : [5, 4]);
      ctx.lineWidth = 0.6 + 2.4 * fraction;
      ctx.globalAlpha = 0.25 + 0.6 * fraction;
      this.#drawEdge(ctx, flow, edgeIndex);
    }
    ctx.setLineDash([]);
    ctx.globalAlpha = 1;
    for (const unitIndices of network.layers) {
      const maxActivation = Math.max(
        1,
        getMaxMagnitude(unitIndices.map((unitIndex) => activations[unitIndex])),
      );
      for (const unitIndex of unitIndices) {
        const position = this.#nodePositions[network.inputs + unitIndex];
        drawUnit(ctx, position, activations[unitIndex] / maxActivation, unitIndex === selectedUnit);
      }
    }
  }

  /** @param {CanvasRenderingContext2D} ctx @param {Edges} edges @param {number} edgeIndex */
  #drawEdge(ctx, { sources, targets }, edgeIndex) {
    const sourcePosition = this.#nodePositions[sources[edgeIndex]];
    const targetPosition = this.#nodePositions[targets[edgeIndex]];
    const [x, y] = [
      (sourcePosition.x + targetPosition.x) / 2,
      (sourcePosition.y + targetPosition.y) / 2,
    ];
    ctx.beginPath();
    ctx.moveTo(sourcePosition.x, sourcePosition.y);
    if (this.#isVertical)
      ctx.bezierCurveTo(
        sourcePosition.x,
        y,
        targetPosition.x,
        y,
        targetPosition.x,
        targetPosition.y,
      );
    else
      ctx.bezierCurveTo(
        x,
        sourcePosition.y,
        x,
        targetPosition.y,
        targetPosition.x,
        targetPosition.y,
      );
    ctx.stroke();
  }
}

/**
 * Returns the positions of `unitCount` units that fill `rect` in column-major order.
 * @param {DOMRect} rect @param {number} unitCount
 */
function layOutUnits({ x, y, width, height }, unitCount) {
  const idealSize = Math.min(MAX_CELL_SIZE, Math.sqrt((width * height) / unitCount));
  const columnCount = Math.ceil(unitCount / Math.max(1, Math.ceil(height / idealSize)));
  const rowCount = Math.ceil(unitCount / columnCount);
  const cellSize = Math.min(MAX_CELL_SIZE, width / columnCount, height / rowCount);
  return Array.from({ length: unitCount }, (_, index) => ({
    x: x + width / 2 + (Math.floor(index / rowCount) - (columnCount - 1) / 2) * cellSize,
    y: y + (((index % rowCount) + 0.5) * height) / rowCount,
    radius: 0.34 * cellSize,
  }));
}

/**
 * Draws a disc for a positive activation or a ring for a negative one. The area is proportional to
 * the magnitude.
 * @param {CanvasRenderingContext2D} ctx
 * @param {NodePosition} position
 * @param {number} activation In the range [-1, 1].
 * @param {boolean} isSelected
 */
function drawUnit(ctx, { x, y, radius = 0 }, activation, isSelected) {
  const activationRadius = radius * Math.sqrt(Math.abs(activation));
  if (isSelected) {
    drawCircle(ctx, PALETTE.ink, x, y, radius + 5);
    drawCircle(ctx, PALETTE.night, x, y, radius + 2.5);
  }
  drawCircle(ctx, "#2a2f5e", x, y, radius);
  drawCircle(ctx, activation > 0 ? POSITIVE_COLOUR : NEGATIVE_COLOUR, x, y, activationRadius);
  if (activation < 0) drawCircle(ctx, PALETTE.night, x, y, 0.68 * activationRadius);
}
