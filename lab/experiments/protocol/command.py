"""Runs the experiment as a sweep, and writes its files."""

from collections.abc import Callable
from pathlib import Path

from lab.distributed.process_pool import ProgressTracker
from lab.errors import LabError
from lab.experiments.protocol.design import SEEDS, VARIANT_NAMES, make_overrides, solve_campaign
from lab.experiments.protocol.results import FILE_NAMES, ProtocolResults, build_results
from lab.experiments.sweep.export import write_files
from lab.experiments.sweep.job import read_run
from lab.experiments.sweep.training import plan_sweep, train_sweep
from lab.formats.demo import write_demo
from lab.formats.files import require_overwritable
from lab.formats.output_paths import require_directory_name
from lab.training.config import resolve_run_settings

RUNS_DIRECTORY = "runs"
_SOLVER_DEMOS_DIRECTORY = "solver-demos"


def run_protocol(
    output_directory: Path,
    demos: Path | None,
    decisions: str | None,
    processes: int,
    scheduler: str | None,
    log: Callable[[str], None],
    track_progress: ProgressTracker,
) -> ProtocolResults:
    """Train the unfinished runs, and write the table and the figure to `output_directory`.

    `demos` defaults to the solver's, and `decisions` to the specified budget. The other arguments
    are those of `train_sweep`.
    """
    require_directory_name(output_directory)
    require_overwritable(*(output_directory / name for name in FILE_NAMES))
    overrides = make_overrides(decisions)
    if not resolve_run_settings(overrides).decisions:
        raise LabError("decisions must be at least 1.", "decisions")
    if demos is None:
        log("--demos was not given, so the solver's demos of the campaign levels are cloned.")
        demos = output_directory / _SOLVER_DEMOS_DIRECTORY
        write_files(
            demos, {f"{demo.level.name}.json": write_demo(demo) for demo in solve_campaign()}
        )
    demos = demos.resolve()
    variants = [
        {"name": name, **({"demos": demos.name} if has_demos else {})}
        for has_demos, name in VARIANT_NAMES.items()
    ]
    sweep = {"seeds": SEEDS, "settings": overrides, "variants": variants}
    runs_directory = output_directory / RUNS_DIRECTORY
    jobs = plan_sweep(sweep, runs_directory, demos.parent)
    assignments = train_sweep(jobs, runs_directory, processes, scheduler, log, track_progress)
    results = build_results([(job.variant, read_run(directory)) for job, directory in assignments])
    write_files(output_directory, results["files"])
    return results
