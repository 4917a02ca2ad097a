"""Classifies a level as seen, unseen or unknown to a model, for every report, table and card.

A near duplicate of a seen level is seen. If the model's record of seen levels cannot decide, the
level is unknown, never unseen.
"""

import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, chain, pairwise
from pathlib import Path
from typing import Final

import numpy as np

from lab.evaluation.legacy_digests import recover_seen_levels
from lab.evaluation.near_duplicates import (
    TOLERANCE,
    LevelIndex,
    find_near_duplicate,
    get_excerpt_tolerance,
    is_exact_excerpt,
    strip_margins,
)
from lab.evaluation.report import Exposure
from lab.formats.model import Model
from lab.games.interface import SPLITS, Game, Level
from lab.games.seen_levels import LevelSeries, SeedSet, SeenLevels

MAX_REGENERATED_LEVELS: Final = 200_000

_MAX_SOURCES: Final = 256
"""The maximum number of levels to regenerate because a shipped index cannot rule them out."""
_MIN_INDEXED_STRIDES: Final = 5
"""A narrower level covers so few anchors of a shipped index that an edit or two hide them all."""
_EDITED_ANCHOR_FRACTION: Final = 0.5

_INDEX_DIRECTORY: Final = Path(__file__).parent / "indexes"


def classify_exposure(model: Model, level: Level) -> Exposure:
    """Return whether `level`, or a near duplicate, was used to train or select `model`."""
    game, seen_levels = model.game, model.seen_levels
    if seen_levels is None:
        return "unknown"
    if game.seed_effect != "fixes" and seen_levels != SeenLevels():
        return "seen" if game.seed_effect == "none" else "unknown"
    if level.digest in seen_levels.fingerprints or level.digest in seen_levels.legacy_digests:
        return "seen"
    exposure: Exposure = "unseen"
    for is_match in _search_seen_levels(game, seen_levels, level):
        if is_match:
            return "seen"
        if is_match is None:
            exposure = "unknown"
    return exposure


def get_index_path(game: Game, series: LevelSeries) -> Path:
    """Return the path of the shipped index for `series`, which is too large to regenerate."""
    return _INDEX_DIRECTORY / f"{'-'.join(map(str, (game.name, *series)))}.index"


def get_columns_path(game: Game, series: LevelSeries) -> Path:
    """Return the path of the indexed levels' columns. The page omits it and regenerates them."""
    return _INDEX_DIRECTORY.with_name("fingerprints") / f"{get_index_path(game, series).stem}.zlib"


def pack_columns(levels: Sequence[bytes]) -> bytes:
    """Return the content of the file at `get_columns_path`: a count, the widths and the columns."""
    header = np.array([len(levels), *map(len, levels)], "<u4")
    return zlib.compress(header.tobytes() + b"".join(levels), 9)


def _search_seen_levels(game: Game, seen: SeenLevels, level: Level) -> Iterator[bool | None]:
    """Yield whether each part of the record `seen` contains `level`, or None if it is unknown."""
    columns, origin = level.columns, level.origin
    campaign_columns = {district.digest: district.columns for district in game.campaign()}
    # The splits and the campaign are independent, so the protocol's levels regenerate nothing.
    splits = [origin.split] if origin else [] if level.digest in campaign_columns else SPLITS
    if columns:
        listed_columns = (
            campaign_columns[digest] for digest in campaign_columns if digest in seen.legacy_digests
        )
        yield _has_near_duplicate((*seen.fingerprints.values(), *listed_columns), columns)
    for series, seeds in seen.generated.items():
        if series.split in splits:
            yield _is_in_series(game, series, seeds, level)
    if columns and "training" in splits:
        yield _has_near_duplicate(tuple(seen.edited), columns)
        if seen.max_evicted_width >= max((1 - TOLERANCE) * len(strip_margins(columns)), 1):
            yield None
        if seen.legacy_digests:
            recovered_levels = recover_seen_levels(game, seen.legacy_digests)
            yield from _search_seen_levels(game, recovered_levels, level)


