"""A second Adam, which trains the terrain weights as weights on the terrain's vertical edges.

Neighbouring terrain tiles are nearly always equal, so per-tile steps learn slowly where a gap or a
wall begins. The edge feature x[column] - x[column - 1] is linear in the tiles, so a step on its
weight is also a step on two tile weights, and the network needs no further parameters.
"""

import numpy as np

from lab.nn import Array
from lab.nn.optimisers.adam import Adam


class EdgeOptimiser:
    """`weights` and `gradient` are views of the terrain's: [frames, columns, rows, units].

    `rate_scales` multiplies the learning rate of each edge, with shape [columns, rows].
    """

    def __init__(
        self,
        weights: Array,
        gradient: Array,
        betas: tuple[float, float],
        epsilon: float,
        rate_scales: Array,
    ) -> None:
        self._weights, self._gradient = weights, gradient
        self._edge_update, self._edge_gradient = weights.copy(), gradient.copy()
        scales = np.broadcast_to(rate_scales[..., None], weights.shape).astype(weights.dtype)
        self.adam = Adam(self._edge_update.ravel(), betas, epsilon, scales.ravel())

    def compute_gradient(self) -> None:
        """Derive the edges' gradient from the tiles'. The column left of the window counts as 0."""
        self._edge_gradient[:, 0] = self._gradient[:, 0]
        np.subtract(self._gradient[:, 1:], self._gradient[:, :-1], self._edge_gradient[:, 1:])

    def step(self, learning_rate: float, gradient_scale: float) -> None:
        """Update `weights` from the result of `compute_gradient`, times `gradient_scale`."""
        self._edge_gradient *= gradient_scale
        self._edge_update.fill(0)
        self.adam.step(self._edge_gradient.ravel(), learning_rate, 1)
        self._weights += self._edge_update
        self._weights[:, :-1] -= self._edge_update[:, 1:]
