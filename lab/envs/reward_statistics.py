"""Running statistics that make learning independent of the reward's offset and scale."""

import math

import numpy as np

from lab.nn import Array
from lab.state import require_valid, restore_array

_RELATIVE_ROUNDING_ERROR = 1e-12
"""A deviation below this fraction of the mean reward is floating-point error, not signal."""


class RewardStatistics:
    """The mean and variance of the rewards, and whether the episode length varies.

    If every episode has the same length, a constant in the reward adds the same amount to every
    policy's return, so subtracting the mean leaves the optimal policy unchanged. Once one episode
    terminates earlier than another, the constant is a survival bonus or a time cost. It is then
    part of the task, and `offset` is 0.
    """

    def __init__(self, environment_count: int) -> None:
        self.step_counts = np.zeros(environment_count)
        """The length so far of each environment's current episode."""
        self._count = self._mean = self._variance = self._max_length = 0.0
        self._min_terminal_length = math.inf

    def update(self, rewards: Array, dones: Array, terminations: Array) -> None:
        """Add a batch of steps.

        Args:
            rewards: Float64 rewards of shape [steps, environments].
            dones: Whether each step ended its episode, with the same shape.
            terminations: Whether it did so by termination and not by truncation.
        """
        for is_done, is_terminal in zip(dones, terminations, strict=True):
            if self.has_variable_length:
                break
            self.step_counts += 1
            self._max_length = max(self._max_length, float(self.step_counts.max()))
            self._min_terminal_length = float(
                self.step_counts.min(where=is_terminal > 0, initial=self._min_terminal_length)
            )
            self.step_counts[is_done > 0] = 0

        # The pairwise update of Chan et al. (1979), which stays accurate under a large offset.
        self._count += rewards.size
        batch_weight, mean_delta = rewards.size / self._count, float(rewards.mean()) - self._mean
        self._mean += batch_weight * mean_delta
        self._variance += batch_weight * (
            float(rewards.var()) - self._variance + (1 - batch_weight) * mean_delta**2
        )

    @property
    def has_variable_length(self) -> bool:
        return self._min_terminal_length < self._max_length

    @property
    def offset(self) -> float:
        """The constant that can be subtracted from every reward without changing the task."""
        return 0.0 if self.has_variable_length else self._mean

    @property
    def root_mean_square(self) -> float:
        """The root mean square of `reward - offset`."""
        return math.sqrt(self._variance + (self._mean - self.offset) ** 2)

    def compute_scale(self, deviation: float) -> float:
        """Return 1 / `deviation`, or 0 while the rewards carry no signal."""
        return 1 / deviation if deviation > _RELATIVE_ROUNDING_ERROR * abs(self._mean) else 0.0

    def save(self) -> Array:
        length_extrema = self._max_length, self._min_terminal_length
        return np.array(
            [self._mean, self._count, self._variance, *length_extrema, *self.step_counts]
        )

    def restore(self, saved: Array) -> None:
        state = self.save()
        restore_array(state, saved, field="reward_statistics")
        is_valid = (state[1:] >= 0).all() and np.isfinite(state[:4]).all()
        require_valid(is_valid, "reward_statistics", "finite moments and non-negative counts")
        self._mean, self._count, self._variance, *length_extrema = state[:5].tolist()
        self._max_length, self._min_terminal_length = length_extrema
        self.step_counts = state[5:]
