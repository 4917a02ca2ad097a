"""`skyline tune` and `api.tune`."""

import csv
import json
import math
import re
import shutil
import subprocess
import sys
import tomllib
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from lab import api
from lab.errors import LabError
from lab.evaluation.suites import EvaluationSettings
from lab.experiments.tune import sampler, study
from lab.experiments.tune.search import read_search
from lab.experiments.tune.trial import CurvePoint, Trial, TrialResult, TrialTask, compute_cost
from lab.formats.demo import write_demo
from lab.training.evaluation_jobs import EvaluationJob
from tests.experiments.sweeps import BASE, SMALL, list_run_directories, read_actor_files
from tests.experiments.test_sweep import cluster  # noqa: F401

RATE = {"learning_rate": {"low": 1e-4, "high": 1e-1, "log": True}}
CARTPOLE = {"game": "gym:CartPole-v1", "decisions": 320, "validation_levels": 2}
CARTPOLE |= {"environments": 4, "horizon": 16, "minibatch": 32}


@pytest.fixture(autouse=True)
def shorten_final_evaluation(monkeypatch):
    protocol = partial(EvaluationSettings, episodes=1)
    monkeypatch.setattr("lab.training.evaluation_jobs.EvaluationSettings", protocol)


def make_search(**values):
    return {
        "seeds": [1],
        "trials": 2,
        "test_seeds": [],
        "settings": CARTPOLE,
        "ranges": RATE,
    } | values


def make_task(document, **fields):
    search = read_search(document, Path("out"), None)
    arguments = search.reference_job.settings, search.validation_interval, search.objective
    task = TrialTask(search.build_jobs({}), *arguments, search.target, {}, math.inf)
    return replace(task, **fields)


def read_results(directory):
    """Return each stored trial without its CPU times."""
    trials = json.loads(Path(directory, "search.json").read_text())["trials"]
    return [
        (item["parameters"], [point[:3] for point in item["result"]["curve"]]) for item in trials
    ]


def test_only_winner_plays_test_levels_and_config_repeats_winner(
    skyline, monkeypatch, solved_demos
):
    Path("demos").mkdir()
    Path("demos/one.json").write_bytes(write_demo(solved_demos[0]))
    settings = 'decisions = 64\nlevels = 9\ndemos = "demos"\nclone_updates = 2\n'
    ranges = "[ranges]\nhidden = [8, [8, 4]]\ndifficulty = {low = 0, high = 1}"
    Path("s.toml").write_text(f"trials = 3\ntest_seeds = [7]\n{BASE}{settings}{ranges}")
    requests = []

    def record_request(request):
        requests.append((request["kind"], request["settings"]["difficulty"]))
        return EvaluationJob(request)

    monkeypatch.setattr("lab.experiments.tune.trial.EvaluationJob", record_request)
    result = api.tune("s.toml", "out")
    assert len(requests) == 3 and len(set(requests)) == 1 and requests[0][0] == "validation"
    [winner] = list_run_directories("out/winner")
    winner_settings = json.loads((winner / "run.json").read_text())["settings"]
    assert (winner_settings["seed"], winner_settings["difficulty"]) == (
        7,
        result["best"]["difficulty"],
    )
    assert re.search(r"its 1 new seed is \S+% on 200 held-out levels", result["answer"])
    assert len(list(csv.DictReader(Path("out/trials.csv").read_text().splitlines()))) == 3
    assert sum(result["importance"].values()) == pytest.approx(1)
    assert "validation score" in Path("out/history.svg").read_text()
    assert "difficulty" in Path("out/importance.svg").read_text()
    Path("demos/one.json").unlink()
    assert skyline("train --config out/best.toml --out again")[0] == 0
    assert Path("again/actor.safetensors").read_bytes() == read_actor_files("out/winner")[0]


@pytest.mark.parametrize(
    "settings",
    [
        SMALL | {"levels": 5, "memory": 4},
        CARTPOLE | {"game": "gym:Pendulum-v1"},
        {"learner": "dqn", "game": "flappy", "decisions": 300, "validation_levels": 2},
        {"learner": "neat", "game": "gym:CartPole-v1", "decisions": 3000, "validation_levels": 2},
    ],
    ids=["gru", "gaussian", "dqn", "neat"],
)
def test_trial_score_is_mean_validation_score_of_separate_runs(settings, monkeypatch):
    protocol = partial(EvaluationSettings, wide=1, episodes=1)
    monkeypatch.setattr("lab.training.evaluation_jobs.EvaluationSettings", protocol)
    task = make_task(make_search(seeds=[1, 2], settings=settings, ranges={"first_level": [0]}))
    point = task(lambda _: True).curve[-1]
    scores = []
    for index, job in enumerate(task.jobs):
        job.train(Path(f"run-{index}"), lambda _: True)
        checks = json.loads(Path(f"run-{index}/run.json").read_text())["checks"]
        score = [check for check in checks if check["kind"] == "validation"][-1]
        scores.append((score.get("return", score["clears"] / 2), score["progress"]))
    assert point[:2] == pytest.approx([sum(column) / 2 for column in zip(*scores, strict=True)])


