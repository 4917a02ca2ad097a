"""Describes the layers of a network, apart from its outputs."""

import math
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lab.layout import ImageShape, Layout
from lab.nn import Array


class Kernel(NamedTuple):
    """The output channels, size and stride of a convolution with no padding."""

    channels: int
    height: int
    width: int
    stride: int

    def __str__(self) -> str:
        size_label = self.height if self.height == self.width else f"{self.height}x{self.width}"
        return f"{self.channels}x{size_label}s{self.stride}"

    @property
    def area(self) -> int:
        return self.height * self.width

    def compute_output_shape(self, image: ImageShape) -> ImageShape:
        """Return the shape of the feature map that this kernel produces from `image`."""
        height = (image.height - self.height) // self.stride + 1
        width = (image.width - self.width) // self.stride + 1
        return ImageShape(1, max(height, 0), max(width, 0), self.channels)


@dataclass(frozen=True)
class Architecture:
    layout: Layout
    hidden: tuple[int, ...]
    activation: str = "tanh"
    frames: int = 1
    memory: int = 0
    """The number of GRU units between the last hidden layer and the output."""
    kernels: tuple[Kernel, ...] = ()
    """Convolutions over the layout's grid. The first hidden layer reads their output and floats."""
    max_pixel_value: int = field(default=1, compare=False)
    """Training divides pixel values by this. Exported weights take the raw image."""

    @property
    def input_size(self) -> int:
        return self.frames * self.layout.dense_size

    @property
    def is_sparse(self) -> bool:
        return not (self.kernels or self.layout.image)

    @property
    def feature_map_shapes(self) -> list[ImageShape]:
        """The shape of the stacked input grids, then that of each convolution's output."""
        if not (grid_shape := self.layout.grid):
            return []
        shapes = [grid_shape._replace(leading_channels=self.frames * grid_shape.leading_channels)]
        for kernel in self.kernels:
            shapes.append(kernel.compute_output_shape(shapes[-1]))
        return shapes

    @property
    def feature_count(self) -> int:
        """The input size of the first hidden layer."""
        if not self.kernels:
            return self.input_size
        return self.feature_map_shapes[-1].size + self.frames * len(self.layout.floats)

    @property
    def float_columns(self) -> Array:
        """The feature indices of every frame's floats."""
        layout, float_count = self.layout, len(self.layout.floats)
        if self.kernels:
            return np.arange(self.feature_count - self.frames * float_count, self.feature_count)
        offsets = np.arange(float_count)
        offsets[layout.image_offset :] += layout.dense_size - float_count
        column_indices: Array = (
            offsets + layout.dense_size * np.arange(self.frames)[:, None]
        ).ravel()
        return column_indices

    @property
    def weight_count(self) -> int:
        """The number of weights up to and including the last hidden layer."""
        kernel_shape_pairs = zip(self.kernels, self.feature_map_shapes, strict=False)
        convolution_weight_count = sum(
            kernel.channels * kernel.area * input_shape.channels
            for kernel, input_shape in kernel_shape_pairs
        )
        return convolution_weight_count + sum(
            map(math.prod, pairwise((self.feature_count, *self.hidden)))
        )

    def can_load(self, other: Architecture) -> bool:
        """Return whether weights for `other` fit this architecture, which may add a GRU."""
        return other in (self, replace(self, memory=0))
