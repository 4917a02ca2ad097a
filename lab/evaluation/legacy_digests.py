"""Recovers the generated levels from the digests that a model file of version 0.1.0 lists."""

from functools import lru_cache
from itertools import compress, product
from typing import Final

from lab.formats.model import FIRST_CHAMPIONS_SEEDS, FIRST_CHAMPIONS_SERIES
from lab.games.interface import Game
from lab.games.seen_levels import LevelSeries, SeenLevels

_PROBE_SEED_COUNT: Final = 2
_MAX_SEED_GAP: Final = 64
_DIFFICULTY_GRID: Final = [step / 100 for step in range(101)]


@lru_cache(maxsize=16)
def recover_seen_levels(game: Game, digests: frozenset[str]) -> SeenLevels:
    """Return the generated levels whose digests are in `digests`.

    The file does not record the generator's parameters, but its seeds began at 0. The search tries
    every difficulty and spread, and retains those that continue to generate listed levels.
    """
    seen_levels, parent_series = SeenLevels(), FIRST_CHAMPIONS_SERIES
    unmatched_digests = set(digests) - {level.digest for level in game.campaign()}
    # A model that was fine-tuned from the champion lists all of its levels, which are indexed.
    if len(digests) >= len(FIRST_CHAMPIONS_SEEDS) and all(
        parent_series.generate_level(game, seed).digest in digests
        for seed in FIRST_CHAMPIONS_SEEDS[::-5000]
    ):
        seen_levels.add_generated(parent_series, FIRST_CHAMPIONS_SEEDS)
    for style in game.styles:
        if not unmatched_digests:
            break
        candidate_series = [
            LevelSeries("training", style, difficulty, spread, 1)
            for difficulty, spread in product(_DIFFICULTY_GRID, repeat=2)
        ]
        seed, stop_seed = 0, _PROBE_SEED_COUNT
        while unmatched_digests and seed < stop_seed:
            difficulties = [series.get_difficulty(seed) for series in candidate_series]
            levels_by_difficulty = {
                level_difficulty: game.generate("training", seed, level_difficulty, style)
                for level_difficulty in set(difficulties)
            }
            if seen_levels.generated and style == parent_series.style:
                unmatched_digests.discard(parent_series.generate_level(game, seed).digest)
            matched_levels = {
                level_difficulty: level
                for level_difficulty, level in levels_by_difficulty.items()
                if level.digest in unmatched_digests
            }
            seed += 1
            if matched_levels:
                candidate_series = list(
                    compress(candidate_series, map(matched_levels.__contains__, difficulties))
                )
                seen_levels.add(*matched_levels.values())
                unmatched_digests -= {level.digest for level in matched_levels.values()}
                stop_seed = seed + _MAX_SEED_GAP
    return seen_levels
