"""Measures the time to evaluate `champion` on a directory of level files."""

import json
import os
import subprocess
import time
from collections.abc import Iterator
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.figures import Figure, compute_ratios
from bench.plan import Plan
from bench.processes import ROOT, SKYLINE
from lab.games.catalogue import GAMES

_get_outcome = itemgetter("level", "sticky", "episodes", "clears", "flawless", "progress")


def measure_evaluation(plan: Plan) -> Iterator[Figure]:
    """`skyline eval --levels` on 2,000 level files of all styles, with default settings, from the
    start of the process to its exit. The checkout `--baseline` evaluates the same model file, its
    own `champion`, and must give the same outcome on every level.
    """
    checkouts = {"now": ROOT} | ({"baseline": plan.baseline} if plan.baseline else {})
    model_path = (plan.baseline or ROOT).resolve() / "lab/models/champion.safetensors"
    seconds: dict[str, list[float]] = {name: [] for name in checkouts}
    with TemporaryDirectory() as directory:
        _write_levels(Path(directory), plan.scale_size(2000))
        for _ in plan.iterate_rounds():
            tables = []
            for name, checkout in checkouts.items():
                start_time = time.perf_counter()
                output = subprocess.check_output(
                    (*SKYLINE, "eval", model_path, "--levels", directory, "--json"),
                    cwd=checkout,
                    env=os.environ | {"PYTHONPATH": str(checkout.resolve())},
                )
                seconds[name].append(time.perf_counter() - start_time)
                tables.append(list(map(_get_outcome, json.loads(output)["rows"])))
            if tables[0] != tables[-1]:
                raise RuntimeError(f"The outcomes of {plan.baseline} differ from those of {ROOT}.")
    for name, values in seconds.items():
        yield Figure(f"Evaluation, {name}", "s", values)
    if plan.baseline:
        ratios = compute_ratios(seconds["now"], seconds["baseline"])
        yield Figure("Time, against the baseline", "×", ratios, max_target=0.25)


def _write_levels(directory: Path, level_count: int) -> None:
    game = GAMES["skyline"]
    for seed in range(level_count):
        style = game.styles[seed % len(game.styles)]
        level = game.generate("held-out", seed, seed % 11 / 10, style)
        (directory / f"level-{seed:04}.txt").write_text(level.text)
