"""The sparse input layer, which computes the same function as a dense one. See `inputs`."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from lab.nn import Array
from lab.nn.inputs import EncodedBatch, ObservationEncoder
from lab.nn.layers import InputLayer, LayerWeights, init_orthogonal
from lab.nn.matmul import matmul

_CHUNK_ELEMENTS = 128 * 96
"""The samples * units that are gathered at once. A small chunk fits the cache and pads little."""


class SparseInputLayer(InputLayer):
    """Its one parameter has a row per input: cells in compact order, floats, then the bias.

    Its output has shape [samples, units], so that a gathered row is contiguous.
    """

    def __init__(self, encoder: ObservationEncoder, units: int) -> None:
        self.encoder, self._chunk_size = encoder, min(max(_CHUNK_ELEMENTS // units, 16), 128)
        self.shapes = [(encoder.frames * encoder.layout.dense_size + 1, units)]

    def bind_parameters(self, parameters: list[Array], gradients: list[Array]) -> None:
        super().bind_parameters(parameters, gradients)
        encoder, [weights], [gradient] = self.encoder, parameters, gradients
        layout, frame_count, unit_count = encoder.layout, encoder.frames, weights.shape[1]
        self._weights = weights
        self._has_planes = bool(layout.planes)
        plane_input_count = frame_count * len(layout.planes) * layout.cell_count
        window_shape = (layout.columns, layout.rows, unit_count)

        self._planes = weights[:plane_input_count].reshape(
            frame_count, len(layout.planes), *window_shape
        )
        self._plane_gradient = gradient[:plane_input_count].reshape(self._planes.shape)
        self._float_weights, self._float_gradient = (
            weights[plane_input_count:],
            gradient[plane_input_count:],
        )

        self._table = np.zeros((encoder.zero_row + 1, unit_count), weights.dtype)
        self.table_gradient = np.zeros_like(self._table)
        table_shape = (frame_count, len(layout.planes) + 1, *window_shape)
        self._table_planes = self._table[:-1].reshape(table_shape)
        self._table_plane_gradient = self.table_gradient[:-1].reshape(table_shape)

        # Adding complex numbers adds two floats per index lookup.
        self._pair_dtype = (
            np.result_type(weights.dtype, np.complex64) if unit_count % 2 == 0 else weights.dtype
        )
        self._flat_gradient = self.table_gradient.view(self._pair_dtype).ravel()
        indices = np.arange(len(self._flat_gradient), dtype=np.intp)
        self._flat_indices = indices.reshape(len(self._table), -1)
        if self._has_planes:
            self._forward_line_pairs = _pair_adjacent_lines(
                self._table_planes.view(self._pair_dtype)[:, 0, ::-1, ::-1]
            )
            self._backward_line_pairs = _pair_adjacent_lines(
                self._plane_gradient.view(self._pair_dtype)[:, 0]
            )

        dense_indices = np.arange(frame_count * layout.dense_size).reshape(frame_count, -1)
        plane_indices, float_indices = np.split(
            dense_indices, [len(layout.planes) * layout.cell_count], axis=1
        )
        grid_indices = plane_indices.reshape(
            frame_count, len(layout.planes), layout.rows, layout.columns
        )
        self._dense_column = np.concatenate(
            [grid_indices.swapaxes(2, 3).ravel(), float_indices.ravel()]
        )

    def refresh_table(self) -> None:
        """Rebuild the table from the weights: +S, -S and the other planes."""
        if self._has_planes:
            table = self._table_planes
            table[:, 0] = self._planes[:, 0]
            _accumulate_lines(self._forward_line_pairs)
            np.negative(table[:, 0], table[:, 1])
            table[:, 2:] = self._planes[:, 1:]

    def forward(self, inputs: EncodedBatch) -> Array:
        self._inputs = inputs
        output: Array = inputs.floats @ self._float_weights
        if not self._has_planes:
            return output
        for start in range(0, len(output), self._chunk_size):
            chunk = slice(start, start + self._chunk_size)
            rows = inputs.rows[chunk, : np.maximum.reduce(inputs.counts[chunk])]
            output[chunk] += np.einsum("rsw->sw", self._table.take(rows.T, 0))
        return output

    def backward(self, grad_output: Array) -> None:
        """Add the last batch's gradient to the table's. `finish_gradient` completes the sum."""
        inputs = self._inputs
        self._float_gradient += matmul(inputs.floats.T, grad_output)
        if not self._has_planes:
            return
        grad_pairs = grad_output.view(self._pair_dtype)
        for start in range(0, len(grad_output), self._chunk_size):
            stop = start + self._chunk_size
            rows = inputs.rows[start:stop]
            indices = self._flat_indices.take(rows[rows < len(self._table) - 1], 0)
            values = grad_pairs[start:stop].repeat(inputs.counts[start:stop], 0)
            # In wasm, sorted running sums, reduceat and padded gathers are no faster.
            np.add.at(self._flat_gradient, indices.ravel(), values.ravel())

    def finish_gradient(self) -> None:
        """Backpropagate through `refresh_table`, from the table to the weights."""
        if self._has_planes:
            table_gradient = self._table_plane_gradient
            np.subtract(table_gradient[:, 0], table_gradient[:, 1], self._plane_gradient[:, 0])
            _accumulate_lines(self._backward_line_pairs)
            self._plane_gradient[:, 1:] = table_gradient[:, 2:]
            self.table_gradient.view(np.uint8).fill(0)  # Filling bytes is much faster in wasm.

    def get_terrain(self) -> tuple[Array, Array]:
        """Return views of the terrain's weights and gradient: [frames, columns, rows, units]."""
        return self._planes[:, 0], self._plane_gradient[:, 0]

    def expand_input_values(self, values: Array) -> Array:
        """Expand `values`, one per dense input, to a flat array with one value per weight."""
        values_by_row: Array = values.astype(self._weights.dtype)[self._dense_column]
        return values_by_row.repeat(self._weights.shape[1])

    def make_initial_units(self, units: int, gain: float, rng: np.random.Generator) -> LayerWeights:
        return [init_orthogonal(units, len(self._dense_column), gain, rng)]

    def export_units(self, units: slice) -> LayerWeights:
        rows = self._weights[:, units].copy()
        weight = np.empty(rows[:-1].T.shape, rows.dtype)
        weight[:, self._dense_column] = rows[:-1].T
        return [(weight, rows[-1])]

    def load_units(self, units: slice, layers: Iterator[tuple[Array, Array]]) -> None:
        weight, bias = next(layers)
        self._weights[:-1, units] = weight[:, self._dense_column].T
        self._weights[-1, units] = bias


def _pair_adjacent_lines(windows: Array) -> list[tuple[Array, Array]]:
    """Return views of each pair of adjacent columns of `windows`, then of adjacent rows."""
    return [pair for axis in (1, 2) for pair in pairwise(windows.swapaxes(0, axis))]


def _accumulate_lines(adjacent_slice_pairs: list[tuple[Array, Array]]) -> None:
    """Compute a summed-area table in place. `np.cumsum` is five times slower."""
    for previous_slice, current_slice in adjacent_slice_pairs:
        np.add(current_slice, previous_slice, current_slice)
