"""Implements `api.sweep`, `api.tune`, `api.report` and `api.verify`."""

import logging
import warnings
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from lab.api.display import DisplayableReport, NotebookProgress
from lab.api.user_code import AnyGame, AnyHook, Imports, activate_user_code, require_importable
from lab.distributed.process import validate_worker_count
from lab.distributed.process_pool import TaskEvent, filter_completions
from lab.errors import LabError
from lab.evaluation.tables import Table
from lab.experiments.report.study import ReportRequest, Study, write_report
from lab.experiments.report.verify import verify_report
from lab.experiments.sweep.training import plan_sweep, train_sweep
from lab.experiments.tune.search import read_search
from lab.experiments.tune.study import run_search
from lab.training.start import OptionalPath, OptionalPaths, to_path_list


class DisplayableSweep(DisplayableReport):
    """A dict whose `runs` lists each run's `variant`, `seed`, `decisions` and `folder`."""

    def _get_summary_and_table(self) -> tuple[str, Table]:
        return f"Runs: {len(self['runs'])}.", (list(self["runs"][0]), self["runs"])


class DisplayableSearch(DisplayableReport):
    """A dict of `answer`, `best`, `config`, `trials`, `importance`, `test` and `files`."""

    def _get_summary_and_table(self) -> tuple[str, Table]:
        return self["answer"], (list(self["trials"][0]), self["trials"])


class DisplayableStudy(DisplayableReport):
    """A dict of `title`, `answer`, `notes`, `files`, and the CSV rows in `summary` and `runs`."""

    def __init__(self, study: Study) -> None:
        fields = {key: getattr(study, key) for key in ("title", "summary", "runs", "notes")}
        super().__init__(fields, answer=study.overview.answer, files=list(map(str, study.files)))
        self._overview = study.overview

    def _get_summary_and_table(self) -> tuple[str, Table]:
        return " ".join(
            [self["answer"], self._overview.caption, *self["notes"]]
        ), self._overview.table


def sweep(
    file: str | Path | Mapping[str, Any],
    out: str | Path,
    *,
    workers: int = 1,
    scheduler: str | None = None,
    inputs: OptionalPath = None,
    check: bool = False,
    imports: Imports = (),
    reward: AnyHook = None,
    observe: AnyHook = None,
    policy_loss: AnyHook = None,
) -> DisplayableSweep:
    """Train a grid of settings with several seeds. Calling it again resumes the sweep.

    Args:
        file: A sweep file in TOML, or a dict with the same structure.
        out: The directory for the runs.
        workers: The number of runs to train in parallel. With 1, they run in the calling process.
            More start subprocesses, so a script needs a `__main__` guard.
        scheduler: The address of a Dask scheduler to train on, instead of `workers`.
        inputs: The directory of the demos, models and levels that `file` names. The default is the
            file's directory or, for a dict, the working directory.
        check: Validate and list the runs without training them.
        imports: Plugins to load, as for `skyline --import`.
        reward: A hook that replaces the reward of each step.
        observe: A hook that transforms each observation.
        policy_loss: A hook that replaces PPO's policy loss.

    Returns:
        A dict whose `runs` lists each run's `variant`, `seed`, `decisions` and, unless `check` is
        true, its directory as `folder`.

    Raises:
        LabError: The sweep is invalid, a run fails, or a hook is passed together with several
            workers or a scheduler. Put such hooks in a plugin.
    """
    hooks = {"reward": reward, "observe": observe, "policy_loss": policy_loss}
    with _prepare_workers(workers, scheduler, "", imports, hooks) as (process_count, _):
        jobs = plan_sweep(*_to_paths(file, out, inputs))
        runs = [
            {"variant": job.variant, **{key: job.settings[key] for key in ("seed", "decisions")}}
            for job in jobs
        ]
        if not check:
            log = logging.getLogger("lab").info
            assignments = train_sweep(
                jobs, Path(out), process_count, scheduler, log, _track_progress
            )
            for run, (_, directory) in zip(runs, assignments, strict=True):
                run["folder"] = str(directory)
    return DisplayableSweep(runs=runs)