def test_interrupted_search_resumes_to_identical_trials(monkeypatch):
    search = make_search(trials=6)
    api.tune(search, "whole")
    run_trial, calls = TrialTask.__call__, []

    def interrupt_fifth_call(task, callback):
        calls.append(task)
        if len(calls) == 5:
            raise KeyboardInterrupt
        return run_trial(task, callback)

    monkeypatch.setattr(TrialTask, "__call__", interrupt_fifth_call)
    with pytest.raises(KeyboardInterrupt):
        api.tune(search | {"trials": 5}, "resumed")
    api.tune(search, "resumed")
    assert len(calls) == 7
    assert read_results("resumed") == read_results("whole")
    with pytest.raises(LabError, match="contains a search with other settings"):
        api.tune(search | {"seeds": [2]}, "resumed")


def test_processes_and_cluster_run_plugin_hooks(skyline, cluster):  # noqa: F811
    Path("mine.py").write_text("def observe(observation):\n    return observation[2:]\n")
    settings = "".join(f"{key} = {value!r}\n" for key, value in CARTPOLE.items())
    Path("s.toml").write_text(
        f"seeds = [1]\ntrials = 2\ntest_seeds = []\n[settings]\n{settings}[ranges]\nhidden = [4, 8]"
    )
    cluster.scale(1)
    for flags in (
        "--out local --workers 2",
        f"--out remote --scheduler {cluster.scheduler_address}",
    ):
        exit_code, output = skyline(f"--import mine.py tune s.toml {flags}")
        assert (exit_code, output.count("Finished trial"), "failed" in output) == (0, 2, False)
    assert read_results("local") == read_results("remote")
    assert "other settings" in skyline("tune s.toml --out local")[1]


def test_trial_below_median_is_pruned():
    curves = [[CurvePoint(score, 0, 0, 0)] * 6 for score in (900, 600, 700)]
    assert study.compute_min_scores(curves[:2]) == {}
    min_scores = study.compute_min_scores(curves)
    assert min_scores == dict.fromkeys(range(1, 6), (700, 0))
    result = make_task(make_search(), min_scores=min_scores)(lambda _: True)
    assert (result.state, result.value, result.curve[-1].decisions) == ("pruned", None, 128)


@pytest.mark.parametrize(
    ("target", "max_cost", "state", "decisions"),
    [(1, math.inf, "complete", 64), (501, math.inf, "missed", 320), (501, 100, "pruned", 128)],
)
def test_trial_with_target_ends_as_early_as_possible(target, max_cost, state, decisions):
    task = make_task(make_search(objective="decisions", target=target), max_cost=max_cost)
    result = task(lambda _: True)
    assert (result.state, result.curve[-1].decisions) == (state, decisions)


def test_cost_interpolates_crossing():
    curve = [CurvePoint(0.5, 0, 1000, 2), CurvePoint(1, 0, 2000, 6)]
    assert compute_cost(curve, "decisions", 0.9) == pytest.approx(1800)
    assert compute_cost(curve, "seconds", 0.75) == pytest.approx(4)


@pytest.mark.parametrize("objective", [{}, {"objective": "seconds", "target": 1}])
def test_sampler_finds_optimum_of_important_range(objective):
    ranges = RATE | {"clip": {"low": 0.1, "high": 0.4}}
    search, trials = read_search(make_search(ranges=ranges, **objective), Path("out"), None), []
    errors = []
    for trial_number in range(1, 31):
        parameters = sampler.draw_parameters(search, trials, 0)
        errors.append(abs(math.log10(parameters["learning_rate"]) + 3.5))
        curve = [CurvePoint(-errors[-1], 0, 1, 1)]
        trials.append(Trial(trial_number, parameters, TrialResult("complete", errors[-1], curve)))
    assert sorted(errors[15:])[7] < 0.4, "Uniform draws have a median error of 1"
    assert sampler.compute_importance(search, trials)["learning_rate"] > 0.6


def test_invalid_combinations_use_no_trial():
    settings = {key: value for key, value in CARTPOLE.items() if key != "environments"}
    ranges = {"environments": [3, 4], "shards": [1, 3]}
    result = api.tune(make_search(trials=3, settings=settings, ranges=ranges), "out")
    assert {(row["environments"], row["shards"]) for row in result["trials"]} == {
        (3, 1),
        (3, 3),
        (4, 1),
    }


