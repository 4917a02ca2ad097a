"""Compares the sparse network with a dense one, and its gradients with autograd."""

import autograd
import autograd.numpy as anp
import numpy as np
import pytest

from lab.errors import LabError
from lab.layout import Layout
from lab.nn.activations import lookup_tanh
from lab.nn.inputs import dense_view
from lab.nn.network import Architecture, Network
from lab.nn.optimisers.adam import Adam
from lab.nn.optimisers.optimiser import Optimiser

ACTIVATIONS = {
    "tanh": anp.tanh,
    "relu": lambda x: anp.maximum(x, 0),
    "gelu": lambda x: x / 2 * (1 + anp.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))),
}
WINDOW_LAYOUT = Layout(("a", "b"), ("solid", "ledge", "hazard"), rows=4, columns=5)
ARCHITECTURES = [
    Architecture(WINDOW_LAYOUT, (6,)),
    Architecture(WINDOW_LAYOUT, (5, 4, 3), "gelu"),
    Architecture(WINDOW_LAYOUT, (7,), "relu", frames=3),
    Architecture(Layout(("a", "b", "c")), (6, 6)),
    Architecture(Layout((), ("solid",), rows=2, columns=2), (3,)),
]


def forward_dense(layers, x, activation="tanh"):
    for weight, bias in layers[:-1]:
        x = ACTIVATIONS[activation](x @ weight.T + bias)
    return x @ layers[-1][0].T + layers[-1][1]


def make_random_observations(architecture, sample_count, rng):
    """Return random windows, which have every kind of corner. Every fifth one is empty."""
    layout, frame_count = architecture.layout, sample_count * architecture.frames
    cells = rng.integers(0, 1 << len(layout.planes), (frame_count, layout.cell_count), np.uint8)
    cells[::5] = 0
    floats = rng.standard_normal((frame_count, len(layout.floats)), np.float32)
    observation_bytes = np.hstack([cells, floats.view(np.uint8)]).tobytes()
    return observation_bytes, dense_view(layout, observation_bytes).reshape(
        sample_count, -1
    ).astype(float)


def make_network(architecture, output_sizes, rng, dtype=np.float64):
    network = Network(architecture, output_sizes, dtype)
    network.parameters[:] = rng.normal(0, 0.3, network.parameters.shape)
    network.input_layer.refresh_table()
    return network


def test_dense_view_orders_planes_by_row_then_floats():
    layout = Layout(("f",), ("p", "q"), rows=2, columns=2)
    column_major_bytes = bytes([1, 2, 3, 0]) + np.float32(0.5).tobytes()
    assert dense_view(layout, column_major_bytes).tolist() == [[1, 1, 0, 0, 0, 1, 1, 0, 0.5]]


def test_sparse_layer_matches_dense_on_game_observations(game, observations):
    network = make_network(
        Architecture(game.layout, (48,)), [8, 1], np.random.default_rng(0), np.float32
    )
    observation_bytes = b"".join(observations)
    for head, output in enumerate(network.forward(network.encoder.encode(observation_bytes))):
        expected = forward_dense(
            network.export_head(head), dense_view(game.layout, observation_bytes)
        )
        np.testing.assert_allclose(output.T, expected, atol=5e-5)


