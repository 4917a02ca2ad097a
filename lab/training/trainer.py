"""The trainer: optional network growth and cloning, then training, with periodic evaluations.

The page, the terminal and Python all call `train`, with different callbacks. The trainer itself
does no I/O. It queues evaluation requests, which a callback or another worker takes from
`get_next_request` and answers with `record_result`.
"""

import uuid
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from lab.distributed.parallel_executor import ParallelExecutor
from lab.envs.training_levels import make_level_series
from lab.errors import LabError
from lab.formats.demonstrations import Demonstration, list_known_levels, write_demonstration
from lab.formats.model import Model, write_model
from lab.formats.model_types import read_model
from lab.games.interface import Level
from lab.games.seen_levels import SeenLevels
from lab.learners.catalogue import METHODS
from lab.learners.cloning.algorithm import BehaviourCloning
from lab.learners.executor import SerialExecutor, WorkerLostError
from lab.learners.interface import Metrics, PretrainingStage, Work
from lab.learners.method import LearnerContext
from lab.learners.ppo.learner import Ppo
from lab.training.callbacks.base import TrainerCallback
from lab.training.callbacks.evaluation import EvaluationSchedule
from lab.training.clock import TrainingClock
from lab.training.config import RunSettings
from lab.training.env_factory import EnvFactory
from lab.training.evaluation_jobs import get_validation_seen_levels
from lab.training.game_identity import get_game_identity
from lab.training.history import History
from lab.training.limits import (
    MAX_PENDING,
    MAX_PENDING_BYTES,
    require_checkpoint_capacity,
    require_reportable,
)
from lab.training.recorder import EpisodeRecorder
from lab.training.records import (
    EvaluationKind,
    EvaluationRequest,
    PendingEvaluation,
    Request,
    Result,
    RunPosition,
    RunProvenance,
    Stage,
    describe_provenance,
)
from lab.training.stages import PRETRAINING_STAGES, plan_stages
from lab.training.user_code import (
    collect_code_records,
    format_plugin_names,
    get_policy_loss,
)

_SCHEDULE = EvaluationSchedule()


