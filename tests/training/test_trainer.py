import dataclasses
import json

import pytest

from lab.envs.training_levels import make_level_series
from lab.errors import LabError
from lab.evaluation.contamination import classify_exposure
from lab.formats.actor import read_actor
from lab.formats.checkpoint import read_checkpoint, write_checkpoint
from lab.formats.model import write_model
from lab.formats.model_files import read_model_bytes
from lab.formats.model_types import read_model
from lab.games.seen_levels import SeenLevels
from lab.settings import MAIN_GROUP, describe_settings
from lab.training.callbacks.base import TrainerCallback
from lab.training.callbacks.evaluation import InlineEvaluation
from lab.training.checkpoints import read_record, resume_run, save_run
from lab.training.clock import TrainingClock
from lab.training.config import get_settings_class, resolve_run_settings
from lab.training.evaluation_jobs import execute_request
from lab.training.preset_loader import get_presets
from lab.training.trainer import Trainer
from tests.training_runs import create_trainer, train_to_end

pytestmark = pytest.mark.usefixtures("short_final_evaluation")

SMALL_SETTINGS = {
    "environments": 6,
    "horizon": 20,
    "minibatch": 100,
    "block": 64,
    "decisions": 1200,
}
SMALL_SETTINGS |= {
    "levels": 20,
    "patience": 6,
    "sticky": 0.1,
    "validation_levels": 2,
    "clone_updates": 0,
}
SMALL_SETTINGS |= {"clone_epochs": 1, "warm_up": 1}


def make_run(demos=(), parent=None, **settings):
    return create_trainer(SMALL_SETTINGS | settings, demos, parent)


def finish_run(run, budget=10**6):
    """Finish `run`, and return its actor, metrics and pending actors, without timings."""
    train_to_end(run, budget)
    rows = [
        row | {"seconds": 0, "decisions_per_second": 0} for row in run.history.metrics.read_rows()
    ]
    return run.serialise_actor(), rows, [request["actor"] for request in run.pending]


def test_step_budget_limits_samples_without_changing_result():
    run, sample_counts = make_run(), []
    while run.stage != "finished":
        sample_counts.append(run.advance(64).update_samples)
    assert 50 < max(sample_counts) <= 64
    assert finish_run(run) == finish_run(make_run()) == finish_run(make_run(), budget=1)
    assert finish_run(run) != finish_run(make_run(seed=2))


def test_prefetched_levels_replace_generation(monkeypatch):
    assert make_run(shards=2).get_next_request() is None  # Each shard generates its own.
    run = make_run(shards=1)
    run.record_result(execute_request(json.loads(json.dumps(run.get_next_request()))))
    assert run.get_next_request() is None
    expected = finish_run(make_run(shards=1))
    monkeypatch.delattr("lab.games.seen_levels.LevelSeries.generate_level")
    assert finish_run(run) == expected


def test_resume_at_iteration_boundary_is_exact():
    run = make_run()
    while run.iteration < 5:
        run.advance(10**6)
    resumed_run, warning = resume_run(save_run(run))
    assert (resumed_run.id, warning) == (run.id, None)
    assert finish_run(resumed_run) == finish_run(make_run())
    assert resumed_run.iteration == 10


def test_resume_after_any_step_is_exact(solved_demos):
    run = make_run(solved_demos, decisions=240, horizon=4, environments=20, epochs=2)
    expected = finish_run(resume_run(save_run(run))[0])
    while run.stage != "finished":
        run.advance(1)
        run = resume_run(save_run(run))[0]
    assert finish_run(run) == expected


def test_resume_on_different_platform_warns():
    state = read_checkpoint(save_run(make_run())) | {"origin": "an abacus"}
    run, warning = resume_run(write_checkpoint(state))
    assert "an abacus" in warning
    assert "differ" in warning
    assert len(finish_run(run)[1]) == 10
    assert "block size" in resume_run(save_run(make_run(block=0)), "It", lambda _: 64)[1]


