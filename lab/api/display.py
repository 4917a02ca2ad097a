"""Displays results and progress at the Python prompt and in Jupyter."""

import sys
import time
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any, cast

from lab.evaluation.report import Ranking, Report
from lab.evaluation.tables import Row, Table, build_ranking_table, build_results_table, format_cell

_UPDATE_INTERVAL_SECONDS = 0.25


class DisplayableReport(dict[str, Any]):
    """A report or a ranking. It is a dict that is displayed as a summary and a small table."""

    def __repr__(self) -> str:
        description, (columns, rows) = self._get_summary_and_table()
        cell_rows = [list(columns), *_format_cells(columns, rows)]
        column_widths = [max(map(len, column)) for column in zip(*cell_rows, strict=True)]
        return "\n".join(
            [
                description,
                *(
                    "  ".join(map(str.ljust, cells, column_widths, strict=True))
                    for cells in cell_rows
                ),
            ]
        )

    def _repr_html_(self) -> str:
        description, (columns, rows) = self._get_summary_and_table()
        html_rows = [
            _format_html_row("th", columns),
            *(_format_html_row("td", cells) for cells in _format_cells(columns, rows)),
        ]
        return f"<p><b>{escape(description)}</b></p><table>{''.join(html_rows)}</table>"

    def _get_summary_and_table(self) -> tuple[str, Table]:
        if "ranking" in self:
            return " ".join(self["details"]), build_ranking_table(cast(Ranking, self))
        sampling_note = self.get("sampling_advantage", {}).get("description", "")
        return f"{self['verdict']} {sampling_note}".strip(), build_results_table(cast(Report, self))


class NotebookProgress:
    """A progress bar in a notebook cell. Outside a notebook it does nothing."""

    def __init__(self) -> None:
        shell = "IPython" in sys.modules and sys.modules["IPython"].get_ipython()
        self._handle, self._last_update_time = None, 0.0
        if hasattr(shell, "kernel"):
            display = sys.modules["IPython"].display.display
            self._handle = display({"text/plain": ""}, raw=True, display_id=True)

    def update(self, fraction: float, text: str, force: bool = False) -> None:
        """Show `fraction` and `text`. Updates are rate-limited unless `force` is true."""
        if self._handle and (
            force or time.monotonic() > self._last_update_time + _UPDATE_INTERVAL_SECONDS
        ):
            self._last_update_time = time.monotonic()
            progress_html = f'<progress value="{fraction:.3f}"></progress> {escape(text)}'
            self._handle.update(
                {"text/html": progress_html, "text/plain": f"{fraction:.0%} {text}"}, raw=True
            )


def _format_cells(columns: Sequence[str], rows: Iterable[Row]) -> list[list[str]]:
    return [[format_cell(column, row.get(column)) for column in columns] for row in rows]


def _format_html_row(tag: str, cells: Iterable[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"
