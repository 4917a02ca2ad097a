"""Ranks models by their clears or returns on the same unseen levels."""

from collections.abc import Sequence
from statistics import fmean

from lab.errors import LabError
from lab.evaluation.aggregation import aggregate_by_suite, get_primary_sticky_values, has_clears
from lab.evaluation.evaluator import Evaluator
from lab.evaluation.policies.interface import ModelSource, hash_model_source, resolve_model
from lab.evaluation.report import FORMAT_VERSION, Ranking, Standing
from lab.evaluation.suites import (
    PROTOCOL_SUITES,
    EvaluationSettings,
    Suite,
    exclude_seen_levels,
    make_unseen_suites,
)
from lab.evaluation.verdict import (
    BLINDFOLD_DESCRIPTIONS,
    INTERVAL_DEFINITION,
    STICKY_DEFINITION,
    describe_test_levels,
)


class Arena:
    def __init__(
        self,
        named_models: Sequence[tuple[str, ModelSource]],
        settings: EvaluationSettings,
        suite: Suite | None = None,
    ) -> None:
        """Prepare to evaluate each (name, model) on `suite`, or by default on held-out levels."""
        models = [resolve_model(source, name) for name, source in named_models]
        game_names = sorted({model.game.name for model in models})
        if len(game_names) != 1:
            raise LabError(f"An arena requires models of one game; got models of {game_names}.")
        self._game = game = models[0].game
        self._named_models, self._settings = named_models, settings.resolve_for_game(game)
        self._full_suite = suite or make_unseen_suites(game, settings)[-1]
        self._suite = exclude_seen_levels(self._full_suite, models)
        if not self._suite.levels:
            raise LabError(
                "No level is left to rank on: each was seen in training by at least one model."
            )
        self._evaluators = [
            Evaluator(source, settings, [self._suite], name) for name, source in named_models
        ]

    @property
    def finished(self) -> bool:
        return all(evaluator.finished for evaluator in self._evaluators)

    @property
    def fraction_done(self) -> float:
        return fmean(evaluator.fraction_done for evaluator in self._evaluators)

    def advance(self, budget: float) -> None:
        """Run about `budget` decisions of the first unfinished model."""
        for evaluator in self._evaluators:
            if not evaluator.finished:
                evaluator.advance(budget)
                return

    def build_report(self) -> Ranking:
        """Return the ranking. Every model's evaluation must have finished."""
        standings = list(map(self._build_standing, range(len(self._named_models))))
        for standing in standings:
            standing["rank"] += sum(
                _get_sort_key(other) > _get_sort_key(standing) for other in standings
            )
        return {
            "format_version": FORMAT_VERSION,
            "details": self._describe_ranking(standings),
            "ranking": sorted(standings, key=lambda row: (row["rank"], -row["progress"])),
            "settings": self._settings.to_dict(),
        }

    def _build_standing(self, model_index: int) -> Standing:
        (name, source), evaluator = self._named_models[model_index], self._evaluators[model_index]
        summary = evaluator.compute_summary()
        return {
            "model": name,
            "entrant": model_index,
            "hash": hash_model_source(source),
            "decisions": evaluator.model.decisions,
            **summary,
            "share": summary["clears"] / summary["episodes"],
            "rank": 1,
            "has_clears": has_clears(evaluator.build_rows()),
            "results": aggregate_by_suite(evaluator.build_rows()),
        }

    def _describe_ranking(self, standings: Sequence[Standing]) -> list[str]:
        game, settings, suite = self._game, self._settings, self._suite
        level_description = (
            describe_test_levels(game, settings)
            if suite.name in PROTOCOL_SUITES and game.has_goal
            else "levels"
        )
        metric_name = "share" if game.has_goal else "return"
        sticky_text = " and ".join(f"{sticky:g}" for sticky in settings.sticky_probabilities)
        distinct_count = len(set(self._full_suite.original_indices))
        duplicate_count, seen_count = (
            len(self._full_suite.levels) - distinct_count,
            distinct_count - len(suite.levels),
        )
        is_sticky_separate = (
            get_primary_sticky_values(game, settings) != settings.sticky_probabilities
        )
        descriptions = [
            f"Each model played the same {len(suite.levels)} {level_description} ({suite.name}) at "
            f"sticky {sticky_text}, with {'sampled' if settings.sampled else 'greedy'} actions.",
            is_sticky_separate
            and (
                f"The {metric_name} is measured without sticky actions. The result with "
                "them only breaks ties."
            ),
            BLINDFOLD_DESCRIPTIONS[settings.blindfold],
            seen_count
            and f"Levels excluded because a model has seen them in training: {seen_count}.",
            duplicate_count
            and f"Levels excluded as duplicates or near duplicates of others: {duplicate_count}.",
            STICKY_DEFINITION,
            INTERVAL_DEFINITION,
            *(
                f"{standing['model']} has no interval: {standing['no_interval']}."
                for standing in standings
                if "no_interval" in standing
            ),
        ]
        return [description for description in descriptions if description]


def _get_sort_key(standing: Standing) -> tuple[float, float]:
    if "return" in standing:
        return standing["return"], sum(result["return"] for result in standing["results"])
    return standing["clears"], sum(result["clears"] for result in standing["results"])
