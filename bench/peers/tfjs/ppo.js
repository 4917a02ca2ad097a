// PPO on an environment that costs nothing: its observations and rewards are precomputed.
import * as tf from "@tensorflow/tfjs-core";
import { ACTION_COUNT, forward, INPUT_COUNT, logSoftmax, Network } from "./network.js";

/** @import {GradientFunction, Samples} from "./gradients.js" */

const EPISODE_STEPS = 25;

export class Ppo {
  /** @param {Record<string, any>} settings The lab's resolved settings. */
  constructor(settings) {
    this.settings = settings;
    this.network = new Network(Number(settings.hidden), settings.shared_layer);
    this.batchSize = settings.environments * settings.horizon;
    const length = (this.batchSize + settings.environments) * INPUT_COUNT;
    this.observations = Float32Array.from({ length }, () => Number(Math.random() < 0.1));
    this.rewards = Float32Array.from({ length: this.batchSize }, () => Math.random() - 0.5);
    this.minibatchBuffer = new Float32Array(settings.minibatch * INPUT_COUNT);
  }

  /** @param {GradientFunction} computeGradients */
  runIteration(computeGradients) {
    const { network, settings } = this;
    const batch = this.collectRollouts();
    const order = Int32Array.from(batch.actions.keys());
    for (let epoch = 0; epoch < settings.epochs; epoch++) {
      tf.util.shuffle(order);
      for (let start = 0; start < this.batchSize; start += settings.minibatch) {
        const samples = this.gatherMinibatch(
          batch,
          order.subarray(start, start + settings.minibatch),
        );
        network.step(computeGradients(network.weights, samples, settings), settings);
      }
    }
  }

  /** @returns {Samples} */
  collectRollouts() {
    const { environments, gamma, gae_lambda } = this.settings;
    const { batchSize, observations } = this;
    const values = new Float32Array(batchSize + environments);
    const actions = new Int32Array(batchSize);
    const logProbabilities = new Float32Array(batchSize);
    const logProbs = new Float64Array(ACTION_COUNT);
    for (let start = 0; start <= batchSize; start += environments) {
      const logits = tf.tidy(() => {
        const stepObservations = observations.subarray(
          start * INPUT_COUNT,
          (start + environments) * INPUT_COUNT,
        );
        const outputs = forward(
          this.network.weights,
          tf.tensor(stepObservations, [environments, INPUT_COUNT]),
        );
        values.set(outputs.values.dataSync(), start);
        return outputs.logits.dataSync();
      });
      for (let envIndex = 0; envIndex < environments && start < batchSize; envIndex++) {
        logSoftmax(logits, envIndex, logProbs);
        actions[start + envIndex] = sampleAction(logProbs);
        logProbabilities[start + envIndex] = logProbs[actions[start + envIndex]];
      }
    }
    const advantages = new Float32Array(values.length);
    for (let i = batchSize - 1; i >= 0; i--) {
      const nextIndex = i + environments;
      const futureValue =
        i % EPISODE_STEPS ? values[nextIndex] + gae_lambda * advantages[nextIndex] : 0;
      advantages[i] = this.rewards[i] + gamma * futureValue - values[i];
    }
    const returns = advantages.map((advantage, i) => advantage + values[i]);
    return { observations, actions, logProbabilities, advantages, returns };
  }

  /**
   * @param {Samples} batch
   * @param {Int32Array} indices
   * @returns {Samples}
   */
  gatherMinibatch(batch, indices) {
    const observations = this.minibatchBuffer.subarray(0, indices.length * INPUT_COUNT);
    indices.forEach((i, row) => {
      observations.set(
        batch.observations.subarray(i * INPUT_COUNT, (i + 1) * INPUT_COUNT),
        row * INPUT_COUNT,
      );
    });
    const gatherValues = (/** @type {Float32Array} */ batchValues) =>
      new Float32Array(indices).map((i) => batchValues[i]);
    return {
      observations,
      actions: indices.map((i) => batch.actions[i]),
      logProbabilities: gatherValues(batch.logProbabilities),
      advantages: normaliseAdvantages(gatherValues(batch.advantages)),
      returns: gatherValues(batch.returns),
    };
  }
}

/** @param {Float64Array} logProbs */
function sampleAction(logProbs) {
  let remainder = Math.random();
  for (let action = 0; action < ACTION_COUNT - 1; action++) {
    remainder -= Math.exp(logProbs[action]);
    if (remainder < 0) return action;
  }
  return ACTION_COUNT - 1;
}

/** @param {Float32Array} values */
function normaliseAdvantages(values) {
  const mean = values.reduce((sum, value) => sum + value, 0) / values.length;
  const sumOfSquares = values.reduce((sum, value) => sum + (value - mean) ** 2, 0);
  const deviation = Math.sqrt(sumOfSquares / (values.length - 1)) + 1e-8;
  return values.map((value) => (value - mean) / deviation);
}
