"""`api.evaluate` gives each episode of a stateful policy its own state."""

from functools import partial, wraps

import numpy as np
import pytest
from gymnasium import spaces

from lab import api
from lab.formats.actor import Actor
from lab.formats.model import write_model
from lab.games.catalogue import GAMES
from tests.games.tasks import Echo

PENDULUM = "gym:Pendulum-v1"


def get_returns(policy):
    return [row["return"] for row in api.evaluate(policy, PENDULUM, wide=0, episodes=1)["rows"]]


@pytest.fixture(scope="module")
def actor_path(tmp_path_factory):
    """An actor with both a GRU and stacked frames."""
    rng = np.random.default_rng(0)
    shapes = [(4, 6), (6, 4), (6, 2), (2, 6)]
    layers = [(rng.normal(size=shape), np.zeros(shape[0])) for shape in shapes]
    path = tmp_path_factory.mktemp("model") / "actor.safetensors"
    path.write_bytes(write_model(Actor(GAMES[PENDULUM], layers, frames=2, recurrent=True)))
    return path


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model.predict,
        lambda model: partial(model.predict),
        lambda model: lambda observation: model.predict(observation),
        lambda model: partial(lambda models, observation: models[0](observation), [model]),
    ],
)
def test_wrapped_loaded_model_matches_its_file(actor_path, wrap):
    assert get_returns(wrap(api.load(actor_path))) == pytest.approx(get_returns(actor_path))


def test_batch_rejects_stateful_loaded_model(actor_path):
    model = api.load(actor_path)

    def policy(observation):
        return model.predict(observation)

    policy.batch = lambda observations: list(map(policy, observations))
    with pytest.raises(api.LabError, match="cannot be called from batch"):
        get_returns(policy)


class StepCounter:
    def reset(self):
        self.step_count = 0

    def act(self, observation):
        self.step_count += 1
        return [np.sin(self.step_count / 7)]


class RecurrentStepCounter:
    """StepCounter with the interface of Stable-Baselines3."""

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        assert deterministic and episode_start.tolist() == [state is None]
        step_count = (state or 0) + 1
        return [np.sin(step_count / 7)], step_count


def wrap_function(function):
    return wraps(function)(lambda observation: function(observation))


@pytest.mark.parametrize(
    "policy",
    [
        StepCounter().act,
        partial(StepCounter().act),
        partial(StepCounter.act, StepCounter()),
        wrap_function(StepCounter().act),
        RecurrentStepCounter(),
        RecurrentStepCounter().predict,
        partial(RecurrentStepCounter().predict, deterministic=True),
    ],
)
def test_custom_policy_state_restarts_with_each_episode(policy):
    counter = StepCounter()

    def reference_policy(observation):
        return counter.act(observation)

    reference_policy.reset = counter.reset
    assert get_returns(policy) == get_returns(reference_policy)


class MaskedEcho(Echo):
    """The legal action with the highest reward is [0, 1]."""

    def __init__(self):
        super().__init__(spaces.Box(-1, 1, (1,)), spaces.MultiDiscrete([2, 3]))

    def action_masks(self):
        return [1, 0, 1, 1, 0]


def test_functions_and_wrapped_models_receive_action_mask(tmp_path):
    def choose_highest(observation, action_masks):
        return [np.flatnonzero(mask)[-1] for mask in np.split(action_masks, [2])]

    layers = [(np.zeros((5, 1)), [0, 1, 0, 1, 2])]
    model = api.load(api.save_actor(layers, tmp_path / "actor.safetensors", MaskedEcho), MaskedEcho)
    assert model.predict([0]).tolist() == [1, 2]
    for policy in (choose_highest, model.predict, lambda observation: model(observation)):
        report = api.evaluate(policy, MaskedEcho, wide=0, episodes=1)
        assert {row["return"] for row in report["rows"]} == {6}