def tune(
    file: str | Path | Mapping[str, Any],
    out: str | Path,
    *,
    workers: int = 1,
    scheduler: str | None = None,
    inputs: OptionalPath = None,
    check: bool = False,
    imports: Imports = (),
    reward: AnyHook = None,
    observe: AnyHook = None,
    policy_loss: AnyHook = None,
) -> DisplayableSearch | None:
    """Search ranges of settings on the validation levels. Calling it again resumes the search.

    `file` is a search file in TOML, or a dict with the same structure. The other arguments are
    those of `sweep`.

    Returns:
        None if `check` is true. Otherwise it is a dict with these keys:

        - `answer`: The result as text.
        - `best`: The best trial's value for each range.
        - `config`: The path of a file with the best settings, which `train` accepts.
        - `trials`: One row for each trial.
        - `importance`: The estimated influence of each range on the objective.
        - `test`: The best trial's results on the test levels.
        - `files`: The paths of the written files.

    Raises:
        LabError: The search is invalid, `out` contains another search, or every trial fails.
    """
    hooks = {"reward": reward, "observe": observe, "policy_loss": policy_loss}
    with _prepare_workers(workers, scheduler, "", imports, hooks) as (process_count, _):
        search = read_search(*_to_paths(file, out, inputs))
        if check:
            return None
        log = logging.getLogger("lab").info
        return DisplayableSearch(
            run_search(search, Path(out), process_count, scheduler, log, _track_progress)
        )


def report(
    runs: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    levels: OptionalPaths = None,
    baseline: str | None = None,
    title: str | None = None,
    replace: bool = False,
    workers: int = 1,
    x: str | None = None,
    game: AnyGame = "",
    imports: Imports = (),
    observe: AnyHook = None,
    **settings: Any,
) -> DisplayableStudy:
    """Evaluate sweeps, runs and models on the same levels, and write a comparison.

    Args:
        runs: Sweep or run directories, model or ONNX files, or names of shipped models.
        out: The directory for `report.html`, the CSV files, the LaTeX table and the figures.
        levels: Directories of levels, each of which is an additional suite.
        baseline: The variant to compare the others with. The default is the first.
        title: The page's heading. The default is the name of the first of `runs`.
        replace: Overwrite an earlier report in `out`.
        workers: The number of runs to evaluate in parallel, as in `sweep`.
        x: A numeric setting, or "demos", to plot the results against.
        game: The game, as in `evaluate`.
        imports: Plugins to load, as for `skyline --import`.
        observe: The observation hook that the models were trained with.
        **settings: Evaluation settings, as in `evaluate`.

    Returns:
        A dict with `title`, `answer`, `notes`, the paths of the written `files`, and the rows of
        the two CSV files as `summary` and `runs`.

    Raises:
        LabError: An argument is invalid, no run has finished, an evaluation fails, or a file in
            `out` may not be overwritten.
    """
    sources, hooks = list(map(str, to_path_list(runs))), {"observe": observe}
    with _prepare_workers(workers, None, game, imports, hooks) as (process_count, game_name):
        options = x, game_name, to_path_list(levels), baseline, title, replace, settings
        return DisplayableStudy(
            write_report(
                ReportRequest(sources, Path(out), *options), process_count, _track_progress
            )
        )


def verify(
    report: str | Path,
    *,
    workers: int = 1,
    game: AnyGame = "",
    imports: Imports = (),
    observe: AnyHook = None,
) -> None:
    """Evaluate the actors of a published report again, and compare the results with its numbers.

    `report` is the output directory of `api.report`. The other arguments must be those that
    `api.report` was given. If another version of the lab wrote the report, only its CSV files are
    compared, and a warning says so.

    Raises:
        LabError: A number differs, or the directory is not a valid report.
    """
    with _prepare_workers(workers, None, game, imports, {"observe": observe}) as (process_count, _):
        differences, warning = verify_report(Path(report), process_count, _track_progress)
    if differences:
        raise LabError(f"The report in {report} differs: {' '.join(differences[:10])}")
    if warning:
        warnings.warn(warning, stacklevel=2)


def _to_paths(
    file: str | Path | Mapping[str, Any], out: str | Path, inputs: OptionalPath
) -> tuple[Path | Mapping[str, Any], Path, Path | None]:
    source = file if isinstance(file, Mapping) else Path(file)
    return source, Path(out), Path(inputs) if inputs else None


@contextmanager
def _prepare_workers(
    worker_count: int,
    scheduler: str | None,
    game: AnyGame,
    imports: Imports,
    hooks: Mapping[str, AnyHook],
) -> Iterator[tuple[int, str]]:
    """Activate the user's code, and yield the number of subprocesses and the name of `game`."""
    if scheduler and worker_count != 1:
        raise LabError("Pass workers or scheduler, not both: a cluster sets its own worker count.")
    process_count = 0 if validate_worker_count(worker_count) == 1 else worker_count
    if process_count or scheduler:
        require_importable(game, *hooks.values())
    with activate_user_code(game, imports, **hooks) as game_name:
        yield process_count, game_name


@contextmanager
def _track_progress[T](
    events: Generator[TaskEvent[T]], task_count: int, description: str
) -> Iterator[Iterator[TaskEvent[T]]]:
    progress = NotebookProgress()
    progress.update(0, description, force=True)
    with closing(events):
        yield filter_completions(
            events, task_count, lambda fraction: progress.update(fraction, description)
        )
    progress.update(1, "done", force=True)
