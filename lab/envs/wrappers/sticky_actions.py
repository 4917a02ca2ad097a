"""Sticky actions (Machado et al., 2018), for training, evaluation and `lab.gym`."""

from collections.abc import Sequence
from random import Random
from typing import Any, Final

import numpy as np

from lab.games.action_masks import is_legal_action
from lab.nn import Array

NO_ACTION: Final = -1
"""The last action at the start of an episode."""


def should_repeat(probability: float, uniform: Any, last_action: Any, is_legal: Any) -> Any:
    """Return whether `last_action` is executed instead of the chosen action.

    Args:
        probability: The repeat probability.
        uniform: A random number in [0, 1). It and the following are scalars or [envs] arrays.
        last_action: The action that was last executed, or NO_ACTION.
        is_legal: Whether the current action mask allows `last_action`.
    """
    return (uniform < probability) & (last_action != NO_ACTION) & is_legal


class StickyActions:
    """Applies sticky actions to one episode. The first step draws no random number."""

    def __init__(self, probability: float) -> None:
        self.probability = probability
        self._last_action: Any = NO_ACTION

    def apply(
        self, action: Any, rng: Random | np.random.Generator, observation: bytes = b""
    ) -> Any:
        """Return the action to execute when `action` is chosen at `observation`."""
        last_action = self._last_action
        if self.probability and last_action != NO_ACTION:
            is_legal = is_legal_action(observation, last_action)
            if should_repeat(self.probability, rng.random(), last_action, is_legal):
                action = last_action
        self._last_action = action
        return action


class VectorStickyActions:
    """Applies sticky actions to many environments. Each step draws one number per environment."""

    def __init__(self, probability: float, env_count: int, rng: np.random.Generator) -> None:
        self.probability, self._rng = probability, rng
        self.last_actions = np.full(env_count, NO_ACTION, np.intp)

    def reset_env(self, env_index: int) -> None:
        self.last_actions[env_index] = NO_ACTION

    def apply(
        self, actions: Array, env_indices: slice | Sequence[int], action_masks: Array | None
    ) -> Array:
        """Return the actions to execute in the environments `env_indices`.

        `actions` and the result have shape [envs], and `action_masks` has shape [actions, envs].
        """
        last_actions, env_count = self.last_actions[env_indices], len(actions)
        is_legal = action_masks is None or action_masks[last_actions, np.arange(env_count)]
        repeat_mask = should_repeat(
            self.probability, self._rng.random(env_count), last_actions, is_legal
        )
        executed_actions = self.last_actions[env_indices] = np.where(
            repeat_mask, last_actions, actions
        )
        return executed_actions
