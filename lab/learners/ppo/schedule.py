"""The sizes and coefficients of one PPO iteration."""

import math
from typing import Final, NamedTuple

from lab.learners.ppo.config import PpoSettings
from lab.learners.warm_start import WarmStart
from lab.nn.minibatches import round_to_sequences

_MAX_SEQUENCE_LENGTH: Final = 64
"""The number of samples that one animation frame may process."""


class Schedule(NamedTuple):
    """All counts are for one shard."""

    iteration: int
    step_count: int
    """The length of the rollout. It is shorter than the horizon in a run's last iteration."""
    sample_count: int
    sequence_length: int
    """The number of steps that a recurrent network is trained through. It is 1 without a GRU."""
    minibatch_size: int
    block_size: int
    learning_rate: float
    entropy_weight: float
    kickstart_weight: float
    is_critic_only: bool


def compute_schedule(
    settings: PpoSettings, shard_count: int, iteration: int, decisions: int, warm_start: WarmStart
) -> Schedule:
    """Return the schedule of the iteration that starts after `decisions` decisions in total."""
    remaining_steps = math.ceil((settings.decisions - decisions) / settings.environments)
    step_count = min(settings.horizon, remaining_steps)
    max_length = _MAX_SEQUENCE_LENGTH if settings.memory else 1
    sequence_length = max(size for size in range(1, max_length + 1) if step_count % size == 0)
    minibatch_size = math.ceil(settings.minibatch / shard_count)
    remaining_fraction = 1 - decisions / settings.decisions
    learning_rate = settings.learning_rate * (remaining_fraction if settings.anneal else 1)
    entropy_scale = remaining_fraction if settings.anneal_entropy else 1
    return Schedule(
        iteration=iteration,
        step_count=step_count,
        sample_count=step_count * settings.environments // shard_count,
        sequence_length=sequence_length,
        minibatch_size=round_to_sequences(minibatch_size, sequence_length),
        block_size=round_to_sequences(settings.block or minibatch_size, sequence_length),
        learning_rate=learning_rate * warm_start.get_learning_rate_scale(iteration),
        entropy_weight=settings.entropy_weight * entropy_scale,
        kickstart_weight=warm_start.get_kickstart_weight(iteration, decisions),
        is_critic_only=warm_start.is_critic_only(iteration),
    )
