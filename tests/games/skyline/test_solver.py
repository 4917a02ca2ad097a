import pytest

from lab.games.skyline.environment import SkylineEnvironment
from lab.games.skyline.level import parse_level
from lab.games.skyline.physics import ACTIONS, LEFT, NIBBLES
from lab.games.skyline.solver import CLEARED, NOT_FOUND, SEARCHING, Search, solve

DEAD_END_LEVEL = parse_level("""
    ....................
    ....................
    ....................
    ...#########........
    ...........#........
    ......S....#.......G
    ####################
""")
ENCLOSED_LEVEL = parse_level("#####\nS.#.G\n#####")


def make_gap_level(width):
    return parse_level(f"S....{'.' * width}.C.G\n#####{'.' * width}####")


def is_flawless(level, actions, start=0):
    env = SkylineEnvironment()
    env.reset(level, start)
    statuses = [env.step(action)[2] for action in actions]
    return env.cleared and env.deaths == 0 and not any(statuses[:-1])


def test_solver_backs_out_of_dead_end():
    actions = solve(DEAD_END_LEVEL)
    assert is_flawless(DEAD_END_LEVEL, actions)
    assert any(NIBBLES[action] & LEFT for action in actions)


def test_solver_dashes_across_wide_gap():
    actions = solve(make_gap_level(8))
    assert is_flawless(make_gap_level(8), actions)
    assert any("dash" in list(ACTIONS)[action] for action in actions)


def test_solver_avoids_drones_in_corridor():
    level = parse_level("################\nS....v.v..v....G\n################")
    assert is_flawless(level, solve(level))


def test_solver_starts_at_checkpoint():
    assert solve(make_gap_level(20)) is None
    assert is_flawless(make_gap_level(20), solve(make_gap_level(20), start=1), start=1)


def test_exhausted_search_reports_not_found():
    search = Search(ENCLOSED_LEVEL)
    assert search.advance(search.budget) == NOT_FOUND == "not found within the budget"
    assert search.actions is None
    assert search.furthest_column == 1


def test_search_stops_at_budget():
    search = Search(DEAD_END_LEVEL, budget=10)
    assert search.advance(1000) == NOT_FOUND
    assert search.expanded == 10


@pytest.mark.parametrize("slice_size", [1, 7, 100])
def test_slice_size_does_not_change_solution(slice_size):
    search = Search(DEAD_END_LEVEL)
    slice_count = 1
    while search.advance(slice_size) == SEARCHING:
        assert search.expanded == slice_count * slice_size
        slice_count += 1
    assert slice_count > 1
    assert search.advance(slice_size) == CLEARED
    assert search.actions == solve(DEAD_END_LEVEL)
