"""Excerpts of training levels are never called unseen, and duplicate detection scales."""

from random import Random
from types import SimpleNamespace

import pytest

from lab.evaluation import near_duplicates
from lab.evaluation.contamination import classify_exposure
from lab.formats.model_files import read_model_bytes
from lab.formats.model_types import read_model
from lab.games.catalogue import GAMES
from lab.games.seen_levels import LevelSeries, SeenLevels

GAME = GAMES["skyline"]


def create_level(columns):
    return SimpleNamespace(columns=columns, digest=columns.hex(), origin=None)


def cut_excerpt(columns, width, rng):
    start = rng.randrange(max(len(columns) - width, 0) + 1)
    return columns[start : start + width].strip(b"\0")


@pytest.mark.parametrize("model_name", ["robust", "champion"])
def test_excerpt_of_shipped_training_level_is_not_unseen(model_name):
    model, rng = read_model(read_model_bytes(model_name)), Random(model_name)
    [(series, seeds)] = model.seen_levels.generated.items()
    for width in (8, 16, 24, 32, 40, 56, 72, 88, 120):
        for seed in rng.sample(seeds.get_ranges()[0], 2):
            excerpt = cut_excerpt(series.generate_level(GAME, seed).columns, width, rng)
            assert classify_exposure(model, create_level(excerpt)) != "unseen", (width, seed)


def test_short_level_is_unknown_and_full_level_is_unseen_to_shipped_index():
    model = read_model(read_model_bytes("robust"))
    columns = GAME.generate("held-out", 0, 0.5, "trails").columns
    assert classify_exposure(model, create_level(columns[30:70])) == "unknown"
    assert classify_exposure(model, create_level(columns)) == "unseen"


def test_plain_excerpt_of_regenerated_level_is_not_unseen():
    series, seen_levels, rng = (
        LevelSeries("training", "rooftops", 0.75, 0, 1),
        SeenLevels(),
        Random(0),
    )
    seen_levels.add_generated(series, range(200))
    model = SimpleNamespace(game=GAME, seen_levels=seen_levels)
    excerpts = [
        cut_excerpt(series.generate_level(GAME, seed).columns, 24, rng) for seed in range(20)
    ]
    exposures = {
        classify_exposure(model, create_level(excerpt))
        for excerpt in excerpts
        if len(excerpt) >= 20
    }
    assert exposures == {"seen", "unknown"}


@pytest.mark.parametrize("stride", [3, 16])
def test_possible_sources_include_source_of_every_exact_excerpt(stride):
    rng = Random(stride)
    levels = [bytes(rng.choices(b"\0\1\2\3\4", k=rng.randrange(5, 200))) for _ in range(60)]
    index = near_duplicates.LevelIndex.from_levels(levels, stride)
    for source_index, columns in enumerate(levels):
        for width in range(4, 200, 13):
            if excerpt := cut_excerpt(columns, width, rng):
                assert source_index in index.find_possible_sources(excerpt)


def test_duplicate_detection_reads_bounded_index_entries_per_level(monkeypatch):
    rng, hit_counts = Random(0), []
    find_hits = near_duplicates.LevelIndex._find_hits

    def count_hits(*arguments):
        hits, level_indices = find_hits(*arguments)
        hit_counts.append(len(hits))
        return hits, level_indices

    monkeypatch.setattr(near_duplicates.LevelIndex, "_find_hits", count_hits)
    monkeypatch.setattr(
        near_duplicates, "is_near_duplicate", lambda level, original: level in original
    )
    # Two kinds of column give few distinct windows, so every level shares some with every other.
    levels = [bytes(rng.choices(b"\1\2", k=80)) for _ in range(1000)]
    original_indices = near_duplicates.find_original_indices(
        list(map(create_level, [*levels, levels[3][2:]]))
    )
    assert original_indices == [*range(1000), 3]
    assert max(hit_counts) <= 2048
