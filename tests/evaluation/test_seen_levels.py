"""Tests of the record of seen levels, and of near-duplicate detection."""

import base64
import json
import re
import zlib
from dataclasses import replace
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lab.evaluation.contamination import classify_exposure
from lab.evaluation.near_duplicates import compute_edit_distance
from lab.evaluation.suites import EvaluationSettings, Suite, exclude_seen_levels, make_unseen_suites
from lab.formats.model import write_model
from lab.formats.model_files import read_model_bytes
from lab.formats.model_types import read_model
from lab.formats.safetensors import read_tensors
from lab.formats.script import ScriptedModel
from lab.games.catalogue import GAMES
from lab.games.seen_levels import MAX_EDITED_LEVELS, LevelSeries, SeedSet, SeenLevels

GAME = GAMES["skyline"]
SERIES = LevelSeries("training", "rooftops", 0.75, 0.0, 1)
TRAINING_LEVELS = [SERIES.generate_level(GAME, seed) for seed in range(200)]


def make_model(seen_levels, game=GAME):
    return read_model(write_model(ScriptedModel(game, "random", seen_levels=seen_levels)))


def record_generated(series=SERIES, seeds=range(200)):
    seen_levels = SeenLevels()
    seen_levels.add_generated(series, seeds)
    return seen_levels


def record_custom(levels=TRAINING_LEVELS):
    seen_levels = SeenLevels()
    seen_levels.add(*levels)
    return seen_levels


def record_digests(levels=TRAINING_LEVELS):
    return SeenLevels(legacy_digests=frozenset(level.digest for level in levels))


def get_columns(level):
    rows = re.sub("[SCG]", ".", level.text).split()
    return ["".join(column) for column in zip(*rows, strict=True)]


def build_level(columns):
    """Return a level with its start and goal in the first and the last empty tile."""
    tiles, height = "".join(columns), len(columns[0])
    tiles = tiles.replace(".", "S", 1)[::-1].replace(".", "G", 1)[::-1]
    return GAME.parse_level("\n".join(tiles[row::height] for row in range(height)), "mine")


def edit_every_nth(step, edit_column):
    return lambda columns: [
        new_column
        for index, old_column in enumerate(columns)
        for new_column in ([old_column] if index % step else edit_column(old_column))
    ]


EDITS = {
    "a moved start and goal": list,
    "blank rows": lambda columns: [f"..{column}." for column in columns],
    "blank margins": lambda columns: ["." * 18] * 40 + columns + ["." * 18] * 40,
    "more floor": lambda columns: columns[:1] * 30 + columns + columns[-1:] * 30,
    "walls": lambda columns: ["#" * 18] * 20 + columns + ["#" * 18] * 20,
    "changed columns": edit_every_nth(11, lambda column: ["=" + column[1:]]),
    "inserted columns": edit_every_nth(12, lambda column: [column, column]),
    "deleted columns": edit_every_nth(12, lambda _: []),
    "a stretch": lambda columns: [f"{column}." for column in columns[70:130]],
}


@pytest.mark.parametrize("make_record", [record_generated, record_custom, record_digests])
@pytest.mark.parametrize("edit_name", EDITS)
def test_near_duplicate_is_seen_and_same_style_level_is_unseen(make_record, edit_name):
    model = make_model(make_record())
    for seed in range(0, 400, 50):
        level = build_level(EDITS[edit_name](get_columns(SERIES.generate_level(GAME, seed))))
        assert classify_exposure(model, level) == ("seen" if seed < 200 else "unseen")


@pytest.mark.parametrize("make_record", [record_generated, record_digests])
def test_seed_at_other_difficulty_is_seen_if_columns_match(make_record):
    model, outcomes = make_model(make_record()), set()
    for seed in range(40):
        other_level = GAME.generate("training", seed, (0.8, 0.5)[seed % 2], "rooftops")
        similarity = (
            sum(
                map(
                    str.__eq__,
                    get_columns(other_level),
                    get_columns(TRAINING_LEVELS[seed]),
                    strict=False,
                )
            )
            / other_level.width
        )
        if not 0.5 < similarity <= 0.9:
            outcomes.add(
                (
                    similarity > 0.9,
                    classify_exposure(model, GAME.parse_level(other_level.text, "mine")),
                )
            )
    assert outcomes == {(True, "seen"), (False, "unseen")}


