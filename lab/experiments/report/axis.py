"""Orders variants along a numeric setting, for the figures of `skyline report --x`."""

import difflib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Final, NamedTuple

from lab.errors import LabError
from lab.experiments.report.variants import EvaluatedModel
from lab.experiments.seeds import PER_SEED_SETTINGS, list_varying_settings

DEMOS: Final = "demos"


class Line(NamedTuple):
    """Variants that differ only in the axis's setting."""

    name: str
    variant_indices: list[int]
    """In ascending order of the setting's value."""


class Axis(NamedTuple):
    setting: str
    values: dict[int, float]
    """The setting's value by variant index. A model without a run has no entry."""
    lines: list[Line]


def build_axis(setting: str, variants: Mapping[str, Sequence[EvaluatedModel]]) -> Axis:
    """Group `variants` into lines along `setting`, and label each line.

    Raises:
        LabError: `setting` is not numeric, or has the same value in all variants.
    """
    variant_names, runs = list(variants), [seed_runs[0] for seed_runs in variants.values()]
    numeric_settings = [_get_numeric_settings(run) for run in runs]
    axis_values = {
        index: settings[setting]
        for index, settings in enumerate(numeric_settings)
        if setting in settings
    }
    if len(set(axis_values.values())) < 2:
        varying_names = list_varying_settings(numeric_settings)
        close_matches = (
            [] if axis_values else difflib.get_close_matches(setting, varying_names, n=1)
        )
        hint = (
            f"Did you mean {close_matches[0]}?"
            if close_matches
            else f"Here: {', '.join(varying_names) or 'none'}."
        )
        raise LabError(
            f"--x must be a numeric setting that differs between variants, not {setting!r}. {hint}"
        )
    # Sets of demos with the same first demo are subsets of one directory, so they form one line.
    # A variant without demos is the first point of every such line.
    indices_by_key, no_demo_indices = defaultdict(list), defaultdict(list)
    for index in sorted(axis_values, key=axis_values.__getitem__):
        run = runs[index]
        if setting == DEMOS and not run.inputs.demos:
            no_demo_indices[run.compute_digest(setting)].append(index)
        else:
            indices_by_key[run.compute_digest(setting), b"".join(run.inputs.demos[:1])].append(
                index
            )
    line_members = [
        no_demo_indices.get(digest, []) + indices for (digest, _), indices in indices_by_key.items()
    ]
    grouped_indices = {index for indices in line_members for index in indices}
    labels = [
        _find_common_words([variant_names[index] for index in indices])
        for indices in indices_by_key.values()
    ]
    labels += [variant_names[index] for index in axis_values if index not in grouped_indices]
    line_members += [[index] for index in axis_values if index not in grouped_indices]
    fallback_labels = _describe_lines(setting, [runs[indices[-1]] for indices in line_members])
    lines = []
    for label, fallback_label, indices in zip(labels, fallback_labels, line_members, strict=True):
        member_names = [variant_names[index] for index in indices]
        if not label or labels.count(label) > 1 or (len(indices) > 1 and label in member_names):
            is_distinct = fallback_label and fallback_labels.count(fallback_label) == 1
            lines.append(Line(fallback_label if is_distinct else " / ".join(member_names), indices))
        else:
            lines.append(Line(label, indices))
    return Axis(setting, axis_values, lines)


def _describe_lines(setting: str, runs: Sequence[EvaluatedModel]) -> list[str]:
    """Return a label for each of `runs`, one per line, from the settings in which they differ."""
    differing_names = [
        name
        for name in dict.fromkeys(name for run in runs for name in run.settings)
        if name not in (setting, *PER_SEED_SETTINGS)
        and len({run.settings.get(name) for run in runs}) > 1
    ]
    return [
        ", ".join(
            f"{name}={run.settings[name]}" for name in differing_names if name in run.settings
        )
        for run in runs
    ]


def _get_numeric_settings(run: EvaluatedModel) -> dict[str, float]:
    numeric_settings = {DEMOS: float(len(run.inputs.demos))} if run.settings else {}
    for name, value in run.settings.items():
        if name not in PER_SEED_SETTINGS and not isinstance(value, bool):
            with suppress(ValueError):  # A single hidden size is text that parses as a number.
                numeric_settings[name] = float(value)
    return numeric_settings


def _find_common_words(names: Sequence[str]) -> str:
    first_words, *other_word_lists = (name.split() for name in names)
    return " ".join(
        word for word in first_words if all(word in words for words in other_word_lists)
    ).strip(",")