def _is_in_series(game: Game, series: LevelSeries, seeds: SeedSet, level: Level) -> bool | None:
    """Return whether one of `seeds` generates a near duplicate of `level`, or None if unknown."""
    columns, origin = level.columns, level.origin
    if series.generator_version != game.generator_version:
        return None
    if not columns:
        return origin.seed in seeds if origin else None
    if series.style not in game.styles:
        return None

    def has_source(candidate_seeds: Sequence[int]) -> bool:
        candidates = [_get_columns(game, series, seed) for seed in candidate_seeds]
        return find_near_duplicate(columns, candidates) is not None

    if origin and origin.seed in seeds and has_source([origin.seed]):
        return True
    level_index = _load_shipped_index(get_index_path(game, series))
    if has_indexed_match := _search_shipped_index(level_index, seeds, columns, has_source):
        return True
    unindexed_ranges = tuple(
        range(max(seed_range.start, len(level_index)), seed_range.stop)
        for seed_range in seeds.get_ranges()
    )
    if (
        sum(seed_range.stop - seed_range.start for seed_range in unindexed_ranges if seed_range)
        > MAX_REGENERATED_LEVELS
    ):
        return None
    has_regenerated_match = _has_near_duplicate(
        _regenerate_levels(game, series, unindexed_ranges), columns
    )
    return has_indexed_match if has_regenerated_match is False else has_regenerated_match


def _search_shipped_index(
    index: LevelIndex, seeds: SeedSet, columns: bytes, has_source: Callable[[Sequence[int]], bool]
) -> bool | None:
    """Return whether an indexed level in `seeds` is the source of `columns`, or None if unknown."""
    if not seeds.boundaries or seeds.boundaries[0] >= len(index):
        return False
    if has_source(index.find_candidates(columns, predicate=seeds.__contains__)):
        return True
    # The looser search also finds edited excerpts, but on common terrain it rules out too few.
    for anchor_fraction in (_EDITED_ANCHOR_FRACTION, 1):
        source_seeds = [
            seed for seed in index.find_possible_sources(columns, anchor_fraction) if seed in seeds
        ]
        if len(source_seeds) <= _MAX_SOURCES:
            if has_source(source_seeds):
                return True
            is_wide = len(strip_margins(columns)) >= _MIN_INDEXED_STRIDES * index.stride
            return False if is_wide else None
    return None


def _has_near_duplicate(levels: tuple[bytes, ...], columns: bytes) -> bool | None:
    """Return whether `levels` include a near duplicate of `columns`.

    The result is None for an exact excerpt that is too plain to distinguish from a coincidence.
    """
    return _build_search(levels)(columns) if levels else False


@lru_cache(maxsize=16)
def _build_search(levels: tuple[bytes, ...]) -> Callable[[bytes], bool | None]:
    """Index `levels`. The results are cached, as a run evaluates on the same levels repeatedly."""
    index = LevelIndex.from_levels(levels)

    @lru_cache(maxsize=1024)
    def search_levels(columns: bytes) -> bool | None:
        is_low_complexity = get_excerpt_tolerance(columns) < 0
        candidate_indices = index.find_candidates(columns)
        if not is_low_complexity and len(candidate_indices) < len(levels):
            candidate_indices += index.find_possible_sources(columns)
        candidates = [levels[i] for i in dict.fromkeys(candidate_indices)]
        if columns in levels or find_near_duplicate(columns, candidates) is not None:
            return True
        return None if is_low_complexity and is_exact_excerpt(columns, levels) else False

    return search_levels


@lru_cache(maxsize=4)
def _load_shipped_index(path: Path) -> LevelIndex:
    return LevelIndex.from_bytes(path.read_bytes()) if path.exists() else LevelIndex.from_levels([])


@lru_cache(maxsize=4)
def _load_shipped_columns(game: Game, series: LevelSeries) -> list[bytes]:
    if not (path := get_columns_path(game, series)).exists():
        return []
    column_bytes = zlib.decompress(path.read_bytes())
    widths = np.frombuffer(
        column_bytes, "<u4", int.from_bytes(column_bytes[:4], "little"), 4
    ).tolist()
    offsets = accumulate(widths, initial=4 + 4 * len(widths))
    return [column_bytes[start:stop] for start, stop in pairwise(offsets)]


@lru_cache(maxsize=1 << 16)
def _get_columns(game: Game, series: LevelSeries, seed: int) -> bytes:
    shipped_columns = _load_shipped_columns(game, series)
    if seed < len(shipped_columns):
        return shipped_columns[seed]
    return series.generate_level(game, seed).columns


@lru_cache(maxsize=16)
def _regenerate_levels(
    game: Game, series: LevelSeries, seed_ranges: tuple[range, ...]
) -> tuple[bytes, ...]:
    return tuple(_get_columns(game, series, seed) for seed in chain(*seed_ranges))
