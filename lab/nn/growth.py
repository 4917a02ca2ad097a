"""Copies a trained network into a wider or deeper one, preserving its function."""

import numpy as np

from lab.nn import Array
from lab.nn.activations import ACTIVATIONS
from lab.nn.network import LayerWeights

# For each activation f, the (scale, shift) at which f(scale * x + shift) is nearly linear in x.
_LINEAR_REGIONS = {"tanh": (0.25, 0.0), "relu": (1.0, 0.0), "gelu": (1.0, 4.0)}


def grow_layers(
    old_layers: LayerWeights, new_layers: LayerWeights, activation: str
) -> LayerWeights:
    """Return the newly initialised `new_layers`, with all of `old_layers` that fits copied in.

    New units keep their random incoming weights and get zero outgoing weights, so they change no
    output at first but still learn. New layers start as the identity.
    """
    while len(old_layers) < len(new_layers):
        old_layers = _insert_identity_layer(old_layers, activation)
    old_layers = [*old_layers[: len(new_layers) - 1], old_layers[-1]]
    grown_layers = []
    for layer_index, ((weight, bias), (old_weight, old_bias)) in enumerate(
        zip(new_layers, old_layers, strict=True)
    ):
        weight, bias = weight.copy(), bias.copy()
        unit_count, input_count = np.minimum(weight.shape, old_weight.shape)
        # With more frames, the old inputs are the newest frames, which come last.
        column_slice = slice(input_count) if layer_index else slice(-input_count, None)
        weight[:unit_count] = 0
        weight[:unit_count, column_slice], bias[:unit_count] = (
            old_weight[:unit_count, column_slice],
            old_bias[:unit_count],
        )
        grown_layers.append((weight, bias))
    return grown_layers


def add_gru_layers(old_layers: LayerWeights, new_layers: LayerWeights) -> LayerWeights:
    """Return `old_layers` with the GRU of `new_layers`, whose output weights start at zero."""
    weight, bias = old_layers[-1]
    zero_weight = np.zeros((len(weight), new_layers[-1][0].shape[1] - weight.shape[1]))
    return [*old_layers[:-1], *new_layers[-3:-1], (np.hstack([weight, zero_weight]), bias)]


def _insert_identity_layer(layers: LayerWeights, activation: str) -> LayerWeights:
    """Insert an identity layer before the output layer, which inverts its scale and shift."""
    (scale, shift), (weight, bias) = _LINEAR_REGIONS[activation], layers[-1]
    unit_count = weight.shape[1]
    offset: Array = ACTIVATIONS[activation].apply(np.full(unit_count, shift))
    identity_layer = (scale * np.eye(unit_count), np.full(unit_count, shift))
    return [*layers[:-1], identity_layer, (weight / scale, bias - weight @ offset / scale)]
