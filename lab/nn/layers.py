"""The layer interfaces, and the dense and activation layers.

Activations have shape [units, samples], because numpy reduces a short first axis fastest.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from lab.nn import Array
from lab.nn.activations import ACTIVATIONS
from lab.nn.inputs import ObservationEncoder
from lab.nn.matmul import matmul

LayerWeights = list[tuple[Array, Array]]
"""For each layer, its weight of shape [outputs, inputs] and its bias of shape [outputs]."""


class Layer(ABC):
    shapes: Sequence[tuple[int, int]] = ()
    """The parameter shapes. By default, each weight matrix is followed by its bias column."""

    def bind_parameters(self, parameters: list[Array], gradients: list[Array]) -> None:
        """Store this layer's views of the network's flat parameter and gradient arrays."""
        self.parameters, self.gradients = parameters, gradients

    @abstractmethod
    def forward(self, inputs: Any) -> Array:
        """Return the output for `inputs`, and cache what `backward` needs."""

    @abstractmethod
    def backward(self, grad_output: Array) -> Any:
        """Add to `gradients`, and return the loss gradient for the last input."""

    def make_initial_weights(self, gain: float, rng: np.random.Generator) -> LayerWeights:
        return [init_orthogonal(*shape, gain, rng) for shape in self.shapes[::2]]

    def export_weights(self) -> LayerWeights:
        """Return a copy of the weights, in the layout of a model file."""
        weight_bias_pairs = zip(self.parameters[::2], self.parameters[1::2], strict=True)
        return [(weight.copy(), bias[:, 0].copy()) for weight, bias in weight_bias_pairs]

    def load_weights(self, layers: Iterator[tuple[Array, Array]]) -> None:
        """Consume as many entries of `layers` as `export_weights` returns."""
        for weight, bias in zip(self.parameters[::2], self.parameters[1::2], strict=True):
            weight[:], bias[:, 0] = next(layers)


class InputLayer(Layer):
    """The first layer of all heads. It maps an EncodedBatch to [samples, units]."""

    encoder: ObservationEncoder
    table_gradient: Array
    """The gradient of the lookup table, which `finish_gradient` moves to `gradients`."""

    def refresh_table(self) -> None:
        """Rebuild the lookup table. Call this whenever the weights change."""

    def finish_gradient(self) -> None:
        """Complete `gradients`. Call this after the last `backward` of a minibatch."""

    @abstractmethod
    def make_initial_units(
        self, units: int, gain: float, rng: np.random.Generator
    ) -> LayerWeights: ...

    @abstractmethod
    def export_units(self, units: slice) -> LayerWeights:
        """Return every weight that `units` depend on, scaled for the raw observation."""

    @abstractmethod
    def load_units(self, units: slice, layers: Iterator[tuple[Array, Array]]) -> None: ...


class Dense(Layer):
    def __init__(self, input_size: int, output_size: int) -> None:
        self.shapes = [(output_size, input_size), (output_size, 1)]

    def forward(self, inputs: Array) -> Array:
        self._inputs, (weight, bias) = inputs, self.parameters
        output = matmul(weight, inputs)
        output += bias
        return output

    def backward(self, grad_output: Array) -> Array:
        weight_gradient, bias_gradient = self.gradients
        weight_gradient += matmul(grad_output, self._inputs.T)
        bias_gradient += np.add.reduce(grad_output, 1, keepdims=True)
        return matmul(self.parameters[0].T, grad_output, np.empty_like(self._inputs))


class Activation(Layer):
    """An elementwise function. Both passes may overwrite their argument."""

    def __init__(self, name: str) -> None:
        self._apply, self._derivative = ACTIVATIONS[name]

    def forward(self, inputs: Array) -> Array:
        self._inputs, self._output = inputs, self._apply(inputs)
        return self._output

    def backward(self, grad_output: Array) -> Array:
        grad_output *= self._derivative(self._inputs, self._output)
        return grad_output


def init_orthogonal(
    output_size: int, input_size: int, gain: float, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return a random orthogonal weight of shape [output_size, input_size], and a zero bias.

    Its rows, or its columns if those are fewer, are orthogonal and have the norm `gain`.
    """
    q, r = np.linalg.qr(rng.standard_normal(sorted((output_size, input_size), reverse=True)))
    basis = q * np.sign(np.diag(r))
    return gain * (basis if output_size >= input_size else basis.T), np.zeros(output_size)


def bind_flat_parameters(
    layers: Sequence[Layer], dtype: Any, extra_parameter_count: int
) -> tuple[Array, Array]:
    """Allocate flat parameter and gradient arrays for `layers`, so that Adam makes few passes."""
    parameter_count = sum(math.prod(shape) for layer in layers for shape in layer.shapes)
    parameters, gradient = (
        np.zeros(parameter_count + extra_parameter_count, dtype) for _ in range(2)
    )
    views = split_into_views(layers, parameters), split_into_views(layers, gradient)
    for layer, layer_parameters, layer_gradients in zip(layers, *views, strict=True):
        layer.bind_parameters(layer_parameters, layer_gradients)
    return parameters, gradient


def split_into_views(layers: Sequence[Layer], flat: Array) -> list[list[Array]]:
    """Return, for each layer, a view of `flat` for each of its parameter shapes."""
    views, start = [], 0
    for layer in layers:
        slices = [slice(start, start := start + math.prod(shape)) for shape in layer.shapes]
        views.append(
            [
                flat[parameter_slice].reshape(shape)
                for parameter_slice, shape in zip(slices, layer.shapes, strict=True)
            ]
        )
    return views
