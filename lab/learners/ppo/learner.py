"""PPO as a Learner: it paces `algorithm.train`, and checkpoints it at iteration boundaries.

A checkpoint that is requested during an iteration holds the state from the start of that iteration,
and how far the iteration had advanced. Restoring it repeats that work, which is deterministic.
"""

import pickle
from collections.abc import Iterator
from typing import Any, NotRequired, TypedDict

from lab.formats.actor import Actor
from lab.games.interface import Game
from lab.learners.generator import GeneratorLearner, Unit
from lab.learners.interface import Metrics
from lab.learners.method import LearnerContext
from lab.learners.ppo import algorithm
from lab.learners.ppo.config import PpoSettings
from lab.learners.ppo.shard import ACTOR_HEAD, CRITIC_HEAD, ShardState, build_actor_critic
from lab.learners.ppo.training_state import TrainingState
from lab.nn import Array
from lab.nn.network import LayerWeights
from lab.nn.optimisers.optimiser import OptimiserState
from lab.state import Count, Fraction, require_valid, restore_array, validate_saved_state


class _PartialIteration(TypedDict):
    rollout: Any
    random: Any
    """This and `rollout` are the first shard's state at the start of the iteration."""
    position: tuple[Count, Count]
    """The number of optimiser steps, and the size of the units that have run since the last."""


class PpoCheckpoint(TypedDict):
    shard: ShardState
    other_shards: list[bytes]
    teacher_weight: Fraction
    optimiser: OptimiserState
    partial_iteration: _PartialIteration | None
    average_parameters: NotRequired[Array]


class Ppo(GeneratorLearner):
    def __init__(self, context: LearnerContext) -> None:
        self.state = TrainingState(context)
        self.network = self.state.network
        self._snapshot = b""
        self._work_since_step = 0

    def train(self) -> Iterator[Unit | Metrics]:
        return algorithm.train(self.state)

    @property
    def finished(self) -> bool:
        return self.is_between_iterations and self.state.decisions >= self.state.settings.decisions

    def model(self) -> Actor:
        return self.state.settings.build_actor(
            self.state.envs.game, self.state.exported_network.export_head(ACTOR_HEAD)
        )

    def begin_iteration(self) -> None:
        envs_state, rng = self.state.first_shard.save_envs(), self.state.envs.rng
        # A pickle is the fastest deep copy. It never leaves this process.
        self._snapshot = pickle.dumps((self.save(), envs_state, rng.bit_generator.state))
        self._work_since_step = 0

    def _execute_unit(self) -> int:
        unit_size, step_count = self.unit_size(), self.state.optimiser.step_count
        self._work_since_step += unit_size
        sample_count = super()._execute_unit()
        if self.state.optimiser.step_count != step_count:
            self._work_since_step = 0
        return sample_count

    @property
    def _position(self) -> tuple[int, int]:
        return self.state.optimiser.step_count, self._work_since_step

    def save(self) -> PpoCheckpoint:
        state = self.state
        if self.is_between_iterations:
            checkpoint: PpoCheckpoint = {
                "shard": state.first_shard.save(),
                "other_shards": state.shard_states[1:],
                "teacher_weight": state.warm_start.teacher_weight,
                "optimiser": state.optimiser.save(),
                "partial_iteration": None,
            }
            if state.settings.averaging:
                checkpoint["average_parameters"] = state.exported_network.parameters
            return checkpoint
        snapshot: tuple[PpoCheckpoint, Any, Any] = pickle.loads(self._snapshot)
        saved, envs_state, rng_state = snapshot
        position = self._position
        saved["partial_iteration"] = {
            "rollout": envs_state,
            "random": rng_state,
            "position": position,
        }
        return saved

    @validate_saved_state
    def restore(self, saved: PpoCheckpoint) -> None:
        state, shard_count = self.state, len(self.state.shard_states)
        has_all_shards = 1 + len(saved["other_shards"]) == shard_count
        require_valid(has_all_shards, "other_shards", f"{shard_count - 1} shards")
        state.first_shard.restore(saved["shard"])
        state.optimiser.restore(saved["optimiser"])
        if state.settings.averaging:
            average = state.exported_network.parameters
            restore_array(average, saved["average_parameters"], field="average_parameters")
        state.iteration = saved["shard"]["iteration"]
        state.shard_states = [b"", *saved["other_shards"]]
        state.warm_start.teacher_weight = saved["teacher_weight"]
        state.count_decisions()
        state.assign_shards()  # so that a damaged shard is rejected now
        iterations = {shard.iteration for shard in state.executor.shards.values()}
        require_valid(
            iterations == {state.iteration}, "iteration", f"{state.iteration}", iterations
        )
        self.restart_generator()
        if partial_iteration := saved["partial_iteration"]:
            self._repeat_iteration(partial_iteration)

    def _repeat_iteration(self, saved: _PartialIteration) -> None:
        """Rewind the first shard to the iteration's start, and advance to the saved position."""
        envs = self.state.envs
        seen_levels, pending_pin = envs.seen_levels, envs.pending_pin
        envs.restore(saved["rollout"])
        envs.rng.bit_generator.state = saved["random"]
        self.state.count_decisions()
        require_valid(not self.finished, "decisions", "less than the budget", self.state.decisions)
        settings, step_count = self.state.settings, saved["position"][0] - self._position[0]
        step_limit = settings.epochs * settings.environments * settings.horizon
        require_valid(
            0 <= step_count < step_limit, "position", f"0 to {step_limit - 1} steps", step_count
        )
        while isinstance(self._peek_item(), Unit) and self._position < tuple(saved["position"]):
            self._execute_unit()
        envs.seen_levels.update(seen_levels)
        envs.pending_pin = pending_pin


def load_critic_layers(settings: PpoSettings, game: Game, saved: PpoCheckpoint) -> LayerWeights:
    """Return the critic's weights from a checkpoint, without the cost of resuming its run."""
    network = build_actor_critic(settings, game)
    network.parameters[:] = saved.get("average_parameters", saved["optimiser"]["parameters"])
    return network.export_head(CRITIC_HEAD)
