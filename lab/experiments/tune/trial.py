"""Runs one trial: trains its seeds in lockstep, and evaluates them on validation levels only."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Literal, NamedTuple, cast

from lab.distributed.process import limit_to_one_thread
from lab.distributed.process_pool import ProgressCallback
from lab.errors import LabError
from lab.experiments.sweep.job import SweepJob
from lab.experiments.tune.search import Objective, Parameters
from lab.settings import Value
from lab.training.evaluation_jobs import EvaluationJob
from lab.training.records import Score

_SAMPLES_PER_STEP = 8192

type TrialState = Literal["complete", "missed", "pruned", "failed"]
"""A trial has `missed` if one of its seeds used the whole budget without reaching the target."""


class CurvePoint(NamedTuple):
    """One evaluation. Points compare by score, and then by progress."""

    score: float
    """The clear rate, or the mean return in a game without a goal."""
    progress: float
    decisions: float
    seconds: float
    """The CPU time of training so far, without evaluation."""


@dataclass(frozen=True)
class TrialResult:
    state: TrialState
    value: float | None = None
    """The objective's mean over the seeds, if the trial is complete."""
    curve: list[CurvePoint] = field(default_factory=list)
    """The mean over the seeds at each evaluation."""
    error: str = ""


@dataclass(frozen=True)
class Trial:
    number: int
    parameters: Parameters
    result: TrialResult | None = None
    """None until the trial has ended."""


@dataclass(frozen=True)
class TrialTask:
    """A trial with its inputs and pruning thresholds, so that any machine can run it."""

    jobs: Sequence[SweepJob]
    validation_settings: Mapping[str, Value]
    validation_interval: int
    objective: Objective
    target: float | None
    min_scores: Mapping[int, tuple[float, ...]]
    """By evaluation index, the score and progress below which the trial is pruned."""
    max_cost: float
    """The mean decisions or seconds above which a trial with a target is pruned."""

    def __call__(self, callback: ProgressCallback) -> TrialResult:
        """Run the trial. Raise LabError if `callback` stops it."""
        curve: list[CurvePoint] = []
        with limit_to_one_thread():
            runs = [_SeedRun(job, self) for job in self.jobs]

            def report_progress() -> None:
                if not callback(fmean(run.fraction_done for run in runs)):
                    raise LabError("The trial was stopped.")

            while True:
                for run in runs:
                    run.train_and_evaluate(
                        (len(curve) + 1) * self.validation_interval, report_progress
                    )
                points = (run.curve[-1] for run in runs)
                curve.append(CurvePoint(*map(fmean, zip(*points, strict=True))))
                if result := self._find_result(runs, curve):
                    return result

    def _find_result(self, runs: Sequence[_SeedRun], curve: list[CurvePoint]) -> TrialResult | None:
        """Return the trial's result, or None if it must continue."""
        if self.target is None:
            if all(run.is_done for run in runs):
                return TrialResult("complete", curve[-1].score, curve)
            is_below_threshold = max(curve)[:2] < self.min_scores.get(len(curve) - 1, ())
        else:
            cost = fmean(compute_cost(run.curve, self.objective, self.target) for run in runs)
            if all(run.has_reached_target for run in runs):
                return TrialResult("complete", cost, curve)
            if any(run.is_done and not run.has_reached_target for run in runs):
                return TrialResult("missed", None, curve)
            is_below_threshold = cost > self.max_cost
        return TrialResult("pruned", None, curve) if is_below_threshold else None


def get_rank_key(result: TrialResult, objective: Objective) -> tuple[float, ...]:
    """Return a key that sorts complete trials first, best first, and failed trials last."""
    if not result.curve:
        return (2,)
    score, progress, *_ = result.curve[-1]
    if objective != "score":
        return (1, -score, -progress) if result.value is None else (0, result.value, -score)
    return (
        (1, -len(result.curve), -score, -progress)
        if result.value is None
        else (0, -score, -progress)
    )


def compute_cost(curve: Sequence[CurvePoint], objective: Objective, target: float) -> float:
    """Return the decisions or seconds at which `curve` reaches `target` in its last segment.

    The crossing is interpolated linearly. If there is none yet, the cost so far is a lower bound.
    """
    *earlier_points, last_point = curve
    cost = float(getattr(last_point, objective))
    if last_point.score < target or not earlier_points:
        return cost
    previous_point = earlier_points[-1]
    overshoot = (last_point.score - target) / (last_point.score - previous_point.score)
    return cost - overshoot * (cost - float(getattr(previous_point, objective)))


class _SeedRun:
    """One seed of a trial. It writes no file, and discards the trainer's evaluation requests."""

    def __init__(self, job: SweepJob, task: TrialTask) -> None:
        self._task, self._trainer = task, job.create_run()
        self._seconds = 0.0
        self.curve: list[CurvePoint] = []

    @property
    def has_reached_target(self) -> bool:
        target = self._task.target
        return target is not None and bool(self.curve) and self.curve[-1].score >= target

    @property
    def is_done(self) -> bool:
        return self._trainer.learner.finished or self.has_reached_target

    @property
    def fraction_done(self) -> float:
        return min(self._trainer.decisions / max(self._trainer.settings.decisions, 1), 1)

    def train_and_evaluate(self, decisions: int, report_progress: Callable[[], None]) -> None:
        """Train until an iteration ends at or after `decisions`, and append a point to `curve`."""
        trainer = self._trainer
        if self.is_done or trainer.decisions >= decisions:
            return
        metrics = None
        while not (trainer.learner.finished or (metrics and trainer.decisions >= decisions)):
            start_time = time.thread_time()
            metrics = trainer.advance(_SAMPLES_PER_STEP).metrics
            self._seconds += time.thread_time() - start_time
            trainer.pending.clear()
            report_progress()
        trainer.request_evaluations("validation")
        job = EvaluationJob(
            {**trainer.pending.pop(), "settings": dict(self._task.validation_settings)}
        )
        while not job.evaluator.finished:
            job.evaluator.advance(_SAMPLES_PER_STEP)
            report_progress()
        score = cast(Score, job.build_result())
        value = score.get("return", score["clears"] / score["episodes"])
        self.curve.append(CurvePoint(value, score["progress"], trainer.decisions, self._seconds))
