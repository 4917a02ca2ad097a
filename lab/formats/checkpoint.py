"""The checkpoint file: a run's complete state as JSON, with arrays and bytes as tensors."""

import json
import zlib
from collections.abc import Mapping
from typing import Any, Final

import numpy as np

from lab.errors import LabError
from lab.formats.documents import (
    MAX_JSON_VALUES,
    read_json_object,
    require_format_version,
    require_size,
)
from lab.formats.identify import identify_file, require_kind
from lab.formats.limits import MAX_CHECKPOINT_BYTES as MAX_CHECKPOINT_BYTES
from lab.formats.safetensors import read_tensors, write_tensors
from lab.nn import Array

FORMAT_VERSION: Final = 3

BYTES_PER_JSON_VALUE: Final = MAX_CHECKPOINT_BYTES // MAX_JSON_VALUES
"""The size charged for each JSON value, so that one byte budget enforces both limits."""


def write_checkpoint(state: Mapping[str, object]) -> bytes:
    """Serialise `state`. Raise LabError if the result would be too large to read."""
    tensors: dict[str, Array] = {}

    def store_tensor(value: bytes | Array) -> dict[str, str]:
        name = str(len(tensors))
        if isinstance(value, bytes):
            tensors[name] = np.frombuffer(value, np.uint8)
            return {"$bytes": name}
        tensors[name] = value
        return {"$array": name}

    version = state.get("format_version", FORMAT_VERSION)
    state_json = json.dumps(state, default=store_tensor, separators=(",", ":"))
    metadata = {"format_version": str(version), "kind": "checkpoint", "state": state_json}
    file_bytes = write_tensors(
        tensors, metadata | {"checksum": _compute_checksum(state_json, tensors)}
    )
    header_end = 8 + int.from_bytes(file_bytes[:8], "little")
    value_count = sum(file_bytes.count(delimiter, 0, header_end) for delimiter in b",[{")
    if max(len(file_bytes), value_count * BYTES_PER_JSON_VALUE) > MAX_CHECKPOINT_BYTES:
        raise LabError(
            f"The run's checkpoint exceeds the limit of {MAX_CHECKPOINT_BYTES >> 20} MB."
        )
    return file_bytes


def read_checkpoint(file_bytes: bytes, source_name: str = "The checkpoint") -> dict[str, Any]:
    """Return the stored state, without migration, and with its `format_version`."""
    if identify_file(file_bytes).kind == "model":
        raise LabError(
            f"{source_name} is a model, not a checkpoint. Use it as the initial model of a new "
            "run instead."
        )
    require_kind(file_bytes, source_name, "checkpoint")
    require_size(file_bytes, MAX_CHECKPOINT_BYTES, source_name)
    tensors, metadata = read_tensors(file_bytes, source_name)
    version = {"1": 1, "2": 2}.get(metadata.get("format_version", ""), FORMAT_VERSION)
    require_format_version(metadata.get("format_version"), version, source_name)
    state_json = metadata.get("state", "")
    if metadata.get("checksum") != _compute_checksum(state_json, tensors):
        raise LabError(f"{source_name} is damaged: its checksum does not match.")

    def resolve_reference(value: dict[str, Any]) -> Any:
        if "$bytes" in value:
            return tensors[value["$bytes"]].tobytes()
        if "$array" in value:
            tensor = tensors[value["$array"]]
            # Index arrays are 32 bits wide in wasm and 64 natively.
            return tensor.astype(np.intp if tensor.dtype.kind == "i" else tensor.dtype)
        return value

    try:
        state = read_json_object(
            state_json.encode(errors="replace"), f"{source_name}'s state", resolve_reference
        )
    except KeyError, TypeError:
        raise LabError(f"{source_name} is damaged: its state cannot be read.") from None
    return state | {"format_version": version}


def _compute_checksum(state_json: str, tensors: dict[str, Array]) -> str:
    checksum = zlib.crc32(state_json.encode(errors="replace"))
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].ravel().data, checksum)
    return f"{checksum:08x}"
