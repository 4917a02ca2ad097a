from itertools import pairwise

import autograd
import autograd.numpy as anp
import numpy as np
import pytest

from lab.layout import Layout
from lab.learners.dqn.algorithm import compute_gradient, compute_td_targets
from lab.learners.dqn.config import DqnSettings
from lab.learners.dqn.losses import compute_large_margin_loss, compute_quantile_huber_loss
from lab.learners.dqn.network import QNetwork
from lab.learners.dqn.replay_buffer import Transitions
from lab.nn.inputs import dense_view

RAINBOW_SETTINGS = {"double": True, "duelling": True, "noisy": 0.5, "quantiles": 5}
ACTIVATIONS = {"tanh": anp.tanh, "relu": lambda x: anp.maximum(x, 0)}


def test_single_quantile_loss_equals_huber_loss():
    losses, gradient = compute_quantile_huber_loss(np.array([[0.5, -3.0]]), np.zeros((1, 2)), 1.0)
    assert (losses.tolist(), gradient.tolist()) == ([0.125, 2.5], [[0.5, -1.0]])


def test_quantile_loss_is_minimal_at_true_quantiles():
    outcomes = np.linspace(0, 1, 1001)[None]
    predicted_quantiles = np.array([[0.125], [0.375], [0.625], [0.875]]).repeat(1001, 1)
    gradient = compute_quantile_huber_loss(predicted_quantiles, outcomes, 1e-3)[1].mean(1)
    shifted_gradient = compute_quantile_huber_loss(predicted_quantiles + 0.1, outcomes, 1e-3)[
        1
    ].mean(1)
    assert (np.abs(gradient) < 0.02 * shifted_gradient).all()


def test_margin_loss_matches_worked_example():
    losses, gradient = compute_large_margin_loss(
        np.array([[2.0, 1.0], [1.0, 0.75]]), np.array([0, 0]), 0.5
    )
    assert (losses.tolist(), gradient.tolist()) == ([0, 0.25], [[0, -1], [0, 1]])


def make_random_network(settings, layout, action_count, seed):
    network = QNetwork(settings.build_architecture(layout), action_count, settings, np.float64)
    network.parameters[:] = np.random.default_rng(seed).normal(0, 0.3, len(network.parameters))
    network.input_layer.refresh_table()
    return network


def compute_reference_quantiles(layers, dense_inputs, settings):
    """Return [actions, quantiles, samples], by the papers' equations."""
    features = dense_inputs.T
    for weight, bias in layers[:-1]:
        features = ACTIVATIONS[settings.activation](weight @ features + bias[:, None])
    output = layers[-1][0] @ features + layers[-1][1][:, None]
    output = anp.reshape(output, (-1, settings.quantiles, len(dense_inputs)))
    return output[-1] + output[:-1] - anp.mean(output[:-1], 0) if settings.duelling else output


def add_noise(layers, offsets):
    noisy_layers, start = [layers[0]], 0
    for weight, bias in layers[1:]:
        bias_start, stop = start + weight.size, start + weight.size + bias.size
        noisy_layers.append(
            (
                weight + anp.reshape(offsets[start:bias_start], weight.shape),
                bias + offsets[bias_start:stop],
            )
        )
        start = stop
    return noisy_layers


