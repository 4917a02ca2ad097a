"""DQN's settings. Their defaults are the `baseline` recipe, with Rainbow's six parts off."""

from dataclasses import dataclass

from lab.envs.vector_env import EpisodeSettings
from lab.errors import LabError
from lab.layout import Layout
from lab.learners.interface import OBSERVATION_BUDGET_BYTES, BudgetSettings, NetworkSettings
from lab.nn.architecture import Architecture
from lab.settings import Settings, require_at_most, setting

_MIN_STEPS_IN_REPLAY = 8


@dataclass(frozen=True)
class RainbowSettings(Settings):
    """Rainbow."""

    double: bool = setting(
        False,
        "Use double Q-learning: the online network selects the next action, and the target "
        "network evaluates it.",
    )
    duelling: bool = setting(
        False, "Use a duelling head, with separate state value and action advantage streams."
    )
    prioritised: float = setting(
        0.0,
        "The exponent α of prioritised replay, applied to the TD error. 0 samples uniformly.",
        0,
        1,
    )
    importance: float = setting(
        0.4,
        "The exponent β of the importance weights that correct the bias of prioritised replay.",
        0,
        1,
    )
    n_step: int = setting(1, "The number of rewards in each TD target before it bootstraps.", 1, 50)
    noisy: float = setting(
        0.0,
        "The initial scale of learnt weight noise in each layer after the first. 0 disables it.",
        0,
        10,
    )
    quantiles: int = setting(
        1, "The number of quantiles of the return to learn. 1 learns its mean.", 1, 64
    )


@dataclass(frozen=True)
class DemoSettings(Settings):
    """Learning from demos."""

    pretraining: int = setting(
        1000,
        "The number of updates on the demos before the first environment step. With an initial "
        "model, the default is 0.",
        0,
        10**6,
    )
    demo_share: float = setting(
        0.15, "The fraction of each minibatch that is sampled from demos after pretraining.", 0, 0.9
    )
    margin: float = setting(
        1.0, "The margin by which a demo action's Q-value should exceed all others.", 0, 100
    )
    margin_weight: float = setting(
        1.0, "The weight of the large margin loss on demo samples.", 0, 100
    )


@dataclass(frozen=True)
class DqnSettings(BudgetSettings, EpisodeSettings, NetworkSettings, RainbowSettings, DemoSettings):
    """DQN."""

    horizon: int = setting(
        64, "The number of decisions per environment in each iteration.", 1, 10**5
    )
    replay: int = setting(200_000, "The capacity of the replay buffer, in decisions.", 8, 10**6)
    learning_starts: int = setting(
        4096, "The number of decisions to collect before the first update.", 0, 10**9
    )
    reuse: float = setting(
        4.0, "The replay ratio: the number of update samples per decision.", 0.01, 1024
    )
    minibatch: int = setting(512, "The number of samples in each optimiser step.", 1, 8192)
    target_every: int = setting(
        16, "The number of updates between copies to the target network.", 1, 10**6
    )
    learning_rate: float = setting(
        7e-3, "The learning rate of the Adam optimiser.", 0, 1, main=True
    )
    anneal: bool = setting(True, "Decay the learning rate linearly to 0.")
    gamma: float = setting(0.97, "The discount factor γ of future rewards.", 0, 1, main=True)
    reward_scale: float = setting(
        0.5,
        "The multiplier of the rewards that the learner receives. Metrics are not scaled.",
        0.0001,
        1000,
    )
    normalise_rewards: bool = setting(
        False,
        "Before reward_scale applies, subtract the mean reward if all episodes have the same "
        "length, and divide by the root mean square of the result.",
    )
    huber: float = setting(
        1.0, "The TD error at which the Huber loss changes from quadratic to linear.", 0.001, 1000
    )
    max_gradient_norm: float = setting(
        10.0, "The gradient is clipped to this maximum L2 norm.", 0.001, 1000
    )
    epsilon_start: float = setting(
        1.0,
        "The initial probability ε of a random action. A run with demos or an initial model "
        "starts at epsilon_end.",
        0,
        1,
    )
    epsilon_end: float = setting(0.02, "The final probability ε of a random action.", 0, 1)
    exploration: float = setting(
        0.05, "The fraction of the run over which ε decays linearly to epsilon_end.", 0.0001, 1
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.replay < _MIN_STEPS_IN_REPLAY * self.environments:
            raise LabError(
                f"replay must be at least {_MIN_STEPS_IN_REPLAY} × environments.", "replay"
            )

    def build_architecture(self, layout: Layout) -> Architecture:
        max_batch_size = self.compute_max_batch_size(layout)
        require_at_most(
            max_batch_size, self.minibatch, "For images of this size, minibatch", "minibatch"
        )
        return super().build_architecture(layout)

    def compute_capped_defaults(self, layout: Layout) -> dict[str, object]:
        max_capacity = max(
            OBSERVATION_BUDGET_BYTES // layout.compact_size,
            _MIN_STEPS_IN_REPLAY * self.environments,
        )
        return super().compute_capped_defaults(layout) | {"replay": min(self.replay, max_capacity)}

    @property
    def replay_capacity(self) -> int:
        """The buffer size. A truncation adds an entry, so a run needs up to two per decision."""
        return min(self.replay, 2 * self.decisions + 4 * self.environments)
