"""The interface between the trainer and its callbacks."""

from typing import TYPE_CHECKING

from lab.learners.interface import Metrics, PretrainingStage

if TYPE_CHECKING:
    from lab.training.trainer import Trainer


class TrainerCallback:
    """Receives the trainer's events. By default, every method does nothing."""

    def should_block_training(self, run: Trainer) -> bool:
        """Return whether the learner must skip the next step, so that this callback catches up."""
        return False

    def on_stage_end(self, run: Trainer, stage: PretrainingStage) -> None:
        """Handle the end of the pretraining `stage`. The next stage has already begun."""

    def on_iteration_end(self, run: Trainer, previous_decisions: int) -> None:
        """Handle the end of an iteration that began at `previous_decisions`."""

    def on_step(self, run: Trainer, metrics: Metrics | None) -> None:
        """Handle a step of `train`, even a skipped one. `metrics` is set if an iteration ended.

        The trainer can be saved here, so this is the method for I/O and for slow work.
        """
