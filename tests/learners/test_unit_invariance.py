"""Default training does not depend on the reward's units, the image size or the action bounds."""

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lab import api
from lab.envs.reward_statistics import RewardStatistics
from lab.layout import ImageShape, Layout
from lab.learners.interface import NetworkSettings
from lab.learners.kernels import parse_kernels
from lab.learners.ppo.reward_normaliser import RewardNormaliser
from lab.nn.distributions.gaussian import compute_action_scaling, replace_sentinel_bounds
from lab.training.config import load_stored_settings, resolve_run_settings
from lab.training.trainer import Trainer


class LabelEnvironment(gym.Env):
    """Rewards the action that equals the observed label. The step count is hidden."""

    observation_space = gym.spaces.Box(0, 1, (1,))
    action_space = gym.spaces.Discrete(2)
    episode_length, reward_offset, reward_scale = 5, 0, 1

    def encode_label(self):
        return np.float32([self.label])

    def compute_score(self, action):
        return float(action == self.label)

    def draw_observation(self):
        self.label = int(self.np_random.integers(2))
        return self.encode_label()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count = 0
        return self.draw_observation(), {}

    def step(self, action):
        self.step_count += 1
        reward = self.reward_offset + self.reward_scale * self.compute_score(action)
        return self.draw_observation(), reward, self.step_count == self.episode_length, False, {}


def train_and_score(environment_class, output_directory, decisions=6144, **settings):
    """Return the mean score of a step, which is 1 for the optimal policy."""
    settings |= {"decisions": decisions, "validation_levels": 1}
    report = api.train(environment_class, output_directory, **settings)
    mean_reward = report["results"][-1]["return"] / environment_class.episode_length
    return (mean_reward - environment_class.reward_offset) / environment_class.reward_scale


@pytest.mark.parametrize("learner", ["ppo", "dqn"])
@pytest.mark.parametrize(("offset", "scale"), [(1e4, 1), (-100, 1), (0, 1e-9), (3e8, 1e6)])
def test_reward_offset_and_scale_do_not_prevent_learning(learner, offset, scale, tmp_path):
    class AffineEnvironment(LabelEnvironment):
        reward_offset, reward_scale = offset, scale

    assert train_and_score(AffineEnvironment, tmp_path, learner=learner) > 0.99


@pytest.mark.parametrize("learner", ["ppo", "dqn"])
def test_constant_survival_reward_is_preserved(learner, tmp_path):
    class SurvivalEnvironment(LabelEnvironment):
        def step(self, action):
            is_correct = action == self.label
            observation, _, is_last, *_ = super().step(action)
            return observation, 1.0, not is_correct, is_last, {}

    assert train_and_score(SurvivalEnvironment, tmp_path, learner=learner) == 1


def test_reward_statistics_match_numpy():
    rewards = 1e7 + np.random.default_rng(0).normal(size=(12, 3))
    statistics, dones = RewardStatistics(3), np.zeros((12, 3), bool)
    dones[3::4] = True
    for step_indices in np.split(np.arange(12), [1, 7]):
        statistics.update(rewards[step_indices], dones[step_indices], dones[step_indices])
    assert statistics.offset == pytest.approx(rewards.mean(), abs=1e-6)
    assert statistics.root_mean_square == pytest.approx(rewards.std())

    early_termination = np.array([[True, False, False]])
    statistics.update(rewards[:1], early_termination, early_termination)
    assert statistics.offset == 0
    all_rewards = np.vstack([rewards, rewards[:1]])
    assert statistics.root_mean_square == pytest.approx(np.sqrt(np.mean(all_rewards**2)))


@given(st.floats(-1e4, 1e4), st.integers(-8, 8), st.integers(0, 100))
def test_normalised_rewards_are_invariant_to_affine_transform(offset, exponent, seed):
    rewards, dones = np.random.default_rng(seed).normal(size=(8, 2)), np.zeros((8, 2), bool)
    dones[3::4] = True
    expected, actual = (
        RewardNormaliser(2, 0.9).normalise_rewards(values, dones, dones)
        for values in (rewards, (rewards + offset) * 10.0**exponent)
    )
    np.testing.assert_allclose(actual, expected, atol=1e-8)