def test_plain_level_is_seen_with_margins_but_not_as_excerpt():
    gap_columns = ["..#"] * 8 + ["..."] * 3 + ["..#"] * 8
    assert classify_exposure(make_model(record_generated()), build_level(gap_columns)) == "unseen"
    model = make_model(record_custom([build_level(gap_columns)]))
    assert (
        classify_exposure(
            model, build_level(gap_columns[:1] * 6 + gap_columns + gap_columns[:1] * 6)
        )
        == "seen"
    )
    assert classify_exposure(model, build_level(gap_columns[5:] + gap_columns[:5])) == "unseen"


def test_legacy_digests_are_recovered_for_any_style_and_spread():
    spread_series = LevelSeries("training", "stairs", 0.6, 0.25, 1)
    levels = [
        *GAME.campaign()[:1],
        *TRAINING_LEVELS[:5],
        *(spread_series.generate_level(GAME, seed) for seed in range(1, 30, 2)),
    ]
    model = make_model(record_digests(levels))
    assert {classify_exposure(model, build_level(get_columns(level))) for level in levels} == {
        "seen"
    }
    assert (
        classify_exposure(model, build_level(get_columns(spread_series.generate_level(GAME, 2))))
        == "unseen"
    )


def test_protocol_levels_need_little_regeneration(monkeypatch):
    champion, other_model = (
        read_model(read_model_bytes("champion")),
        make_model(record_generated(seeds=range(10**7))),
    )
    suites = make_unseen_suites(GAME, EvaluationSettings())
    levels = [*GAME.campaign(), *(level for suite in suites for level in suite.levels)]
    generated_args, generate = [], GAME.generate
    monkeypatch.setattr(
        GAME,
        "generate",
        lambda *arguments: generated_args.append(arguments) or generate(*arguments),
    )
    assert {classify_exposure(other_model, level) for level in levels} == {"unseen"}
    assert not generated_args
    assert classify_exposure(champion, build_level(get_columns(levels[-1]))) == "unseen"
    assert len(generated_args) < 50


def test_unverifiable_record_gives_unknown_exposure():
    level = build_level(get_columns(TRAINING_LEVELS[0]))
    records = [
        record_generated(SERIES._replace(generator_version=2)),
        record_generated(SERIES._replace(style="gothic")),
        record_generated(seeds=range(1, 2**53)),
    ]
    assert {classify_exposure(make_model(record), level) for record in records} == {"unknown"}
    invalid_record = {"generated": [[*SERIES, [5, -1]]], "fingerprints": {}, "edited": []}
    encoded_record = base64.b64encode(zlib.compress(json.dumps(invalid_record).encode())).decode()
    for text in ("my levels", "2:", record_generated().to_text()[:-9], f"2:{encoded_record}", "é"):
        assert SeenLevels.from_text(text) is None


def test_recorded_validation_levels_are_seen():
    validation_series = SERIES._replace(split="validation")
    level = GAME.parse_level(validation_series.generate_level(GAME, 3).text, "mine")
    assert classify_exposure(make_model(record_generated()), level) == "unseen"
    assert (
        classify_exposure(
            make_model(record_generated() | record_generated(validation_series, range(5))), level
        )
        == "seen"
    )


def test_large_seed_range_is_compact_and_distinct_from_legacy_format():
    flappy, seen_levels = GAMES["flappy"], record_generated(seeds=range(5, 10**7))
    model = make_model(seen_levels, flappy)
    text = read_tensors(write_model(model), "It")[1]["trained_on"]
    assert len(text) < 200
    assert not re.fullmatch("[0-9a-f,]*", text)
    courses = [flappy.practice(seed, 0.1, "") for seed in (4, 5, 10**7 - 1, 10**7)]
    courses = [flappy.parse_level(course.text, "mine") for course in courses]
    assert [classify_exposure(model, course) for course in courses] == [
        "unseen",
        "seen",
        "seen",
        "unseen",
    ]


