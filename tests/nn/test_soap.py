"""Compares SOAP with a reference that keeps Adam's first moment unrotated, as the paper does."""

import numpy as np
import pytest

from lab.nn.network import Network
from lab.nn.optimisers import soap
from lab.nn.optimisers.adam import Adam
from lab.training.checkpoints import resume_run, save_run
from lab.training.config import resolve_run_settings
from lab.training.trainer import Trainer
from tests.training_runs import train_to_end


def make_optimiser(weights, gradient, shape):
    adam = Adam(weights, (0.8, 0.95), 1e-9)
    arrays = (weights, gradient, adam.first_moment, adam.second_moment)
    adam.preconditioners = [soap.Soap(*(array.reshape(shape) for array in arrays))]
    return adam


def test_steps_match_adam_in_gradient_eigenbases():
    rng, size, learning_rate = np.random.default_rng(0), 4, 0.01
    expected = rng.standard_normal((size, size))
    weights, gradient = expected.ravel().copy(), np.zeros(size * size)
    adam = make_optimiser(weights, gradient, expected.shape)
    left_covariance = right_covariance = first_moment = second_moment = np.zeros_like(expected)
    q_left = q_right = np.eye(size)
    for step in range(1, 91):
        g = rng.standard_normal((size, size)) * [1, 3, 9, 27]
        gradient[:] = g.ravel()
        adam.step(gradient, learning_rate, 1)

        if step % 2 or step < 20:
            left_covariance, right_covariance = (
                0.98 * left_covariance + g @ g.T,
                0.98 * right_covariance + g.T @ g,
            )
        if step in (1, 2, 4, 8, 16, 40, 80):
            new_left, new_right = (
                np.linalg.eigh(left_covariance)[1],
                np.linalg.eigh(right_covariance)[1],
            )
            second_moment = (
                (new_left.T @ q_left) ** 2 @ second_moment @ (q_right.T @ new_right) ** 2
            )
            q_left, q_right = new_left, new_right
        first_moment = 0.8 * first_moment + 0.2 * g
        second_moment = 0.95 * second_moment + 0.05 * (q_left.T @ g @ q_right) ** 2
        rotated_mean = q_left.T @ first_moment @ q_right / (1 - 0.8**step)
        update = (
            q_left @ (rotated_mean / (np.sqrt(second_moment / (1 - 0.95**step)) + 1e-9)) @ q_right.T
        )
        expected -= learning_rate * (min(step / 20, 1) * update + soap.WEIGHT_DECAY * expected)
    np.testing.assert_allclose(weights, expected.ravel(), atol=1e-6)


def test_soap_beats_adam_on_correlated_inputs():
    rng = np.random.default_rng(0)
    inputs = rng.standard_normal((20, 1)) @ rng.standard_normal((1, 300))
    inputs += 0.03 * rng.standard_normal(inputs.shape)
    targets, errors = rng.standard_normal((6, 20)) @ inputs, []
    for is_preconditioned in (False, True):
        weights, gradient = np.zeros(120), np.zeros(120)
        adam = make_optimiser(weights, gradient, (6, 20))
        del adam.preconditioners[is_preconditioned:]
        for step in range(200):
            error = weights.reshape(6, 20) @ inputs - targets
            gradient[:] = (error @ inputs.T).ravel()
            adam.step(gradient, 0.05 * (1 - step / 200), 300)
        errors.append(np.square(error).mean())
    assert errors[1] < errors[0] / 3


def test_matrix_with_zero_gradient_is_unchanged():
    weights, gradient = np.ones(6), np.zeros(6)
    make_optimiser(weights, gradient, (2, 3)).step(gradient, 0.1, 1)
    assert (weights == 1).all()


@pytest.mark.parametrize(
    "overrides", [{"hidden": "5,4", "memory": 3}, {"network": "cnn", "hidden": 5}]
)
def test_soap_covers_every_weight_and_resumes_exactly(game, overrides):
    base_settings = {"environments": 4, "horizon": 8, "minibatch": 8, "decisions": 150, "levels": 4}
    settings = resolve_run_settings(
        overrides | base_settings | {"preconditioner": "soap", "learning_rate": 1e-3}
    )
    network = Network(settings.build_architecture(game.layout), [8, 1])
    for matrix in network.get_weight_matrices(network.parameters):
        matrix += 1
    for head in (0, 1):
        assert all((weight == 1).all() for weight, _ in network.export_head(head))

    uninterrupted_run, resumed_run = Trainer(settings), Trainer(settings)
    for _ in range(30):
        resumed_run.advance(8)
    resumed_run = resume_run(save_run(resumed_run))[0]
    for run in (uninterrupted_run, resumed_run):
        train_to_end(run, 1000)
    assert resumed_run.serialise_actor() == uninterrupted_run.serialise_actor()
