"""Renders a report as one HTML page that needs no script and no network."""

from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from lab.evaluation.suites import WIDE
from lab.evaluation.verdict import BLINDFOLD_DESCRIPTIONS
from lab.experiments.report import figures
from lab.experiments.report.axis import Axis
from lab.experiments.report.curves import Curves
from lab.experiments.report.deaths import count_failures, render_death_maps
from lab.experiments.report.estimates import EstimateTable
from lab.experiments.report.measurement import Variant
from lab.experiments.report.overview import Overview
from lab.experiments.report.suites import StudySuites, describe_levels, format_sticky_values
from lab.experiments.report.table import select_setting_columns

_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render_report_page(
    title: str,
    variants: Sequence[Variant],
    suites: StudySuites,
    tables: Sequence[EstimateTable],
    curves: Sequence[Curves],
    axis: Axis | None,
    notes: Sequence[str],
    overview: Overview,
) -> str:
    """Return the HTML of `report.html`, with its figures embedded as SVG."""
    game, protocol = suites.game, suites.protocol
    variant_names = [variant.name for variant in variants]
    failure_counts = [count_failures(variant) for variant in variants]
    return _TEMPLATES.get_template("page.html").render(
        title=title,
        variants=variants,
        variant_names=variant_names,
        protocol=protocol,
        level_description=describe_levels(game, protocol.style, protocol.difficulty),
        sticky_values=format_sticky_values(protocol.sticky_probabilities),
        blindfold=BLINDFOLD_DESCRIPTIONS[protocol.blindfold],
        notes=notes,
        overview=overview,
        tables=tables,
        colours=figures.PAGE_COLOURS,
        figures=figures.render_axis_svgs(variant_names, tables, axis) if axis else {},
        charts=[(metric, figures.render_curves_svg(metric)) for metric in curves],
        counts=failure_counts
        if game.has_goal and all(variant_counts.episodes for variant_counts in failure_counts)
        else [],
        causes=sorted(
            {cause for variant_counts in failure_counts for cause in variant_counts.by_cause}
        ),
        death_maps=render_death_maps(variants, suites.common_suites[WIDE].filtered.levels),
        has_code=any(variant.runs[0].code for variant in variants),
        settings=select_setting_columns(variants),
    )
