"""Callbacks that schedule evaluations and execute them in the training process."""

from typing import TYPE_CHECKING

from lab.learners.cloning.algorithm import BehaviourCloning
from lab.learners.interface import Metrics, PretrainingStage
from lab.training.callbacks.base import TrainerCallback
from lab.training.evaluation_jobs import EvaluationJob
from lab.training.records import EvaluationKind

if TYPE_CHECKING:
    from lab.training.trainer import Trainer


class EvaluationSchedule(TrainerCallback):
    """Requests each evaluation when it is due. Every trainer has this callback."""

    def on_stage_end(self, run: Trainer, stage: PretrainingStage) -> None:
        cloning_summary = run.history.cloning if isinstance(stage, BehaviourCloning) else None
        if cloning_summary and not (
            "comparison" in cloning_summary and cloning_summary["comparison"]["worse"]
        ):
            run.request_evaluations("clone")
        run.request_evaluations("validation")
        if run.learner.finished:
            run.request_evaluations("final")

    def on_iteration_end(self, run: Trainer, previous_decisions: int) -> None:
        interval, is_finished = run.settings.validate_every, run.learner.finished
        is_due: dict[EvaluationKind, bool] = {
            # The final report provides the last held-out score.
            "held-out": run.iteration % run.settings.evaluate_every == 0 and not is_finished,
            "validation": is_finished or run.decisions // interval > previous_decisions // interval,
            "final": is_finished,
        }
        if any(is_due.values()):
            run.request_evaluations(*(kind for kind in is_due if is_due[kind]))


class InlineEvaluation(TrainerCallback):
    """Executes pending evaluations in this process, at most `budget` decisions in each step."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._job: EvaluationJob | None = None

    def should_block_training(self, run: Trainer) -> bool:
        """On one core, evaluations have priority, so that no backlog accumulates."""
        return bool(run.pending)

    def on_step(self, run: Trainer, metrics: Metrics | None) -> None:
        if run.pending:
            self._job = job = self._job or EvaluationJob(run.pending[0])
            job.evaluator.advance(self._budget)
            if job.evaluator.finished:
                self._job = None
                run.record_result(job.build_result())
