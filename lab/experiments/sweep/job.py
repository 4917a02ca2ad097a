"""Defines one run of a sweep. A job contains its inputs, so any machine can train it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from filelock import FileLock

from lab.distributed.process_pool import ProgressCallback
from lab.experiments.stored_run import RunInputs, StoredRun
from lab.formats.demonstrations import read_demonstration
from lab.games.catalogue import GAMES
from lab.settings import Value
from lab.training.checkpoints import resume_run
from lab.training.config import load_stored_settings
from lab.training.loop import train_run
from lab.training.run_directory import CHECKPOINT_FILE, read_checkpoint_file
from lab.training.trainer import Trainer


def read_run(directory: Path) -> StoredRun:
    """Read the record and the inputs from the checkpoint in `directory`."""
    return StoredRun.from_checkpoint(
        read_checkpoint_file(directory), str(directory / CHECKPOINT_FILE)
    )


@dataclass(frozen=True)
class SweepJob:
    variant: str
    settings: Mapping[str, Value]
    inputs: RunInputs
    code: Sequence[str] = ()
    """The identities of the user's code.

    The fingerprint omits them, so a run resumes after a fix.
    """
    game_identity: str | None = None

    def __str__(self) -> str:
        return f"{self.variant}, seed {self.settings['seed']}"

    @cached_property
    def fingerprint(self) -> str:
        return self.inputs.compute_digest(self.settings)

    def create_run(self) -> Trainer:
        settings, inputs = load_stored_settings(self.settings), self.inputs
        demos = list(map(read_demonstration, inputs.demos))
        return Trainer(settings, demos, inputs.parent, inputs.parse_levels(GAMES[settings.game]))

    def train(self, directory: Path, callback: ProgressCallback) -> None:
        """Train in `directory`, resuming from its checkpoint if it has one."""
        directory.mkdir(exist_ok=True)
        # A killed sweep's process may still be saving. This lock waits for it, whereas the lock
        # that training takes would raise an error.
        with FileLock(directory / ".queue"):
            if (directory / CHECKPOINT_FILE).exists():
                run, _ = resume_run(
                    read_checkpoint_file(directory), str(directory / CHECKPOINT_FILE)
                )
            else:
                run = self.create_run()
            decision_budget = max(run.settings.decisions, 1)
            train_run(run, directory, lambda _: callback(min(run.decisions / decision_budget, 1)))
