"""The Evaluate view's validation of level files and settings."""

import json

import pytest

from lab.apps.worker.choices import Choices
from lab.apps.worker.evaluation import EvaluationJobs
from lab.errors import LabError
from lab.games.catalogue import GAMES
from lab.training.config import resolve_run_settings
from lab.training.trainer import Trainer


@pytest.mark.parametrize(
    "text",
    [
        "Buy milk and eggs.",
        "two\nlines of notes",
        "a,b\n1.5,2",
        "....\n####",
        "course 3 of 9",
        "{}",
    ],
)
def test_level_file_rejects_invalid_level(text):
    with pytest.raises(LabError, match="notes"):
        Choices().read_level_file(text.encode(), "notes.txt")


@pytest.mark.parametrize("game_name", ["skyline", "flappy", "gym:CartPole-v1"])
def test_level_file_accepts_level_of_any_game(game_name):
    text = GAMES[game_name].generate("held-out", 3, 0.5, "mixed").text
    assert Choices().read_level_file(text.encode(), "mine.txt") == {"name": "mine", "text": text}


def test_validate_settings_reports_every_invalid_setting_by_name():
    overrides = {"seed": "3", "episodes": "0", "sticky": "often", "style": "moon", "sede": "1"}
    errors = EvaluationJobs().validate_settings(overrides)
    assert list(errors) == ["episodes", "sticky", "style", "sede"]
    assert all(name in message for name, message in errors.items())


@pytest.mark.parametrize(("overrides", "expected"), [({}, {0}), ({"sticky": "0.25"}, {0, 0.25})])
def test_gymnasium_task_has_sticky_rows_only_on_request(overrides, expected):
    jobs, game_name = EvaluationJobs(), "gym:Pendulum-v1"
    actor = Trainer(resolve_run_settings({"game": game_name, "environments": 2})).serialise_actor()
    job_id = jobs.evaluate(actor, "The actor", {"wide": "1", "episodes": "1", **overrides}, [])
    while not (report_json := jobs.advance_job(job_id)["result"]):
        pass
    assert {row["sticky"] for row in json.loads(report_json)["rows"]} == expected
    assert {field["name"]: field["default"] for field in jobs.get_form_fields(game_name)}[
        "sticky"
    ] == 0