def test_resume_rejects_corrupt_checkpoint_and_actor_file():
    run = make_run()
    checkpoint_bytes = save_run(run)
    with pytest.raises(LabError, match="checksum"):
        resume_run(checkpoint_bytes[:-1] + bytes([checkpoint_bytes[-1] ^ 1]))
    with pytest.raises(LabError, match="not a checkpoint"):
        resume_run(run.serialise_actor())
    with pytest.raises(LabError, match="is damaged: "):
        resume_run(write_checkpoint(read_checkpoint(checkpoint_bytes) | {"learner": {}}))


def test_evaluations_follow_schedule_without_affecting_training():
    run, evaluations = make_run(evaluate_every=4, validate_every=600), []
    while run.stage != "finished":
        run.advance(64)
        while run.pending:
            evaluations.append((run.pending[0]["kind"], run.iteration))
            run.record_result(execute_request(run.pending[0]))
    expected = [("held-out", 4), ("validation", 5), ("held-out", 8), ("validation", 10)]
    assert evaluations == [*expected, ("final", 10)]
    assert finish_run(run)[:2] == finish_run(make_run(evaluate_every=1000))[:2]
    record = read_record(save_run(run))
    assert "of 30 unseen episodes cleared" in record.history.reports["final"]["verdict"]
    assert json.loads(json.dumps(record.to_dict()))["best"]["kind"] == "validation"


def test_best_actor_is_selected_by_validation_only(game):
    run, actors = make_run(), []
    for kind, clear_count in [
        ("validation", 1),
        ("validation", 2),
        ("held-out", 30),
        ("validation", 0),
    ]:
        run.advance(10**6)
        run.request_evaluations(kind)
        actors.append(run.serialise_actor())
        run.record_result(
            {"kind": kind, "clears": clear_count, "progress": 0.5, "decisions": run.decisions}
        )
    best_actor, selected_actor = read_actor(run.history.best_actor), read_actor(actors[1])
    assert best_actor.decisions == selected_actor.decisions
    levels = [
        make_level_series(game, run.settings, "validation").generate_level(game, seed)
        for seed in range(3)
    ]
    assert [classify_exposure(best_actor, level) for level in levels] == ["seen", "seen", "unseen"]
    assert {classify_exposure(selected_actor, level) for level in levels} == {"unseen"}


def test_pinned_level_changes_at_next_iteration():
    run = make_run(pin=True)
    run.advance(6)
    run.envs.request_pin("district-04")
    run.advance(10**6)
    assert run.recorder.get_current_episode().level.name == "district-01"
    run.advance(6)
    assert run.recorder.get_current_episode().level.name == "district-04"
    assert [(event["iteration"], event["text"]) for event in run.history.events] == [
        (1, "The pinned level (environment 0) is now district-04.")
    ]


@pytest.mark.parametrize(
    ("overrides", "is_displayed", "expected_pin"),
    [
        ({}, False, False),
        ({}, True, True),
        ({"pin": False}, True, False),
        ({"environments": 1}, True, False),
        ({"recipe": "classic"}, False, True),
        ({"recipe": "classic", "environments": 1}, False, False),
        ({"recipe": "robust", "environments": 1, "decisions": 64}, False, False),
        ({"pinned": "district-02", "environments": 1}, False, True),
        ({"learner": "jerk", "environments": 1}, False, True),
        ({"learner": "ga"}, False, True),
    ],
)
def test_pin_default_depends_on_display_and_settings(overrides, is_displayed, expected_pin):
    run = Trainer(resolve_run_settings(overrides, is_displayed=is_displayed))
    resumed_run = resume_run(save_run(run))[0]
    assert (
        run.settings.pin == resumed_run.settings.pin == resumed_run.envs.is_pinned == expected_pin
    )


def test_single_environment_visits_every_level(game):
    run = make_run(environments=1, districts=0, levels=5, first_level=700, spread=0, patience=1)
    model = read_actor(finish_run(run)[0])
    levels = [game.generate("training", seed, 0.75, "rooftops") for seed in range(699, 706)]
    assert [classify_exposure(model, level) for level in levels] == [
        "unseen",
        *["seen"] * 5,
        "unseen",
    ]
    assert run.envs.levels.list_names() == [level.name for level in levels[1:-1]]


