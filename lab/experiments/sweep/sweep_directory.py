"""Assigns each job of a sweep a run directory, named by its variant, seed and fingerprint."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Final

from lab.errors import LabError
from lab.experiments.stored_run import list_identities
from lab.experiments.sweep.job import SweepJob, read_run
from lab.experiments.sweep.manifest import MANIFEST as MANIFEST
from lab.experiments.sweep.manifest import (
    RUN_NAME_PATTERN,
    Manifest,
    ResolvedSettings,
    write_manifest,
)
from lab.experiments.sweep.manifest import read_manifest as read_manifest
from lab.formats.files import lock_directory
from lab.formats.model_files import read_run_summary
from lab.training.config import load_stored_settings
from lab.training.run_directory import CHECKPOINT_FILE

COMPLETION_FILE: Final = "report.csv"
"""A run writes this file last, and only when it has finished."""

JobAssignment = tuple[SweepJob, Path]
type _ReusePredicate = Callable[[Path, SweepJob], bool]


def is_finished(run: Path) -> bool:
    """Return whether the run in the directory `run` has finished."""
    return (run / COMPLETION_FILE).exists()


@contextmanager
def assign_run_directories(
    output_directory: Path, jobs: Sequence[SweepJob], resolved: ResolvedSettings
) -> Iterator[list[JobAssignment]]:
    """Lock `output_directory`, list `jobs` in its manifest, and yield each with its directory.

    Runs from an earlier version of the sweep file stay on disk, but are no longer listed.
    """
    with lock_directory(output_directory, "sweep"):
        is_reusable = partial(_is_reusable, legacy_identities=resolved.legacy_identities)
        existing_runs = _find_existing_runs(output_directory, jobs, is_reusable)
        assignments = [
            (
                job,
                _choose_run_directory(
                    job, existing_runs[job.fingerprint], output_directory, is_reusable
                ),
            )
            for job in jobs
        ]
        runs = [(job.variant, directory) for job, directory in assignments]
        write_manifest(output_directory, Manifest(runs, resolved))
        yield assignments


def _find_existing_runs(
    output_directory: Path, jobs: Sequence[SweepJob], is_reusable: _ReusePredicate
) -> dict[str, list[Path]]:
    """Return the existing run directories by job fingerprint.

    A directory's name may end in another hash, if it was created with other user code or by a
    release with other settings.
    """
    jobs_by_hash, unmatched_paths = {job.fingerprint: job for job in jobs}, list[Path]()
    existing_runs = defaultdict[str, list[Path]](list)
    for path in sorted(output_directory.iterdir()):
        if re.fullmatch(RUN_NAME_PATTERN, path.name):
            (
                existing_runs[path.name[-12:]]
                if path.name[-12:] in jobs_by_hash
                else unmatched_paths
            ).append(path)
    if not all(
        any(is_reusable(path, job) for path in existing_runs[fingerprint])
        for fingerprint, job in jobs_by_hash.items()
    ):
        # A checkpoint is read with the current set of settings, so jobs are compared in that form.
        fingerprints = {
            job.inputs.compute_digest(load_stored_settings(job.settings).to_dict()): job.fingerprint
            for job in jobs
        }
        for path in unmatched_paths:
            with suppress(LabError, OSError):
                record, inputs = read_run(path)
                existing_runs[fingerprints.get(inputs.compute_digest(record.settings), "")].append(
                    path
                )
    return existing_runs


def _is_reusable(directory: Path, job: SweepJob, legacy_identities: Mapping[str, str]) -> bool:
    """Return whether `job` may use `directory`. A finished run must have the same code."""
    if not (directory / CHECKPOINT_FILE).exists():
        return True
    summary = read_run_summary(directory)
    try:
        if not (is_finished(directory) and summary):  # A summary may be older than its checkpoint.
            summary = dict(read_run(directory).record.build_summary())
        identities = list_identities(summary.get("code", []), legacy_identities)
        is_same_game = summary.get("game_identity") in (None, job.game_identity)
        return summary["stage"] != "finished" or (identities == list(job.code) and is_same_game)
    except LabError, OSError, KeyError, TypeError:
        return not is_finished(directory)  # Resuming it will report the error.


def _choose_run_directory(
    job: SweepJob,
    existing_runs: Sequence[Path],
    output_directory: Path,
    is_reusable: _ReusePredicate,
) -> Path:
    """Return a reusable directory from `existing_runs`, preferably finished, or else a new one."""
    if reusable_runs := [run for run in existing_runs if is_reusable(run, job)]:
        return max(reusable_runs, key=is_finished)
    words = re.findall(r"[a-z0-9]+", job.variant.lower()[:60])
    stem, hash_suffix = "-".join([*words, f"seed-{job.settings['seed']}"]), job.fingerprint
    while (output_directory / f"{stem}-{hash_suffix}" / CHECKPOINT_FILE).exists():
        hash_suffix = hashlib.sha256(hash_suffix.encode()).hexdigest()[:12]
    return output_directory / f"{stem}-{hash_suffix}"
