"""Prints progress bars and tables."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table

from lab.apps.cli import sanitise_text
from lab.evaluation.report import Report
from lab.evaluation.tables import Row, build_detail_tables, build_results_table, format_cell

_HEADINGS = {"share": "clear rate", "interval": "95% interval", "return_interval": "95% interval"}
_KEY_COLUMNS = ("model", "variant", "suite", "level", "sticky")
"""The columns that identify a row, which each part of a split table repeats."""
_CAUSES_CAPTION = (
    "Failed episodes and deaths by cause. A death fails an episode only on its last life, and a "
    "stalled episode stopped making progress."
)


def create_console(stderr: bool = False) -> Console:
    """Return a console that interprets no markup, because names come from users."""

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def create_progress_bar() -> Progress:
    """Return a progress bar on standard error, so that results can be piped."""
    description_column = TextColumn("{task.description}", markup=False)
    columns = (BarColumn(), TaskProgressColumn(), TimeRemainingColumn(), description_column)
    console = create_console(stderr=True)
    return Progress(
        *columns,
        console=console,
        transient=True,
        refresh_per_second=4,
        disable=not console.is_terminal,
    )


def print_table(columns: Sequence[str], rows: Iterable[Row]) -> None:
    """Print the `columns` of `rows`. A table that is too wide continues in another below it."""
    rows = list(rows)
    cells = {
        column: [sanitise_text(format_cell(column, row.get(column))) for row in rows]
        for column in columns
    }
    headings = {column: _HEADINGS.get(column, column) for column in columns}
    console = create_console()
    if console.is_terminal:
        headings = {column: "\n".join(text.rsplit(" ", 1)) for column, text in headings.items()}
    else:
        console.width = 200
    widths = {
        column: 2 + max(map(len, [*headings[column].splitlines(), *cells[column]]))
        for column in columns
    }
    groups: list[list[str]] = [[]]
    key_columns = [column for column in columns if column in _KEY_COLUMNS]
    for column in columns:
        is_full = sum(widths[name] for name in [*groups[-1], column]) > console.width
        if is_full and key_columns and column not in key_columns:
            groups.append(key_columns.copy())
        if column not in groups[-1]:
            groups[-1].append(column)
    for group in groups:
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for column in group:
            table.add_column(headings[column], overflow="fold")
        for row_cells in zip(*(cells[column] for column in group), strict=True):
            table.add_row(*row_cells)
        console.print(table)


def print_report(report: Report, show_levels: bool) -> None:
    """Print the summary and results of `report`, and its detail tables if `show_levels`."""
    print(*map(sanitise_text, [report["verdict"], *report["details"]]), sep="\n")
    print_table(*build_results_table(report))
    for table in build_detail_tables(report) if show_levels else []:
        print(_CAUSES_CAPTION if "cause" in table[0] else "Results by level:")
        print_table(*table)
