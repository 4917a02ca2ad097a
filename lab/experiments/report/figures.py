"""Draws a report's figures with matplotlib, as SVG and PDF files and as SVG for the HTML page."""

import io
import math
import re
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.rcsetup import cycler
from matplotlib.ticker import FuncFormatter, PercentFormatter

from lab.evaluation.suites import WIDE
from lab.experiments.report.axis import Axis
from lab.experiments.report.curves import Curves
from lab.experiments.report.estimates import EstimateRow, EstimateTable, Quantity, find_table
from lab.experiments.report.files import list_figure_stems
from lab.experiments.report.suites import MATCHED_UNSEEN, SEEN, VALIDATION

PAGE_COLOURS = (
    "#3ee6ff", "#ffb547", "#b79cff", "#5dffb0", "#ff7d9b", "#ffe066", "#7fa6ff", "#e8ecff",
)  # fmt: skip
"""The colour of each variant on the dark HTML page."""
_PRINT_COLOURS = (
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#888888",
)  # fmt: skip
"""The Okabe–Ito palette, which colour-blind readers can distinguish."""
_LINE_STYLES = ("-", "--", ":", "-.")
_STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=_PRINT_COLOURS),
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e6e6e6",
    "axes.axisbelow": True,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "text.parse_math": False,  # A variant's name may contain dollar signs.
    "pdf.fonttype": 42,  # Publishers reject Type 3 fonts.
    "svg.fonttype": "none",
    "svg.hashsalt": "skyline",
}
_PAGE_STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=PAGE_COLOURS),
    "font.size": 10,
    "savefig.transparent": True,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), "#a3abd6"),
    **dict.fromkeys(("grid.color", "axes.edgecolor"), "#2a2f5e"),
}
_NO_DATE_METADATA: dict[str, dict[str, None]] = {
    "svg": {"Date": None},
    "pdf": {"CreationDate": None},
}
_PANEL_WIDTH, _PANEL_HEIGHT = 3.6, 2.8
"""The size of one panel, in inches."""
_LOG_SCALE_RATIO = 20
_BADGE_FONT = {"color": "#080a1f", "size": 8, "weight": "bold", "ha": "center", "va": "center"}

Legend = dict[str, Any]


class _Series(NamedTuple):
    name: str
    quantity: Quantity
    suite: str


_GAP_SERIES = (_Series("unseen", "mean", MATCHED_UNSEEN), _Series("seen", "mean", SEEN))
_HELD_OUT_SERIES = (
    _Series("trained", "mean", WIDE),
    _Series("initial model", "start", WIDE),
    _Series("validation", "mean", VALIDATION),
)
_AXIS_SERIES = _GAP_SERIES, _HELD_OUT_SERIES


def render_figure_files(
    names: Sequence[str],
    tables: Sequence[EstimateTable],
    curves: Sequence[Curves],
    axis: Axis | None,
) -> dict[str, bytes]:
    """Return the SVG and PDF files for print, by file name. A figure without data is omitted."""
    files: dict[str, bytes] = {}
    with apply_style():
        figures = [_plot_comparison(names, tables), _plot_curve_grid(names, curves)]
        if axis:
            figures += [_plot_against_axis(axis, names, tables, series) for series in _AXIS_SERIES]
        stems = list_figure_stems(axis.setting if axis else None)
        for stem, figure in zip(stems, figures, strict=True):
            files |= serialise_figure(figure, stem) if figure else {}
    return files


def serialise_figure(figure: Figure, stem: str) -> dict[str, bytes]:
    """Return `figure` as SVG and as PDF, by file name. Call it within `apply_style`."""
    files = {}
    for suffix, metadata in _NO_DATE_METADATA.items():
        figure.savefig(buffer := io.BytesIO(), format=suffix, metadata=metadata)
        files[f"{stem}.{suffix}"] = buffer.getvalue()
    return files


def render_axis_svgs(
    names: Sequence[str], tables: Sequence[EstimateTable], axis: Axis
) -> dict[str, str]:
    """Return the figures against `axis` as `<svg>` elements in the page's colours, by heading."""
    headings = (
        f"Training and held-out levels, by {axis.setting}",
        f"Held-out levels, by {axis.setting}",
    )
    with apply_style(_PAGE_STYLE):
        return {
            heading: _to_svg_element(figure)
            for heading, series in zip(headings, _AXIS_SERIES, strict=True)
            if (figure := _plot_against_axis(axis, names, tables, series))
        }


def render_curves_svg(curves: Curves) -> str:
    """Return one panel of learning curves as an `<svg>` element in the page's colours.

    Each line ends in its variant's number, so that it can be identified without its colour.
    """
    with apply_style(_PAGE_STYLE):
        figure = Figure((_PANEL_WIDTH, _PANEL_HEIGHT - 0.4))
        for variant_index, line in plot_curves(panel := figure.add_subplot(), curves).items():
            x, y = np.asarray(line.get_xydata())[-1]
            badge_style = {"boxstyle": "circle,pad=0.2", "color": line.get_color()}
            panel.text(x, y, str(variant_index + 1), _BADGE_FONT, bbox=badge_style)
        return _to_svg_element(figure)


