"""Converts between Gymnasium spaces and the lab's observations and actions."""

import math
import struct
from collections.abc import Callable, Iterator
from copy import copy
from functools import reduce
from itertools import product
from typing import Any, Final, NamedTuple

import numpy as np
from gymnasium import spaces

from lab.errors import LabError
from lab.games.interface import Action
from lab.layout import ImageShape, Layout, infer_image_shape
from lab.nn import Array

MAX_ACTIONS: Final = 256
MAX_OBSERVATION_SIZE: Final = 10_000
MAX_IMAGE_SIZE: Final = 256 * 256 * 4
_PACKED_ONE: Final = struct.pack("<f", 1)
_SUPPORTED_SPACES: Final = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)

Space = spaces.Space[Any]


class _LeafSpace(NamedTuple):
    path: tuple[Any, ...]
    """The keys and indices that locate this leaf in a nested observation."""
    space: Any

    @property
    def name(self) -> str:
        return ".".join(map(str, self.path)) or "observation"


class ObservationCodec:
    """Encodes observations of `space` in compact form.

    The dense view equals `gymnasium.spaces.flatten` of the observation without its text leaves. The
    largest uint8 image is stored as bytes, and all other leaves as float features.
    """

    def __init__(self, task_name: str, space: Space) -> None:
        self.space = space
        self._task_name = task_name
        all_leaves = list(_iterate_leaves(space, ()))
        self.ignored_names = [leaf.name for leaf in all_leaves if is_text(leaf.space)]
        leaves = [leaf for leaf in all_leaves if not is_text(leaf.space)]
        for leaf in leaves or all_leaves:
            if not isinstance(leaf.space, _SUPPORTED_SPACES):
                raise LabError(
                    f"{task_name} has {type(leaf.space).__name__} observations; expected Box, "
                    "Discrete, MultiDiscrete, MultiBinary, Tuple or Dict."
                )
        image_leaves = [leaf for leaf in leaves if get_image_shape(leaf.space)]
        self._image_leaf = max(
            image_leaves, key=lambda leaf: math.prod(leaf.space.shape), default=None
        )
        self._feature_leaves = [
            (leaf, spaces.flatdim(leaf.space)) for leaf in leaves if leaf is not self._image_leaf
        ]
        image_shape = self._image_leaf and get_image_shape(self._image_leaf.space)
        feature_count = sum(size for _, size in self._feature_leaves)
        if not (feature_count or image_shape) or feature_count > MAX_OBSERVATION_SIZE:
            raise LabError(
                f"{task_name}'s observation has {feature_count:,} values; expected 1 to "
                f"{MAX_OBSERVATION_SIZE:,}, not counting a uint8 image."
            )
        if image_shape and image_shape.size > MAX_IMAGE_SIZE:
            raise LabError(
                f"{task_name}'s image has {image_shape.size:,} bytes; the limit is "
                f"{MAX_IMAGE_SIZE:,}. Wrap it in gymnasium.wrappers.ResizeObservation."
            )
        features = [(leaf, index) for leaf, size in self._feature_leaves for index in range(size)]
        image_index = leaves.index(self._image_leaf) if self._image_leaf else 0
        self.layout = Layout(
            floats=tuple(f"{leaf.name} {index}" for leaf, index in features),
            binary_indices=frozenset(
                offset
                for offset, (leaf, _) in enumerate(features)
                if not isinstance(leaf.space, spaces.Box)
            ),
            image=image_shape,
            image_offset=sum(size for _, size in self._feature_leaves[:image_index]),
        )

    def encode(self, observation: Any) -> bytes:
        """Return `observation` in compact form. Raise LabError if it does not match the space."""
        try:
            image_leaf = self._image_leaf
            encoded_leaves = [self._encode_image(image_leaf, observation)] if image_leaf else []
            for leaf, size in self._feature_leaves:
                encoded_leaves.append(self._encode_features(leaf, size, observation))
        except TypeError, ValueError, LookupError:
            raise LabError(
                f"{self._task_name} returned the observation {observation!r:.60}, which does not "
                "match its observation_space."
            ) from None
        return b"".join(encoded_leaves)

    def decode(self, dense: Array) -> Any:
        """Return the observation whose dense view is `dense`. Each text leaf is an empty string."""
        offset = 0

        def decode_leaf(space: Space) -> Any:
            nonlocal offset
            if is_text(space):
                return ""
            start, offset = offset, offset + spaces.flatdim(space)
            return spaces.unflatten(space, dense[start:offset])

        return map_leaves(decode_leaf, self.space)

    def _encode_image(self, leaf: _LeafSpace, observation: Any) -> bytes:
        image = self._validate_size(leaf, np.asarray(_get_by_path(leaf.path, observation)))
        if image.dtype.kind == "b" or image.dtype == np.uint8:
            return image.tobytes()
        if not ((image >= 0) & (image <= 255) & (image % 1 == 0)).all():
            raise LabError(f"{self._task_name}'s image contains values that are not uint8.")
        return image.astype(np.uint8).tobytes()

    def _encode_features(self, leaf: _LeafSpace, size: int, observation: Any) -> bytes:
        space, value = leaf.space, _get_by_path(leaf.path, observation)
        if isinstance(space, spaces.Discrete):
            return self._encode_one_hot(leaf, np.asarray(value).item() - int(space.start), size)
        if isinstance(space, spaces.MultiDiscrete):
            indices = self._validate_size(leaf, np.asarray(value)).ravel() - space.start.ravel()
            index_size_pairs = zip(indices.tolist(), space.nvec.ravel().tolist(), strict=True)
            return b"".join(self._encode_one_hot(leaf, *pair) for pair in index_size_pairs)
        values = np.asarray(value, np.float32)
        if values.size != size:
            self._validate_size(leaf, values)
        if np.count_nonzero(finite_mask := np.isfinite(values)) < size:
            index = finite_mask.argmin()
            raise LabError(
                f"{self._task_name}'s {leaf.name} {index} is {values.flat[index]}, "
                "not a finite float32."
            )
        return values.tobytes()

    def _encode_one_hot(self, leaf: _LeafSpace, index: float, class_count: int) -> bytes:
        if not 0 <= index < class_count or index % 1:
            raise LabError(f"{self._task_name}'s {leaf.name} is not in its space, {leaf.space}.")
        return (bytes(4 * int(index)) + _PACKED_ONE).ljust(4 * class_count, b"\0")

    def _validate_size(self, leaf: _LeafSpace, value: Array) -> Array:
        if value.size != (size := math.prod(leaf.space.shape)):
            raise LabError(
                f"{self._task_name} returned an observation of size {value.size}, "
                f"and its observation_space has size {size}."
            )
        return value


