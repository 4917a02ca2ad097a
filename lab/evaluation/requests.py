"""Builds the evaluator or arena for the arguments of `skyline eval` and `api.evaluate`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lab.errors import LabError
from lab.evaluation.arena import Arena
from lab.evaluation.evaluator import MAX_REPORT_BYTES, Evaluator
from lab.evaluation.policies.external import open_model, require_action_format_used
from lab.evaluation.policies.interface import resolve_model
from lab.evaluation.suites import CUSTOM, build_evaluation_settings, make_custom_suite
from lab.formats.files import get_suite_name, read_file, read_levels
from lab.formats.model_files import get_unfinished_warning


def create_evaluation_job(
    models: Sequence[tuple[str, Any]],
    game: str,
    overrides: Mapping[str, Any],
    levels: Sequence[Path] = (),
    repeat: Path | None = None,
    action_format: str = "",
) -> tuple[Evaluator | Arena, list[str]]:
    """Return an Evaluator for one model or an Arena for several, and warnings to display.

    Args:
        models: Pairs of a name and anything that `open_model` accepts.
        game: The game of the models that do not name their own, or "".
        overrides: Values of `EvaluationSettings` that replace the defaults.
        levels: Level files, directories or names to run instead of the protocol's suites.
        repeat: A saved report to repeat.
        action_format: The action format of ONNX files that do not state their own, or "".
    """
    if not models:
        raise LabError("Pass one model to evaluate, or several to rank.")
    if repeat and (overrides or levels or len(models) > 1):
        raise LabError(
            "--repeat takes one model, and no levels or settings: it reads those from the report."
        )
    named_sources = [(name, open_model(model, game, action_format)) for name, model in models]
    require_action_format_used((source for _, source in named_sources), action_format)
    (name, first_source), suite = named_sources[0], None
    settings = build_evaluation_settings(
        model_game := resolve_model(first_source, name).game, overrides
    )
    if levels:
        custom_levels = [level for path in levels for level in read_levels(model_game, path)]
        suite_name = get_suite_name(levels[0]) if len(levels) == 1 else CUSTOM
        suite = make_custom_suite(suite_name, custom_levels, settings.episodes)
    model_paths = (str(model) for _, model in models if isinstance(model, str | Path))
    warnings = list(filter(None, map(get_unfinished_warning, model_paths)))
    if len(named_sources) > 1:
        return Arena(named_sources, settings, suite), warnings
    if repeat:
        report_bytes = read_file(repeat, MAX_REPORT_BYTES, "report")
        return Evaluator.from_report(first_source, report_bytes, str(repeat)), warnings
    suites = [suite] if suite else None
    return Evaluator(first_source, settings, suites, name, compare_sampling=True), warnings
