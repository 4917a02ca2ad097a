"""Checks a report by computing it again from the models in its `reproduce` directory."""

import csv
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from lab import __version__, plugins
from lab.distributed.process_pool import ProgressTracker
from lab.errors import LabError
from lab.experiments.report import files
from lab.experiments.report.bundle import BUNDLE_DIRECTORY, get_versions, read_bundle
from lab.experiments.report.discovery import load_finished_run, load_model
from lab.experiments.report.study import compute_study
from lab.experiments.report.variants import EvaluatedModel
from lab.experiments.sweep.job import read_run
from lab.formats.files import read_file
from lab.formats.model_files import ACTOR_FILE, read_model_bytes

_MAX_FILE_BYTES = 256 << 20
_DATA_FILES = (files.SUMMARY_FILE, files.RUNS_FILE)
_TEXT_FILES = (files.LATEX_FILE, files.PAGE_FILE)
"""Their wording depends on the lab's version."""


class Verification(NamedTuple):
    differences: list[str]
    """A description of each way in which the report differs from the recomputed one."""
    warning: str
    """It names the files that could not be compared, and is empty if there are none."""


def verify_report(directory: Path, processes: int, track_progress: ProgressTracker) -> Verification:
    """Compute the report in `directory` again, and compare its files. Write nothing.

    Raises:
        LabError: A file is missing or damaged, or the report's user code is not imported.
    """
    manifest, bundle_directory = read_bundle(directory), directory / BUNDLE_DIRECTORY
    if manifest["code"] and not plugins.get_active_code():
        name = manifest["code"][0]
        raise LabError(f"{directory} was made with {name:.80}. {plugins.format_import_hint(name)}")
    file_names, warning = [*_DATA_FILES, *_TEXT_FILES], ""
    if (report_version := manifest["versions"].get("lab", __version__)) != __version__:
        file_names = list(_DATA_FILES)
        warning = (
            f"Only {' and '.join(_DATA_FILES)} were compared. To compare "
            f"{' and '.join(_TEXT_FILES)} too, use version {report_version:.20} of the lab, which "
            "wrote them."
        )
    stored_texts = {
        name: read_file(directory / name, _MAX_FILE_BYTES).decode(errors="replace")
        for name in file_names
    }
    variants = {
        name: [
            _load_source(bundle_directory, source, name, manifest["options"]["game"])
            for source in sources
        ]
        for name, sources in manifest["variants"].items()
    }
    run_paths = [Path(run.source) for runs in variants.values() for run in runs if run.settings]
    differences = [
        f"{path / ACTOR_FILE} is not the final actor of its checkpoint."
        for path in run_paths
        if read_model_bytes(str(path)) != read_run(path).record.actor
    ]
    _, contents = compute_study(
        variants, manifest["options"], processes, track_progress, include_figures=False
    )
    for name, stored_text in stored_texts.items():
        compare = _compare_cells if name in _DATA_FILES else _compare_lines
        differences += (f"{name}, {text}" for text in compare(stored_text, str(contents[name])))
    current_versions = get_versions()
    differences += [
        f"The report was made with {name} {value}, but this installation has "
        f"{current_versions.get(name)}."
        for name, value in manifest["versions"].items()
        if differences and current_versions.get(name) != value
    ]
    return Verification(differences, warning)


def _load_source(bundle_directory: Path, source: str, name: str, game: str) -> EvaluatedModel:
    path = bundle_directory / source
    if not source.startswith("runs/"):
        return replace(load_model(str(path) if "/" in source else source, game), name=name)
    if not (run := load_finished_run(path, None)):
        raise LabError(f"{path} is not a finished run.")
    return replace(run, name=name)


def _compare_cells(stored_text: str, computed_text: str) -> Iterator[str]:
    try:
        stored_rows, computed_rows = (
            list(csv.DictReader(text.splitlines(keepends=True)))
            for text in (stored_text, computed_text)
        )
    except csv.Error as error:
        yield f"which is not CSV: {error}."
        return
    for row_number, (stored_entry, computed_entry) in enumerate(
        zip_longest(stored_rows, computed_rows, fillvalue=dict[str, str]()), 1
    ):
        for column in stored_entry | computed_entry:
            if stored_entry.get(column) != computed_entry.get(column):
                yield (
                    f"row {row_number}, {column}: stored {stored_entry.get(column)}, recomputed "
                    f"{computed_entry.get(column)}."
                )


def _compare_lines(stored_text: str, computed_text: str) -> Iterator[str]:
    """Yield the first difference. Drawings are ignored, as they depend on the installed fonts."""
    stored_lines, computed_lines = (
        re.sub(r"(?s)<svg.*?</svg>", "", text).splitlines() for text in (stored_text, computed_text)
    )
    for stored_entry, computed_entry in zip_longest(stored_lines, computed_lines, fillvalue=""):
        if stored_entry != computed_entry:
            yield f"stored line {stored_entry!r:.200}, recomputed {computed_entry!r:.200}."
            return
