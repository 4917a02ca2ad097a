"""A network with one input layer and several heads."""

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate, chain, pairwise
from typing import cast

import numpy as np
from numpy.typing import DTypeLike

from lab.nn import Array
from lab.nn.architecture import Architecture as Architecture
from lab.nn.convolution import ConvolutionalInputLayer
from lab.nn.distributions.gaussian import Bounds, GaussianHead
from lab.nn.gru import Gru, RecurrentInput
from lab.nn.inputs import EncodedBatch, ObservationEncoder
from lab.nn.layers import (
    Activation,
    Dense,
    InputLayer,
    Layer,
    bind_flat_parameters,
    split_into_views,
)
from lab.nn.layers import LayerWeights as LayerWeights
from lab.nn.sparse import SparseInputLayer


class Network:
    """Has one head for each of `outputs`, such as an actor and a critic.

    Heads share any convolutions, and with `has_shared_layer` their first hidden layer. Otherwise
    their first layers are stored side by side in one table, so that the observation is read once.
    """

    def __init__(
        self,
        shape: Architecture,
        outputs: Sequence[int | Bounds],
        dtype: DTypeLike = np.float32,
        extra_parameter_count: int = 0,
        has_shared_layer: bool = False,
    ) -> None:
        """Each of `outputs` is an output size, or the action bounds of a Gaussian head.

        `extra_parameter_count` further parameters follow those of the layers, for a subclass to
        train.
        """
        unit_counts = (shape.hidden[0] if shape.hidden else cast(int, size) for size in outputs)
        unit_offsets = [0, *accumulate(unit_counts)]
        self._unit_slices = [slice(start, stop) for start, stop in pairwise(unit_offsets)]
        if has_shared_layer:
            self._unit_slices = self._unit_slices[:1] * len(outputs)
        self._has_shared_layer, self._is_input_frozen = has_shared_layer, False
        unit_count = self._unit_slices[-1].stop
        self.input_layer: InputLayer = (
            SparseInputLayer(ObservationEncoder(shape.layout, shape.frames), unit_count)
            if shape.is_sparse
            else ConvolutionalInputLayer(shape, unit_count)
        )
        self.shape, self.encoder = shape, self.input_layer.encoder
        self._shared_layers = [
            self.input_layer,
            *([Activation(shape.activation)] if shape.hidden else []),
        ]
        self._heads = [_build_head(shape, size) for size in outputs]
        layers = [*self._shared_layers, *chain.from_iterable(self._heads)]
        self.gru_layers = [layer for layer in layers if isinstance(layer, Gru)]
        self.parameters, self.gradient = bind_flat_parameters(layers, dtype, extra_parameter_count)

    def forward(
        self, inputs: EncodedBatch, recurrent_input: RecurrentInput | None = None
    ) -> list[Array]:
        """Return each head's output, with shape [outputs, samples].

        A network with a GRU needs `recurrent_input`, whose state stacks those of all heads.
        """
        if recurrent_input:
            states = np.split(recurrent_input.state, len(self.gru_layers))
            for layer, state in zip(self.gru_layers, states, strict=True):
                layer.recurrent_input = recurrent_input._replace(state=state)
        shared_output = _forward_layers(self._shared_layers, inputs).T
        return [
            _forward_layers(head, shared_output[unit_slice])
            for unit_slice, head in zip(self._unit_slices, self._heads, strict=True)
        ]

    @property
    def recurrent_state(self) -> Array | None:
        """The GRU states after the last `forward`, with shape [heads * units, sequences]."""
        return np.vstack([layer.state for layer in self.gru_layers]) if self.gru_layers else None

    def backward(self, output_gradients: Sequence[Array]) -> None:
        """Add to `gradient`, from the loss gradients for the outputs of the last `forward`."""
        grad_units = self.backpropagate_heads(output_gradients)
        if not self._is_input_frozen:
            self.input_layer.backward(grad_units)

    def freeze_shared_layers(self, is_frozen: bool) -> None:
        """Set whether `backward` skips the layers that the heads share."""
        self._is_input_frozen = is_frozen and self._has_shared_layer
        if isinstance(self.input_layer, ConvolutionalInputLayer):
            self.input_layer.frozen = is_frozen

    def backpropagate_heads(self, output_gradients: Sequence[Array]) -> Array:
        """Run `backward` as far as the input layer's output. Return [samples, units]."""
        gradients = [
            _backward_layers(*head_and_gradient).T
            for head_and_gradient in zip(self._heads, output_gradients, strict=True)
        ]
        grad_units = (
            reduce(np.add, gradients) if self._has_shared_layer else np.concatenate(gradients, 1)
        )
        return _backward_layers(self._shared_layers[1:], np.ascontiguousarray(grad_units))

    def get_weight_matrices(self, flat: Array) -> list[Array]:
        """Return a view of each weight matrix in `flat`, which has the layout of `parameters`."""
        layers = [self.input_layer, *chain.from_iterable(self._heads)]
        [shared_views, *head_views] = split_into_views(layers, flat)
        # The input layer's last matrices hold the units of all heads side by side.
        matrix_count = len(self.input_layer.parameters)
        input_matrices = [
            matrix[:, unit_slice]
            for matrix in shared_views[-matrix_count:]
            for unit_slice in dict.fromkeys(self._unit_slices)
        ]
        head_matrices = [view for views in head_views for view in views if view.shape[1] > 1]
        return [*shared_views[:-matrix_count:2], *input_matrices, *head_matrices]

    def initialise_weights(
        self, hidden_gain: float, output_gains: Sequence[float], rng: np.random.Generator
    ) -> None:
        """Draw orthogonal weights. `output_gains` has the gain of the last layer of each head."""
        for head_index, output_gain in enumerate(output_gains):
            unit_slice, (*hidden_layers, output_layer) = (
                self._unit_slices[head_index],
                self._heads[head_index],
            )
            layers = self.input_layer.make_initial_units(
                unit_slice.stop - unit_slice.start, hidden_gain, rng
            )
            for layer in hidden_layers:
                layers += layer.make_initial_weights(hidden_gain, rng)
            self.load_head(head_index, layers + output_layer.make_initial_weights(output_gain, rng))

    def export_head(self, head_index: int) -> LayerWeights:
        """Return a copy of one head's weights, which take the dense observation."""
        layers = [
            weight_and_bias
            for layer in self._heads[head_index]
            for weight_and_bias in layer.export_weights()
        ]
        return [*self.input_layer.export_units(self._unit_slices[head_index]), *layers]

    def load_head(self, head_index: int, layers: LayerWeights) -> None:
        """Set one head's weights from `layers`, which have the layout of `export_head`."""
        remaining_layers = iter(layers)
        self.input_layer.load_units(self._unit_slices[head_index], remaining_layers)
        for layer in self._heads[head_index]:
            layer.load_weights(remaining_layers)
        assert next(remaining_layers, None) is None
        self.input_layer.refresh_table()


def _build_head(architecture: Architecture, outputs: int | Bounds) -> list[Layer]:
    """Return the layers that follow the input layer and its activation."""
    if not architecture.hidden:
        return []
    layers: list[Layer] = []
    for input_size, output_size in pairwise(architecture.hidden):
        layers += [Dense(input_size, output_size), Activation(architecture.activation)]
    if architecture.memory:
        layers.append(Gru(architecture.hidden[-1], architecture.memory))
    feature_count = architecture.hidden[-1] + architecture.memory
    output_layer = (
        Dense(feature_count, outputs)
        if isinstance(outputs, int)
        else GaussianHead(feature_count, outputs)
    )
    return [*layers, output_layer]


def _forward_layers(layers: Sequence[Layer], activations: EncodedBatch | Array) -> Array:
    for layer in layers:
        activations = layer.forward(activations)
    return activations  # type: ignore[return-value]


def _backward_layers(layers: Sequence[Layer], grad_output: Array) -> Array:
    for layer in reversed(layers):
        grad_output = layer.backward(grad_output)
    return grad_output
