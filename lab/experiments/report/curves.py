"""Aggregates the learning curves of each variant's seeds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lab.evaluation.aggregation import get_primary_sticky_values
from lab.evaluation.suites import HELD_OUT, HELD_OUT_LEVEL_COUNT, build_evaluation_settings
from lab.experiments.report.estimates import list_measures
from lab.experiments.report.measurement import Curve, Variant
from lab.experiments.report.suites import (
    StudySuites,
    describe_levels,
    describe_training_levels,
    format_sticky_values,
)
from lab.nn import Array

_POINT_COUNT = 60


class Curves(NamedTuple):
    """The learning curves of all variants for one metric."""

    heading: str
    conditions: str
    """The levels and sticky-action probability that the metric was measured with."""
    is_fraction: bool
    bands: dict[int, tuple[Array, Array]]
    """By variant index: decision counts [points] and values [seeds, points]."""


def build_learning_curves(variants: Sequence[Variant], suites: StudySuites) -> list[Curves]:
    """Return the curves of each metric that at least one variant has recorded."""
    all_settings = [variant.runs[0].settings for variant in variants if variant.runs[0].settings]
    if not all_settings:
        return []
    game = suites.game
    descriptions = (
        "edited" if settings["order"] == "evolve" else describe_training_levels(settings)
        for settings in all_settings
    )
    levels_text = " or ".join(dict.fromkeys(descriptions))
    sticky_text = " or ".join(dict.fromkeys(f"{settings['sticky']:g}" for settings in all_settings))
    protocol = build_evaluation_settings(game, {}).resolve_for_game(game)
    held_out_levels = describe_levels(game, protocol.style, protocol.difficulty)
    held_out_sticky = format_sticky_values(get_primary_sticky_values(game, protocol))
    held_out_conditions = (
        f"{HELD_OUT_LEVEL_COUNT} levels: {held_out_levels}; sticky {held_out_sticky}"
    )
    validation_conditions, training_conditions = (
        f"{levels_text}; sticky 0",
        f"{levels_text}; sticky {sticky_text}",
    )
    rate_metrics = {
        "validation": ("Validation levels cleared", validation_conditions),
        HELD_OUT: (
            "Held-out episodes cleared (the last point is the final evaluation)",
            held_out_conditions,
        ),
        "clear_rate": ("Training episodes cleared", training_conditions),
    }
    return_metrics = {
        "validation return": ("Return on validation levels", validation_conditions),
        f"{HELD_OUT} return": (
            "Return on held-out levels (the last point is the final evaluation)",
            held_out_conditions,
        ),
        "return": ("Return in training", training_conditions),
    }
    metrics = (
        rate_metrics | return_metrics if "clears" in list_measures(variants) else return_metrics
    )
    return [
        Curves(heading, conditions, metric in rate_metrics, bands)
        for metric, (heading, conditions) in metrics.items()
        if (bands := compute_bands(variants, metric))
    ]


def compute_bands(variants: Sequence[Variant], metric: str) -> dict[int, tuple[Array, Array]]:
    """Return `Curves.bands` for the variants in which every seed has recorded `metric`."""
    return {
        index: _interpolate_curves(curves)
        for index, variant in enumerate(variants)
        if all(curves := [run.curves.get(metric, []) for run in variant.runs])
    }


def _interpolate_curves(curves: Sequence[Curve]) -> tuple[Array, Array]:
    """Interpolate `curves` at common decision counts.

    Returns:
        The decision counts [points] and the values [seeds, points]. The last point is every seed's
        final value.
    """
    curve_arrays = [np.array(curve).T for curve in curves]
    start_decisions, end_decisions = (
        max(array[0, 0] for array in curve_arrays),
        max(array[0, -1] for array in curve_arrays),
    )
    decision_counts = np.linspace(
        start_decisions, end_decisions, _POINT_COUNT if start_decisions < end_decisions else 1
    )
    return decision_counts, np.array([np.interp(decision_counts, *array) for array in curve_arrays])
