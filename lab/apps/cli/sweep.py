"""Implements `skyline sweep`."""

from dataclasses import dataclass
from pathlib import Path

from tyro.conf import Positional

from lab.apps.cli import sanitise_text
from lab.apps.cli.flags import parse_options, resolve_worker_count
from lab.apps.cli.progress import track_progress
from lab.errors import LabError
from lab.experiments.sweep.training import plan_sweep, train_sweep


@dataclass
class ExperimentOptions:
    """The options of both `skyline sweep` and `skyline tune`."""

    file: Positional[Path]
    """The sweep or search file, in TOML."""
    out: Path
    """The directory to write the results to."""
    workers: int | None = None
    """The number of runs or trials to train in parallel. The default is the number of CPU cores."""
    scheduler: str | None = None
    """The address of a Dask scheduler, to train on its cluster instead of on this computer."""
    inputs: Path | None = None
    """The directory of the demos, models and levels that the file names. The default is the
    directory that contains the file."""
    check: bool = False
    """Validate the file and print what it would train, without training."""


@dataclass
class Options(ExperimentOptions):
    """Train every combination of settings in a sweep file, with several seeds each.

    Run the same command again to resume a sweep that was stopped.
    """


def main(arguments: list[str]) -> int:
    options = parse_options(Options, "sweep", arguments)
    worker_count = count_local_workers(options.workers, options.scheduler)
    jobs = plan_sweep(options.file, options.out, options.inputs)
    if options.check:
        for job in jobs:
            print(f"{sanitise_text(str(job))}: {job.settings['decisions']:,} decisions")
        return 0
    train_sweep(jobs, options.out, worker_count, options.scheduler, print_message, track_progress)
    print(f"Finished. Next: skyline report {options.out} --out {options.out / 'report'}")
    return 0


def count_local_workers(requested: int | None, scheduler: str | None) -> int:
    """Return the number of processes. Raise LabError if it is requested with a `scheduler`."""
    if scheduler and requested is not None:
        raise LabError(
            "Pass --workers or --scheduler, not both: a cluster sets its own worker count."
        )
    return resolve_worker_count(requested)


def print_message(text: str) -> None:
    print(sanitise_text(text), flush=True)
