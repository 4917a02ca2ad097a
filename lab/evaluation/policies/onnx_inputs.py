"""Matches an ONNX model's inputs to a game's observations, and builds the arrays to feed."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Final

import numpy as np

from lab.errors import LabError
from lab.formats.actor import IMAGE_SIZES, MAX_FRAMES
from lab.games.interface import Game
from lab.games.user_spaces import to_user_observation
from lab.games.wrappers import TransformedGame
from lab.layout import Layout
from lab.nn import Array
from lab.nn.inputs import dense_view

_DTYPES: Final = {"tensor(float)": "f4", "tensor(double)": "f8"} | {
    f"tensor({name})": name
    for name in ("float16", "bool", "uint8", "int8", "int16", "int32", "int64")
}

Shape = tuple[int, ...]
Arrangement = Callable[[Array], Array]
"""Reorders an array [batch, frames, *observation shape] into the element order of an input."""


@dataclass(frozen=True)
class OnnxInput:
    name: str
    dtype: str
    shape: Shape
    """The shape without the batch axis. A symbolic dimension is 0."""

    def convert(self, values: Array) -> Array:
        return values.reshape(len(values), *self.shape).astype(self.dtype)


@dataclass(frozen=True)
class DenseEncoding:
    """One input receives the lab's dense view, in which discrete values are one-hot."""

    input: OnnxInput
    layout: Layout
    frames: int
    observation_shape: Shape
    arrange_axes: Arrangement

    def encode(self, stacks: bytes, observations: Sequence[bytes]) -> dict[str, Array]:
        """Return the feed for `stacks`: `frames` compact observations per sample, concatenated."""
        dense_observations = dense_view(self.layout, stacks).reshape(
            -1, self.frames, *self.observation_shape
        )
        return {self.input.name: self.input.convert(self.arrange_axes(dense_observations))}


@dataclass(frozen=True)
class RawEncoding:
    """Each input receives the environment's own observation, or one entry of a Dict."""

    game: Game
    sources: Sequence[tuple[OnnxInput, str | None, Arrangement]]
    """Each input, its key in a Dict observation, and its arrangement."""
    frames = 1

    def encode(self, stacks: bytes, observations: Sequence[bytes]) -> dict[str, Array]:
        """Return the feed for `observations`, one per sample."""
        user_observations = [
            to_user_observation(self.game, observation) for observation in observations
        ]
        input_feed = {}
        for onnx_input, key, arrange_axes in self.sources:
            values = np.array(
                [[sample if key is None else sample[key]] for sample in user_observations]
            )
            input_feed[onnx_input.name] = onnx_input.convert(arrange_axes(values))
        return input_feed


Encoding = DenseEncoding | RawEncoding


def find_encoding(
    game: Game, nodes: Sequence[Any], metadata: Mapping[str, str], name: str
) -> Encoding:
    """Return the encoding of `game`'s observations that fits the input `nodes`, with fewest frames.

    Args:
        game: The game that the model plays.
        nodes: onnxruntime's descriptions of the inputs, other than the recurrent state.
        metadata: The model's metadata, which may state `frames`.
        name: The model's name in error messages.
    """
    if not nodes or any(node.type not in _DTYPES or not node.shape for node in nodes):
        raise LabError(f"{name} must take a batch of observations as numeric tensors.")
    inputs = [
        OnnxInput(
            node.name,
            _DTYPES[node.type],
            tuple(size if isinstance(size, int) else 0 for size in node.shape[1:]),
        )
        for node in nodes
    ]
    # An observe hook replaces the environment's observation, so its space no longer applies.
    codec = None if isinstance(game, TransformedGame) else game.observation_codec
    space = codec.space if codec else None
    candidates: list[Encoding] = []
    if len(inputs) == 1:
        candidates += _find_dense_encodings(game, space, inputs[0])
    if space is not None and (raw_encoding := _find_raw_encoding(game, space, inputs)):
        candidates.append(raw_encoding)
    for encoding in sorted(candidates, key=lambda candidate: candidate.frames):
        if metadata.get("frames", str(encoding.frames)) == str(encoding.frames):
            return encoding
    actual_shapes = ", ".join(f"{node.name} {node.shape}" for node in nodes)
    alternative_text = "" if space is None else f", or a batch of {space!s:.200}"
    if isinstance(space, Mapping):
        alternative_text += " with one input named after each key"
    raise LabError(
        f"{name} takes observations of the shape {actual_shapes}, and {game.name}'s are "
        f"[batch, {game.layout.dense_size}]{alternative_text}."
    )


