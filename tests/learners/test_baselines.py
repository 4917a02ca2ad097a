"""Tests of `ga`, `neat` and `jerk`, and of the generation loop that the first two share."""

import json
import random
import subprocess
import sys

import numpy as np
import pytest

from lab.evaluation.episodes import EpisodeRunner, EpisodeSpec
from lab.evaluation.policies import make_policy
from lab.formats.model_types import read_model
from lab.learners.catalogue import METHODS
from lab.training.checkpoints import resume_run, save_run
from lab.training.config import resolve_run_settings
from lab.training.trainer import Trainer
from tests.training_runs import finish_run

GENERATION_SETTINGS = {"population": 6, "heat_episodes": 1, "finalists": 2, "final_episodes": 1}
SMALL_SETTINGS = {
    "ga": GENERATION_SETTINGS | {"parents": 2, "hidden_units": 4, "patience": 3},
    "neat": GENERATION_SETTINGS | {"new_node": 0.7, "species": 4, "stagnation": 2, "patience": 3},
    "jerk": {"recipe": "tuned", "lives": 1, "patience": 5, "right_steps": 6, "left_steps": 2},
}
for_each_baseline = pytest.mark.parametrize("learner", SMALL_SETTINGS)


def make_run(learner, **settings):
    shared_settings = {
        "learner": learner,
        "environments": 5,
        "levels": 4,
        "decisions": 1003,
        "sticky": 0.1,
    }
    return Trainer(resolve_run_settings(shared_settings | SMALL_SETTINGS[learner] | settings))


@for_each_baseline
def test_result_depends_on_seed_and_not_on_budget(learner):
    assert finish_run(make_run(learner)) == finish_run(make_run(learner), budget=1)
    assert finish_run(make_run(learner)) != finish_run(make_run(learner, seed=2))


@for_each_baseline
def test_run_resumes_exactly_after_every_unit(learner):
    run = make_run(learner, decisions=600)
    while run.stage != "finished":
        run.advance(1)
        run = resume_run(save_run(run))[0]
    uninterrupted_run = make_run(learner, decisions=600)
    assert finish_run(run) == finish_run(uninterrupted_run)
    state_texts = [
        json.dumps(
            compared_run.learner.save(),
            default=bytes.hex if learner == "jerk" else np.ndarray.tolist,
        )
        for compared_run in (run, uninterrupted_run)
    ]
    assert state_texts[0] == state_texts[1]


@for_each_baseline
@pytest.mark.parametrize("env_count", [1, 7])
def test_last_row_has_exact_decision_count_and_all_metrics(learner, env_count):
    run = make_run(learner, environments=env_count)
    executed_actions = []
    run.envs._step_functions = [
        lambda action, step=step: executed_actions.append(action) or step(action)
        for step in run.envs._step_functions
    ]
    model, rows = finish_run(run)
    assert len(executed_actions) == rows[-1]["decisions"] == read_model(model).decisions == 1003
    assert {chart.metric for chart in METHODS[learner].charts} | {"return"} <= set(rows[-1])
    assert run.pending[-1]["kind"] == "final"


@for_each_baseline
def test_first_environment_follows_pinned_level(learner):
    run = make_run(learner, decisions=4000)
    for name in ("district-01", "district-03"):
        run.envs.request_pin(name)
        target_decisions = run.decisions + 1500
        while run.decisions < target_decisions:
            run.advance(64)
        assert run.recorder.last_episode.level.name == name


@pytest.mark.parametrize(
    ("learner", "decision_count"), [("ga", 60_000), ("neat", 80_000), ("jerk", 60_000)]
)
def test_baseline_learns_first_district(game, learner, decision_count):
    settings = {"learner": learner, "decisions": decision_count, "districts": 1, "levels": 0}
    model = read_model(finish_run(Trainer(resolve_run_settings(settings)))[0])
    episode = EpisodeSpec(game.campaign()[0])
    runner = EpisodeRunner(game, make_policy(model), [episode], 0)
    runner.advance(float("inf"))
    assert runner.get_result(episode).cleared
    assert model.seen_levels.fingerprints.keys() == {episode.level.digest}


@pytest.mark.parametrize("learner", ["ga", "neat"])
def test_evolution_supports_game_without_planes(learner):
    model = read_model(finish_run(make_run(learner, game="flappy", patience=40))[0])
    assert (model.game.name, model.game.layout.planes) == ("flappy", ())


@pytest.mark.parametrize("learner", ["ga", "neat"])
def test_best_member_return_equals_best_fitness(game, learner):
    run = make_run(learner, districts=1, levels=0, sticky=0, decisions=10**6)
    while run.iteration < 6:
        row = run.advance(10**6).metrics
    policy = make_policy(read_model(run.serialise_actor()))
    environment = run.envs.environments[0]
    observation, episode_return, status = environment.reset(game.campaign()[0]), 0, 0
    while not status:
        observation, reward, status = environment.step(policy.act([0], [observation])[0])
        episode_return += reward
    assert episode_return == pytest.approx(row["best_fitness"])
    assert episode_return > row["mean_fitness"]


def test_neat_is_isolated_from_global_rng():
    results = []
    for seed in (1, 2):
        random.seed(seed)
        rng_state = random.getstate()
        results.append(finish_run(resume_run(save_run(make_run("neat")))[0]))
        assert random.getstate() == rng_state
    assert results[0] == results[1]


def test_only_neat_training_requires_neat_python():
    script = """
import sys
sys.modules["neat"] = None
from lab.formats.model_types import read_model
from lab.formats.model_files import read_model_bytes
from lab.evaluation.policies import make_policy
from lab.training.trainer import Trainer
from lab.training.config import resolve_run_settings
model = read_model(read_model_bytes("trap-neat"))
print(len(make_policy(model).act([0], [bytes(model.game.layout.compact_size)])))
Trainer(resolve_run_settings({"learner": "neat"}))
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "1\n"
    assert "NEAT needs the package neat-python" in result.stderr


def test_jerk_resumes_with_clears_of_newly_pinned_level(game):
    flat_level = game.parse_level("S......G\n########", "flat")
    run = Trainer(
        resolve_run_settings({"learner": "jerk", "levels": 0, "decisions": 1000}),
        custom_levels=[flat_level],
    )
    run.envs.request_pin("flat")
    run.advance(500)
    assert run.learner.export_demos()
    assert finish_run(resume_run(save_run(run))[0]) == finish_run(run)
