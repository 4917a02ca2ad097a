"""Compares a new actor with the actor that it came from, on the run's validation levels."""

from typing import TypedDict

from lab.envs.training_levels import make_level_series
from lab.evaluation.episodes import EpisodeSpec, run_episodes
from lab.evaluation.policies import ActorPolicy
from lab.formats.actor import Actor
from lab.learners.generator import NOMINAL_UNIT, Computation
from lab.learners.method import LearnerContext

Scores = list[tuple[float, float, float, float]]
"""For each level: the baseline's score and progress, then the new actor's."""


class ComparisonResult(TypedDict):
    levels: int
    """The number of validation levels that were played."""
    before: float
    after: float
    """The new actor's clears, or its mean return if the game has no goal. `before` is the old's."""
    worse: bool
    """Whether the new actor scores lower. Progress breaks a tie."""


class ActorComparison:
    def __init__(self, context: LearnerContext, baseline_actor: Actor) -> None:
        self._game, self._settings = context.rollout.game, context.settings
        self.baseline_actor = baseline_actor
        self.scores: Scores = []

    @property
    def finished(self) -> bool:
        return bool(len(self.scores) >= self._settings.validation_levels)

    def evaluate(self, new_actor: Actor) -> Computation[None]:
        """Play both actors on each remaining level. This uses none of the run's random streams."""
        game, actors = self._game, (self.baseline_actor, new_actor)
        while not self.finished:
            yield NOMINAL_UNIT
            series = make_level_series(game, self._settings, "validation")
            episode = EpisodeSpec(series.generate_level(game, len(self.scores)))
            old_result, new_result = (
                run_episodes(game, ActorPolicy(actor), [episode])[0] for actor in actors
            )
            old_score, new_score = (
                float(result.cleared if game.has_goal else result.episode_return)
                for result in (old_result, new_result)
            )
            self.scores.append((old_score, old_result.progress, new_score, new_result.progress))

    def get_result(self) -> ComparisonResult:
        old_score, old_progress, new_score, new_progress = map(sum, zip(*self.scores, strict=True))
        level_count, is_worse = (
            len(self.scores),
            (new_score, new_progress) < (old_score, old_progress),
        )
        divisor = 1 if self._game.has_goal else level_count
        return {
            "levels": level_count,
            "before": old_score / divisor,
            "after": new_score / divisor,
            "worse": is_worse,
        }

    def describe_result(self) -> str:
        level_count, old_score, new_score, _ = self.get_result().values()
        if self._game.has_goal:
            return (
                f"clears {new_score:g} of {level_count} validation levels, "
                f"against the initial model's {old_score:g}"
            )
        return (
            f"has a mean validation return of {new_score:g}, against the "
            f"initial model's {old_score:g}"
        )
