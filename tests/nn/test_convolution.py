"""Compares convolutional networks and the Gaussian head with autograd on a reference."""

from itertools import product

import autograd
import autograd.numpy as anp
import numpy as np
import pytest
from autograd.misc import flatten

from lab.games.catalogue import GAMES
from lab.layout import ImageShape, Layout, infer_image_shape
from lab.nn.architecture import Architecture, Kernel
from lab.nn.distributions.gaussian import Gaussian
from lab.nn.inputs import dense_view, to_compact
from lab.nn.network import Network

SKYLINE_LAYOUT = GAMES["skyline"].layout
CHANNELS_LAST = Layout(("a", "b", "c"), image=ImageShape(1, 9, 11, 3), image_offset=2)
CHANNELS_FIRST = Layout((), image=ImageShape(2, 12, 12, 1))
ARCHITECTURES = [
    Architecture(
        CHANNELS_LAST,
        (5,),
        "tanh",
        2,
        kernels=(Kernel(4, 3, 3, 2), Kernel(3, 2, 2, 1)),
        max_pixel_value=255,
    ),
    Architecture(
        CHANNELS_FIRST,
        (4, 3),
        "relu",
        kernels=(Kernel(3, 4, 4, 2), Kernel(2, 2, 2, 3)),
        max_pixel_value=255,
    ),
    Architecture(
        CHANNELS_FIRST, (4,), kernels=(Kernel(3, 6, 4, 2), Kernel(2, 2, 3, 2)), max_pixel_value=255
    ),
    Architecture(CHANNELS_LAST, (4,), "gelu", 2, max_pixel_value=255),
    Architecture(SKYLINE_LAYOUT, (4,), "tanh", kernels=(Kernel(2, 3, 3, 1),)),
    Architecture(
        SKYLINE_LAYOUT.make_pixel_layout(48),
        (3,),
        "tanh",
        2,
        kernels=(Kernel(2, 4, 4, 4),),
        max_pixel_value=255,
    ),
]
ACTIVATIONS = {
    "tanh": anp.tanh,
    "relu": lambda x: anp.maximum(x, 0),
    "gelu": lambda x: 0.5 * x * (1 + anp.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))),
}


def make_observations(architecture, count, rng, observations):
    layout, count = architecture.layout, count * architecture.frames
    if layout.planes or layout.lazy_image:
        return b"".join(observations[:count])
    dense_inputs = rng.integers(0, 256, (count, layout.dense_size)).astype("f4")
    dense_inputs[:, : layout.image_offset] /= 100
    dense_inputs[:, layout.image_offset + layout.image.size :] /= -100
    observation_bytes = to_compact(layout, dense_inputs)
    assert (dense_view(layout, observation_bytes) == dense_inputs).all()
    return observation_bytes


def forward_reference(architecture, layers, dense_inputs):
    """Compute the output by PyTorch's equations, one kernel position at a time."""
    activation, layout = ACTIVATIONS[architecture.activation], architecture.layout
    frames = dense_inputs.reshape(-1, architecture.frames, layout.dense_size)
    features = frames.reshape(len(frames), -1)
    if architecture.kernels:
        image_offset, (_, height, width, channel_count) = layout.image_offset, layout.grid
        image_indices = np.arange(image_offset, image_offset + layout.grid.size)
        features = frames[..., image_indices].reshape(len(frames), -1, height, width, channel_count)
        features = features.transpose(0, 1, 4, 2, 3).reshape(len(frames), -1, height, width)
        for (_, *kernel_size, stride), (weight, bias) in zip(
            architecture.kernels, layers, strict=False
        ):
            rows, columns = (
                range(0, limit + 1, stride)
                for limit in np.subtract(features.shape[2:], kernel_size)
            )
            positions = [
                anp.einsum(
                    "sihw,oihw->so",
                    features[:, :, y : y + kernel_size[0], x : x + kernel_size[1]],
                    weight,
                )
                + bias
                for y, x in product(rows, columns)
            ]
            features = activation(anp.stack(positions, 2))
            features = anp.reshape(features, (len(frames), -1, len(rows), len(columns)))
        floats = np.delete(frames, image_indices, 2).reshape(len(frames), -1)
        features = anp.concatenate([anp.reshape(features, (len(frames), -1)), floats], 1)
    *hidden_layers, (weight, bias) = layers[len(architecture.kernels) :]
    for hidden_weight, hidden_bias in hidden_layers:
        features = activation(anp.dot(features, hidden_weight.T) + hidden_bias)
    return (anp.dot(features, weight.T) + bias).T


