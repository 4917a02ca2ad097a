"""A common graph interface to dense, recurrent and NEAT networks.

*Units* are the hidden units, layer by layer, followed by the outputs. *Nodes* are the inputs
followed by the units. A unit's *preactivation* is its bias plus its weighted inputs.
"""

from abc import ABC, abstractmethod
from itertools import accumulate, pairwise
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from lab.formats.neat import NeatNetwork
from lab.layout import Layout
from lab.nn import Array
from lab.nn.gru import Gru, RecurrentInput
from lab.nn.layers import Activation, Dense, Layer, LayerWeights, bind_flat_parameters

_EDGES_PER_UNIT = 3
_MAX_EDGES = 600


class Edges(TypedDict):
    """Parallel arrays of edges, whose sources and targets are node indices."""

    sources: NDArray[np.int32]
    targets: NDArray[np.int32]
    strengths: NDArray[np.float64]


class NetworkOutline(TypedDict):
    inputs: int
    layers: list[list[int]]
    memory: int
    """The number of recurrent units. They form the last hidden layer."""
    convolved: bool
    """Whether a rendered image or convolutions lie between the inputs and the first layer."""
    edges: Edges


class NetworkGraph(ABC):
    weight: Array
    """The weights [input_units, inputs] of all units that can read an input directly."""
    bias: Array
    layers: list[list[int]]
    """The indices of the hidden units, grouped by depth."""
    action_count: int
    is_convolutional = False
    state: Array = np.zeros(0)
    """The recurrent state before the decision. Given it, the graph is a function of its inputs."""

    @abstractmethod
    def forward_from_preactivations(self, preactivations: Array) -> Array:
        """Return all activations [..., units], given `inputs @ weight.T + bias`."""

    @abstractmethod
    def compute_input_gradient(self, inputs: Array, unit: int) -> Array:
        """Return the gradient [inputs] of the preactivation of `unit` at `inputs`."""

    @abstractmethod
    def get_incoming_edges(self, unit: int) -> tuple[Array, Array]:
        """Return the source nodes of `unit` and the weights of their edges."""

    @abstractmethod
    def select_edges(self) -> Edges:
        """Return the edges that are always drawn, with their weights."""

    def build_outline(self) -> NetworkOutline:
        """Return the layers and edges that the page draws for every decision."""
        return {
            "inputs": self.weight.shape[1],
            "layers": self.layers,
            "memory": len(self.state),
            "convolved": self.is_convolutional,
            "edges": self.select_edges(),
        }

    def compute_activations(self, inputs: Array) -> Array:
        """Return all activations [..., units] for `inputs` [..., inputs]."""
        return self.forward_from_preactivations(inputs @ self.weight.T + self.bias)

    def compute_ablated_preactivations(self, layout: Layout, inputs: Array) -> Array:
        """Return the first units' preactivations, with shape [1 + cells + floats, input_units].

        Row 0 is for the unchanged `inputs`. Each later row ablates one input in every frame: it
        empties a filled cell, makes an empty cell solid, or zeroes a float.
        """
        tile_count, frame_count = (
            len(layout.planes) * layout.cell_count,
            len(inputs) // layout.dense_size,
        )
        frame_stack = inputs.reshape(frame_count, -1)
        weight = self.weight.T.reshape(frame_count, layout.dense_size, -1)
        contributions = (weight * frame_stack[..., None]).sum(0)
        deltas = -contributions[tile_count:]
        if tile_count:
            cell_deltas = (
                -contributions[:tile_count]
                .reshape(len(layout.planes), layout.cell_count, -1)
                .sum(0)
            )
            is_empty = ~frame_stack[-1, :tile_count].reshape(-1, layout.cell_count).any(0)
            cell_deltas[is_empty] += weight[:, : layout.cell_count].sum(0)[is_empty]
            deltas = np.concatenate([cell_deltas, deltas])
        preactivations = contributions.sum(0) + self.bias
        return np.vstack([preactivations, preactivations + deltas])