@pytest.mark.parametrize("output_sizes", [[3], [3, 1]])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_outputs_and_gradients_match_autograd(architecture, output_sizes):
    rng = np.random.default_rng(1)
    network = make_network(architecture, output_sizes, rng)
    observation_bytes, x = make_random_observations(architecture, 150, rng)
    output_gradients = [rng.standard_normal((size, 150)) for size in output_sizes]
    inputs = network.encoder.encode(observation_bytes)
    for start, stop in ((0, 1), (1, 20), (20, 150)):
        actual = network.forward(inputs.slice(start, stop))
        network.backward([gradient[:, start:stop] for gradient in output_gradients])
    network.input_layer.finish_gradient()

    # The gradient has the parameters' layout, so a second network can read it out as layers.
    gradient_network = Network(architecture, output_sizes, np.float64)
    gradient_network.parameters[:] = network.gradient
    for head, weights in enumerate(output_gradients):
        layers = network.export_head(head)
        np.testing.assert_allclose(
            actual[head].T, forward_dense(layers, x, architecture.activation)[20:]
        )
        expected = autograd.grad(
            lambda layers, w=weights: anp.sum(
                forward_dense(layers, x, architecture.activation) * w.T
            )
        )(layers)
        for actual_layer, expected_layer in zip(
            gradient_network.export_head(head), expected, strict=True
        ):
            np.testing.assert_allclose(actual_layer[0], expected_layer[0], atol=1e-9)
            np.testing.assert_allclose(actual_layer[1], expected_layer[1], atol=1e-9)


def test_lookup_tanh_matches_tanh():
    magnitudes = np.geomspace(1e-30, 1e30, 500_001)
    x = np.concatenate([-magnitudes, [0], magnitudes])
    for view in (x.astype(np.float32), np.stack([x, x]).astype(np.float32).T):
        np.testing.assert_allclose(lookup_tanh(view), np.tanh(view), atol=1.1e-4, rtol=0)
    assert (lookup_tanh(x) == np.tanh(x)).all()
    assert np.isnan(lookup_tanh(np.float32([np.nan]))).all()


def test_initial_weights_are_orthogonal_with_their_gains(game):
    network = Network(Architecture(game.layout, (48,)), [8, 1])
    network.initialise_weights(2**0.5, [0.01, 1.0], np.random.default_rng(0))
    actor, critic = network.export_head(0), network.export_head(1)
    for (weight, bias), gain in zip([*actor, *critic], [2**0.5, 0.01, 2**0.5, 1], strict=True):
        np.testing.assert_allclose(weight @ weight.T / gain**2, np.eye(len(weight)), atol=1e-5)
        assert not bias.any()
    assert not np.allclose(actor[0][0], critic[0][0])


def test_adam_matches_reference_with_gradient_clipping():
    rng = np.random.default_rng(2)
    parameters = rng.standard_normal(30)
    optimiser, expected, first_moment, second_moment = (
        Adam(parameters, learning_rate_scales=np.full(18, 3.0)),
        parameters.copy(),
        0,
        0,
    )
    learning_rates = np.where(np.arange(30) < 18, 0.03, 0.01)
    for step in range(1, 80):
        gradient = rng.normal(0, 10.0 ** -(step % 3), expected.shape)
        optimiser.step(4 * gradient, 0.01, sample_count=4, max_norm=0.5)
        gradient *= min(1, 0.5 / (np.linalg.norm(gradient) + 1e-6))
        first_moment, second_moment = (
            0.9 * first_moment + 0.1 * gradient,
            0.999 * second_moment + 0.001 * gradient * gradient,
        )
        expected -= (
            learning_rates
            * first_moment
            / (1 - 0.9**step)
            / (np.sqrt(second_moment / (1 - 0.999**step)) + 1e-5)
        )
    np.testing.assert_allclose(parameters, expected, atol=1e-10)


def test_non_finite_gradient_leaves_weights_unchanged():
    parameters = np.ones(3)
    with pytest.raises(LabError, match="finite"):
        Adam(parameters).step(np.array([1, np.nan, 1]), 0.01, 1)
    assert (parameters == 1).all()


def test_learning_rate_is_scaled_per_dense_input():
    architecture, rng = ARCHITECTURES[2], np.random.default_rng(0)
    network, rate_scales = (
        Network(architecture, [2], np.float64),
        rng.random(3 * WINDOW_LAYOUT.dense_size),
    )
    network.input_layer.finish_gradient = lambda: None
    network.gradient[:] = -1
    Optimiser(network, (0.9, 0.999), 0, rate_scales).step(1, sample_count=1)
    np.testing.assert_allclose(network.export_head(0)[0][0], np.tile(rate_scales, (7, 1)))
