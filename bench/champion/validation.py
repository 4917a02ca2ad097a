"""The validation sets that select the champion. All derive from the validation split.

python -m bench.champion.validation MODEL ... prints the greedy and sampled results as CSV.
"""

import sys
from collections.abc import Iterator
from functools import cache
from itertools import product
from random import Random

from lab.evaluation.episodes import EpisodeSpec, run_episodes
from lab.evaluation.policies import ActorPolicy
from lab.evaluation.tables import format_csv_table
from lab.formats.actor import read_actor
from lab.formats.model_files import read_model_bytes
from lab.games.catalogue import GAMES
from lab.games.skyline.edits import edit_level, join_levels, load_validation_levels
from lab.games.skyline.generator import generate
from lab.games.skyline.level import Level

COLUMNS = ("model", "set", "sticky", "sampled", "episodes", "clears", "flawless", "stalls")
_HARD_LEVEL_COUNT = 300
_RANDOM_EPISODE_COUNT = 2


def build_long_levels() -> Iterator[Level]:
    """Yield each edited validation level after 100 columns of a generated one."""
    for seed, edited_level in enumerate(load_validation_levels()):
        base_level = generate("validation", 10_000 + seed, 0.5, "mixed")
        crop_result = edit_level(base_level, 0, Random(seed).random, "prefix", 100)
        if crop_result and (
            level := join_levels([crop_result.level, edited_level], f"long-{seed}")
        ):
            yield level


@cache
def build_validation_sets() -> list[tuple[str, list[Level], float]]:
    """Return the name, the levels and the sticky probability of each set."""
    seeds = range(20_000, 20_000 + _HARD_LEVEL_COUNT)
    return [
        ("edited", load_validation_levels(), 0.0),
        ("long", list(build_long_levels()), 0.0),
        ("hard", [generate("validation", seed, 1.0, "mixed") for seed in seeds], 0.25),
    ]


def validate_model(model_name: str) -> Iterator[dict[str, object]]:
    """Yield the results on each set, with greedy and with sampled actions.

    A deterministic case has one episode on each level, and any other has `_RANDOM_EPISODE_COUNT`.
    """
    actor = read_actor(read_model_bytes(model_name))
    for sampled, (set_name, levels, sticky) in product((False, True), build_validation_sets()):
        repeat_indices = range(_RANDOM_EPISODE_COUNT if sampled or sticky else 1)
        episodes = [
            EpisodeSpec(level, sticky, index) for level in levels for index in repeat_indices
        ]
        results = run_episodes(GAMES["skyline"], ActorPolicy(actor, sampled), episodes)
        counts = (
            sum(result.cleared for result in results),
            sum(result.flawless for result in results),
            sum(result.truncated for result in results),
        )
        cells = model_name, set_name, sticky, sampled, len(results), *counts
        yield dict(zip(COLUMNS, cells, strict=True))


if __name__ == "__main__":
    rows = (row for model_name in sys.argv[1:] for row in validate_model(model_name))
    print(format_csv_table(COLUMNS, rows), end="")
