"""The observation format that a game and a network share.

A *compact* observation is a `bytes` object. It starts with either a tile window or an image. A
window has one byte per cell, in column-major order, whose bit `p` is plane `p`. The features follow
as little-endian float32.

The *dense* view holds the same information as a float vector: each plane in row-major order, then
the features. An image is inserted among the features at `Layout.image_offset`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

_MIN_IMAGE_SIDE = 5


class ImageShape(NamedTuple):
    """The four axes of an image's bytes, which allow channels first, last or both."""

    leading_channels: int
    height: int
    width: int
    trailing_channels: int

    @property
    def size(self) -> int:
        return self.leading_channels * self.height * self.width * self.trailing_channels

    @property
    def channels(self) -> int:
        return self.leading_channels * self.trailing_channels


def infer_image_shape(shape: tuple[int, ...]) -> ImageShape | None:
    """Return the image shape of a byte array of `shape`, or None if it is not an image.

    Two adjacent equal axes are the height and width. Otherwise, the shorter outer axis holds the
    channels. An array with a side below `_MIN_IMAGE_SIDE` is better treated as features.
    """
    if len(shape) < 2:
        return None
    *stack_sizes, first_size, middle_size, last_size = shape if len(shape) > 2 else (*shape, 1)
    is_channels_last = first_size == middle_size or (
        middle_size != last_size and last_size <= first_size
    )
    image_shape = (
        ImageShape(1, first_size, middle_size, last_size)
        if is_channels_last
        else ImageShape(first_size, middle_size, last_size, 1)
    )
    image_shape = image_shape._replace(
        leading_channels=image_shape.leading_channels * math.prod(stack_sizes)
    )
    return image_shape if min(image_shape.height, image_shape.width) >= _MIN_IMAGE_SIDE else None


class LazyImage(NamedTuple):
    """An image that is rendered on demand, so that only a small observation is stored."""

    source_size: int
    render: Callable[[Any], Any]
    """Maps compact observations [batch, source_size] to uint8 images [batch, image.size]."""


@dataclass(frozen=True)
class Layout:
    """The parts of an observation. `floats` names its scalar features."""

    floats: tuple[str, ...]
    planes: tuple[str, ...] = ()
    """The names of the binary planes. The first is terrain, which is mostly large rectangles."""
    rows: int = 0
    columns: int = 0
    centre: tuple[float, float] = (0, 0)
    """The row and column of the window around which cells matter most."""
    binary_indices: frozenset[int] = frozenset()
    """The indices of the features that are always 0 or 1, such as those of a one-hot state."""
    image: ImageShape | None = None
    image_offset: int = 0
    """The number of features that precede the image in the dense view."""
    lazy_image: LazyImage | None = field(default=None, compare=False)
    make_pixel_layout: Callable[[int], Layout] | None = field(default=None, compare=False)
    """Returns the layout of this observation as a square image with a given side in pixels."""

    @property
    def cell_count(self) -> int:
        return self.rows * self.columns

    @property
    def grid(self) -> ImageShape | None:
        """The shape of a convolution's input: the image, or else the planes."""
        planes_shape = ImageShape(len(self.planes), self.rows, self.columns, 1)
        return self.image or (planes_shape if self.planes else None)

    @property
    def floats_offset(self) -> int:
        """The byte offset of the features in a compact observation."""
        return self.image.size if self.image else self.cell_count

    @property
    def compact_size(self) -> int:
        if self.lazy_image:
            return self.lazy_image.source_size
        return self.floats_offset + 4 * len(self.floats)

    @property
    def dense_size(self) -> int:
        return (self.grid.size if self.grid else 0) + len(self.floats)


def push_frame(stack: bytes | None, observation: bytes, frame_count: int) -> bytes:
    """Return the last `frame_count` observations, oldest first, ending with `observation`.

    If `stack` is empty or None, the result is `frame_count` copies of `observation`.
    """
    return stack[len(observation) :] + observation if stack else observation * frame_count
