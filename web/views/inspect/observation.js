// Draws the observation window as a game overlay, as input planes and as a sensitivity map.
import { drawCircle, drawText } from "../../renderer/drawing.js";
import { PALETTE } from "../../renderer/palette.js";

/** @import {DecisionTrace, WindowLayout} from "../../runtime/messages.js" */
/** @typedef {CanvasRenderingContext2D} CanvasContext */

export const POSITIVE_COLOUR = PALETTE.goal;
export const NEGATIVE_COLOUR = PALETTE.ghost;
const PLANE_COLOURS = [PALETTE.solid, PALETTE.ledge, PALETTE.danger];

/**
 * Returns the largest absolute value, with a positive minimum so that it is a safe divisor.
 * @param {ArrayLike<number>} values
 */
export const getMaxMagnitude = (values) => Math.max(1e-9, ...Array.from(values, Math.abs));

/**
 * Returns the cells of one plane, each with its input index and grid position.
 * @param {WindowLayout} layout
 */
export function getPlaneCells({ rows: rowCount, columns: columnCount }, planeIndex = 0) {
  return Array.from({ length: rowCount * columnCount }, (_, cellIndex) => ({
    input: planeIndex * rowCount * columnCount + cellIndex,
    x: cellIndex % columnCount,
    y: Math.floor(cellIndex / columnCount),
  }));
}

/**
 * Returns how many tiles the window can extend above and below the runner's centre.
 * @param {WindowLayout} [layout]
 */
export function getWindowMargins(layout) {
  if (!layout?.runner) return undefined;
  const [, runnerRow] = layout.runner;
  return { above: runnerRow + 1, below: layout.rows - runnerRow };
}

/**
 * Draws the window and its ranked tiles. `ctx` is in tile units from the window's top left.
 * @param {CanvasContext} ctx
 * @param {WindowLayout} layout
 * @param {DecisionTrace} decision
 */
export function drawObservationWindow(ctx, layout, { inputs, network }) {
  const { rows: rowCount, columns: columnCount, planes } = layout;
  ctx.fillStyle = `${PALETTE.night}90`;
  ctx.beginPath();
  ctx.rect(-99, -99, 199, 199);
  ctx.rect(0, 0, columnCount, rowCount);
  ctx.fill("evenodd");
  ctx.fillStyle = `${PALETTE.ink}20`;
  for (let x = 1; x < columnCount; x++) ctx.fillRect(x - 0.015, 0, 0.03, rowCount);
  for (let y = 1; y < rowCount; y++) ctx.fillRect(0, y - 0.015, columnCount, 0.03);
  for (const planeIndex of planes.keys()) {
    ctx.fillStyle = `${PLANE_COLOURS[planeIndex]}${planeIndex ? "60" : "28"}`;
    for (const { input: inputIndex, x, y } of getPlaneCells(layout, planeIndex)) {
      if (inputs[inputIndex]) ctx.fillRect(x + 0.05, y + 0.05, 0.9, 0.9);
    }
  }
  ctx.strokeStyle = PALETTE.ink;
  ctx.lineWidth = 0.06;
  ctx.strokeRect(0, 0, columnCount, rowCount);

  if (!network) return;
  const [{ ranked_inputs, loss: leadLosses }, cells] = [network, getPlaneCells(layout)];
  const maxLoss = Math.max(...leadLosses);
  /** @param {number} cellIndex @param {string} label @param {string} colour */
  const markTile = (cellIndex, label, colour) => {
    const { x, y } = cells[cellIndex];
    ctx.strokeStyle = colour;
    ctx.strokeRect(x, y, 1, 1);
    drawCircle(ctx, PALETTE.night, x + 0.5, y + 0.5, 0.32);
    drawText(ctx, label, colour, x + 0.5, y + 0.53, 0.5);
  };
  for (const [rank, cellIndex] of ranked_inputs.present_tiles.entries()) {
    ctx.fillStyle = POSITIVE_COLOUR;
    ctx.globalAlpha = (0.55 * leadLosses[cellIndex]) / maxLoss;
    ctx.fillRect(cells[cellIndex].x, cells[cellIndex].y, 1, 1);
    ctx.globalAlpha = 1;
    markTile(cellIndex, String(rank + 1), POSITIVE_COLOUR);
  }
  ctx.setLineDash([0.14, 0.11]);
  for (const [rank, cellIndex] of ranked_inputs.empty_tiles.entries()) {
    markTile(cellIndex, String.fromCharCode(65 + rank), PALETTE.ink);
  }
  ctx.setLineDash([]);
}

/**
 * Draws one input plane with cells of size 1. With `excitation`, each square's area is proportional
 * to the unit's sensitivity to that input: filled if positive, hollow if negative.
 * @param {CanvasContext} ctx
 * @param {WindowLayout} layout
 * @param {number} planeIndex
 * @param {Float64Array} inputs
 * @param {Float64Array} [excitation]
 */
export function drawPlane(ctx, layout, planeIndex, inputs, excitation) {
  const cells = getPlaneCells(layout, planeIndex);
  ctx.fillStyle = PALETTE.night;
  ctx.fillRect(0, 0, layout.columns, layout.rows);
  ctx.fillStyle = `${PLANE_COLOURS[planeIndex]}${excitation ? "38" : "d0"}`;
  for (const { input: inputIndex, x, y } of cells)
    if (inputs[inputIndex]) ctx.fillRect(x + 0.05, y + 0.05, 0.9, 0.9);
  if (excitation) {
    const maxMagnitude = getMaxMagnitude(
      excitation.subarray(0, layout.planes.length * cells.length),
    );
    ctx.fillStyle = POSITIVE_COLOUR;
    ctx.strokeStyle = NEGATIVE_COLOUR;
    ctx.lineWidth = 0.1;
    for (const { input: inputIndex, x, y } of cells) {
      const sideLength = 0.9 * Math.sqrt(Math.abs(excitation[inputIndex]) / maxMagnitude);
      const drawMethod = excitation[inputIndex] > 0 ? "fillRect" : "strokeRect";
      if (sideLength > 0.2)
        ctx[drawMethod](x + (1 - sideLength) / 2, y + (1 - sideLength) / 2, sideLength, sideLength);
    }
  }
  if (!layout.runner) return;
  const [x, y] = layout.runner;
  drawCircle(ctx, PALETTE.ink, x + 0.5, y + 0.5, 0.6);
  drawCircle(ctx, PALETTE.scarf, x + 0.5, y + 0.5, 0.4);
}
