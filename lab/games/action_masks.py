"""Action masks: which discrete actions are legal in a state (Huang and Ontañón, 2022).

A mask travels with its observation, so it reaches every learner and policy that the observation
does. It is a boolean array with one element for each action, and True means legal.
"""

from collections.abc import Sequence
from typing import Final

import numpy as np

from lab.nn import Array

MASKED_LOGIT: Final = -1e30
"""The logit of an illegal action. Unlike -inf, it gives no NaN when multiplied by 0."""


class MaskedObservation(bytes):
    """A compact observation that may have an action mask."""

    action_mask: Array | None = None


def get_action_mask(observation: bytes) -> Array | None:
    return observation.action_mask if isinstance(observation, MaskedObservation) else None


def attach_action_mask(observation: bytes, action_mask: Array | None) -> bytes:
    """Return `observation` with `action_mask`, or unchanged if that is None."""
    if action_mask is None:
        return observation
    if not isinstance(observation, MaskedObservation):
        observation = MaskedObservation(observation)
    observation.action_mask = action_mask
    return observation


def stack_action_masks(observations: Sequence[bytes]) -> Array | None:
    """Return the masks with shape [actions, observations], or None if no observation has one."""
    if set(map(type, observations)) == {bytes}:  # the fast path of the built-in games
        return None
    masks = list(map(get_action_mask, observations))
    first_mask = next((mask for mask in masks if mask is not None), None)
    if first_mask is None:
        return None
    all_legal_mask = np.ones_like(first_mask)
    return np.array([all_legal_mask if mask is None else mask for mask in masks]).T


def mask_logits(logits: Array, action_masks: Array | None) -> Array:
    """Return `logits` with MASKED_LOGIT for each illegal action. Both are [actions, samples]."""
    return logits if action_masks is None else np.where(action_masks, logits, MASKED_LOGIT)


def is_legal_action(observation: bytes, action: int) -> bool:
    action_mask = get_action_mask(observation)
    return action_mask is None or bool(action_mask[action])


def choose_legal_action(action_mask: Array, uniform: float) -> int:
    """Return the legal action at the quantile `uniform`, which is in [0, 1)."""
    legal_actions = action_mask.nonzero()[0]
    return int(legal_actions[int(uniform * len(legal_actions))])
