"""Produces a report, for both `skyline report` and `api.report`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from lab.distributed.process_pool import ProgressCallback, ProgressTracker, run_tasks
from lab.errors import LabError
from lab.evaluation.suites import WIDE, EvaluationSettings, build_evaluation_settings
from lab.evaluation.tables import format_csv_table
from lab.experiments.report import files
from lab.experiments.report.axis import build_axis
from lab.experiments.report.bundle import ReportOptions, write_bundle
from lab.experiments.report.curves import build_learning_curves
from lab.experiments.report.discovery import find_evaluated_models
from lab.experiments.report.estimates import build_estimate_tables
from lab.experiments.report.latex import format_latex_table
from lab.experiments.report.measure import measure_from_stored_report, measure_model, measure_run
from lab.experiments.report.measurement import Measurement, Variant
from lab.experiments.report.overview import Overview, build_overview
from lab.experiments.report.selection import select_variant
from lab.experiments.report.suites import StudySuites
from lab.experiments.report.table import Row, build_run_rows, build_summary_rows
from lab.experiments.report.variants import EvaluatedModel, group_by_variant
from lab.formats.files import get_suite_name, read_levels
from lab.formats.output_paths import require_directory_name
from lab.formats.unavailable import UnavailableModel, resolve_stored_game
from lab.settings import build_settings

_MAX_TITLE_NAMES = 3


@dataclass(frozen=True)
class ReportRequest:
    """The arguments of `skyline report`."""

    runs: Sequence[str]
    out: Path
    x: str | None
    game: str
    levels: Sequence[Path]
    baseline: str | None
    title: str | None
    replace: bool
    settings: Mapping[str, Any]


class Study(NamedTuple):
    """The contents of a written report."""

    title: str
    overview: Overview
    summary: list[Row]
    runs: list[Row]
    notes: list[str]
    files: list[Path]


def write_report(request: ReportRequest, processes: int, track_progress: ProgressTracker) -> Study:
    """Evaluate the runs and models of `request`, and write the report's files.

    Args:
        request: What to compare, and where to write.
        processes: The number of subprocesses. With 0, evaluation runs in this process.
        track_progress: Displays the progress of the evaluation.

    Raises:
        LabError: The request is invalid, which is detected before any episode runs, or an
            evaluation failed.
    """
    if not build_settings(EvaluationSettings, request.settings).wide:
        raise LabError("--wide must be at least 1, because a report compares runs on those levels.")
    require_directory_name(request.out)
    if not request.runs:
        raise LabError("Pass at least one run, sweep or model to report on.")
    models, notes = find_evaluated_models(request.runs, request.game)
    runs_by_variant, variant_warnings = group_by_variant(models, request.baseline)
    game = resolve_stored_game(models[0].model.game.name)
    protocol = build_evaluation_settings(models[0].model.game, request.settings).to_dict()
    source_names = [Path(source).resolve().name for source in request.runs]
    options = ReportOptions(
        title=request.title
        or " vs ".join(
            source_names[:_MAX_TITLE_NAMES] + ["others"] * (len(source_names) > _MAX_TITLE_NAMES)
        ),
        x=request.x,
        game=game.name,
        settings={name: protocol[name] for name in request.settings},
        suites=[
            (get_suite_name(path), [(level.name, level.text) for level in read_levels(game, path)])
            for path in request.levels
        ],
        notes=notes + variant_warnings,
    )
    if request.x:
        build_axis(request.x, runs_by_variant)  # This validates it before any file is written.
    files.prepare_output_directory(request.out, request.x, request.replace)
    study, contents = compute_study(runs_by_variant, options, processes, track_progress)
    write_bundle(request.out, runs_by_variant, options)
    return study._replace(files=files.write_report_files(request.out, contents))


def compute_study(
    runs_by_variant: Mapping[str, Sequence[EvaluatedModel]],
    options: ReportOptions,
    processes: int,
    track_progress: ProgressTracker,
    include_figures: bool = True,
) -> tuple[Study, dict[str, str | bytes]]:
    """Evaluate the models, and return the study with the content of its files by name."""
    axis = build_axis(options["x"], runs_by_variant) if options["x"] else None
    evaluated_models = [run for seed_runs in runs_by_variant.values() for run in seed_runs]
    protocol = build_evaluation_settings(evaluated_models[0].model.game, options["settings"])
    game = resolve_stored_game(evaluated_models[0].model.game.name)
    custom_suites = [
        (suite_name, [game.parse_level(text, name) for name, text in levels])
        for suite_name, levels in options["suites"]
    ]
    suites = StudySuites(evaluated_models, protocol, custom_suites)
    measurements = iter(_measure_all(evaluated_models, suites, processes, track_progress))
    variants = [
        Variant(name, [next(measurements) for _ in seed_runs])
        for name, seed_runs in runs_by_variant.items()
    ]
    notes = [*options["notes"], *suites.list_warnings()]
    notes += _describe_stored_reports(runs_by_variant, variants, suites)
    variant_names, tables = list(runs_by_variant), build_estimate_tables(variants, suites)
    curves, run_rows = build_learning_curves(variants, suites), build_run_rows(variants)
    selection = select_variant(tables, variant_names, suites)
    overview = build_overview(tables, variant_names, selection)
    ranks = selection.ranks if selection else {}
    summary_rows = build_summary_rows(
        tables, variant_names, {axis.setting: axis.values} if axis else {}, ranks
    )
    # These modules import matplotlib, which is slow to load and which only a report needs.
    from lab.experiments.report.figures import render_figure_files
    from lab.experiments.report.page import render_report_page

    contents: dict[str, str | bytes] = {
        files.PAGE_FILE: render_report_page(
            options["title"], variants, suites, tables, curves, axis, notes, overview
        ),
        files.RUNS_FILE: format_csv_table(list(run_rows[0]), run_rows),
        files.SUMMARY_FILE: format_csv_table(
            list(summary_rows[0]) if summary_rows else ["variant"], summary_rows
        ),
        files.LATEX_FILE: format_latex_table(tables, variant_names),
        **(render_figure_files(variant_names, tables, curves, axis) if include_figures else {}),
    }
    return Study(options["title"], overview, summary_rows, run_rows, notes, []), contents


def _measure_all(
    evaluated_models: Sequence[EvaluatedModel],
    suites: StudySuites,
    process_count: int,
    track_progress: ProgressTracker,
) -> list[Measurement]:
    tasks = [_make_measurement_task(model, suites) for model in evaluated_models]
    measurements = {}
    with track_progress(run_tasks(tasks, process_count), len(tasks), "playing") as events:
        for event in events:
            if event.result is None:
                source = evaluated_models[event.task_index].source
                raise LabError(f"{source} could not be evaluated. {event.error_message}")
            measurements[event.task_index] = event.result
    return [measurements[index] for index in range(len(tasks))]


def _make_measurement_task(
    model: EvaluatedModel, suites: StudySuites
) -> Callable[[ProgressCallback], Measurement]:
    arguments = suites.protocol, suites.get_suites(model)
    if not model.settings:
        return partial(measure_model, model.source, suites.game.name, *arguments)
    is_unavailable = isinstance(model.model, UnavailableModel)
    measure_function = measure_from_stored_report if is_unavailable else measure_run
    return partial(measure_function, Path(model.source), *arguments)


def _describe_stored_reports(
    runs_by_variant: Mapping[str, Sequence[EvaluatedModel]],
    variants: Sequence[Variant],
    suites: StudySuites,
) -> Iterator[str]:
    """Yield a warning for each variant whose results come from stored reports."""
    for name, runs in variants:
        if isinstance(model := runs_by_variant[name][0].model, UnavailableModel):
            is_complete = all(
                run.select_rows(WIDE, sticky)
                for run in runs
                for sticky in suites.protocol.sticky_probabilities
            )
            warning_suffix = "" if is_complete else ", which lack some of these levels or settings"
            yield (
                f"{name} was not evaluated again, so its results come from its stored final "
                f"reports{warning_suffix}. {model.reason}"
            )