def compute_directional_derivative(network, direction, compute_loss, head_count):
    """Return the derivative of `compute_loss(exported_heads)` along `direction`."""
    initial_parameters, initial_heads = (
        network.parameters.copy(),
        [network.export_head(head) for head in range(head_count)],
    )
    network.parameters += direction
    shifted_heads = [network.export_head(head) for head in range(head_count)]
    network.parameters[:] = initial_parameters
    flat_vectors = [
        flatten(layers)[0]
        for layers in (autograd.grad(compute_loss)(initial_heads), shifted_heads, initial_heads)
    ]
    return flat_vectors[0] @ (flat_vectors[1] - flat_vectors[2])


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_outputs_and_gradients_match_autograd(architecture, observations):
    rng, network = np.random.default_rng(0), Network(architecture, [3, 1], np.float64)
    network.initialise_weights(1.0, [1.0, 1.0], rng)
    network.parameters += rng.normal(0, 0.05, len(network.parameters))
    observation_bytes = make_observations(architecture, 5, rng, observations)
    dense_inputs = dense_view(architecture.layout, observation_bytes).astype(float)
    weights = [rng.normal(size=(size, 5)) for size in (3, 1)]

    outputs = network.forward(network.encoder.encode(observation_bytes))
    for head, output in enumerate(outputs):
        np.testing.assert_allclose(
            output, forward_reference(architecture, network.export_head(head), dense_inputs), 1e-9
        )
    network.backward([weight.copy() for weight in weights])

    def compute_loss(heads):
        pairs = zip(heads, weights, strict=True)
        return sum(
            anp.sum(forward_reference(architecture, layers, dense_inputs) * weight)
            for layers, weight in pairs
        )

    for _ in range(2):
        direction = rng.normal(size=len(network.parameters))
        assert network.gradient @ direction == pytest.approx(
            compute_directional_derivative(network, direction, compute_loss, 2)
        )

    loaded_network = Network(architecture, [3, 1], np.float64)
    loaded_network.load_head(0, network.export_head(0))
    np.testing.assert_allclose(
        loaded_network.forward(loaded_network.encoder.encode(observation_bytes))[0],
        outputs[0],
        1e-9,
    )


def test_gaussian_and_its_head_match_autograd():
    rng, architecture = np.random.default_rng(1), Architecture(Layout(("a", "b")), (4,))
    network = Network(architecture, [[(0.0, 100.0), (-np.inf, np.inf), (-0.5, 0.5)]], np.float64)
    network.initialise_weights(1.0, [0.0], rng)
    dense_inputs = rng.normal(size=(6, 2)).astype("f4")
    inputs = network.encoder.encode(dense_inputs.tobytes())
    np.testing.assert_allclose(
        network.forward(inputs)[0][:, 0], [50, 0, 0, *np.log([50, 1, 0.5])], atol=1e-6
    )

    network.parameters += rng.normal(0, 0.3, len(network.parameters))
    outputs, weights = network.forward(inputs)[0], rng.normal(size=(2, 6))
    actions = Gaussian.encode_actions(Gaussian.sample(outputs, rng.normal(size=(3, 6))), 3)

    def compute_log_prob_and_entropy(heads):
        means, log_std = anp.split(
            forward_reference(architecture, heads[0], dense_inputs.astype(float)), 2
        )
        variance = anp.exp(2 * log_std)
        density = (
            anp.exp(-((actions - means) ** 2) / (2 * variance)) / (2 * np.pi * variance) ** 0.5
        )
        entropy = 0.5 * anp.log(2 * np.pi * np.e * variance)
        return anp.stack([anp.sum(anp.log(density), 0), anp.sum(entropy, 0)])

    policy = Gaussian(outputs)
    expected = compute_log_prob_and_entropy([network.export_head(0)])
    np.testing.assert_allclose([policy.compute_log_prob(actions), policy.entropy], expected)
    network.backward([policy.backward(actions, *weights)])
    direction = rng.normal(size=len(network.parameters))
    derivative = compute_directional_derivative(
        network, direction, lambda heads: anp.sum(compute_log_prob_and_entropy(heads) * weights), 1
    )
    assert network.gradient @ direction == pytest.approx(derivative)


@pytest.mark.parametrize(
    ("shape", "image_shape"),
    [
        ((64, 64, 3), (1, 64, 64, 3)),
        ((3, 64, 64), (3, 64, 64, 1)),
        ((210, 160, 3), (1, 210, 160, 3)),
        ((3, 60, 80), (3, 60, 80, 1)),
        ((84, 84), (1, 84, 84, 1)),
        ((4, 84, 84, 3), (4, 84, 84, 3)),
        ((5, 5, 20), (1, 5, 5, 20)),
        ((10, 10, 10), (1, 10, 10, 10)),
        ((128,), None),
        ((4, 128), None),
    ],
)
def test_image_axes_are_inferred_from_shape(shape, image_shape):
    assert infer_image_shape(shape) == image_shape


@pytest.mark.parametrize("image_size", [48, 84])
def test_rendered_image_matches_tiles_and_runner_position(observations, image_size):
    cell_size = image_size // 12
    for observation in observations[::10]:
        dense_inputs = dense_view(SKYLINE_LAYOUT, observation)[0]
        image = dense_view(SKYLINE_LAYOUT.make_pixel_layout(image_size), observation).reshape(
            image_size, image_size, 3
        )
        solid, ledge, hazard = dense_inputs[:432].reshape(3, 12, 12).astype(bool)
        assert ((image[cell_size - 1 :: cell_size, ::cell_size, 0] == 255) == hazard).all()
        assert ((image[::cell_size, ::cell_size, 2] == 255) == ledge).all()
        assert ((image[::cell_size, ::cell_size, 2] == 170) == solid).all()
        runner_pixels = np.where(image[..., 1] > 60, image[..., 1], 0)
        centre = [
            (runner_pixels * axis).sum() / runner_pixels.sum() + 0.5
            for axis in np.indices(runner_pixels.shape)
        ]
        expected = np.array([5.5 + dense_inputs[435] / 2, 2.5 + dense_inputs[434] / 2]) * cell_size
        np.testing.assert_allclose(centre, expected, atol=0.3)