def _find_dense_encodings(game: Game, space: Any, onnx_input: OnnxInput) -> Iterator[DenseEncoding]:
    make_layout = game.layout.make_pixel_layout
    for layout in (game.layout, *(map(make_layout, IMAGE_SIZES) if make_layout else ())):
        frame_count, remainder = divmod(math.prod(onnx_input.shape), layout.dense_size)
        if remainder or not 1 <= frame_count <= MAX_FRAMES:
            continue
        shape: Shape = (layout.dense_size,)
        if space is not None and space.shape and math.prod(space.shape) == layout.dense_size:
            shape = space.shape
        elif layout.image and not layout.floats:
            leading_channels, height, width, channel_count = layout.image
            shape = (
                (height, width, channel_count)
                if leading_channels == 1
                else _squeeze_shape(layout.image)
            )
        if arrange_axes := _find_arrangement(shape, frame_count, onnx_input.shape):
            yield DenseEncoding(onnx_input, layout, frame_count, shape, arrange_axes)


def _find_raw_encoding(game: Game, space: Any, inputs: Sequence[OnnxInput]) -> RawEncoding | None:
    sources = []
    for onnx_input in inputs:
        key = _find_key(space, onnx_input.name) if isinstance(space, Mapping) else None
        shape = (space if key is None else space[key]).shape
        if shape is None or not (arrange_axes := _find_arrangement(shape, 1, onnx_input.shape)):
            return None
        sources.append((onnx_input, key, arrange_axes))
    has_distinct_keys = len({key for _, key, _ in sources}) == len(sources)
    return RawEncoding(game, sources) if has_distinct_keys else None


def _find_key(space: Mapping[str, Any], input_name: str) -> str | None:
    """Return the key of `space` that ends `input_name`, as in PyTorch's `obs_image`."""
    matching_keys = [key for key in space if f"_{input_name}".endswith(f"_{key}")]
    return max(matching_keys, key=lambda key: len(str(key)), default=None)


def _find_arrangement(shape: Shape, frame_count: int, input_shape: Shape) -> Arrangement | None:
    """Return how `frame_count` observations of `shape` fill `input_shape`, or else None."""
    if frame_count * math.prod(shape) != math.prod(input_shape):
        return None
    if len(_squeeze_shape(input_shape)) <= 1:
        return np.asarray
    for arrange_axes in _list_arrangements(len(shape)):
        arranged_array = arrange_axes(np.empty((1, frame_count, *shape), bool))
        if _squeeze_shape(arranged_array.shape) == _squeeze_shape(input_shape):
            return arrange_axes
    # A vector has no axes to permute, so any shape reads it in order.
    return np.asarray if len(_squeeze_shape(shape)) <= 1 else None


def _list_arrangements(rank: int) -> Iterator[Arrangement]:
    """Yield the usual conventions for observations with `rank` axes, the unchanged order first."""

    def join_on_first_axis(stack: Array) -> Array:
        return np.concatenate(stack.swapaxes(0, 1), axis=1)

    def join_on_last_axis(stack: Array) -> Array:
        return np.concatenate(stack.swapaxes(0, 1), axis=-1)

    yield from (np.asarray, join_on_first_axis, join_on_last_axis)
    yield lambda stack: np.moveaxis(stack, 1, -1)
    if rank == 3:
        yield lambda stack: np.moveaxis(stack, -1, 2)  # channels last to channels first
        yield lambda stack: join_on_first_axis(np.moveaxis(stack, -1, 2))
        yield lambda stack: join_on_last_axis(np.moveaxis(stack, 2, -1))  # and the reverse


def _squeeze_shape(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)
