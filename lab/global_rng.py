"""Private copies of the process-wide generators, `numpy.random` and `random`, for user code."""

import _random
import ctypes
import pickle
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

INITIAL_SEED = 0
"""Seeds the code that runs before any episode: a plugin's import, an environment's constructor."""


def _get_state_view(rng: random.Random) -> memoryview:
    """Return a writable view of the Mersenne Twister state of `rng`, valid while `rng` is alive.

    In CPython, that state is all that follows the object header, and it contains no pointers.
    Copying it is about 30 times faster than `getstate` and `setstate`, which convert 625 integers.
    """
    state_type = ctypes.c_char * (_random.Random.__basicsize__ - object.__basicsize__)
    return memoryview(state_type.from_address(id(rng) + object.__basicsize__)).cast("B")


# The functions of `random` are bound to this instance, so its state is swapped in place.
_PYTHON_RNG: Any = random.seed.__self__  # type: ignore[attr-defined]
_PYTHON_STATE = _get_state_view(_PYTHON_RNG)


class GlobalRngScope:
    """A reusable context manager, within which the global generators continue a private stream."""

    def __init__(self) -> None:
        python_rng = random.Random(INITIAL_SEED)
        self._python_state = _get_state_view(python_rng).tobytes()
        self._gauss_next: float | None = None
        self._bit_generator: Any = np.random.MT19937(INITIAL_SEED)

    def _swap_generators(self, *_: object) -> None:
        bit_generator, python_state = np.random.get_bit_generator(), _PYTHON_STATE.tobytes()
        np.random.set_bit_generator(self._bit_generator)
        _PYTHON_STATE[:] = self._python_state
        self._bit_generator, self._python_state = bit_generator, python_state
        self._gauss_next, _PYTHON_RNG.gauss_next = _PYTHON_RNG.gauss_next, self._gauss_next

    __enter__ = __exit__ = _swap_generators


def seed_global_rng(seed: int) -> None:
    """Seed `numpy.random` and `random`."""
    np.random.seed(seed % 2**32)
    random.seed(seed)


@contextmanager
def seed_import() -> Iterator[None]:
    """Seed the global generators, so that a module draws the same constants in every process.

    The caller's state is restored unless the module used or seeded a generator, in which case its
    functions continue that stream.
    """
    numpy_state, python_state = np.random.get_state(legacy=False), random.getstate()
    seed_global_rng(INITIAL_SEED)
    seeded_state = _snapshot_generators()
    try:
        yield
    finally:
        if _snapshot_generators() == seeded_state:
            np.random.set_state(numpy_state)
            random.setstate(python_state)


def _snapshot_generators() -> tuple[object, ...]:
    return pickle.dumps(np.random.get_state(legacy=False)), random.getstate()
