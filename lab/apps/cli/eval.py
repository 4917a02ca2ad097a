"""Implements `skyline eval`."""

import json
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tyro.conf import Positional

from lab.apps.cli import sanitise_text
from lab.apps.cli.display import create_console, create_progress_bar, print_report, print_table
from lab.apps.cli.flags import parse_with_settings, resolve_worker_count
from lab.apps.cli.output import use_result_stream
from lab.errors import LabError
from lab.evaluation.aggregation import has_clears
from lab.evaluation.arena import Arena
from lab.evaluation.evaluator import MAX_REPORT_BYTES, Evaluator
from lab.evaluation.report import Ranking, Report
from lab.evaluation.requests import create_evaluation_job
from lab.evaluation.suites import EvaluationSettings
from lab.evaluation.tables import (
    build_ranking_table,
    format_ranking_csv,
    format_ranking_markdown,
    format_report_csv,
    format_report_markdown,
)
from lab.evaluation.verdict import count_clears_and_episodes
from lab.formats.documents import read_json_object
from lab.formats.files import read_file
from lab.formats.model import matches_hash
from lab.formats.model_files import find_shipped_models, read_model_bytes
from lab.training.parallel_evaluation import run_evaluation
from lab.training.start import to_path_list

EXIT_BELOW_MIN_CLEAR_RATE = 3


@dataclass
class Options:
    """Evaluate a model: measure how often it clears levels that it has never seen.

    Several models are ranked by their results on the same unseen levels.
    """

    models: Positional[tuple[str, ...]]
    """The models to evaluate. Each is a model or ONNX file, a run directory, the name of a shipped
    model such as robust, or `policy` for the function of that name in a plugin."""
    game: str = ""
    """The game, for a function or an ONNX file that does not name one. The default is skyline."""
    action_format: str = ""
    """What the outputs of an external ONNX file mean: direct, factorised (separate logits for each
    component), normalised (in [-1, 1], scaled to the bounds) or squashed (the same, after tanh)."""
    levels: Path | None = None
    """A level's name or file, or a directory of files, to play instead of the default suites."""
    repeat: Path | None = None
    """A saved JSON report to evaluate again, with its levels and settings. Rows that differ are
    listed, and the exit status is then 1. Without a model, it uses the one with the report's hash:
    from the report's directory, or a shipped model."""
    min_clear_rate: float | None = None
    """Exit with status 3 if a model clears less than this fraction of its episodes, from 0 to 1.
    It counts the episodes of the verdict: those of all held-out levels, or those of --levels."""
    workers: int | None = None
    """The maximum number of processes for a large evaluation. The default is one per CPU core."""
    json: bool = False
    """Print the whole report as JSON."""
    markdown: bool = False
    """Print the report as Markdown."""
    csv: bool = False
    """Print the report's rows as CSV."""


def main(arguments: list[str]) -> int:
    options, overrides = parse_with_settings(Options, EvaluationSettings, "eval", arguments)
    if options.json + options.markdown + options.csv > 1:
        raise LabError("Choose one of --json, --markdown and --csv.")
    if options.min_clear_rate is not None and not 0 <= options.min_clear_rate <= 1:
        raise LabError(f"--min-clear-rate must be from 0 to 1, not {options.min_clear_rate:g}.")
    model_names = options.models or (
        [_find_reported_model(options.repeat)] if options.repeat else []
    )
    named_models, level_paths = [(name, name) for name in model_names], to_path_list(options.levels)
    job, warnings = create_evaluation_job(
        named_models, options.game, overrides, level_paths, options.repeat, options.action_format
    )
    if options.csv and warnings:
        create_console(stderr=True).print(*map(sanitise_text, warnings), sep="\n")
    _run_with_progress(job, resolve_worker_count(options.workers))
    if isinstance(job, Arena):
        ranking = job.build_report()
        ranking["details"][:0] = warnings
        _print_ranking(ranking, options)
        counts = [
            (row["model"], (row["clears"], row["episodes"]) if row["has_clears"] else None)
            for row in ranking["ranking"]
        ]
        return _check_clear_rates(counts, options.min_clear_rate)
    report = job.build_report()
    report["details"][:0] = warnings
    _print_report(report, options)
    if differences := job.find_differences():
        heading = f"skyline eval: The results differ from {options.repeat}:"
        print(*map(sanitise_text, [heading, *differences]), sep="\n", file=sys.stderr)
        return 1
    if options.repeat and not (options.json or options.markdown or options.csv):
        print(sanitise_text(f"Every row matches {options.repeat}."))
    clear_counts = count_clears_and_episodes(job.model.game, report["rows"], job.settings)
    counts = [(model_names[0], clear_counts if has_clears(report["rows"]) else None)]
    return _check_clear_rates(counts, options.min_clear_rate)


def _check_clear_rates(
    counts: Sequence[tuple[str, tuple[int, int] | None]], min_clear_rate: float | None
) -> int:
    """Return the exit status for each model's name and (clears, episodes), if it has clears."""
    if min_clear_rate is None:
        return 0
    exit_status = 0
    for name, clear_counts in counts:
        if not clear_counts:
            raise LabError(
                f"--min-clear-rate does not apply to {name}: its task has no goal and reports no "
                'is_success. Test "return" in the output of --json instead.'
            )
        clear_count, episode_count = clear_counts
        is_below = clear_count / episode_count < min_clear_rate
        exit_status = EXIT_BELOW_MIN_CLEAR_RATE if is_below else exit_status
        print(
            f"{sanitise_text(name)} cleared {clear_count} of {episode_count} episodes "
            f"({clear_count / episode_count:.1%}), which {'is below' if is_below else 'meets'} "
            f"--min-clear-rate {min_clear_rate:g}.",
            file=sys.stderr,
        )
    return exit_status


def _find_reported_model(report_path: Path) -> str:
    """Return the path of the model with the report's hash, beside the report or shipped."""
    report_bytes = read_file(report_path, MAX_REPORT_BYTES, "report")
    match read_json_object(report_bytes, str(report_path)):
        case {"model": {"hash": expected_hash}}:
            sibling_paths = sorted(report_path.parent.glob("*.safetensors"))
            for path in map(str, (*sibling_paths, *find_shipped_models().values())):
                with suppress(LabError):  # Checkpoints have the same suffix as models.
                    if matches_hash(read_model_bytes(path), expected_hash):
                        return path
    raise LabError(
        f"The model that {report_path} evaluated is not in the report's directory, and is not a "
        f"shipped model. Pass it explicitly: skyline eval MODEL --repeat {report_path}"
    )


def _run_with_progress(job: Evaluator | Arena, max_workers: int) -> None:
    with create_progress_bar() as progress_bar:
        task_id = progress_bar.add_task("playing", total=1)
        run_evaluation(
            job, max_workers, lambda fraction: progress_bar.update(task_id, completed=fraction)
        )


@use_result_stream()
def _print_report(report: Report, options: Options) -> None:
    if options.json:
        print(json.dumps(report, indent=1))
    elif options.markdown or options.csv:
        format_report = format_report_markdown if options.markdown else format_report_csv
        print(format_report(report), end="")
    else:
        print_report(report, show_levels=True)


@use_result_stream()
def _print_ranking(ranking: Ranking, options: Options) -> None:
    if options.json:
        print(json.dumps(ranking, indent=1))
    elif options.markdown or options.csv:
        format_ranking = format_ranking_markdown if options.markdown else format_ranking_csv
        print(format_ranking(ranking), end="")
    else:
        print(*map(sanitise_text, ranking["details"]), sep="\n")
        print_table(*build_ranking_table(ranking))
