"""The graph of a network that reads an image or convolves tiles, over the game's own inputs."""

from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from lab.formats.actor import Actor
from lab.inspection.network_graphs import Edges, MlpGraph, NetworkGraph
from lab.layout import Layout
from lab.nn import Array
from lab.nn.convolution import ConvolutionalInputLayer
from lab.nn.inputs import dense_view, to_compact
from lab.nn.layers import LayerWeights, bind_flat_parameters


class Saliency(TypedDict):
    side: int
    pixels: NDArray[np.uint8]
    """The newest frame, in RGB."""
    magnitudes: NDArray[np.float32]
    """Each pixel's gradient magnitude (Simonyan et al., 2014), scaled to a maximum of 1."""


class ConvolutionalGraph(NetworkGraph):
    """No single edge joins an input to a unit, so `weight` is zero."""

    is_convolutional = True

    def __init__(self, actor: Actor) -> None:
        self._architecture, self._layout = actor.architecture, actor.game.layout
        (_, bias), *later_layers = actor.layers[len(actor.strides) :]
        self._input_layer = ConvolutionalInputLayer(self._architecture, len(bias))
        bind_flat_parameters([self._input_layer], np.float64, extra_parameter_count=0)
        self._input_layer.load_units(slice(None), iter(actor.layers))

        def build_graph(first_weight: Array) -> MlpGraph:
            layers: LayerWeights = [(first_weight, np.zeros(len(bias))), *later_layers]
            return MlpGraph(layers, actor.activation, actor.recurrent)

        self._head_graph = build_graph(np.eye(len(bias)))
        graph = build_graph(np.zeros((len(bias), actor.frames * self._layout.dense_size)))
        self._display_graph, self.weight, self.bias = graph, graph.weight, graph.bias
        self.layers, self.action_count, self.state = graph.layers, graph.action_count, graph.state

    def forward_from_preactivations(self, preactivations: Array) -> Array:
        self._head_graph.state = self.state
        return self._head_graph.forward_from_preactivations(preactivations)

    def compute_activations(self, inputs: Array) -> Array:
        return self.forward_from_preactivations(self._compute_preactivations(inputs)[0])

    def compute_ablated_preactivations(self, layout: Layout, inputs: Array) -> Array:
        cell_count, tile_count = layout.cell_count, len(layout.planes) * layout.cell_count
        ablation_count = cell_count + len(layout.floats)
        frame_stacks = np.tile(inputs.reshape(-1, layout.dense_size), (1 + ablation_count, 1, 1))
        is_empty: Array = ~frame_stacks[0, -1, :tile_count].reshape(-1, cell_count).sum(0).astype(
            bool
        )
        for cell_index in range(cell_count):
            frame_stacks[1 + cell_index, :, cell_index:tile_count:cell_count] = 0
            frame_stacks[1 + cell_index, :, cell_index] = is_empty[cell_index]
        for feature_index in range(len(layout.floats)):
            frame_stacks[1 + cell_count + feature_index, :, tile_count + feature_index] = 0
        return self._compute_preactivations(frame_stacks)

    def compute_input_gradient(self, inputs: Array, unit: int) -> Array:
        grad_grids, grad_scalar_features = self._compute_gradients(inputs, unit)
        if not (image := self._architecture.layout.image):
            return np.hstack([grad_grids, grad_scalar_features]).ravel()
        # A tile's gradient is the sum over its pixels of gradient times change of colour.
        layout, tile_size = self._layout, image.width // self._layout.columns
        one_hot_tiles = np.eye(len(layout.planes) + 1, len(layout.planes)).repeat(
            layout.cell_count, 1
        )
        *plane_images, blank_image = self._render_images(
            np.pad(one_hot_tiles, ((0, 0), (0, len(layout.floats))))
        )
        products = grad_grids[:, None] * (np.array(plane_images) - blank_image)
        products = products.reshape(len(products), -1, tile_size, layout.columns, tile_size * 3)
        grad_tiles = products.sum((2, 4)).reshape(len(products), -1)
        return np.pad(grad_tiles, ((0, 0), (0, len(layout.floats)))).ravel()

    def compute_saliency(self, inputs: Array, unit: int) -> Saliency | None:
        """Return the saliency map of `unit`, or None if the network does not read an image."""
        if not (image := self._architecture.layout.image):
            return None
        grad_pixels = self._compute_gradients(inputs, unit)[0].reshape(
            self._architecture.frames, -1, image.trailing_channels
        )
        magnitudes = np.abs(grad_pixels).sum((0, 2))
        return {
            "side": image.width,
            "pixels": self._render_images(inputs)[-1].astype(np.uint8),
            "magnitudes": (magnitudes / (magnitudes.max() or 1)).astype(np.float32),
        }

    def get_incoming_edges(self, unit: int) -> tuple[Array, Array]:
        return self._display_graph.get_incoming_edges(unit)

    def select_edges(self) -> Edges:
        return self._display_graph.select_edges()

    def _compute_gradients(self, inputs: Array, unit: int) -> tuple[Array, Array]:
        """Return the gradients of `unit` for the grids and the floats, each [frames, size]."""
        self._head_graph.state = self.state
        preactivations, frame_count = (
            self._compute_preactivations(inputs)[0],
            self._architecture.frames,
        )
        gradient = self._head_graph.compute_input_gradient(preactivations, unit)
        grad_grids, grad_scalar_features = self._input_layer.compute_input_gradients(gradient[None])
        return grad_grids.reshape(frame_count, -1), grad_scalar_features.reshape(frame_count, -1)

    def _compute_preactivations(self, stacks: Array) -> Array:
        return self._input_layer.forward(
            self._input_layer.encoder.encode(to_compact(self._layout, stacks))
        )

    def _render_images(self, dense_observations: Array) -> Array:
        return dense_view(self._architecture.layout, to_compact(self._layout, dense_observations))
