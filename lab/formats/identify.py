"""Identifies a file's type from its content, for every reader. It imports without numpy."""

import json
import re
from typing import Final, Literal, NamedTuple

from lab.errors import LabError

FileKind = Literal[
    "model", "checkpoint", "demo", "report", "level", "sweep", "onnx", "picture", "other", "unknown"
]
"""A file of the kind `other` is recognised, but no reader accepts it."""


class FileType(NamedTuple):
    kind: FileKind
    description: str
    """A phrase for error messages, such as "a PNG image"."""
    game: str | None = None


_KIND_DESCRIPTIONS: Final[dict[FileKind, str]] = {
    **{"model": "a model", "checkpoint": "a checkpoint", "demo": "a demo", "report": "a report"},
    **{
        "level": "a level",
        "sweep": "a sweep or search file",
        "onnx": "an ONNX file",
        "picture": "an image",
    },
}
_LEVEL_DESCRIPTIONS: Final = {"skyline": "a Skyline level", "flappy": "a Flappy course"}
_UNKNOWN_JSON_TYPE: Final = FileType("unknown", "a JSON file")
_UNKNOWN_TEXT_TYPE: Final = FileType("unknown", "a text file")
_CANDIDATE_KINDS_BY_TYPE: Final = {
    _UNKNOWN_JSON_TYPE: {"demo", "report"},
    _UNKNOWN_TEXT_TYPE: {"demo", "report", "level", "sweep"},
}
"""Such a file is passed to the reader of these kinds, which can report the specific error."""

_BINARY_SIGNATURES: Final = {
    rb"\x89PNG": FileType("picture", "a PNG image"),
    rb"\xff\xd8\xff": FileType("picture", "a JPEG image"),
    rb"GIF8[79]a": FileType("picture", "a GIF image"),
    rb"RIFF....WEBP": FileType("picture", "a WebP image"),
    rb"BM....\0{4}|II\*\0|MM\0\*|....ftyp(hei|mif|avi)": FileType("picture", "an image"),
    rb"\x1aE\xdf\xa3|....ftyp": FileType("other", "a video"),
    rb"PK(\x03\x04|\x05\x06)": FileType("other", "a zip archive"),
    rb"\x1f\x8b": FileType("other", "a gzip archive"),
    rb"%PDF-": FileType("other", "a PDF document"),
    rb"SQLite format 3": FileType("other", "a database"),
    rb"\x93NUMPY": FileType("other", "a numpy array"),
    rb"\x80[\x02-\x05]": FileType("other", "a Python pickle"),
    rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]": FileType("onnx", _KIND_DESCRIPTIONS["onnx"]),
}
_TORCH_SAVE_SIGNATURE: Final = rb"PK\x03\x04|\x80[\x02-\x05]"
"""`torch.save` writes a zip archive, and its older format is a pickle."""
_FILE_TYPE_BY_JSON_KEY: Final = {
    "inputs": FileType("demo", _KIND_DESCRIPTIONS["demo"]),
    "stage": FileType("other", "a run's summary"),
    "verdict": FileType("report", _KIND_DESCRIPTIONS["report"]),
    "ranking": FileType("other", "a ranking of several models"),
}
_TEXT_SIGNATURES: Final = {
    r"(?is)(<\?xml.*?)?<svg\b": FileType("picture", "an SVG image"),
    r"(?i)<!doctype html|<html\b": FileType("other", "a web page"),
    r"\{\\rtf": FileType("other", "a rich text document"),
    r"course\s+\d": FileType("level", _LEVEL_DESCRIPTIONS["flappy"], "flappy"),
    r"seed\s+\d+\s*$": FileType("level", "a task's seed"),
    r"(?ms).*^\s*((seeds|format_version)\s*=|\[+(settings|grid|variants)\])": FileType(
        "sweep", _KIND_DESCRIPTIONS["sweep"]
    ),
    r"(?s)(?=.*[-.#])([!-~]++[ \t]*+([\r\n]\s*+|$))++$": FileType(
        "level", _LEVEL_DESCRIPTIONS["skyline"], "skyline"
    ),
}
_PREFIX_LENGTH: Final = 4096
STATE_DICT_HINT: Final = (
    "If it contains PyTorch weights, such as a state_dict, load them into their network and write "
    "an actor with lab.api.save_actor."
)