class Trainer:
    """The state and the training loop of one run.

    Args:
        settings: The resolved settings.
        demos: Demonstrations, which are cloned first, passed to the learner or used as starts.
        parent: A model file to initialise from.
        custom_levels: Levels to add to the training levels.
        id: The id of a stored run that is about to be restored. Its size is not validated.
    """

    def __init__(
        self,
        settings: RunSettings,
        demos: Sequence[Demonstration] = (),
        parent: bytes | None = None,
        custom_levels: Sequence[Level] = (),
        id: str | None = None,
    ) -> None:
        self.id = id or uuid.uuid4().hex
        self.game, self.method = settings.get_observed_game(), METHODS[settings.learner]
        self.code, self._policy_loss = collect_code_records(settings), get_policy_loss(settings)
        self.game_identity = get_game_identity(settings.game)
        self.settings, self.demos, self.custom_levels = settings, demos, custom_levels
        self.parent_file = parent
        self._parent = None if parent is None else read_model(parent)
        demo_levels = list_known_levels(demos, self.game)
        self._demo_levels = list({level.digest: level for level in demo_levels}.values())
        self._has_unknown_levels = len(demo_levels) < len(demos)
        self.history, self.clock = History(), TrainingClock()
        self.pending: deque[EvaluationRequest] = deque()
        self.iteration = 0
        self.last_row_position = (0, 0.0)
        """The decision count and the time at the end of the last iteration or stage."""
        self.is_consistent = True
        """False once an exception has interrupted `advance`. The run must then not be saved."""

        self.planned_stages = plan_stages(settings, demos, self._parent)
        self.rng = np.random.default_rng(settings.seed)
        self._env_factory = factory = EnvFactory(settings, custom_levels, demos)
        self.shard_count, self.normaliser = factory.shard_count, factory.normaliser
        initial_model = self._parent
        if initial_model and self.normaliser:
            initial_model = self.normaliser.unfold_from_model(initial_model)
        displayed_env = factory.game.environment(settings.get_limits(factory.game))
        self.recorder = EpisodeRecorder(displayed_env, lambda: self.decisions)
        self.envs = factory.make_first_shard(self.rng, self.recorder)
        """The first shard's environments. They also accumulate the other shards' statistics."""
        self.begin_stages(self.planned_stages, initial_model)
        if self.learner.finished:
            raise LabError(
                "There is nothing to do: decisions is 0, and there is nothing to clone.",
                "decisions",
            )
        if not id:
            self.require_checkpoint_capacity()
            for warning in self.game.warnings:
                self.log_event(warning)
        if self._parent:
            self.log_event("Loaded the initial model's weights, with a new critic and optimiser.")
            # Validating the parent ensures that the best actor is never worse than it.
            if not id and self.stage == "training":
                self.request_evaluations("validation")

    @property
    def stage(self) -> Stage:
        return "finished" if self.learner.finished else self.stages[0]

    @property
    def decisions(self) -> int:
        return self.envs.decisions * self.shard_count

    @property
    def executor(self) -> ParallelExecutor | None:
        """The executor that workers connect to. Only PPO with several shards has one."""
        executor = self.learner.state.executor if isinstance(self.learner, Ppo) else None
        return executor if isinstance(executor, ParallelExecutor) else None

    @property
    def worker_count(self) -> int:
        return self.executor.worker_count if self.executor else 1

    @property
    def seconds(self) -> float:
        return self.clock.seconds

    @property
    def fraction_done(self) -> float:
        """The completed fraction of the current stage."""
        if isinstance(self.learner, PretrainingStage):
            return self.learner.fraction_done
        fraction = self.decisions / (self.settings.decisions or 1)
        return 1.0 if self.learner.finished else min(fraction, 1.0)

    @property
    def remaining_seconds(self) -> float | None:
        """The estimated time until the current stage ends, or None if it is unknown."""
        return 0.0 if self.learner.finished else self.clock.estimate_remaining_seconds()

    @property
    def stopped(self) -> bool:
        """Whether the final evaluation was requested before training finished."""
        evaluation_kinds = [*self.history.reports, *(request["kind"] for request in self.pending)]
        return "final" in evaluation_kinds and not self.learner.finished

    @property
    def is_complete(self) -> bool:
        """Whether training has finished or stopped, and every evaluation has its result."""
        return (self.learner.finished or self.stopped) and not self.pending

    @property
    def must_wait(self) -> bool:
        """Whether the learner must not advance now.

        That is so after training has ended, while the evaluation queue is full, and while a clone's
        report is pending, because that report is displayed before training starts.
        """
        pending = self.pending
        return (
            self.learner.finished
            or self.stopped
            or any(request["kind"] == "clone" for request in pending)
            or len(pending) >= MAX_PENDING
            or sum(len(request["actor"]) for request in pending) > MAX_PENDING_BYTES
        )

    @cached_property
    def demo_files(self) -> list[bytes]:
        return [write_demonstration(demo) for demo in self.demos]

    @cached_property
    def provenance(self) -> RunProvenance:
        level_texts = (level.text for level in self.custom_levels)
        return describe_provenance(self.parent_file, self.demo_files, level_texts)

    @cached_property
    def _validation_levels(self) -> SeenLevels:
        return get_validation_seen_levels(self.settings)

    def train(
        self,
        budget: int,
        should_continue: Callable[[Metrics | None], bool],
        callbacks: Sequence[TrainerCallback] = (),
    ) -> int:
        """Take steps until the run is complete or `should_continue` returns False.

        Args:
            budget: The maximum number of samples in one step. It never changes the result.
            should_continue: Called after each step, with the metrics if an iteration ended.
            callbacks: Called in order. Unless one of them executes the pending evaluations,
                `should_continue` must return False when `must_wait` is true.

        Returns:
            The number of samples that the learner's updates processed.
        """
        sample_count = 0
        while not self.is_complete:
            is_blocked = self.must_wait or any(
                callback.should_block_training(self) for callback in callbacks
            )
            step_sample_count, metrics = (
                Work(0, None) if is_blocked else self.advance(budget, callbacks)
            )
            sample_count += step_sample_count
            for callback in callbacks:
                callback.on_step(self, metrics)
            if not should_continue(metrics):
                break
        return sample_count

    def advance(self, budget: int, callbacks: Sequence[TrainerCallback] = ()) -> Work:
        """Process at most `budget` samples. The result has metrics if an iteration ended."""
        envs, learner, was_consistent = self.envs, self.learner, self.is_consistent
        previous_pin, self.is_consistent = (envs.is_pinned, envs.pinned_index), False
        self.clock.start()
        try:
            sample_count, metrics = learner.advance(budget)
        except WorkerLostError:
            # The iteration is repeated without that worker. If a shard's own code caused the
            # failure, it recurs in this process, where it is reported.
            sample_count, metrics = 0, None
            with self.recorder.preserve_recordings():
                learner.restore(learner.save())
        self.clock.stop()
        if (envs.is_pinned, envs.pinned_index) != previous_pin:
            self.log_event(
                f"The pinned level (environment 0) is now {envs.levels[envs.pinned_index].name}."
            )
        if isinstance(learner, PretrainingStage):
            metrics = None
            self.clock.record_progress(learner.fraction_done)
            if learner.finished:
                self._finish_pretraining_stage(learner)
                for callback in (_SCHEDULE, *callbacks):
                    callback.on_stage_end(self, learner)
        elif metrics is not None:
            previous_decisions = self.last_row_position[0]
            metrics = self._end_iteration(metrics)
            for callback in (_SCHEDULE, *callbacks):
                callback.on_iteration_end(self, previous_decisions)
        self.is_consistent = was_consistent
        return Work(sample_count, metrics)

    def get_next_request(self) -> Request | None:
        """Return the oldest pending evaluation, or else a request to prefetch levels, or None."""
        if self.pending:
            return self.pending[0]
        if self.must_wait or self.shard_count > 1:  # Each shard generates its own levels.
            return None
        if not (seeds := self.envs.levels.get_prefetch_seeds()):
            return None
        return {"kind": "levels", "settings": self.settings.to_dict(), "seeds": list(seeds)}

    def record_result(self, result: Result) -> None:
        """Record the `result` of the request that `get_next_request` returned."""
        if result["kind"] == "levels":
            self.envs.levels.add_prefetched(result["levels"])
        elif result["kind"] == "clone" or result["kind"] == "final":
            self.history.add_report(self.pending.popleft()["actor"], result)
        elif result["kind"] == "held-out" or result["kind"] == "validation":
            self.history.add_score(self.pending.popleft()["actor"], result, self._validation_levels)
            pending_kinds = [request["kind"] for request in self.pending]
            is_last_evaluation = self.learner.finished and pending_kinds == ["final"]
            if (
                is_last_evaluation
                and self._parent
                and (regression := self.history.describe_regression())
            ):
                self.log_event(
                    f"The final actor is worse than the initial model: {regression}. Use the "
                    "run's best actor instead."
                )

    def stop(self) -> None:
        """End training early, and request the final evaluation of the current actor."""
        if not (self.learner.finished or self.stopped):
            self.request_evaluations("final")

    def resume(self) -> None:
        """Undo `stop`, and discard its final report, which will not describe the last actor."""
        if self.stopped:
            self.history.remove_final_report()
            self.pending = deque(request for request in self.pending if request["kind"] != "final")

    def request_evaluations(self, *kinds: EvaluationKind) -> None:
        """Queue one evaluation of the current actor for each of `kinds`."""
        actor = self.serialise_actor()
        for kind in kinds:
            self.enqueue_evaluation({"kind": kind, "actor": actor, **self._get_position()})

    def enqueue_evaluation(self, evaluation: PendingEvaluation) -> None:
        """Add the settings and the levels that `evaluation` needs, and queue it."""
        levels_by_kind = {"clone": self._demo_levels, "final": self.custom_levels}
        levels = [(level.name, level.text) for level in levels_by_kind.get(evaluation["kind"], ())]
        self.pending.append({**evaluation, "settings": self.settings.to_dict(), "levels": levels})

    def log_event(self, text: str) -> None:
        """Append the message `text` to the history, at the current iteration."""
        self.history.events.append(
            {"iteration": self.iteration, "decisions": self.decisions, "text": text}
        )

    def serialise_actor(self) -> bytes:
        """Return the current model file. Provenance that the parent lacks stays unknown."""
        parent, model = self._parent, self.learner.model()
        if self.normaliser:
            model = self.normaliser.fold_into_model(model)
        seen_levels = parent.seen_levels if parent else SeenLevels()
        if self._has_unknown_levels:
            seen_levels = None
        parent_decisions = parent.decisions if parent else 0
        is_masked = self.envs.has_action_masks or bool(parent and parent.requires_action_mask)
        model = replace(
            model,
            game=self.game,
            seen_levels=seen_levels and seen_levels | self._collect_seen_levels(),
            decisions=None if parent_decisions is None else parent_decisions + self.decisions,
            plugins=format_plugin_names(self.code),
            requires_action_mask=is_masked,
        )
        return write_model(model)

    def begin_stages(self, stages: list[Stage], initial_model: Model | None) -> None:
        """Start `stages[0]` from `initial_model`: the parent, or the previous stage's result."""
        initial_model = initial_model and replace(initial_model, game=self.envs.game)
        self.stages, self.initial_model = stages, initial_model
        build_learner = PRETRAINING_STAGES.get(stages[0], self.method.build)
        executor_type = ParallelExecutor if self.shard_count > 1 else SerialExecutor
        shard_factories = self._env_factory.get_shard_factories()
        context_arguments = (
            initial_model,
            () if self.settings.starts_from_demos else self.demos,
            self._policy_loss,
            shard_factories,
            executor_type,
        )
        self.learner = build_learner(
            LearnerContext(self.envs, self.settings, self.rng, *context_arguments)
        )
        self.clock.reset_estimate()

    def _collect_seen_levels(self) -> SeenLevels:
        """Return the levels that this run has used to train or to select the weights."""
        seen_levels, cloning_summary = SeenLevels(), self.history.cloning
        seen_levels.add(*self._demo_levels)
        if self.decisions or "growing" in self.planned_stages:
            seen_levels |= self.envs.seen_levels
        if self.normaliser:
            seen_levels |= self.normaliser.seen_levels
        if cloning_summary and "comparison" in cloning_summary:
            series = make_level_series(self.game, self.settings, "validation")
            seen_levels.add_generated(series, range(cloning_summary["comparison"]["levels"]))
        return seen_levels

    def _get_position(self) -> RunPosition:
        return {"iteration": self.iteration, "decisions": self.decisions}

    def require_checkpoint_capacity(self) -> None:
        """Raise LabError if the run could outgrow the size limit of a checkpoint or a report."""
        input_bytes = require_reportable(self.custom_levels, "your own levels")
        input_bytes += require_reportable(self._demo_levels, "the demos' levels")
        input_bytes += sum(map(len, self.demo_files)) + sum(
            len(level.text) for level in self.custom_levels
        )
        stage_bytes = 0
        if isinstance(self.learner, PretrainingStage):
            stage_bytes = self.learner.state_bytes
            # Build the main learner too, so that it rejects invalid settings before pretraining.
            self.method.build(LearnerContext(self.envs, self.settings, np.random.default_rng(0)))
        actor_bytes = max(len(self.serialise_actor()), len(self.parent_file or b""))
        require_checkpoint_capacity(
            self.settings, input_bytes, len(self.demos), actor_bytes, stage_bytes
        )

    def _finish_pretraining_stage(self, stage: PretrainingStage) -> None:
        self.begin_stages(self.stages[1:], stage.model())
        self.last_row_position = (self.decisions, self.seconds)
        for message in stage.get_messages():
            self.log_event(message)
        if isinstance(stage, BehaviourCloning):
            self.history.cloning = stage.build_summary()

    def _end_iteration(self, metrics: Metrics) -> Metrics:
        previous_decisions, previous_seconds = self.last_row_position
        throughput = (self.decisions - previous_decisions) / max(
            self.seconds - previous_seconds, 1e-6
        )
        row = metrics | {"decisions_per_second": throughput, "seconds": self.seconds}
        self.history.metrics.append_row(row)
        self.iteration += 1
        self.last_row_position = (self.decisions, self.seconds)
        self.clock.record_progress(self.fraction_done)

        return row