@pytest.mark.parametrize("is_demo", [False, True])
@pytest.mark.parametrize(
    "overrides",
    [
        {},
        *({name: value} for name, value in RAINBOW_SETTINGS.items()),
        RAINBOW_SETTINGS | {"hidden": "7,5", "activation": "relu", "frames": 2},
    ],
)
def test_full_gradient_matches_autograd(game, observations, overrides, is_demo):
    settings = DqnSettings(**{"hidden": "6", "huber": 0.6, "margin": 0.4} | overrides)
    rng, sample_count, frame_count = np.random.default_rng(0), 20, settings.frames
    network, target_network = (
        make_random_network(settings, game.layout, 8, seed) for seed in (1, 2)
    )
    batch = Transitions(
        observations=b"".join(observations[: sample_count * frame_count]),
        actions=rng.integers(8, size=sample_count),
        returns=rng.normal(size=sample_count),
        discounts=rng.choice([0, 0.81, 0.9], sample_count),
        next_observations=b"".join(observations[-sample_count * frame_count :]),
        has_outcome=rng.random(sample_count) < 0.8,
    )
    weights, noise, sample_indices = (
        rng.random(sample_count),
        network.sample_noise(rng),
        np.arange(sample_count),
    )
    inputs, next_inputs = (
        dense_view(game.layout, observation_bytes).reshape(sample_count, -1).astype(float)
        for observation_bytes in (batch.observations, batch.next_observations)
    )
    target_quantiles = compute_reference_quantiles(
        target_network.export_head(0), next_inputs, settings
    )
    selection_quantiles = (
        compute_reference_quantiles(network.export_head(0), next_inputs, settings)
        if settings.double
        else target_quantiles
    )
    targets = (
        batch.returns
        + batch.discounts
        * target_quantiles[selection_quantiles.mean(1).argmax(0), :, sample_indices].T
    )

    def compute_loss(parameters):
        layers, noise_scales = parameters
        layers = add_noise(layers, noise_scales * noise) if settings.noisy else layers
        quantiles, sample_losses = compute_reference_quantiles(layers, inputs, settings), 0
        for index in range(settings.quantiles):
            error = targets - quantiles[batch.actions, index, sample_indices]
            abs_error, kappa = anp.abs(error), settings.huber
            huber = anp.where(abs_error <= kappa, error**2 / 2, kappa * (abs_error - kappa / 2))
            asymmetry = anp.abs((index + 0.5) / settings.quantiles - (error < 0))
            sample_losses += (
                2 * anp.mean(asymmetry * huber, 0) / settings.quantiles * batch.has_outcome
            )
        if is_demo:
            q_values = anp.mean(quantiles, 1)
            margins = settings.margin * (np.arange(8)[:, None] != batch.actions)
            margin_loss = anp.max(q_values + margins, 0) - q_values[batch.actions, sample_indices]
            sample_losses += settings.margin_weight * margin_loss
        return anp.sum(weights * sample_losses)

    initial_parameters = network.parameters.copy()
    layers, noise_scales = autograd.grad(compute_loss)(
        (network.export_head(0), network.noise_scales.copy())
    )
    expected = QNetwork(network.shape, 8, settings, np.float64)
    expected.load_head(0, layers)
    expected.noise_scales[:] = noise_scales
    td_targets = compute_td_targets(network, target_network, batch, settings.double)
    with network.apply_noise(noise):
        compute_gradient(network, settings, batch, td_targets, weights, is_demo)
    network.finish_noise_gradient(noise)
    network.input_layer.finish_gradient()
    np.testing.assert_allclose(network.gradient, expected.parameters, atol=1e-9)
    assert (network.parameters == initial_parameters).all()


def test_noise_is_factorised_with_configured_initial_scale():
    settings = DqnSettings(hidden="9,4", noisy=0.6)
    network = QNetwork(settings.build_architecture(Layout(("x",))), 3, settings)
    np.testing.assert_allclose(network.noise_scales, [0.2] * 40 + [0.3] * 15, rtol=1e-6)
    rng = np.random.default_rng(0)
    noise = np.array([network.sample_noise(rng) for _ in range(2000)])
    assert np.linalg.matrix_rank(noise[0, :36].reshape(4, 9), 1e-5) == 1
    # The square of sign(x) sqrt(|x|) has the mean of |x|.
    assert np.square(noise[:, 36:40]).mean() == pytest.approx((2 / np.pi) ** 0.5, rel=0.05)
    assert abs(noise.mean()) < 0.02


@pytest.mark.parametrize("overrides", [{}, RAINBOW_SETTINGS | {"hidden": "7,5"}])
def test_export_and_load_preserve_q_values_without_planes(overrides):
    settings, layout = DqnSettings(**overrides), Layout(("x", "y", "z"))
    dense_inputs = np.random.default_rng(0).normal(size=(10, 3)).astype(np.float32)
    network, loaded_network = (make_random_network(settings, layout, 2, seed) for seed in (1, 2))
    expected = compute_reference_quantiles(network.export_head(0), dense_inputs, settings).mean(1)
    actor_layers = network.export_actor_layers()
    assert [weight.shape[::-1] for weight, _ in actor_layers] == list(
        pairwise((3, *settings.hidden, 2))
    )
    np.testing.assert_allclose(
        compute_reference_quantiles(actor_layers, dense_inputs, DqnSettings())[:, 0], expected, 1e-6
    )
    loaded_network.load_actor_layers(actor_layers)
    q_values = loaded_network.compute_q_values(
        loaded_network.compute_streams(loaded_network.encoder.encode(dense_inputs.tobytes()))
    )
    np.testing.assert_allclose(q_values, expected, 1e-6)
