"""Termination, truncation and progress in Skyline's environment."""

from itertools import count

import pytest

from lab.games.interface import TERMINATED, TRUNCATED, Limits
from lab.games.skyline.environment import EVALUATION_LIMITS, SkylineEnvironment
from lab.games.skyline.level import parse_level

WAIT, RIGHT = 0, 2
FLAT_LEVEL = parse_level("S..C...G\n########")
PIT_LEVEL = parse_level("S......G\n###....#")


def run_episode(level, action, limits=EVALUATION_LIMITS, start=0):
    environment, episode_return = SkylineEnvironment(limits), 0
    environment.reset(level, start)
    for _ in count():
        _, reward, status = environment.step(action)
        episode_return += reward
        if status:
            return environment, status, episode_return


def test_clear_terminates_with_full_progress():
    environment, status, _ = run_episode(FLAT_LEVEL, RIGHT)
    assert (status, environment.cleared, environment.progress) == (TERMINATED, True, 1)


def test_third_death_terminates():
    environment, status, _ = run_episode(PIT_LEVEL, RIGHT)
    assert (status, environment.deaths, environment.cleared) == (TERMINATED, 3, False)
    assert 0.4 < environment.progress < 0.8


def test_150th_stalled_decision_truncates():
    environment, status, episode_return = run_episode(FLAT_LEVEL, WAIT)
    assert (status, environment.decisions, environment.progress) == (TRUNCATED, 150, 0)
    assert episode_return == pytest.approx(-1.5)


def test_decision_limit_truncates_unless_cleared():
    decision_count = run_episode(FLAT_LEVEL, RIGHT)[0].decisions
    assert run_episode(FLAT_LEVEL, RIGHT, Limits(3, 150, decision_count - 1))[1] == TRUNCATED
    assert run_episode(FLAT_LEVEL, RIGHT, Limits(3, 150, decision_count))[1] == TERMINATED


def test_death_resets_stall_counter():
    falling_level = parse_level("S..G\n...#")
    environment, status, _ = run_episode(
        falling_level, WAIT, Limits(deaths=9, stalled=5, decisions=4500)
    )
    assert (status, environment.deaths) == (TERMINATED, 9)


def test_starting_checkpoint_gives_no_reward():
    environment, _, episode_return = run_episode(FLAT_LEVEL, RIGHT, start=1)
    tile_distance = (environment.state[0] - (3 * 256 + 32)) / 256
    assert episode_return == pytest.approx(20 + tile_distance - 0.01 * environment.decisions)
