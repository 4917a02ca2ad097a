from dataclasses import replace

import numpy as np
import pytest

from lab import plugins
from lab.apps.worker.form import build_form
from lab.apps.worker.training import Training
from lab.envs.start_states import (
    FailureStarts,
    Solution,
    SolverStarts,
    StartStateSettings,
    build_start_states,
)
from lab.envs.training_levels import LevelSettings, TrainingLevels
from lab.envs.vector_env import EpisodeSettings, VectorEnv
from lab.errors import LabError
from lab.evaluation.contamination import classify_exposure
from lab.formats.checkpoint import read_checkpoint, write_checkpoint
from lab.formats.demo import verify_demo, write_demo
from lab.formats.model_types import read_model
from lab.games.catalogue import GAMES
from lab.games.skyline.solver import solve
from lab.training.checkpoints import resume_run, save_run
from lab.training.config import resolve_run_settings
from lab.training.trainer import Trainer
from tests.training.test_trainer import finish_run
from tests.training.test_workers import FakeConnection, add_workers

SKYLINE = GAMES["skyline"]
RIGHT = SKYLINE.actions.index("right")
GAP_LEVEL = SKYLINE.parse_level(
    f"{'.' * 30}\n" * 3 + f".S{'.' * 26}G.\n{'#' * 15}...{'#' * 12}\n", "gap"
)


def make_demo(level=GAP_LEVEL, first_actions=b""):
    return verify_demo(
        SKYLINE, level, SKYLINE.inputs_of(level, first_actions + bytes(solve(level))), {}
    )


def make_envs(mode, demos=(), order="round-robin"):
    levels = TrainingLevels(SKYLINE, LevelSettings(0, 0, order=order), [GAP_LEVEL])
    start_states = build_start_states(
        StartStateSettings(mode), levels, 4, [(demo.level, demo.inputs) for demo in demos]
    )
    rng = np.random.default_rng(0)
    return VectorEnv(SKYLINE, levels, EpisodeSettings(4), "", rng, start_states=start_states)


def run_hold_right(envs, step_count):
    """Return the index and the first x of each episode that begins within `step_count` steps."""
    return [
        (env_index, envs.environments[env_index].state[0])
        for _ in range(step_count)
        for env_index in envs.step(np.full(4, RIGHT)).done_indices
    ]


def make_run(demos=(), **overrides):
    settings = {"environments": 8, "horizon": 20, "decisions": 3200, "levels": 0, "districts": 1}
    settings |= {"patience": 8, "validation_levels": 2, "hidden": "8", "start_states": "failures"}
    custom_levels = [] if "game" in overrides else [GAP_LEVEL]
    return Trainer(resolve_run_settings(settings | overrides), demos, None, custom_levels)


def test_failure_is_retried_three_times_from_before_gap():
    starts = run_hold_right(make_envs("failures"), 200)
    spawn_x = 256 + 32
    assert {x for env_index, x in starts if env_index < 2} == {spawn_x}
    *retry_xs, next_x = [x for env_index, x in starts if env_index == 3][:4]
    assert len(retry_xs) == FailureStarts.MAX_ATTEMPTS
    assert all(6 * 256 < x < 15 * 256 for x in retry_xs)
    assert next_x == spawn_x


@pytest.mark.parametrize("mode", ["failures", "solver", "demos"])
def test_start_state_episodes_reach_neither_statistics_nor_sampler(mode):
    envs, outcomes = make_envs(mode, [make_demo()]), []
    envs.levels.sampler.record_outcome = lambda _, env: outcomes.append(env.cleared)
    starts = run_hold_right(envs, 600)
    assert any(x > 6 * 256 for _, x in starts)
    plain_envs = make_envs("none")
    run_hold_right(plain_envs, 600)
    assert envs.recent.metrics() == pytest.approx(plain_envs.recent.metrics())
    assert set(outcomes) == {False}


@pytest.mark.parametrize("mode", ["solver", "demos"])
def test_cursor_moves_back_to_obstacle_that_policy_fails(mode):
    envs = make_envs(mode, [make_demo()])
    run_hold_right(envs, 1000)
    [solution] = envs.start_states.solutions.values()
    assert 12 * 256 < solution.states[solution.cursor, 0] < 21 * 256


@pytest.mark.parametrize(("clear_rate", "reaches_start"), [(0.1, False), (0.4, True)])
def test_cursor_reaches_start_only_above_threshold(clear_rate, reaches_start):
    solution, rng = Solution(None, np.zeros((300, 1)), 299), np.random.default_rng(0)
    for _ in range(1000):
        start_index = max(solution.cursor - rng.integers(solution.window_size + 1), 0)
        solution.record_outcome(start_index, rng.random() < clear_rate)
    assert (solution.cursor < 100) == reaches_start


