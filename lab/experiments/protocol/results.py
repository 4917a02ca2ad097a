"""Builds the experiment's table from its runs' final reports, as Markdown and as LaTeX."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Final, TypedDict

from lab.evaluation.confidence_intervals import estimate_clear_rate
from lab.evaluation.report import LevelRow
from lab.evaluation.suites import CAMPAIGN, HELD_OUT, WIDE
from lab.evaluation.tables import format_markdown_table
from lab.experiments.protocol.design import SEEDS, make_overrides
from lab.experiments.protocol.figure import render_figure
from lab.experiments.report.curves import compute_bands
from lab.experiments.report.estimates import build_estimate_tables, find_table
from lab.experiments.report.final_reports import measure_final_reports
from lab.experiments.report.latex_text import escape_latex
from lab.experiments.report.measurement import Variant
from lab.experiments.report.overview import describe_difference
from lab.experiments.report.suites import StudySuites
from lab.experiments.stored_run import StoredRun
from lab.formats.demo import Demo
from lab.formats.demonstrations import read_demonstration
from lab.training.config import resolve_run_settings

FILE_NAMES: Final = ("table.md", "table.tex", "figure.svg")


class ProtocolResults(TypedDict):
    answer: str
    columns: list[str]
    rows: list[list[str]]
    notes: list[str]
    files: dict[str, str]
    """The content of each of FILE_NAMES."""


def build_results(runs: Sequence[tuple[str, StoredRun]]) -> ProtocolResults:
    """Return the table and the figure for the runs that `select_runs` returned."""
    variants, suites, _ = measure_final_reports(runs, (CAMPAIGN, HELD_OUT, WIDE))
    sticky_values = suites.protocol.sticky_probabilities
    wide_count = len(suites.common_suites[WIDE].filtered.levels)
    columns = ["Method", "Sticky", "Campaign clears", "Campaign progress"]
    columns += ["Held-out clears", "Held-out progress", f"{wide_count} more held-out levels"]
    rows = [
        [
            variant.name,
            f"{selection[0]:g}" if len(selection) == 1 else "both",
            *_format_suite_cells(_select_rows(variant, CAMPAIGN, selection)),
            *_format_suite_cells(_select_rows(variant, HELD_OUT, selection)),
            _format_interval_cell(variant, selection),
        ]
        for variant in variants
        for selection in (*([sticky] for sticky in sticky_values), sticky_values)
    ]
    names, tables = [variant.name for variant in variants], build_estimate_tables(variants, suites)
    differences = find_table(tables, "clears", "difference", WIDE)
    budget_text = _describe_budget(runs[0][1].record.settings["decisions"])
    descriptions = [budget_text, describe_difference(differences, 1, names) if differences else ""]
    answer = " ".join(filter(None, descriptions))
    notes = [_describe_method(runs, suites), *suites.list_warnings()]
    table_markdown = format_markdown_table(
        columns, [dict(zip(columns, row, strict=True)) for row in rows]
    )
    figure_markdown = f"![Clear rates on held-out levels]({FILE_NAMES[2]})"
    contents = (
        "\n\n".join([answer, table_markdown.strip(), *notes, figure_markdown]) + "\n",
        _format_latex(columns, rows, [answer, *notes], budget_text),
        render_figure(
            names,
            compute_bands(variants, HELD_OUT),
            find_table(tables, "clears", "mean", WIDE),
            budget_text,
        ),
    )
    files = dict(zip(FILE_NAMES, contents, strict=True))
    return {"answer": answer, "columns": columns, "rows": rows, "notes": notes, "files": files}


def _select_rows(
    variant: Variant, suite: str, sticky_values: Sequence[float]
) -> list[list[LevelRow]]:
    """Return each seed's rows of `suite` at `sticky_values`."""
    return [
        [row for sticky in sticky_values for row in run.select_rows(suite, sticky)]
        for run in variant.runs
    ]


def _format_suite_cells(seed_rows: Sequence[Sequence[LevelRow]]) -> tuple[str, str]:
    """Return the clears and the progress, such as "12.3 of 30 (10, 13, 14)" and "71%"."""
    if not all(seed_rows):
        return "none", "none"
    clears = [sum(row["clears"] for row in rows) for rows in seed_rows]
    episode_count = sum(row["episodes"] for row in seed_rows[0])
    progress = fmean(row["progress"] for rows in seed_rows for row in rows)
    return (
        f"{fmean(clears):.1f} of {episode_count} ({', '.join(map(str, clears))})",
        f"{progress:.0%}",
    )


def _format_interval_cell(variant: Variant, sticky_values: Sequence[float]) -> str:
    """Return the wide suite's clear rate. A level's episodes form one sample of the interval."""
    scores = [
        [
            fmean(row["clears"] / row["episodes"] for row in level_rows)
            for level_rows in zip(
                *(run.select_rows(WIDE, sticky) for sticky in sticky_values), strict=True
            )
        ]
        for run in variant.runs
    ]
    if not all(scores):
        return "none"
    estimate = estimate_clear_rate(scores)
    return (
        f"{fmean(map(fmean, scores)):.1%} ({100 * estimate.low:.1f} to {100 * estimate.high:.1f})"
    )


def _describe_budget(decisions: int) -> str:
    """Return a warning if `decisions` is not the specified budget, and otherwise ""."""
    specified = resolve_run_settings(make_overrides()).decisions
    if decisions == specified:
        return ""
    return f"This is a trial with {decisions:,} decisions per run, not the specified {specified:,}."


def _describe_method(runs: Sequence[tuple[str, StoredRun]], suites: StudySuites) -> str:
    last_run = runs[-1][1]
    source_counts = Counter(
        demo.source if isinstance(demo, Demo) else "dataset"
        for demo in map(read_demonstration, last_run.inputs.demos)
    )
    demos_text = ", ".join(f"{count:,} {source}" for source, count in source_counts.items())
    return (
        f"Each method trained the recipe classic for {last_run.record.settings['decisions']:,} "
        f"decisions with each of {len(SEEDS)} seeds, and its final actors were evaluated. "
        f"The cloned demos, by source: {demos_text}. The campaign's levels are training levels. "
        "Clears are the seeds' mean, followed by each seed's count. Progress is the fraction of "
        "the distance to the goal. The last column is the clear rate, with a 95% interval over "
        f"levels and seeds. Sticky {suites.protocol.sticky:g} means that, with that probability "
        "at each step, the previous action is repeated instead of the chosen one."
    )


def _format_latex(
    columns: Sequence[str], rows: Sequence[Sequence[str]], notes: Sequence[str], footnote: str
) -> str:
    """Return a tabular for `\\input`, with a two-line header so that it fits a page."""

    def format_row(cells: Sequence[str]) -> str:
        return " & ".join(map(escape_latex, cells)) + r" \\"

    header_lines = zip(*(column.rpartition(" ")[::2] for column in columns), strict=True)
    lines = [f"% {note}" for note in (*notes, r"It needs \usepackage{booktabs}.")]
    lines += [rf"\begin{{tabular}}{{ll{'r' * (len(columns) - 2)}}}", r"\toprule"]
    lines += [*map(format_row, header_lines), r"\midrule", *map(format_row, rows)]
    lines.append(r"\bottomrule")
    if footnote:
        lines.append(rf"\multicolumn{{{len(columns)}}}{{l}}{{{escape_latex(footnote)}}} \\")
    return "\n".join([*lines, "\\end{tabular}\n"])
