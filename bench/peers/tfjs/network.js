// The actor and the critic. As in the lab, their first layers are one matrix, and all parameters
// are one flat array, which Adam passes over far faster than tf.train.adam does.
import * as tf from "@tensorflow/tfjs-core";

export const INPUT_COUNT = 443;
export const ACTION_COUNT = 8;

export class Network {
  #stepCount = 0;

  /** @param {number} hidden @param {boolean} hasSharedLayer */
  constructor(hidden, hasSharedLayer) {
    const unitCount = hasSharedLayer ? hidden : 2 * hidden;
    const [inputShape, actorShape, criticShape] = [
      [INPUT_COUNT, unitCount],
      [hidden, ACTION_COUNT],
      [hidden, 1],
    ];
    this.shapes = [inputShape, [unitCount], actorShape, [ACTION_COUNT], criticShape, [1]];
    const parameterCount = this.shapes.reduce(
      (sum, shape) => sum + tf.util.sizeFromShape(shape),
      0,
    );
    this.parameters = Float32Array.from(
      { length: parameterCount },
      () => 0.2 * (Math.random() - 0.5),
    );
    this.mean = new Float32Array(parameterCount);
    this.meanSquare = new Float32Array(parameterCount);
    this.weights = this.#createWeightTensors();
  }

  /**
   * @param {tf.Tensor[]} gradients one for each of `weights`; they are disposed of
   * @param {{learning_rate: number, beta1: number, beta2: number, adam_epsilon: number, max_gradient_norm: number}} settings
   */
  step(gradients, { learning_rate, beta1, beta2, adam_epsilon, max_gradient_norm }) {
    const { parameters, mean, meanSquare } = this;
    const gradient = new Float32Array(parameters.length);
    let offset = 0;
    for (const tensor of gradients) {
      gradient.set(tensor.dataSync(), offset);
      offset += tensor.size;
    }
    let squaredNorm = 0;
    for (let i = 0; i < gradient.length; i++) squaredNorm += gradient[i] * gradient[i];
    const clipScale = Math.min(max_gradient_norm / (Math.sqrt(squaredNorm) + 1e-6), 1);
    this.#stepCount++;
    const stepSize = learning_rate / (1 - beta1 ** this.#stepCount);
    const biasCorrection = 1 / (1 - beta2 ** this.#stepCount);
    for (let i = 0; i < gradient.length; i++) {
      const clipped = clipScale * gradient[i];
      mean[i] = beta1 * mean[i] + (1 - beta1) * clipped;
      meanSquare[i] = beta2 * meanSquare[i] + (1 - beta2) * clipped * clipped;
      parameters[i] -=
        (stepSize * mean[i]) / (Math.sqrt(meanSquare[i] * biasCorrection) + adam_epsilon);
    }
    tf.dispose([gradients, this.weights]);
    this.weights = this.#createWeightTensors();
  }

  #createWeightTensors() {
    let end = 0;
    return this.shapes.map((shape) => {
      const start = end;
      end += tf.util.sizeFromShape(shape);
      return tf.tensor(this.parameters.subarray(start, end), shape);
    });
  }
}

/** @typedef {(a: tf.Tensor, b: tf.Tensor, bias: tf.Tensor) => tf.Tensor} Layer */

/** @type {Layer} */
const applyFusedLayer = (a, b, bias) => tf.fused.matMul({ a, b, bias });

/**
 * @param {tf.Tensor[]} weights
 * @param {tf.Tensor} observations
 * @param {Layer} firstLayer
 */
export function forward(weights, observations, firstLayer = applyFusedLayer) {
  const [inputWeights, inputBias, actorWeights, actorBias, criticWeights, criticBias] = weights;
  const hidden = tf.tanh(firstLayer(observations, inputWeights, inputBias));
  const hasSharedLayer = hidden.shape[1] === actorWeights.shape[0];
  const [actorHidden, criticHidden] = hasSharedLayer ? [hidden, hidden] : tf.split(hidden, 2, 1);
  const logits = applyFusedLayer(actorHidden, actorWeights, actorBias);
  const values = applyFusedLayer(criticHidden, criticWeights, criticBias);
  return { hidden, actorHidden, criticHidden, logits, values };
}

/**
 * Writes one sample's log probabilities into `logProbabilities`.
 * @param {Float32Array} logits
 * @param {number} sampleIndex
 * @param {Float64Array} logProbabilities
 */
export function logSoftmax(logits, sampleIndex, logProbabilities) {
  const start = sampleIndex * ACTION_COUNT;
  let [maxLogit, sum] = [-Infinity, 0];
  for (let a = 0; a < ACTION_COUNT; a++) maxLogit = Math.max(maxLogit, logits[start + a]);
  for (let a = 0; a < ACTION_COUNT; a++) sum += Math.exp(logits[start + a] - maxLogit);
  const logSumExp = maxLogit + Math.log(sum);
  for (let a = 0; a < ACTION_COUNT; a++) logProbabilities[a] = logits[start + a] - logSumExp;
}