def plot_curves(panel: Axes, curves: Curves) -> dict[int, Line2D]:
    """Plot each variant's mean and min-max band over seeds. Return the lines by variant index."""
    lines = {}
    for index, (decisions, values) in curves.bands.items():
        colour, marker = f"C{index}", "o" if decisions[0] == decisions[-1] else ""
        line_format = _LINE_STYLES[index // 8 % 4] + marker
        [lines[index]] = panel.plot(decisions, values.mean(0), line_format, color=colour)
        panel.fill_between(decisions, values.min(0), values.max(0), color=colour, alpha=0.15, lw=0)
    panel.set_xlabel("decisions")
    panel.set_xlim(left=0)
    panel.xaxis.set_major_formatter(FuncFormatter(lambda value, _: _format_compact_number(value)))
    if curves.is_fraction:
        _format_percent_axis(panel)
    return lines


@contextmanager
def apply_style(*overrides: dict[Any, Any]) -> Iterator[None]:
    """Apply the style for print, and then the matplotlib parameters in `overrides`."""
    with matplotlib.style.context(["default", _STYLE, *overrides]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # An SVG uses the viewer's fonts.
        yield


def _to_svg_element(figure: Figure) -> str:
    """Return `figure` as markup for an HTML page. matplotlib escapes the text in it."""
    metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    figure.savefig(buffer := io.StringIO(), format="svg", metadata=metadata)
    svg_text = buffer.getvalue()
    # Every figure gives its groups the same ids, and nothing refers to them.
    return re.sub(r'<g id="[^"]*"', "<g", svg_text[svg_text.index("<svg") :])


def _plot_comparison(
    variant_names: Sequence[str], tables: Sequence[EstimateTable]
) -> Figure | None:
    """Plot each variant's held-out and validation results, with one panel per suite and measure."""
    mean_tables = [
        candidate
        for candidate in tables
        if candidate.quantity == "mean" and candidate.suite in (WIDE, VALIDATION)
    ]
    if not mean_tables:
        return None
    figure = Figure((2.2 + _PANEL_WIDTH * len(mean_tables), 1.3 + 0.34 * len(variant_names)))
    legend: Legend = {}
    [panels] = figure.subplots(1, len(mean_tables), sharey=True, squeeze=False)
    for panel, table in zip(panels, mean_tables, strict=True):
        sticky_values = table.sticky_values
        for sticky_index, sticky in enumerate(sticky_values):
            y_offset = 0.3 * (sticky_index - (len(sticky_values) - 1) / 2)
            rows = table.select_rows(sticky)
            legend[f"sticky {sticky:g}"] = panel.errorbar(
                [row.value for row in rows.values()],
                [index + y_offset for index in rows],
                xerr=_compute_error_bars(list(rows.values())),
                fmt="os"[sticky_index],
                markersize=4,
                color=f"C{sticky_index}",
            )
            seed_points = [
                (x, index + y_offset) for index, row in rows.items() for x in row.seed_values
            ]
            _plot_seeds(panel, seed_points, f"C{sticky_index}")
        panel.set_yticks(
            range(len(variant_names)), [_sanitise_label(name) for name in variant_names]
        )
        panel.set_ylim(len(variant_names) - 0.5, -0.5)
        panel.set_xlabel(f"{table.title}\n{textwrap.fill(table.levels, 52)}")
        if table.measure == "clears":
            panel.set_xlim(-0.02, 1.02)
            panel.xaxis.set_major_formatter(PercentFormatter(1))
    _add_legend(figure, legend)
    return figure


def _plot_curve_grid(variant_names: Sequence[str], all_curves: Sequence[Curves]) -> Figure | None:
    """Plot the learning curves, with one panel per metric."""
    if not all_curves:
        return None
    row_count = 1 if len(all_curves) <= 3 else 2
    column_count = math.ceil(len(all_curves) / row_count)
    figure, legend = Figure((_PANEL_WIDTH * column_count, _PANEL_HEIGHT * row_count)), Legend()
    for panel_number, curves in enumerate(all_curves, 1):
        panel = figure.add_subplot(row_count, column_count, panel_number)
        legend |= {variant_names[index]: line for index, line in plot_curves(panel, curves).items()}
        panel.set_title(f"{curves.heading}\n{textwrap.fill(curves.conditions, 52)}")
    _add_legend(figure, legend)
    return figure


def _plot_against_axis(
    axis: Axis,
    variant_names: Sequence[str],
    tables: Sequence[EstimateTable],
    series: Sequence[_Series],
) -> Figure | None:
    """Plot results at sticky 0 against a setting, as in Procgen (Cobbe et al., 2020).

    Colour distinguishes the lines of `axis` or, if it has only one line, the `series`.
    """
    primary_tables = [
        candidate
        for candidate in tables
        if (candidate.quantity, candidate.suite) == (series[0].quantity, series[0].suite)
    ]
    if not primary_tables:
        return None
    figure, legend = Figure((1 + _PANEL_WIDTH * len(primary_tables), _PANEL_HEIGHT + 0.3)), Legend()
    for panel, primary_table in zip(
        figure.subplots(1, len(primary_tables), squeeze=False)[0], primary_tables, strict=True
    ):
        for line_index, line in enumerate(axis.lines):
            for style_index, (name, quantity, suite) in enumerate(series):
                table = find_table(tables, primary_table.measure, quantity, suite)
                all_rows = table.select_rows(0) if table else {}
                rows = {i: all_rows[i] for i in line.variant_indices if i in all_rows}
                if not rows:
                    continue
                is_only_line = len(axis.lines) == 1
                colour = f"C{style_index if is_only_line else line_index}"
                legend[name if is_only_line else f"{line.name}: {name}"] = panel.errorbar(
                    [axis.values[index] for index in rows],
                    [row.value for row in rows.values()],
                    yerr=_compute_error_bars(list(rows.values())),
                    fmt="os^"[style_index] + _LINE_STYLES[style_index],
                    markersize=4,
                    elinewidth=0.8,
                    capsize=2,
                    color=colour,
                )
                seed_points = [
                    (axis.values[i], y) for i, row in rows.items() for y in row.seed_values
                ]
                _plot_seeds(panel, seed_points, colour)
        reference_rows = {
            i: row for i, row in primary_table.select_rows(0).items() if i not in axis.values
        }
        for style_index, (index, row) in enumerate(reference_rows.items(), 1):
            legend[variant_names[index]] = panel.axhline(
                row.value, color=f"C{-style_index % 8}", ls=":"
            )
        _configure_x_axis(panel, axis)
        panel.set_ylabel("levels cleared" if primary_table.measure == "clears" else "return")
        if primary_table.suite == WIDE:
            panel.set_title(primary_table.levels)
        if primary_table.measure == "clears":
            _format_percent_axis(panel)
    _add_legend(figure, legend)
    return figure


def _plot_seeds(panel: Axes, points: Sequence[tuple[float, float]], colour: str) -> None:
    """Draw a ring at each (x, y) in `points`, which are the results of single seeds."""
    if points:
        x_values, y_values = zip(*points, strict=True)
        panel.plot(x_values, y_values, "o", markersize=3, color=colour, fillstyle="none", mew=0.6)


def _configure_x_axis(panel: Axes, axis: Axis) -> None:
    """Put a tick at each value of `axis`, on a log scale if the values span a wide range."""
    tick_values = sorted(set(axis.values.values()))
    positive_values = [value for value in tick_values if value > 0]
    if tick_values[0] >= 0 and positive_values[-1] >= _LOG_SCALE_RATIO * positive_values[0]:
        if tick_values[0]:
            panel.set_xscale("log")
        else:
            panel.set_xscale("symlog", linthresh=positive_values[0], linscale=0.5)
    panel.set_xticks(tick_values, list(map(_format_compact_number, tick_values)))
    panel.minorticks_off()
    panel.set_xlabel(axis.setting)


def _format_compact_number(number: float) -> str:
    """Return `number` with the suffix k or M where one applies, such as 1.5M."""
    for unit, suffix in ((1e6, "M"), (1e3, "k")):
        if unit <= abs(number) < 1e9:
            return f"{number / unit:g}{suffix}"
    return f"{number:g}"


def _compute_error_bars(rows: Sequence[EstimateRow]) -> list[list[float]]:
    """Return the lengths below and above each value, [2, rows]. NaN means no interval."""
    return [
        [abs(row.interval[side] - row.value) if row.interval else float("nan") for row in rows]
        for side in (0, 1)
    ]


def _format_percent_axis(panel: Axes) -> None:
    panel.set_ylim(-0.03, 1.03)
    panel.yaxis.set_major_formatter(PercentFormatter(1))


def _add_legend(figure: Figure, legend: Legend) -> None:
    """Add `legend` below the panels, and enlarge the figure so that they keep their height."""
    labels = list(map(_sanitise_label, legend))
    width, height = figure.get_size_inches()
    max_columns = int(width / (0.6 + 0.07 * max(map(len, labels), default=0)))
    column_count = max(min(max_columns, len(labels)), 1)
    figure.set_size_inches(width, height + 0.2 * math.ceil(len(labels) / column_count))
    figure.legend(list(legend.values()), labels, loc="outside lower center", ncols=column_count)


def _sanitise_label(name: str) -> str:
    """Replace control characters, which XML forbids, and shorten a long `name` to fit."""
    text = "".join(char if char.isprintable() else " " for char in name)
    return text if len(text) <= 40 else f"{text[:19]}…{text[-20:]}"
