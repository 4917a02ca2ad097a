"""A gated recurrent unit (Cho et al., 2014) in PyTorch's form, with backpropagation in time."""

import math
from typing import Final, NamedTuple

import numpy as np

from lab.nn import Array
from lab.nn.layers import Layer, LayerWeights, init_orthogonal
from lab.nn.matmul import matmul

_MAX_TIME_SCALE: Final = 200


class RecurrentInput(NamedTuple):
    """Declares that a batch's samples are consecutive sequences of equal length."""

    state: Array
    """The state before each sequence, with shape [units, sequences]."""
    episode_starts: Array | None = None
    """For each sample, whether it begins an episode, which resets the state to zero."""


class _StepCache(NamedTuple):
    previous_state: Array
    gates: Array
    hidden_projection: Array
    candidate: Array


class Gru(Layer):
    """Maps [inputs, samples] to [inputs + units, samples], which is the input above the state.

        r, z = sigmoid(W_i x + b_i + W_h h + b_h)
        n = tanh(W_in x + b_in + r * (W_hn h + b_hn))
        h' = (1 - z) * n + z * h

    The input passes through, so that adding a GRU to a trained network need not change its output.
    The sigmoid is computed as (1 + tanh(x / 2)) / 2.
    """

    recurrent_input: RecurrentInput
    """Set this before `forward`, which stores each sequence's final state in `state`."""
    outputs: Array
    """The state after each sample of the last `forward`, with shape [units, samples]."""
    grad_auxiliary: Array | None = None
    """An auxiliary loss's gradient for the last rows of `outputs`, which `backward` adds."""

    def __init__(self, input_size: int, unit_count: int) -> None:
        self._unit_count = unit_count
        row_count = 3 * unit_count  # The reset gate, the update gate and the candidate are stacked.
        self.shapes = [
            (row_count, input_size),
            (row_count, 1),
            (row_count, unit_count),
            (row_count, 1),
        ]

    def forward(self, inputs: Array) -> Array:
        input_weight, input_bias, state_weight, state_bias = self.parameters
        (state, episode_starts), unit_count = self.recurrent_input, self._unit_count
        self._sequence_count = state.shape[1]
        self._inputs = inputs
        self._state_mask = (
            None
            if episode_starts is None
            else self._to_time_major(1 - episode_starts[None].astype(state.dtype))
        )
        self._step_caches: list[_StepCache] = []
        states = []
        input_projections = self._to_time_major(matmul(input_weight, inputs) + input_bias)
        for step, input_term in enumerate(input_projections):
            previous_state = state if self._state_mask is None else state * self._state_mask[step]
            state_term = matmul(state_weight, previous_state) + state_bias
            gates = 0.5 + 0.5 * np.tanh(0.5 * (input_term[:-unit_count] + state_term[:-unit_count]))
            candidate = np.tanh(
                input_term[-unit_count:] + gates[:unit_count] * state_term[-unit_count:]
            )
            state = candidate + gates[unit_count:] * (previous_state - candidate)
            self._step_caches.append(
                _StepCache(previous_state, gates, state_term[-unit_count:], candidate)
            )
            states.append(state)
        self.state = state
        self.outputs = _to_sample_major(states)
        return np.concatenate([inputs, self.outputs])

    def backward(self, grad_output: Array) -> Array:
        input_weight, _, state_weight, _ = self.parameters
        unit_count = self._unit_count
        if self.grad_auxiliary is not None:
            grad_output[-len(self.grad_auxiliary) :] += self.grad_auxiliary
            self.grad_auxiliary = None
        grad_states = self._to_time_major(grad_output[-unit_count:])
        grad_input_terms, grad_state_terms, grad_previous_state = [], [], np.zeros_like(self.state)
        for step in reversed(range(len(self._step_caches))):
            previous_state, gates, state_term, candidate = self._step_caches[step]
            grad_state = grad_previous_state + grad_states[step]
            grad_candidate = grad_state * (1 - gates[unit_count:]) * (1 - candidate * candidate)
            grad_update = grad_state * (previous_state - candidate)
            grad_gates = np.concatenate([grad_candidate * state_term, grad_update])
            grad_gates *= gates * (1 - gates)
            grad_input_terms.append(np.concatenate([grad_gates, grad_candidate]))
            grad_state_terms.append(
                np.concatenate([grad_gates, grad_candidate * gates[:unit_count]])
            )
            grad_previous_state = grad_state * gates[unit_count:]
            grad_previous_state += matmul(state_weight.T, grad_state_terms[-1])
            if self._state_mask is not None:
                grad_previous_state *= self._state_mask[step]

        grad_input_term = _to_sample_major(grad_input_terms[::-1])
        grad_state_term = _to_sample_major(grad_state_terms[::-1])
        previous_states = _to_sample_major([cache.previous_state for cache in self._step_caches])
        self.gradients[0] += matmul(grad_input_term, self._inputs.T)
        self.gradients[1] += grad_input_term.sum(1)[:, None]
        self.gradients[2] += matmul(grad_state_term, previous_states.T)
        self.gradients[3] += grad_state_term.sum(1)[:, None]
        grad_input: Array = grad_output[:-unit_count] + matmul(input_weight.T, grad_input_term)
        return grad_input

    def make_initial_weights(self, gain: float, rng: np.random.Generator) -> LayerWeights:
        """Spread the update gates over many time scales (Tallec and Ollivier, 2018)."""
        (row_count, input_size), unit_count = self.shapes[0], self._unit_count
        weight, bias = init_orthogonal(row_count, input_size, gain, rng)
        bias[unit_count : 2 * unit_count] = np.linspace(0, math.log(_MAX_TIME_SCALE), unit_count)
        return [(weight, bias), init_orthogonal(row_count, unit_count, 1, rng)]

    def _to_time_major(self, values: Array) -> Array:
        """Reshape [units, samples] to [steps, units, sequences], so each gate is contiguous."""
        return np.ascontiguousarray(
            values.reshape(len(values), self._sequence_count, -1).transpose(2, 0, 1)
        )


def _to_sample_major(step_arrays: list[Array]) -> Array:
    """Convert one [units, sequences] array per step to [units, samples]."""
    return np.stack(step_arrays, 2).reshape(len(step_arrays[0]), -1)