def test_range_without_effect_is_omitted_from_trial():
    settings = {"game": "flappy", "decisions": 64, "environments": 4, "validation_levels": 2}
    ranges = {
        "start_states": ["none", "failures"],
        "start_state_fraction": {"low": 0.6, "high": 0.9},
        "learner": ["dqn"],
    }
    search = make_search(settings=settings, ranges=ranges)
    api.tune(search, "out")
    rows = api.tune(search | {"trials": 3}, "out")["trials"]
    assert {(row["start_states"], row["start_state_fraction"] is None) for row in rows} == {
        ("none", True),
        ("failures", False),
    }


def test_range_of_other_learner_does_not_exclude_learner():
    document = make_search(
        settings={"game": "flappy"}, ranges={"learner": ["ppo", "dqn"], "clip": [0.1]}
    )
    search = read_search(document, Path("out"), None)
    assert search.select_applicable({"learner": "dqn", "clip": 0.1}) == {"learner": "dqn"}


def test_first_trial_has_recipe_layer_size_within_interval():
    search = read_search(
        make_search(settings={}, ranges={"hidden": {"low": 1, "high": 500}}), Path("out"), None
    )
    size = sampler.draw_parameters(search, [], 0)["hidden"]
    assert str(size) == search.reference_job.settings["hidden"]


def test_range_of_decisions_determines_validation_interval():
    document = make_search(settings={"game": "flappy"}, ranges={"decisions": [500, "1,000"]})
    assert read_search(document, Path("out"), None).validation_interval == 200


def test_resume_rejects_edited_file_in_range(solved_demos):
    Path("demo.json").write_bytes(write_demo(solved_demos[0]))
    settings = SMALL | {"levels": 5, "decisions": 64, "clone_updates": 2}
    search = make_search(trials=1, settings=settings, ranges={"demos": ["", "demo.json"]})
    assert api.tune(search, "out")["trials"] == api.tune(search, "out")["trials"]
    Path("demo.json").write_bytes(write_demo(solved_demos[1]))
    with pytest.raises(LabError, match="contains a search with other settings"):
        api.tune(search, "out")


def test_best_config_requires_hooks_of_search(skyline):
    api.tune(make_search(trials=1), "out", reward=lambda step: 1)
    exit_code, output = skyline("train --config out/best.toml --out again")
    assert (exit_code, "hooks has reward" in output) == (1, True)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"ranges": {"gamma": {"low": 0.9, "high": 2}}}, "range of gamma: gamma must be between"),
        ({"ranges": {"gamma": {"low": 0.9, "high": 0.5}}}, "low < high"),
        ({"ranges": {"gamma": {"low": 0, "high": 1, "log": True}}}, "low > 0"),
        ({"ranges": {"gamma": {"low": 0, "high": 1, "step": 0.3}}}, "step that divides"),
        ({"ranges": {"gamma": {"min": 0, "max": 1}}}, "unknown field `min`"),
        ({"ranges": {"gamma": []}}, "must be a list of values"),
        ({"ranges": {"epochs": {"low": 1, "high": 2, "step": 0.5}}}, "integer bounds"),
        ({"ranges": {"lr": [0.1]}}, "Did you mean learning_rate"),
        ({"ranges": {"activation": ["tanh", "step"]}}, "activation must be one of"),
        ({"ranges": {"lives": [2, 3]}}, "has no effect"),
        ({"ranges": {"horizon": [8]}}, "both in"),
        ({"ranges": {"sampled": [True]}}, "same in every trial"),
        ({"ranges": {}}, "at least one range"),
        ({"settings": {}, "ranges": {"init": ["flappy"]}}, "changes the game from skyline"),
        ({"trials": 0}, "budget of 1 to"),
        ({"test_seeds": [1]}, "must not overlap seeds"),
        ({"objective": "seconds"}, "needs a validation score"),
        ({"target": 90, "settings": SMALL}, "target must be a clear rate"),
    ],
)
def test_invalid_search_is_rejected_before_training(values, message):
    with pytest.raises(LabError, match=message):
        api.tune(make_search(**values), "out")
    assert not Path("out").exists()


def test_failed_search_restarts_with_corrected_hook():
    def broken_reward(step):
        raise ValueError("unfinished")

    with pytest.raises(LabError, match=r"Every trial failed.*unfinished"):
        api.tune(make_search(), "out", reward=broken_reward)
    assert [row["state"] for row in api.tune(make_search(), "out")["trials"]] == ["complete"] * 2


def test_stored_search_of_first_format_extends_with_its_presets():
    shutil.copytree(Path(__file__).parent.parent / "fixtures/0.5.0/search", "out")
    stored_results = read_results("out")
    search = tomllib.loads(Path("out/search.toml").read_text())
    assert len(api.tune(search | {"trials": 3}, "out")["trials"]) == 3
    assert read_results("out")[:2] == stored_results
    path = Path("out/search.json")
    path.write_text(path.read_text().replace('"epochs": ', '"epochs": 9'))
    with pytest.raises(LabError, match="trial 1 is outside"):
        api.tune(search, "out")


def test_api_import_does_not_load_optuna():
    code = "import sys, lab.api; sys.exit('optuna' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
