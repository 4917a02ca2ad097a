"""The cause of each failed episode, and the position of each death."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter

from lab.evaluation.episodes import EpisodeResult
from lab.evaluation.report import CauseRow, DeathRow, Failure, FailureRow
from lab.games.interface import Limits


def describe_failure(result: EpisodeResult, limits: Limits) -> Failure:
    """Return an episode's deaths and its cause of failure, which is None for a clear."""
    deaths = [
        DeathRow(cause=cause, column=column, row=row, progress=progress)
        for cause, column, row, progress in (record.explain() for record in result.death_records)
    ]
    if result.cleared:
        cause = None
    elif result.truncated:
        cause = "out of time" if len(result.actions) >= limits.decisions else "stalled"
    else:
        cause = deaths[-1]["cause"] if deaths else "lost"
    return {"cause": cause, "progress": result.progress, "deaths": deaths}


def count_causes(failure_rows: Sequence[FailureRow]) -> list[CauseRow]:
    """Count the failures and deaths of each cause, for each suite and sticky probability."""
    cause_rows = []
    for (suite, sticky), group in groupby(failure_rows, itemgetter("suite", "sticky")):
        episodes = list(group)
        failure_counts = Counter(episode["cause"] for episode in episodes if episode["cause"])
        death_counts = Counter(
            death["cause"] for episode in episodes for death in episode["deaths"]
        )
        cause_rows += [
            CauseRow(
                suite=suite,
                sticky=sticky,
                cause=cause,
                failures=failure_counts[cause],
                deaths=death_counts[cause],
            )
            for cause in sorted(failure_counts | death_counts)
        ]
    return cause_rows
