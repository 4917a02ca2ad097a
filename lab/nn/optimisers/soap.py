"""SOAP (Vyas et al., 2024): Adam, in the eigenbases of each weight matrix's recent gradients.

Neighbouring tiles are highly correlated, so a few directions hold most of a gradient. Adam alone
scales each weight separately, so it learns the other directions slowly.
"""

from collections.abc import Sequence
from typing import Final

import numpy as np

from lab.nn import Array
from lab.nn.matmul import matmul

WEIGHT_DECAY: Final = 0.05
"""The decay per unit of learning rate. It stops steps along noise directions from accumulating."""
_MAX_PRECONDITIONED_SIZE: Final = 1024
"""A longer axis keeps the standard basis, because its eigenvectors would cost too much."""
_COVARIANCE_DECAY: Final = 0.98
_WARM_UP_STEPS, _BASIS_UPDATE_INTERVAL = 20, 40


class Soap:
    """The preconditioner of one weight matrix. Its arguments are views of Adam's flat arrays."""

    def __init__(
        self, weights: Array, gradient: Array, first_moment: Array, second_moment: Array
    ) -> None:
        self._weights, self._gradient = weights, gradient
        self._first_moment, self._second_moment = first_moment, second_moment
        self._factors = {
            axis: np.array([np.zeros((size, size)), np.eye(size)], gradient.dtype)
            for axis, size in enumerate(gradient.shape)
            if size <= _MAX_PRECONDITIONED_SIZE
        }
        """For each axis, the gradients' covariance along it and then its eigenvectors."""
        self._step_count, self._has_zero_gradient = np.zeros(1, np.intp), False

    @property
    def state(self) -> list[Array]:
        return [self._step_count, *self._factors.values()]

    def rotate_gradient(self) -> None:
        """Update the covariances and eigenbases, and replace the gradient G by Q_0^T G Q_1."""
        gradient, self._has_zero_gradient = self._gradient, not self._gradient.any()
        if self._has_zero_gradient:  # This is true of an actor during the critic's warm-up.
            return
        self._step_count += 1
        step_count = self._step_count.item()
        for axis, (covariance, basis) in self._factors.items():
            if step_count % 2 or step_count < _WARM_UP_STEPS:
                covariance *= _COVARIANCE_DECAY
                vectors = gradient.T if axis else gradient
                covariance += matmul(vectors, vectors.T)
            is_warm_up_update = step_count < _WARM_UP_STEPS and step_count & (step_count - 1) == 0
            if is_warm_up_update or step_count % _BASIS_UPDATE_INTERVAL == 0:
                new_basis = np.linalg.eigh(covariance)[1]
                rotation = matmul(basis.T, new_basis)
                self._first_moment[:] = _project_axis(axis, self._first_moment, rotation)
                self._second_moment[:] = _project_axis(
                    axis, self._second_moment, np.square(rotation)
                )
                basis[:] = new_basis
        for axis, (_, basis) in self._factors.items():
            gradient = _project_axis(axis, gradient, basis)
        self._gradient[:] = gradient

    def rotate_update_back(self, learning_rate: float) -> None:
        """Rotate Adam's update, which is in the gradient array, back and add the weight decay."""
        if self._has_zero_gradient:
            self._gradient.fill(0)
            return
        update = self._gradient
        for axis, (_, basis) in self._factors.items():
            update = _project_axis(axis, update, basis.T)
        update *= min(self._step_count.item() / _WARM_UP_STEPS, 1)
        np.add(update, self._weights * (learning_rate * WEIGHT_DECAY), self._gradient)


def _project_axis(axis: int, matrix: Array, basis: Array) -> Array:
    """Return `matrix` with `axis` expressed in the columns of `basis`."""
    return matmul(matrix, basis) if axis else matmul(basis.T, matrix)


def estimate_state_bytes(matrices: Sequence[Array]) -> int:
    """Return the size of the float32 covariances and eigenbases for `matrices`."""
    return sum(
        8 * axis_size**2
        for matrix in matrices
        for axis_size in matrix.shape
        if axis_size <= _MAX_PRECONDITIONED_SIZE
    )
