"""Builds the answer and the one table that lead a report."""

from collections.abc import Sequence
from typing import NamedTuple

from lab.evaluation.suites import WIDE
from lab.evaluation.tables import Row, Table
from lab.experiments.report.estimates import EstimateRow, EstimateTable, find_table
from lab.experiments.report.selection import Selection
from lab.experiments.report.suites import SEEN


class Overview(NamedTuple):
    answer: str
    table: Table
    """One row per variant, in the order of their validation ranks."""
    caption: str


def build_overview(
    tables: Sequence[EstimateTable], names: Sequence[str], selection: Selection | None
) -> Overview:
    """Summarise the held-out results in `tables`. `names[0]` is the baseline."""
    means = next(
        (table for table in tables if (table.quantity, table.suite) == ("mean", WIDE)), None
    )
    if not means:
        return Overview(
            "No held-out level is unseen by every model, so there is no result.", ((), []), ""
        )
    differences = find_table(tables, means.measure, "difference", WIDE)
    gaps = find_table(tables, means.measure, "gap", SEEN)
    ranks, validation_scores = (selection.ranks, selection.scores) if selection else ({}, {})
    rows: list[Row] = []
    for index in ranks or range(len(names)):
        row: dict[str, object] = {"variant": names[index]}
        row["seeds"] = means.estimates[index][0].seed_count if index in means.estimates else None
        row |= {"validation": validation_scores[index]} if ranks else {}
        for sticky in means.sticky_values:
            column = f"held-out, sticky {sticky:g}"
            row[column] = _format_cell(means, means.select_rows(sticky).get(index))
        if differences:
            row["held-out minus baseline"] = (
                _format_cell(differences, differences.select_rows(0).get(index))
                if index
                else "baseline"
            )
        if gaps:
            row["generalisation gap"] = _format_cell(gaps, gaps.select_rows(0).get(index))
        rows.append(row)
    measure = "clear rate" if means.measure == "clears" else "mean return"
    caption = f"Held-out results are the {measure} on {means.levels}, with a 95% interval."
    if sticky := max(means.sticky_values):
        caption += (
            f" Sticky {sticky:g} means that, with that probability at each step, the previous "
            "action is repeated instead of the chosen one."
        )
    if gaps:
        caption += (
            " The generalisation gap is the result on a run's training levels minus that on "
            "held-out levels of the same difficulty."
        )
    descriptions = (
        [selection.description] if selection else [describe_mean(means, 0, repr(names[0]))]
    )
    if differences and ranks:
        best_challenger = next(index for index in ranks if index)
        descriptions.append(describe_difference(differences, best_challenger, names))
    return Overview(" ".join(filter(None, descriptions)), (list(rows[0]), rows), caption)


def describe_mean(means: EstimateTable, index: int, name: str) -> str:
    """Return a sentence with the result of the variant `index`, without sticky actions."""
    row = means.estimates[index][0]
    measure = "clear rate" if means.measure == "clears" else "mean return"
    return (
        f"The {measure} of {name} is {means.format_estimate(row)} on {means.levels}"
        f"{_describe_interval(means, row)}."
    )


def describe_difference(differences: EstimateTable, index: int, names: Sequence[str]) -> str:
    """Return a sentence that compares the variant `index` with the baseline, or ""."""
    if not (row := differences.select_rows(0).get(index)):
        return ""
    unit = "percentage points" if differences.measure == "clears" else "in return"
    return (
        f"On {row.level_count} held-out levels, {names[index]!r} minus {names[0]!r} is "
        f"{differences.format_estimate(row)} {unit}{_describe_interval(differences, row)}: "
        f"{row.remark}."
    )


def _describe_interval(table: EstimateTable, row: EstimateRow) -> str:
    return f", with a 95% interval of {table.format_interval(row)}" if row.interval else ""


def _format_cell(table: EstimateTable, row: EstimateRow | None) -> str:
    if not row:
        return "none"
    return table.format_estimate(row) + (f" ({table.format_interval(row)})" if row.interval else "")
