"""Advantage actor-critic (Mnih et al., 2016). Train it with --epochs 1."""

from typing import Any

from lab.learners.ppo.custom_loss import LossBatch


def policy_loss(batch: LossBatch) -> Any:
    """Return -log π(a|s) A - entropy_weight H for each sample, [batch]."""
    return -batch.log_prob * batch.advantages - batch.settings.entropy_weight * batch.entropy
