"""Reads users' files within size limits, and writes the lab's files atomically.

The lab overwrites only files that it wrote. Each directory has a manifest of their checksums, which
protects any file that the user has added or edited.
"""

import json
import os
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock, Timeout

from lab.errors import LabError
from lab.formats.demo import MAX_DEMO_BYTES, Demo, read_demo
from lab.formats.demonstrations import Demonstration, read_demonstration
from lab.formats.documents import read_json_object, require_size
from lab.formats.identify import FileKind, decode_level_text, require_kind
from lab.formats.limits import MAX_CHECKPOINT_BYTES
from lab.formats.output_paths import require_directory_name
from lab.formats.trajectory import FILE_PREFIX
from lab.games.interface import Game, Level
from lab.games.level_names import find_level
from lab.settings import Settings

_MAX_LEVEL_BYTES = 1 << 20
_MANIFEST_NAME = ".skyline-files"
_RETRY_SECONDS = (0.02, 0.1, 0.3, 1.0, 2.0)


def read_file(path: Path, limit: int, *kinds: FileKind) -> bytes:
    """Return the content of `path`. Raise LabError if it exceeds `limit` bytes.

    If `kinds` are given, a file of another kind is rejected for its kind, whatever its size.
    """
    with path.open("rb") as file:
        file_bytes = file.read(limit + 1)
    if kinds:
        require_kind(file_bytes, str(path), *kinds)
    require_size(file_bytes, limit, str(path))
    return file_bytes


def write_file(path: Path, file_bytes: bytes | str) -> None:
    """Write `file_bytes` atomically. Raise LabError if `path` exists and the lab did not write
    it.
    """
    file_bytes = _to_bytes(file_bytes)
    old_checksum, new_checksum = _compute_file_checksum(path), zlib.crc32(file_bytes)
    if old_checksum != new_checksum:
        _require_registered(path, old_checksum)
    elif (
        new_checksum in read_file_manifest(path.parent).get(path.name, ())
        and path.read_bytes() == file_bytes
    ):
        return
    # Record both checksums first, so that the file is recognised whichever a crash leaves.
    _record_checksums(path, old_checksum, new_checksum)
    _replace_atomically(path, file_bytes)


def require_overwritable(*paths: Path) -> None:
    """Raise LabError if `write_file` would reject one of `paths`. Call it before any work."""
    for path in paths:
        _require_registered(path, _compute_file_checksum(path))


def register_file(path: Path) -> None:
    """Add `path` to the manifest. The caller must know from its content that the lab wrote it."""
    checksum = _compute_file_checksum(path) if path.is_file() else None
    if checksum is not None and checksum not in read_file_manifest(path.parent).get(path.name, ()):
        _record_checksums(path, checksum)


def read_file_manifest(directory: Path) -> dict[str, list[int]]:
    """Return the checksums of the lab's files by name, or {} if the manifest is unreadable."""
    try:
        manifest = read_json_object((directory / _MANIFEST_NAME).read_bytes(), _MANIFEST_NAME)
    except FileNotFoundError, LabError:
        return {}
    return {name: checksums for name, checksums in manifest.items() if isinstance(checksums, list)}


def _require_registered(path: Path, checksum: int | None) -> None:
    if checksum is not None and checksum not in read_file_manifest(path.parent).get(path.name, ()):
        raise LabError(
            f"{path} cannot be overwritten: the lab did not write it, or it has been changed "
            "since. "
            "Move it, or choose another path with --out."
        )


def _record_checksums(path: Path, *checksums: int | None) -> None:
    manifest = read_file_manifest(path.parent)
    manifest[path.name] = [checksum for checksum in checksums if checksum is not None]
    _replace_atomically(path.with_name(_MANIFEST_NAME), json.dumps(manifest).encode())


def _compute_file_checksum(path: Path) -> int | None:
    checksum = 0
    try:
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                checksum = zlib.crc32(block, checksum)
    except FileNotFoundError:
        return None
    return checksum


def _replace_atomically(path: Path, file_bytes: bytes) -> None:
    temporary_path = path.with_name(f".{path.name}.partial")
    _write_or_remove(temporary_path, "wb", file_bytes, fsync=True)
    # On Windows a file cannot be replaced while a virus scanner or a viewer has it open.
    for delay_seconds in _RETRY_SECONDS:
        with suppress(PermissionError):
            temporary_path.replace(path)
            return
        time.sleep(delay_seconds)
    temporary_path.replace(path)


