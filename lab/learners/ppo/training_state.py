"""What PPO keeps from one iteration to the next, and the bookkeeping around an iteration."""

from collections.abc import Sequence

import numpy as np

from lab.learners.interface import Metrics
from lab.learners.method import LearnerContext
from lab.learners.ppo.config import PpoSettings
from lab.learners.ppo.losses import LossTerms, compute_losses
from lab.learners.ppo.schedule import Schedule, compute_schedule
from lab.learners.ppo.shard import RolloutSummary, Shard, ShardFactory, build_actor_critic
from lab.learners.ppo.statistics import (
    compute_approx_kl,
    compute_explained_variance,
    normalise_entropy,
)
from lab.learners.warm_start import WarmStart

_OUTPUT_GAINS = (0.01, 1.0)
"""The scale of the initial output weights of the actor and of the critic."""


class TrainingState:
    def __init__(self, context: LearnerContext) -> None:
        settings: PpoSettings = context.settings
        self.settings, self.envs = settings, context.rollout
        self.network = build_actor_critic(settings, self.envs.game)
        self.network.initialise_weights(settings.initial_gain, _OUTPUT_GAINS, context.random)
        self.optimiser = settings.build_optimiser(self.network)
        if settings.preconditioner == "soap":
            self.optimiser.enable_soap()
        proximity = settings.compute_proximity(self.network.shape.layout)
        self.optimiser.enable_edges(settings.edge_rate * proximity.T)
        self.warm_start = WarmStart(
            settings, self.network, context.initial_model, bool(context.demos)
        )
        self.exported_network = self.network
        """It holds the moving average of the weights, if `averaging` is set."""
        if settings.averaging:
            self.exported_network = build_actor_critic(settings, self.envs.game)
            self.exported_network.parameters[:] = self.network.parameters

        factory = ShardFactory(
            settings,
            self.network,
            self.warm_start,
            context.policy_loss,
            context.shard_env_factories,
        )
        self.first_shard = Shard(factory, 0, self.envs)
        self.executor = context.make_executor(self.network, factory.load_shard)
        self.executor.shards[0] = self.first_shard
        self.shard_states = [b""] * factory.shard_count
        """The state from which each shard but the first starts its next rollout."""
        self.iteration = self.decisions = 0

    def begin_iteration(self) -> Schedule:
        self.assign_shards()
        shard_count = len(self.shard_states)
        return compute_schedule(
            self.settings, shard_count, self.iteration, self.decisions, self.warm_start
        )

    def assign_shards(self) -> None:
        self.executor.assign_shards(self.iteration, dict(enumerate(self.shard_states)))

    def record_rollouts(self, rollouts: Sequence[RolloutSummary]) -> None:
        """Store each shard's state, and merge its episodes and seen levels into shard 0."""
        for shard_index, rollout in enumerate(rollouts):
            if handover := rollout.handover:
                self.shard_states[shard_index] = handover.state
                self.envs.recent.extend(handover.episodes)
                self.envs.seen_levels.update(handover.seen_levels)

    def count_decisions(self) -> None:
        self.decisions = self.envs.decisions * len(self.shard_states)

    def update_average(self, new_decisions: int) -> None:
        """Move the exported weights toward the current ones, after `new_decisions` decisions.

        average += min(1, new_decisions / (averaging * decisions)) * (weights - average)

        This is polynomial-decay averaging (Shamir and Zhang, 2013).
        """
        average, window = self.exported_network.parameters, self.settings.averaging * self.decisions
        average += new_decisions / max(window, new_decisions) * (self.network.parameters - average)

    def end_iteration(
        self, schedule: Schedule, rollouts: Sequence[RolloutSummary], terms: LossTerms
    ) -> Metrics:
        """Advance the counters and the warm start, and return the iteration's metrics."""
        self.iteration += 1
        self.count_decisions()
        settings, game, episode_metrics = self.settings, self.envs.game, self.envs.recent.metrics()
        self.warm_start.end_iteration(self.iteration, episode_metrics.get("progress"))
        if settings.averaging:
            self.update_average(schedule.step_count * settings.environments)
        losses = compute_losses(terms, settings, schedule, bool(self.first_shard.custom_loss))
        values = np.hstack([rollout.values for rollout in rollouts])
        returns = np.hstack([rollout.returns for rollout in rollouts])
        entropy = float(terms.entropy.mean())
        return {
            "iteration": self.iteration,
            "decisions": self.decisions,
            **episode_metrics,
            "loss": losses.total,
            "policy_loss": losses.policy,
            "value_loss": losses.value,
            "entropy": normalise_entropy(entropy, len(game.actions), settings.get_bounds(game)),
            "approx_kl": compute_approx_kl(terms.log_ratio),
            "clip_fraction": float((np.abs(np.exp(terms.log_ratio) - 1) > settings.clip).mean()),
            "explained_variance": compute_explained_variance(values, returns),
            "learning_rate": schedule.learning_rate,
        }
