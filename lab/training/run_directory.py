"""Writes a run's files to its output directory, without overwriting the user's files."""

import json
from pathlib import Path

from lab.errors import LabError
from lab.evaluation.report import Report
from lab.evaluation.tables import format_report_csv, format_report_markdown
from lab.formats.checkpoint import MAX_CHECKPOINT_BYTES
from lab.formats.demo import write_demo
from lab.formats.files import (
    read_file,
    read_file_manifest,
    register_file,
    require_overwritable,
    write_file,
)
from lab.formats.model_files import ACTOR_FILE, BEST_ACTOR_FILE, SUMMARY_FILE, read_run_summary
from lab.training.checkpoints import RunRecord, make_run_record, read_record, save_run
from lab.training.trainer import Trainer

CHECKPOINT_FILE = "checkpoint.safetensors"
_METRICS_FILE = "metrics.jsonl"
_RUN_FILES = ACTOR_FILE, BEST_ACTOR_FILE, _METRICS_FILE, SUMMARY_FILE
_REPORT_FILES = {
    kind: [f"{stem}.{suffix}" for suffix in ("json", "md", "csv")]
    for kind, stem in {"final": "report", "clone": "clone-report"}.items()
}


def read_checkpoint_file(path: Path) -> bytes:
    """Return the checkpoint at `path`, which is the file or its run's directory."""
    return read_file(path / CHECKPOINT_FILE if path.is_dir() else path, MAX_CHECKPOINT_BYTES)


def register_existing_run(path: Path) -> RunRecord | None:
    """Return the run stored in `path`, if any, and register its files as replaceable.

    The metrics file needs this because it grows between saves. The other files are unregistered if
    the directory is from release 0.1.0, or was copied without its hidden files.
    """
    if not (path / CHECKPOINT_FILE).exists():
        return None
    stored_run = read_record(read_checkpoint_file(path), str(path / CHECKPOINT_FILE))
    files = [path / CHECKPOINT_FILE]
    if is_saved_in(path, stored_run):
        files.append(path / _METRICS_FILE)
        if SUMMARY_FILE not in read_file_manifest(path):
            files += [path / ACTOR_FILE, path / SUMMARY_FILE]
            files += path.glob(f"demos/{stored_run.id[:8]}-*.json")
            files += [path / BEST_ACTOR_FILE] * bool(stored_run.history.best_actor)
            files += _find_unchanged_reports(path, stored_run)
    for file in files:
        register_file(file)
    return stored_run


def is_saved_in(path: Path, run: Trainer | RunRecord) -> bool:
    """Return whether `path` is the output directory of `run`.

    It is not if it contains a run that `run` would replace, or only a copy of the checkpoint.
    """
    return read_run_summary(path).get("id") == run.id


def list_replaceable_files(path: Path) -> list[Path]:
    """Return the files of the run in `path`, apart from its checkpoint, or [] if there is no run.

    Raise LabError if the user has changed one of them.
    """
    if not (record := register_existing_run(path)):
        return []
    names = [*_RUN_FILES, *_REPORT_FILES["final"], *_REPORT_FILES["clone"]]
    files = [*(path / name for name in names), *path.glob(f"demos/{record.id[:8]}-*.json")]
    require_overwritable(*files)
    return files


def replace_run(path: Path, run: Trainer) -> None:
    """Replace the run in `path` with a checkpoint of `run`, which RunDirectory then opens.

    Nothing is deleted until the new checkpoint is on disk and has been read back. After a crash at
    any point, the directory has a checkpoint of one of the two runs.
    """
    old_files, staged_path = list_replaceable_files(path), path / f".new-{CHECKPOINT_FILE}"
    staged_path.unlink(missing_ok=True)
    write_file(staged_path, save_run(run))
    read_record(read_checkpoint_file(staged_path), str(staged_path))
    for file in old_files:
        file.unlink(missing_ok=True)
    staged_path.replace(path / CHECKPOINT_FILE)


def format_run_summary(record: RunRecord) -> str:
    """Return the content of the run's `run.json`."""
    report = record.history.reports.get("final")
    final_summary = report and {"verdict": report["verdict"], "results": report["results"]}
    return json.dumps({**record.build_summary(), "final": final_summary})