def test_constant_reward_normalises_to_zero():
    no_dones = np.zeros((7, 3), bool)
    rewards = RewardNormaliser(3, 0.9).normalise_rewards(np.full((7, 3), 0.1), no_dones, no_dones)
    assert not rewards.any()


@given(st.integers(5, 256), st.integers(5, 256))
def test_default_convolutions_cover_every_row_and_column(height, width):
    image_shape = ImageShape(1, height, width, 1)
    kernel_spec = NetworkSettings(network="cnn").resolve_convolutions(Layout((), image=image_shape))
    for kernel in parse_kernels(kernel_spec, image_shape):
        output_shape = kernel.compute_output_shape(image_shape)
        assert (output_shape.height - 1) * kernel.stride + kernel.height == image_shape.height
        assert (output_shape.width - 1) * kernel.stride + kernel.width == image_shape.width
        image_shape = output_shape


def test_default_cnn_learns_from_last_pixel(tmp_path):
    class CornerEnvironment(LabelEnvironment):
        observation_space = gym.spaces.Box(0, 255, (27, 30), np.uint8)

        def encode_label(self):
            image = np.zeros((27, 30), np.uint8)
            image[-1, -1] = 255 * self.label
            return image

    assert train_and_score(CornerEnvironment, tmp_path, decisions=8192) > 0.99


@pytest.mark.parametrize(
    ("low", "high", "middle", "half_width"),
    [
        (2e6, 5e6, 3.5e6, 1.5e6),
        (-1e9, 1e9, 0, 1e9),
        (2e12, 4e12, 3e12, 1e12),
        (-float(np.float32(1e12)), float(np.float32(1e12)), 0, 1),
        (0, float(np.finfo(np.float32).max), 0, 1),
        (-np.inf, -3, -3, 1),
        (2, 2, 2, 1),
    ],
)
def test_only_sentinel_bounds_are_infinite(low, high, middle, half_width):
    actual = np.ravel(compute_action_scaling(replace_sentinel_bounds([(low, high)])))
    assert actual == pytest.approx([middle, half_width])


def test_large_finite_action_bounds_are_learnt(tmp_path):
    class SetpointEnvironment(LabelEnvironment):
        action_space = gym.spaces.Box(2e6, 5e6, (1,))

        def compute_score(self, action):
            return 1 - abs((float(action[0]) - 2e6) / 3e6 - 0.2 - 0.6 * self.label)

    assert train_and_score(SetpointEnvironment, tmp_path, decisions=8192) > 0.9


def test_stored_run_keeps_its_infinite_bound():
    stored_settings = resolve_run_settings({}).to_dict()
    del stored_settings["infinite_bound"]
    assert load_stored_settings(stored_settings).infinite_bound == 1e6


def test_pinned_environment_is_reported_separately():
    run = Trainer(
        resolve_run_settings(
            {"recipe": "classic", "learning_rate": 0, "decisions": 30_000, "epochs": 1}
        )
    )
    while run.stage != "finished":
        row = run.advance(10**6).metrics
    assert row["clear_rate"] < 0.08 < row["pinned_clear_rate"]


def test_continuous_action_does_not_saturate_with_discrete_observation(tmp_path):
    class DiscreteSetpointEnvironment(LabelEnvironment):
        observation_space, episode_length = gym.spaces.Discrete(2), 10
        action_space = gym.spaces.Box(-1e9, 1e9, (1,))

        def encode_label(self):
            return self.label

        def compute_score(self, action):
            return 1 - abs((float(action[0]) + 1e9) / 2e9 - 0.2 - 0.6 * self.label)

    assert train_and_score(DiscreteSetpointEnvironment, tmp_path, decisions=16_384) > 0.9
