"""The matrix product that the layers use."""

import sys
from collections.abc import Callable

import numpy as np

from lab.nn import Array

# Below either threshold, einsum's set-up and the copies cost more than its loop saves.
_MIN_INNER_SIZE, _MIN_MULTIPLICATIONS = 24, 200_000


def matmul_without_blas(left: Array, right: Array, out: Array | None = None) -> Array:
    """Return `left @ right` by einsum, which is up to 3 times faster where numpy has no BLAS.

    The operands are made contiguous, so the order of each sum depends only on their shapes.
    """
    if len(right) < _MIN_INNER_SIZE or left.size * right.shape[1] < _MIN_MULTIPLICATIONS:
        return np.asarray(np.matmul(left, right, out=out))
    rows, columns = np.ascontiguousarray(left), np.ascontiguousarray(right.T)
    return np.asarray(np.einsum("rk,ck->rc", rows, columns, out=out))


matmul: Callable[..., Array] = matmul_without_blas if sys.platform == "emscripten" else np.matmul
