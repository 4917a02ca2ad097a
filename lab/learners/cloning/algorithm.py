"""Behaviour cloning: supervised learning of the actions in demos.

A first network trains without some of the demos, to measure validation accuracy. The clone then
trains on all of them, and is compared with any loaded model that it would replace.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NotRequired, TypedDict

import numpy as np
from numpy.random import Generator, default_rng

from lab.formats.actor import Actor
from lab.formats.demo import Demo
from lab.formats.demonstrations import Demonstration
from lab.formats.trajectory import Trajectory
from lab.games.wrappers import get_observation_transform
from lab.learners.cloning.config import CloningSettings
from lab.learners.cloning.continuous import (
    build_gaussian_targets,
    compute_continuous_accuracy,
    compute_gaussian_cross_entropy,
)
from lab.learners.cloning.labels import (
    LabelledDemo,
    ProjectionCost,
    add_retraced_samples,
    compute_projection_cost,
    label_demo,
    retrace_demo,
)
from lab.learners.cloning.supervised import SupervisedTrainer, TrainerState, compute_logits
from lab.learners.cloning.trajectories import label_trajectory
from lab.learners.comparison import ActorComparison, ComparisonResult, Scores
from lab.learners.generator import NOMINAL_UNIT, Computation, GeneratorLearner, Unit
from lab.learners.interface import PretrainingStage
from lab.learners.method import LearnerContext
from lab.nn import Array
from lab.nn.distributions.categorical import encode_one_hot
from lab.nn.network import Network
from lab.settings import extract_settings
from lab.state import Fraction, require_valid, validate_saved_state

_VALIDATION_UPDATE_FRACTION = 0.25
"""The fraction of `clone_updates` that the validation fit uses."""


class _ComparisonField(TypedDict):
    comparison: NotRequired[ComparisonResult]
    """The clone against the loaded model. A clone that is `worse` is discarded."""


class CloningSummary(ProjectionCost, _ComparisonField):
    demos: int
    samples: int
    losses: list[float]
    accuracy: float
    held_back_demos: int
    held_back_accuracy: float | None


class _State(TypedDict):
    retraced: list[bytes]
    rehearsing: bool
    held_back_accuracy: Fraction | None
    fit: TrainerState | None
    random: Any
    compared: NotRequired[Scores]


class BehaviourCloning(GeneratorLearner, PretrainingStage):
    def __init__(self, context: LearnerContext) -> None:
        self._demos = demos = context.demos
        self._game, self._initial_model = context.rollout.game, context.initial_model
        self._bounds = self._game.bounds and context.settings.get_bounds(self._game)
        self._seed: int = context.settings.seed
        self._settings = settings = extract_settings(CloningSettings, context.settings)
        self._total_ticks = sum(demo.teacher_tick_count for demo in demos)
        self._labelled_demos: list[LabelledDemo] = []
        self._retraced_actions: list[bytes] = []
        """For each labelled demo, the result of `_retrace_demo`."""
        self._validation_demo_count = (
            math.ceil(self._settings.hold_back * len(demos)) if len(demos) > 1 else 0
        )
        self._is_validating = self._validation_demo_count > 0
        self._validation_accuracy: float | None = None
        self._trainer: SupervisedTrainer | None = None
        self._comparison: ActorComparison | None = None
        if isinstance(context.initial_model, Actor) and not settings.keep_clone:
            self._comparison = ActorComparison(context, context.initial_model)

    def train(self) -> Iterator[Unit]:
        for demo in self._demos[len(self._labelled_demos) :]:
            self._label_demo(demo, (yield from self._retrace_demo(demo)))
        if self._is_validating:
            network = yield from self._fit_network()
            self._validation_accuracy = self._compute_accuracy(network, self._split_demos()[1])
            self._is_validating, self._trainer = False, None
        yield from self._fit_network()
        if self._comparison:
            yield from self._comparison.evaluate(self._build_actor())

    def _fit_network(self) -> Computation[Network]:
        if not self._trainer:
            yield NOMINAL_UNIT
            self._trainer = self._build_trainer()
        yield from self._trainer.train()
        return self._trainer.network

    @property
    def finished(self) -> bool:
        is_trained = bool(self._trainer and self._trainer.finished)
        return is_trained and (not self._comparison or self._comparison.finished)

    @property
    def fraction_done(self) -> float:
        """Labelling counts for a fifth of the work, and the validation fit for another fifth."""
        validation_fraction = 0.2 * (self._validation_accuracy is not None)
        if not self._trainer:
            return 0.2 * len(self._labelled_demos) / len(self._demos) + validation_fraction
        start_fraction, end_fraction = (
            (0.2, 0.4) if self._is_validating else (0.2 + validation_fraction, 1)
        )
        return end_fraction - (end_fraction - start_fraction) * self._trainer.fraction_remaining

    def model(self) -> Actor:
        """Return the clone, or the loaded model until the clone has played at least as well."""
        if self._comparison and (not self.finished or self._comparison.get_result()["worse"]):
            return self._comparison.baseline_actor
        return self._build_actor()

    def get_messages(self) -> list[str]:
        if not self._comparison:
            return []
        summary = f"The clone {self._comparison.describe_result()}."
        if not self._comparison.get_result()["worse"]:
            return [f"{summary} Training continues from the clone."]
        return [
            f"{summary} The clone scores lower, so training continues from the initial model. Set "
            "keep_clone to use the clone anyway."
        ]

    def _build_actor(self) -> Actor:
        network = (
            self._trainer.network if self._trainer else self._build_network(default_rng(self._seed))
        )
        return self._settings.build_actor(self._game, network.export_head(0))

    def _retrace_demo(self, demo: Demonstration) -> Computation[bytes]:
        """Return actions that follow the demo's route at the agent's decision ticks, or b""."""
        yield NOMINAL_UNIT
        has_few_samples = self._total_ticks <= 2 * self._settings.clone_samples
        if isinstance(demo, Demo) and self._settings.retrace_weight and has_few_samples:
            return (yield from retrace_demo(demo))
        return b""

    def _label_demo(self, demo: Demonstration, retraced_actions: bytes) -> None:
        settings, transform = self._settings, get_observation_transform(self._game)
        if isinstance(demo, Trajectory):
            labelled_demo = label_trajectory(demo, self._game, settings.frames)
        else:
            labelled_demo = label_demo(demo, settings, transform)
            if retraced_actions:
                add_retraced_samples(labelled_demo, demo, retraced_actions, settings, transform)
        self._retraced_actions.append(retraced_actions)
        # Far above `clone_samples`, the trainer would discard most samples anyway.
        stride = 1 + self._total_ticks // (16 * self._settings.clone_samples)
        self._labelled_demos.append(labelled_demo.subsample_decisions(stride))

    def _split_demos(self) -> tuple[list[LabelledDemo], list[LabelledDemo]]:
        """Return the training demos and the validation demos."""
        permutation = default_rng(self._seed).permutation(len(self._labelled_demos))
        shuffled_demos = [self._labelled_demos[index] for index in permutation]
        return shuffled_demos[self._validation_demo_count :], shuffled_demos[
            : self._validation_demo_count
        ]

    def _build_network(self, rng: Generator) -> Network:
        architecture = self._settings.build_architecture(self._game.layout)
        network = Network(architecture, [self._bounds or len(self._game.actions)])
        network.initialise_weights(self._settings.initial_gain, [0.01], rng)
        if isinstance(self._initial_model, Actor):
            network.load_head(0, self._initial_model.remove_gru().layers)
        return network

    def _build_trainer(self) -> SupervisedTrainer:
        rng = default_rng(self._seed)
        settings, demos = self._settings, self._labelled_demos
        if self._is_validating:
            update_count = int(settings.clone_updates * _VALIDATION_UPDATE_FRACTION)
            settings, demos = replace(settings, clone_updates=update_count), self._split_demos()[0]
        observations, actions = _concatenate_samples(demos, weighted=True)
        network, compute_loss = self._build_network(rng), None
        if self._bounds:
            targets = build_gaussian_targets(actions, self._bounds)
            compute_loss = compute_gaussian_cross_entropy
        else:
            targets = encode_one_hot(actions, len(self._game.actions))
        return SupervisedTrainer(network, observations, targets, settings, rng, compute_loss)

    def _compute_accuracy(self, network: Network, demos: Sequence[LabelledDemo]) -> float:
        observations, actions = _concatenate_samples(demos)
        outputs = compute_logits(network, observations)
        if self._bounds:
            return compute_continuous_accuracy(outputs, actions, self._bounds)
        return float((outputs.argmax(0) == actions).mean())

    def build_summary(self) -> CloningSummary:
        assert self._trainer
        projection_counts = sum(
            (demo.projection_counts for demo in self._labelled_demos), Counter[str]()
        )
        comparison: _ComparisonField = (
            {"comparison": self._comparison.get_result()} if self._comparison else {}
        )
        return {
            "demos": len(self._demos),
            "samples": self._trainer.sample_count,
            "losses": self._trainer.losses,
            "accuracy": self._compute_accuracy(self._trainer.network, self._labelled_demos),
            "held_back_demos": self._validation_demo_count,
            "held_back_accuracy": self._validation_accuracy,
            **compute_projection_cost(projection_counts),
            **comparison,
        }

    def save(self) -> _State:
        """Return the state. A retracing search that is in progress restarts on resume."""
        return {
            "retraced": self._retraced_actions,
            "rehearsing": self._is_validating,
            "held_back_accuracy": self._validation_accuracy,
            "fit": self._trainer.save() if self._trainer else None,
            "random": self._trainer and self._trainer.rng.bit_generator.state,
            "compared": self._comparison.scores if self._comparison else [],
        }

    @validate_saved_state
    def restore(self, saved: _State) -> None:
        for demo, retraced_actions in zip(self._demos, saved["retraced"], strict=False):
            self._label_demo(demo, retraced_actions)
        self._is_validating = saved["rehearsing"]
        self._validation_accuracy = saved["held_back_accuracy"]
        if self._comparison:
            self._comparison.scores = saved.get("compared", [])
        if saved["fit"]:
            is_labelled = len(self._labelled_demos) == len(self._demos)
            require_valid(is_labelled, "retraced", f"{len(self._demos)} entries", saved["retraced"])
            self._trainer = self._build_trainer()
            self._trainer.rng.bit_generator.state = saved["random"]
            if sample_count := self._trainer.restore(saved["fit"]):
                self.repeat_update_samples(sample_count)


def _concatenate_samples(
    demos: Sequence[LabelledDemo], weighted: bool = False
) -> tuple[list[bytes], Array]:
    """Return all observations and actions. If `weighted`, each is repeated by its weight."""
    samples = [
        (observation, action)
        for demo in demos
        for observation, action, weight in zip(
            demo.observations, demo.actions, demo.weights, strict=True
        )
        for _ in range(weight if weighted else 1)
    ]
    return [observation for observation, _ in samples], np.array([action for _, action in samples])
