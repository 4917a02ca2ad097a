"""Counts where and why episodes fail on the wide held-out suite."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Final, NamedTuple

from lab.evaluation.report import FailureRow
from lab.evaluation.suites import WIDE
from lab.experiments.report.measurement import Variant
from lab.games.interface import Level
from lab.games.skyline.level import Level as SkylineLevel
from lab.games.skyline.svg import render_level_svg

BIN_COUNT: Final = 20
_MAX_IMAGES = 3


class FailureCounts(NamedTuple):
    episodes: int
    by_cause: Counter[str]
    deaths: list[int]
    """A histogram of deaths over progress, from the level's start to its goal."""


class DeathMap(NamedTuple):
    name: str
    deaths: int
    svg: str


def count_failures(variant: Variant) -> FailureCounts:
    """Return the episode count, failure causes and death histogram over all seeds of `variant`."""
    failures = _list_failures(variant)
    deaths = (death for failure in failures for death in failure["deaths"])
    histogram = Counter(min(int(death["progress"] * BIN_COUNT), BIN_COUNT - 1) for death in deaths)
    rows = [row for run in variant.runs for row in run.report["rows"] if row["suite"] == WIDE]
    return FailureCounts(
        sum(row["episodes"] for row in rows),
        Counter(failure["cause"] for failure in failures if failure["cause"]),
        [histogram[index] for index in range(BIN_COUNT)],
    )


def render_death_maps(variants: Sequence[Variant], levels: Sequence[Level]) -> list[DeathMap]:
    """Draw the `levels` with the most deaths, with each death marked. Only Skyline has maps."""
    death_tiles: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for failure in (failure for variant in variants for failure in _list_failures(variant)):
        death_tiles[failure["level"]] += [
            (death["column"], death["row"]) for death in failure["deaths"]
        ]
    top_levels = sorted(levels, key=lambda level: -len(death_tiles[level.name]))[:_MAX_IMAGES]
    return [
        DeathMap(level.name, len(tiles), render_level_svg(level, tiles))
        for level in top_levels
        if isinstance(level, SkylineLevel) and (tiles := death_tiles[level.name])
    ]


def _list_failures(variant: Variant) -> list[FailureRow]:
    return [row for run in variant.runs for row in run.report["mishaps"] if row["suite"] == WIDE]
