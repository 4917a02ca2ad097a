"""Writes a report's files, and never overwrites a file that the lab did not write."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Final

from lab.errors import LabError
from lab.experiments.report.bundle import require_bundle_writable
from lab.formats.files import read_file_manifest, register_file, require_overwritable, write_file

PAGE_FILE: Final = "report.html"
RUNS_FILE: Final = "runs.csv"
SUMMARY_FILE: Final = "summary.csv"
LATEX_FILE: Final = "table.tex"

_FIGURE_PATTERN = r"(curves|comparison|(gap|held-out)-by-\w+)\.(svg|pdf)"
_LEGACY_SIGNATURES = {
    PAGE_FILE: " · Skyline Lab</title>",
    RUNS_FILE: "variant,seed,game,learner,recipe,decisions,",
}
"""Text near the start of each file, which identifies 0.1.0's reports. They have no manifest."""


def list_figure_stems(x: str | None) -> list[str]:
    """Return the figures' file names without suffixes. `x` is the setting of `--x`, if any."""
    return ["comparison", "curves", *([f"gap-by-{x}", f"held-out-by-{x}"] if x else [])]


def prepare_output_directory(output_directory: Path, x: str | None, replace: bool) -> None:
    """Create `output_directory`, and check that every file of the report may be written.

    Raises:
        LabError: A file is the user's, or a report exists and `replace` is false.
    """
    if all(
        name not in read_file_manifest(output_directory)
        and _has_legacy_signature(output_directory / name)
        for name in _LEGACY_SIGNATURES
    ):
        for name in _LEGACY_SIGNATURES:
            register_file(output_directory / name)
    figure_names = (
        f"{stem}.{suffix}" for stem in list_figure_stems(x) for suffix in ("svg", "pdf")
    )
    paths = [
        output_directory / name
        for name in (PAGE_FILE, RUNS_FILE, SUMMARY_FILE, LATEX_FILE, *figure_names)
    ]
    require_overwritable(*paths)
    require_bundle_writable(output_directory)
    if any(map(Path.exists, paths)) and not replace:
        raise LabError(
            f"{output_directory} already contains a report. Add --replace to overwrite it."
        )
    output_directory.mkdir(parents=True, exist_ok=True)


def write_report_files(output_directory: Path, files: Mapping[str, str | bytes]) -> list[Path]:
    """Write `files`, and return their paths.

    Other figures from an earlier report are deleted, because they would be mistaken for this
    report's.
    """
    for name, content in files.items():
        write_file(output_directory / name, content)
    for name in read_file_manifest(output_directory).keys() - files.keys():
        if re.fullmatch(_FIGURE_PATTERN, name):
            with suppress(LabError):  # An edited figure belongs to the user.
                require_overwritable(output_directory / name)
                (output_directory / name).unlink(missing_ok=True)
    return [output_directory / name for name in files]


def _has_legacy_signature(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _LEGACY_SIGNATURES[path.name].encode() in file.read(4096)
