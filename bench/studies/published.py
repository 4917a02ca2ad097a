"""Compares the default presets with published scores, and appends to published.csv.

python -m bench.studies.published [NAME ...] trains the seeds of those studies that the file lacks.
"""

import csv
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from bench.plan import LEVELS
from lab import api
from lab.evaluation.tables import format_csv_table

CSV_PATH = Path(__file__).with_name("published.csv")


def make_masked_cart_pole() -> gymnasium.Env:
    """Return CartPole without the two velocities in its observation."""
    space = gymnasium.spaces.Box(-np.inf, np.inf, (2,))
    return gymnasium.wrappers.TransformObservation(
        gymnasium.make("CartPole-v1"), lambda observation: observation[::2], space
    )


def mask_velocities(observation: np.ndarray) -> np.ndarray:
    observation[432:434] = 0
    return observation


class Study(NamedTuple):
    game: Any
    decisions: int
    settings: dict[str, Any]
    seed_count: int = 3


_MEMORY_VARIANTS = {"no memory": {}, "4 frames": {"frames": 4}, "memory 32": {"memory": 32}}
_MINATAR_SETTINGS = {"imports": "minatar"}
_TOWER_TAMERS_SETTINGS = {"recipe": "towertamers", "validation_levels": 5}
STUDIES = {
    "Pendulum": Study("gym:Pendulum-v1", 100_000, {}),
    "FrozenLake": Study("gym:FrozenLake-v1", 500_000, {}),
    "CartPole without speeds": Study(make_masked_cart_pole, 300_000, {"memory": 64}),
    "DoorKey": Study("gym:MiniGrid-DoorKey-5x5-v0", 300_000, {"imports": "minigrid"}),
    "Taxi": Study("gym:Taxi-v4", 1_000_000, {"learner": "dqn"}),
    "LunarLander": Study("gym:LunarLanderContinuous-v3", 1_000_000, {}),
    "Breakout": Study("gym:MinAtar/Breakout-v1", 10_000_000, _MINATAR_SETTINGS, 1),
    "SpaceInvaders": Study("gym:MinAtar/SpaceInvaders-v1", 10_000_000, _MINATAR_SETTINGS, 1),
    "pixels": Study("skyline", 10_000_000, {"observation": "pixels", "shards": 1}, 1),
    "TowerTamers": Study("skyline", 10_240, _TOWER_TAMERS_SETTINGS, 1),
    "TowerTamers, flattened": Study(
        "skyline", 10_240, _TOWER_TAMERS_SETTINGS | {"network": "mlp", "hidden": 20}, 1
    ),
    **{
        f"{name}, {speeds}": Study("skyline", 500_000, memory | hook)
        for speeds, hook in (("with speeds", {}), ("without speeds", {"observe": mask_velocities}))
        for name, memory in _MEMORY_VARIANTS.items()
    },
}


def measure_last_actor(name: str, seed: int) -> dict[str, object]:
    """Train one seed of the study `name`, and return the row for its last actor, played greedily.

    The score is a task's mean return on 200 unseen seeds, or Skyline's clear rate on
    bench/levels/standard.
    """
    game, decisions, settings, _ = STUDIES[name]
    start_time = time.process_time()
    with TemporaryDirectory() as directory:
        report = api.train(game, directory, decisions=decisions, seed=seed, **settings)
        cpu_seconds = round(time.process_time() - start_time)
        if game == "skyline":
            observe = settings.get("observe")
            report = api.evaluate(directory, levels=LEVELS / "standard", sticky=0, observe=observe)
    result = report["results"][-1]
    score = result.get("return", result["clears"] / result["episodes"])
    row = {"name": name, "seed": seed, "decisions": decisions, "score": round(score, 3)}
    return row | {"progress": round(result["progress"], 3), "cpu_seconds": cpu_seconds}


def read_rows() -> list[dict[str, Any]]:
    lines = CSV_PATH.read_text("utf-8").splitlines() if CSV_PATH.exists() else []
    return [row | {"score": float(row["score"])} for row in csv.DictReader(lines)]


if __name__ == "__main__":
    for name in sys.argv[1:] or STUDIES:
        finished_seeds = [int(row["seed"]) for row in read_rows() if row["name"] == name]
        for seed in sorted(set(range(1, STUDIES[name].seed_count + 1)) - set(finished_seeds)):
            print(row := measure_last_actor(name, seed), flush=True)
            CSV_PATH.write_text(
                format_csv_table(list(row), [*read_rows(), row]), "utf-8", newline=""
            )
