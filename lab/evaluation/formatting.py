"""Formats returns, whose scale and offset depend on the task."""

import math
from collections.abc import Sequence
from typing import Final

_MIN_FIXED_POINT: Final = 1e-4
_MAX_FIXED_POINT: Final = 1e9
_MIN_DIGITS: Final = 3
_MAX_DIGITS: Final = 15


def format_return(
    value: float, interval: Sequence[float] | None = None, min_decimals: int = 2
) -> str:
    """Return `value` as text with at least three significant digits.

    Args:
        value: A return, or a difference of returns.
        interval: A range whose width must be resolved to two digits, so that an offset cannot
            make its ends print alike.
        min_decimals: The minimum number of decimals in fixed-point notation. Scientific notation
            is used for magnitudes below 1e-4 and from 1e9.
    """
    if not value or not math.isfinite(value):
        return f"{value + 0.0:g}"
    exponent, digit_count = _get_exponent(value), _MIN_DIGITS
    if interval and 0 < (width := max(interval) - min(interval)) < math.inf:
        digit_count = min(max(digit_count, exponent - _get_exponent(width) + 2), _MAX_DIGITS)
    if _MIN_FIXED_POINT <= abs(value) < _MAX_FIXED_POINT:
        return f"{value:.{max(digit_count - 1 - exponent, min_decimals)}f}"
    return f"{value:.{digit_count - 1}e}"


def _get_exponent(value: float) -> int:
    return math.floor(math.log10(abs(value)))
