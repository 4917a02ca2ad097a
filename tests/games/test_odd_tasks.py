"""Gymnasium tasks with unusual or incorrect implementations."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import RecordEpisodeStatistics, TimeLimit

from lab import api
from lab.errors import LabError
from lab.games.catalogue import GAMES
from lab.games.gymnasium_adapter import make_factory_task
from lab.games.interface import SPLITS, TRUNCATED
from lab.training.config import resolve_run_settings
from lab.training.trainer import Trainer
from tests.training_runs import train_to_end

SHORT_RUN = {"decisions": 3072, "validation_levels": 5}


class Coin(gymnasium.Env):
    """A one-step task that rewards the action equal to the observed side."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = self.sample_side(seed)
        return self.get_observation(), {}

    def sample_side(self, seed):
        return int(self.np_random.integers(2))

    def get_observation(self):
        return np.float32([self.side, 1])

    def step(self, action):
        return np.zeros(2), self.compute_reward(action), True, False, {}

    def compute_reward(self, action):
        return action == self.side


def make_coin_class(**overrides):
    return type("Coin", (Coin,), overrides)


def run_first_step(env_factory):
    game = make_factory_task(env_factory)
    environment = game.environment(game.limits)
    environment.reset(game.generate("training", 0, 0, ""))
    return environment.step(1)


@pytest.mark.parametrize(
    ("settings", "seed_count"), [({"levels": 1}, 1), ({"levels": 7}, 7), ({}, None)]
)
def test_run_trains_on_exactly_configured_seeds(settings, seed_count):
    seeds = []
    game = make_factory_task(make_coin_class(sample_side=lambda _, seed: seeds.append(seed) or 0))
    with GAMES.register_temporarily(game):
        run = Trainer(resolve_run_settings({"game": game.name, "decisions": 3072} | settings))
        train_to_end(run)
    assert len(set(seeds)) == seed_count if seed_count else len(set(seeds)) > 3000


def test_seeds_fit_32_bits_and_splits_are_disjoint():
    game = make_factory_task(Coin)
    for seed in (0, 10**9, 2**32 // 3, 2**32, 2**52):
        levels = [game.generate(split, seed, 0, "") for split in SPLITS]
        assert [level.number % 3 for level in levels] == [0, 1, 2]
        assert all(
            game.parse_level(level.text, "").number == level.number < 2**32 for level in levels
        )
    with pytest.raises(LabError, match="below 4,294,967,296"):
        game.parse_level("seed 4294967296", "large")


@pytest.mark.parametrize(
    ("env_factory", "seed_effect"),
    [
        (Coin, "fixes"),
        (make_coin_class(sample_side=lambda *_: 1), "none"),
        (make_coin_class(sample_side=lambda *_: int(np.random.default_rng().integers(2))), "loose"),
    ],
)
def test_seeds_are_unseen_only_if_they_determine_episodes(env_factory, seed_effect, tmp_path):
    assert make_factory_task(env_factory).seed_effect == seed_effect
    report = api.train(env_factory, tmp_path, decisions=64)
    assert (report["results"][-1]["exposure"] == "unseen") == (seed_effect == "fixes")
    assert ("has not trained on" in report["verdict"]) == (seed_effect == "fixes")


def test_nested_time_limit_applies_and_default_limit_warns():
    endless_env_class = make_coin_class(
        step=lambda self, _: (self.get_observation(), 1.0, False, False, {})
    )

    def get_episode_length(env_factory):
        game = make_factory_task(env_factory)
        environment = game.environment(game.limits)
        environment.reset(game.generate("training", 0, 0, ""))
        while environment.step(0)[2] != TRUNCATED:
            pass
        return environment.decisions

    assert (
        get_episode_length(lambda: RecordEpisodeStatistics(TimeLimit(endless_env_class(), 12_000)))
        == 12_000
    )
    with pytest.warns(UserWarning, match="truncated at 10,000 steps"):
        assert get_episode_length(endless_env_class) == 10_000


def test_task_may_modify_its_action():
    def compute_reward(_, action):
        reward, action[:] = action.sum(), 0
        return reward

    game = make_factory_task(
        make_coin_class(action_space=spaces.MultiBinary(2), compute_reward=compute_reward)
    )
    environment = game.environment(game.limits)
    environment.reset(game.generate("training", 0, 0, ""))
    assert [environment.step(3)[1] for _ in range(2)] == [2, 2]


def test_evaluation_uses_one_instance_and_all_instances_are_closed(tmp_path, monkeypatch):
    monkeypatch.setattr("lab.learners.growth._MAX_OBSERVATIONS", 50)
    open_ids, open_counts = set(), []

    class LicensedEnv(Coin):
        episodes = 0

        def __init__(self):
            open_ids.add(id(self))
            open_counts.append(len(open_ids))

        def compute_reward(self, action):
            self.episodes += 1
            return self.episodes % 50 == 0

        def close(self):
            open_ids.discard(id(self))

    report = api.train(LicensedEnv, tmp_path / "run", environments=1, decisions=64)
    assert report["results"][-1]["return"] == 4 / 200
    api.train(
        LicensedEnv,
        tmp_path / "on",
        environments=1,
        decisions=64,
        init=tmp_path / "run",
        hidden="64,65",
    )
    assert (max(open_counts), open_ids) in [(2, set()), (3, set())]


@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 0), (1, 1e6)])
def test_normalisation_handles_any_scale_and_offset(scale, offset, tmp_path):
    env_factory = make_coin_class(
        get_observation=lambda self: np.float32([self.side * scale + offset, 3e9])
    )
    assert api.train(env_factory, tmp_path, **SHORT_RUN)["results"][-1]["return"] == 1


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"get_observation": lambda _: [0, np.nan]}, "observation 1 is nan"),
        ({"get_observation": lambda _: [0]}, "size 1, and its observation_space has size 2"),
        ({"get_observation": lambda _: {"side": 0}}, "the observation {'side': 0}, which does not"),
        ({"reset": lambda _, seed: np.zeros(2)}, "reset must return two values"),
        ({"step": lambda *_: ([0, 0], 0, True, {})}, "step must return five values"),
        ({"step": lambda *_: ([np.inf, 0], 0, True, False, {})}, "observation 0 is inf"),
        ({"compute_reward": lambda *_: None}, "the reward None"),
        ({"compute_reward": lambda *_: [1, 2]}, r"the reward \[1, 2\]"),
    ],
)
def test_invalid_task_result_is_reported(overrides, cause):
    with pytest.raises(LabError, match=cause):
        run_first_step(make_coin_class(**overrides))
