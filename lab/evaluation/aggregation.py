"""Aggregates a report's rows. Near duplicates of other levels are never counted."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import itemgetter
from statistics import fmean

from lab.evaluation.confidence_intervals import compute_mean_interval, compute_rate_interval
from lab.evaluation.report import Exposure, LevelRow, OverallExposure, SuiteResult, Totals
from lab.evaluation.suites import HELD_OUT, EvaluationSettings
from lab.games.interface import Game


def exclude_duplicates(rows: Iterable[LevelRow]) -> list[LevelRow]:
    """Return the rows whose levels are not near duplicates of earlier levels."""
    return [row for row in rows if "copy_of" not in row]


def has_clears(rows: Iterable[LevelRow]) -> bool:
    """Return whether clears are defined: the game has a goal, or the task reports success."""
    return any("return" not in row or "tells_success" in row for row in rows)


def get_primary_sticky_values(game: Game, settings: EvaluationSettings) -> list[float]:
    """Return the sticky probabilities that the headline result includes.

    With one life, a single repeated action can end the episode, so sticky actions are then reported
    as a separate test.
    """
    return settings.sticky_probabilities if game.limits.deaths > 1 else [0.0]


def select_primary_rows(rows: Sequence[LevelRow]) -> list[LevelRow]:
    """Return the held-out suite's rows, or all rows if there are none, without duplicates."""
    return exclude_duplicates([row for row in rows if row["suite"] == HELD_OUT] or rows)


def combine_exposures(exposures: Iterable[Exposure]) -> OverallExposure:
    """Return the common exposure, or else "partly seen" if any is seen, or else "unknown"."""
    distinct_exposures = set(exposures)
    return (
        distinct_exposures.pop()
        if len(distinct_exposures) == 1
        else "partly seen"
        if "seen" in distinct_exposures
        else "unknown"
    )


def aggregate_rows(rows: Iterable[LevelRow]) -> Totals:
    """Return the totals of `rows`. An interval's samples are levels, never episodes or rows."""
    rows = exclude_duplicates(rows)
    rows_by_level: dict[tuple[str, str], list[LevelRow]] = {}
    for row in rows:
        rows_by_level.setdefault((row["suite"], row["level"]), []).append(row)
    clear_rates = [
        fmean(row["clears"] / row["episodes"] for row in level_rows)
        for level_rows in rows_by_level.values()
    ]
    # Identical episodes count once, unless the rates differ: omitting them would bias the sample.
    if len(set(clear_rates)) == 1:
        distinct_count = sum(
            not all("is_identical" in row for row in level_rows)
            for level_rows in rows_by_level.values()
        )
        clear_rates = clear_rates[: distinct_count or 1]
    totals = Totals(
        levels=len(rows_by_level),
        episodes=sum(row["episodes"] for row in rows),
        clears=sum(row["clears"] for row in rows),
        flawless=sum(row["flawless"] for row in rows),
        progress=fmean(row["progress"] for row in rows),
        interval=list(compute_rate_interval(clear_rates)),
        exposure=combine_exposures(row["exposure"] for row in rows),
    )
    if "return" in rows[0]:
        returns = [
            fmean(row["return"] for row in level_rows) for level_rows in rows_by_level.values()
        ]
        totals["return"], interval = fmean(returns), compute_mean_interval(returns)
        totals["return_interval"] = None if isinstance(interval, str) else list(interval)
        if isinstance(interval, str):
            totals["no_interval"] = interval
        if has_clears(rows):
            totals["tells_success"] = True
    return totals


def aggregate_by_suite(rows: Iterable[LevelRow]) -> list[SuiteResult]:
    """Return the totals of each run of consecutive rows with one suite and sticky probability."""
    return [
        {"suite": suite, "sticky": sticky, **aggregate_rows(suite_rows)}
        for (suite, sticky), suite_rows in groupby(rows, itemgetter("suite", "sticky"))
    ]
