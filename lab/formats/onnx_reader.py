"""Reads external data, metadata and the output operator from an ONNX file.

Evaluation requires only onnxruntime, which exposes neither the graph nor the external data, so
this module reads the protobuf itself. Field numbers are those of onnx.proto.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Final

from lab.errors import LabError
from lab.formats.onnx import PRODUCER_NAME
from lab.formats.protobuf import decode_fields, encode_message, get_payloads, get_string

MAX_EXTERNAL_DATA_BYTES: Final = 256 << 20

_TENSOR_PATHS: Final = {
    "model": {7: "graph", 20: "training_info", 25: "function"},
    "training_info": {1: "graph", 2: "graph"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "tensor", 15: "sparse_tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph"}
    | {22: "sparse_tensor", 23: "sparse_tensor"},
    "sparse_tensor": {1: "tensor", 2: "tensor"},
}
"""For each message type, the fields that can contain a tensor, and their message types."""
_PRODUCER_FIELD, _GRAPH_FIELD, _METADATA_FIELD = 2, 7, 14
_GRAPH_NODE_FIELD, _GRAPH_OUTPUT_FIELD = 1, 12
_NODE_INPUT_FIELD, _NODE_OUTPUT_FIELD, _NODE_OPERATOR_FIELD = 1, 2, 4
_RAW_DATA_FIELD, _EXTERNAL_DATA_FIELD, _DATA_LOCATION_FIELD = 9, 13, 14
_PASS_THROUGH_OPERATORS: Final = {"Cast", "Clip", "Flatten", "Identity", "Reshape", "Squeeze"}


def embed_external_data(file_bytes: bytes, directory: Path | None, name: str) -> bytes:
    """Return the ONNX model `file_bytes` with every external tensor embedded.

    The result refers to no file, so its hash covers all weights. A model without external data is
    returned unchanged.

    Args:
        file_bytes: The ONNX file's content.
        directory: The only directory from which data is read. With None, external data is an error.
        name: The model's name in error messages.
    """
    with _reject_malformed(name):
        return _Embedder(directory, name).embed_message(file_bytes, "model")


def get_action_format(file_bytes: bytes, name: str) -> str:
    """Return the action format that the model states, or "". The lab's exports are `direct`."""
    with _reject_malformed(name):
        default_format = (
            "direct" if get_string(file_bytes, _PRODUCER_FIELD) == PRODUCER_NAME else ""
        )
        return _get_string_map(file_bytes, _METADATA_FIELD).get("action_format", default_format)


def add_action_format(file_bytes: bytes, action_format: str, name: str) -> bytes:
    """Return `file_bytes` with `action_format` in its metadata, unless it already states one."""
    if not action_format or get_action_format(file_bytes, name):
        return file_bytes
    return file_bytes + encode_message(
        (_METADATA_FIELD, encode_message((1, "action_format"), (2, action_format)))
    )


def get_output_operator(file_bytes: bytes, name: str) -> str:
    """Return the operator that computes the first output, ignoring casts, clips and reshapes."""
    with _reject_malformed(name):
        graph = b"".join(get_payloads(file_bytes, _GRAPH_FIELD))
        producers = {
            output: node
            for node in get_payloads(graph, _GRAPH_NODE_FIELD)
            for output in get_payloads(node, _NODE_OUTPUT_FIELD)
        }
        value_name = get_string(get_payloads(graph, _GRAPH_OUTPUT_FIELD)[0], 1).encode()
        while node := producers.pop(value_name, None):
            if (operator := get_string(node, _NODE_OPERATOR_FIELD)) not in _PASS_THROUGH_OPERATORS:
                return operator
            value_name = get_payloads(node, _NODE_INPUT_FIELD)[0]
    return ""


class _Embedder:
    def __init__(self, directory: Path | None, name: str) -> None:
        self._directory, self._name = directory and directory.resolve(), name
        self._embedded_bytes = 0

    def embed_message(self, message: bytes, message_type: str) -> bytes:
        if message_type == "tensor":
            return self._embed_tensor(message)
        encoded_fields = []
        for field_number, value, encoded in decode_fields(message):
            child_type = _TENSOR_PATHS[message_type].get(field_number)
            if child_type and isinstance(value, bytes):
                child = self.embed_message(value, child_type)
                encoded_fields.append(
                    encoded if child == value else encode_message((field_number, child))
                )
            else:
                encoded_fields.append(encoded)
        return b"".join(encoded_fields)

    def _embed_tensor(self, tensor: bytes) -> bytes:
        fields = list(decode_fields(tensor))
        if not any(field.number == _DATA_LOCATION_FIELD and field.value for field in fields):
            return tensor
        raw_data = self._read_data(_get_string_map(tensor, _EXTERNAL_DATA_FIELD))
        replaced_field_numbers = (_RAW_DATA_FIELD, _EXTERNAL_DATA_FIELD, _DATA_LOCATION_FIELD)
        retained_fields = b"".join(
            field.encoded for field in fields if field.number not in replaced_field_numbers
        )
        return retained_fields + encode_message((_RAW_DATA_FIELD, raw_data))

    def _read_data(self, reference: dict[str, str]) -> bytes:
        location = reference.get("location", "")
        error_prefix = f"{self._name} stores weights in the external file {location!r:.100}"
        if self._directory is None:
            raise LabError(f"{error_prefix}, so it must be opened by its path.")
        path = (self._directory / location).resolve()
        if not path.is_relative_to(self._directory):
            raise LabError(
                f"{error_prefix}, which is outside the model's directory {self._directory}."
            )
        if not path.is_file():
            raise LabError(f"{error_prefix}, which is missing. Copy it to {self._directory}.")
        file_size, offset = path.stat().st_size, int(reference.get("offset", 0))
        length = int(reference.get("length", file_size - offset))
        if not 0 <= offset <= offset + length <= file_size:
            raise LabError(
                f"{error_prefix}, which has {file_size:,} bytes; expected {length:,} bytes at "
                f"offset {offset:,}."
            )
        self._embedded_bytes += length
        if self._embedded_bytes > MAX_EXTERNAL_DATA_BYTES:
            raise LabError(
                f"{error_prefix}, and exceeds the limit of {MAX_EXTERNAL_DATA_BYTES >> 20} MB."
            )
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(length)


def _get_string_map(message: bytes, field_number: int) -> dict[str, str]:
    return {
        get_string(entry, 1): get_string(entry, 2) for entry in get_payloads(message, field_number)
    }


@contextmanager
def _reject_malformed(name: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, IndexError, RecursionError) as error:
        raise LabError(f"{name} is not a valid ONNX file: {error!s:.200}.") from None
