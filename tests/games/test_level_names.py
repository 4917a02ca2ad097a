"""A printed level name opens the same level in every interface."""

from pathlib import Path

import pytest

from lab import api
from lab.apps.cli import main
from lab.apps.worker.play import Play
from lab.envs.training_levels import LevelSettings, TrainingLevels
from lab.errors import LabError
from lab.formats.files import read_levels
from lab.games.catalogue import GAMES
from lab.games.interface import SPLITS
from lab.games.level_names import find_level, resolve_level

SKYLINE = GAMES["skyline"]


@pytest.mark.parametrize("game_name", ["skyline", "flappy", "gym:CartPole-v1"])
def test_generated_name_resolves_to_same_level(game_name):
    game = GAMES[game_name]
    for style in game.styles or [""]:
        for index, difficulty in enumerate((0, 1e-5, 0.1 + 0.2, 0.5, 0.75, 1)):
            level = game.generate(SPLITS[index % 3], 15, difficulty, style)
            resolved_level = resolve_level(game, level.name)
            assert (resolved_level.name, resolved_level.text) == (level.name, level.text)
            assert resolved_level.origin == level.origin


@pytest.mark.parametrize("game_name", ["skyline", "flappy"])
def test_practice_and_lesson_names_resolve_to_same_level(game_name):
    game = GAMES[game_name]
    for level in (game.practice(3, 0.8, "mixed"), *game.lessons()):
        assert resolve_level(game, level.name).text == level.text


def test_arguments_fill_only_omitted_parts_of_name():
    assert resolve_level(SKYLINE, "held-out-5", 0.8, "trails").name == "held-out-trails-d0.8-5"
    assert resolve_level(SKYLINE, "held-out-stairs-d1-5", 0.8, "trails").name == (
        "held-out-stairs-d1-5"
    )


def test_invalid_names_are_rejected():
    assert find_level(SKYLINE, "held-out-") is None
    for name, cause in (("held-out-gothic-1", "style"), ("held-out-d2-1", "difficulty")):
        with pytest.raises(LabError, match=cause):
            resolve_level(SKYLINE, name)


def test_reported_name_opens_level_in_terminal_python_and_play(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    evaluation_options = {"episodes": 1, "sticky": 0, "wide": 0}
    report = api.evaluate("hold-right", style="trails", difficulty=0.8, **evaluation_options)
    expected = report["suites"][-1]["levels"][3]
    name = expected["name"]
    assert name == "held-out-trails-d0.8-3"
    assert main(["levels", "convert", name, "--out", "converted"]) == 0
    assert Path(f"converted/{name}.txt").read_text() == expected["text"]
    assert api.evaluate("hold-right", levels=name, **evaluation_options)["suites"][0]["levels"] == [
        expected
    ]
    scene = SKYLINE.scene(SKYLINE.parse_level(expected["text"], name))
    assert Play().open_level({"district": name})["scene"] == scene


def test_level_file_takes_precedence_over_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("held-out-5").write_text("S.G\n###\n")
    assert read_levels(SKYLINE, Path("held-out-5"))[0].width == 3


def test_pinned_accepts_full_name_and_run_relative_name():
    levels = TrainingLevels(SKYLINE, LevelSettings(levels=9, style="mixed", spread=0.2))
    assert levels.list_names() == [levels[index].name for index in range(len(levels))]
    for name in (levels[8 + 4].name, "training-mixed-4", "training-4"):
        assert levels.find_index(name) == 8 + 4
    for name in ("training-mixed-d0.1-4", "training-trails-4", "held-out-4", "training-9"):
        with pytest.raises(LabError, match="pinned"):
            levels.find_index(name)