def identify_file(file_bytes: bytes) -> FileType:
    """Return the type of `file_bytes`. It never raises, and does not check that the file is
    valid.
    """
    if file_bytes[7:9] == b"\0{" and not file_bytes.startswith(b"\xfe\xff"):
        # A safetensors header: its length, and then JSON.
        header = file_bytes[8 : 8 + int.from_bytes(file_bytes[:8], "little")].decode(
            errors="replace"
        )
        kind: FileKind = (
            "checkpoint" if _find_json_string(header, "kind") == "checkpoint" else "model"
        )
        return FileType(kind, _KIND_DESCRIPTIONS[kind], _find_json_string(header, "game"))
    for signature, file_type in _BINARY_SIGNATURES.items():
        if re.match(signature, file_bytes, re.DOTALL):
            return file_type
    text = file_bytes.decode(json.detect_encoding(file_bytes), errors="replace").lstrip()
    prefix = text[:_PREFIX_LENGTH]
    if not text:
        return FileType("other", "empty")
    if re.search(r"[\x00-\x08\x0e-\x19]", prefix):
        return FileType("unknown", "a file of an unknown type")
    if re.match(r'\{\s*["}]', text):
        key = next(
            (key for key in _FILE_TYPE_BY_JSON_KEY if re.search(rf'"{key}"\s*:', text)), None
        )
        return (
            _FILE_TYPE_BY_JSON_KEY[key]._replace(game=_find_json_string(text, "game"))
            if key
            else _UNKNOWN_JSON_TYPE
        )
    return next(
        (file_type for pattern, file_type in _TEXT_SIGNATURES.items() if re.match(pattern, prefix)),
        _UNKNOWN_TEXT_TYPE,
    )


def require_kind(
    file_bytes: bytes, source_name: str, *kinds: FileKind, game: str | None = None
) -> FileType:
    """Return the type of `file_bytes`. Raise LabError unless it is one of `kinds`.

    If `game` is given, a level of another game is also rejected.
    """
    actual_type = identify_file(file_bytes)
    is_other_game = (
        actual_type.kind == "level" and game in _LEVEL_DESCRIPTIONS and actual_type.game != game
    )
    may_be_malformed = _CANDIDATE_KINDS_BY_TYPE.get(actual_type, set()) & set(kinds)
    if (actual_type.kind in kinds and not is_other_game) or may_be_malformed:
        return actual_type
    level_description = _LEVEL_DESCRIPTIONS.get(game or "", _KIND_DESCRIPTIONS["level"])
    descriptions = [
        level_description if kind == "level" else _KIND_DESCRIPTIONS[kind] for kind in kinds
    ]
    expected_description = " or ".join(
        filter(None, [", ".join(descriptions[:-1]), descriptions[-1]])
    )
    hint = (
        f" {STATE_DICT_HINT}"
        if "model" in kinds and re.match(_TORCH_SAVE_SIGNATURE, file_bytes)
        else ""
    )
    raise LabError(
        f"{source_name} is {actual_type.description}; expected {expected_description}.{hint}"
    )


def decode_level_text(file_bytes: bytes, source_name: str, game: str | None = None) -> str:
    """Return the text of a level file, for the game's `parse_level`."""
    require_kind(file_bytes, source_name, "level", game=game)
    try:
        return file_bytes.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise LabError(f"{source_name} is not UTF-8 text. Save it as UTF-8.") from None


def _find_json_string(document: str, key: str) -> str | None:
    match = re.search(rf'"{key}"\s*:\s*"([^"\\]{{1,100}})"', document)
    return match[1] if match else None
