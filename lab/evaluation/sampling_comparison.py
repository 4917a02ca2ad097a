"""Tests whether a model scores clearly higher with sampled actions than with greedy ones.

The test is sequential, so that it is cheap for most models: the number of sampled episodes doubles
only while the paired t statistic is positive but inconclusive.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from operator import sub
from statistics import fmean, stdev
from typing import Final

from lab.evaluation.confidence_intervals import compute_t_quantile
from lab.evaluation.episodes import EpisodeResult, EpisodeRunner, EpisodeSpec
from lab.evaluation.formatting import format_return
from lab.evaluation.observation_ablation import make_evaluation_policy
from lab.evaluation.report import SamplingAdvantage
from lab.evaluation.suites import EvaluationSettings
from lab.formats.model import Model
from lab.games.interface import Level

_INITIAL_EPISODES: Final = 25
_MIN_INITIAL_EPISODES: Final = 8
"""For a task that ignores its seed, whose greedy evaluation is only a few episodes."""
_MAX_EPISODES: Final = 200
_MIN_GAIN: Final = 0.05
"""The minimum gain in clear rate, or as a fraction of the larger magnitude of the mean returns."""
_MIN_PROMISING_T: Final = 0.5
_REPEATED_TEST_MARGIN: Final = 0.5
"""Added to the 97.5% quantile of t, because the test is repeated after each doubling."""


class SamplingComparison:
    def __init__(
        self, model: Model, settings: EvaluationSettings, results: Mapping[Level, EpisodeResult]
    ) -> None:
        """Prepare to sample on the levels of `results`, which are those of greedy play."""
        self._game, self._seed, levels = model.game, settings.seed, list(results)
        self.advantage: SamplingAdvantage | None = None
        """The result, if sampling scored clearly higher."""
        # A level's one greedy episode stands for all of them only if the level determines it.
        episode_count = len(levels) if self._game.seed_effect == "loose" else _MAX_EPISODES
        self._episodes = [
            EpisodeSpec(levels[index % len(levels)], 0.0, index // len(levels))
            for index in range(min(episode_count, _MAX_EPISODES))
        ]
        self._greedy_scores = [self._get_score(results[spec.level]) for spec in self._episodes]
        self._sampled_scores: list[float] = []
        self._policy = make_evaluation_policy(model, replace(settings, sampled=True))
        can_improve = not self._game.has_goal or fmean(self._greedy_scores) < 1 - _MIN_GAIN
        self.finished = self._policy.deterministic or not can_improve or len(self._episodes) < 2
        is_single_level = self._game.seed_effect == "none"
        self._start_stage(_MIN_INITIAL_EPISODES if is_single_level else _INITIAL_EPISODES)

    def advance(self, budget: float) -> None:
        """Run about `budget` decisions, or until the test has finished."""
        while not self.finished:
            self._runner.advance(budget)
            if self._runner.finished:
                self._finish_stage()
            if budget < math.inf:
                return

    def _get_score(self, result: EpisodeResult) -> float:
        return float(result.cleared) if self._game.has_goal else result.episode_return

    def _start_stage(self, total_episode_count: int) -> None:
        self._stage_episodes = self._episodes[len(self._sampled_scores) : total_episode_count]
        self._runner = EpisodeRunner(self._game, self._policy, self._stage_episodes, self._seed)

    def _finish_stage(self) -> None:
        results = map(self._runner.get_result, self._stage_episodes)
        self._sampled_scores += map(self._get_score, results)
        count = len(self._sampled_scores)
        greedy_scores = self._greedy_scores[:count]
        greedy, sampled = fmean(greedy_scores), fmean(self._sampled_scores)
        differences = list(map(sub, self._sampled_scores, greedy_scores, strict=True))
        gain, standard_error = sampled - greedy, stdev(differences) / math.sqrt(count)
        min_gain = _MIN_GAIN * (1 if self._game.has_goal else max(abs(greedy), abs(sampled)))
        critical_t = compute_t_quantile(count - 1) + _REPEATED_TEST_MARGIN
        if gain > max(critical_t * standard_error, min_gain):
            self.advantage = {
                "episodes": count,
                "greedy": greedy,
                "sampled": sampled,
                "description": self._describe_advantage(count, greedy, sampled),
            }
        is_promising = gain > _MIN_PROMISING_T * standard_error and count < len(self._episodes)
        self.finished = bool(self.advantage) or not is_promising
        self._start_stage(2 * count)

    def _describe_advantage(self, count: int, greedy: float, sampled: float) -> str:
        scores_text = (
            f"it cleared {sampled:.0%}, against {greedy:.0%}"
            if self._game.has_goal
            else f"its mean return was {format_return(sampled)}, against {format_return(greedy)}"
        )
        return (
            f"This model scores higher with sampled actions: in {count} further episodes "
            f"{scores_text} with greedy actions on the same levels. For a full evaluation with "
            "sampled actions, turn on the setting sampled (--sampled)."
        )
