"""The auxiliary loss on a GRU's state."""

import numpy as np
import pytest

from lab.errors import LabError
from lab.games.interface import Limits
from lab.learners.ppo.memory_loss import apply_memory_loss
from lab.nn.gru import RecurrentInput
from lab.nn.network import Architecture, Network
from lab.training.checkpoints import resume_run, save_run
from lab.training.config import resolve_run_settings
from lab.training.trainer import Trainer
from tests.training_runs import create_trainer, train_to_end

SETTINGS = {"environments": 4, "horizon": 32, "minibatch": 64, "levels": 5, "memory": 6, "lives": 3}
RIGHT, WAIT = 2, 0


def train_run(**overrides):
    return train_to_end(create_trainer(SETTINGS | overrides))


def test_gradient_matches_finite_differences(game, observations):
    rng = np.random.default_rng(0)
    network = Network(Architecture(game.layout, (5,), "tanh", memory=4), [8, 1], np.float64)
    network.parameters[:] = rng.normal(0, 0.3, network.parameters.shape)
    inputs, targets = network.encoder.encode(b"".join(observations[:12])), rng.random((3, 12))
    recurrent_input = RecurrentInput(rng.normal(0, 0.3, (8, 2)))

    def compute_loss():
        network.input_layer.refresh_table()
        network.forward(inputs, recurrent_input)
        return apply_memory_loss(network.gru_layers, targets, 0.7)

    compute_loss()
    network.backward([np.zeros((8, 12)), np.zeros((1, 12))])
    network.input_layer.finish_gradient()
    direction = rng.normal(0, 1e-6, network.parameters.shape)
    network.parameters += direction
    upper_loss = compute_loss()
    network.parameters -= 2 * direction
    assert network.gradient @ direction == pytest.approx((upper_loss - compute_loss()) / 2, 1e-4)


def test_targets_track_deaths_stalls_and_distances(game):
    environment = game.environment(Limits(deaths=3, stalled=150, decisions=4500))
    level = game.parse_level("S" + "." * 19 + "^..G\n" + "#" * 24, "spike")
    environment.reset(level)
    while not environment.deaths:
        environment.step(RIGHT)
    for _ in range(20):
        environment.step(WAIT)
    expected = (1, 0, 0.5, 0, 19.5 / 160)
    assert environment.get_memory_targets() == pytest.approx(expected, abs=0.002)
    assert len(expected) == game.memory_target_count
    restored = game.environment(Limits(deaths=3, stalled=150, decisions=4500))
    restored.restore(level, environment.save())
    assert restored.get_memory_targets() == environment.get_memory_targets()


def test_training_lowers_reported_memory_loss():
    def compute_mean_loss(**overrides):
        run = train_run(decisions=1280, epochs=10, memory_weight=1, **overrides)
        return np.mean(
            [
                row["loss"] - row["policy_loss"] - run.settings.value_weight * row["value_loss"]
                for row in run.history.metrics.read_rows()
            ]
        )

    assert 0 < compute_mean_loss() < compute_mean_loss(learning_rate=0) / 2


@pytest.mark.parametrize("overrides", [{"frames": 2}, {"shards": 2}])
def test_run_resumes_exactly(overrides):
    overrides = overrides | {"decisions": 256, "memory_weight": 1}
    run = Trainer(resolve_run_settings(SETTINGS | overrides))
    run.advance(150)
    run, _ = resume_run(save_run(run))
    train_to_end(run)
    assert run.serialise_actor() == train_run(**overrides).serialise_actor()


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [({"memory": 4}, "memory is less than 5"), ({"memory": 8, "game": "flappy"}, "no targets")],
)
def test_inapplicable_weight_is_rejected(overrides, reason):
    with pytest.raises(LabError, match=reason):
        resolve_run_settings(overrides | {"memory_weight": 1}, allow_inapplicable=False)
