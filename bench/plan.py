"""The measurement plan, and the command line that `make bench` and `make verify` share."""

import argparse
import inspect
import json
import os
import platform
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from rich.console import Console

from bench.figures import Figure, print_figures
from lab import __version__

LEVELS = Path(__file__).parent / "levels"
FIRST_CHAMPION = Path(__file__).parent.parent / "tests/fixtures/0.1.0/champion.safetensors"
RESULTS = Path(__file__).parent / "results"
_console = Console(stderr=True, highlight=False, log_path=False)


@dataclass(frozen=True)
class Plan:
    """The number of rounds, the multiplier of every size, and the directory of test levels."""

    repeats: int
    scale: float
    levels: Path
    baseline: Path | None
    """A built checkout of an earlier commit, for the measures that compare against one."""

    def scale_size(self, full_size: int) -> int:
        return max(round(full_size * self.scale), 1)

    def iterate_rounds(self) -> Iterator[int]:
        """Yield round numbers from 1, so that they can serve as seeds."""
        for round_number in range(1, self.repeats + 1):
            log_progress(f"round {round_number} of {self.repeats}")
            yield round_number


Measure = Callable[[Plan], Iterable[Figure]]


def log_progress(message: str) -> None:
    _console.log(message, style="dim", markup=False)


def run_measures(
    description: str,
    measures: Mapping[str, Measure],
    output_directory: Path,
    repeats: int,
    optional_names: Iterable[str] = (),
) -> bool:
    """Run the `measures` that the command line names, and return whether all targets were met.

    With the default scale and levels, each measure writes its raw results to `output_directory`.
    Those in `optional_names` run only when they are named.
    """
    default_names = [name for name in measures if name not in optional_names]
    parser = argparse.ArgumentParser(description=description)
    add_argument = parser.add_argument
    names_help = f"of {', '.join(measures)}; default: %(default)s"
    add_argument("names", nargs="*", default=default_names, help=names_help)
    add_argument(
        "--repeats", type=int, default=repeats, help="rounds of each; default: %(default)s"
    )
    add_argument(
        "--scale", type=float, default=1.0, help="multiplies every size, for a quick trial"
    )
    add_argument(
        "--levels", type=Path, default=LEVELS / "standard", help="the directory of test levels"
    )
    add_argument("--baseline", type=Path, help="a built checkout of an earlier commit, for wait")
    add_argument("--json", action="store_true", help="print the figures as JSON")
    options = parser.parse_args()
    if unknown_names := set(options.names) - set(measures):
        parser.error(f"unknown names {sorted(unknown_names)}; choose from {', '.join(measures)}")
    if options.repeats < 1 or options.scale <= 0 or not options.levels.exists():
        parser.error("--repeats and --scale must be above 0, and --levels must exist")

    plan = Plan(options.repeats, options.scale, options.levels, options.baseline)
    is_standard_plan = plan.scale == 1 and plan.levels == parser.get_default("levels")
    results, are_targets_met, metadata = {}, True, _describe_environment(plan)
    for name in options.names:
        log_progress(name)
        start_time = time.monotonic()
        figures, method = list(measures[name](plan)), inspect.getdoc(measures[name]) or ""
        seconds = round(time.monotonic() - start_time)
        are_targets_met &= all(figure.meets_target is not False for figure in figures)
        figure_dicts = [figure.to_dict() for figure in figures]
        results[name] = {"method": method, "seconds": seconds, "figures": figure_dicts}
        if is_standard_plan:
            output_directory.mkdir(parents=True, exist_ok=True)
            json_text = json.dumps(metadata | results[name], indent=1)
            (output_directory / f"{name}.json").write_text(json_text + "\n")
        if not options.json:
            scale_note = "" if plan.scale == 1 else f", at {plan.scale:g} of the stated sizes"
            print_figures(f"{name} ({seconds} s{scale_note})", method, figures)
    if options.json:
        print(json.dumps(metadata | {"results": results}, indent=1))
    return are_targets_met


def _describe_environment(plan: Plan) -> dict[str, object]:
    return {
        "lab": __version__,
        "date": date.today().isoformat(),
        "python": platform.python_version(),
        "machine": f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores",
        "scale": plan.scale,
        "repeats": plan.repeats,
    }
