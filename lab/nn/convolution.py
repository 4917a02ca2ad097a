"""Convolution as a matrix product over patches (im2col), and the convolutional input layer."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lab.layout import ImageShape
from lab.nn import Array
from lab.nn.architecture import Architecture, Kernel
from lab.nn.inputs import EncodedBatch, ImageEncoder, extract_grids
from lab.nn.layers import Activation, InputLayer, Layer, LayerWeights, init_orthogonal
from lab.nn.matmul import matmul

_CHUNK_ELEMENTS = 100_000
"""The number of patch elements that are gathered at once. They must fit in the CPU cache."""


class Convolution(Layer):
    """Maps [samples, image.size] to [samples, output size]. It divides by `max_pixel_value`."""

    def __init__(self, image: ImageShape, kernel: Kernel, max_pixel_value: int = 1) -> None:
        self._input_shape, self._kernel, self._scale = image, kernel, 1 / max_pixel_value
        self._output_shape, stride = kernel.compute_output_shape(image), kernel.stride
        self._patch_shape = (
            image.leading_channels,
            kernel.height,
            kernel.width,
            image.trailing_channels,
        )
        self.shapes = [(math.prod(self._patch_shape), kernel.channels), (1, kernel.channels)]

        # One index gathers a run of adjacent pixels that no patch boundary divides.
        run_width = math.gcd(kernel.width, stride, image.width)
        self._run_length = run_width * image.trailing_channels
        run_indices = np.arange(image.size // self._run_length).reshape(
            image.leading_channels, image.height, -1
        )
        windows = sliding_window_view(
            run_indices, (kernel.height, kernel.width // run_width), (1, 2)
        )
        self._patch_indices = (
            windows[:, ::stride, :: stride // run_width].transpose(1, 2, 0, 3, 4).ravel()
        )
        self._chunk_size = max(_CHUNK_ELEMENTS // (len(self._patch_indices) * self._run_length), 1)

    def forward(self, inputs: Array) -> Array:
        self._inputs, (weight, bias) = inputs, self.parameters
        weight = weight * self._scale
        tiled_bias = np.tile(bias, self._output_shape.size // bias.size)
        output = np.empty((len(inputs), self._output_shape.size), weight.dtype)
        for chunk, patches in self._iterate_patches():
            matmul(patches, weight, output[chunk].reshape(len(patches), -1))
            output[chunk] += tiled_bias
        return output

    def backward(self, grad_output: Array) -> Array:
        self.accumulate_gradient(grad_output)
        return self.compute_input_gradient(grad_output)

    def accumulate_gradient(self, grad_output: Array) -> None:
        """Add the weight and bias gradients for `grad_output`, which has the output's shape."""
        weight_gradient, bias_gradient = self.gradients
        gradient_sum = np.zeros_like(weight_gradient)
        for chunk, patches in self._iterate_patches():
            gradient_sum += matmul(patches.T, grad_output[chunk].reshape(len(patches), -1))
        weight_gradient += gradient_sum * self._scale
        bias_gradient += np.add.reduce(grad_output, 0).reshape(-1, bias_gradient.size).sum(0)

    def compute_input_gradient(self, grad_output: Array) -> Array:
        """Return the loss gradient for the input, with shape [samples, image.size]."""
        (channel_count, *kernel_size, stride), (_, height, width, _) = (
            self._kernel,
            self._output_shape,
        )
        weight = (self.parameters[0] * self._scale).T
        grad_input = np.zeros((len(grad_output), *self._input_shape), grad_output.dtype)
        for start in range(0, len(grad_output), self._chunk_size):
            chunk = slice(start, start + self._chunk_size)
            grad_patches = matmul(grad_output[chunk].reshape(-1, channel_count), weight)
            grad_patches = grad_patches.reshape(-1, height, width, *self._patch_shape)
            grad_patches = grad_patches.transpose(4, 5, 0, 3, 1, 2, 6)
            for row, column in np.ndindex(*kernel_size):
                grad_region = grad_input[chunk, :, row::stride, column::stride][
                    :, :, :height, :width
                ]
                grad_region += grad_patches[row, column]
        return grad_input.reshape(len(grad_output), -1)

    def make_initial_weights(self, gain: float, rng: np.random.Generator) -> LayerWeights:
        (patch_size, channel_count), kernel = self.shapes[0], self._kernel
        weight, bias = init_orthogonal(channel_count, patch_size, gain * self._scale, rng)
        return [(weight.reshape(channel_count, -1, kernel.height, kernel.width), bias)]

    def export_weights(self) -> LayerWeights:
        """Return the weights in PyTorch's Conv2d layout: [out, in, height, width]."""
        (weight, bias), (channel_count, height, width, _) = self.parameters, self._kernel
        weight = (
            (weight * self._scale)
            .reshape(*self._patch_shape, channel_count)
            .transpose(4, 0, 3, 1, 2)
        )
        return [(weight.reshape(channel_count, -1, height, width), bias[0].copy())]

    def load_weights(self, layers: Iterator[tuple[Array, Array]]) -> None:
        (weight, bias), (leading_channels, height, width, trailing_channels) = (
            next(layers),
            self._patch_shape,
        )
        weight = weight.reshape(-1, leading_channels, trailing_channels, height, width).transpose(
            1, 3, 4, 2, 0
        )
        self.parameters[0][:] = weight.reshape(self.shapes[0]) / self._scale
        self.parameters[1][:] = bias

    def _iterate_patches(self) -> Iterator[tuple[slice, Array]]:
        """Yield each chunk of samples, and its patches as [samples * positions, patch size]."""
        pixel_runs = self._inputs.reshape(len(self._inputs), -1, self._run_length)
        dtype = self.parameters[0].dtype
        for start in range(0, len(pixel_runs), self._chunk_size):
            chunk = slice(start, start + self._chunk_size)
            patches = pixel_runs[chunk].take(self._patch_indices, 1, mode="clip")
            yield chunk, patches.reshape(-1, self.shapes[0][0]).astype(dtype, copy=False)


