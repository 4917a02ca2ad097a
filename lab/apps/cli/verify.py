"""Implements `skyline verify`."""

from dataclasses import dataclass
from pathlib import Path

from tyro.conf import Positional

from lab.apps.cli.flags import parse_options, resolve_worker_count
from lab.apps.cli.progress import track_progress
from lab.apps.cli.sweep import print_message
from lab.experiments.report.verify import verify_report

_MAX_LISTED_DIFFERENCES = 30


@dataclass
class Options:
    """Check every number of a report, by evaluating the actors in its directory again.

    Numbers that differ are listed, and the exit status is then 1.
    """

    report: Positional[Path]
    """The directory that skyline report wrote."""
    workers: int | None = None
    """The number of runs to evaluate in parallel. The default is the number of CPU cores."""


def main(arguments: list[str]) -> int:
    options = parse_options(Options, "verify", arguments)
    differences, warning = verify_report(
        options.report, resolve_worker_count(options.workers), track_progress
    )
    if not differences:
        print_message(
            f"{warning} Every compared number matches."
            if warning
            else f"Every number in {options.report} matches."
        )
        return 0
    if (omitted_count := len(differences) - _MAX_LISTED_DIFFERENCES) > 0:
        differences[_MAX_LISTED_DIFFERENCES - 5 : -5] = [f"... and {omitted_count:,} more."]
    for line in (f"The report in {options.report} differs:", *differences):
        print_message(line)
    return 1
