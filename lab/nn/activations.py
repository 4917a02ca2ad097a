"""Elementwise activation functions. Each derivative takes the input and the output."""

import math
import sys
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from lab.nn import Array

# These are arrays, because a Python scalar operand doubles the cost of a small numpy call.
_ONE, _DROPPED_BITS = np.array(1, np.float32), np.array(12, np.uint32)
_GELU_SCALE, _GELU_CUBIC = math.sqrt(2 / math.pi), 0.044715


class _ActivationFunction(NamedTuple):
    apply: Callable[[Array], Array]
    derivative: Callable[[Array, Array], Array]


def lookup_tanh(x: Array) -> Array:
    """Return tanh(x) from a table indexed by the top 20 bits of each float32.

    The error is about 0.0001, and it is 4 times faster in wasm. Other dtypes use `np.tanh`, so
    evaluation, which is in double precision, never uses the table.
    """
    if x.dtype != np.float32:
        return np.asarray(np.tanh(x))
    return _build_tanh_table().take(
        (x.view(np.uint32) >> _DROPPED_BITS).view(np.int32), mode="clip"
    )


@cache
def _build_tanh_table() -> Array:
    """Return tanh at the midpoint of each range of float32 values that share their top bits."""
    bucket_size = 1 << int(_DROPPED_BITS)
    midpoints = np.arange(2**32 // bucket_size, dtype=np.uint32) * bucket_size + bucket_size // 2
    with np.errstate(invalid="ignore"):
        return np.asarray(np.tanh(midpoints.view(np.float32)))


def _compute_tanh_derivative(_: Array, y: Array) -> Array:
    """Return 1 - y**2, where y = tanh(x)."""
    derivative: Array = np.square(y)
    np.subtract(_ONE, derivative, derivative)
    return derivative


def _apply_relu(x: Array) -> Array:
    """Replace `x` by max(x, 0). With a scalar 0, numpy uses no SIMD and is three times slower."""
    output: Array = np.maximum(x, np.zeros(x.shape[-1], x.dtype), out=x)
    return output


def _compute_gelu_gate(x: Array) -> Array:
    """Return g = tanh(sqrt(2 / pi) * (x + 0.044715 * x**3)), so that GELU(x) = x * (1 + g) / 2."""
    gate: Array = np.tanh(_GELU_SCALE * (x + _GELU_CUBIC * x * x * x))
    return gate


def _compute_gelu_derivative(x: Array, _: Array) -> Array:
    """Return the derivative of GELU's tanh approximation at `x`."""
    gate = _compute_gelu_gate(x)
    inner_derivative = _GELU_SCALE * (1 + 3 * _GELU_CUBIC * x * x)
    derivative: Array = 0.5 * (1 + gate + x * (1 - gate * gate) * inner_derivative)
    return derivative


ACTIVATIONS = {
    "tanh": _ActivationFunction(
        lookup_tanh if sys.platform == "emscripten" else np.tanh, _compute_tanh_derivative
    ),
    "relu": _ActivationFunction(_apply_relu, lambda x, _: x > 0),
    "gelu": _ActivationFunction(
        lambda x: 0.5 * x * (1 + _compute_gelu_gate(x)), _compute_gelu_derivative
    ),
}
