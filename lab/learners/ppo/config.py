"""PPO's settings."""

import math
from dataclasses import dataclass, replace

from lab.envs.vector_env import EpisodeSettings
from lab.games.interface import Game
from lab.layout import Layout
from lab.learners.interface import (
    MAX_ACTIVATIONS,
    OBSERVATION_BUDGET_BYTES,
    BudgetSettings,
    NetworkSettings,
)
from lab.learners.warm_start import WarmStartSettings
from lab.nn.distributions.gaussian import INFINITE_BOUND, Bounds, replace_sentinel_bounds
from lab.nn.network import Architecture
from lab.settings import require_at_most, setting

MAX_BATCH_SIZE = 131_072
MAX_OBSERVATION_VALUES = 25_000_000


@dataclass(frozen=True)
class PpoSettings(BudgetSettings, EpisodeSettings, NetworkSettings, WarmStartSettings):
    """PPO."""

    memory: int = setting(
        0, "The number of recurrent (GRU) units. 0 gives a feed-forward network.", 0, 512
    )
    memory_weight: float = setting(
        0.0,
        "The weight of an auxiliary loss that makes the GRU retain the death count, the time "
        "without progress and the distance to the last death.",
        0,
        100,
    )
    shared_layer: bool = setting(
        False, "The critic reads the actor's first hidden layer, instead of training its own."
    )
    horizon: int = setting(
        32, "The number of decisions per environment in each iteration.", 1, 1024
    )
    epochs: int = setting(2, "The number of training epochs over each iteration's rollout.", 1, 100)
    minibatch: int = setting(342, "The number of samples in each optimiser step.", 1, 65_536)
    shards: int = setting(
        1,
        "The number of equal partitions of the environments and of each minibatch. Each can run "
        "on its own worker.",
        1,
        64,
    )
    learning_rate: float = setting(
        0.014, "The learning rate of the Adam optimiser.", 0, 1, main=True
    )
    preconditioner: str = setting(
        "none",
        "With soap, Adam steps in the eigenbases of each layer's gradients. A large network then "
        "needs far fewer decisions, and several times the learning rate.",
        choices=("none", "soap"),
    )
    edge_rate: float = setting(
        0.0,
        "The learning rate multiplier for the terrain's edges, which are the differences between "
        "horizontally adjacent tiles. 0 trains only the tiles.",
        0,
        100,
    )
    averaging: float = setting(
        0.0,
        "The exported actor is a moving average of the weights, whose time constant is this "
        "fraction of the decisions so far. 0 exports the last weights.",
        0,
        1,
    )
    anneal: bool = setting(True, "Decay the learning rate linearly to 0.")
    gamma: float = setting(0.98, "The discount factor γ of future rewards.", 0, 1, main=True)
    gae_lambda: float = setting(
        0.7, "GAE's λ: 0 gives one-step TD advantages, and 1 gives Monte Carlo advantages.", 0, 1
    )
    clip: float = setting(
        0.35,
        "The clip range: the surrogate loss clips the probability ratio to 1 ± clip.",
        0.001,
        10,
    )
    entropy_weight: float = setting(
        0.02, "The weight of the entropy bonus, which encourages exploration.", 0, 10
    )
    anneal_entropy: bool = setting(False, "Decay the entropy weight linearly to 0.")
    value_weight: float = setting(
        0.5, "The weight of the critic's squared error in the loss.", 0, 100
    )
    max_gradient_norm: float = setting(
        0.5, "The gradient is clipped to this maximum L2 norm.", 0.001, 1000
    )
    target_kl: float = setting(
        0.0,
        "End an iteration's updates when the approximate KL divergence exceeds this. 0 disables "
        "the limit.",
        0,
        10,
    )
    reward_scale: float = setting(
        0.35,
        "The multiplier of the rewards that the learner receives. Metrics are not scaled.",
        0.0001,
        1000,
    )
    normalise_rewards: bool = setting(
        False,
        "Before reward_scale applies, subtract the mean reward if all episodes have the same "
        "length, and divide by the standard deviation of the discounted returns.",
    )
    infinite_bound: float = setting(
        INFINITE_BOUND,
        "A continuous action's bound is treated as infinite if its magnitude is at least this.",
        1,
        1e38,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        shard_count = (
            math.gcd(self.shards, self.environments) if self.shards <= self.minibatch else 1
        )
        object.__setattr__(self, "shards", shard_count)
        batch_size = self.environments * self.horizon
        require_at_most(MAX_BATCH_SIZE, batch_size * self.frames, "environments × horizon × frames")
        require_at_most(
            MAX_ACTIVATIONS, batch_size * self.memory, "environments × horizon × memory"
        )
        activation_count = min(self.minibatch, batch_size) * (sum(self.hidden) + 8 * self.memory)
        require_at_most(MAX_ACTIVATIONS, activation_count, "minibatch × hidden units")

    def get_bounds(self, game: Game) -> Bounds:
        """Return the bounds of each continuous action, or an empty list for discrete actions."""
        return replace_sentinel_bounds(game.bounds, self.infinite_bound)

    def build_architecture(self, layout: Layout) -> Architecture:
        value_count = self.environments * self.horizon * self.frames * len(layout.floats)
        require_at_most(
            MAX_OBSERVATION_VALUES,
            value_count,
            "environments × horizon × frames × observation size",
        )
        batch_size = min(self.minibatch, self.environments * self.horizon)
        require_at_most(
            self.compute_max_batch_size(layout),
            batch_size,
            "For images of this size, minibatch",
            "minibatch",
        )
        return replace(super().build_architecture(layout), memory=self.memory)

    def compute_capped_defaults(self, layout: Layout) -> dict[str, object]:
        step_bytes = 2 * self.environments * self.frames * layout.compact_size
        max_horizon = OBSERVATION_BUDGET_BYTES // step_bytes
        return super().compute_capped_defaults(layout) | {
            "horizon": min(self.horizon, max(max_horizon, 1)),
            "minibatch": min(self.minibatch, self.compute_max_batch_size(layout)),
        }
