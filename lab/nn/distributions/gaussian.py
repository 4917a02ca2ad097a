"""The distribution over continuous actions, and the output layer that parameterises it."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from lab.nn import Array
from lab.nn.layers import Dense, LayerWeights, init_orthogonal

Bounds = Sequence[tuple[float, float]]
"""The minimum and maximum of each action dimension."""

_LOG_SQRT_2PI = 0.5 * math.log(math.tau)
INFINITE_BOUND = 1e10
"""Environments write a bound of this size or more, such as 1e12, to mean that there is none."""
_MAX_FINITE_RATIO = 1000


class Gaussian:
    """A diagonal Gaussian. `outputs` stacks the means and log stds: [2 * dimensions, samples]."""

    def __init__(self, outputs: Array) -> None:
        dimension_count = len(outputs) // 2
        self._means, log_std = outputs[:dimension_count], outputs[dimension_count:]
        self._inverse_std = np.exp(-log_std)
        self._log_normaliser = np.add.reduce(log_std, 0) + dimension_count * _LOG_SQRT_2PI
        self.entropy: Array = self._log_normaliser + dimension_count / 2

    @staticmethod
    def sample_noise(rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        """Return standard normal noise of shape `size`, for `sample`."""
        return rng.standard_normal(size, np.float32)

    @staticmethod
    def sample(outputs: Array, noise: Array) -> Array:
        """Return the unclipped actions mean + std * noise, with shape [samples, dimensions]."""
        actions: Array = outputs[: len(noise)] + np.exp(outputs[len(noise) :]) * noise
        return actions.T

    @staticmethod
    def encode_actions(actions: Array, action_count: int) -> Array:
        """Convert actions from `sample` to the [dimensions, samples] of `compute_log_prob`."""
        return np.ascontiguousarray(actions.reshape(-1, action_count).T)

    def compute_log_prob(self, actions: Array) -> Array:
        """Return -sum(z**2 / 2 + log(std * sqrt(2 pi))), with z = (actions - mean) / std."""
        z_scores = (actions - self._means) * self._inverse_std
        log_probs: Array = -0.5 * np.einsum("as,as->s", z_scores, z_scores) - self._log_normaliser
        return log_probs

    def backward(self, actions: Array, grad_log_prob: Array, grad_entropy: Array | float) -> Array:
        """Return the loss gradient for the outputs, from the [samples] ones for log p and entropy.

        grad_mean = grad_log_prob * z / std
        grad_log_std = grad_log_prob * (z**2 - 1) + grad_entropy
        """
        z_scores = (actions - self._means) * self._inverse_std
        weighted_z = grad_log_prob * z_scores
        grad_log_std = weighted_z * z_scores + (grad_entropy - grad_log_prob)
        return np.concatenate([weighted_z * self._inverse_std, grad_log_std])


class GaussianHead(Dense):
    """Outputs the means, and learnt log stds that do not depend on the input.

    Its parameters are in half-widths of the bounds, around their centre, so that one learning rate
    suits any units. It exports as a dense layer with zero weights in the log std rows.
    """

    def __init__(self, input_size: int, bounds: Bounds) -> None:
        self.shapes = [(len(bounds), input_size), (2 * len(bounds), 1)]
        centres, self._half_widths = (values[:, None] for values in compute_action_scaling(bounds))
        self._scales = np.concatenate([self._half_widths, np.ones_like(self._half_widths)])
        self._offsets = np.concatenate([centres, np.log(self._half_widths)])

    def forward(self, inputs: Array) -> Array:
        self._inputs, (weight, bias) = inputs, self.parameters
        outputs: Array = (bias * self._scales + self._offsets).repeat(inputs.shape[1], 1)
        outputs[: len(weight)] += (weight * self._half_widths) @ inputs
        return outputs

    def backward(self, grad_output: Array) -> Array:
        (weight_gradient, bias_gradient), grad_output = self.gradients, grad_output * self._scales
        grad_means = grad_output[: len(weight_gradient)]
        weight_gradient += grad_means @ self._inputs.T
        bias_gradient += np.add.reduce(grad_output, 1, keepdims=True)
        grad_input: Array = self.parameters[0].T @ grad_means
        return grad_input

    def make_initial_weights(self, gain: float, rng: np.random.Generator) -> LayerWeights:
        weight, _ = init_orthogonal(*self.shapes[0], gain, rng)
        return self._to_action_units(weight, np.zeros(self.shapes[1]))

    def export_weights(self) -> LayerWeights:
        return self._to_action_units(*self.parameters)

    def load_weights(self, layers: Iterator[tuple[Array, Array]]) -> None:
        (weight, bias), (weight_view, bias_view) = next(layers), self.parameters
        weight_view[:] = weight[: len(weight_view)] / self._half_widths
        bias_view[:] = (bias[:, None] - self._offsets) / self._scales

    def _to_action_units(self, weight: Array, bias: Array) -> LayerWeights:
        weights = np.vstack([weight * self._half_widths, np.zeros_like(weight)])
        return [(weights, (bias * self._scales + self._offsets)[:, 0])]


def replace_sentinel_bounds(bounds: Bounds, threshold: float = INFINITE_BOUND) -> Bounds:
    """Return `bounds` with ±inf for each bound whose magnitude is at least `threshold`.

    A range that lies far from 0 on one side, such as [2e12, 5e12], is finite at any magnitude.
    """
    return [
        (
            -math.inf if low <= min(-threshold, _MAX_FINITE_RATIO * high) else low,
            math.inf if high >= max(threshold, _MAX_FINITE_RATIO * low) else high,
        )
        for low, high in bounds
    ]


def compute_action_scaling(bounds: Bounds) -> tuple[Array, Array]:
    """Return the centre and half-width of each dimension of `bounds`.

    An unbounded dimension gets a half-width of 1, and the allowed centre that is nearest to 0.
    """
    scaling_pairs = [
        ((low + high) / 2, (high - low) / 2)
        if 0 < high - low < math.inf
        else (min(max(0, low), high), 1)
        for low, high in bounds
    ]
    centres, half_widths = np.array(scaling_pairs, np.float32).T
    return centres, half_widths
