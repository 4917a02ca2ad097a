"""Steps the environments, and stores the transitions in the replay buffer."""

from typing import NotRequired, TypedDict

import numpy as np

from lab.envs.reward_statistics import RewardStatistics
from lab.envs.vector_env import VectorEnv
from lab.games.action_masks import stack_action_masks
from lab.learners.dqn.config import DqnSettings
from lab.learners.dqn.replay_buffer import ReplayBuffer, ReplayBufferState
from lab.nn import Array
from lab.state import require_valid


class CollectorState(TypedDict):
    replay: ReplayBufferState
    current: Array | None
    reward_statistics: NotRequired[Array]


class Collector:
    def __init__(self, envs: VectorEnv, settings: DqnSettings) -> None:
        self._envs, self._settings = envs, settings
        self.replay_buffer = ReplayBuffer(
            envs.game.layout, settings, settings.replay_capacity, len(envs.game.actions)
        )
        self.reward_statistics = RewardStatistics(settings.environments)
        self._current_indices: Array | None = None
        """The buffer index of each environment's newest observation."""

    def step(self, actions: Array) -> None:
        """Step with `actions`, and store them as chosen. A sticky repeat is part of the game."""
        envs, buffer, settings = self._envs, self.replay_buffer, self._settings
        current_indices = self._current_indices
        if current_indices is None:
            current_indices = buffer.add_observations(
                b"".join(envs.observations), np.full(len(actions), -1)
            )
        step = envs.step(actions)
        dones = np.zeros(len(actions), np.bool_)
        dones[step.done_indices] = True
        self._current_indices = buffer.add_observations(
            b"".join(envs.observations),
            np.where(dones, -1, current_indices),
            envs.get_action_masks(),
        )
        next_indices = np.where(dones, current_indices, self._current_indices)
        discounts = np.where(dones, 0, settings.gamma)
        if step.truncations:
            env_indices = [env_index for env_index, _ in step.truncations]
            final_observations = [observation for _, observation in step.truncations]
            action_masks = stack_action_masks(final_observations)
            next_indices[env_indices] = buffer.add_observations(
                b"".join(final_observations), current_indices[env_indices], action_masks
            )
            discounts[env_indices] = settings.gamma
        if settings.normalise_rewards:
            terminations = next_indices == current_indices
            self.reward_statistics.update(step.rewards[None], dones[None], terminations[None])
        buffer.set_outcomes(
            current_indices, step.rewards * settings.reward_scale, discounts, next_indices
        )
        buffer.enable_sampling(current_indices, actions)

    def apply_pin(self) -> None:
        """Apply a new pinned level. An episode that this interrupts bootstraps, as if truncated."""
        if self._envs.apply_pin() and self._current_indices is not None:
            self._current_indices[:1] = self.replay_buffer.add_observations(
                self._envs.observations[0], np.array([-1])
            )
            self.reward_statistics.step_counts[0] = 0

    def save(self) -> CollectorState:
        return {
            "replay": self.replay_buffer.save(),
            "current": self._current_indices,
            "reward_statistics": self.reward_statistics.save(),
        }

    def restore(self, saved: CollectorState) -> None:
        self.replay_buffer.restore(saved["replay"])
        if self._settings.normalise_rewards:
            self.reward_statistics.restore(saved["reward_statistics"])
        self._current_indices = current_indices = saved["current"]
        if current_indices is not None:
            env_count = self._settings.environments
            is_valid = current_indices.shape == (env_count,) and self.replay_buffer.has_indices(
                current_indices
            )
            require_valid(
                is_valid, "current", f"{env_count} indices of the replay buffer", current_indices
            )
