// A page that times the Train view's chart.
import "uplot/dist/uPlot.min.css";
import { Chart } from "../web/components/chart.js";

const waitForFrame = () => new Promise(requestAnimationFrame);

/**
 * Returns the milliseconds to redraw a noisy curve after one point is appended.
 * @param {number} pointCount
 */
window.redrawChart = async (pointCount) => {
  const chart = new Chart();
  document.body.replaceChildren(chart.element);
  const xs = Array.from({ length: pointCount }, (_, i) => i);
  const ys = xs.map(Math.random);
  const spec = { metric: "noise", title: "Noise", description: "", is_fraction: false };
  chart.setSeries(spec, [{ curve: [xs, ys], lineStyle: { colour: "#3ee6ff" } }]);
  chart.element.querySelector(":scope > div").style.height = "132px";
  do await waitForFrame();
  while (!chart.redrawIfStale());
  await waitForFrame();

  const startTime = performance.now();
  xs.push(pointCount);
  ys.push(0);
  if (!chart.redrawIfStale()) throw new Error("The chart did not draw.");
  await null; // uPlot draws in a microtask
  chart.element.querySelector("canvas").getContext("2d").getImageData(0, 0, 1, 1); // Reading a pixel forces rasterisation.
  return performance.now() - startTime;
};