def test_child_inherits_parent_weights_and_provenance(random_actor):
    parent = random_actor(
        (10, 6), "relu", seen_levels=SeenLevels(legacy_digests=frozenset({"a" * 12})), decisions=500
    )
    run = make_run(parent=write_model(parent))
    assert read_actor(run.serialise_actor()).layers[0][0] == pytest.approx(parent.layers[0][0])
    assert "new critic and optimiser" in run.history.events[0]["text"]
    child = read_actor(finish_run(run)[0])
    assert (child.decisions, child.architecture) == (1700, parent.architecture)
    assert (
        child.seen_levels.legacy_digests == parent.seen_levels.legacy_digests
        and child.seen_levels.fingerprints
    )
    unrecorded_parent = write_model(dataclasses.replace(parent, seen_levels=None))
    assert read_actor(finish_run(make_run(parent=unrecorded_parent))[0]).seen_levels is None


def test_classic_preset_matches_specification():
    classic = resolve_run_settings({"recipe": "classic"})
    assert (classic.environments, classic.horizon, classic.epochs) == (8, 128, 4)
    assert (classic.minibatch, classic.learning_rate, classic.anneal) == (256, 2.5e-4, False)
    assert (classic.gamma, classic.gae_lambda, classic.clip) == (0.99, 0.95, 0.2)
    assert (classic.entropy_weight, classic.value_weight) == (0.01, 0.5)
    assert (classic.max_gradient_norm, classic.lives, classic.patience) == (0.5, 3, 150)
    unset_names = {field["name"] for field in describe_settings(get_settings_class())} - set(
        get_presets("ppo")["classic"]
    )
    assert unset_names == {
        *("learner", "recipe", "game", "seed", "pinned", "block", "sampled", "hold_back"),
        *("validate_every", "validation_levels", "kickstart_decisions", "keep_clone"),
        *("label", "hooks", "convolutions", "picture_size", "brightest"),
    }


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"epoch": 3}, "Did you mean epochs"),
        ({"epochs": "many"}, "epochs must be a whole number"),
        ({"epochs": 1.5}, "epochs must be a whole number"),
        ({"gamma": "nan"}, "gamma must be between 0 and 1"),
        ({"hidden": "48,0"}, "hidden must be between 1 and"),
        ({"recipe": "slow"}, "recipe must be one of fast"),
        ({"anneal": "maybe"}, "true or false"),
        ({"environments": 1024, "horizon": 1024}, "must be at most"),
        ({"districts": 0, "levels": 0}, "nothing to train on"),
        ({"decisions": 0}, "nothing to do"),
    ],
)
def test_invalid_setting_error_states_cause(overrides, message):
    with pytest.raises(LabError, match=message):
        Trainer(resolve_run_settings(overrides))


@pytest.mark.parametrize(
    ("overrides", "setting"),
    [
        ({"gamma": "0,5"}, "gamma"),
        ({"decisions": "1,00"}, "decisions"),
        ({"game": "chess"}, "game"),
        ({"style": "baroque"}, "style"),
        ({"pinned": "held-out-0"}, "pinned"),
        ({"reward_weights": "fun=1"}, "reward_weights"),
        ({"game": "flappy", "recipe": "robust"}, "recipe"),
        ({"learner": "jerk", "pin": False}, "pin"),
        ({"environments": 2, "horizon": 2, "decisions": 10**8}, "decisions"),
        ({"decisions": 10**9, "evaluate_every": 1}, "evaluate_every"),
        ({"decisions": 10**9, "validate_every": 1}, "validate_every"),
    ],
)
def test_error_names_offending_setting(overrides, setting):
    with pytest.raises(LabError) as error_info:
        Trainer(resolve_run_settings(overrides))
    assert error_info.value.setting == setting


