"""Centres rewards, and scales them by the deviation of the discounted returns.

The scaling follows Engstrom et al. (2020), without its clipping, which would change the expected
value of a rare large reward.
"""

import math

import numpy as np

from lab.envs.reward_statistics import RewardStatistics
from lab.nn import Array


class RewardNormaliser:
    def __init__(self, environment_count: int, gamma: float) -> None:
        self._gamma = gamma
        self.statistics = RewardStatistics(environment_count)
        self.return_state = np.zeros(3 + environment_count)
        """The returns' count, sum and sum of squares, then each environment's running return."""

    def normalise_rewards(self, rewards: Array, dones: Array, terminations: Array) -> Array:
        """Update the statistics with a rollout, and return `(rewards - offset) / deviation`.

        All arrays have shape [steps, environments].
        """
        statistics, was_variable_length = self.statistics, self.statistics.has_variable_length
        statistics.update(rewards, dones, terminations)
        if statistics.has_variable_length != was_variable_length:
            self.return_state.fill(0)  # those were returns of centred rewards
        rewards = rewards - statistics.offset

        moment_sums, running_returns = self.return_state[:3], self.return_state[3:]
        returns = np.empty(rewards.shape)
        for step, is_done in enumerate(dones):
            returns[step] = self._gamma * running_returns + rewards[step]
            running_returns[:] = np.where(is_done, 0, returns[step])
        moment_sums += returns.size, returns.sum(), np.square(returns).sum()
        _, mean, mean_square = moment_sums / moment_sums[0]
        return_std = math.sqrt(max(mean_square - mean**2, 0))
        return rewards * statistics.compute_scale(return_std)
