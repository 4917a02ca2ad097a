"""Serialises a task's spaces for a model file, so that the model runs without the task's code."""

import json
import math
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from lab.errors import LabError
from lab.games.spaces import MAX_IMAGE_SIZE, Space

_MAX_TEXT_LENGTH = 100_000


class SpacesOnlyEnv(gymnasium.Env[Any, Any]):
    """An environment that has only the spaces serialised in `text`, and cannot be stepped."""

    def __init__(self, text: str, source_name: str) -> None:
        try:
            if len(text) > _MAX_TEXT_LENGTH:
                raise ValueError
            self._remaining_capacity = 2 * MAX_IMAGE_SIZE
            self.observation_space, self.action_space = map(self._parse_space, json.loads(text))
        except ValueError, TypeError, AssertionError, OverflowError, RecursionError:
            raise LabError(f"{source_name}'s record of its task's spaces is damaged.") from None

    def _parse_space(self, stored_space: Any) -> Space:
        match stored_space:
            case ["Dict", list(entries)]:
                return spaces.Dict([(key, self._parse_space(child)) for key, child in entries])
            case ["Tuple", list(entries)]:
                return spaces.Tuple(map(self._parse_space, entries))
            case ["Discrete", value_count, start]:
                return spaces.Discrete(value_count, start=start)
            case ["MultiDiscrete", value_counts, start]:
                return spaces.MultiDiscrete(value_counts, start=start)
            case ["MultiBinary", shape]:
                return spaces.MultiBinary(self._validate_shape(shape))
            case ["Box", shape, str(dtype_name), low, high] if (
                dtype := np.dtype(dtype_name)
            ).kind in "buif":
                shape = self._validate_shape(shape)
                low, high = (np.resize(np.array(bound, dtype), shape) for bound in (low, high))
                return spaces.Box(low, high, dtype=dtype.type)
            case ["Text"]:
                return spaces.Text(1)
        raise ValueError(stored_space)

    def _validate_shape(self, shape: list[int]) -> tuple[int, ...]:
        self._remaining_capacity -= math.prod(map(abs, shape))
        if self._remaining_capacity < 0:
            raise ValueError(shape)
        return tuple(shape)


def serialise_spaces(environment: gymnasium.Env[Any, Any]) -> str:
    """Return both spaces as JSON, or "" if they are too large or have keys that JSON lacks."""
    serialised_spaces = (
        _serialise_space(environment.observation_space),
        _serialise_space(environment.action_space, with_bounds=True),
    )
    try:
        text = json.dumps(serialised_spaces, separators=(",", ":"))
    except TypeError:
        return ""
    return text if len(text) <= _MAX_TEXT_LENGTH else ""


def _serialise_space(space: Space, with_bounds: bool = False) -> list[Any]:
    if isinstance(space, spaces.Dict):
        return ["Dict", [[key, _serialise_space(child)] for key, child in space.spaces.items()]]
    if isinstance(space, spaces.Tuple):
        return ["Tuple", [_serialise_space(child) for child in space.spaces]]
    if isinstance(space, spaces.Discrete):
        return ["Discrete", int(space.n), int(space.start)]
    if isinstance(space, spaces.MultiDiscrete):
        return ["MultiDiscrete", space.nvec.tolist(), space.start.tolist()]
    if isinstance(space, spaces.MultiBinary):
        return ["MultiBinary", space.shape]
    if isinstance(space, spaces.Box):
        bounds = (
            (space.low.ravel().tolist(), space.high.ravel().tolist()) if with_bounds else (0, 1)
        )
        return ["Box", space.shape, str(space.dtype), *bounds]
    return ["Text"]
