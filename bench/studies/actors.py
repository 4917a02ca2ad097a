"""Plays the shipped actors and the heuristic, and writes actors.csv beside this file.

Each row has the greedy result, and beside it that of sampled actions on the same episodes.

python -m bench.studies.actors [DIRECTORY ...] also evaluates on the levels in those directories.
"""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from bench.plan import FIRST_CHAMPION, LEVELS
from lab.evaluation.evaluator import Evaluator
from lab.evaluation.suites import EvaluationSettings, Suite, make_custom_suite
from lab.evaluation.tables import format_csv_table
from lab.formats.files import read_levels
from lab.formats.model_files import read_model_bytes
from lab.games.catalogue import GAMES
from lab.games.skyline.edits import load_validation_levels

_FAILURE_CAUSES = ("stalled", "out of time", "fall", "spikes", "drone")
_SAMPLED_COLUMNS = ("sampled_clears", "sampled_flawless")


def load_suite(directory: Path) -> Suite:
    return make_custom_suite(directory.name, read_levels(GAMES["skyline"], directory), 3)


def load_external_suites(directories: list[Path]) -> list[Suite]:
    return [Suite("edited", load_validation_levels(), 3), *map(load_suite, directories)]


def evaluate_model(
    name: str, model: bytes, suites: list[Suite], sticky: float, sampled: bool = False
) -> Iterator[dict[str, object]]:
    """Yield one row for each suite and sticky probability, with the failures by cause."""
    settings = EvaluationSettings(sticky=sticky, sampled=sampled)
    report = Evaluator(model, settings, suites).run_to_completion()
    for result in report["results"]:
        failure_counts = {
            row["cause"]: row["failures"]
            for row in report["causes"]
            if (row["suite"], row["sticky"]) == (result["suite"], result["sticky"])
        }
        yield {"model": name, **result, **dict.fromkeys(_FAILURE_CAUSES, 0), **failure_counts}


def compare_sampling(
    name: str, model: bytes, suites: list[Suite], sticky: float
) -> Iterator[dict[str, object]]:
    """Yield the rows of `evaluate_model` with the sampled counts. The heuristic cannot sample."""
    rows = list(evaluate_model(name, model, suites, sticky))
    if name != "heuristic":
        sampled_rows = evaluate_model(name, model, suites, sticky, sampled=True)
        for row, sampled_row in zip(rows, sampled_rows, strict=True):
            row |= {key: sampled_row[key.removeprefix("sampled_")] for key in _SAMPLED_COLUMNS}
    yield from rows


def collect_results(directories: list[Path]) -> Iterator[dict[str, object]]:
    models = {
        "champion": read_model_bytes("champion"),
        "champion of 0.3.0": (Path(__file__).parents[1] / "champion/5.safetensors").read_bytes(),
        "champion of 0.1.0": FIRST_CHAMPION.read_bytes(),
        "robust": read_model_bytes("robust"),
        "heuristic": read_model_bytes("heuristic"),
    }
    benchmark_suites = [load_suite(LEVELS / "standard"), load_suite(LEVELS / "hard")]
    external_suites = load_external_suites(directories)
    for name, model in models.items():
        sticky = 0 if name == "heuristic" else 0.25  # The heuristic is 100 times slower.
        yield from compare_sampling(name, model, benchmark_suites, sticky)
        yield from compare_sampling(name, model, external_suites, 0)


def write_table(rows: Iterable[dict[str, object]]) -> None:
    columns = ("model", "suite", "sticky", "exposure", "levels", "episodes", "clears", "flawless")
    csv_text = format_csv_table((*columns, *_FAILURE_CAUSES, *_SAMPLED_COLUMNS), rows)
    Path(__file__).with_name("actors.csv").write_text(csv_text, newline="")


if __name__ == "__main__":
    write_table(collect_results(list(map(Path, sys.argv[1:]))))
