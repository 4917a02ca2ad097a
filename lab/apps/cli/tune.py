"""Implements `skyline tune`."""

from dataclasses import dataclass
from pathlib import Path

from lab.apps.cli.flags import parse_options
from lab.apps.cli.progress import track_progress
from lab.apps.cli.sweep import ExperimentOptions, count_local_workers, print_message
from lab.experiments.tune.search import read_search
from lab.experiments.tune.study import run_search


@dataclass
class Options(ExperimentOptions):
    """Search ranges of settings for the best validation score, or the least time to reach one.

    Run the same command again to resume a search that was stopped.
    """


def main(arguments: list[str]) -> None:
    options = parse_options(Options, "tune", arguments)
    worker_count = count_local_workers(options.workers, options.scheduler)
    search = read_search(options.file, options.out, options.inputs)
    if options.check:
        print(f"The search is valid: {search.trial_count} trials, with the seeds {search.seeds}.")
        return
    result = run_search(
        search, options.out, worker_count, options.scheduler, print_message, track_progress
    )
    print_message(result["answer"])
    print_message(
        f"Wrote {', '.join(Path(file).name for file in result['files'])} in {options.out}."
    )
    print_message(f"Train with these settings: skyline train --config {result['config']} --out DIR")
