"""Selects the best variant on validation levels, so that its held-out result is unbiased."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from lab.evaluation.aggregation import get_primary_sticky_values
from lab.evaluation.suites import WIDE
from lab.experiments.report.estimates import EstimateTable, find_table
from lab.experiments.report.suites import VALIDATION, StudySuites, format_sticky_values


class Selection(NamedTuple):
    description: str
    ranks: dict[int, int]
    """By variant index. Equal validation scores share a rank. Empty if none can be selected."""
    scores: dict[int, str]
    """The formatted validation score, by variant index."""


def select_variant(
    tables: Sequence[EstimateTable], names: Sequence[str], suites: StudySuites
) -> Selection | None:
    """Rank the variants `names` by their validation results. Return None for a single variant.

    The score is the mean clear rate, or in a task the mean return, over seeds and over the primary
    sticky probabilities. Held-out results are listed, and never affect the order.
    """
    if len(names) < 2:
        return None
    game, sticky_values = suites.game, get_primary_sticky_values(suites.game, suites.protocol)
    validation_table, held_out_table = (
        find_table(tables, "clears" if game.has_goal else "return", "mean", suite)
        for suite in (VALIDATION, WIDE)
    )
    scores, test_scores = (
        _get_scores(table, sticky_values) for table in (validation_table, held_out_table)
    )
    missing_names = [name for index, name in enumerate(names) if index not in scores]
    if missing_names or not validation_table:
        description = (
            "No variant is selected, because these lack validation results: "
            f"{'; '.join(missing_names)}."
            " Selecting by held-out results would overstate the best one."
        )
        return Selection(description, {}, {})
    ranked_indices = sorted(scores, key=lambda index: -scores[index])
    ranks = {
        index: 1 + sum(score > scores[index] for score in scores.values())
        for index in ranked_indices
    }
    score_texts = {index: validation_table.format_value(scores[index]) for index in ranks}
    best_index, tie_count = ranked_indices[0], list(ranks.values()).count(1)
    test_text = "none"
    if held_out_table and best_index in test_scores:
        test_text = held_out_table.format_value(test_scores[best_index])
    tie_text = f", the first of {tie_count} tied variants" if tie_count > 1 else ""
    sticky_text = f" (both are means over sticky {format_sticky_values(sticky_values)})" * (
        len(sticky_values) > 1
    )
    description = (
        f"Best on validation levels: {names[best_index]!r}{tie_text}. It scores "
        f"{score_texts[best_index]} on validation levels and {test_text} on held-out levels"
        f"{sticky_text}, which were not used for the selection."
    )
    return Selection(description, ranks, score_texts)


def _get_scores(table: EstimateTable | None, sticky_values: Sequence[float]) -> dict[int, float]:
    return {
        index: fmean(values)
        for index, rows in (table.estimates.items() if table else ())
        if (values := [row.value for row in rows if row.sticky in sticky_values])
    }
