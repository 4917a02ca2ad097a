import dataclasses

import numpy as np
import pytest

from lab.errors import LabError
from lab.evaluation.policies.actor import ActorPolicy
from lab.formats.actor import read_actor
from lab.formats.model import write_model
from lab.learners.cloning.config import CloningSettings
from lab.learners.cloning.labels import label_demo
from lab.learners.dqn.config import DqnSettings, RainbowSettings
from lab.learners.dqn.learner import Dqn
from lab.learners.method import LearnerContext
from lab.training.checkpoints import resume_run, save_run
from lab.training.config import resolve_run_settings
from lab.training.preset_loader import get_presets
from tests.training_runs import create_trainer, finish_run

SMALL_SETTINGS = {
    "learner": "dqn",
    "recipe": "rainbow",
    "decisions": 300,
    "levels": 5,
    "patience": 6,
}
SMALL_SETTINGS |= {
    "environments": 6,
    "horizon": 10,
    "replay": 100,
    "learning_starts": 30,
    "reuse": 4,
}
SMALL_SETTINGS |= {
    "minibatch": 100,
    "block": 64,
    "target_every": 3,
    "pretraining": 2,
    "hidden": "8",
}


def make_run(demos=(), parent=None, **settings):
    return create_trainer(SMALL_SETTINGS | settings, demos, parent)


def compute_logits(actor_file, observations):
    return ActorPolicy(read_actor(actor_file)).compute_logits(b"".join(observations))


@pytest.mark.parametrize("recipe", ["baseline", "rainbow"])
def test_result_is_independent_of_budget_with_64_sample_frames(recipe):
    run, sample_counts = make_run(recipe=recipe), []
    while run.stage != "finished":
        sample_counts.append(run.advance(64).update_samples)
    assert (max(sample_counts), sum(sample_counts)) == (64, (300 - 30) * 4 // 100 * 100)
    assert run.fraction_done == 1
    assert finish_run(run) == finish_run(make_run(recipe=recipe))
    assert finish_run(run) == finish_run(make_run(recipe=recipe), budget=1)
    assert finish_run(run) != finish_run(make_run(recipe=recipe, seed=2))


def test_run_resumes_exactly_after_every_unit(solved_demos):
    settings = {"frames": 2, "sticky": 0.2, "decisions": 150}
    run = make_run(solved_demos[:2], **settings)
    while run.stage != "finished":
        run.advance(1)
        run, warning = resume_run(save_run(run))
        assert warning is None
    assert finish_run(run) == finish_run(make_run(solved_demos[:2], **settings))


def test_resume_with_smaller_block_continues_minibatch():
    run = make_run(block=80)
    while not run.advance(1).update_samples:
        pass
    run, warning = resume_run(save_run(run), "It", lambda _: 64)
    assert warning and run.advance(1).update_samples == 100 - 64


def test_iteration_rows_contain_every_charted_metric(solved_demos):
    run = make_run(solved_demos, decisions=140)
    rows = finish_run(run)[1]
    assert [(row["iteration"], row["decisions"]) for row in rows] == [
        *((1, 0), (2, 60), (3, 120), (4, 144))
    ]
    assert all(rows[-1][chart.metric] is not None for chart in run.method.charts)
    assert {"return", "clear_rate", "progress"} <= set(rows[0])
    assert run.pending[-1]["kind"] == "final"


def test_rainbow_extension_changes_result():
    baseline_actor, rainbow_preset = (
        finish_run(make_run(recipe="baseline"))[0],
        get_presets("dqn")["rainbow"],
    )
    for name in {field.name for field in dataclasses.fields(RainbowSettings)} - {"importance"}:
        assert (
            finish_run(make_run(recipe="baseline", **{name: rainbow_preset[name]}))[0]
            != baseline_actor
        ), name


def test_loaded_model_uses_demos_without_pretraining(solved_demos, random_actor):
    assert resolve_run_settings({"learner": "dqn"}, random_actor()).pretraining == 0
    rows = finish_run(
        make_run(solved_demos, write_model(random_actor()), pretraining=0, hidden=48)
    )[1]
    assert rows[0]["decisions"] > 0 and rows[-1]["margin_loss"] is not None


def test_recipes_specify_every_setting():
    setting_names = {field.name for field in dataclasses.fields(DqnSettings)} - {
        "seed",
        "block",
        "pin",
    }
    setting_names -= {"convolutions", "picture_size", "brightest"}  # These apply only to images.
    assert list(get_presets("dqn")) == ["baseline", "rainbow"]
    assert all(setting_names <= set(recipe) for recipe in get_presets("dqn").values())


@pytest.mark.parametrize("overrides", [{}, {"hidden": "9,5", "activation": "gelu", "frames": 3}])
def test_exported_logits_equal_q_values(observations, overrides):
    run = make_run(**overrides)
    actor_file, network = finish_run(run)[0], run.learner.network
    q_values = network.compute_q_values(
        network.compute_streams(network.encoder.encode(b"".join(observations)))
    )
    np.testing.assert_allclose(compute_logits(actor_file, observations), q_values, atol=1e-5)
    assert q_values.std() > 1e-3


def test_initial_actor_starts_at_final_epsilon(random_actor, observations):
    parent = write_model(random_actor((8,)))
    initial_logits = compute_logits(make_run(parent=parent).serialise_actor(), observations)
    np.testing.assert_allclose(initial_logits, compute_logits(parent, observations), atol=1e-5)
    settings = {"recipe": "baseline", "exploration": 1, "epsilon_end": 0.05}
    assert finish_run(make_run(parent=parent, **settings))[1][0]["epsilon"] == 0.05
    assert finish_run(make_run(**settings))[1][0]["epsilon"] == pytest.approx(0.05 + 0.8 * 0.95)


def test_zero_decisions_runs_only_pretraining(solved_demos):
    run = make_run(solved_demos, pretraining=300, hidden="48", block=0)
    settings = dataclasses.replace(run.settings, decisions=0)
    learner, results = Dqn(LearnerContext(run.envs, settings, run.rng, None, solved_demos)), []
    while not learner.finished:
        results.append(learner.advance(10**9))
    assert [(result.update_samples, result.metrics["decisions"]) for result in results] == [
        (30_000, 0)
    ]
    labelled_demo = label_demo(solved_demos[0], CloningSettings(frames=1))
    actions = compute_logits(write_model(learner.model()), labelled_demo.observations).argmax(0)
    assert (actions == labelled_demo.actions).mean() > 0.8


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_non_finite_loss_stops_run_and_keeps_weights(random_actor):
    actor = random_actor((8,), "relu")
    overflowing_layers = [(weight * np.float32(1e25), bias) for weight, bias in actor.layers]
    run = make_run(parent=write_model(dataclasses.replace(actor, layers=overflowing_layers)))
    initial_parameters = run.learner.network.parameters.copy()
    with pytest.raises(LabError, match="no longer finite"):
        finish_run(run)
    assert (run.learner.network.parameters == initial_parameters).all()
    assert resume_run(save_run(run))[0].decisions == run.decisions


def test_too_small_replay_buffer_is_rejected():
    with pytest.raises(LabError, match="replay must be at least"):
        make_run(replay=47)
