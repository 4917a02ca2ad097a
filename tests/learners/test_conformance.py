"""The behaviour that every learner must have, on every game."""

from functools import cache
from unittest.mock import patch

import pytest

from lab.errors import LabError
from lab.evaluation.contamination import classify_exposure
from lab.evaluation.episodes import EpisodeRunner, EpisodeSpec
from lab.evaluation.policies import make_policy
from lab.formats.model_types import read_model
from lab.games.catalogue import GAMES
from lab.learners.catalogue import METHODS
from lab.settings import describe_settings
from lab.training.checkpoints import resume_run, save_run
from lab.training.config import get_settings_class, resolve_run_settings
from lab.training.trainer import Trainer
from tests.examples import read_examples, run_example

BUDGET = 64
SMALL_SETTINGS = {"decisions": 1200, "levels": 6, "districts": 1, "environments": 8, "patience": 10}
SMALL_SETTINGS |= {"hidden": "8", "block": BUDGET, "horizon": 16, "minibatch": 96, "epochs": 2}
SMALL_SETTINGS |= {
    "learning_starts": 200,
    "replay": 1000,
    "target_every": 4,
    "population": 8,
    "parents": 2,
}
TIMING_KEYS = ("seconds", "decisions_per_second")

LEARNER_GAME_PAIRS = [
    (learner, game) for learner in [*METHODS, "strategy"] for game in [*GAMES, "gym:CartPole-v1"]
]
INCOMPATIBLE_PAIRS = [
    (learner, game)
    for learner, game in LEARNER_GAME_PAIRS
    if learner == "jerk" and game != "skyline"
]

for_each_pair = pytest.mark.parametrize(
    ("learner", "game_name"),
    [pair for pair in LEARNER_GAME_PAIRS if pair not in INCOMPATIBLE_PAIRS],
)


@pytest.fixture(autouse=True, scope="module")
def register_example_learner():
    with patch.dict(METHODS):
        run_example(read_examples("extending.md")[1])
        yield


def make_run(learner, game):
    setting_names = {field["name"] for field in describe_settings(get_settings_class(learner))}
    overrides = {name: value for name, value in SMALL_SETTINGS.items() if name in setting_names}
    return Trainer(resolve_run_settings(overrides | {"learner": learner, "game": game}))


def get_result(run):
    rows = run.history.metrics.read_rows()
    return run.serialise_actor(), [
        {key: row[key] for key in row.keys() - TIMING_KEYS} for row in rows
    ]


@cache
def train_uninterrupted(learner, game):
    run = make_run(learner, game)
    while run.stage != "finished":
        run.advance(10**9)
    return get_result(run)


@for_each_pair
def test_small_budget_is_respected_and_does_not_change_result(learner, game_name):
    run = make_run(learner, game_name)
    assert run.fraction_done == 0
    while run.stage != "finished":
        previous_decisions = run.decisions
        assert run.advance(BUDGET).update_samples <= BUDGET
        assert (
            run.decisions - previous_decisions <= BUDGET * run.shard_count
        )  # All shards step together.
    assert get_result(run) == train_uninterrupted(learner, game_name)


@for_each_pair
def test_run_resumes_exactly_between_units(learner, game_name):
    run, unit_count, next_resume_unit = make_run(learner, game_name), 0, 0
    while run.stage != "finished":
        if unit_count == next_resume_unit:
            run, next_resume_unit = resume_run(save_run(run))[0], unit_count * 3 // 2 + 3
        run.advance(1)
        unit_count += 1
    assert get_result(resume_run(save_run(run))[0]) == train_uninterrupted(learner, game_name)


@for_each_pair
def test_model_is_playable_and_records_training_levels(learner, game_name):
    model_bytes, rows = train_uninterrupted(learner, game_name)
    model, game = read_model(model_bytes), GAMES[game_name]
    assert model.game is game
    assert model.decisions == rows[-1]["decisions"] >= SMALL_SETTINGS["decisions"]
    assert [row["iteration"] for row in rows] == list(range(1, len(rows) + 1))
    assert {chart.metric for chart in METHODS[learner].charts} <= rows[-1].keys()

    training_levels, unseen_level = (
        make_run(learner, game_name).envs.levels,
        game.generate("held-out", 0, 0.5, "rooftops"),
    )
    assert "seen" in {
        classify_exposure(model, training_levels[index]) for index in range(len(training_levels))
    }
    assert classify_exposure(model, unseen_level) == "unseen"
    runner = EpisodeRunner(game, make_policy(model), [EpisodeSpec(unseen_level)], 0)
    runner.advance(float("inf"))
    assert max(runner.get_result(EpisodeSpec(unseen_level)).actions) < len(game.actions)


@pytest.mark.parametrize(("learner", "game_name"), INCOMPATIBLE_PAIRS)
def test_incompatible_game_is_rejected_by_name(learner, game_name):
    with pytest.raises(LabError, match=game_name):
        make_run(learner, game_name)
