"""A dense first layer, as a baseline, in the `einsum` forms that are fastest in wasm.

It runs inside the browser's training worker, in place of the sparse layer and its encoder.
"""

import numpy as np

from lab.nn import Array, network
from lab.nn.inputs import EncodedBatch, ObservationEncoder
from lab.nn.sparse import SparseInputLayer

LOG_MESSAGE = "The first layer is dense."


class DenseEncoder(ObservationEncoder):
    """Encodes every input as a float, in the order of the weights, with no sparse indices."""

    def encode(self, observations: bytes) -> EncodedBatch:
        cell_count, plane_count = self.layout.cell_count, len(self.layout.planes)
        compact = np.frombuffer(observations, np.uint8).reshape(-1, self.layout.compact_size)
        row_count = len(compact)
        dense = np.empty((row_count, self.layout.dense_size + 1), np.float32)
        for plane_index in range(plane_count):
            start_column = plane_index * cell_count
            dense[:, start_column : start_column + cell_count] = (
                compact[:, :cell_count] >> plane_index & 1
            )
        dense[:, plane_count * cell_count : -1] = compact[:, cell_count:].view(np.float32)
        dense[:, -1] = 1
        return EncodedBatch(np.empty((row_count, 0), np.intp), np.zeros(row_count, np.intp), dense)


class DenseLayer(SparseInputLayer):
    """Computes the first layer as a product of inputs [batch, features] and all the weights."""

    def bind_parameters(self, parameters: list[Array], gradients: list[Array]) -> None:
        super().bind_parameters(parameters, gradients)
        [weights], [gradient] = parameters, gradients
        self._dense_weights, self._dense_gradient = weights, gradient
        self._transposed_weights = np.zeros(weights.T.shape, weights.dtype)
        self._transposed_gradient = np.zeros_like(self._transposed_weights)
        print(LOG_MESSAGE)

    def refresh_table(self) -> None:
        self._transposed_weights[:] = self._dense_weights.T

    def forward(self, inputs: EncodedBatch) -> Array:
        self._inputs = inputs
        return np.einsum("ik,jk->ij", inputs.floats, self._transposed_weights)

    def backward(self, grad_output: Array) -> None:
        self._transposed_gradient += np.einsum("bi,bj->ij", grad_output, self._inputs.floats)

    def finish_gradient(self) -> None:
        self._dense_gradient[:] = self._transposed_gradient.T
        self._transposed_gradient.fill(0)


def install_dense_layer() -> None:
    network.ObservationEncoder, network.SparseInputLayer = DenseEncoder, DenseLayer
