"""`skyline eval --min-clear-rate` sets the exit status."""

import json

import numpy as np
import pytest

from lab import api
from lab.apps.cli import main

SMALL_EVALUATION_FLAGS = ["--wide", "5", "--episodes", "1"]


def test_threshold_applies_to_all_held_out_episodes(capsys):
    arguments = ["eval", "robust", *SMALL_EVALUATION_FLAGS, "--difficulty", "1", "--json"]
    assert main([*arguments, "--min-clear-rate", "1"]) == 3
    output = capsys.readouterr()
    results = [row for row in json.loads(output.out)["results"] if row["suite"] != "campaign"]
    clear_count = sum(row["clears"] for row in results)
    assert f"cleared {clear_count} of 20 episodes" in output.err
    assert main([*arguments, "--min-clear-rate", str(clear_count / 20)]) == 0


@pytest.mark.parametrize(
    ("models", "expected_status"), [(["robust"], 0), (["random"], 3), (["robust", "random"], 3)]
)
def test_threshold_applies_to_all_models_on_custom_levels(models, expected_status):
    arguments = ["--levels", "held-out-0", "--sticky", "0", "--min-clear-rate", "0.9"]
    assert main(["eval", *models, *arguments]) == expected_status


@pytest.mark.parametrize("value", ["90", "-0.1", "nan"])
def test_threshold_outside_unit_interval_is_rejected(capsys, value):
    assert main(["eval", "robust", "--min-clear-rate", value]) == 1
    assert "from 0 to 1" in capsys.readouterr().err


def test_task_without_clears_is_error(capsys, tmp_path):
    path = tmp_path / "actor.safetensors"
    api.save_actor([(np.zeros((2, 4)), np.zeros(2))], path, game="gym:CartPole-v1")
    assert main(["eval", str(path), *SMALL_EVALUATION_FLAGS, "--min-clear-rate", "0"]) == 1
    assert "reports no is_success" in capsys.readouterr().err
