"""Tests `lab.api`: evaluating any policy, loading and saving models, callbacks and resuming."""

import json
from copy import deepcopy
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from safetensors.numpy import load_file

from lab import api
from lab.apps.cli import main
from lab.formats.model_files import read_model_bytes
from tests.games.tasks import MIXED, TORQUE, Echo

pytestmark = pytest.mark.usefixtures("short_final_evaluation")

SMALL_SETTINGS = {"decisions": 1024, "environments": 8, "levels": 5, "validation_levels": 2}
QUICK_EVAL = {"wide": 6, "episodes": 2}


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def robust():
    Path("robust.safetensors").write_bytes(read_model_bytes("robust"))
    tensors = load_file("robust.safetensors")
    return [
        (tensors[f"layers.{layer_index}.weight"], tensors[f"layers.{layer_index}.bias"])
        for layer_index in (0, 1)
    ]


def get_outcomes(report):
    return [(row["level"], row["clears"], row["progress"]) for row in report["rows"]]


def test_function_batch_saved_layers_and_onnx_match_actor(robust):
    (hidden_weights, hidden_bias), (output_weights, output_bias) = robust

    def policy(observation):
        return (
            np.tanh(observation.astype(float) @ hidden_weights.T + hidden_bias) @ output_weights.T
            + output_bias
        ).argmax(-1)

    def batched_policy(observation):
        raise AssertionError

    batched_policy.batch = policy
    expected = get_outcomes(api.evaluate("robust", **QUICK_EVAL))
    report = api.evaluate(policy, "skyline", **QUICK_EVAL)
    assert (
        get_outcomes(report) == expected == get_outcomes(api.evaluate(batched_policy, **QUICK_EVAL))
    )
    assert {row["exposure"] for row in report["rows"]} == {"unknown"}
    assert (
        get_outcomes(api.evaluate(api.save_actor(robust, "a/b.safetensors"), **QUICK_EVAL))
        == expected
    )
    pytest.importorskip("onnxruntime")
    report = api.evaluate(api.onnx("robust", "robust.onnx"), **QUICK_EVAL)
    assert (get_outcomes(report), report["rows"][-1]["exposure"]) == (expected, "unseen")


def test_function_with_reset_runs_episodes_sequentially():
    class StepCounter:
        def __init__(self):
            self.lengths = []

        def reset(self):
            self.lengths.append(0)

        def __call__(self, observation):
            self.lengths[-1] += 1
            return "wait"

    Path("levels").mkdir()
    Path("levels/flat.txt").write_text("S.....G\n#######\n")
    api.evaluate(policy := StepCounter(), "skyline", levels="levels", sticky=0)
    assert policy.lengths == [150] * 3
    ranking = api.evaluate({"idle": policy, "right": lambda observation: 2}, levels=["levels"])[
        "ranking"
    ]
    assert [(row["model"], row["share"]) for row in ranking] == [("right", 1), ("idle", 0)]


def test_function_uses_native_observations_and_actions():
    observation_types = set()
    api.evaluate(lambda state: observation_types.add(type(state)) or 1, "gym:FrozenLake-v1", wide=2)
    assert observation_types == {int}
    assert (
        api.evaluate(lambda _: [9.0], "gym:Pendulum-v1", wide=1, episodes=1)["results"][0]["return"]
        < 0
    )
    with pytest.raises(api.LabError, match="returned 8, which is not an action of skyline"):
        api.evaluate(lambda _: 8)
    with pytest.raises(api.LabError, match=r"test_api.py, line \d+.*ZeroDivisionError"):
        api.evaluate(lambda _: 1 / 0)


def test_cli_evaluates_plugin_policy(capsys):
    Path("right.py").write_text("def policy(observation):\n    return 'right'\n")
    assert (
        main(["--import", "right.py", "eval", "right.py", "hold-right", "--wide", "4", "--json"])
        == 0
    )
    plugin_row, scripted_row = json.loads(capsys.readouterr().out)["ranking"]
    assert plugin_row["progress"] == scripted_row["progress"] > 0
    assert main(["eval", "right.py"]) == 1
    assert "no imported plugin defines" in capsys.readouterr().err


@pytest.mark.parametrize("actions", [None, TORQUE, spaces.MultiDiscrete([2, 3])])
def test_custom_task_model_loads_and_converts_without_factory(actions, monkeypatch):
    monkeypatch.setattr("lab.training.normaliser._CALIBRATION_DECISIONS", 50)

    def make_environment():
        return Echo(deepcopy(MIXED), actions)

    api.train(make_environment, "run", **SMALL_SETTINGS | {"decisions": 64})
    standalone_model, model_with_task, environment = (
        api.load("run"),
        api.load("run", make_environment),
        make_environment(),
    )
    for seed in range(5):
        observation, _ = environment.reset(seed=seed)
        np.testing.assert_array_equal(
            standalone_model.predict(observation), model_with_task.predict(observation), strict=True
        )
    assert api.onnx("run", "a.onnx").stat().st_size > 1000
    with pytest.raises(api.LabError, match="created by a factory"):
        api.evaluate("run")


