"""Defines the experiment's runs, for both `skyline protocol` and the page."""

from collections.abc import Sequence
from functools import cache
from typing import Final

from lab.experiments.stored_run import StoredRun
from lab.formats.demo import Demo, verify_demo
from lab.games.catalogue import GAMES
from lab.games.interface import require_playable
from lab.games.skyline.campaign import campaign
from lab.games.skyline.solver import solve
from lab.training.config import resolve_run_settings

SEEDS: Final = (1, 2, 3)
VARIANT_NAMES: Final = {False: "PPO", True: "Cloning + PPO"}
"""By whether the variant clones demos first."""


def make_overrides(decisions: object = None) -> dict[str, str]:
    """Return the settings of every run but its seed. `decisions` replaces the specified budget."""
    return {"recipe": "classic", "hooks": "none"} | (
        {} if decisions is None else {"decisions": str(decisions)}
    )


def list_runs() -> list[tuple[int, bool]]:
    """Return the seed of each run, and whether it clones demos first."""
    return [(seed, has_demos) for seed in SEEDS for has_demos in VARIANT_NAMES]


@cache
def solve_campaign() -> list[Demo]:
    """Return the solver's demo of each district, which are cloned if the user has none."""
    game = require_playable(GAMES["skyline"])
    return [
        verify_demo(
            game, level, game.inputs_of(level, bytes(solve(level) or ())), {"source": "scripted"}
        )
        for level in campaign()
    ]


def select_runs(runs: Sequence[StoredRun]) -> list[tuple[str, StoredRun]] | None:
    """Return the last complete experiment among the finished `runs`, with each variant's name.

    Only `block`, which the page sets to fit an animation frame, may differ from the recipe.
    """
    selected_runs = {}
    for run in runs:
        settings, inputs = run.record.settings, run.inputs
        if settings["recipe"] == "classic" and not (inputs.parent or inputs.custom_levels):
            overrides = make_overrides(settings["decisions"]) | {"seed": str(settings["seed"])}
            if settings == resolve_run_settings(overrides).to_dict() | {
                "block": settings.get("block")
            }:
                selected_runs[settings["seed"], bool(inputs.demos)] = run
    if not selected_runs.keys() >= set(list_runs()):
        return None
    named_runs = [
        (VARIANT_NAMES[has_demos], selected_runs[seed, has_demos])
        for seed, has_demos in list_runs()
    ]
    budgets = {run.record.settings["decisions"] for _, run in named_runs}
    demo_sets = {tuple(run.inputs.demos) for _, run in named_runs}
    return named_runs if (len(budgets), len(demo_sets)) == (1, len(VARIANT_NAMES)) else None
