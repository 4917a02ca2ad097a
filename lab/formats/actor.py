"""The actor file: a network from a raw observation to action logits or Gaussian means."""

import re
from dataclasses import dataclass, replace
from typing import Final, Self

import numpy as np

from lab.errors import LabError
from lab.formats.actor_kinds import ACTOR_KINDS
from lab.formats.model import Model, ModelContents, parse_count, read_model_as
from lab.games.interface import Game
from lab.nn import Array
from lab.nn.activations import ACTIVATIONS
from lab.nn.architecture import Architecture, Kernel
from lab.nn.network import LayerWeights

MAX_FRAMES: Final = 16
MAX_LAYERS: Final = 16
MAX_PATCH_ELEMENTS: Final = 4_000_000
"""The maximum number of values that one convolution reads and writes for one observation."""
IMAGE_SIZES: Final = (48, 84)

_GRU_TENSOR_NAMES: Final = [(f"gru.weight_{key}_l0", f"gru.bias_{key}_l0") for key in ("ih", "hh")]


@dataclass(frozen=True, eq=False)
class Actor(Model):
    """A policy network.

    `layers` holds, in order, any convolutions, the hidden layers, any GRU's input and state
    projections, and the output layer. For continuous actions, the outputs are the means followed by
    the log standard deviations, whose weights are zero.
    """

    kinds = ACTOR_KINDS

    layers: LayerWeights
    activation: str = "tanh"
    frames: int = 1
    strides: tuple[int, ...] = ()
    """The stride of each convolution."""
    recurrent: bool = False
    image_size: int = 0
    """The side of the rendered image in pixels, or 0 if the observation is not rendered."""

    @classmethod
    def from_architecture(
        cls, game: Game, architecture: Architecture, layers: LayerWeights
    ) -> Self:
        image_shape = architecture.layout.image
        image_size = image_shape.width if image_shape and architecture.layout.lazy_image else 0
        strides = tuple(kernel.stride for kernel in architecture.kernels)
        activation, frame_count = architecture.activation, architecture.frames
        return cls(
            game, layers, activation, frame_count, strides, bool(architecture.memory), image_size
        )

    @property
    def kind(self) -> str:
        if self.strides or self.recurrent:
            return "cnn" if self.strides else "gru"
        return "gaussian" if self.game.bounds else "mlp"

    @property
    def architecture(self) -> Architecture:
        layout, convolution_count = self.game.layout, len(self.strides)
        if self.image_size and layout.make_pixel_layout:
            layout = layout.make_pixel_layout(self.image_size)
        weight_shapes = (np.atleast_2d(weight).shape for weight, _ in self.layers)
        kernels = tuple(
            Kernel(weight_shape[0], weight_shape[-2], weight_shape[-1], stride)
            for weight_shape, stride in zip(weight_shapes, self.strides, strict=False)
        )
        hidden_sizes = tuple(
            bias.size for _, bias in self.layers[convolution_count : -3 if self.recurrent else -1]
        )
        memory_size = self.layers[-2][1].size // 3 if self.recurrent else 0
        return Architecture(
            layout, hidden_sizes, self.activation, self.frames, memory_size, kernels
        )

    @property
    def output_size(self) -> int:
        return len(self.layers[-1][1])

    def remove_gru(self) -> Actor:
        """Return the actor without its GRU, to initialise a learner that is not recurrent."""
        if not self.recurrent:
            return self
        *hidden_layers, _, _, (weight, bias) = self.layers
        output_layer = weight[:, : len(hidden_layers[-1][1])], bias
        return replace(self, layers=[*hidden_layers, output_layer], recurrent=False)

    def to_contents(self) -> ModelContents:
        action_count, (weight, bias) = len(self.game.actions), self.layers[-1]
        layers = [*self.layers[:-1], (weight[:action_count], bias[:action_count])]
        name_pairs = _get_tensor_names(len(layers), len(self.strides), self.recurrent)
        tensors = {
            name: tensor.astype(np.float32)
            for name_pair, layer in zip(name_pairs, layers, strict=True)
            for name, tensor in zip(name_pair, layer, strict=True)
        }
        metadata = {"activation": self.activation, "frames": str(self.frames)}
        if self.game.bounds:
            tensors["log_std"] = bias[action_count:].astype(np.float32)
        if self.strides:
            metadata["strides"] = ",".join(map(str, self.strides))
        if self.image_size:
            metadata |= {"observation": "pixels", "picture_size": str(self.image_size)}
        return tensors, metadata

    @classmethod
    def from_contents(cls, game: Game, contents: ModelContents, source_name: str) -> Self:
        (tensors, metadata), action_count = contents, len(game.actions)
        activation, kind = metadata.get("activation", ""), metadata.get("kind", "mlp")
        if activation not in ACTIVATIONS:
            known_names = ", ".join(ACTIVATIONS)
            raise LabError(
                f"{source_name}'s activation is {activation!r:.40}, not one of {known_names}."
            )
        frame_count = parse_count(metadata.get("frames", "1"))
        if frame_count is None or not 1 <= frame_count <= MAX_FRAMES:
            raise LabError(f"{source_name}'s frames must be an integer from 1 to {MAX_FRAMES}.")
        strides = _parse_strides(metadata, source_name) if kind == "cnn" else ()
        is_recurrent = kind == "gru" or (kind == "cnn" and _GRU_TENSOR_NAMES[0][0] in tensors)
        name_pairs = _get_tensor_names(len(tensors) // 2, len(strides), is_recurrent)
        tensors = _validate_tensors(
            tensors, name_pairs, ["log_std"] * bool(game.bounds), source_name
        )
        layers = [(tensors[weight], tensors[bias]) for weight, bias in name_pairs]
        image_size = _parse_image_size(game, metadata, source_name)
        actor = cls(game, layers, activation, frame_count, strides, is_recurrent, image_size)
        _validate_shapes(actor, source_name)
        if actor.output_size != action_count:
            raise LabError(
                f"{source_name} has {actor.output_size} outputs, "
                f"and the game has {action_count} actions."
            )
        if "log_std" in tensors:
            if (
                tensors["log_std"].shape != (action_count,)
                or (np.abs(tensors["log_std"]) > 80).any()
            ):
                raise LabError(
                    f"{source_name}'s log_std must hold {action_count} values from -80 to 80."
                )
            weight, bias = layers[-1]
            layers[-1] = np.vstack([weight, 0 * weight]), np.r_[bias, tensors["log_std"]]
        return actor


def read_actor(file_bytes: bytes, source_name: str = "The model") -> Actor:
    """Parse the actor file `file_bytes`. `source_name` names it in error messages."""
    return read_model_as([Actor], file_bytes, source_name)


def has_valid_convolutions(architecture: Architecture) -> bool:
    """Return whether each kernel fits its input and stays within MAX_PATCH_ELEMENTS."""
    shapes = architecture.feature_map_shapes
    return len(shapes) > len(architecture.kernels) and all(
        0
        < output_shape.height
        * output_shape.width
        * (kernel.area * input_shape.channels + kernel.channels)
        <= MAX_PATCH_ELEMENTS
        for kernel, input_shape, output_shape in zip(
            architecture.kernels, shapes, shapes[1:], strict=False
        )
    )


def _get_tensor_names(
    layer_count: int, convolution_count: int, is_recurrent: bool
) -> list[tuple[str, str]]:
    """Return PyTorch's (weight, bias) names for each of `layer_count` layers."""
    dense_count = max(
        layer_count - convolution_count - 2 * is_recurrent,
        1 + (is_recurrent or convolution_count > 0),
    )
    prefixes = [f"convolutions.{index}" for index in range(convolution_count)]
    prefixes += [f"layers.{index}" for index in range(dense_count)]
    *hidden_names, output_names = ((f"{prefix}.weight", f"{prefix}.bias") for prefix in prefixes)
    return [*hidden_names, *(_GRU_TENSOR_NAMES if is_recurrent else []), output_names]


def _parse_strides(metadata: dict[str, str], source_name: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[1-9][0-9]?(,[1-9][0-9]?){0,7}", text := metadata.get("strides", "")):
        raise LabError(
            f"{source_name}'s strides must be 1 to 8 comma-separated integers below 100."
        )
    return tuple(map(int, text.split(",")))


def _parse_image_size(game: Game, metadata: dict[str, str], source_name: str) -> int:
    if metadata.get("observation") != "pixels":
        return 0
    if not game.layout.make_pixel_layout:
        raise LabError(
            f"{source_name} takes pixel observations, which {game.name} does not provide."
        )
    if (image_size := parse_count(metadata.get("picture_size", ""))) not in IMAGE_SIZES:
        raise LabError(
            f"{source_name}'s picture_size must be {' or '.join(map(str, IMAGE_SIZES))}."
        )
    return image_size or 0


def _validate_tensors(
    tensors: dict[str, Array],
    name_pairs: list[tuple[str, str]],
    extra_names: list[str],
    source_name: str,
) -> dict[str, Array]:
    """Check the names, types and finiteness of `tensors`, and return them as float32."""
    names = [*(name for pair in name_pairs for name in pair), *extra_names]
    if len(name_pairs) > MAX_LAYERS or set(names) != set(tensors):
        other_names = "".join(f", {name}" for name in names if not name.startswith("layers."))
        raise LabError(
            f"{source_name} must hold layers.N.weight and layers.N.bias for 1 to {MAX_LAYERS} "
            f"layers{other_names} and nothing else, but it holds "
            f"{', '.join(tensors) or 'no tensor':.200}."
        )
    for name in names:
        if tensors[name].dtype.kind != "f":
            raise LabError(f"{source_name}'s {name} must hold floats.")
        if not (np.abs(tensors[name]) <= np.finfo(np.float32).max).all():
            raise LabError(f"{source_name}'s {name} holds a value that is not a finite float32.")
    return {name: np.atleast_1d(tensors[name]).astype(np.float32) for name in names}


def _validate_shapes(actor: Actor, source_name: str) -> None:
    """Raise LabError unless each layer's input shape matches the previous layer's output."""
    architecture, convolution_count = actor.architecture, len(actor.strides)
    if convolution_count and not has_valid_convolutions(architecture):
        raise LabError(f"{source_name}'s convolutions do not fit {actor.game.name}'s observation.")
    for index, (kernel, image_shape) in enumerate(
        zip(architecture.kernels, architecture.feature_map_shapes, strict=False)
    ):
        input_shape = (image_shape.channels, kernel.height, kernel.width)
        _require_inputs(actor.layers[index], input_shape, f"{source_name}'s convolution {index}")
    widths = (architecture.feature_count, *architecture.hidden)
    for index, width in enumerate(widths[:-1]):
        _require_inputs(
            actor.layers[convolution_count + index], (width,), f"{source_name}'s layer {index}"
        )
    if actor.recurrent:
        input_layer, state_layer = actor.layers[-3:-1]
        if not input_layer[1].size == state_layer[1].size == 3 * architecture.memory:
            raise LabError(
                f"{source_name}'s GRU must have 3 input biases and 3 state biases per unit."
            )
        _require_inputs(input_layer, widths[-1:], f"{source_name}'s GRU")
        _require_inputs(state_layer, (architecture.memory,), f"{source_name}'s GRU's state")
    output_name = "last layer" if actor.recurrent else f"layer {len(architecture.hidden)}"
    _require_inputs(
        actor.layers[-1], (widths[-1] + architecture.memory,), f"{source_name}'s {output_name}"
    )


def _require_inputs(
    layer: tuple[Array, Array], input_shape: tuple[int, ...], source_name: str
) -> None:
    weight, bias = layer
    if bias.ndim != 1 or not weight.size or weight.shape != (bias.size, *input_shape):
        raise LabError(
            f"{source_name} must take {' × '.join(map(str, input_shape))} inputs and have a bias "
            f"for each output, but its shapes are {list(weight.shape)} and {list(bias.shape)}."
        )
