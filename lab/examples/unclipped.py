"""PPO's surrogate objective without clipping."""

from typing import Any

from lab.learners.ppo.custom_loss import LossBatch


def policy_loss(batch: LossBatch) -> Any:
    """Return -ratio A - entropy_weight H for each sample, [batch]."""
    return -batch.ratio * batch.advantages - batch.settings.entropy_weight * batch.entropy
