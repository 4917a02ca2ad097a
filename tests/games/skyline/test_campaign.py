import re
from itertools import pairwise
from random import Random
from statistics import mean

import pytest

from lab.games.skyline.campaign import LESSONS, campaign
from lab.games.skyline.physics import (
    ACTIONS,
    ALIVE,
    COMPLETED,
    DIED,
    advance_state,
    make_spawn_state,
)
from lab.games.skyline.solver import solve

MOVES = [ACTIONS[name] for name in ("right", "right + jump") * 3 + ("wait", "right + jump + dash")]


def count_random_player_deaths(level, seed):
    """Play random moves until a clear, returning to a recent grounded state after each death."""
    rng = Random(seed)
    grounded_states = [state := make_spawn_state(level)]
    death_count = 0
    while True:
        move = MOVES[int(rng.random() * len(MOVES))]
        for _ in range(1 + int(rng.random() * 8)):
            state, outcome, _ = advance_state(level, state, move, 4)
            if outcome == COMPLETED:
                return death_count
            if outcome == DIED:
                death_count += 1
                state = grounded_states.pop() if len(grounded_states) > 1 else grounded_states[0]
                break
            if state[5] == 6 and state[0] > grounded_states[-1][0]:
                grounded_states.append(state)


def test_campaign_has_eight_districts_with_lessons():
    names = [f"district-0{number}" for number in range(1, 9)]
    assert [level.name for level in campaign()] == list(LESSONS) == names


@pytest.mark.parametrize("level", campaign(), ids=list(LESSONS))
def test_district_is_valid_training_level(level):
    assert level.width % 4 in (2, 3)
    assert solve(level)
    rows = level.text.split()
    assert all(rows[row + 1][column] == "#" for column, row in [*level.spawns, level.goal])
    for start_index in range(level.starts):
        assert advance_state(level, make_spawn_state(level, start_index), 0, 128)[1] == ALIVE
    columns = ("".join(column) for column in zip(*rows, strict=True))
    standable_mask = "".join("x" if re.search("[.SCGh][#=]", column) else " " for column in columns)
    assert " " * 9 not in standable_mask


def test_first_district_is_short_and_requires_jump():
    first_district = campaign()[0]
    assert first_district.width < 45
    assert (
        advance_state(first_district, make_spawn_state(first_district), ACTIONS["right"], 2000)[1]
        != COMPLETED
    )


def test_district_difficulty_increases_for_random_player():
    mean_deaths = [
        mean(count_random_player_deaths(level, seed) for seed in range(40)) for level in campaign()
    ]
    assert all(
        next_deaths > 1.1 * previous_deaths
        for previous_deaths, next_deaths in pairwise(mean_deaths)
    ), mean_deaths
