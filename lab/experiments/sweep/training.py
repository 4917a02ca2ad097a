"""Trains a sweep's unfinished runs, for both `skyline sweep` and `api.sweep`."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from lab.distributed.process_pool import ProgressTracker, run_tasks
from lab.errors import LabError
from lab.experiments.sweep.cluster import run_on_cluster
from lab.experiments.sweep.job import SweepJob
from lab.experiments.sweep.manifest import ResolvedSettings, read_resolved_settings
from lab.experiments.sweep.plan import read_plan
from lab.experiments.sweep.sweep_directory import JobAssignment, assign_run_directories, is_finished


class Plan(list[SweepJob]):
    """A sweep's jobs, with the resolved settings to store when training starts."""

    def __init__(self, jobs: Iterable[SweepJob], resolved: ResolvedSettings) -> None:
        super().__init__(jobs)
        self.resolved = resolved


def plan_sweep(
    sweep: Path | Mapping[str, Any], output_directory: Path, inputs: Path | None
) -> Plan:
    """Return the validated jobs of `sweep`.

    `inputs` defaults to the sweep file's directory or, for a mapping, to the working directory.
    """
    default_inputs = sweep.parent if isinstance(sweep, Path) else Path()
    resolved = read_resolved_settings(output_directory)
    return Plan(read_plan(sweep, inputs or default_inputs, resolved), resolved)


def train_sweep(
    jobs: Plan,
    output_directory: Path,
    processes: int,
    scheduler: str | None,
    log: Callable[[str], None],
    track_progress: ProgressTracker,
) -> list[JobAssignment]:
    """Train the unfinished `jobs`, and return every job with its run directory.

    They run on the Dask cluster at `scheduler` if it is given, or else in `processes` subprocesses,
    where 0 means this process.

    Raises:
        LabError: A run failed. This is raised after all other runs have ended.
    """
    if jobs.resolved.legacy_version == 1:
        log(
            "This sweep was created with the same training levels for every seed, and keeps them. "
            "In a new directory, each seed gets its own levels."
        )
    with assign_run_directories(output_directory, jobs, jobs.resolved) as assignments:
        pending_jobs = [
            (job, directory) for job, directory in assignments if not is_finished(directory)
        ]
        log(f"Runs to train: {len(pending_jobs)} of {len(jobs)}.")
        if scheduler:
            events = run_on_cluster(pending_jobs, scheduler, log)
        else:
            events = run_tasks(
                [partial(job.train, directory) for job, directory in pending_jobs], processes
            )
        failure_messages = []
        try:
            with track_progress(events, len(pending_jobs), "training") as completions:
                for completed_count, event in enumerate(completions, 1):
                    job = pending_jobs[event.task_index][0]
                    failure_messages += [f"{job}: {event.error_message}"] * bool(
                        event.error_message
                    )
                    status_text = (
                        f"failed. {event.error_message}" if event.error_message else "finished."
                    )
                    log(f"[{completed_count}/{len(pending_jobs)}] {job}: {status_text}")
        except KeyboardInterrupt, SystemExit:
            log("Stopped. The same command resumes the sweep.")
            raise
    if failure_messages:
        raise LabError(
            f"{len(failure_messages)} of {len(jobs)} runs failed. The others are kept, and the "
            f"same command tries the failed ones again. The first was {failure_messages[0]}"
        )
    return assignments