def test_solver_keeps_levels_that_evolution_drops(monkeypatch):
    monkeypatch.setattr(SolverStarts, "CAPACITY", 1)
    monkeypatch.setattr(SolverStarts, "DECISIONS_PER_EXPANSION", 1)
    envs = make_envs("solver", order="evolve")
    run_hold_right(envs, 2500)
    assert not envs.levels.sampler.pool
    level_names = [entry.sample.level.name for entry in envs.start_states.solutions.values()]
    assert len(level_names) == 1
    assert any(name.startswith("evolved") for name in level_names)


def test_demo_states_omit_life_that_ended_in_death():
    environment, fatal_actions = SKYLINE.environment(SKYLINE.limits), b""
    environment.reset(GAP_LEVEL)
    while not environment.deaths:
        environment.step(RIGHT)
        fatal_actions += bytes([RIGHT])
    demos = [make_demo(), make_demo(first_actions=fatal_actions)]
    without_death, with_death = make_envs("demos", demos).start_states.solutions.values()
    assert demos[1].deaths == 1
    assert (without_death.states[:, :2] == with_death.states[:, :2]).all()


@pytest.mark.parametrize(
    "overrides",
    [
        {"memory": 8, "lives": 3, "order": "evolve", "long_levels": 0.3, "sticky": 0.2},
        {"game": "flappy", "levels": 5, "districts": 0, "frames": 2},
        {"start_states": "solver", "order": "evolve", "shards": 2, "decisions": 6400},
        {"start_states": "solver", "learner": "dqn", "order": "replay", "frames": 2},
        {"start_states": "demos", "shards": 2, "order": "curriculum", "reward_weights": "goal=2"},
        {"start_states": "demos", "learner": "dqn"},
        {"start_states": "demos", "observation": "pixels", "decisions": 480},
    ],
    ids=lambda overrides: "-".join(map(str, overrides.values())),
)
def test_resumed_run_equals_uninterrupted_run(overrides):
    demos = [make_demo()] if overrides.get("start_states") == "demos" else []
    expected_result, run = finish_run(make_run(demos, **overrides)), make_run(demos, **overrides)
    active_count = 0
    for fraction in (0.25, 0.5, 0.75):
        while run.fraction_done < fraction:
            run.advance(50)
            active_count += len(run.envs.start_states.active)
        run, _ = resume_run(save_run(run))
    assert active_count
    assert finish_run(run) == expected_result


def test_worker_count_does_not_change_run_from_demos():
    overrides = {"start_states": "demos", "shards": 2, "decisions": 640}
    demos, connection = [make_demo(SKYLINE.campaign()[1])], FakeConnection()
    run = add_workers(make_run(demos, **overrides), connection)
    assert finish_run(run) == finish_run(make_run(demos, **overrides))
    assert connection.message_count > 5


def test_checkpoint_with_invalid_snapshot_is_rejected():
    run = make_run(decisions=160)
    finish_run(run)
    state = read_checkpoint(save_run(run))
    state["rollout"]["start_states"]["states"][0, 2] = 999
    with pytest.raises(LabError, match="is damaged"):
        resume_run(write_checkpoint(state))


def test_page_trains_from_demos_without_cloning():
    overrides = {"start_states": "demos", "environments": "4", "levels": "2"}
    form = build_form(overrides, None)
    field_names = {field["name"] for field in form["fields"]}
    assert form["method"]["demos"] == "start states"
    assert "start_state_fraction" in field_names
    assert "clone_epochs" not in field_names
    training = Training()
    training.add_demo("first", write_demo(make_demo()))
    training.prepare_run({"overrides": overrides, "demos": ["first"], "levels": []})
    training.start_run()
    assert training.advance_frame()["decisions"]


def test_reward_hook_receives_start_state():
    first_xs = []

    def reward(step):
        first_xs.append(step.before.x)
        return step.reward

    with plugins.use_plugins([], reward=reward):
        make_run([make_demo()], start_states="demos").advance(8)
    assert max(first_xs[:4]) < 3 * 256 < 20 * 256 < min(first_xs[4:8])


def test_demos_are_not_cloned_and_their_levels_count_as_seen():
    level = SKYLINE.campaign()[1]
    run = make_run([make_demo(level)], start_states="demos", decisions=160)
    assert run.planned_stages == ["training"]
    assert classify_exposure(read_model(finish_run(run)[0]), level) == "seen"
    assert not make_run([make_demo()], start_states="demos", learner="dqn").learner.state.has_demos


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"game": "gym:CartPole-v1", "levels": 5}, "saved state, not gym:CartPole-v1"),
        ({"game": "flappy", "levels": 5, "start_states": "solver"}, "flappy has no solver"),
        ({"start_states": "demos"}, "at least one demo"),
        ({"environments": 1}, "at least 2 environments"),
    ],
)
def test_unsupported_run_is_rejected(overrides, message):
    with pytest.raises(LabError, match=message):
        make_run(**overrides)


def test_demo_of_held_out_level_is_rejected():
    demo = replace(make_demo(), level=SKYLINE.parse_level(GAP_LEVEL.text, "held-out-3"))
    with pytest.raises(LabError, match="not of held-out-3"):
        make_run([demo], start_states="demos")
