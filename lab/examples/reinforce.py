"""REINFORCE (Williams, 1992). Train it with --epochs 1 --gae-lambda 1."""

from typing import Any

from lab.learners.ppo.custom_loss import LossBatch


def policy_loss(batch: LossBatch) -> Any:
    """Return -log π(a|s) G for each sample, [batch], where G is the discounted return."""
    return -batch.log_prob * batch.returns
