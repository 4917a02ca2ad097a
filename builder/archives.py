"""Writes and prunes the zip files and wheels that the browser downloads."""

import re
from collections.abc import Mapping
from pathlib import Path
from zipfile import ZipFile, ZipInfo


def write_archive(path: Path, files: Mapping[str, bytes]) -> None:
    """Write `files` to a zip file, uncompressed: the browser decodes gzip far faster than wasm."""
    with ZipFile(path, "w") as archive:
        for name, content in sorted(files.items()):
            archive.writestr(ZipInfo(name), content)


def copy_pruned(source: Path, target: Path, exclude_pattern: re.Pattern[str]) -> None:
    """Copy the archive `source` to `target`, without the entries that match `exclude_pattern`."""
    with ZipFile(source) as archive:
        names = [name for name in archive.namelist() if not exclude_pattern.search(name)]
        files = {name: archive.read(name) for name in names if not name.endswith("/")}
    write_archive(target, files)
