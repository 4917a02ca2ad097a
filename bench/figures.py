"""Measured figures, their targets and their printed table."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from rich.console import Console
from rich.table import Table


@dataclass(frozen=True)
class Figure:
    """One measured quantity: its value in each round, and an optional target for the median."""

    name: str
    unit: str
    values: Sequence[float]
    min_target: float | None = None
    max_target: float | None = None
    bound: str = ""
    """If a cap ended a measurement early, the true value is greater (>), less (<) or either (?)."""

    @property
    def median(self) -> float:
        return statistics.median(self.values)

    @property
    def meets_target(self) -> bool | None:
        """Whether the median meets the target, or None if there is no target.

        A bound in the wrong direction proves nothing, so it counts as a miss.
        """
        if self.min_target is not None:
            return self.median >= self.min_target and self.bound in ("", ">")
        if self.max_target is not None:
            return self.median <= self.max_target and self.bound in ("", "<")
        return None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"median": self.median, "met": self.meets_target}


def compute_ratios(numerators: Iterable[float], denominators: Iterable[float]) -> list[float]:
    """Return the ratio for each round. Both values of a round had the same machine load."""
    return [
        numerator / denominator
        for numerator, denominator in zip(numerators, denominators, strict=True)
    ]


def print_figures(title: str, method: str, figures: Iterable[Figure]) -> None:
    """Print `figures` as a table, below `title` and the description of the `method`."""
    table = Table("Measure", "Median", "Range", "Target", "", box=None)
    for figure in figures:
        minimum, maximum = min(figure.values), max(figure.values)
        targets = {"≥": figure.min_target, "≤": figure.max_target}
        table.add_row(
            figure.name,
            f"{figure.bound}{_format_number(figure.median)} {figure.unit}",
            f"{_format_number(minimum)} to {_format_number(maximum)}"
            if len(figure.values) > 1
            else "",
            "".join(
                f"{comparison_symbol} {value:g}"
                for comparison_symbol, value in targets.items()
                if value is not None
            ),
            {True: "[green]pass", False: "[red]FAIL", None: ""}[figure.meets_target],
        )
    console = Console(highlight=False)
    console.rule(title)
    console.print(" ".join(method.split()), style="dim", markup=False)
    console.print(table)


def _format_number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
