// A worker that times PPO on TensorFlow.js's wasm SIMD back end.
import { getThreadsCount, setThreadsCount, setWasmPaths } from "@tensorflow/tfjs-backend-wasm";
import * as tf from "@tensorflow/tfjs-core";
import "@tensorflow/tfjs-core/dist/register_all_gradients.js";
import { computeAutomaticGradients, computeManualGradients } from "./gradients.js";
import { Ppo } from "./ppo.js";

/** @import {GradientFunction} from "./gradients.js" */

const GRADIENT_FUNCTIONS = {
  automatic: computeAutomaticGradients,
  handWritten: computeManualGradients,
};
const WARM_UP_MS = 500;

/** @param {{settings: Record<string, any>, kind: keyof typeof GRADIENT_FUNCTIONS, seconds: number, threads: number}} request */
async function runBenchmark({ settings, kind, seconds, threads }) {
  tf.enableProdMode();
  tf.env().set("WASM_HAS_MULTITHREAD_SUPPORT", threads > 1);
  // The back end uses at most half of the reported cores.
  Object.defineProperty(navigator, "hardwareConcurrency", { value: 2 * threads });
  setThreadsCount(threads);
  setWasmPaths("./");
  if (!(await tf.setBackend("wasm")) || !tf.env().getBool("WASM_HAS_SIMD_SUPPORT")) {
    throw new Error("The wasm SIMD back end did not start.");
  }
  if (getThreadsCount() !== threads)
    throw new Error(`Expected ${threads} threads; got ${getThreadsCount()}.`);
  const ppo = new Ppo(settings);
  measureThroughput(ppo, GRADIENT_FUNCTIONS[kind], WARM_UP_MS);
  const rate = measureThroughput(ppo, GRADIENT_FUNCTIONS[kind], 1000 * seconds);
  return { rate, disagreement: measureGradientError(new Ppo(settings)) };
}

/**
 * @param {Ppo} ppo
 * @param {GradientFunction} computeGradients
 * @param {number} milliseconds
 */
function measureThroughput(ppo, computeGradients, milliseconds) {
  const startTime = performance.now();
  let decisions = 0;
  while (performance.now() - startTime < milliseconds) {
    ppo.runIteration(computeGradients);
    decisions += ppo.batchSize;
  }
  return (1000 * decisions) / (performance.now() - startTime);
}

/**
 * Returns the largest difference between the two gradients, relative to its tensor's largest value.
 * @param {Ppo} ppo
 */
function measureGradientError(ppo) {
  const indices = Int32Array.from({ length: ppo.settings.minibatch }, (_, i) => i);
  const samples = ppo.gatherMinibatch(ppo.collectRollouts(), indices);
  // Moves the ratios to both sides of the clip.
  samples.logProbabilities = samples.logProbabilities.map(
    (logProb, i) => logProb + 0.15 * ((i % 7) - 3),
  );
  const [expected, actual] = [computeAutomaticGradients, computeManualGradients].map(
    (computeGradients) => computeGradients(ppo.network.weights, samples, ppo.settings),
  );
  const getMaxMagnitude = (/** @type {tf.Tensor} */ tensor) => tf.max(tf.abs(tensor)).dataSync()[0];
  return Math.max(
    ...expected.map(
      (tensor, i) => getMaxMagnitude(tf.sub(tensor, actual[i])) / getMaxMagnitude(tensor),
    ),
  );
}

self.onmessage = ({ data }) => runBenchmark(data).then(postMessage, reportError);