def test_edited_levels_are_bounded_and_evicted_levels_are_unknown():
    rng, seen_levels = Random(0), SeenLevels()
    column_pool = [column for level in TRAINING_LEVELS[:9] for column in get_columns(level)]
    first_level, last_level = (build_level(rng.choices(column_pool, k=44)) for _ in range(2))
    seen_levels.add_edited_level(first_level)
    assert classify_exposure(make_model(seen_levels), first_level) == "seen"
    seen_levels |= SeenLevels(
        edited=dict.fromkeys(rng.randbytes(44) for _ in range(2 * MAX_EDITED_LEVELS))
    )
    seen_levels.add_edited_level(last_level)
    model = make_model(seen_levels)
    assert len(seen_levels.to_text()) < 300_000
    levels = [first_level, last_level, build_level(column_pool[:150])]
    assert [classify_exposure(model, level) for level in levels] == ["unknown", "seen", "unseen"]
    assert (
        classify_exposure(model, build_level(EDITS["more floor"](get_columns(first_level))))
        == "unknown"
    )


def test_stored_record_parses_all_fields():
    record_json = (
        b'{"generated":[["training","rooftops",0.75,0.0,1,[3,2,4,1]]],"edited":["7677"],'
        b'"fingerprints":{"0123456789ab":"35a7"},"forgotten_width":56,"listed":["ba9876543210"]}'
    )
    assert SeenLevels.from_text(f"2:{base64.b64encode(zlib.compress(record_json)).decode()}") == (
        SeenLevels(
            generated={SERIES: SeedSet([3, 5, 9, 10])},
            fingerprints={"0123456789ab": b"\x35\xa7"},
            edited={b"\x76\x77": None},
            max_evicted_width=56,
            legacy_digests=frozenset({"ba9876543210"}),
        )
    )


def test_exclude_seen_levels_also_removes_duplicates():
    levels = [*TRAINING_LEVELS[:4], build_level(get_columns(TRAINING_LEVELS[3]))]
    models = [
        make_model(record_custom(levels[:1])),
        make_model(record_generated(seeds=range(1, 2))),
    ]
    models.append(replace(models[0], seen_levels=None))
    assert exclude_seen_levels(Suite("own", levels, 1), iter(models)).levels == levels[2:4]


@given(st.lists(st.builds(range, st.integers(0, 30), st.integers(0, 30))))
def test_seed_set_matches_union_of_ranges(ranges):
    seen_levels = SeenLevels()
    for seed_range in ranges:
        seen_levels |= record_generated(seeds=seed_range)
    assert SeenLevels.from_text(seen_levels.to_text()) == seen_levels
    seeds, expected = seen_levels.generated.get(SERIES, SeedSet()), set().union(*ranges)
    assert {seed for seed in range(31) if seed in seeds} == expected
    assert len(seeds.get_ranges()) == sum(seed - 1 not in expected for seed in expected)


@given(st.text("abc", min_size=1, max_size=70), st.text("abc", max_size=70), st.booleans())
def test_edit_distance_matches_dynamic_programming(pattern, text, match_substring):
    row = [0 if match_substring else column for column in range(len(text) + 1)]
    for letter in pattern:
        previous_row, row = row, [row[0] + 1]
        for index, text_letter in enumerate(text):
            row.append(
                min(
                    row[-1] + 1,
                    previous_row[index + 1] + 1,
                    previous_row[index] + (letter != text_letter),
                )
            )
    expected = min(row) if match_substring else row[-1]
    assert compute_edit_distance(pattern.encode(), text.encode(), match_substring) == expected


def test_level_column_encoding_is_stable():
    assert GAME.parse_level(".S.=.v.G\n.##.^###", "mine").columns.hex() == "76763512a77676"
