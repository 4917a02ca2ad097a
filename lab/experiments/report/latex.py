"""Formats a report's main results as a LaTeX table for `\\input`. It requires booktabs."""

import re
from collections.abc import Sequence

from lab.evaluation.suites import WIDE
from lab.experiments.report.estimates import EstimateTable, find_table
from lab.experiments.report.latex_text import escape_latex
from lab.experiments.report.suites import VALIDATION


def format_latex_table(tables: Sequence[EstimateTable], names: Sequence[str]) -> str:
    """Return a tabular with a block per measure and sticky probability, and a row per variant."""
    wide_tables = [table for table in tables if table.suite == WIDE]
    lines = [r"\begin{tabular}{lrlll}", r"\toprule"]
    for mean_table in (table for table in wide_tables if table.quantity == "mean"):
        difference_table = find_table(tables, mean_table.measure, "difference", WIDE)
        validation_table = find_table(tables, mean_table.measure, "mean", VALIDATION)
        unit = " (%)" * (mean_table.measure == "clears")
        titles = (mean_table.title + unit, f"Difference from {names[0]}", f"Validation{unit}")
        for sticky in mean_table.sticky_values:
            lines += [r"\midrule"] * (len(lines) > 2)
            lines += [
                _format_row(f"Sticky {sticky:g}", "Seeds", *map(escape_latex, titles)),
                r"\midrule",
            ]
            for variant_index, rows in mean_table.estimates.items():
                cells = (
                    _format_cell(source_table, variant_index, sticky)
                    for source_table in (mean_table, difference_table, validation_table)
                )
                name = escape_latex(names[variant_index])
                lines.append(_format_row(name, str(rows[0].seed_count), *cells))
    comment = "% No results."
    if wide_tables:
        comment = f"% Means with 95% intervals, on {escape_latex(wide_tables[0].levels)}."
    return "\n".join(
        [comment, r"% Needs \usepackage{booktabs}.", *lines, r"\bottomrule", "\\end{tabular}\n"]
    )


def _format_cell(table: EstimateTable | None, variant_index: int, sticky: float) -> str:
    if not (table and (row := table.select_rows(sticky).get(variant_index))):
        return ""
    interval_text = ", ".join(map(table.format_number, row.interval or ()))
    cell = f"${table.format_number(row.value)}$" + (
        f" $[{interval_text}]$" if interval_text else ""
    )
    return re.sub(r"e([-+]\d+)", lambda match: rf"\times 10^{{{int(match[1])}}}", cell)


def _format_row(*cells: str) -> str:
    return " & ".join(cells) + r" \\"
