"""Formats reports and metrics as Markdown and CSV. User-supplied text is escaped in both."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Final

from lab.evaluation.aggregation import has_clears
from lab.evaluation.columns import REPORT_COLUMNS, WIDE
from lab.evaluation.formatting import format_return
from lab.evaluation.report import Ranking, Report

Row = Mapping[str, object]
Table = tuple[Sequence[str], Sequence[Row]]
"""The column names and the rows."""

_CAUSE_COLUMNS: Final = ("suite", "sticky", "cause", "failures", "deaths")
_LARGE_RETURN: Final = 1e4
"""The magnitude from which six significant digits no longer include two decimals."""


def format_cell(column: str, value: object) -> str:
    """Return `value` as text, in the format of its `column`."""
    match column, value:
        case "decisions", _:
            return "unknown" if value is None else f"{value:,}"
        case "share" | "clear rate", _:
            return f"{value:.1%}"
        case "progress", _:
            return f"{value:.0%}"
        case "return_interval", None:
            return "none"
        case "return_interval", [int() | float() as low, int() | float() as high]:
            return " to ".join(format_return(end, (low, high)) for end in (low, high))
        case _, float() if column.startswith("return") and abs(value) >= _LARGE_RETURN:
            return format_return(value)
        case "interval", [low, high]:
            return f"{low:.0%} to {high:.0%}"
    return f"{value:g}" if isinstance(value, float) else "" if value is None else str(value)


def build_results_table(report: Report) -> Table:
    """Return the totals by suite. A task has returns, and clears only if it reports success."""
    rows, clear_columns = report["rows"], ("clears", "clear rate", "interval")
    outcome_columns = (*clear_columns, *REPORT_COLUMNS["clears"][1:])
    if "return" in rows[0]:
        success_columns = clear_columns * has_clears(rows)
        outcome_columns = (*REPORT_COLUMNS["return"], "return_interval", *success_columns)
    results = [
        {**result, "clear rate": result["clears"] / result["episodes"]}
        for result in report["results"]
    ]
    return ("suite", "levels", *REPORT_COLUMNS["conditions"], *outcome_columns), results


def build_detail_tables(report: Report) -> list[Table]:
    """Return the tables of failure causes and of levels. Only the CSV lists the wide suite."""
    level_rows = [row for row in report["rows"] if row["suite"] != WIDE]
    tables: list[Table] = [
        (_CAUSE_COLUMNS, report["causes"]),
        (_get_level_columns(report), level_rows),
    ]
    return [(columns, rows) for columns, rows in tables if rows]


def _get_level_columns(report: Report) -> tuple[str, ...]:
    rows, outcome_columns = report["rows"], REPORT_COLUMNS["clears"]
    if "return" in rows[0]:
        outcome_columns = (*REPORT_COLUMNS["return"], *["clears"] * has_clears(rows))
    duplicate_columns = ["copy_of"] * any("copy_of" in row for row in rows)
    return "suite", "level", *REPORT_COLUMNS["conditions"], *outcome_columns, *duplicate_columns


def build_ranking_table(ranking: Ranking) -> Table:
    """Return one row per model. A task has returns, and clears only if it reports success."""
    standings, metric_name = ranking["ranking"], "clears"
    outcome_columns = ["clears", "share", "interval", "flawless", "progress"]
    if "return" in standings[0]:
        has_success = any(standing["has_clears"] for standing in standings)
        metric_name, outcome_columns = (
            "return",
            ["return", "return_interval", *outcome_columns[:3] * has_success],
        )
    sticky_cells = [
        {
            f"{metric_name}@{result['sticky']:g}": result.get(metric_name)
            for result in standing["results"]
        }
        for standing in standings
    ]
    rows = [{**row, **cells} for row, cells in zip(standings, sticky_cells, strict=True)]
    return [
        "rank",
        "model",
        "exposure",
        "episodes",
        *outcome_columns,
        "decisions",
        *sticky_cells[0],
    ], rows


def format_ranking_markdown(ranking: Ranking) -> str:
    return (
        f"{_escape_markdown(' '.join(ranking['details']))}\n\n"
        f"{format_markdown_table(*build_ranking_table(ranking))}\n"
    )


def format_ranking_csv(ranking: Ranking) -> str:
    """Return `ranking` as CSV, with a column for each end of an interval."""
    columns, rows = build_ranking_table(ranking)
    bound_names = {"interval": ("low", "high"), "return_interval": ("return_low", "return_high")}
    split_rows = [dict(row) for row in rows]
    for row, (column, names) in product(split_rows, bound_names.items()):
        if isinstance(interval := row.get(column), list):
            row.update(zip(names, interval, strict=True))
    bound_columns = [name for column in columns for name in bound_names.get(column, ())]
    return format_csv_table(
        [*(name for name in columns if name not in bound_names), *bound_columns], split_rows
    )


def format_report_markdown(report: Report) -> str:
    """Return the verdict, details, tables and settings of `report` as Markdown."""
    versions_text = ", ".join(f"{name} {version}" for name, version in report["versions"].items())
    settings_text = ", ".join(
        f"{name} {value}" for name, value in report["settings"].items() if value != ""
    )
    sections = [
        f"**{report['verdict']}**",
        _escape_markdown(" ".join(report["details"])),
        *(
            format_markdown_table(*table)
            for table in (build_results_table(report), *build_detail_tables(report))
        ),
        f"Model `{report['model']['hash']}`. Settings: {settings_text}. Versions: {versions_text}.",
    ]
    return "\n\n".join(sections) + "\n"


def format_report_csv(report: Report) -> str:
    """Return CSV with one row for each level and sticky probability of `report`."""
    return format_csv_table(_get_level_columns(report), report["rows"])


def format_markdown_table(columns: Sequence[str], rows: Iterable[Row]) -> str:
    cell_rows = [list(columns), ["---"] * len(columns)]
    cell_rows += [
        [_escape_markdown(format_cell(column, row.get(column))) for column in columns]
        for row in rows
    ]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in cell_rows)


def format_csv_table(columns: Sequence[str], rows: Iterable[Row]) -> str:
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")  # Text streams translate it on Windows.
    writer.writerow(columns)
    writer.writerows([_escape_csv_formula(row.get(column)) for column in columns] for row in rows)
    return buffer.getvalue()


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~!])", r"\\\1", " ".join(text.split()))


def _escape_csv_formula(value: object) -> object:
    is_formula = isinstance(value, str) and re.match(r" *[-=+@\t\r]", value)
    return f"'{value}" if is_formula else value
