"""The Q-network. Its duelling and quantile heads are linear, so it exports as a plain actor."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

import numpy as np
from numpy.typing import DTypeLike

from lab.learners.dqn.config import RainbowSettings
from lab.nn import Array
from lab.nn.inputs import EncodedBatch
from lab.nn.network import Architecture, LayerWeights, Network


class QNetwork(Network):
    """Outputs the quantiles of each stream: one per action, then the state value if duelling."""

    def __init__(
        self,
        architecture: Architecture,
        action_count: int,
        settings: RainbowSettings,
        dtype: DTypeLike = np.float32,
    ) -> None:
        self._duelling_matrix = np.eye(action_count, action_count + settings.duelling, dtype=dtype)
        """Combines the streams into Q-values. Its shape is [actions, streams]."""
        if settings.duelling:  # Q = V + A - mean(A) (Wang et al., 2016)
            self._duelling_matrix -= 1 / action_count
            self._duelling_matrix[:, -1] = 1
        self._output_shape = (self._duelling_matrix.shape[1], settings.quantiles)
        self._q_value_matrix = (
            self._duelling_matrix.repeat(settings.quantiles, 1) / settings.quantiles
        )
        output_count = math.prod(self._output_shape)

        self._noisy_layers = (
            list(pairwise((*architecture.hidden, output_count))) if settings.noisy else []
        )
        initial_scales = [
            np.full(fan_out * (fan_in + 1), settings.noisy / math.sqrt(fan_in))
            for fan_in, fan_out in self._noisy_layers
        ]
        noisy_parameter_count = sum(map(len, initial_scales))
        super().__init__(
            architecture, [output_count], dtype, extra_parameter_count=noisy_parameter_count
        )
        noisy_offset = len(self.parameters) - 2 * noisy_parameter_count
        self._noise_means, self.noise_scales = np.split(self.parameters[noisy_offset:], 2)
        self._mean_gradient, self._scale_gradient = np.split(self.gradient[noisy_offset:], 2)
        self.noise_scales[:] = np.concatenate([[], *initial_scales])

    def compute_streams(self, inputs: EncodedBatch) -> Array:
        """Return the raw outputs, with shape [streams * quantiles, samples]."""
        return self.forward(inputs)[0]

    def compute_q_values(self, streams: Array) -> Array:
        """Return the Q-values, the means of the quantiles, with shape [actions, samples]."""
        q_values: Array = self._q_value_matrix @ streams
        return q_values

    def compute_quantiles(self, streams: Array, actions: Array) -> Array:
        """Return the quantiles of each sample's action, with shape [quantiles, samples]."""
        stream_quantiles = streams.reshape(*self._output_shape, -1)
        quantiles: Array = np.einsum(
            "ks,kqs->qs", self._duelling_matrix.T.take(actions, 1), stream_quantiles
        )
        return quantiles

    def backpropagate_q_values(self, gradient: Array) -> Array:
        """Return the gradient for the streams, from `gradient` for `compute_q_values`."""
        grad_streams: Array = self._q_value_matrix.T @ gradient
        return grad_streams

    def backpropagate_quantiles(self, gradient: Array, actions: Array) -> Array:
        """Return the gradient for the streams, from `gradient` for `compute_quantiles`."""
        grad_streams: Array = self._duelling_matrix.T.take(actions, 1)[:, None] * gradient
        return grad_streams.reshape(-1, len(actions))

    def sample_noise(self, rng: np.random.Generator) -> Array:
        """Return factorised Gaussian noise (Fortunato et al., 2018), shaped like `noise_scales`."""
        noise_arrays = [np.empty(0, np.float32)]
        for fan_in, fan_out in self._noisy_layers:
            normal_samples = rng.standard_normal(fan_in + fan_out, np.float32)
            factors = np.copysign(np.sqrt(np.abs(normal_samples)), normal_samples)
            noise_arrays += [(factors[fan_in:, None] * factors[:fan_in]).ravel(), factors[fan_in:]]
        return np.concatenate(noise_arrays)

    @contextmanager
    def apply_noise(self, noise: Array) -> Iterator[None]:
        """Within the context, the weights of the noisy layers are mean + scale * `noise`."""
        means = self._noise_means.copy()
        self._noise_means += self.noise_scales * noise
        try:
            yield
        finally:
            self._noise_means[:] = means

    def finish_noise_gradient(self, noise: Array) -> None:
        """Set the gradient of `noise_scales`, after all backward passes under `noise`."""
        np.multiply(self._mean_gradient, noise, self._scale_gradient)

    def copy_from(self, other: QNetwork) -> None:
        self.parameters[:] = other.parameters
        self.input_layer.refresh_table()

    def export_actor_layers(self) -> LayerWeights:
        """Return the layers of an actor whose logits are the Q-values without noise."""
        *hidden_layers, (weight, bias) = self.export_head(0)
        return [*hidden_layers, (self._q_value_matrix @ weight, self._q_value_matrix @ bias)]

    def load_actor_layers(self, layers: LayerWeights) -> None:
        """Load an actor's `layers`, so that its logits become the Q-values."""
        *hidden_layers, (weight, bias) = layers
        (stream_count, quantile_count), action_count = self._output_shape, len(bias)
        stream_matrix = np.eye(stream_count, action_count)
        stream_matrix[action_count:] = 1 / action_count
        output_matrix = stream_matrix.repeat(quantile_count, 0)
        self.load_head(0, [*hidden_layers, (output_matrix @ weight, output_matrix @ bias)])
