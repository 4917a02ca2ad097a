"""Compares whole demos with corrections at equal teacher time, and appends to teaching.csv.

The teacher is the model `robust`, alone or with simulated input errors. No person's play is
measured. python -m bench.studies.teaching DIRECTORY keeps the actors in DIRECTORY, measures the
rows that the file lacks, and prints the medians.
"""

import csv
import sys
from collections import defaultdict
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from bench.plan import LEVELS
from lab import api
from lab.evaluation.tables import format_csv_table

CSV_PATH = Path(__file__).with_name("teaching.csv")
SEEDS = (1, 2, 3)
PPO_DECISIONS = 100_000


class Variant(NamedTuple):
    teacher: str
    method: str
    teacher_decisions: int
    ppo_decisions: int


VARIANTS = [
    *(
        Variant(teacher, method, teacher_decisions, 0)
        for teacher in ("clean", "sloppy")
        for method, budgets in (("demos", (3000, 6000)), ("corrections", (1500, 2000, 3000)))
        for teacher_decisions in budgets
    ),
    *(
        Variant(teacher, method, 3000, PPO_DECISIONS)
        for teacher, method in product(("clean", "sloppy"), ("demos", "corrections"))
    ),
    Variant("none", "none", 0, PPO_DECISIONS),
]


def measure_variant(variant: Variant, seed: int, directory: Path) -> dict[str, Any]:
    """Return the row for one seed. `standard` is the greedy clear rate on bench/levels/standard."""
    teacher, method, teacher_decisions, ppo_decisions = variant
    name, counts = f"{teacher}-{method}-{teacher_decisions}-{seed}", defaultdict[str, str](str)
    actor_directory = directory / name if teacher_decisions else None
    if actor_directory:
        if not actor_directory.exists():
            settings: dict[str, Any] = {"teacher_decisions": teacher_decisions, "seed": seed}
            settings |= {"demo_decisions": teacher_decisions} if method == "demos" else {}
            api.teach("robust", out=actor_directory, sloppy=teacher == "sloppy", **settings)
        counts.update(read_rows(actor_directory / "curve.csv")[-1])
    if ppo_decisions:
        run_directory = directory / f"{name}-ppo"
        api.train(out=run_directory, init=actor_directory, decisions=ppo_decisions, seed=seed)
        actor_directory = run_directory
    report = api.evaluate(actor_directory, levels=LEVELS / "standard", sticky=0, episodes=1)
    [result] = report["results"]
    return {
        **variant._asdict(),
        "seed": seed,
        **{key: counts[key] for key in ("demos", "corrections", "failed_attempts")},
        "standard": result["clears"] / result["episodes"],
    }


def read_rows(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines())) if path.exists() else []


def read_scores(variant: Variant) -> dict[int, float]:
    return {
        int(row["seed"]): float(row["standard"])
        for row in read_rows(CSV_PATH)
        if all(row[key] == str(value) for key, value in variant._asdict().items())
    }


if __name__ == "__main__":
    for variant in VARIANTS:
        for seed in sorted(set(SEEDS) - set(read_scores(variant))):
            row = measure_variant(variant, seed, Path(sys.argv[1]))
            table = format_csv_table(list(row), [*read_rows(CSV_PATH), row])
            CSV_PATH.write_text(table, "utf-8", newline="")
        scores = list(read_scores(variant).values())
        print(*variant, scores, f"median {median(scores):.0%}", flush=True)
