"""Reward shaping: term weights and action bonuses that are added to the game's reward."""

import math
from collections.abc import Sequence

import numpy as np

from lab.errors import LabError
from lab.games.interface import Environment, Game
from lab.nn import Array

_MAX_MAGNITUDE = 1000


class RewardShaper:
    """Computes sum_k (weight_k - 1) * term_k + bonus[deaths, action] for many environments.

    `weights` and `bonuses` are the settings `reward_weights` and `action_bonus`.
    """

    def __init__(self, game: Game, weights: str, bonuses: str, env_count: int) -> None:
        term_names = game.reward_terms
        term_weights = _parse_weights("reward_weights", weights, term_names)
        self._extra_weights = np.array([term_weights.get(term, 1) - 1 for term in term_names])
        action_buttons = [name.split(" + ") for name in game.actions]
        buttons = list(dict.fromkeys(button for action in action_buttons for button in action))
        bonus_rows = [_parse_weights("action_bonus", text, buttons) for text in bonuses.split(";")]
        self._bonus = np.array(
            [
                [sum(row.get(button, 0.0) for button in action) for action in action_buttons]
                for row in bonus_rows
            ]
        )
        """The bonuses, with shape [deaths, actions]. The last row applies to higher counts."""
        self._reward_totals = np.zeros((env_count, len(game.reward_terms)))

    def reset_env(self, env_index: int, environment: Environment) -> None:
        """Record the reward totals after `environment` has been reset or restored."""
        self._reward_totals[env_index] = environment.reward_totals()

    def compute_bonus(
        self, environments: Sequence[Environment], env_indices: list[int], actions: Array
    ) -> Array:
        """Return the shaping reward, [envs], of the last step of the environments `env_indices`."""
        reward_totals = np.array(
            [environments[env_index].reward_totals() for env_index in env_indices]
        )
        term_rewards = reward_totals - self._reward_totals[env_indices]
        self._reward_totals[env_indices] = reward_totals
        weighted_reward: Array = term_rewards @ self._extra_weights
        if actions.ndim > 1:
            return weighted_reward
        row_indices: Array | int = 0
        if last_row_index := len(self._bonus) - 1:
            row_indices = np.array(
                [min(environments[index].deaths, last_row_index) for index in env_indices]
            )
        action_bonus: Array = self._bonus[row_indices, actions]
        return weighted_reward + action_bonus


def _parse_weights(setting_name: str, text: str, names: Sequence[str]) -> dict[str, float]:
    """Parse `text` of the form "name=number,...", in which each name is one of `names`."""
    weights = {}
    for entry in filter(str.strip, text.split(",")):
        name, _, weight_text = (part.strip() for part in entry.partition("="))
        if name not in names:
            raise LabError(
                f"{setting_name} has {name!r}, which is not one of {', '.join(names)}.",
                setting_name,
            )
        try:
            weights[name] = float(weight_text)
        except ValueError:
            weights[name] = math.nan
        if not abs(weights[name]) <= _MAX_MAGNITUDE:
            raise LabError(
                f"{setting_name} needs {name}=NUMBER within ±{_MAX_MAGNITUDE}, not {entry!r}.",
                setting_name,
            )
    return weights
