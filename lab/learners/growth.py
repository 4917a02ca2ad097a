"""Transfers a trained actor to another architecture without losing its skill.

Its weights are copied, and the result is tested on observations from the actor's own play. If the
two networks disagree, as after a change of activation or network type, the actor is distilled.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NotRequired, TypedDict

from lab.envs.vector_env import EpisodeSettings, VectorEnv
from lab.errors import LabError
from lab.formats.actor import Actor
from lab.games.action_masks import mask_logits
from lab.learners.cloning.config import CloningSettings
from lab.learners.cloning.supervised import (
    SupervisedTrainer,
    TrainerState,
    compute_logits,
    predict_actions,
)
from lab.learners.comparison import ActorComparison, Scores
from lab.learners.generator import NOMINAL_UNIT, GeneratorLearner, Unit
from lab.learners.interface import OBSERVATION_BUDGET_BYTES, NetworkSettings, PretrainingStage
from lab.learners.method import LearnerContext
from lab.nn import Array
from lab.nn.distributions.categorical import Categorical, softmax, to_gumbel_noise
from lab.nn.growth import grow_layers
from lab.nn.network import Network
from lab.settings import extract_settings
from lab.state import Fraction, require_valid, restore_array, validate_saved_state

_MAX_OBSERVATIONS = 40_000
_MAX_ENVS = 64
_MIN_AGREEMENT = 0.99
_DISTILLATION_SETTINGS: dict[str, Any] = {
    "clone_epochs": 20,
    "clone_updates": 0,
    "clone_batch": 256,
    "clone_rate": 2e-3,
    "clone_anneal": False,
}


class _State(TypedDict):
    parameters: Array
    observations: bytes
    rollout: Any
    fit: TrainerState | None
    agreement: NotRequired[Fraction | None]
    compared: NotRequired[Scores]


class NetworkGrowth(GeneratorLearner, PretrainingStage):
    def __init__(self, context: LearnerContext) -> None:
        assert isinstance(context.initial_model, Actor)
        old_actor, game = context.initial_model.remove_gru(), context.rollout.game
        self._rng = context.random
        if game.bounds or (old_actor.strides and not game.layout.grid):
            raise LabError(
                "This model's network cannot be grown. Keep its architecture, or add only memory."
            )
        self._settings = CloningSettings(
            **vars(extract_settings(NetworkSettings, context.settings)) | _DISTILLATION_SETTINGS
        )
        self._game, self._training_envs = game, context.rollout
        self._teacher = Network(old_actor.architecture, [len(game.actions)])
        self._teacher.load_head(0, old_actor.layers)
        self._student = Network(self._settings.build_architecture(game.layout), [len(game.actions)])
        self._student.initialise_weights(self._settings.initial_gain, [0.01], self._rng)
        signatures = {
            (
                architecture.layout,
                architecture.kernels,
                architecture.kernels and architecture.frames,
            )
            for architecture in (old_actor.architecture, self._student.shape)
        }
        if len(signatures) == 1:
            convolution_count, new_layers = len(old_actor.strides), self._student.export_head(0)
            dense_layers = grow_layers(
                old_actor.layers[convolution_count:],
                new_layers[convolution_count:],
                self._settings.activation,
            )
            self._student.load_head(0, [*old_actor.layers[:convolution_count], *dense_layers])

        # Separate environments leave the run's decision count and first episodes unchanged.
        frame_count = max(old_actor.frames, self._settings.frames)
        env_count = min(_MAX_ENVS, max(game.copies, context.settings.environments))
        settings = replace(
            extract_settings(EpisodeSettings, context.settings), environments=env_count
        )
        self._envs = VectorEnv(game, context.rollout.levels, settings, "", self._rng, frame_count)
        self._observations: list[bytes] = []
        observation_bytes = frame_count * game.layout.compact_size + 8
        self._target_observation_count = min(
            _MAX_OBSERVATIONS, OBSERVATION_BUDGET_BYTES // observation_bytes
        )
        self.state_bytes = self._target_observation_count * observation_bytes
        self._trainer: SupervisedTrainer | None = None
        self._agreement: float | None = None
        self._comparison = ActorComparison(context, context.initial_model)
        self._drops_memory = old_actor is not context.initial_model

    def train(self) -> Iterator[Unit]:
        while len(self._observations) < self._target_observation_count:
            yield NOMINAL_UNIT
            self._collect_teacher_step()
        while self._agreement is None:
            if self._trainer:
                yield from self._trainer.train()
            yield NOMINAL_UNIT
            if (agreement := self._measure_agreement()) >= _MIN_AGREEMENT or self._trainer:
                self._agreement = agreement
            else:
                self._trainer = self._build_trainer()
        if not self.finished:
            yield from self._comparison.evaluate(self.model())

    @property
    def finished(self) -> bool:
        is_unchanged = self._agreement == 1 and not self._drops_memory
        return is_unchanged or (self._agreement is not None and self._comparison.finished)

    @property
    def fraction_done(self) -> float:
        """Collecting observations counts for a fifth, because distillation may follow."""
        if self._trainer:
            return 1 - 0.8 * self._trainer.fraction_remaining
        collected_fraction = min(len(self._observations) / self._target_observation_count, 1)
        return 1 if self.finished else 0.2 * collected_fraction

    def model(self) -> Actor:
        return self._settings.build_actor(self._game, self._student.export_head(0))

    def get_messages(self) -> list[str]:
        message = (
            f"{'Distilled' if self._trainer else 'Grew'} the initial actor into the new "
            f"architecture{', without its recurrent layer' * self._drops_memory}. It selects the "
            f"same action on {self._agreement:.1%} of {len(self._observations):,} recorded "
            "observations."
        )
        if self._comparison.scores:
            message += f" It {self._comparison.describe_result()}."
        return [message]

    def _measure_agreement(self) -> float:
        """Return the fraction of the observations on which both networks choose the same action."""
        teacher_actions, student_actions = (
            predict_actions(network, self._crop_frame_stacks(network))
            for network in (self._teacher, self._student)
        )
        return float((teacher_actions == student_actions).mean())

    def _collect_teacher_step(self) -> None:
        frame_stacks = self._envs.observations
        self._observations += frame_stacks
        logits = compute_logits(self._teacher, self._crop_frame_stacks(self._teacher, frame_stacks))
        logits = mask_logits(logits, self._envs.get_action_masks())
        self._envs.step(Categorical.sample(logits, to_gumbel_noise(self._rng.random(logits.shape))))

    def _crop_frame_stacks(
        self, network: Network, frame_stacks: list[bytes] | None = None
    ) -> list[bytes]:
        """Return the newest frames of each stack, as many as `network` reads."""
        stack_size = network.shape.frames * network.shape.layout.compact_size
        return [stack[-stack_size:] for stack in frame_stacks or self._observations]

    def _build_trainer(self) -> SupervisedTrainer:
        self._training_envs.seen_levels |= self._envs.seen_levels
        targets = softmax(compute_logits(self._teacher, self._crop_frame_stacks(self._teacher)))[0]
        observations = self._crop_frame_stacks(self._student)
        return SupervisedTrainer(self._student, observations, targets, self._settings, self._rng)

    def save(self) -> _State:
        return {
            "parameters": self._student.parameters,
            "observations": b"".join(self._observations),
            "rollout": self._envs.save(),
            "fit": self._trainer.save() if self._trainer else None,
            "agreement": self._agreement,
            "compared": self._comparison.scores,
        }

    @validate_saved_state
    def restore(self, saved: _State) -> None:
        restore_array(self._student.parameters, saved["parameters"], field="parameters")
        self._student.input_layer.refresh_table()
        self._envs.restore(saved["rollout"])
        observation_bytes, stack_size = saved["observations"], len(self._envs.observations[0])
        require_valid(
            len(observation_bytes) % stack_size == 0,
            "observations",
            f"a multiple of {stack_size} bytes",
        )
        self._observations = [
            observation_bytes[start : start + stack_size]
            for start in range(0, len(observation_bytes), stack_size)
        ]
        self._agreement, self._comparison.scores = saved.get("agreement"), saved.get("compared", [])
        if saved["fit"]:
            self._trainer = self._build_trainer()
            if sample_count := self._trainer.restore(saved["fit"]):
                self.repeat_update_samples(sample_count)
