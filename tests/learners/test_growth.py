import numpy as np
import pytest

from lab.evaluation.policies import ActorPolicy
from lab.formats.actor import read_actor
from lab.layout import push_frame
from lab.training.checkpoints import resume_run, save_run
from lab.training.trainer import Trainer
from tests.training_runs import create_trainer, train_to_end


def train_run(parent=None, **settings):
    return train_to_end(create_trainer({"levels": 50} | settings, (), parent))


@pytest.fixture(scope="module")
def parents():
    activations = ("tanh", "relu", "gelu")
    return {
        activation: train_run(decisions=20_000, activation=activation).serialise_actor()
        for activation in activations
    }


@pytest.fixture(autouse=True)
def limit_observations(monkeypatch):
    monkeypatch.setattr("lab.learners.growth._MAX_OBSERVATIONS", 6400)


def measure_agreement(game, parent, child):
    """Return the fraction of equal actions, in the parent's play of levels unseen by growth."""
    parent_policy, child_policy = (
        ActorPolicy(read_actor(parent), sampled=True),
        ActorPolicy(read_actor(child)),
    )
    environment, matches = game.environment(game.limits), []
    for seed in range(10):
        observation = environment.reset(game.generate("validation", seed, 0.5, "rooftops"))
        parent_policy.start_episode(0, np.random.default_rng(seed))
        child_policy.start_episode(0, None)
        for _ in range(100):
            matches.append(
                parent_policy.compute_logits(observation).argmax()
                == child_policy.act([0], [observation])[0]
            )
            observation, _, status = environment.step(parent_policy.act([0], [observation])[0])
            if status:
                break
    return np.mean(matches)


@pytest.mark.parametrize(
    ("activation", "overrides"),
    [
        ("tanh", {"hidden": "96", "frames": 3}),
        ("tanh", {"hidden": "64,64"}),
        ("relu", {"hidden": "64,48,80"}),
        ("gelu", {"hidden": "48,48"}),
    ],
)
def test_grown_actor_preserves_actions_before_training(game, parents, activation, overrides):
    run = train_run(parents[activation], decisions=0, **overrides)
    assert run.history.events[-1]["text"].startswith("Grew")
    assert measure_agreement(game, parents[activation], run.serialise_actor()) >= 0.99


def test_added_units_are_trained(parents):
    grown_layers, trained_layers = (
        read_actor(
            train_run(
                parents["tanh"], decisions=decisions, hidden="64", warm_up=0
            ).serialise_actor()
        ).layers
        for decisions in (0, 5000)
    )
    assert not grown_layers[1][0][:, 48:].any()
    assert np.abs(trained_layers[1][0][:, 48:]).max(0).min() > 1e-3
    assert np.abs(trained_layers[0][0] - grown_layers[0][0])[48:].max(1).min() > 1e-3


def test_distillation_after_activation_change_resumes_exactly(game, parents):
    parent = parents["tanh"]
    uninterrupted_run = train_run(parent, decisions=0, activation="relu")
    assert uninterrupted_run.history.events[-1]["text"].startswith("Distilled")
    assert measure_agreement(game, parent, uninterrupted_run.serialise_actor()) > 0.9
    run = Trainer(uninterrupted_run.settings, (), parent)
    while run.stage != "finished":
        run.advance(5000 if run.learner.unit_size() == 64 else 50_000)
        run = resume_run(save_run(run))[0]
    assert run.serialise_actor() == uninterrupted_run.serialise_actor()


def test_training_and_actor_file_stack_frames_identically():
    run = train_run(decisions=640, frames=3, patience=100, lives=9, checkpoint_starts=False)
    level, _, actions, *_ = run.recorder.get_current_episode()
    environment = run.game.environment(run.game.limits)
    stack = push_frame(None, environment.reset(level), 3)
    for action in actions:
        stack = push_frame(stack, environment.step(action)[0], 3)
    network = run.learner.network
    assert stack == run.envs.observations[0]
    np.testing.assert_allclose(
        ActorPolicy(read_actor(run.serialise_actor())).compute_logits(stack),
        network.forward(network.encoder.encode(stack))[0],
        atol=1e-5,
    )


def test_growth_ignores_learner_specific_limits(parents):
    overrides = {"learner": "dqn", "environments": 2, "replay": 16, "decisions": 8, "hidden": "64"}
    assert train_run(parents["tanh"], **overrides).planned_stages == ["growing", "training"]
