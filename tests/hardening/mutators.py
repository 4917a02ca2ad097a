"""Mutators that corrupt files and values for fuzz tests."""

import copy

import numpy as np

from lab.errors import LabError

_INVALID_VALUES = [
    None,
    "x",
    "gym:os:system",
    -7,
    10**10,
    10**400,
    0.5,
    float("nan"),
    [],
    [[]],
    {},
    True,
]


def mutate_bytes(file_bytes, rng):
    """Truncate `file_bytes`, or overwrite or repeat a span, with a bias towards the start."""
    start = int(len(file_bytes) * rng.random() ** 3)
    stop = start + rng.choice([1, 1, 2, 40])
    chunk = rng.choice([rng.randbytes(1), b"9" * 30, b"[" * 3000, b"\n", b"-1", b"\0", b""])
    return rng.choice(
        [
            file_bytes[:start],
            file_bytes[:stop] + file_bytes[start:],
            *[file_bytes[:start] + chunk + file_bytes[stop:]] * 3,
        ]
    )


def mutate_value(value, rng):
    """Return a copy of the nested `value` with one element deleted or replaced."""
    if isinstance(value, dict | list) and value and rng.random() < 0.9:
        key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        mutated_value = copy.copy(value)
        mutated_value[key] = mutate_value(value[key], rng)
        if rng.random() < 0.03:
            del mutated_value[key]
        return mutated_value
    if isinstance(value, np.ndarray) and rng.random() < 0.8:
        filled_array = np.full_like(value, np.nan if value.dtype.kind == "f" else 100)
        return rng.choice([filled_array, value.ravel()[:1], value.astype("i4", casting="unsafe")])
    if isinstance(value, bytes) and rng.random() < 0.8:
        return mutate_bytes(value, rng)
    return rng.choice(_INVALID_VALUES)


def is_rejected(read, *arguments):
    """Return whether `read(*arguments)` raises LabError. Any other exception propagates."""
    try:
        read(*arguments)
    except LabError:
        return True
    return False
