"""Builds a report's suites. A level that any run has seen is excluded for all runs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Final, NamedTuple

from lab.envs.training_levels import make_level_series
from lab.evaluation.suites import (
    CAMPAIGN,
    EvaluationSettings,
    Suite,
    exclude_seen_levels,
    make_custom_suite,
    make_unseen_suites,
)
from lab.experiments.report.variants import EvaluatedModel
from lab.formats.unavailable import resolve_stored_game
from lab.games.interface import Game, Level
from lab.games.seen_levels import LevelSeries
from lab.games.task import Task
from lab.settings import Value
from lab.training.config import load_stored_settings

SEEN: Final = "seen"
MATCHED_UNSEEN: Final = "unseen-alike"
"""Held-out levels generated like a run's training levels, so that difficulty causes no gap."""
VALIDATION: Final = "validation"
"""Validation levels of the held-out levels' style and difficulty, which select a variant."""

_FIRST_VALIDATION_SEED: Final = 10_000
"""Above the limit of `validation_levels`, so that none has selected a run's best actor."""


class FilteredSuite(NamedTuple):
    """A suite before and after the exclusion of seen levels."""

    full: Suite
    filtered: Suite


class StudySuites:
    """The suites on which all runs of a report are evaluated."""

    def __init__(
        self,
        runs: Sequence[EvaluatedModel],
        protocol: EvaluationSettings,
        custom_suites: Sequence[tuple[str, Sequence[Level]]] = (),
        include_matched: bool = True,
    ) -> None:
        """Build the suites for `runs` under `protocol`.

        Args:
            runs: The runs and models, which all play one game.
            protocol: The evaluation settings.
            custom_suites: The name and levels of each additional suite.
            include_matched: If false, omit the suites that a stored final report does not contain.
        """
        self.game = resolve_stored_game(runs[0].model.game.name)
        self._models = [run.model for run in runs]
        self.protocol = protocol = protocol.resolve_for_game(self.game)
        campaign = Suite(CAMPAIGN, self.game.campaign(), protocol.episodes)
        # The campaign is meant for training, so it is not filtered. Its results are marked as seen.
        self.common_suites = (
            {CAMPAIGN: FilteredSuite(campaign, campaign)} if campaign.levels else {}
        )
        for suite in make_unseen_suites(self.game, protocol):
            self.common_suites[suite.name] = self._filter_suite(suite)
        if include_matched:
            seeds = range(_FIRST_VALIDATION_SEED, _FIRST_VALIDATION_SEED + protocol.wide)
            arguments = protocol.difficulty, protocol.style
            validation_levels = [
                self.game.generate("validation", seed, *arguments) for seed in seeds
            ]
            self.common_suites[VALIDATION] = self._filter_suite(
                Suite(VALIDATION, validation_levels, 1)
            )
        self.custom_names: list[str] = []
        """The names of the suites from `custom_suites`."""
        for name, levels in custom_suites:
            suite = make_custom_suite(name, levels, protocol.episodes)
            while suite.name in (SEEN, MATCHED_UNSEEN, *self.common_suites):
                suite = replace(suite, name=f"{suite.name} (own)")
            self.common_suites[suite.name] = self._filter_suite(suite)
            self.custom_names.append(suite.name)
        self._matched_suites: dict[LevelSeries, FilteredSuite] = {}
        matched_runs = [run for run in runs if include_matched and run.settings]
        for series in dict.fromkeys(map(_get_matched_series, matched_runs)):
            levels = [series.generate_level(self.game, seed) for seed in range(protocol.wide)]
            self._matched_suites[series] = self._filter_suite(Suite(MATCHED_UNSEEN, levels, 1))

    def get_suites(self, run: EvaluatedModel) -> list[FilteredSuite]:
        """Return the suites for `run`, except its sample of seen levels."""
        matched_suites = [self._matched_suites[_get_matched_series(run)]] if run.settings else []
        return [*self.common_suites.values(), *matched_suites]

    def list_warnings(self) -> list[str]:
        """Return a warning for each suite from which levels were excluded."""
        return [
            f"Excluded from {full_suite.name} for all runs, because a run trained on them or they "
            f"are duplicates: {len(full_suite.levels) - len(filtered_suite.levels)} of "
            f"{len(full_suite.levels)} levels."
            + ("" if filtered_suite.levels else " That suite therefore has no result.")
            for full_suite, filtered_suite in (
                *self.common_suites.values(),
                *self._matched_suites.values(),
            )
            if len(filtered_suite.levels) < len(full_suite.levels)
        ]

    def _filter_suite(self, suite: Suite) -> FilteredSuite:
        return FilteredSuite(suite, exclude_seen_levels(suite, self._models))


def describe_levels(game: Game, style: str, difficulty: float, spread: float = 0) -> str:
    """Return a description of generated levels, such as "rooftops, difficulty 0.5"."""
    if isinstance(game, Task):  # A task's levels are only seeds.
        return game.name
    low, high = max(difficulty - spread, 0), min(difficulty + spread, 1)
    description = f"difficulty {low:g}" + (f" to {high:g}" if spread else "")
    return f"{style}, {description}" if game.styles else description


def format_sticky_values(sticky_probabilities: Sequence[float]) -> str:
    """Return the probabilities as text, such as `0 and 0.25`."""
    return " and ".join(f"{sticky:g}" for sticky in sticky_probabilities)


def describe_training_levels(values: Mapping[str, Value]) -> str:
    """Return a description of the generated levels that the run settings `values` train on."""
    settings = load_stored_settings(values)
    game = resolve_stored_game(settings.game)
    style = make_level_series(game, settings, "training").style
    return describe_levels(game, style, settings.difficulty, settings.spread)


def _get_matched_series(run: EvaluatedModel) -> LevelSeries:
    return make_level_series(run.model.game, load_stored_settings(run.settings), "held-out")
