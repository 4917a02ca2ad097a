from itertools import product

import pytest

from lab.games.skyline.generator.hops import COLUMN_STRIDE, ButtonSchedule, compute_hops
from lab.games.skyline.level import Level
from lab.games.skyline.physics import ALIVE, advance_state, make_spawn_state

SCHEDULES = [
    ButtonSchedule(range(steer_count), range(run_up, run_up + jump_duration), dash)
    for steer_count, run_up, jump_duration, dash in product(
        (7, 10, 14), (0, 3, 4), (0, 2, 16), (-1, 5)
    )
] + [ButtonSchedule(range(3, 7), range(16), backward=True)]
START_COLUMN, START_ROW = 4, 7


def make_minimal_level(hop):
    """Return a level that is solid wherever `hop` allows, with spikes wherever else it allows."""

    def get_tile(column, row):
        cell = (column - START_COLUMN) * COLUMN_STRIDE + START_ROW - row
        if (column, row) in ((START_COLUMN, START_ROW), (23, 0)):
            return "G" if row == 0 else "S"
        return "." if cell in hop.centre_cells else "^" if cell in hop.body_cells else "#"

    return Level(
        ["".join(get_tile(column, row) for column in range(24)) for row in range(16)], "tight"
    )


@pytest.mark.parametrize("offset", range(-32, 33, 8))
def test_hop_needs_only_its_declared_cells(offset):
    # A hop whose trajectory crosses its own landing tile is excluded.
    hops = [
        (schedule, hop)
        for schedule in SCHEDULES
        for hop in compute_hops(schedule)
        if hop.column_offset * COLUMN_STRIDE + hop.rise - 1 not in hop.body_cells
    ]
    assert {hop.rise for _, hop in hops} >= set(range(-5, 5))
    for schedule, hop in hops:
        level = make_minimal_level(hop)
        x, *fields = advance_state(level, make_spawn_state(level), 0, 1)[0]
        state = (x + offset, *fields)
        for decision in range(25):
            state, outcome, _ = advance_state(level, state, schedule.get_nibble(decision), 4)
            assert outcome == ALIVE, (schedule, hop[:2])
        assert state[1] == (START_ROW - hop.rise) * 256 + 32, (schedule, hop[:2])
        assert -192 < state[0] - (START_COLUMN + hop.column_offset) * 256 < 256, (schedule, hop[:2])
