"""Implements `skyline report`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, UseAppendAction, arg

from lab.apps.cli import sanitise_text
from lab.apps.cli.display import print_table
from lab.apps.cli.flags import parse_with_settings, resolve_worker_count
from lab.apps.cli.progress import track_progress
from lab.evaluation.suites import EvaluationSettings
from lab.experiments.report.study import ReportRequest, write_report


@dataclass
class Options:
    """Compare runs and models by evaluating them on the same levels.

    The results are written as an HTML page, CSV files, a LaTeX table and figures.
    """

    runs: Positional[tuple[str, ...]]
    """Each is a run or sweep directory, a model or ONNX file, or a shipped model's name."""
    out: Path
    """The directory to write report.html and the other files to."""
    x: str | None = None
    """A numeric setting, or demos, to plot the results on seen and unseen levels against."""
    game: str = ""
    """The game that ONNX files play. By default, that of the other runs and models."""
    levels: UseAppendAction[list[Path]] = field(default_factory=list)
    """A directory of levels to evaluate on as an additional suite. The flag can be repeated."""
    baseline: str | None = None
    """The variant to compare the others with. By default, the first."""
    title: str | None = None
    """The page's heading. By default, the names of the runs, sweeps or models."""
    replace: Annotated[bool, arg(aliases=["--overwrite"])] = False
    """Overwrite an earlier report in the output directory."""
    workers: int | None = None
    """The number of runs to evaluate in parallel. The default is the number of CPU cores."""


def main(arguments: list[str]) -> None:
    options, overrides = parse_with_settings(Options, EvaluationSettings, "report", arguments)
    request_fields = vars(options).copy()
    worker_count = resolve_worker_count(request_fields.pop("workers"))
    study = write_report(
        ReportRequest(**request_fields, settings=overrides), worker_count, track_progress
    )
    print(sanitise_text(study.overview.answer))
    print_table(*study.overview.table)
    message = (
        f"Wrote {', '.join(file.name for file in study.files)} in {options.out}. report.html has "
        f"the details. To check every number: skyline verify {options.out}"
    )
    print(*map(sanitise_text, [study.overview.caption, *study.notes, message]), sep="\n")
