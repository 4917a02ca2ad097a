"""An environment that draws from `numpy.random` and `random`."""

import random

import numpy as np
import pytest

from lab.api.user_code import activate_user_code
from lab.games.catalogue import GAMES
from lab.global_rng import INITIAL_SEED, GlobalRngScope
from lab.training.checkpoints import resume_run, save_run
from lab.training.config import resolve_run_settings
from lab.training.loop import train_run
from lab.training.trainer import Trainer

GAME_NAME = "gym:GlobalRng-v0"
PLUGIN_SOURCE = """
import random
import gymnasium as gym
import numpy as np

IMPORT_OFFSET = np.random.rand() + random.random()

class GlobalRngEnv(gym.Env):
    observation_space = gym.spaces.Box(-99, 99, (2,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self):
        self.offset = IMPORT_OFFSET + np.random.rand() + random.random()

    def draw_observation(self):
        return np.float32([np.random.rand(), random.random()])

    def reset(self, seed=None, options=None):
        return self.draw_observation(), {}

    def step(self, action):
        reward = self.offset * action + np.random.randn()
        return self.draw_observation(), reward, random.random() < 0.2, False, {}

gym.register("GlobalRng-v0", GlobalRngEnv)
"""


@pytest.fixture(scope="module", autouse=True)
def import_plugin(tmp_path_factory):
    path = tmp_path_factory.mktemp("plugin") / "global_rng_plugin.py"
    path.write_text(PLUGIN_SOURCE)
    with activate_user_code("", path):
        yield


def create_run():
    size_settings = {"decisions": 256, "environments": 4, "horizon": 8, "shards": 2}
    return Trainer(
        resolve_run_settings({"game": GAME_NAME, "validation_levels": 1, **size_settings})
    )


def test_episode_uses_seeded_streams_and_leaves_global_state():
    game = GAMES[GAME_NAME]
    env, level = game.environment(game.limits), game.generate("training", 5, 0, "")
    np.random.seed(1)
    random.seed(1)
    observation = np.frombuffer(env.reset(level), np.float32)
    env.step(0)
    expected = np.random.RandomState(level.number).rand(), random.Random(level.number).random()
    assert observation == pytest.approx(expected)
    assert np.random.rand() == np.random.RandomState(1).rand()
    assert random.random() == random.Random(1).random()


def test_result_is_independent_of_worker_count(tmp_path):
    actors = []
    for worker_count in (1, 2):
        run, worker_counts = create_run(), []

        def record_workers(_, run=run, worker_counts=worker_counts):
            worker_counts.append(run.worker_count)
            return run.stage != "finished"

        train_run(run, tmp_path / str(worker_count), record_workers, workers=worker_count)
        assert set(worker_counts) == {worker_count}
        actors.append(run.serialise_actor())
    assert actors[0] == actors[1]


def test_resumed_run_equals_uninterrupted_run():
    uninterrupted_run, resumed_run = create_run(), create_run()
    while uninterrupted_run.stage != "finished":
        uninterrupted_run.advance(10**6)
        resumed_run.advance(10**6)
        resumed_run, _ = resume_run(save_run(resumed_run))
    assert resumed_run.serialise_actor() == uninterrupted_run.serialise_actor()


def test_scope_and_caller_continue_independent_python_streams():
    scope, scope_rng, caller_rng = GlobalRngScope(), random.Random(INITIAL_SEED), random.Random(7)
    random.seed(7)
    for _ in range(701):  # This crosses several refills of the 624-word state.
        with scope:
            assert random.gauss() == scope_rng.gauss()
        assert random.gauss() == caller_rng.gauss()
    assert random.getstate() == caller_rng.getstate()
