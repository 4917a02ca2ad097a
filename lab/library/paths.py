"""The library's default directory, and adding files from the file system."""

from collections.abc import Iterator
from pathlib import Path

from platformdirs import user_data_path

from lab.formats.files import list_files, read_file
from lab.library.item_formats import MAX_FILE_BYTES, validate_any_file
from lab.library.items import AddResult
from lab.library.store import Library
from lab.training.run_directory import CHECKPOINT_FILE
from lab.training.source_code import publish_source


def get_default_directory() -> Path:
    return user_data_path("skyline-lab")


def add_path(library: Library, path: Path, include_source: bool = False) -> Iterator[AddResult]:
    """Add the file, run directory or directory of demos at `path`, and yield each result.

    A run is added without the source of its plugins and hooks, unless `include_source` is true.
    """
    if (path / CHECKPOINT_FILE).is_file():
        item_names = {path / CHECKPOINT_FILE: path.resolve().name}
    else:
        item_names = {file_path: file_path.stem for file_path in list_files(path, ".json")}
    for file_path, name in item_names.items():
        content = read_file(file_path, MAX_FILE_BYTES)
        validated_file = validate_any_file(content, str(file_path))
        if include_source and validated_file.kind == "runs":
            validated_file = validate_any_file(
                publish_source(content, str(file_path)), str(file_path)
            )
        yield library.add_item(validated_file, name)
