"""The Python examples on the manual's reference pages run and give the documented results."""

import pytest

from tests.examples import read_examples, run_example


@pytest.mark.usefixtures("short_final_evaluation")
def test_api_example_trains_and_loads_actor(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = run_example(*read_examples("api.md"))
    assert namespace["report"]["verdict"].startswith("Mean return")
    assert namespace["action"] in (0, 1)


def test_gym_example_steps_environment():
    namespace = run_example(*read_examples("api-gym.md"))
    assert namespace["observation"].shape == (443,)


def test_game_examples_select_and_solve_levels():
    namespace = run_example("".join(read_examples("game.md")))
    assert namespace["info"]["level"] == "held-out-204"
    assert namespace["actions"]
