"""DQN as a Learner: it paces `algorithm.train`, and checkpoints it at minibatch boundaries.

A checkpoint that is requested during a minibatch holds the state from the start of that minibatch,
and the number of samples processed since. Restoring it repeats that work, which is deterministic.
"""

from collections.abc import Iterator
from typing import Any, NotRequired, TypedDict

from lab.formats.actor import Actor
from lab.learners.dqn import algorithm
from lab.learners.dqn.collector import CollectorState
from lab.learners.dqn.demo_buffer import DemoBufferState
from lab.learners.dqn.losses import LossSums
from lab.learners.dqn.training_state import TrainingState
from lab.learners.generator import GeneratorLearner, Unit
from lab.learners.interface import Metrics
from lab.learners.method import LearnerContext
from lab.nn import Array
from lab.nn.optimisers.optimiser import OptimiserState
from lab.state import Count, require_valid, restore_array, validate_saved_state

_LOSS_SUM_KEYS = ("samples", "loss", "q_value", "shown", "margin_loss")
"""The stored keys of the fields of LossSums, in order."""


class _UpdateState(TypedDict):
    optimiser: OptimiserState
    target: Array
    counts: tuple[Count, Count]
    """The number of updates, and the number of samples processed in the current minibatch."""
    totals: dict[str, float]
    minibatch_rng: NotRequired[Any]


class _Checkpoint(TypedDict):
    clock: tuple[Count, Count]
    """The numbers of steps and iterations."""
    updater: _UpdateState
    collector: CollectorState
    demos: DemoBufferState


class Dqn(GeneratorLearner):
    def __init__(self, context: LearnerContext) -> None:
        self.state = TrainingState(context)
        self.network = self.state.network

    def train(self) -> Iterator[Unit | Metrics]:
        return algorithm.train(self.state)

    @property
    def finished(self) -> bool:
        return self.state.finished

    def model(self) -> Actor:
        layers = self.network.export_actor_layers()
        return self.state.settings.build_actor(self.state.envs.game, layers)

    def save(self) -> _Checkpoint:
        state = self.state
        return {
            "clock": (state.step_count, state.iteration),
            "updater": {
                "optimiser": state.optimiser.save(),
                "target": state.target_network.parameters,
                "counts": (state.update_count, self.update_sample_count % state.settings.minibatch),
                "totals": dict(zip(_LOSS_SUM_KEYS, state.loss_sums, strict=True)),
                "minibatch_rng": state.minibatch_rng_state,
            },
            "collector": state.collector.save(),
            "demos": state.demo_buffer.save(),
        }

    @validate_saved_state
    def restore(self, saved: _Checkpoint) -> None:
        state, update_state = self.state, saved["updater"]
        state.step_count, state.iteration = saved["clock"]
        state.update_count, sample_count = update_state["counts"]
        state.loss_sums = LossSums(*(update_state["totals"][key] for key in _LOSS_SUM_KEYS))
        state.optimiser.restore(update_state["optimiser"])
        restore_array(state.target_network.parameters, update_state["target"], field="target")
        state.target_network.input_layer.refresh_table()
        state.collector.restore(saved["collector"])
        state.demo_buffer.restore(saved["demos"])

        is_on_schedule = state.step_count <= state.total_steps
        is_on_schedule &= state.count_pending_updates() >= 0
        require_valid(is_on_schedule, "clock", "a position within the schedule", saved["clock"])
        has_transitions = state.replay_buffer.can_sample or not state.step_count
        require_valid(has_transitions, "collector", "a replay buffer with transitions")
        has_demos = state.demo_buffer.replay_buffer.can_sample or state.demo_buffer.pending_count
        require_valid(has_demos or not state.has_demos, "demos", "a buffer with transitions")
        batch_size = state.settings.minibatch
        require_valid(
            sample_count < batch_size, "counts", f"fewer than {batch_size} samples", sample_count
        )
        self.restart_generator()
        if rng_state := update_state.get("minibatch_rng"):
            state.rng.bit_generator.state = rng_state
            self.repeat_update_samples(sample_count)
