"""Trains `fast` with its defaults on three seeds, and writes its learning curves to fast.csv.

Run it with python -m bench.studies.fast. Only each last actor plays `bench/levels/standard`.
"""

import time
from collections.abc import Iterator
from pathlib import Path

from bench.plan import LEVELS
from bench.trainers import measure_clear_percent, run_evaluation
from lab.evaluation.tables import format_csv_table
from lab.training.config import resolve_run_settings
from lab.training.trainer import Trainer


def measure_curve(seed: int) -> Iterator[dict[str, object]]:
    """Yield a row for each validation of one run. `cpu_seconds` excludes evaluations."""
    run, cpu_seconds = Trainer(resolve_run_settings({"seed": seed})), 0.0
    while run.stage != "finished":
        start_time = time.process_time()
        run.advance(run.settings.decisions)
        cpu_seconds += time.process_time() - start_time
        if any(request["kind"] == "validation" for request in run.pending):
            actor, is_last = run.serialise_actor(), run.stage == "finished"
            score = run_evaluation("validation", actor, run.settings.to_dict())
            yield {
                "seed": seed,
                "decisions": run.decisions,
                "cpu_seconds": round(cpu_seconds, 1),
                "validation": 100 * score["clears"] / score["episodes"],
                "standard": measure_clear_percent(actor, LEVELS / "standard") if is_last else "",
            }
        run.pending.clear()


if __name__ == "__main__":
    rows = [row for seed in (1, 2, 3) for row in measure_curve(seed)]
    Path(__file__).with_suffix(".csv").write_text(format_csv_table(list(rows[0]), rows), newline="")
