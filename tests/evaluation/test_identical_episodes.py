"""A task that ignores its seed plays one episode, unless anything could make another differ."""

import os
import random
from functools import partial

import gymnasium
import numpy as np
import pytest

from lab import api
from lab.evaluation.episodes import EpisodeSpec, run_episodes
from lab.evaluation.policies.open_loop import OpenLoopPolicy
from lab.games.catalogue import GAMES
from lab.games.gymnasium_adapter import make_factory_task

LENGTH = 40
MODULE_RNG = np.random.default_rng(0)


class Corridor(gymnasium.Env):
    """Rewards `draw_bonus` after LENGTH steps right, which random play never takes."""

    observation_space = gymnasium.spaces.Box(0, LENGTH, (1,))
    action_space = gymnasium.spaces.Discrete(2)
    goal_count = 0

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.position = 0
        self.prepare(seed)
        return np.zeros(1, np.float32), {}

    def prepare(self, seed):
        pass

    def draw_bonus(self):
        return 1.0

    def step(self, action):
        self.position += 1
        is_goal = bool(action) and self.position == LENGTH
        Corridor.goal_count += is_goal
        reward = self.draw_bonus() if is_goal else 0.0
        observation = np.array([self.position], np.float32)
        return observation, reward, is_goal or not action, False, {"is_success": is_goal}


def play_right(game, episodes):
    Corridor.goal_count = 0
    policy = OpenLoopPolicy(lambda _: iter(lambda: 1, None), deterministic=True)
    return run_episodes(game, policy, episodes)


def list_episodes(game, count):
    return [EpisodeSpec(game.generate("held-out", seed, 0, "")) for seed in range(count)]


def test_deterministic_task_reuses_episode():
    game = make_factory_task(Corridor)
    results = play_right(game, list_episodes(game, 50))
    assert [result.episode_return for result in results] == [1.0] * 50
    assert Corridor.goal_count <= 2


def test_tabular_task_with_certain_transitions_plays_few_episodes(monkeypatch):
    game, actions = GAMES["gym:CliffWalking-v1"], [0, *[1] * 11, 2]
    policy, calls = OpenLoopPolicy(lambda _: iter(actions), deterministic=True), []
    act = policy.act
    monkeypatch.setattr(policy, "act", lambda ids, views: calls.extend(ids) or act(ids, views))
    results = run_episodes(game, policy, list_episodes(game, 50))
    assert {result.episode_return for result in results} == {-13}
    assert len(calls) <= 3 * len(actions)


RANDOM_BONUSES = {
    "np_random": {"draw_bonus": lambda env: env.np_random.random()},
    "numpy global": {"draw_bonus": lambda env: np.random.rand()},
    "random global": {"draw_bonus": lambda env: random.random()},
    "module generator": {"draw_bonus": lambda env: MODULE_RNG.random()},
    "partial": {"draw_bonus": staticmethod(partial(MODULE_RNG.uniform, 0, 1))},
    "new generator": {"draw_bonus": lambda env: np.random.default_rng().random()},
    "urandom": {"draw_bonus": lambda env: float(os.urandom(1)[0])},
    "private generator": {
        "prepare": lambda env, seed: setattr(env, "rng", random.Random(seed)),
        "draw_bonus": lambda env: env.rng.random(),
    },
    "draw at reset": {
        "prepare": lambda env, seed: setattr(env, "bonus", env.np_random.random()),
        "draw_bonus": lambda env: env.bonus,
    },
    "episode counter": {
        "prepare": lambda env, seed: setattr(env, "count", getattr(env, "count", 0) + 1),
        "draw_bonus": lambda env: env.count,
    },
}


@pytest.mark.parametrize("name", RANDOM_BONUSES)
def test_randomness_beyond_reach_of_random_play_prevents_reuse(name):
    game = make_factory_task(type("Bonus", (Corridor,), RANDOM_BONUSES[name]))
    assert game.seed_effect == "none"
    play_right(game, list_episodes(game, 20))
    assert Corridor.goal_count == 20


def test_rare_seed_with_another_state_is_played():
    class RareBonusCorridor(Corridor):
        def prepare(self, seed):
            self.bonus = float(seed == 3 * 40 + 2)

        def draw_bonus(self):
            return self.bonus

    game = make_factory_task(RareBonusCorridor)
    results = play_right(game, list_episodes(game, 50))
    assert [index for index, result in enumerate(results) if result.episode_return] == [40]
    assert Corridor.goal_count <= 3


def test_repeats_are_played_if_seed_does_not_fix_episode():
    class UnseededCorridor(Corridor):
        def reset(self, seed=None, options=None):
            return super().reset(seed)[0] + np.float32(MODULE_RNG.random()), {}

    game = make_factory_task(UnseededCorridor)
    [episode] = list_episodes(game, 1)
    play_right(game, [episode._replace(repeat_index=index) for index in range(3)])
    assert Corridor.goal_count == 3


def test_interval_counts_identical_episodes_once(tmp_path):
    path = tmp_path / "right.safetensors"
    api.save_actor([(np.zeros((2, 1)), np.array([0.0, 1.0]))], path, game=Corridor)
    result = api.evaluate(path, Corridor, wide=100)["results"][-1]
    assert (result["clears"], result["episodes"]) == (100, 100)
    assert result["interval"] == pytest.approx([0.025, 1], abs=1e-4)  # Clopper-Pearson for 1 of 1
    assert result["return_interval"] is None


def test_interval_contains_success_rate_of_task_with_rare_failures(tmp_path):
    class UnreliableCorridor(Corridor):
        def step(self, action):
            *transition, info = super().step(action)
            return *transition, {"is_success": info["is_success"] and self.np_random.random() > 0.1}

    path = tmp_path / "right.safetensors"
    api.save_actor([(np.zeros((2, 1)), np.array([0.0, 1.0]))], path, game=UnreliableCorridor)
    result = api.evaluate(path, UnreliableCorridor, wide=100)["results"][-1]
    low, high = result["interval"]
    assert 0.7 < low < result["clears"] / result["episodes"] < high < 1