class MlpGraph(NetworkGraph):
    """Dense layers, with a GRU before the output layer if `recurrent` is true.

    A GRU unit's preactivation is its new state, and its edges are those of its candidate state.
    """

    def __init__(self, layers: LayerWeights, activation: str, recurrent: bool = False) -> None:
        *hidden_layers, output_layer = [*layers[:-3], layers[-1]] if recurrent else layers
        self._stack: list[Layer] = []
        for weight, _ in hidden_layers:
            self._stack += [Dense(*weight.T.shape), Activation(activation)]
        if recurrent:
            weight, bias = layers[-3]
            self.state = np.zeros(state_size := len(bias) // 3)
            self._stack.append(Gru(weight.shape[1], state_size))
            hidden_layers.append((weight[-state_size:], bias[-state_size:]))
        self._stack.append(Dense(*output_layer[0].T.shape))
        bind_flat_parameters(self._stack, np.float64, extra_parameter_count=0)
        remaining_weights = iter(layers)
        for layer in self._stack:
            layer.load_weights(remaining_weights)

        self._weights = [weight.astype(float) for weight, _ in (*hidden_layers, output_layer)]
        self.weight, self.bias = self._weights[0], layers[0][1].astype(float)
        self._layer_offsets = [0, *accumulate(map(len, self._weights))]
        self.layers = [list(range(*bounds)) for bounds in pairwise(self._layer_offsets[:-1])]
        self.action_count = len(output_layer[1])

    def forward_from_preactivations(self, preactivations: Array) -> Array:
        inputs = np.array(preactivations, ndmin=2).T  # A copy, which the activation may overwrite.
        output, hidden = self._forward_layers(self._stack[1:], inputs)
        return np.concatenate([*hidden, output]).T.reshape(*preactivations.shape[:-1], -1)

    def compute_input_gradient(self, inputs: Array, unit: int) -> Array:
        depth, row = self._locate_unit(unit)
        last_layer = [layer for layer in self._stack if not isinstance(layer, Activation)][depth]
        layers = self._stack[: self._stack.index(last_layer) + 1]
        gradient = np.zeros_like(self._forward_layers(layers, inputs[:, None])[0])
        # Index from the end, because a GRU's output is its input followed by its state.
        gradient[row - len(self._weights[depth])] = 1
        for layer in reversed(layers):
            gradient = layer.backward(gradient)
        return gradient[:, 0]

    def _forward_layers(self, layers: list[Layer], activations: Array) -> tuple[Array, list[Array]]:
        """Return the last layer's output and each hidden activation, all [units, batch]."""
        hidden_activations = []
        for layer in layers:
            if isinstance(layer, Gru):
                layer.recurrent_input = RecurrentInput(
                    np.tile(self.state, (len(activations.T), 1)).T
                )
            activations = layer.forward(activations)
            if not isinstance(layer, Dense):
                hidden_activations.append(layer.state if isinstance(layer, Gru) else activations)
        return activations, hidden_activations

    def get_incoming_edges(self, unit: int) -> tuple[Array, Array]:
        depth, row = self._locate_unit(unit)
        weights = self._weights[depth][row]
        stop_index = self.weight.shape[1] + self._layer_offsets[depth]
        return np.arange(stop_index - len(weights), stop_index), weights

    def select_edges(self) -> Edges:
        """Return each unit's strongest edges. If the units are many, only some are included."""
        hidden_count = self._layer_offsets[-2]
        stride = 1 + hidden_count * _EDGES_PER_UNIT // _MAX_EDGES
        edges = []
        for unit in [
            *range(0, hidden_count, stride),
            *range(hidden_count, self._layer_offsets[-1]),
        ]:
            sources, weights = self.get_incoming_edges(unit)
            target = self.weight.shape[1] + unit
            top_indices = find_top_indices(weights, _EDGES_PER_UNIT)
            edges += [(sources[i], target, weights[i]) for i in top_indices if weights[i]]
        return pack_edges(edges)

    def _locate_unit(self, unit: int) -> tuple[int, int]:
        """Return the depth of `unit` and its row in that layer."""
        depth = int(np.searchsorted(self._layer_offsets, unit, "right")) - 1
        return depth, unit - self._layer_offsets[depth]


class NeatGraph(NetworkGraph):
    def __init__(self, network: NeatNetwork) -> None:
        self._network, self._input_size = network, network.game.layout.dense_size
        self.action_count, self.bias = len(network.game.actions), network.biases.astype(float)
        self.weight = np.zeros((len(self.bias), self._input_size))
        self._hidden_edges: list[tuple[int, int, float]] = []
        depths = [0] * len(self.bias)
        edge_fields = (network.targets.tolist(), network.sources.tolist(), network.weights.tolist())
        for target, source, weight in sorted(zip(*edge_fields, strict=True)):
            if source < self._input_size:
                self.weight[target, source] += weight
            else:
                self._hidden_edges.append((source - self._input_size, target, weight))
                depths[target] = max(depths[target], depths[source - self._input_size] + 1)
        units_by_depth: dict[int, list[int]] = {}
        for unit, depth in enumerate(depths[: -self.action_count]):
            units_by_depth.setdefault(depth, []).append(unit)
        self.layers = [units_by_depth[depth] for depth in sorted(units_by_depth)]

    def forward_from_preactivations(self, preactivations: Array) -> Array:
        activations, hidden = self._propagate_hidden(preactivations), slice(-self.action_count)
        activations[..., hidden] = activations[..., hidden].clip(-1, 1)
        return activations

    def compute_input_gradient(self, inputs: Array, unit: int) -> Array:
        is_unclipped = np.abs(self._propagate_hidden(self.weight @ inputs + self.bias)) <= 1
        grad_units = np.zeros(len(self.bias))
        grad_units[unit] = 1
        for source, target, weight in reversed(self._hidden_edges):
            grad_units[source] += grad_units[target] * weight * is_unclipped[source]
        gradient: Array = grad_units @ self.weight
        return gradient

    def get_incoming_edges(self, unit: int) -> tuple[Array, Array]:
        is_incoming = self._network.targets == unit
        return self._network.sources[is_incoming], self._network.weights[is_incoming]

    def select_edges(self) -> Edges:
        network = self._network
        edge_indices = find_top_indices(network.weights, _MAX_EDGES)
        targets = network.targets[edge_indices] + self._input_size
        return pack_edges(
            list(
                zip(
                    network.sources[edge_indices],
                    targets,
                    network.weights[edge_indices],
                    strict=True,
                )
            )
        )

    def _propagate_hidden(self, preactivations: Array) -> Array:
        """Return `preactivations` [..., units] plus the contributions of the hidden units."""
        preactivations = preactivations.copy()
        for source, target, weight in self._hidden_edges:
            activation = np.minimum(np.maximum(preactivations[..., source], -1), 1)
            preactivations[..., target] += weight * activation
        return preactivations


def find_top_indices(values: Array, count: int) -> Array:
    """Return the indices of the `count` values of largest magnitude, in descending order."""
    return np.argsort(-np.abs(values), kind="stable")[:count]


def pack_edges(edges: list[tuple[int, int, float]]) -> Edges:
    """Convert (source, target, strength) triples to parallel arrays."""
    sources, targets, strengths = np.array(edges).reshape(-1, 3).T
    return Edges(sources=sources.astype("i4"), targets=targets.astype("i4"), strengths=strengths)
