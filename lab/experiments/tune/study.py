"""Runs a search's remaining trials, writes its results, and tests the best trial on fresh seeds."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from typing import Final, NoReturn, TypedDict

from lab.distributed.process_pool import ProgressCallback, ProgressTracker, run_tasks
from lab.errors import LabError
from lab.evaluation.suites import WIDE
from lab.evaluation.tables import Row, format_csv_table
from lab.experiments.report.estimates import build_estimate_tables
from lab.experiments.report.final_reports import measure_final_reports
from lab.experiments.report.overview import describe_mean
from lab.experiments.report.table import build_summary_rows
from lab.experiments.sweep.cluster import run_cluster_tasks
from lab.experiments.sweep.export import export_inputs, format_toml_pairs, write_files
from lab.experiments.sweep.job import read_run
from lab.experiments.sweep.manifest import MANIFEST, Manifest, write_manifest
from lab.experiments.sweep.plan import INPUT_KEYS, flatten_value
from lab.experiments.sweep.training import Plan, train_sweep
from lab.experiments.tune.search import WINNER_DIRECTORY, Parameters, Search
from lab.experiments.tune.state import read_trials, write_trials
from lab.experiments.tune.trial import CurvePoint, Trial, TrialResult, TrialTask, get_rank_key
from lab.formats.files import lock_directory, require_overwritable

CONFIG_FILE: Final = "best.toml"
_TRIALS_FILE, _TEST_FILE = "trials.csv", "test.csv"
_FIGURE_FILES = ("history.svg", "history.pdf", "importance.svg", "importance.pdf")
_MAX_DRAWS = 30
_MIN_COMPLETE_TRIALS = 3
"""The median rule prunes nothing until this many trials are complete."""
_WARM_UP_FRACTION = 1 / 3


class SearchResult(TypedDict):
    answer: str
    best: Parameters
    config: str
    trials: list[Row]
    importance: dict[str, float]
    test: list[Row]
    files: list[str]


def run_search(
    search: Search,
    output_directory: Path,
    processes: int,
    scheduler: str | None,
    log: Callable[[str], None],
    track_progress: ProgressTracker,
) -> SearchResult:
    """Finish `search` in `output_directory`. The other arguments are those of `train_sweep`.

    Raises:
        LabError: The directory contains another search, or every trial has failed.
    """
    # These modules import Optuna and matplotlib, which are slow to load.
    from lab.experiments.tune.figures import render_search_figures
    from lab.experiments.tune.sampler import compute_importance

    winner_directory = output_directory / WINNER_DIRECTORY
    with lock_directory(output_directory, "search"):
        queue = _TrialQueue(search, output_directory)
        file_names = CONFIG_FILE, _TRIALS_FILE, _TEST_FILE, *_FIGURE_FILES
        require_overwritable(*(output_directory / name for name in file_names))
        if not (winner_directory / MANIFEST).exists():
            winner_directory.mkdir(exist_ok=True)
            write_manifest(winner_directory, Manifest([], search.resolved))
        _run_trials(queue, processes, scheduler, log, track_progress)
        results = {trial.number: trial.result for trial in queue.trials if trial.result}
        best_trial_number = min(
            results, key=lambda key: get_rank_key(results[key], search.objective)
        )
        best_trial = queue.trials[best_trial_number - 1]
        if not results[best_trial_number].curve:
            raise LabError(f"Every trial failed. The first error was: {results[1].error}")

        rows = [_build_row(search, trial, trial.result) for trial in queue.trials if trial.result]
        importance = compute_importance(search, queue.trials)
        files = {
            **_export_config(search, best_trial.parameters),
            _TRIALS_FILE: format_csv_table(list(rows[0]), rows),
            **render_search_figures(search, results, importance),
        }
        paths = write_files(output_directory, files)
        answer = f"The best of {len(results)} trials is {_describe_trial(search, best_trial)}"
        test_rows: list[Row] = []
        (output_directory / _TEST_FILE).unlink(missing_ok=True)  # It may describe another trial.
        if search.test_seeds:
            log(f"Training trial {best_trial.number} with new seeds, for the test levels.")
            jobs = Plan(
                search.build_jobs(best_trial.parameters, search.test_seeds), search.resolved
            )
            runs = train_sweep(jobs, winner_directory, processes, scheduler, log, track_progress)
            test_text, test_rows = _summarise_test([directory for _, directory in runs])
            answer += f" {test_text}"
            test_csv = format_csv_table(list(test_rows[0]) if test_rows else [], test_rows)
            paths += write_files(output_directory, {_TEST_FILE: test_csv})
    return {
        "answer": answer,
        "best": best_trial.parameters,
        "config": str(output_directory / CONFIG_FILE),
        "trials": rows,
        "importance": importance,
        "test": test_rows,
        "files": [str(path) for path in paths if path.parent == output_directory],
    }


class _TrialQueue:
    """Draws a search's trials on demand, and stores each one when it starts and when it ends."""

    def __init__(self, search: Search, directory: Path) -> None:
        self.search, self._directory = search, directory
        self.trials = read_trials(directory, search)
        self.pending_indices = [
            index
            for index in range(search.trial_count)
            if index >= len(self.trials) or not self.trials[index].result
        ]

    def iterate_tasks(self) -> Iterator[Callable[[ProgressCallback], TrialResult]]:
        """Yield a task for each of `pending_indices`. An interrupted trial starts again."""
        for index in self.pending_indices:
            if index == len(self.trials):
                self.trials.append(Trial(index + 1, self._draw_parameters()))
                write_trials(self._directory, self.search.fingerprint, self.trials)
            try:
                task = self._make_task(self.trials[index].parameters)
            except LabError as error:
                yield partial(_raise_error, str(error))
            else:
                yield task

    def record_result(self, task_index: int, result: TrialResult) -> Trial:
        index = self.pending_indices[task_index]
        self.trials[index] = replace(self.trials[index], result=result)
        write_trials(self._directory, self.search.fingerprint, self.trials)
        return self.trials[index]

    def _draw_parameters(self) -> Parameters:
        """Return a valid combination, and one that no trial has used if any can be found."""
        from lab.experiments.tune.sampler import draw_parameters

        used_parameters, repeated_parameters = [trial.parameters for trial in self.trials], None
        for attempt in range(_MAX_DRAWS):
            parameters = draw_parameters(self.search, self.trials, attempt)
            with suppress(LabError):
                parameters = self.search.select_applicable(parameters)
                if parameters not in used_parameters:
                    return parameters
                repeated_parameters = parameters
        return repeated_parameters or parameters

    def _make_task(self, parameters: Parameters) -> Callable[[ProgressCallback], TrialResult]:
        search = self.search
        for trial in self.trials:
            if trial.parameters == parameters and trial.result and trial.result.curve:
                return partial(_return_result, trial.result)  # Training is deterministic.
        results = [trial.result for trial in self.trials if trial.result and search.prune]
        values = [result.value for result in results if result.value is not None]
        curves = [result.curve for result in results if result.value is not None]
        return TrialTask(
            search.build_jobs(parameters),
            search.reference_job.settings,
            search.validation_interval,
            search.objective,
            search.target,
            compute_min_scores(curves),
            median(values) if values else math.inf,
        )