def test_oversized_input_is_rejected_before_training(game, solved_demos, monkeypatch):
    monkeypatch.setattr("lab.learners.dqn.demo_buffer.MAX_DEMO_DECISIONS", 1000)
    wide_level = game.parse_level(
        ("." * 2000 + "\n") * 62 + f"S{'.' * 1998}G\n{'#' * 2000}", "wide"
    )
    with pytest.raises(LabError, match="characters in your own levels"):
        Trainer(resolve_run_settings({}), custom_levels=[wide_level] * 2100)
    with pytest.raises(LabError, match="number of your own levels"):
        Trainer(resolve_run_settings({}), custom_levels=[game.campaign()[0]] * 33_400)
    with pytest.raises(LabError, match="1,000 decisions"):
        Trainer(resolve_run_settings({"learner": "dqn"}), solved_demos * 10)
    with pytest.raises(LabError, match="could grow"):
        Trainer(resolve_run_settings({"learner": "dqn", "replay": 10**6, "hidden": "1024,1024"}))


@pytest.mark.parametrize("learner", ["ppo", "dqn", "ga", "neat", "jerk"])
def test_default_settings_allow_maximum_budget(learner):
    Trainer(resolve_run_settings({"learner": learner, "decisions": 10**9}))


def test_regression_is_logged_and_parent_stays_best():
    parent = read_model_bytes("robust")
    run = make_run(parent=parent, learning_rate=1, warm_up=0, levels=3, validation_levels=4)
    finish_run(run)
    while run.pending[0]["kind"] == "validation":
        run.record_result(execute_request(run.get_next_request()))
    parent_clears, final_clears = (score["clears"] for score in run.history.checks)
    assert (
        f"{final_clears} of 4 validation levels cleared, down from {parent_clears}"
        in run.history.events[-1]["text"]
    )
    assert read_model(run.history.best_actor).decisions == read_model(parent).decisions


def test_stop_requests_one_final_report_that_resume_discards():
    run = make_run(game="flappy")
    run.stop()
    run.stop()
    assert [request["kind"] for request in run.pending] == ["final"]
    run.record_result(execute_request(run.get_next_request()))
    run = resume_run(save_run(run))[0]
    assert (run.must_wait, len(run.history.checks)) == (True, 1)
    run.resume()
    assert (run.must_wait, run.history.checks, run.history.reports) == (False, [], {})


def test_remaining_time_follows_recent_throughput():
    clock = TrainingClock()
    for second in range(40):
        assert (clock.estimate_remaining_seconds() is None) == (second < 2)
        clock.seconds = second
        clock.record_progress(second / 1000 if second < 20 else 0.02 + (second - 20) / 100)
    assert clock.estimate_remaining_seconds() == pytest.approx(79)


def test_train_executes_evaluations_inline_without_changing_weights():
    run = make_run(game="flappy", decisions=240)
    run.train(10**6, lambda _: True, [InlineEvaluation(10**6)])
    assert run.is_complete
    assert [score["kind"] for score in run.history.checks] == ["validation", "held-out"]
    assert run.serialise_actor() == finish_run(make_run(game="flappy", decisions=240))[0]


def test_callback_blocks_training_after_two_iterations():
    start_decisions = []

    class IterationLimitCallback(TrainerCallback):
        def on_iteration_end(self, run, previous_decisions):
            start_decisions.append(previous_decisions)

        def should_block_training(self, run):
            return len(start_decisions) == 2

    run, steps = make_run(), iter(range(20))
    run.train(10**6, lambda _: next(steps) < 19, [IterationLimitCallback()])
    assert (start_decisions, run.decisions) == ([0, 120], 240)


def test_main_settings_are_listed_first():
    groups = [field["group"] for field in describe_settings(get_settings_class())]
    assert groups[:12] == [MAIN_GROUP] * groups.count(MAIN_GROUP)


@pytest.mark.parametrize("text", ["100,000", "100 000", "100_000", "1e5"])
def test_thousands_separators_are_parsed(text):
    assert resolve_run_settings({"decisions": text}).decisions == 100_000


def test_settings_are_parsed_from_text():
    settings = resolve_run_settings({"decisions": "1e6", "anneal": "False", "hidden": "64, 32"})
    assert (settings.decisions, settings.anneal, settings.hidden) == (10**6, False, (64, 32))
