"""The subset of the protobuf wire format that ONNX files use."""

from collections.abc import Iterator
from typing import NamedTuple

_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}
_MAX_FIELD_NUMBER = 2**29 - 1


class Field(NamedTuple):
    number: int
    value: int | bytes
    """An int for a numeric field; bytes for a string, a packed array or a nested message."""
    encoded: bytes
    """The field as it is stored, including its tag."""


def encode_message(*fields: tuple[int, int | str | bytes]) -> bytes:
    """Encode (field number, value) pairs. Integers must not be negative."""
    chunks = []
    for field_number, value in fields:
        if isinstance(value, int):
            chunks += [_encode_varint(field_number << 3 | _VARINT), _encode_varint(value)]
        else:
            payload = value.encode() if isinstance(value, str) else value
            tag = _encode_varint(field_number << 3 | _LENGTH_DELIMITED)
            chunks += [tag, _encode_varint(len(payload)), payload]
    return b"".join(chunks)


def decode_fields(message: bytes) -> Iterator[Field]:
    """Yield the top-level fields of `message`. Raise ValueError if it is malformed."""
    offset = 0
    while offset < len(message):
        start, (tag, offset) = offset, _decode_varint(message, offset)
        field_number, wire_type = divmod(tag, 8)
        value: int | bytes
        if wire_type == _VARINT:
            value, offset = _decode_varint(message, offset)
        elif wire_type == _LENGTH_DELIMITED:
            size, offset = _decode_varint(message, offset)
            value, offset = message[offset : offset + size], offset + size
        elif size := _FIXED_SIZES.get(wire_type, 0):
            value, offset = int.from_bytes(message[offset : offset + size], "little"), offset + size
        else:
            raise ValueError(f"unsupported wire type {wire_type}")
        if offset > len(message) or not 1 <= field_number <= _MAX_FIELD_NUMBER:
            raise ValueError(f"field {field_number} is truncated or invalid")
        yield Field(field_number, value, message[start:offset])


def get_payloads(message: bytes, field_number: int) -> list[bytes]:
    """Return the strings or nested messages that `message` stores in field `field_number`."""
    values = (field.value for field in decode_fields(message) if field.number == field_number)
    return [value for value in values if isinstance(value, bytes)]


def get_string(message: bytes, field_number: int) -> str:
    """Return the string field `field_number`, or "" if it is absent. The last occurrence
    applies.
    """
    return [b"", *get_payloads(message, field_number)][-1].decode()


def _encode_varint(value: int) -> bytes:
    return (
        bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _encode_varint(value >> 7)
    )


def _decode_varint(message: bytes, offset: int) -> tuple[int, int]:
    """Return the value at `offset`, and the offset after it."""
    value = 0
    for index, byte in enumerate(message[offset : offset + 10]):
        value |= (byte & 127) << 7 * index
        if byte < 128:
            return value, offset + index + 1
    raise ValueError("a varint is truncated")
