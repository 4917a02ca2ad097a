"""An actor as an ONNX model: `observation` [batch, inputs] to `logits` [batch, actions].

For continuous actions, `logits` are the means. An actor with memory also takes `state` and gives
`next_state`, both [batch, units].

The `onnx` package would more than double the page's download, so the few protobuf messages that
an actor needs are written here. Field numbers are those of onnx.proto.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lab import __version__
from lab.formats.actor import Actor
from lab.formats.observe_identity import get_observe_metadata
from lab.formats.protobuf import encode_message
from lab.nn import Array
from lab.nn.network import Architecture, LayerWeights

PRODUCER_NAME = "skyline-lab"
_FLOAT_TYPE, _INT64_TYPE = 1, 7
_INT_ATTRIBUTE, _STRING_ATTRIBUTE, _INTS_ATTRIBUTE = 2, 3, 7


def write_onnx(actor: Actor) -> bytes:
    """Return the content of the ONNX file for `actor`."""
    graph, architecture, action_count = _GraphBuilder(), actor.architecture, len(actor.game.actions)
    input_sizes, output_sizes = {"observation": architecture.input_size}, {"logits": action_count}
    value_name = (
        _add_convolutions(graph, architecture, actor.layers)
        if architecture.kernels
        else "observation"
    )
    *layers, (weight, bias) = actor.layers[len(architecture.kernels) :]
    hidden_layer_count = len(architecture.hidden)
    for index, layer in enumerate(layers[:hidden_layer_count]):
        linear_name = graph.add_linear(f"layers.{index}", layer, value_name, f"linear.{index}")
        value_name = graph.add_activation(architecture.activation, linear_name, f"hidden.{index}")
    if architecture.memory:
        input_sizes["state"] = output_sizes["next_state"] = architecture.memory
        state_name = _add_gru(graph, value_name, *layers[hidden_layer_count:])
        value_name = graph.add_node(
            "Concat", [value_name, state_name], "features", _encode_int_attribute("axis", 1)
        )
    graph.add_linear(
        f"layers.{hidden_layer_count}",
        (weight[:action_count], bias[:action_count]),
        value_name,
        "logits",
    )
    graph_message = encode_message(
        *((1, node) for node in graph.nodes),
        (2, "actor"),
        *((5, tensor) for tensor in graph.tensors),
        *((11, _encode_value_info(*entry)) for entry in input_sizes.items()),
        *((12, _encode_value_info(*entry)) for entry in output_sizes.items()),
    )
    # Use the oldest sufficient versions: a runtime rejects a newer IR version for any operator.
    ir_version, opset = (9, 20) if actor.activation == "gelu" else (7, 13)
    metadata = {"game": actor.game.name, "engine_version": actor.game.engine_version}
    metadata["frames"] = actor.frames
    if actor.image_size:
        metadata |= {"observation": "pixels", "picture_size": actor.image_size}
    metadata |= get_observe_metadata(actor.game)
    if actor.requires_action_mask:
        metadata["action_mask"] = "required"
    if actor.decisions is not None:
        metadata["decisions"] = actor.decisions
    if actor.seen_levels is not None:
        metadata["trained_on"] = actor.seen_levels.to_text()
    return encode_message(
        (1, ir_version),
        (2, PRODUCER_NAME),
        (3, __version__),
        (7, graph_message),
        (8, encode_message((2, opset))),
        *((14, encode_message((1, key), (2, str(value)))) for key, value in metadata.items()),
    )


class _GraphBuilder:
    """Builds an ONNX graph. Each method adds a node and returns the name of its output."""

    def __init__(self) -> None:
        self.nodes: list[bytes] = []
        self.tensors: list[bytes] = []

    def add_node(self, operator: str, inputs: list[str], output: str, *attributes: bytes) -> str:
        fields = [*((1, name) for name in inputs), (2, output), (4, operator)]
        self.nodes.append(encode_message(*fields, *((5, attribute) for attribute in attributes)))
        return output

    def add_linear(self, name: str, layer: tuple[Array, Array], source: str, output: str) -> str:
        tensor_names = [f"{name}.weight", f"{name}.bias"]
        self.tensors += map(_encode_tensor, tensor_names, layer, strict=True)
        return self.add_node(
            "Gemm", [source, *tensor_names], output, _encode_int_attribute("transB", 1)
        )

    def add_activation(self, activation: str, source: str, output: str) -> str:
        approximation = encode_message((1, "approximate"), (4, "tanh"), (20, _STRING_ATTRIBUTE))
        attributes = [approximation] if activation == "gelu" else []
        return self.add_node(activation.capitalize(), [source], output, *attributes)

    def add_operator(
        self, operator: str, *inputs: str | Sequence[int], attribute: bytes = b""
    ) -> str:
        """Add a node with a generated output name. Integer sequences become constant inputs."""
        input_names = [
            value if isinstance(value, str) else self._add_constant(value) for value in inputs
        ]
        return self.add_node(
            operator, input_names, f"node.{len(self.nodes)}", *filter(None, [attribute])
        )

    def _add_constant(self, values: Sequence[int]) -> str:
        name = f"constant.{len(self.tensors)}"
        self.tensors.append(_encode_tensor(name, np.array(values, np.int64)))
        return name


def _add_convolutions(
    graph: _GraphBuilder, architecture: Architecture, layers: LayerWeights
) -> str:
    """Add the nodes from the dense observation to the first hidden layer's input."""
    add_operator, layout = graph.add_operator, architecture.layout
    image_shape = architecture.feature_map_shapes[0]
    start = layout.image_offset
    stop = start + image_shape.size // architecture.frames
    frames = add_operator("Reshape", "observation", (0, architecture.frames, layout.dense_size))
    value_name = add_operator(
        "Reshape", add_operator("Slice", frames, [start], [stop], [2]), (0, *image_shape)
    )
    value_name = add_operator(
        "Transpose", value_name, attribute=_encode_ints_attribute("perm", (0, 1, 4, 2, 3))
    )
    value_name = add_operator(
        "Reshape", value_name, (0, image_shape.channels, image_shape.height, image_shape.width)
    )
    for index, (kernel, layer) in enumerate(zip(architecture.kernels, layers, strict=False)):
        tensor_names = [f"convolutions.{index}.weight", f"convolutions.{index}.bias"]
        graph.tensors += map(_encode_tensor, tensor_names, layer, strict=True)
        strides = _encode_ints_attribute("strides", [kernel.stride] * 2)
        convolved = add_operator("Conv", value_name, *tensor_names, attribute=strides)
        value_name = graph.add_activation(architecture.activation, convolved, f"convolved.{index}")
    value_name, axis_attribute = (
        add_operator("Flatten", value_name),
        _encode_int_attribute("axis", 1),
    )
    if not layout.floats:
        return value_name
    float_columns = replace(architecture, kernels=()).float_columns.tolist()
    float_features = add_operator("Gather", "observation", float_columns, attribute=axis_attribute)
    return add_operator("Concat", value_name, float_features, attribute=axis_attribute)


