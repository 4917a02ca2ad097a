"""Encodes compact observations as the few table rows that the sparse input layer sums.

A window of terrain contains dozens of ones, but its 2-D difference has only a handful of non-zero
*corners*. With S the summed-area table of the weights, weights . window = the sum of ±S[corner].
The other planes are nearly empty, so each of their ones selects a row of weights directly.

For each stacked frame, the table has the rows of +S, -S and the other planes. Its last row is zero.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lab.layout import Layout
from lab.nn import Array

# A cell's neighbourhood fits a byte: its planes, and the terrain of three neighbours.
_MAX_PLANES = 3
_UP_BIT, _LEFT_BIT, _UP_LEFT_BIT = 3, 4, 7


def _compute_row_mask(neighbourhood: int) -> int:
    """Return one bit per table row that the cell adds. Diagonal blocks make a corner of ±2."""
    centre, up, left, up_left = (
        neighbourhood >> bit & 1 for bit in (0, _UP_BIT, _LEFT_BIT, _UP_LEFT_BIT)
    )
    corner_value = centre - up - left + up_left
    plane_bits = neighbourhood >> 1 & 3
    return (
        (corner_value > 0)
        | (corner_value > 1) << 1
        | (corner_value < 0) << 2
        | (corner_value < -1) << 3
        | plane_bits << 4
    )


_ROW_MASK_TABLE = bytes(map(_compute_row_mask, range(256)))


@dataclass(slots=True)
class EncodedBatch:
    rows: Array
    """For each sample, its table rows, padded with the zero row."""
    counts: Array
    floats: Array
    """For each sample, its floats and then a 1 for the bias."""

    def __len__(self) -> int:
        return len(self.counts)

    def take(self, indices: Array) -> EncodedBatch:
        return EncodedBatch(
            self.rows.take(indices, 0), self.counts.take(indices), self.floats.take(indices, 0)
        )

    def slice(self, start: int, stop: int) -> EncodedBatch:
        return EncodedBatch(self.rows[start:stop], self.counts[start:stop], self.floats[start:stop])


class ObservationEncoder:
    def __init__(self, layout: Layout, frames: int = 1) -> None:
        if len(layout.planes) > _MAX_PLANES:
            raise ValueError(
                f"layout has {len(layout.planes)} planes; expected at most {_MAX_PLANES}."
            )
        self.layout, self.frames = layout, frames
        extra_plane_count = max(len(layout.planes) - 1, 0)
        self.zero_row = frames * (2 + extra_plane_count) * layout.cell_count
        row_indices = (
            np.arange(self.zero_row)
            .reshape(frames, 2 + extra_plane_count, layout.cell_count)
            .swapaxes(1, 2)
        )
        row_by_bit = np.zeros((frames, layout.compact_size, 8), np.intp)
        row_by_bit[:, : layout.cell_count, : 4 + extra_plane_count] = row_indices[
            ..., [0, 0, 1, 1, 2, 3][: 4 + extra_plane_count]
        ]
        self._row_by_mask_bit = row_by_bit.reshape(-1, 8)

        # The cost of numpy in wasm is per element, so several bytes are processed as one word.
        self._word_dtype = np.dtype(f"u{math.gcd(layout.compact_size, 4)}")
        masks = np.zeros((3, layout.compact_size), np.uint8)
        centre_mask, up_mask, left_mask = masks[:, : layout.cell_count]
        centre_mask[:], up_mask[:], left_mask[layout.rows :] = (
            (1 << _MAX_PLANES) - 1,
            1,
            1 | 1 << _UP_BIT,
        )
        up_mask[:: layout.rows or None] = 0
        self._masks = list(masks.view(self._word_dtype))
        self._shifts = [np.array(bit, self._word_dtype) for bit in (_UP_BIT, _LEFT_BIT)]

    def encode(self, observations: bytes) -> EncodedBatch:
        """Encode concatenated compact observations, of which each sample has `frames`."""
        layout = self.layout
        compact = _reshape_to_rows(layout, observations)
        sample_count = len(compact) // self.frames
        floats = _append_bias_column(extract_floats(layout, compact).reshape(sample_count, -1))
        if not layout.planes:
            return EncodedBatch(
                np.empty((sample_count, 0), np.intp), np.zeros(sample_count, np.intp), floats
            )

        row_masks = np.frombuffer(
            self._pack_neighbourhoods(observations).translate(_ROW_MASK_TABLE), np.uint8
        )
        active_indices = row_masks.view(np.bool_).nonzero()[0]
        sample_indices, cell_indices = np.divmod(active_indices, len(self._row_by_mask_bit))
        bit_indices = (
            np.unpackbits(row_masks.take(active_indices), bitorder="little")
            .view(np.bool_)
            .nonzero()[0]
        )
        row_counts = np.bincount(sample_indices.take(bit_indices >> 3), minlength=sample_count)
        filled_mask = np.arange(np.maximum.reduce(row_counts)) < row_counts[:, None]
        rows = np.empty(filled_mask.shape, np.intp)
        rows.fill(self.zero_row)
        rows[filled_mask] = self._row_by_mask_bit.take(cell_indices, 0).take(bit_indices)
        return EncodedBatch(rows, row_counts, floats)

    def _pack_neighbourhoods(self, observations: bytes) -> bytes:
        """Return one byte per cell, with its planes and three neighbours' terrain bits."""
        (centre_mask, up_mask, left_mask), (up_shift, left_shift) = self._masks, self._shifts
        cells = self._shift_and_mask(observations, 0, centre_mask)
        cells |= self._shift_and_mask(observations, 1, up_mask) << up_shift
        cells |= self._shift_and_mask(cells.tobytes(), self.layout.rows, left_mask) << left_shift
        return cells.tobytes()

    def _shift_and_mask(self, packed_bytes: bytes, offset: int, mask: Array) -> Array:
        """Return `packed_bytes` shifted `offset` bytes later and masked, as [observations,
        words].
        """
        words = np.ndarray(
            (len(packed_bytes) // mask.nbytes, len(mask)),
            self._word_dtype,
            bytes(offset) + packed_bytes,
        )
        masked_words: Array = words & mask
        return masked_words

    def concatenate(self, batches: Sequence[EncodedBatch]) -> EncodedBatch:
        """Join `batches`, and pad all rows to the same width."""
        row_counts = np.concatenate([batch.counts for batch in batches])
        rows = np.full((len(row_counts), row_counts.max()), self.zero_row, np.intp)
        start = 0
        for batch in batches:
            sample_count, width = batch.rows.shape
            rows[start : start + sample_count, :width] = batch.rows
            start += sample_count
        return EncodedBatch(rows, row_counts, np.concatenate([batch.floats for batch in batches]))


class ImageEncoder(ObservationEncoder):
    """The encoder of a convolutional input layer. A sample's `rows` are its raw bytes."""

    def __init__(self, layout: Layout, frames: int = 1) -> None:
        self.layout, self.frames = layout, frames

    def encode(self, observations: bytes) -> EncodedBatch:
        compact = _reshape_to_rows(self.layout, observations)
        sample_count = len(compact) // self.frames
        floats = _append_bias_column(extract_floats(self.layout, compact).reshape(sample_count, -1))
        return EncodedBatch(
            compact.reshape(sample_count, -1), np.zeros(sample_count, np.intp), floats
        )

    def concatenate(self, batches: Sequence[EncodedBatch]) -> EncodedBatch:
        field_arrays = zip(
            *((batch.rows, batch.counts, batch.floats) for batch in batches), strict=True
        )
        return EncodedBatch(*map(np.concatenate, field_arrays))


def dense_view(layout: Layout, observations: bytes) -> Array:
    """Return compact observations as the [observations, dense_size] input of an actor file."""
    compact = _reshape_to_rows(layout, observations)
    floats, offset = extract_floats(layout, compact), layout.image_offset
    return np.concatenate(
        [floats[:, :offset], extract_grids(layout, compact), floats[:, offset:]], axis=1
    )


def to_compact(layout: Layout, dense: Array) -> bytes:
    """Invert `dense_view`. This does not support a layout whose image is rendered lazily."""
    offset, grid_size = layout.image_offset, layout.dense_size - len(layout.floats)
    dense = dense.reshape(-1, layout.dense_size)
    grids = dense[:, offset : offset + grid_size].astype(np.uint8)
    if layout.planes:
        planes = grids.reshape(len(dense), -1, layout.rows, layout.columns)
        grids = np.packbits(planes, 1, bitorder="little").swapaxes(2, 3).reshape(len(dense), -1)
    floats = np.hstack([dense[:, :offset], dense[:, offset + grid_size :]]).astype(
        np.float32, order="C"
    )
    return np.hstack([grids, floats.view(np.uint8)]).tobytes()


def extract_grids(layout: Layout, compact: Array) -> Array:
    """Return the grid of each row of `compact`, with shape [observations, layout.grid.size]."""
    if layout.lazy_image:
        image: Array = layout.lazy_image.render(compact)
        return image
    if layout.image:
        return compact[:, : layout.image.size]
    cells = compact[:, : layout.cell_count].reshape(len(compact), 1, layout.columns, layout.rows)
    shifts = np.arange(len(layout.planes), dtype=np.uint8)[:, None, None]
    planes: Array = (cells.swapaxes(2, 3) >> shifts & 1).reshape(len(compact), -1)
    return planes


def extract_floats(layout: Layout, compact: Array) -> Array:
    """Return the floats of each row of `compact`, with shape [observations, floats]."""
    start = compact.shape[1] - 4 * len(layout.floats)
    return compact[:, start:].view(np.float32)


def _reshape_to_rows(layout: Layout, observations: bytes) -> Array:
    return np.frombuffer(observations, np.uint8).reshape(-1, layout.compact_size)


def _append_bias_column(floats: Array) -> Array:
    floats_with_bias = np.empty((len(floats), floats.shape[1] + 1), np.float32)
    floats_with_bias.fill(1)
    floats_with_bias[:, :-1] = floats
    return floats_with_bias
