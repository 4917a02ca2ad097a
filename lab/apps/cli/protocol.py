"""Implements `skyline protocol`."""

from dataclasses import dataclass
from pathlib import Path

from lab.apps.cli.display import print_table
from lab.apps.cli.flags import parse_options
from lab.apps.cli.progress import track_progress
from lab.apps.cli.sweep import count_local_workers, print_message
from lab.experiments.protocol.command import run_protocol


@dataclass
class Options:
    """Run the founding experiment: classic with and without behaviour cloning, over three seeds.

    It writes a table as Markdown and LaTeX, and a figure as SVG. Run the same command again to
    resume an experiment that was stopped.
    """

    out: Path
    """The directory to write the runs, the table and the figure to."""
    demos: Path | None = None
    """A demo, or a directory of them, to clone. By default, the solver's demos of the campaign."""
    decisions: str | None = None
    """The number of decisions per run, instead of the specified 1,000,000. The results are then
    labelled as a trial."""
    workers: int | None = None
    """The number of runs to train in parallel. The default is the number of CPU cores."""
    scheduler: str | None = None
    """The address of a Dask scheduler, to train on its cluster instead of on this computer."""


def main(arguments: list[str]) -> None:
    options = parse_options(Options, "protocol", arguments)
    worker_count = count_local_workers(options.workers, options.scheduler)
    inputs = options.out, options.demos, options.decisions
    results = run_protocol(*inputs, worker_count, options.scheduler, print_message, track_progress)
    columns = results["columns"]
    print_message(results["answer"])
    print_table(columns, [dict(zip(columns, row, strict=True)) for row in results["rows"]])
    for line in (*results["notes"], f"Wrote {', '.join(results['files'])} in {options.out}."):
        print_message(line)
