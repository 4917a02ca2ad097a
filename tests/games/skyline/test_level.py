import pytest

from lab.errors import LabError
from lab.games.catalogue import GAMES
from lab.games.skyline.level import parse_level

CANONICAL_TEXT = "S.C..G\n##^=##\n"


@pytest.mark.parametrize(
    "text",
    [
        CANONICAL_TEXT.replace("\n", "\r\n"),
        CANONICAL_TEXT.replace("\n", "\r"),
        "\ufeff" + CANONICAL_TEXT,
        CANONICAL_TEXT.strip(),
        f"\n\n{CANONICAL_TEXT}\n \n",
        CANONICAL_TEXT.replace("\n", " \t\n"),
    ],
)
def test_whitespace_and_line_endings_do_not_change_level(text):
    assert parse_level(text).text == CANONICAL_TEXT
    assert parse_level(text, "other name").digest == parse_level(CANONICAL_TEXT).digest


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" \n", "is empty"),
        ("S..G\n###", "row 2 has 3 tiles"),
        ("S.xG", r"'x' is not a tile \(row 1, column 3\)"),
        ("S.éG", "'é' is not a tile"),
        ("SS.G", "exactly one start"),
        ("S...", "exactly one goal"),
        ("G..S", "right of the start"),
        ("CS.G", "between the start and the goal"),
        ("SC.G\n.C..", "at most one checkpoint"),
        ("S" + "." * 2000 + "G", "limit is 2000 by 64"),
        ("S" + "h" * 201 + "G", "201 drones"),
        ("." * 300_000, "larger than the limit"),
        ("--Z-\nXXXX", "'Z' is not a tile of the corpus"),
        ("M-M-\nXXXX", "2 marks M"),
        ("M---\n-XXX", r"there is no solid tile under M \(row 1, column 1\)"),
        ("-F-M\nXXXX", "right of the start"),
        ("--XX\n--X-\nXXXX", "no path of empty tiles connects its goal"),
        ("----\n----", "no empty tile above a solid one"),
    ],
    ids=lambda value: value[:12],
)
def test_invalid_level_is_rejected_with_cause(text, cause):
    with pytest.raises(LabError, match=cause):
        parse_level(text)


def test_corpus_level_gets_start_and_goal():
    corpus_rows = ["-----o--", "-S--?-B-", "--E-----", "-XX<>-X-"]
    expected = ["........", ".#..#.#.", ".S^...G.", ".####.#."]
    assert parse_level("\n".join(corpus_rows)).text.split() == expected


ROOFED_TEXT = "----------\nXX-XXXXX--\nX---------\nXXXXXXXXXX"


@pytest.mark.parametrize(
    ("text", "start", "goal"),
    [
        (ROOFED_TEXT, (1, 2), (9, 2)),
        ("------\nXXXX--\nX--X--\nXXXXXX", (4, 2), (5, 2)),  # an enclosed area
        ("--X---\n--X---\nXXXXXX", (0, 1), (5, 1)),  # connected only through the sky
        ("-" * 12 + "\n" + "X" * 8 + "----\n" + "X" * 12, (0, 0), (11, 1)),  # column 8 is lower
        ("-" * 12 + "\n" + "X-" + "X" * 6 + "----\nX-" + "X" * 10, (8, 1), (11, 1)),  # a pit
        ("-M--F-\n------\n-%--%-\n-|--|-\nXXXXXX", (1, 1), (4, 3)),
        ("------\n-X----\n-M----\nXXXXXX", (1, 2), (5, 2)),
    ],
)
def test_imported_start_is_connected_to_goal(text, start, goal):
    level = parse_level(text)
    assert (level.spawns, level.goal) == ([start], goal)


def test_mario_ai_framework_tiles_are_converted():
    level = parse_level("M12|o-------F\n#*@!DCULtT%%X\ngGkKrRyYE----")
    assert level.text.split() == ["S...........G", "##########==#", "^^^^^^^^^...."]


def test_stored_level_keeps_original_start():
    assert GAMES["skyline"].parse_stored_level(ROOFED_TEXT, "old").spawns == [(0, 0)]