def _add_gru(graph: _GraphBuilder, source_name: str, *layers: tuple[Array, Array]) -> str:
    """Add one GRU step: `next_state = n + z * (state - n)`, with PyTorch's gates r, z and n."""
    for input_name, (weight, bias) in zip((source_name, "state"), layers, strict=True):
        for gate, gate_weight, gate_bias in zip(
            "rzn", np.split(weight, 3), np.split(bias, 3), strict=True
        ):
            graph.add_linear(
                f"gru.{input_name}.{gate}",
                (gate_weight, gate_bias),
                input_name,
                f"{input_name}.{gate}",
            )

    add_operator = graph.add_operator
    reset_gate, update_gate = (
        add_operator(
            "Sigmoid", add_operator("Add", f"{source_name}.{gate_name}", f"state.{gate_name}")
        )
        for gate_name in "rz"
    )
    candidate = add_operator(
        "Tanh", add_operator("Add", f"{source_name}.n", add_operator("Mul", reset_gate, "state.n"))
    )
    retained_state = add_operator("Mul", update_gate, add_operator("Sub", "state", candidate))
    return graph.add_node("Add", [candidate, retained_state], "next_state")


def _encode_int_attribute(name: str, value: int) -> bytes:
    return encode_message((1, name), (3, value), (20, _INT_ATTRIBUTE))


def _encode_ints_attribute(name: str, values: Sequence[int]) -> bytes:
    return encode_message((1, name), *((8, value) for value in values), (20, _INTS_ATTRIBUTE))


def _encode_tensor(name: str, values: Array) -> bytes:
    dimension_fields = [(1, size) for size in values.shape]
    data_type, dtype = (_INT64_TYPE, "<i8") if values.dtype.kind == "i" else (_FLOAT_TYPE, "<f4")
    return encode_message(
        *dimension_fields, (2, data_type), (8, name), (9, values.astype(dtype).tobytes())
    )


def _encode_value_info(name: str, size: int) -> bytes:
    shape = encode_message((1, encode_message((2, "batch"))), (1, encode_message((1, size))))
    return encode_message(
        (1, name), (2, encode_message((1, encode_message((1, _FLOAT_TYPE), (2, shape)))))
    )
