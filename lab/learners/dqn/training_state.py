"""The objects, counters and schedules that DQN's loop works on."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from lab.formats.actor import Actor
from lab.learners.dqn.collector import Collector
from lab.learners.dqn.config import DqnSettings
from lab.learners.dqn.demo_buffer import DemoBuffer
from lab.learners.dqn.losses import LossSums
from lab.learners.dqn.network import QNetwork
from lab.learners.dqn.replay_buffer import ReplayBuffer, Transitions
from lab.learners.interface import Metrics
from lab.learners.method import LearnerContext
from lab.nn import Array


class TrainingState:
    """The state of one DQN run. The logits of an initial actor become the first Q-values."""

    def __init__(self, context: LearnerContext) -> None:
        settings: DqnSettings = context.settings
        self.settings, self.envs, self.rng = settings, context.rollout, context.random
        game = self.envs.game
        architecture = settings.build_architecture(game.layout)
        self.network = QNetwork(architecture, len(game.actions), settings)
        self.network.initialise_weights(settings.initial_gain, [0.01], self.rng)
        if isinstance(context.initial_model, Actor):
            self.network.load_actor_layers(context.initial_model.layers)
        self.target_network = QNetwork(architecture, len(game.actions), settings)
        self.target_network.copy_from(self.network)
        self.optimiser = settings.build_optimiser(self.network)
        self.collector = Collector(self.envs, settings)
        self.replay_buffer = self.collector.replay_buffer
        self.demo_buffer = DemoBuffer(game, context.demos, settings)

        self.has_demos = bool(context.demos)
        has_prior = context.demos or context.initial_model
        self._initial_epsilon = settings.epsilon_end if has_prior else settings.epsilon_start
        self.total_steps = math.ceil(settings.decisions / settings.environments)
        self.step_count = self.update_count = self.iteration = 0
        self.loss_sums = LossSums()
        self.minibatch_rng_state: Mapping[str, Any] | None = None
        """The state of `rng` before the current minibatch was sampled, or None between updates."""

    @property
    def finished(self) -> bool:
        return self.step_count == self.total_steps and not self.count_pending_updates()

    @property
    def _fraction_done(self) -> float:
        return self.step_count / max(self.total_steps, 1)

    @property
    def learning_rate(self) -> float:
        return self.settings.learning_rate * (1 - self.settings.anneal * self._fraction_done)

    @property
    def epsilon(self) -> float:
        """The probability of a random action, which falls linearly during `exploration`."""
        final_epsilon = self.settings.epsilon_end
        remaining_fraction = max(1 - self._fraction_done / self.settings.exploration, 0)
        return final_epsilon + remaining_fraction * (self._initial_epsilon - final_epsilon)

    @property
    def _normalising_scale(self) -> float:
        """The factor that gives rewards a root mean square of 1, or 1 if that is undefined."""
        statistics = self.collector.reward_statistics
        return statistics.compute_scale(statistics.root_mean_square) or 1.0

    def count_pending_updates(self) -> int:
        """Return how many updates must run before the next step, to keep the ratio `reuse`."""
        settings = self.settings
        decision_count = max(self.step_count * settings.environments - settings.learning_starts, 0)
        scheduled_count = int(decision_count * settings.reuse / settings.minibatch)
        return self.has_demos * settings.pretraining + scheduled_count - self.update_count

    def split_minibatch(self) -> list[tuple[ReplayBuffer, int]]:
        """Return each buffer that the next minibatch draws from, with its number of samples."""
        batch_size, demo_fraction = (
            self.settings.minibatch,
            self.settings.demo_share if self.step_count else 1,
        )
        demo_count = round(demo_fraction * batch_size) if self.has_demos else 0
        sample_counts = {
            self.demo_buffer.replay_buffer: demo_count,
            self.replay_buffer: batch_size - demo_count,
        }
        return [(buffer, count) for buffer, count in sample_counts.items() if count]

    def get_transitions(self, buffer: ReplayBuffer, indices: Array) -> Transitions:
        """Return the transitions at `indices`, normalised by the current reward statistics."""
        reward_offset = self.collector.reward_statistics.offset * self.settings.reward_scale
        transitions = buffer.get_transitions(indices, reward_offset)
        if self.settings.normalise_rewards:
            transitions.returns[:] *= self._normalising_scale
        return transitions

    def end_iteration(self) -> Metrics:
        """Return the iteration's metrics, and reset the loss statistics."""
        self.iteration += 1
        loss_sums, self.loss_sums = self.loss_sums, LossSums()
        sample_count, noise_scales = loss_sums.sample_count, self.network.noise_scales
        reward_scale = self.settings.reward_scale * self._normalising_scale
        return {
            "iteration": self.iteration,
            "decisions": self.envs.decisions,
            **self.envs.recent.metrics(),
            "td_loss": loss_sums.td_loss / sample_count if sample_count else None,
            "q_value": loss_sums.q_value / sample_count / reward_scale if sample_count else None,
            "margin_loss": loss_sums.margin_loss / loss_sums.demo_count
            if loss_sums.demo_count
            else None,
            "epsilon": self.epsilon,
            "noise": float(np.abs(noise_scales).mean()) if len(noise_scales) else None,
            "learning_rate": self.learning_rate,
        }
