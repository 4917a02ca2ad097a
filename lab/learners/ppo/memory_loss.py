"""An auxiliary loss that makes a GRU retain facts of the episode that no observation shows.

The reward of remembering a death arrives hundreds of decisions later, beyond the sequences that the
GRU is trained through. This loss has a gradient at every decision. For each sample,

    L = memory_weight * sum_k (h[k] - scale * (2 * target[k] - 1))^2

where h is the last units of the GRU's state, which start with the longest time scales. It needs no
further weights, so the actor file is unchanged.
"""

from collections.abc import Sequence
from typing import Final

import numpy as np

from lab.nn import Array
from lab.nn.gru import Gru

_TARGET_SCALE: Final = 0.8
"""A GRU's state reaches ±1 only when its candidate saturates."""


def apply_memory_loss(layers: Sequence[Gru], targets: Array, memory_weight: float) -> float:
    """Set each layer's `grad_auxiliary` after a forward pass, and return the sum of L.

    `targets` is in [0, 1], with shape [targets, samples].
    """
    loss_sum = 0.0
    for layer in layers:
        error = layer.outputs[-len(targets) :] - _TARGET_SCALE * (2 * targets - 1)
        layer.grad_auxiliary = 2 * memory_weight * error
        loss_sum += memory_weight * float(np.square(error).sum())
    return loss_sum
