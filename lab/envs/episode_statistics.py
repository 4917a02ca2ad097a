"""Statistics of the most recent training episodes."""

from collections import deque
from statistics import fmean
from typing import Annotated, cast

import msgspec

from lab.envs.wrappers.custom_reward import CustomRewardWrapper
from lab.games.interface import Environment, Game

_WINDOW_SIZE = 100
_PINNED_PREFIX = "pinned_"
GOAL_METRICS = ("clear_rate", "progress", "pinned_clear_rate", "pinned_progress")
"""These apply only to a game with a goal, or to a task that reports `is_success`."""

EpisodeStatisticsState = dict[str, list[Annotated[float, msgspec.Meta(ge=-1e300, le=1e300)]]]


class EpisodeStatistics:
    """Sliding windows over the last `_WINDOW_SIZE` values of each episode metric."""

    def __init__(self, game: Game) -> None:
        self._game = game
        self._names = ["return", "clear_rate", "progress", *["own_return"] * game.has_custom_reward]
        self._names += [] if game.has_goal else ["reports_success"]
        self._windows = {name: deque[float](maxlen=_WINDOW_SIZE) for name in self._names}

    def add_episode(
        self, environment: Environment, episode_return: float, from_start: bool, is_pinned: bool
    ) -> None:
        """Record a finished episode. A pinned one counts toward the `pinned_` metrics instead."""
        if "reports_success" in self._windows and self._game.reports_success(environment):
            self._windows["reports_success"].append(1.0)
        episode_metrics = {"return": episode_return}
        if "own_return" in self._windows:
            game_return = cast(CustomRewardWrapper, environment).game_return
            episode_metrics = {"own_return": episode_return, "return": game_return}
        if from_start:
            episode_metrics |= {
                "clear_rate": float(environment.cleared),
                "progress": environment.progress,
            }
        for name, value in episode_metrics.items():
            window_name = _PINNED_PREFIX + name if is_pinned else name
            self._windows.setdefault(window_name, deque(maxlen=_WINDOW_SIZE)).append(value)

    def metrics(self) -> dict[str, float | None]:
        """Return the mean of each metric that applies to the game, or None if it has no values."""
        means = {name: fmean(values) if values else None for name, values in self._windows.items()}
        has_goal_metrics = means.pop("reports_success", True)
        return {
            name: mean
            for name, mean in means.items()
            if has_goal_metrics or name not in GOAL_METRICS
        }

    def drain_episodes(self) -> EpisodeStatisticsState:
        """Return the windows, for `extend` on another instance, and clear them."""
        state = self.save()
        for values in self._windows.values():
            values.clear()
        return state

    def extend(self, state: EpisodeStatisticsState) -> None:
        for name in self._names:
            self._windows[name].extend(state[name])

    def save(self) -> EpisodeStatisticsState:
        return {name: list(values) for name, values in self._windows.items()}

    def restore(self, saved: EpisodeStatisticsState) -> None:
        saved = {"reports_success": [], **saved}  # Checkpoints before version 0.4.0 lack it.
        pinned_names = [_PINNED_PREFIX + name for name in self._names]
        metric_names = [*self._names, *(name for name in saved if name in pinned_names)]
        self._windows = {name: deque(saved[name], _WINDOW_SIZE) for name in metric_names}
