"""DQN's losses. Each function returns one loss per sample, and the gradient of their sum."""

from operator import add
from typing import NamedTuple

import numpy as np

from lab.nn import Array


class LossSums(NamedTuple):
    """Statistics that are summed over samples. Only demo samples have a margin loss."""

    sample_count: float = 0
    td_loss: float = 0
    q_value: float = 0
    demo_count: float = 0
    margin_loss: float = 0

    def add(self, other: LossSums) -> LossSums:
        return LossSums(*map(add, self, other, strict=True))


def compute_quantile_huber_loss(
    predicted: Array, targets: Array, kappa: float
) -> tuple[Array, Array]:
    """Return the quantile regression loss (Dabney et al., 2018) and its gradient for `predicted`.

        loss = mean over i, j of 2 * |tau[i] - (u < 0)| * huber(u, kappa)
        u = targets[j] - predicted[i]

    tau[i] is the midpoint of quantile i. The factor 2 makes one quantile give the plain Huber loss.
    The inputs and the gradient have shape [quantiles, samples], and the loss has shape [samples].
    """
    quantile_count = len(predicted)
    errors = predicted[:, None] - targets
    slopes = np.minimum(np.maximum(errors, -kappa), kappa)
    errors -= 0.5 * slopes
    if quantile_count > 1:
        # The weight 2 * |tau - (u < 0)| equals 1 + sign(error) * (1 - 2 * tau).
        asymmetries = (
            np.arange(quantile_count - 1, -quantile_count, -2, dtype=slopes.dtype) / quantile_count
        )
        slopes += asymmetries[:, None, None] * np.abs(slopes)
    losses = np.einsum("pts,pts->s", slopes, errors) / quantile_count**2
    return losses, np.einsum("pts->ps", slopes) / quantile_count**2


def compute_large_margin_loss(
    q_values: Array, demo_actions: Array, margin: float
) -> tuple[Array, Array]:
    """Return the large margin loss (Hester et al., 2018) and its gradient for `q_values`.

        loss = max over a of (Q(s, a) + margin * (a != demo_action)) - Q(s, demo_action)

    `q_values` has shape [actions, samples]. `demo_actions` and the loss have shape [samples].
    """
    sample_indices = np.arange(len(demo_actions))
    margin_q_values = q_values + margin
    margin_q_values[demo_actions, sample_indices] = q_values[demo_actions, sample_indices]
    best_actions = margin_q_values.argmax(0)
    gradient = np.zeros_like(q_values)
    gradient[best_actions, sample_indices] = 1
    gradient[demo_actions, sample_indices] -= 1
    return margin_q_values[best_actions, sample_indices] - q_values[
        demo_actions, sample_indices
    ], gradient