def _to_bytes(file_bytes: bytes | str) -> bytes:
    return file_bytes.encode(errors="replace") if isinstance(file_bytes, str) else file_bytes


def write_new_file(path: Path, file_bytes: bytes | str) -> None:
    """Create `path` with `file_bytes`. Raise FileExistsError if it exists."""
    path.parent.mkdir(parents=True, exist_ok=True)
    _write_or_remove(path, "xb", _to_bytes(file_bytes), fsync=False)


def _write_or_remove(path: Path, mode: str, file_bytes: bytes, fsync: bool) -> None:
    """Write `file_bytes`, and delete the incomplete file if that fails."""
    file = path.open(mode)
    try:
        with file:
            file.write(file_bytes)
            if fsync:
                file.flush()
                os.fsync(file.fileno())
    except OSError as error:
        path.unlink()
        raise OSError(error.errno, error.strerror, str(path.parent)) from None


@contextmanager
def lock_directory(directory: Path, operation_name: str) -> Iterator[None]:
    """Create `directory` and hold an exclusive lock on it. Raise LabError if it is locked.

    The lock is also released when the process ends.
    """
    require_directory_name(directory)
    if directory.is_file():
        raise LabError(f"{directory} is a file. The {operation_name} needs a directory.")
    directory.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(directory / ".lock").acquire(blocking=False)
    except Timeout:
        raise LabError(f"Another {operation_name} is running in {directory}.") from None
    with lock:
        yield


def list_files(path: Path, suffix: str) -> list[Path]:
    """Return `[path]` for a file, or a directory's visible files with `suffix`, sorted by name."""
    if not path.is_dir():
        return [path]
    files = [file for file in path.iterdir() if file.suffix.lower() == suffix]
    files = sorted(file for file in files if not file.name.startswith("."))
    if not files:
        raise LabError(f"{path} contains no {suffix} file.")
    return files


def read_levels(game: Game, path: Path) -> list[Level]:
    """Return the levels in the file or directory `path`, or else the level that `path` names."""
    if not path.is_file() and not any(path.glob("*.txt", case_sensitive=False)):
        if level := find_level(game, str(path)):
            return [level]
        if not path.exists():
            raise LabError(
                f"{path}: No such file or directory, and no such {game.name} level name."
            )
    levels = []
    for file in list_files(path, ".txt"):
        text = decode_level_text(read_file(file, _MAX_LEVEL_BYTES, "level"), str(file), game.name)
        levels.append(game.parse_level(text, file.stem))
    return levels


def get_suite_name(path: Path) -> str:
    """Return the name of the suite that `read_levels` reads from `path`."""
    return path.resolve().stem if path.exists() else path.name


def read_demo_file(path: Path) -> Demo:
    return read_demo(read_file(path, MAX_DEMO_BYTES, "demo"), str(path))


def read_demos(path: Path) -> list[Demo]:
    return [read_demo_file(file) for file in list_files(path, ".json")]


def load_demonstrations(path: Path, game: Game, settings: Settings) -> Sequence[Demonstration]:
    """Return the content of a demo file, a directory of them or a Minari dataset.

    `path` may also be the id of a local Minari dataset. A dataset's spaces must be those of `game`,
    and the run's `settings` limit the number of decisions that are read from it.
    """
    minari_root = Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")).expanduser()
    dataset_path = path if path.exists() else minari_root / path
    for data_path in (dataset_path / "data", dataset_path):
        if (data_path / "metadata.json").is_file():
            require_minari()
            from lab.formats.dataset import read_dataset

            return read_dataset(data_path, game, getattr(settings, "clone_samples", 0))
    return list(map(_read_demonstration_file, list_files(path, ".json")))


def require_minari() -> None:
    """Raise LabError unless `lab.formats.dataset` can be imported."""
    if not (find_spec("minari") and find_spec("h5py")):
        raise LabError('Datasets need Minari: pip install "skyline-lab[datasets]".')


def _read_demonstration_file(path: Path) -> Demonstration:
    with path.open("rb") as file:
        if file.read(len(FILE_PREFIX)) != FILE_PREFIX:
            return read_demo_file(path)
    return read_demonstration(read_file(path, MAX_CHECKPOINT_BYTES), str(path))