class ConvolutionalInputLayer(InputLayer):
    """Convolutions that all heads share, then a dense layer over their output and the floats."""

    frozen = False
    """Whether `backward` skips the convolutions, so that they do not train."""

    def __init__(self, shape: Architecture, units: int) -> None:
        self.encoder, self._shape = ImageEncoder(shape.layout, shape.frames), shape
        divisors = [shape.max_pixel_value, *[1] * len(shape.kernels)]
        self._convolutions = list(
            map(Convolution, shape.feature_map_shapes, shape.kernels, divisors, strict=False)
        )
        self._layers: list[Layer] = []
        for convolution in self._convolutions:
            self._layers += [convolution, Activation(shape.activation)]
        self._scale, last_shape = 1 / divisors[-1], shape.feature_map_shapes[-1]
        self.shapes = [
            parameter_shape for layer in self._convolutions for parameter_shape in layer.shapes
        ]
        self.shapes += [
            (last_shape.size, units),
            (shape.feature_count - last_shape.size + 1, units),
        ]

        self._float_columns = shape.float_columns
        self._feature_columns = np.delete(np.arange(shape.feature_count), self._float_columns)
        """Each feature's column in exported weights. PyTorch flattens channel by channel."""
        if shape.kernels:
            columns_by_channel = self._feature_columns.reshape(last_shape.trailing_channels, -1)
            self._feature_columns = columns_by_channel.T.ravel()

    def bind_parameters(self, parameters: list[Array], gradients: list[Array]) -> None:
        for index, layer in enumerate(self._convolutions):
            layer_slice = slice(2 * index, 2 * index + 2)
            layer.bind_parameters(parameters[layer_slice], gradients[layer_slice])
        super().bind_parameters(parameters[-2:], gradients[-2:])
        self.table_gradient = np.zeros(0, gradients[0].dtype)

    def forward(self, inputs: EncodedBatch) -> Array:
        layout, (feature_weight, float_weight) = self._shape.layout, self.parameters
        features = extract_grids(layout, inputs.rows.reshape(-1, layout.compact_size))
        features = features.reshape(len(inputs), -1)
        for layer in self._layers:
            features = layer.forward(features)
        self._features, self._floats = (
            features.astype(feature_weight.dtype, copy=False),
            inputs.floats,
        )
        output = matmul(self._features, feature_weight) * self._scale
        output += matmul(inputs.floats, float_weight)
        return output

    def backward(self, grad_output: Array) -> None:
        feature_gradient, float_gradient = self.gradients
        feature_gradient += matmul(self._features.T, grad_output * self._scale)
        float_gradient += matmul(self._floats.T, grad_output)
        if self._layers and not self.frozen:
            gradient = self._backward_layers(self._layers[1:], grad_output)
            self._convolutions[0].accumulate_gradient(gradient)

    def compute_input_gradients(self, grad_output: Array) -> tuple[Array, Array]:
        """Return the gradients for the last inputs' grids and floats, as [samples, size]."""
        grad_scalar_features = grad_output @ self.parameters[1][:-1].T
        return self._backward_layers(self._layers, grad_output), grad_scalar_features

    def _backward_layers(self, layers: list[Layer], grad_output: Array) -> Array:
        gradient = matmul(grad_output * self._scale, self.parameters[0].T)
        for layer in reversed(layers):
            gradient = layer.backward(gradient)
        return gradient

    def make_initial_units(self, units: int, gain: float, rng: np.random.Generator) -> LayerWeights:
        layers = [
            weight_and_bias
            for layer in self._convolutions
            for weight_and_bias in layer.make_initial_weights(gain, rng)
        ]
        weight, bias = init_orthogonal(units, self._shape.feature_count, gain, rng)
        weight[:, self._feature_columns] *= self._scale
        return [*layers, (weight, bias)]

    def export_units(self, units: slice) -> LayerWeights:
        feature_weight, float_weight = (matrix[:, units] for matrix in self.parameters)
        weight = np.empty((float_weight.shape[1], self._shape.feature_count), float_weight.dtype)
        weight[:, self._feature_columns] = feature_weight.T * self._scale
        weight[:, self._float_columns] = float_weight[:-1].T
        layers = [
            weight_and_bias
            for layer in self._convolutions
            for weight_and_bias in layer.export_weights()
        ]
        return [*layers, (weight, float_weight[-1].copy())]

    def load_units(self, units: slice, layers: Iterator[tuple[Array, Array]]) -> None:
        for layer in self._convolutions:
            layer.load_weights(layers)
        (weight, bias), (feature_weight, float_weight) = next(layers), self.parameters
        feature_weight[:, units] = weight[:, self._feature_columns].T / self._scale
        float_weight[:-1, units], float_weight[-1, units] = weight[:, self._float_columns].T, bias