def _find_unchanged_reports(path: Path, existing_run: RunRecord) -> list[Path]:
    return [
        path / name
        for kind, report in existing_run.history.reports.items()
        for name, text in zip(_REPORT_FILES[kind], _format_report_files(report), strict=True)
        if (path / name).is_file() and (path / name).read_bytes() == text.encode(errors="replace")
    ]


def _format_report_files(report: Report) -> tuple[str, str, str]:
    return json.dumps(report), format_report_markdown(report), format_report_csv(report)


class RunDirectory:
    def __init__(self, path: Path, run: Trainer) -> None:
        """Save `run` in `path`.

        Raise LabError if that would overwrite another run, a later state of this one, or a user's
        file.
        """
        self.path, self._run = path, run
        stored_run = register_existing_run(path)
        if stored_run and (stored_run.id != run.id or stored_run.decisions > run.decisions):
            raise LabError(
                f"{path} already contains a run. Choose another directory, resume that run "
                "(--resume), or replace it (--overwrite)."
            )
        owns_directory = stored_run and is_saved_in(path, stored_run)
        reports = stored_run.history.reports if stored_run and owns_directory else {}
        self._written_reports = {
            name
            for kind, report in reports.items()
            for name in _REPORT_FILES[kind]
            if report == run.history.reports.get(kind) and (path / name).exists()
        }
        """A report never changes, so its files are written once. The user may then edit them."""
        file_names = [*_RUN_FILES, *_REPORT_FILES["final"]]
        file_names += _REPORT_FILES["clone"] * ("cloning" in run.planned_stages)
        files = [path / name for name in file_names if name not in self._written_reports]
        # An interrupted first save leaves a checkpoint without a summary.
        is_foreign = not owns_directory and (not stored_run or (path / SUMMARY_FILE).exists())
        if is_foreign and (conflicts := [file for file in files if file.exists()]):
            raise LabError(
                f"{path} already contains {conflicts[0].name}, which this run would replace. "
                "Move it, or choose another directory."
            )
        require_overwritable(*files)
        self.save()
        if "final" not in run.history.reports:  # A report on disk describes an earlier actor.
            for name in _REPORT_FILES["final"]:
                (path / name).unlink(missing_ok=True)
        # After a crash, the file may have rows that the checkpoint does not.
        write_file(path / _METRICS_FILE, run.history.metrics.read_bytes())
        self._metrics_offset = len(run.history.metrics)

    def append_metrics(self) -> None:
        """Append the rows that have been logged since the last call to the metrics file."""
        metrics = self._run.history.metrics
        with (self.path / _METRICS_FILE).open("ab") as file:
            file.write(metrics.read_bytes(self._metrics_offset))
        self._metrics_offset = len(metrics)

    def save(self) -> None:
        """Write all files. The checkpoint is first, because the others can be rebuilt from it."""
        history, record = self._run.history, make_run_record(self._run)
        write_file(self.path / CHECKPOINT_FILE, save_run(self._run))
        self.save_actor()
        if history.best_actor:
            write_file(self.path / BEST_ACTOR_FILE, history.best_actor)
        write_file(self.path / SUMMARY_FILE, format_run_summary(record))
        for kind, report in history.reports.items():
            if not self._written_reports.issuperset(_REPORT_FILES[kind]):
                texts = _format_report_files(report)
                for name, text in zip(_REPORT_FILES[kind], texts, strict=True):
                    if name not in self._written_reports:
                        write_file(self.path / name, text)
                        self._written_reports.add(name)
        for rank, demo in enumerate(self._run.learner.export_demos(), 1):
            (self.path / "demos").mkdir(exist_ok=True)
            # The run's id distinguishes these files from demos that were already in the directory.
            write_file(self.path / f"demos/{record.id[:8]}-{rank:02}.json", write_demo(demo))
        register_file(self.path / _METRICS_FILE)  # Appended rows have changed its checksum.

    def save_actor(self) -> None:
        write_file(self.path / ACTOR_FILE, self._run.serialise_actor())