class ActionCodec:
    """Converts actions of `space`. A discrete space is enumerated, and a Box has `bounds`."""

    def __init__(self, task_name: str, space: Space) -> None:
        self._task_name, self.space = task_name, space
        self.bounds: tuple[tuple[float, float], ...] = ()
        if not isinstance(space, spaces.Box):
            self._choices = _enumerate_actions(task_name, space)
            self._component_sizes = list(map(len, _get_component_ranges(task_name, space)))
            self.names = tuple(map(_format_action, self._choices))
            self._indices = {name: index for index, name in enumerate(self.names)}
            return
        self._dtype, self._shape = np.dtype(space.dtype), space.shape
        low, high = space.low.ravel().tolist(), space.high.ravel().tolist()
        if not 1 <= len(low) <= MAX_ACTIONS:
            raise LabError(
                f"{task_name}'s action space is {space!s:.80}; expected 1 to {MAX_ACTIONS} "
                "dimensions."
            )
        self.bounds = tuple(zip(map(float, low), map(float, high), strict=True))
        self.names = tuple(f"action {index}" for index in range(len(low)))

    def to_gym_action(self, action: Action) -> Any:
        """Return `action` as a member of the space. It is a new object, as a task may modify it."""
        if isinstance(action, int):
            return copy(self._choices[action])
        clipped_values = [
            low if value < low else high if value > high else value
            for value, (low, high) in zip(action, self.bounds, strict=True)
        ]
        array = np.array(
            clipped_values if self._dtype.kind == "f" else np.rint(clipped_values), self._dtype
        )
        return array if array.shape == self._shape else array.reshape(self._shape)

    def from_gym_action(self, gym_action: Any) -> Action:
        """Return the Action for `gym_action`, or raise ValueError, TypeError or KeyError."""
        if not self.bounds:
            return self._indices[_format_action(gym_action)]
        values = np.asarray(gym_action, float).reshape(len(self.bounds))
        if not np.isfinite(values).all():
            raise ValueError(gym_action)
        return list(values.tolist())

    def read_mask(self, mask: Any) -> Array | None:
        """Convert an environment's action mask to one boolean for each of the lab's actions.

        Args:
            mask: One flag for each action. A MultiDiscrete or MultiBinary space may instead have
                one flag for each value of each component, concatenated as in sb3-contrib or in a
                tuple as in Gymnasium. None means that every action is legal.

        Returns:
            An array of shape [actions], or None if there is no mask or the actions are continuous.
        """
        if mask is None or self.bounds:
            return None
        component_sizes = self._component_sizes
        try:
            flags = np.hstack(mask) if isinstance(mask, tuple | list) else np.ravel(mask)
            flags = np.asarray(flags, float)
        except TypeError, ValueError:
            flags = np.empty(0)
        if isinstance(self.space, spaces.MultiBinary) and flags.size == len(component_sizes):
            flags = np.ravel([flags != 1, flags != 0], "F")  # in Gymnasium, 2 allows both values
        if flags.size not in (sum(component_sizes), len(self.names)) or not set(flags.tolist()) <= {
            0,
            1,
        }:
            raise LabError(
                f"{self._task_name}'s action mask is {mask!r:.60}; expected {sum(component_sizes)} "
                f"values of 0 or 1 for the action space {self.space!s:.60}."
            )
        if flags.size == sum(component_sizes) and len(component_sizes) > 1:
            flags = reduce(np.kron, np.split(flags, np.cumsum(component_sizes[:-1])))
        return flags > 0


