// Computes the gradient of PPO's loss on a minibatch, by autodiff or by hand.
import * as tf from "@tensorflow/tfjs-core";
import { ACTION_COUNT, forward, INPUT_COUNT, logSoftmax } from "./network.js";

/**
 * @typedef {object} Samples
 * @property {Float32Array} observations
 * @property {Int32Array} actions
 * @property {Float32Array} logProbabilities
 * @property {Float32Array} advantages
 * @property {Float32Array} returns
 */
/** @typedef {{clip: number, entropy_weight: number, value_weight: number}} LossConfig */
/** @typedef {(weights: tf.Tensor[], samples: Samples, loss: LossConfig) => tf.Tensor[]} GradientFunction */

/**
 * A fused product would also compute the gradient of the observations, which nothing needs.
 * @type {import("./network.js").Layer}
 */
const applyUnfusedLayer = (a, b, bias) => tf.add(tf.matMul(a, b), bias);

/** @type {GradientFunction} */
export const computeAutomaticGradients = (
  weights,
  samples,
  { clip, entropy_weight, value_weight },
) =>
  tf.tidy(() => {
    const observations = tf.tensor(samples.observations, [samples.actions.length, INPUT_COUNT]);
    const actionOneHot = tf.cast(tf.oneHot(samples.actions, ACTION_COUNT), "float32");
    const advantages = tf.tensor(samples.advantages);
    const computeLoss = (/** @type {tf.Tensor[]} */ ...variables) => {
      const { logits, values } = forward(variables, observations, applyUnfusedLayer);
      const logProbs = tf.logSoftmax(logits);
      const ratio = tf.exp(
        tf.sub(tf.sum(tf.mul(logProbs, actionOneHot), 1), samples.logProbabilities),
      );
      const clippedRatio = tf.clipByValue(ratio, 1 - clip, 1 + clip);
      const surrogate = tf.minimum(tf.mul(ratio, advantages), tf.mul(clippedRatio, advantages));
      const negativeEntropy = tf.sum(tf.mul(tf.exp(logProbs), logProbs), 1);
      const valueError = tf.squaredDifference(tf.squeeze(values, [1]), samples.returns);
      const penalties = tf.add(
        tf.mul(negativeEntropy, entropy_weight),
        tf.mul(valueError, value_weight),
      );
      return tf.mean(tf.sub(penalties, surrogate));
    };
    return tf.grads(computeLoss)(weights);
  });

/** @type {GradientFunction} */
export const computeManualGradients = (weights, samples, loss) =>
  tf.tidy(() => {
    const sampleCount = samples.actions.length;
    const observations = tf.tensor(samples.observations, [sampleCount, INPUT_COUNT]);
    const { hidden, actorHidden, criticHidden, logits, values } = forward(weights, observations);
    const [gradLogits, gradValues] = computeOutputGradients(
      logits.dataSync(),
      values.dataSync(),
      samples,
      loss,
    );
    const [, , actorWeights, , criticWeights] = weights;
    // The wasm back end has a SIMD kernel only for products with no transposed operand.
    const gradActor = tf.matMul(gradLogits, tf.transpose(actorWeights));
    const gradCritic = tf.matMul(gradValues, tf.transpose(criticWeights));
    const gradHidden =
      actorHidden === criticHidden
        ? tf.add(gradActor, gradCritic)
        : tf.concat([gradActor, gradCritic], 1);
    const gradPreActivation = tf.mul(gradHidden, tf.sub(1, tf.mul(hidden, hidden)));
    return [
      ...computeLayerGradients(observations, gradPreActivation),
      ...computeLayerGradients(actorHidden, gradLogits),
      ...computeLayerGradients(criticHidden, gradValues),
    ];
  });

/**
 * Returns the gradients of a layer's weights and bias.
 * @param {tf.Tensor} input
 * @param {tf.Tensor} gradOutput
 */
function computeLayerGradients(input, gradOutput) {
  const transposed = tf.transpose(gradOutput);
  return [tf.transpose(tf.matMul(transposed, input)), tf.sum(transposed, 1)];
}

/**
 * @param {Float32Array} logits
 * @param {Float32Array} values
 * @param {Samples} samples
 * @param {LossConfig} loss
 */
function computeOutputGradients(logits, values, samples, { clip, entropy_weight, value_weight }) {
  const sampleCount = values.length;
  const [gradLogits, gradValues] = [new Float32Array(logits.length), new Float32Array(sampleCount)];
  const [logProbs, probabilities] = [
    new Float64Array(ACTION_COUNT),
    new Float64Array(ACTION_COUNT),
  ];
  for (let i = 0; i < sampleCount; i++) {
    logSoftmax(logits, i, logProbs);
    let entropy = 0;
    for (let a = 0; a < ACTION_COUNT; a++) {
      probabilities[a] = Math.exp(logProbs[a]);
      entropy -= probabilities[a] * logProbs[a];
    }
    const action = samples.actions[i];
    const advantage = samples.advantages[i];
    const ratio = Math.exp(logProbs[action] - samples.logProbabilities[i]);
    const isClipped = advantage > 0 ? ratio > 1 + clip : ratio < 1 - clip;
    const surrogateGradient = isClipped ? 0 : ratio * advantage;
    for (let a = 0; a < ACTION_COUNT; a++) {
      const softmaxTerm =
        probabilities[a] * (surrogateGradient + entropy_weight * (logProbs[a] + entropy));
      gradLogits[i * ACTION_COUNT + a] =
        (softmaxTerm - (a === action ? surrogateGradient : 0)) / sampleCount;
    }
    gradValues[i] = (2 * value_weight * (values[i] - samples.returns[i])) / sampleCount;
  }
  return [
    tf.tensor(gradLogits, [sampleCount, ACTION_COUNT]),
    tf.tensor(gradValues, [sampleCount, 1]),
  ];
}
