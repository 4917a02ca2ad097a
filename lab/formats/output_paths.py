"""Rejects an output path whose suffix names a different format from the one that is written."""

from pathlib import Path

from lab.errors import LabError

_FILE_SUFFIXES = frozenset(
    {".csv", ".html", ".json", ".md", ".pdf", ".tex", ".txt", ".xlsx"}
    | {".gif", ".jpeg", ".jpg", ".mp4", ".png", ".svg", ".webm"}
    | {".gz", ".onnx", ".pkl", ".pt", ".pth", ".safetensors", ".tar", ".zip"}
)


def require_suffix(path: Path, suffix: str) -> None:
    """Raise LabError unless the file `path` has `suffix`, in any case, or no suffix."""
    if path.suffix.lower() not in ("", suffix):
        raise LabError(
            f"The output is a {suffix} file, but {path} has the suffix {path.suffix}. "
            f"Use {path.with_suffix(suffix)}."
        )


def require_directory_name(path: Path) -> None:
    """Raise LabError if `path` would be a new directory with the suffix of a file format."""
    if path.suffix.lower() in _FILE_SUFFIXES and not path.is_dir():
        raise LabError(
            f"The output is a directory, but {path} has the file suffix {path.suffix}. "
            f"Use {path.with_suffix('')}."
        )
