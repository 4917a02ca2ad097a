"""Publishes built files at content-addressed paths, where the server finds them."""

import gzip
import json
import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TypedDict

from builder.workspace import BUILD_DIRECTORY, hash_files

# A tab that was open during a rebuild still requests the old files.
KEEP_REPLACED_SECONDS = 24 * 60 * 60


class Asset(TypedDict):
    path: str
    bytes: int


def publish_files(
    files: Mapping[str, Path], build_directory: Path = BUILD_DIRECTORY
) -> dict[str, Asset]:
    """Copy `files` and gzipped copies into a directory named by their hash. Return the assets."""
    contents = {path.name: path.read_bytes() for path in files.values()}
    directory = build_directory / hash_files(contents)
    if not directory.exists():
        staging_directory = build_directory / "unfinished"
        shutil.rmtree(staging_directory, ignore_errors=True)
        staging_directory.mkdir(parents=True)
        for name, content in contents.items():
            (staging_directory / name).write_bytes(content)
            (staging_directory / f"{name}.gz").write_bytes(gzip.compress(content, mtime=0))
        staging_directory.rename(directory)
    return {
        name: Asset(path=f"{directory.name}/{path.name}", bytes=len(contents[path.name]))
        for name, path in files.items()
    }


def list_current_directories(build_directory: Path = BUILD_DIRECTORY) -> set[Path]:
    """Return the directories that the manifest refers to."""
    manifest_path = build_directory / "manifest.json"
    assets = json.loads(manifest_path.read_bytes()).values() if manifest_path.exists() else []
    return {(build_directory / asset["path"]).parent for asset in assets}


def write_manifest(assets: Mapping[str, Asset], build_directory: Path = BUILD_DIRECTORY) -> None:
    """Replace the manifest atomically, and delete the replaced directories that have expired."""
    for directory in filter(Path.is_dir, list_current_directories(build_directory)):
        directory.touch()
    temporary_path = build_directory / "manifest.draft"
    temporary_path.write_text(json.dumps(assets, indent=2))
    temporary_path.replace(build_directory / "manifest.json")
    directories = set(filter(Path.is_dir, build_directory.iterdir()))
    for directory in directories - list_current_directories(build_directory):
        if time.time() - directory.stat().st_mtime > KEEP_REPLACED_SECONDS:
            shutil.rmtree(directory)
