"""PPO's loss and its gradient. For each sample,

    L = -min(ratio * A, clip(ratio, 1 - clip, 1 + clip) * A)
        + value_weight * (V - R)^2
        - entropy_weight * H(policy)
        + kickstart_weight * H(teacher, policy)

where `ratio` is the new probability of the action over the old one, A is the normalised advantage
and R is the return. The first three terms are equation 9 of Schulman et al. (2017), negated. The
last is the cross-entropy of kickstarting (Schmitt et al., 2018). A user's `policy_loss` replaces
the first and third terms. During the critic's warm-up, only the second term is optimised.
`memory_loss` adds an optional auxiliary term.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lab.learners.ppo.config import PpoSettings
from lab.learners.ppo.custom_loss import compute_custom_loss
from lab.learners.ppo.rollout_buffer import Batch
from lab.learners.ppo.schedule import Schedule
from lab.nn import Array
from lab.nn.distributions.categorical import Categorical
from lab.nn.distributions.gaussian import Gaussian
from lab.plugins import Function


class LossTerms(NamedTuple):
    """The inputs of the loss, kept for the metrics. Each array has shape [samples]."""

    advantages: Array
    log_ratio: Array
    entropy: Array
    value_error: Array
    custom_loss_sum: float = 0.0
    teacher_cross_entropy_sum: float = 0.0
    memory_loss_sum: float = 0.0

    @staticmethod
    def concatenate(terms: Sequence[LossTerms]) -> LossTerms:
        if len(terms) == 1:
            return terms[0]
        *arrays, custom_losses, cross_entropies, memory_losses = zip(*terms, strict=True)
        sums = sum(custom_losses), sum(cross_entropies), sum(memory_losses)
        return LossTerms._make([*map(np.concatenate, arrays), *sums])


class Losses(NamedTuple):
    """Means over the samples."""

    total: float
    policy: float
    value: float


def compute_losses(
    terms: LossTerms, settings: PpoSettings, schedule: Schedule, has_custom_loss: bool
) -> Losses:
    """Return the mean of L, which includes exactly the terms that were optimised, and its parts."""
    sample_count, value_loss = len(terms.log_ratio), float(np.square(terms.value_error).mean())
    if has_custom_loss:
        actor_loss = policy_loss = terms.custom_loss_sum / sample_count
    else:
        ratio = np.exp(terms.log_ratio)
        clipped_ratio = ratio.clip(1 - settings.clip, 1 + settings.clip)
        surrogate = np.minimum(ratio * terms.advantages, clipped_ratio * terms.advantages)
        policy_loss = -float(surrogate.mean())
        actor_loss = policy_loss - schedule.entropy_weight * float(terms.entropy.mean())
    actor_loss += schedule.kickstart_weight * terms.teacher_cross_entropy_sum / sample_count
    total_loss = settings.value_weight * value_loss + (0 if schedule.is_critic_only else actor_loss)
    total_loss += terms.memory_loss_sum / sample_count
    return Losses(total_loss, policy_loss, value_loss)


def compute_loss_gradients(
    policy: Categorical | Gaussian,
    values: Array,
    batch: Batch,
    settings: PpoSettings,
    schedule: Schedule,
    custom_loss: Function | None = None,
) -> tuple[LossTerms, Array, Array]:
    """Differentiate the sum of L over `batch` with respect to the network's outputs.

    Args:
        policy: The current action distributions for `batch`.
        values: The critic's current outputs, with shape [samples].
        batch: The samples, with normalised advantages.
        settings: The source of `clip` and `value_weight`.
        schedule: The source of the other weights.
        custom_loss: The user's `policy_loss` hook, if there is one.

    Returns:
        The loss terms, the gradient for the logits with shape [outputs, samples], and the gradient
        for `values`.
    """
    advantages, log_prob = batch.advantages, policy.compute_log_prob(batch.actions)
    log_ratio, value_error = log_prob - batch.old_log_prob, values - batch.returns
    custom_loss_sum = cross_entropy_sum = 0.0

    grad_entropy: Array | float
    if custom_loss:
        custom_loss_sum, grad_log_prob, grad_entropy = compute_custom_loss(
            custom_loss, settings, batch, log_prob, policy.entropy
        )
    else:
        unclipped_surrogate = np.exp(log_ratio) * advantages
        # The surrogate is constant once the ratio has moved by `clip` in the advantage's direction.
        is_within_clip = unclipped_surrogate - advantages <= np.abs(advantages) * settings.clip
        grad_log_prob, grad_entropy = (
            -unclipped_surrogate * is_within_clip,
            -schedule.entropy_weight,
        )
    grad_logits = policy.backward(batch.actions, grad_log_prob, grad_entropy)

    if schedule.is_critic_only:
        grad_logits.fill(0)
    elif (teacher_probs := batch.teacher_probabilities) is not None and isinstance(
        policy, Categorical
    ):
        cross_entropy_sum = -float(policy.compute_log_prob(teacher_probs).sum())
        grad_logits += schedule.kickstart_weight * (policy.probabilities - teacher_probs)

    terms = LossTerms(
        advantages, log_ratio, policy.entropy, value_error, custom_loss_sum, cross_entropy_sum
    )
    return terms, grad_logits, value_error * (2 * settings.value_weight)