def compute_min_scores(curves: Sequence[Sequence[CurvePoint]]) -> dict[int, tuple[float, ...]]:
    """Return the median score and progress of the complete `curves` by evaluation index.

    This is the median stopping rule (Golovin et al., 2017), after a warm-up.
    """
    if len(curves) < _MIN_COMPLETE_TRIALS:
        return {}
    steps = list(zip(*curves, strict=False))
    return {
        index: sorted(points)[(len(points) - 1) // 2][:2]
        for index, points in enumerate(steps)
        if index + 1 >= _WARM_UP_FRACTION * len(steps)
    }


def _raise_error(message: str, _callback: ProgressCallback) -> NoReturn:
    raise LabError(message)


def _return_result(result: TrialResult, _callback: ProgressCallback) -> TrialResult:
    return result


def _run_trials(
    queue: _TrialQueue,
    processes: int,
    scheduler: str | None,
    log: Callable[[str], None],
    track_progress: ProgressTracker,
) -> None:
    tasks, task_count = queue.iterate_tasks(), len(queue.pending_indices)
    log(f"Trials to run: {task_count} of {queue.search.trial_count}.")
    if scheduler:
        events = run_cluster_tasks(tasks, task_count, scheduler, log, lambda _, result: result)
    else:
        events = run_tasks(tasks, processes)
    try:
        with track_progress(events, task_count, "tuning") as completions:
            for event in completions:
                result = event.result or TrialResult("failed", error=event.error_message or "")
                trial = queue.record_result(event.task_index, result)
                log(f"Finished {_describe_trial(queue.search, trial)}")
    except KeyboardInterrupt, SystemExit:
        log("Stopped. The same command resumes the search.")
        raise


def _describe_trial(search: Search, trial: Trial) -> str:
    """Return the number, the parameters and the outcome of an ended trial, to end a sentence."""
    assert trial.result
    state, value, curve = trial.result.state, trial.result.value, trial.result.curve
    parameters_text = ", ".join(f"{name}={item}" for name, item in trial.parameters.items())
    if not curve:
        outcome = f"it failed. {trial.result.error.rstrip('.')}"
    elif value is not None and search.objective != "score":
        cost_text = (
            f"{value:,.0f} decisions"
            if search.objective == "decisions"
            else f"{value:,.2f} CPU seconds"
        )
        outcome = f"it reached a validation score of {search.target:g} in {cost_text}"
    else:
        score, _, decisions, _ = curve[-1]
        outcome = f"a validation score of {score:.4g} after {decisions:,.0f} decisions"
        outcome += {"pruned": ", so it was pruned", "missed": ", and a seed missed the target"}.get(
            state, ""
        )
    return f"trial {trial.number} ({parameters_text}): {outcome}."


def _build_row(search: Search, trial: Trial, result: TrialResult) -> Row:
    last_point = result.curve[-1] if result.curve else None
    return {
        "trial": trial.number,
        "state": result.state,
        "value": result.value,
        **{name: trial.parameters.get(name) for name in search.ranges},
        "validation_score": last_point and last_point.score,
        "trained_decisions": last_point and round(last_point.decisions),
        "cpu_seconds": last_point and round(last_point.seconds, 2),
        "error": result.error,
    }


def _export_config(search: Search, parameters: Parameters) -> dict[str, str | bytes]:
    """Return `best.toml` and copies of its inputs. It repeats the first run on the test levels."""
    job = search.build_jobs(parameters)[0]
    input_keys, input_files = export_inputs(job.inputs)
    values = {
        key: flatten_value(key, value)
        for key, value in (search.settings | parameters).items()
        if key not in INPUT_KEYS
    }
    if hooks := job.settings["hooks"]:  # Training without this code must fail, not omit the hooks.
        values["hooks"] = hooks
    seeds_text = format_toml_pairs({"seeds": (search.test_seeds or search.seeds)[:1]})
    settings_text = format_toml_pairs(values | input_keys)
    return {**input_files, CONFIG_FILE: f"{seeds_text}\n[settings]\n{settings_text}"}


def _summarise_test(run_directories: Sequence[Path]) -> tuple[str, list[Row]]:
    """Return a sentence and the estimates for the runs' final reports on the test levels."""
    variants, suites, _ = measure_final_reports(
        [("best", read_run(path)) for path in run_directories]
    )
    tables = [
        table
        for table in build_estimate_tables(variants, suites)
        if (table.quantity, table.suite) == ("mean", WIDE)
    ]
    if not tables:
        return "Its models have seen every test level, so it has no test result.", []
    seed_count = len(run_directories)
    mean_description = describe_mean(
        tables[0], 0, f"its {seed_count} new seed{'s' * (seed_count > 1)}"
    )
    return mean_description, list(build_summary_rows(tables, ["best"], {}, {}))
