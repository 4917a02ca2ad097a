"""Tests sweeps and reports with a custom task and hooks."""

import csv
import json
import shutil
from pathlib import Path
from statistics import fmean

import gymnasium
import pytest

from lab import api, plugins
from lab.experiments.sweep.job import read_run
from lab.experiments.sweep.plan import read_plan
from tests.experiments.sweeps import BASE, SMALL, list_run_directories, read_actor_files
from tests.experiments.test_sweep import cluster  # noqa: F401

GUESS_SOURCE = """
import gymnasium
import numpy as np


class Guess(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-1, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.x, {}

    def step(self, action):
        reward = float(self.x[0]) * (2 * int(action) - 1)
        return self.x.copy(), reward, True, False, {"is_success": reward > 0}


gymnasium.registry.pop("Guess-v0", None)
gymnasium.register("Guess-v0", Guess, max_episode_steps=5)


def reward(step):
    return -step.reward
"""
SWEEP_TOML = f"""{BASE}game = "gym:Guess-v0"
decisions = 640
[[variants]]
label = "plain"
hooks = "none"
[[variants]]
label = "contrary"
"""


def read_summary(directory):
    rows = csv.DictReader(Path(directory, "summary.csv").read_text("utf-8").splitlines())
    # A report from stored results has no validation levels to rank by.
    return {
        (row["variant"], row["measure"], row["quantity"]): row | {"validation_rank": ""}
        for row in rows
        if row["suite"] == "held-out-wide"
    }


@pytest.fixture(autouse=True)
def unregister_task():
    yield
    gymnasium.registry.pop("Guess-v0", None)


@pytest.mark.usefixtures("skip_figure_files")
def test_plugin_task_sweep_is_reported_with_and_without_plugin(skyline, cluster):  # noqa: F811
    Path("guess.py").write_text(GUESS_SOURCE)
    Path("s.toml").write_text(SWEEP_TOML)
    cluster.scale(1)
    assert skyline("--import guess.py sweep s.toml --out runs --workers 1")[0] == 0
    cluster_command = (
        f"--import guess.py sweep s.toml --out far --scheduler {cluster.scheduler_address}"
    )
    assert skyline(cluster_command)[0] == 0
    assert read_actor_files("far") == read_actor_files("runs")

    assert skyline("--import guess.py report runs --out played --workers 1")[0] == 0
    evaluated_summary = read_summary("played")
    assert {row["sticky"] for row in evaluated_summary.values()} == {"0.0"}
    final_rows = [
        json.loads((run / "report.json").read_text())["rows"]
        for run in list_run_directories("runs")
    ]
    for measure in ("return", "clears"):
        plain_mean, negated_reward_mean = (
            fmean(row[measure] for row in rows if row["suite"] == "held-out-wide")
            for rows in final_rows
        )
        difference = evaluated_summary["contrary", measure, "difference"]
        assert float(difference["value"]) == pytest.approx(
            negated_reward_mean - plain_mean, abs=1e-5
        )
        assert float(difference["low"]) < float(difference["value"]) < float(difference["high"]) < 0

    run_arguments = " ".join(map(str, reversed(list_run_directories("runs"))))
    first_row, second_row = csv.DictReader(
        skyline(f"--import guess.py eval {run_arguments} --csv")[1].splitlines()
    )
    assert (first_row["rank"], "plain" in first_row["model"], second_row["rank"]) == (
        "1",
        True,
        "2",
    )
    for column, measure, key in (("return_low", "return", "low"), ("share", "clears", "value")):
        expected = float(evaluated_summary["plain", measure, "mean"][key])
        assert float(first_row[column]) == pytest.approx(expected, abs=1e-5)

    del gymnasium.registry["Guess-v0"]
    plugins.load_source("other.py", "")  # Loading any plugin clears the task cache.
    study = api.report("runs", "stored")
    assert read_summary("stored") == evaluated_summary
    assert "stored final reports. " in study["notes"][-1]
    assert "--import guess.py" in study["notes"][-1]
    assert "lack some" in api.report("runs", "other", seed=1)["notes"][-1]


@pytest.mark.usefixtures("skip_figure_files")
def test_changed_code_resumes_unfinished_runs_and_retrains_finished_runs():
    def run_sweep(text):
        Path("mine.py").write_text(f"def reward(step):\n    return {text}\n")
        return [
            Path(run["folder"])
            for run in api.sweep(sweep_config, "runs", imports="mine.py")["runs"]
        ]

    sweep_config = {
        "seeds": [1, 2],
        "settings": SMALL | {"game": "flappy", "levels": 2, "label": "mine", "decisions": 640},
    }
    finished_path, stopped_path = run_sweep("step.reward")
    shutil.rmtree(stopped_path)
    with plugins.use_plugins([plugins.find_plugin("mine.py")]):
        read_plan(sweep_config, Path())[1].train(stopped_path, lambda _: False)
    initial_record = read_run(stopped_path).record
    assert initial_record.stage == "training"

    retrained_path, resumed_path = run_sweep("2 * step.reward")
    record = read_run(resumed_path).record
    assert (retrained_path != finished_path, resumed_path, record.id) == (
        True,
        stopped_path,
        initial_record.id,
    )
    assert "mine.py has changed" in record.history.events[0]["text"]
    assert run_sweep("2 * step.reward") == [retrained_path, resumed_path]
    reused_path, third_path = run_sweep("step.reward")
    assert (reused_path, third_path not in (resumed_path, retrained_path)) == (finished_path, True)

    study = api.report([finished_path, retrained_path, resumed_path], "page", wide=2)
    variants = [(run["variant"], run["seed"]) for run in study["runs"]]
    assert variants == [("mine", 1), ("mine (2)", 1), ("mine (2)", 2)]
    assert any(note.startswith("The code changed during a run") for note in study["notes"])


@pytest.mark.usefixtures("skip_figure_files")
def test_report_uses_stored_results_when_observe_hook_changed():
    Path("eyes.py").write_text("def observe(observation):\n    return observation[:2]\n")
    api.train("flappy", "run", imports="eyes.py", **SMALL)
    assert not any(
        "not evaluated again" in note for note in api.report("run", "a", imports="eyes.py")["notes"]
    )
    Path("eyes.py").write_text("def observe(observation):\n    return observation[2:]\n")
    assert "eyes.py has changed" in api.report("run", "b", imports="eyes.py")["notes"][-1]
    assert read_summary("a") == read_summary("b")
