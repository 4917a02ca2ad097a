"""The callback that saves a run in its output directory."""

import time
from pathlib import Path
from typing import Self

from lab.errors import LabError
from lab.learners.interface import Metrics
from lab.training.callbacks.base import TrainerCallback
from lab.training.run_directory import RunDirectory, list_replaceable_files, replace_run
from lab.training.trainer import Trainer

_SAVE_INTERVAL_SECONDS = 20


class Checkpointer(TrainerCallback):
    """Appends each row of metrics, and saves the run periodically and on leaving its context.

    With `overwrite`, a run in `path` is replaced at the first save after a complete iteration,
    which has called every hook. An exception before that save leaves the directory unchanged.
    """

    def __init__(self, run: Trainer, path: Path, overwrite: bool) -> None:
        self._run, self._path = run, path
        is_replacing = overwrite and list_replaceable_files(path)
        self._directory = None if is_replacing else RunDirectory(path, run)
        """This is None while `path` contains the previous run."""
        self._saved_at = time.monotonic()

    def on_step(self, run: Trainer, metrics: Metrics | None) -> None:
        if metrics and self._directory:
            self._directory.append_metrics()
        if time.monotonic() - self._saved_at > _SAVE_INTERVAL_SECONDS:
            self._save_run()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        """After an exception inside the learner, the last checkpoint is left in place."""
        if error is None or (self._directory and self._run.is_consistent):
            self._save_run()
        elif self._directory and isinstance(error, LabError):
            self._directory.save_actor()  # A diverged learner retains its last finite weights.

    def _save_run(self) -> None:
        if self._directory:
            self._directory.save()
        elif self._run.iteration or self._run.is_complete:
            replace_run(self._path, self._run)
            self._directory = RunDirectory(self._path, self._run)
        self._saved_at = time.monotonic()
