"""Converts PyTorch modules or (weight, bias) pairs into an equivalent actor."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from lab.errors import LabError
from lab.formats.actor import Actor
from lab.formats.model import Model
from lab.formats.squashed_actor import SquashedActor
from lab.games.action_outputs import (
    SCALED_FORMATS,
    get_action_scale,
    get_logit_matrix,
    validate_action_format,
)
from lab.games.interface import Game
from lab.nn import Array
from lab.nn.activations import ACTIVATIONS
from lab.nn.layers import LayerWeights

Linear = tuple[Array, Array]
"""A weight [outputs, inputs] and a bias [outputs]."""

_IDENTITY = "identity"


def convert_layers(
    layers: Iterable[Any], game: Game, activation: str | None, frames: int, action_format: str
) -> Model:
    """Return an Actor or a SquashedActor. The arguments are those of `api.save_actor`."""
    validate_action_format(game, action_format)
    if isinstance(layers, Mapping):
        raise LabError(
            "layers is a state_dict, which records neither the layers' order nor their activation. "
            "Load it into its network and pass the modules, or pass (weight, bias) pairs."
        )
    dense_layers, activations = _parse_layers(layers, activation)
    output_activation = activations.pop()
    is_squashed = action_format == "squashed"
    if output_activation == "tanh" and action_format in SCALED_FORMATS:
        is_squashed = True
    elif output_activation != _IDENTITY:
        raise LabError(
            f"The last layer is followed by {output_activation}; expected no activation. For "
            "continuous actions that end in Tanh, pass action_format='squashed'."
        )
    if (
        len(activation_names := {*activations, *filter(None, [activation])}) > 1
        or activation_names - ACTIVATIONS.keys()
    ):
        raise LabError(
            f"All hidden layers must use the same activation, one of {', '.join(ACTIVATIONS)}; "
            f"got {activation_names}."
        )
    weight, bias = dense_layers[-1]
    if not game.bounds:
        logit_matrix = get_logit_matrix(game, len(bias), action_format, "The last layer")
        dense_layers[-1] = logit_matrix @ weight, logit_matrix @ bias
    elif len(bias) != len(game.actions):
        raise LabError(
            f"The last layer has {len(bias)} outputs; expected {len(game.actions)}, one per action."
        )
    else:
        if action_format == "normalised" and not is_squashed:
            scale, offset = get_action_scale(game)
            weight, bias = scale[:, None] * weight, scale * bias + offset
        dense_layers[-1] = np.vstack([weight, 0 * weight]), np.r_[bias, 0 * bias]  # log_std is 0
    actor = Actor(game, dense_layers, next(iter(activation_names), "tanh"), frames)
    return SquashedActor(game, actor) if is_squashed else actor


def _parse_layers(layers: Iterable[Any], activation: str | None) -> tuple[LayerWeights, list[str]]:
    """Return the dense layers, and the activation after each.

    Consecutive layers that are known to have no activation between them are multiplied into one.
    """
    modules = list(_flatten_modules(layers))
    operations = [_parse_module(module) for module in modules]
    has_activations = any(
        isinstance(operation, str) and operation != _IDENTITY for operation in operations
    )
    if activation and not has_activations:
        implied_activation = activation
    elif all(map(_is_pair, modules)):
        implied_activation = "tanh"
    else:
        # In a list, the user's forward method might apply an activation that is not listed.
        implied_activation = _IDENTITY if _is_sequential(layers) else ""
    dense_layers: LayerWeights = []
    activations: list[str] = []
    for operation in operations:
        if isinstance(operation, tuple):
            if dense_layers and operation[0].shape[1] != len(dense_layers[-1][1]):
                raise LabError(
                    f"A layer takes {operation[0].shape[1]} inputs; "
                    f"expected {len(dense_layers[-1][1])}, "
                    "the output count of the previous layer."
                )
            if dense_layers and not activations[-1]:
                activations[-1] = implied_activation
            if dense_layers and not activations[-1]:
                raise LabError(
                    "Two consecutive layers have no activation between them. List its module, or "
                    "Identity for none, or pass activation= if no module is an activation."
                )
            if dense_layers and activations[-1] == _IDENTITY:
                dense_layers[-1], activations[-1] = _compose_layers(dense_layers[-1], operation), ""
            else:
                dense_layers.append(operation)
                activations.append("")
        elif operation == _IDENTITY:
            if dense_layers and not activations[-1] and implied_activation != activation:
                activations[-1] = _IDENTITY
        elif operation:
            if not dense_layers or activations[-1] not in ("", _IDENTITY):
                raise LabError(f"The activation {operation} must directly follow a Linear layer.")
            activations[-1] = operation
    if not dense_layers:
        raise LabError("layers must contain at least one Linear module or (weight, bias) pair.")
    return dense_layers, [name or _IDENTITY for name in activations]


def _parse_module(module: Any) -> Linear | str | None:
    """Return a dense layer, an activation's name, or None if it has no effect on inference."""
    class_name = type(module).__name__
    if _is_pair(module):
        return _convert_linear(*module)
    if class_name == "Linear":
        return _convert_linear(module.weight, module.bias)
    if (
        class_name.lower() in (*ACTIVATIONS, _IDENTITY)
        and getattr(module, "approximate", "tanh") == "tanh"
    ):
        return class_name.lower()
    if class_name in ("Flatten", "Dropout"):
        return None
    raise LabError(f"Each module must be Linear, Tanh, ReLU or GELU('tanh'), not {module!r:.60}.")


def _compose_layers(inner_layer: Linear, outer_layer: Linear) -> Linear:
    """Return the layer that equals `outer_layer` applied after `inner_layer`: (W₂W₁, W₂b₁ + b₂)."""
    return outer_layer[0] @ inner_layer[0], outer_layer[0] @ inner_layer[1] + outer_layer[1]


def _convert_linear(weight: Any, bias: Any) -> Linear:
    weight = _convert_tensor(weight)
    bias = np.zeros(len(weight)) if bias is None else _convert_tensor(bias)
    if weight.ndim != 2 or bias.shape != weight.shape[:1]:
        raise LabError(
            f"A layer has weight {list(weight.shape)} and bias {list(bias.shape)}; expected "
            "[outputs, inputs] and [outputs]."
        )
    return weight, bias


def _convert_tensor(tensor: Any) -> Array:
    try:
        values = tensor.detach().cpu().float().numpy() if hasattr(tensor, "detach") else tensor
        return np.array(values, float, ndmin=1)
    except TypeError, ValueError:
        raise LabError(f"A weight or a bias must be an array, not {tensor!r:.60}.") from None


def _flatten_modules(layers: Iterable[Any]) -> Iterator[Any]:
    for layer in layers if hasattr(layers, "__iter__") else [layers]:
        yield from _flatten_modules(layer) if _is_sequential(layer) else [layer]


def _is_sequential(module: Any) -> bool:
    return type(module).__name__ == "Sequential"


def _is_pair(module: Any) -> bool:
    return isinstance(module, tuple | list) and len(module) == 2
