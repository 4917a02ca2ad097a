"""A report states when sampled actions score clearly higher than greedy ones."""

import gymnasium
import numpy as np
import pytest

from lab import api
from lab.evaluation.episodes import EpisodeRunner


class Alternation(gymnasium.Env):
    """Shows nothing, and rewards each of 20 steps by `changes` if the action changes."""

    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)
    change_reward = 1.0

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count, self.last_action = 0, 0
        return self.np_random.random(1, np.float32), {}

    def step(self, action):
        reward = self.change_reward * (action != self.last_action)
        self.step_count, self.last_action = self.step_count + 1, action
        return np.zeros(1, np.float32), reward, self.step_count == 20, False, {}


class Persistence(Alternation):
    change_reward = -1.0


def evaluate_uniform_actor(task, directory, **settings):
    path = directory / "uniform.safetensors"
    api.save_actor([(np.zeros((2, 1)), np.zeros(2))], path, game=task)
    return api.evaluate(path, task, wide=30, **settings)


def test_report_states_advantage_of_sampling(tmp_path):
    report = evaluate_uniform_actor(Alternation, tmp_path)
    advantage = report["sampling_advantage"]
    assert (advantage["greedy"], advantage["episodes"]) == (0, 25)
    assert advantage["sampled"] == pytest.approx(10, abs=1.5)  # Binomial(20, 1/2)
    assert advantage["description"] in report["details"]
    assert "scores higher with sampled actions" in repr(report)


@pytest.mark.parametrize(("task", "sampled"), [(Persistence, False), (Alternation, True)])
def test_report_omits_advantage_if_sampling_is_worse_or_in_use(tmp_path, task, sampled):
    assert "sampling_advantage" not in evaluate_uniform_actor(task, tmp_path, sampled=sampled)


def test_final_report_of_run_states_advantage_of_sampling(tmp_path):
    report = api.train(game=Alternation, decisions=1, learning_rate=0, out=tmp_path / "run")
    assert report["sampling_advantage"]["sampled"] > report["sampling_advantage"]["greedy"] + 5


def test_model_that_clears_every_level_plays_no_sampled_episode(monkeypatch):
    policies, advance = [], EpisodeRunner.advance

    def record_policy(runner, budget):
        policies.append(runner._policy)
        advance(runner, budget)

    monkeypatch.setattr(EpisodeRunner, "advance", record_policy)
    report = api.evaluate("robust", levels="district-01", sticky=0)
    assert report["results"][0]["clears"] == 3
    assert all(policy.deterministic for policy in policies)
