"""Detects the kind of a dropped file. This module imports without numpy."""

from contextlib import suppress

from lab.errors import LabError
from lab.formats.identify import FileKind, require_kind


class Files:
    def detect_kind(self, file_bytes: bytes, name: str, accepted_kinds: list[FileKind]) -> FileKind:
        """Return the first of `accepted_kinds` that fits `file_bytes`, or raise LabError."""
        for kind in accepted_kinds:
            with suppress(LabError):
                require_kind(file_bytes, name, kind)
                return kind
        return require_kind(file_bytes, name, *accepted_kinds).kind
