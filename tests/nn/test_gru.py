"""Compares the GRU with automatic differentiation of PyTorch's equations."""

import autograd
import autograd.numpy as anp
import numpy as np
import pytest

from lab.layout import Layout
from lab.nn.gru import RecurrentInput
from lab.nn.network import Architecture, Network

ARCHITECTURE = Architecture(Layout(("a", "b", "c")), (5, 6), memory=4)


def unroll_reference(layers, inputs, state, start_mask):
    """Return the outputs and the final state, for `inputs` of shape [sequences, steps, inputs]."""
    *hidden_layers, (w_ih, b_ih), (w_hh, b_hh), (weight, bias) = layers
    outputs = []
    for step in range(inputs.shape[1]):
        features, state = inputs[:, step], state * (1 - start_mask[:, step, None])
        for w, b in hidden_layers:
            features = anp.tanh(features @ w.T + b)
        i_r, i_z, i_n = anp.split(features @ w_ih.T + b_ih, 3, axis=1)
        h_r, h_z, h_n = anp.split(state @ w_hh.T + b_hh, 3, axis=1)
        r, z = 1 / (1 + anp.exp(-i_r - h_r)), 1 / (1 + anp.exp(-i_z - h_z))
        state = (1 - z) * anp.tanh(i_n + r * h_n) + z * state
        outputs.append(anp.concatenate([features, state], axis=1) @ weight.T + bias)
    return anp.stack(outputs, axis=1), state


@pytest.mark.parametrize(("sequence_count", "step_count"), [(1, 1), (7, 1), (1, 9), (3, 8)])
def test_outputs_states_and_gradients_match_autograd(sequence_count, step_count):
    rng, output_sizes = np.random.default_rng(0), [3, 1]
    network, gradient_network = (Network(ARCHITECTURE, output_sizes, np.float64) for _ in range(2))
    network.parameters[:] = rng.normal(0, 0.5, network.parameters.shape)
    inputs = rng.standard_normal((sequence_count, step_count, 3), np.float32)
    start_mask, state = (
        rng.random((sequence_count, step_count)) < 0.25,
        rng.standard_normal((8, sequence_count)),
    )
    output_gradients = [
        rng.standard_normal((size, sequence_count * step_count)) for size in output_sizes
    ]

    outputs = network.forward(
        network.encoder.encode(inputs.tobytes()), RecurrentInput(state, start_mask.ravel())
    )
    network.backward(output_gradients)
    gradient_network.parameters[:] = network.gradient
    for head, weights in enumerate(output_gradients):
        state_rows = slice(4 * head, 4 * head + 4)

        def compute_loss(layers, state_rows=state_rows, weights=weights):
            return anp.sum(
                unroll_reference(layers, inputs, state[state_rows].T, start_mask)[0].ravel()
                * weights.T.ravel()
            )

        expected, final_state = unroll_reference(
            network.export_head(head), inputs, state[state_rows].T, start_mask
        )
        np.testing.assert_allclose(outputs[head].T.ravel(), expected.ravel())
        np.testing.assert_allclose(network.recurrent_state[state_rows].T, final_state)
        gradients = autograd.grad(compute_loss)(network.export_head(head))
        for actual_layer, expected_layer in zip(
            gradient_network.export_head(head), gradients, strict=True
        ):
            np.testing.assert_allclose(actual_layer[0], expected_layer[0], atol=1e-9)
            np.testing.assert_allclose(actual_layer[1], expected_layer[1], atol=1e-9)
