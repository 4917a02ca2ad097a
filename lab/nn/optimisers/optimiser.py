"""Applies Adam to a network, and saves and restores the weights and Adam's state."""

import math
from typing import NotRequired, TypedDict, cast

from lab.nn import Array
from lab.nn.network import Network
from lab.nn.optimisers.adam import Adam
from lab.nn.optimisers.edges import EdgeOptimiser
from lab.nn.optimisers.soap import Soap
from lab.nn.sparse import SparseInputLayer
from lab.state import Count, restore_array


class OptimiserState(TypedDict):
    """The network's weights, and Adam's moments as decayed sums."""

    steps: Count
    parameters: Array
    sum: Array
    square_sum: Array
    soap: NotRequired[list[Array]]
    edge_sum: NotRequired[Array]
    edge_square_sum: NotRequired[Array]


class Optimiser:
    def __init__(
        self, network: Network, betas: tuple[float, float], epsilon: float, input_rate_scales: Array
    ) -> None:
        """`input_rate_scales` scales the learning rate of a sparse layer, per dense input."""
        layer, learning_rate_scales = network.input_layer, None
        if isinstance(layer, SparseInputLayer) and (input_rate_scales != 1).any():
            learning_rate_scales = layer.expand_input_values(input_rate_scales)
        self._network, self._adam = (
            network,
            Adam(network.parameters, betas, epsilon, learning_rate_scales),
        )
        self._adam_constants = betas, epsilon
        self._edges: EdgeOptimiser | None = None
        self._arrays = {
            "parameters": network.parameters,
            "sum": self._adam.first_moment,
            "square_sum": self._adam.second_moment,
        }

    @property
    def step_count(self) -> int:
        return self._adam.step_count

    def enable_soap(self) -> None:
        """Precondition each of the network's weight matrices with SOAP."""
        network, adam = self._network, self._adam
        flat_arrays = network.parameters, network.gradient, adam.first_moment, adam.second_moment
        adam.preconditioners = list(
            map(Soap, *map(network.get_weight_matrices, flat_arrays), strict=True)
        )

    def enable_edges(self, rate_scales: Array) -> None:
        """Add an EdgeOptimiser with the [columns, rows] `rate_scales`, given a layer on tiles."""
        layer = self._network.input_layer
        if isinstance(layer, SparseInputLayer) and rate_scales.any():
            self._edges = EdgeOptimiser(*layer.get_terrain(), *self._adam_constants, rate_scales)
            self._arrays["edge_sum"] = self._edges.adam.first_moment
            self._arrays["edge_square_sum"] = self._edges.adam.second_moment

    @property
    def _soap_state(self) -> list[Array]:
        return [array for soap in self._adam.preconditioners for array in soap.state]

    def step(self, learning_rate: float, sample_count: int, max_norm: float = math.inf) -> None:
        """Update the weights from the gradient, which is a sum over `sample_count` samples."""
        self._network.input_layer.finish_gradient()
        self.apply_gradient(learning_rate, sample_count, max_norm)

    def apply_gradient(self, learning_rate: float, sample_count: int, max_norm: float) -> None:
        """Like `step`, but the caller has already called `finish_gradient`."""
        if self._edges:
            self._edges.compute_gradient()
        scale = self._adam.step(self._network.gradient, learning_rate, sample_count, max_norm)
        if self._edges:
            self._edges.step(learning_rate, scale)
        self._network.input_layer.refresh_table()

    def save(self) -> OptimiserState:
        soap_entry = {"soap": self._soap_state} if self._soap_state else {}
        return cast(OptimiserState, {"steps": self._adam.step_count, **self._arrays, **soap_entry})

    def restore(self, saved: OptimiserState) -> None:
        """Load `saved`, and discard any partial gradient."""
        self._adam.step_count = saved["steps"]
        if self._edges:
            self._edges.adam.step_count = saved["steps"]
        for key, array in self._arrays.items():
            min_value = 0 if key.endswith("square_sum") else -math.inf
            restore_array(array, cast(dict[str, Array], saved)[key], min_value, field=key)
        for array, saved_array in zip(self._soap_state, saved.get("soap", []), strict=True):
            restore_array(array, saved_array, 0 if array.ndim == 1 else -1e30, 1e30, field="soap")
        self._network.gradient.fill(0)
        self._network.input_layer.table_gradient.fill(0)
        self._network.input_layer.refresh_table()