@pytest.mark.parametrize(
    ("task", "settings"),
    [("Pendulum-v1", {"memory": 4, "frames": 2}), ("Taxi-v4", {"learner": "dqn"})],
)
def test_loaded_model_return_in_gymnasium_matches_report(task, settings):
    report = api.train(f"gym:{task}", "run", **SMALL_SETTINGS | settings)
    model, environment = api.load("run"), gymnasium.make(task)
    for level, row in zip(report["suites"][1]["levels"][:2], report["rows"], strict=False):
        observation, _ = environment.reset(seed=int(level["text"].split()[1]))
        model.reset()
        episode_return, done = 0, False
        while not done:
            action = model.predict(observation)
            assert environment.action_space.contains(action)
            observation, reward, *done_flags, _ = environment.step(action)
            episode_return, done = episode_return + reward, any(done_flags)
        assert episode_return == pytest.approx(row["return"])


def test_callback_receives_metrics_and_can_stop_run():
    rows = []
    report = api.train(
        out="run", callback=lambda row: rows.append(row) or len(rows) < 2, **SMALL_SETTINGS
    )
    assert [row["decisions"] for row in rows] == [256, 512] == [256, report["model"]["decisions"]]
    assert api.resume("run")["model"] == api.train(out="straight", **SMALL_SETTINGS)["model"]
    assert json.loads(Path("run/report.json").read_text())["model"]["decisions"] == 1024


@pytest.mark.parametrize("learner", ["ppo", "dqn", "ga", "jerk"])
def test_finished_run_resumes_with_larger_budget(learner):
    api.train("skyline", "run", learner=learner, **SMALL_SETTINGS | {"decisions": 1000})
    report = api.resume("run", decisions=2000)
    assert 2000 <= report["model"]["decisions"] < 2100
    assert json.loads(Path("run/report.json").read_text()) == report
    for overrides, message in (
        ({"decisions": 10}, "cannot be lower"),
        ({"seed": 5}, "seed cannot change"),
    ):
        with pytest.raises(api.LabError, match=message):
            api.resume("run", **overrides)


def test_overwrite_replaces_run_and_preserves_user_files():
    api.train(out="run", **SMALL_SETTINGS)
    Path("run/notes.txt").write_text("mine")
    with pytest.raises(api.LabError, match="overwrite"):
        api.train(out="run", **SMALL_SETTINGS)
    api.train(out="run", overwrite=True, seed=2, **SMALL_SETTINGS)
    assert json.loads(Path("run/run.json").read_text())["settings"]["seed"] == 2
    Path("run/report.md").write_text("edited")
    with pytest.raises(api.LabError, match=r"report\.md cannot be overwritten"):
        api.train(out="run", overwrite=True, **SMALL_SETTINGS)
    assert Path("run/notes.txt").exists() and Path("run/checkpoint.safetensors").exists()


def test_config_file_accepts_lists_and_tables(capsys):
    Path("a.toml").write_text(
        'seeds = [4]\n[settings]\nlearner = "dqn"\nhidden = [8, 4]\n'
        "reward_weights = {death = 3}\nlevels = 2\n"
    )
    assert (
        main(
            ["train", "--config", "a.toml", "--out", "run", "--decisions", "99", "--replay", "999"]
        )
        == 0
    )
    settings = json.loads(Path("run/run.json").read_text())["settings"]
    assert [settings[key] for key in ("hidden", "reward_weights", "decisions")] == [
        "8,4",
        "death=3",
        99,
    ]

    assert main(["train", "--lr", "0.1"]) == 1
    assert "Did you mean learning_rate?" in capsys.readouterr().err
    with pytest.raises(api.LabError, match="Did you mean entropy_weight"):
        api.train(out="other", ent_coef=0)
    with pytest.raises(api.LabError, match="levels must be a whole number"):
        api.train(out="other", levels=[1, 100])


def test_report_is_dict_with_short_representation():
    Path("<b>.txt").write_text("S.....G\n#######\n")
    report = api.evaluate("robust", levels="<b>.txt")
    assert isinstance(report, dict) and len(repr(report)) < 1000
    assert "<td>&lt;b&gt;</td>" in report._repr_html_()