def find_action_mask(*sources: object) -> Any:
    """Return the first "action_mask" entry of an `info` or a Dict observation, or None."""
    for source in sources:
        if isinstance(source, dict) and (mask := source.get("action_mask")) is not None:
            return mask
    return None


def get_image_shape(space: Space) -> ImageShape | None:
    if not (isinstance(space, spaces.Box) and space.dtype in (np.uint8, np.bool_)):
        return None
    return infer_image_shape(space.shape)


def map_leaves(function: Callable[..., Any], space: Space, *values: Any) -> Any:
    """Return `function(leaf_space, *leaf_values)` for each leaf, nested as a member of `space`."""
    if isinstance(space, spaces.Dict):
        return {
            key: map_leaves(function, subspace, *(value[key] for value in values))
            for key, subspace in space.spaces.items()
        }
    if isinstance(space, spaces.Tuple):
        return tuple(
            map_leaves(function, subspace, *(value[index] for value in values))
            for index, subspace in enumerate(space.spaces)
        )
    return function(space, *values)


def _iterate_leaves(space: Space, path: tuple[Any, ...]) -> Iterator[_LeafSpace]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        subspaces = (
            space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        )
        for key, subspace in subspaces:
            yield from _iterate_leaves(subspace, (*path, key))
    else:
        yield _LeafSpace(path, space)


def _get_by_path(path: tuple[Any, ...], observation: Any) -> Any:
    for key in path:
        observation = observation[key]
    return observation


def is_text(space: Space) -> bool:
    return space.dtype is not None and np.dtype(space.dtype).kind == "U"


def _format_action(action: Any) -> str:
    return "-".join(f"{value:.15g}" for value in np.ravel(np.asarray(action, float)))


def _get_component_ranges(task_name: str, space: Space) -> list[range]:
    """Return the possible values of each component of a discrete action space."""
    if isinstance(space, spaces.Discrete):
        return [range(space.start, space.start + space.n)]
    if isinstance(space, spaces.MultiDiscrete):
        stops = space.start + space.nvec
        return list(map(range, space.start.ravel(), stops.ravel(), strict=True))
    if isinstance(space, spaces.MultiBinary):
        return [range(2)] * math.prod(space.shape)
    raise LabError(
        f"{task_name} has {type(space).__name__} actions; expected Box, Discrete, "
        "MultiDiscrete or MultiBinary."
    )


def _enumerate_actions(task_name: str, space: Any) -> list[Any]:
    """Return every action of a discrete `space`. The last component varies fastest."""
    component_ranges = _get_component_ranges(task_name, space)
    if not 2 <= math.prod(map(len, component_ranges)) <= MAX_ACTIONS:
        raise LabError(
            f"{task_name}'s action space is {space!s:.80}; expected 2 to {MAX_ACTIONS} actions."
        )
    if isinstance(space, spaces.Discrete):
        return list(component_ranges[0])
    return [
        np.array(values, space.dtype).reshape(space.shape) for values in product(*component_ranges)
    ]
