import gymnasium as gym
import numpy as np
import pytest

from lab import api
from lab.errors import LabError
from lab.evaluation.episodes import EpisodeSpec, run_episodes
from lab.evaluation.policies.open_loop import RandomPolicy
from lab.games.gymnasium_adapter import make_factory_task
from lab.games.spaces import ActionCodec


def make_masked_environment(source, illegal_actions):
    """Actions 0, 1 and 2 are rewarded with 0, 1 and 2. Each step forbids one of them at random."""

    class MaskedEnvironment(gym.Env):
        action_space = gym.spaces.Discrete(3)
        observation_space = gym.spaces.Dict(
            {"noise": gym.spaces.Box(0, 1, (1,))}
            | ({"action_mask": gym.spaces.MultiBinary(3)} if source == "observation" else {})
        )

        def draw_state(self):
            self.mask = np.int8(np.arange(3) != self.np_random.integers(3))
            observation = {"noise": self.np_random.random(1, np.float32)}
            if source == "observation":
                observation["action_mask"] = self.mask
            return observation, {"action_mask": self.mask} if source == "info" else {}

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.step_count = 0
            return self.draw_state()

        def step(self, action):
            if not self.mask[action]:
                illegal_actions.append(action)
            self.step_count += 1
            observation, info = self.draw_state()
            return observation, float(action), False, self.step_count == 6, info

    if source == "method":
        MaskedEnvironment.action_masks = lambda self: self.mask
    return MaskedEnvironment


@pytest.mark.parametrize(
    ("source", "settings"),
    [
        ("method", {"learner": "ppo", "sticky": 0.5, "frames": 2, "memory": 4, "epochs": 2}),
        ("info", {"learner": "ppo", "sampled": True}),
        ("observation", {"learner": "ppo", "observe": lambda observation: observation["noise"]}),
        ("info", {"learner": "dqn", "sticky": 0.5}),
        ("method", {"learner": "dqn", "recipe": "rainbow"}),
        ("info", {"learner": "ga"}),
        ("method", {"learner": "neat"}),
    ],
)
def test_training_and_evaluation_take_only_legal_actions(source, settings, tmp_path):
    illegal_actions = []
    factory = make_masked_environment(source, illegal_actions)
    api.train(factory, tmp_path, decisions=2048, validation_levels=2, **settings)
    api.evaluate(tmp_path, factory, sticky=0.5, wide=5, observe=settings.get("observe"))
    assert illegal_actions == []


@pytest.mark.parametrize("learner", ["ppo", "dqn"])
def test_learner_finds_best_legal_action(learner, tmp_path):
    factory = make_masked_environment("info", [])
    report = api.train(factory, tmp_path, learner=learner, decisions=4096, validation_levels=2)
    assert report["results"][-1]["return"] == pytest.approx(6 * 5 / 3, abs=0.3)


def test_random_baseline_takes_only_legal_actions():
    illegal_actions = []
    task = make_factory_task(make_masked_environment("info", illegal_actions))
    episodes = [EpisodeSpec(task.generate("training", seed, 0, "")) for seed in range(50)]
    outcomes = run_episodes(task, RandomPolicy(task), episodes)
    assert illegal_actions == []
    assert np.mean([outcome.episode_return for outcome in outcomes]) == pytest.approx(6, abs=0.8)


@pytest.mark.parametrize("source", ["info", "observation"])
def test_loaded_model_applies_mask_and_requires_one(source, tmp_path):
    factory = make_masked_environment(source, [])
    api.train(factory, tmp_path, decisions=1024, validation_levels=2)
    model, noise = api.load(tmp_path, factory), {"noise": np.float32([0.5])}
    for action, mask in enumerate(np.eye(3, dtype=np.int8)):
        if source == "observation":
            assert model.predict(noise | {"action_mask": mask}) == action
        else:
            assert model.predict(noise, action_masks=mask) == action
    if source == "info":
        with pytest.raises(LabError, match="action_masks"):
            model.predict(noise)


@pytest.mark.parametrize(
    ("space", "mask", "expected"),
    [
        (gym.spaces.Discrete(3, start=5), [True, False, True], ["5", "7"]),
        (gym.spaces.MultiDiscrete([2, 3]), [0, 1, 1, 0, 1], ["1-0", "1-2"]),
        (gym.spaces.MultiDiscrete([2, 3]), (np.int8([1, 0]), np.int8([0, 1, 0])), ["0-1"]),
        (gym.spaces.MultiDiscrete([2, 3]), np.array([[0, 0, 1], [1, 0, 0]]), ["0-2", "1-0"]),
        (gym.spaces.MultiBinary(2), np.int8([1, 2]), ["1-0", "1-1"]),
        (gym.spaces.MultiBinary(2), [1, 1, 1, 0], ["0-0", "1-0"]),
    ],
)
def test_mask_formats_select_expected_actions(space, mask, expected):
    codec = ActionCodec("task", space)
    assert np.array(codec.names)[codec.read_mask(mask)].tolist() == expected


@pytest.mark.parametrize("mask", [[1, 0], [0, 2, 1], "abc", {"a": 1}])
def test_malformed_mask_is_rejected(mask):
    with pytest.raises(LabError, match="expected 3 values of 0 or 1"):
        ActionCodec("task", gym.spaces.Discrete(3)).read_mask(mask)
