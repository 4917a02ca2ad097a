"""Trains PPO on Flappy, and writes a CSV beside this file."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from lab import api
from lab.evaluation.tables import format_csv_table

_SEEDS = (1, 2, 3)
_VARIANTS = [("fast", ""), ("classic", ""), ("classic", "survival=0")]


def _evaluate_last_actor(game: str, **settings: Any) -> dict[str, Any]:
    """Train, and return the last actor's greedy result on the 200 additional held-out seeds.

    The result is the one without sticky actions.
    """
    with TemporaryDirectory() as output_directory:
        report = api.train(game, output_directory, **settings)
    *_, result = (row for row in report["results"] if not row["sticky"])
    return {"game": game, **settings, "decisions": report["model"]["decisions"], **result}


def run_flappy_study() -> Iterator[dict[str, Any]]:
    for recipe, reward_weights in _VARIANTS:
        for seed in _SEEDS:
            row = _evaluate_last_actor(
                "flappy", recipe=recipe, reward_weights=reward_weights, seed=seed
            )
            yield row | {"mean_pipes": round(100 * row["progress"], 2)}


if __name__ == "__main__":
    columns = ("recipe", "reward_weights", "seed", "decisions", "exposure", "episodes", "clears")
    table = format_csv_table((*columns, "mean_pipes"), run_flappy_study())
    Path(__file__).with_name("games-flappy.csv").write_text(table, newline="")
