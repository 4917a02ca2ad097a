"""The safetensors container format. The official library has no build for Pyodide."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from lab.errors import LabError
from lab.formats.documents import read_json_object
from lab.nn import Array

_DTYPES = {"F64": "<f8", "I64": "<i8", "F32": "<f4", "I32": "<i4", "F16": "<f2", "U8": "|u1"}
_DTYPE_NAMES = {code: name for name, code in _DTYPES.items()}
_READABLE_DTYPES = _DTYPES | {"BF16": "<u2"}


def write_tensors(tensors: Mapping[str, Array], metadata: Mapping[str, str]) -> bytes:
    """Return the content of a safetensors file with `tensors` and `metadata`."""
    header: dict[str, Any] = {"__metadata__": dict(metadata)}
    # The widest types go first, which keeps every tensor aligned.
    sorted_tensors = sorted(tensors.items(), key=lambda item: -item[1].itemsize)
    offset = 0
    for name, tensor in sorted_tensors:
        data_offsets = [offset, offset := offset + tensor.nbytes]
        dtype_name = _DTYPE_NAMES[tensor.dtype.str]
        header[name] = {"dtype": dtype_name, "shape": tensor.shape, "data_offsets": data_offsets}
    header_bytes = json.dumps(header, separators=(",", ":")).encode()
    header_bytes += b" " * (-len(header_bytes) % 8)
    return b"".join(
        [
            len(header_bytes).to_bytes(8, "little"),
            header_bytes,
            *(array.ravel().data for _, array in sorted_tensors),
        ]
    )


def read_tensors(file_bytes: bytes, source_name: str) -> tuple[dict[str, Array], dict[str, str]]:
    """Return the tensors, as read-only views of `file_bytes`, and the metadata."""
    if file_bytes[8:9] != b"{":
        raise LabError(
            f"{source_name} is not a safetensors file."
            if file_bytes
            else f"{source_name} is empty."
        )
    body_start = 8 + int.from_bytes(file_bytes[:8], "little")
    if body_start > len(file_bytes):
        raise LabError(f"{source_name} is truncated: its header does not fit in the file.")
    header = read_json_object(file_bytes[8:body_start], f"{source_name}'s header")
    metadata = header.pop("__metadata__", None) or {}
    if not isinstance(metadata, dict) or not all(
        isinstance(value, str) for value in metadata.values()
    ):
        raise LabError(f"{source_name}'s metadata must hold only text.")
    body = memoryview(file_bytes)[body_start:]
    tensors = {
        name: _read_tensor(body, entry, f"{source_name}'s tensor {name!r:.60}")
        for name, entry in header.items()
    }
    offset = 0
    spans = sorted(entry["data_offsets"] for entry in header.values())
    for start, stop in [*spans, (len(body), 0)]:
        if start != offset:
            raise LabError(f"{source_name} is damaged: its tensors overlap or leave bytes unused.")
        offset = stop
    return tensors, metadata


def _read_tensor(body: memoryview, entry: Any, source_name: str) -> Array:
    match entry:
        case {
            "dtype": str(dtype_name),
            "shape": list(shape),
            "data_offsets": [int(start), int(stop)],
        } if (
            0 <= start <= stop
            and len(shape) <= 4
            and all(type(size) is int and 0 <= size < 2**31 for size in shape)
        ):
            pass
        case _:
            raise LabError(f"{source_name} has no valid type, shape and offsets.")
    if dtype_name not in _READABLE_DTYPES:
        raise LabError(
            f"{source_name} has the type {dtype_name:.20}; "
            f"this lab reads {', '.join(_READABLE_DTYPES)}."
        )
    if stop > len(body):
        raise LabError(f"{source_name} is truncated.")
    dtype = np.dtype(_READABLE_DTYPES[dtype_name])
    if math.prod(shape) * dtype.itemsize != stop - start or math.prod(filter(None, shape)) >> 28:
        raise LabError(f"{source_name} has a shape that does not match its size.")
    values = np.frombuffer(body[start:stop], dtype)
    if dtype_name == "BF16":  # numpy lacks this type, which is the upper half of a float32.
        values = (values.astype("<u4") << 16).view("<f4")
    return values.reshape(shape)
