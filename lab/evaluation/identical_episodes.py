"""Recognises identical episodes of a task that ignores its seed, so that each runs only once.

Equal results on a few seeds prove nothing, as a task may be stochastic only rarely. A deterministic
policy's episode is therefore reused only if the environment's state after the reset is the same,
and if none of its steps called anything that could be nondeterministic.
"""

import hashlib
import io
import pickle
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum
from functools import partial
from pathlib import Path
from random import Random
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, Final

import numpy as np

from lab.global_rng import GlobalRngScope

_PURE_PACKAGES: Final = frozenset(
    ("builtins", "numpy", "math", "cmath", "operator", "itertools", "functools", "collections")
) | {"struct", "bisect", "heapq", "array", "abc", "warnings", "enum"}
"""The packages whose native code is deterministic, apart from `numpy.random`."""
_LAB_DIRECTORY: Final = str(Path(__file__).parent.parent / "_")[:-1]
_TOOL_ID: Final = 4


def _is_pure_module(name: str) -> bool:
    return name.partition(".")[0].lstrip("_") in _PURE_PACKAGES and "random" not in name


def _is_transparent(function: Any) -> bool:
    """Return whether `function` is deterministic, or is Python code whose calls are monitored."""
    while isinstance(function, MethodType | partial):
        function = function.func if isinstance(function, partial) else function.__func__
    function = getattr(function, "__wrapped__", function)
    if isinstance(function, FunctionType) or isinstance(type(function).__call__, FunctionType):
        return True
    if isinstance(function, type):
        return "random" not in function.__module__
    owner = getattr(function, "__self__", None)
    if isinstance(owner, ModuleType):
        return _is_pure_module(owner.__name__) or function.__name__ == "sleep"
    owner_type = getattr(function, "__objclass__", type(owner))
    return _is_pure_module(getattr(function, "__module__", None) or owner_type.__module__)


class RandomnessMonitor:
    """Sets `is_triggered` when this thread calls a generator, a clock or unknown native code."""

    is_triggered = False

    @contextmanager
    def activate(self) -> Iterator[None]:
        monitoring, self._thread_id = sys.monitoring, threading.get_ident()
        monitoring.use_tool_id(_TOOL_ID, __name__)
        try:
            monitoring.register_callback(_TOOL_ID, monitoring.events.CALL, self._on_call)
            monitoring.set_events(_TOOL_ID, monitoring.events.CALL)
            yield
        finally:
            monitoring.free_tool_id(_TOOL_ID)

    @staticmethod
    def is_available() -> bool:
        return sys.monitoring.get_tool(_TOOL_ID) is None

    def _on_call(self, code: CodeType, offset: int, function: Any, argument: Any) -> object:
        if code.co_filename.startswith(_LAB_DIRECTORY) or _is_categorical_sample(code):
            return sys.monitoring.DISABLE
        if threading.get_ident() == self._thread_id:
            if isinstance(function, FunctionType):
                # Gymnasium's tabular tasks draw a number even for a certain transition.
                if _is_categorical_sample(function.__code__):
                    self.is_triggered |= not (isinstance(argument, list) and 1 in argument)
            elif not _is_transparent(function):
                self.is_triggered = True
        return None


def _is_categorical_sample(code: CodeType) -> bool:
    return code.co_name == "categorical_sample" and "toy_text" in code.co_filename


class _StatePickler(pickle.Pickler):
    """Serialises an object graph for hashing only. It omits generators, whose use is monitored."""

    def reducer_override(self, value: Any) -> Any:
        value_type = type(value)
        if value is tuple:
            return NotImplemented
        if isinstance(value, type | ModuleType | Enum):
            return tuple, ([id(value)],)
        if isinstance(value, np.random.Generator | np.random.RandomState | Random | GlobalRngScope):
            return tuple, ()
        if isinstance(value, FunctionType):
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            return tuple, ([id(value.__code__), value.__defaults__],), cells
        if _is_pure_module(value_type.__module__):
            return NotImplemented
        if any(
            getattr(value_type, name) is not getattr(object, name)
            for name in ("__reduce__", "__getstate__")
        ):
            raise pickle.PicklingError(f"{value_type} may omit a part of its state.")
        _, arguments, state, *items = value.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
        if isinstance(state, dict):  # Gymnasium stores the seed beside the generator.
            state = {name: item for name, item in state.items() if name != "_np_random_seed"}
        return tuple, (), (arguments, state, [list(iterator or ()) for iterator in items])


def hash_environment_state(environment: Any, observation: bytes) -> bytes | None:
    """Return a hash of `environment` and its `observation`, or None if its state is opaque."""
    buffer = io.BytesIO()
    try:
        _StatePickler(buffer).dump(getattr(environment, "gym_env", environment))
    except Exception:  # A user's object can raise anything from its `__reduce__`.
        return None
    return hashlib.sha256(observation + buffer.getvalue()).digest()
