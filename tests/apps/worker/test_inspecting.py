import pytest

from lab.apps.worker.choices import Choices
from lab.apps.worker.evaluation import EvaluationJobs
from lab.apps.worker.inspection import Inspection
from lab.errors import LabError
from lab.evaluation.evaluator import Evaluator
from lab.evaluation.suites import EvaluationSettings, make_held_out_suite
from lab.formats.model import write_model
from lab.formats.model_files import read_model_bytes
from lab.formats.script import ScriptedModel


def test_inspected_episodes_match_report(game, random_actor):
    model_bytes, inspection = write_model(random_actor()), Inspection()
    settings = EvaluationSettings()
    evaluator = Evaluator(model_bytes, settings, [make_held_out_suite(game, settings)])
    evaluator.advance(float("inf"))
    reported_failures = [
        failure for failure in evaluator.list_failures() if failure["level"] == "held-out-2"
    ]
    inspection.open_model(model_bytes, "It")
    level = {"level": "held-out-2"}
    endings = [inspection.play_level(level, episode_index)["ending"] for episode_index in range(4)]
    for ending, failure in zip(endings, reported_failures[2:], strict=True):
        assert ending.items() <= failure.items()
    assert sum(row["failures"] for row in inspection.count_failure_causes(endings)) == 4


def test_model_without_network_traces_inputs_and_actions(game):
    inspection = Inspection()
    inspection.open_model(write_model(ScriptedModel(game, "hold-right")), "It")
    assert inspection.trace_episode({"level": "district-01"}, 0)["network"] is None
    decision = inspection.trace_decisions(3, None)[0]
    assert (len(decision["inputs"]), game.actions[decision["taken_action"]]) == (443, "right")


@pytest.mark.parametrize("choice", [{"level": "held-out--1"}, {"difficulty": "7"}, {"style": "x"}])
def test_invalid_level_choice_is_rejected(choice):
    with pytest.raises(LabError, match=next(iter(choice))):
        Choices().describe_level("skyline", {"level": "held-out-0"} | choice)


def test_wrong_game_error_names_actual_game():
    with pytest.raises(LabError, match="Bird plays flappy"):
        Choices().get_model_game(read_model_bytes("flappy"), "Bird", "skyline")
    with pytest.raises(LabError, match="Mine is a Skyline level"):
        Choices().describe_level("flappy", {"file": {"name": "Mine", "text": "S.G\n###"}})


@pytest.mark.parametrize(("level", "seen"), [("district-01", "seen"), ("held-out-3", "unseen")])
def test_played_level_reports_exposure(level, seen):
    assert (
        EvaluationJobs().play_level(read_model_bytes("trap-ppo"), {"level": level})["exposure"]
        == seen
    )
