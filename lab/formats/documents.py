"""Reads untrusted JSON documents, with limits on their size."""

import hashlib
import json
from collections.abc import Callable
from typing import Any, Final

from lab.errors import LabError

MAX_JSON_VALUES: Final = 4_000_000
"""Three bytes of JSON can occupy a hundred bytes of memory when parsed."""


def read_json_object(
    file_bytes: bytes, source_name: str, object_hook: Callable[[dict[str, Any]], Any] | None = None
) -> dict[str, Any]:
    """Parse `file_bytes` as a JSON object, or raise a LabError that names `source_name`."""
    if sum(map(file_bytes.count, b",[{")) > MAX_JSON_VALUES:
        raise LabError(f"{source_name} holds more values than the limit of {MAX_JSON_VALUES:,}.")
    try:
        document = json.loads(file_bytes, object_hook=object_hook)
    except RecursionError:
        raise LabError(f"{source_name} is nested too deeply.") from None
    except ValueError as error:
        raise LabError(f"{source_name} is not valid JSON: {error}.") from None
    if not isinstance(document, dict):
        raise LabError(f"{source_name} must be a JSON object.")
    return document


def compute_content_id(file_bytes: bytes) -> str:
    """Return the library id of a demo, model or level file with the content `file_bytes`."""
    return hashlib.sha256(file_bytes).hexdigest()[:32]


def require_size(file_bytes: bytes, limit: int, source_name: str) -> None:
    """Raise LabError if `file_bytes` has more than `limit` bytes."""
    if len(file_bytes) > limit:
        raise LabError(f"{source_name} is larger than the limit of {limit >> 20} MB.")


def require_format_version(version: object, expected_version: int, source_name: str) -> None:
    """Raise LabError unless `version`, a number or a string, equals `expected_version`."""
    if version is None:
        raise LabError(f"{source_name} has no format_version.")
    if str(version).removesuffix(".0") != str(expected_version):
        raise LabError(
            f"{source_name} is of format version {version!s:.20}; this lab reads "
            f"{expected_version}."
        )
