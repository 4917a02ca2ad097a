"""Simulates hops between tiles with the engine, and records the cells that each one needs.

A cell is the integer `column * COLUMN_STRIDE + height`, so translating a shape is an addition.
"""

from functools import cache
from typing import Final, NamedTuple

from lab.games.skyline.level import TILE, Level
from lab.games.skyline.physics import (
    ALIVE,
    DASH,
    JUMP,
    LEFT,
    RIGHT,
    RUNNER_HEIGHT,
    RUNNER_WIDTH,
    TICKS_PER_DECISION,
    X,
    Y,
    advance_state,
    make_spawn_state,
)

COLUMN_STRIDE: Final = 64

_START_COLUMN, _START_ROW, _ROWS_BELOW_START = 6, 6, 6
_START_OFFSETS: Final = (-32, 0, 32)
"""The agent's shortest step is 64 units, so it can always come to rest within these."""


class ButtonSchedule(NamedTuple):
    """The decisions during which each button is held."""

    steer_decisions: range
    jump: range
    dash: int = -1
    backward: bool = False

    def get_nibble(self, decision: int) -> int:
        if decision == self.dash:
            return RIGHT | DASH | JUMP * (decision in self.jump)
        direction = LEFT if self.backward else RIGHT
        return direction * (decision in self.steer_decisions) | JUMP * (decision in self.jump)


class Hop(NamedTuple):
    """A landing and its trajectory, relative to the cell in which the runner started."""

    column_offset: int
    rise: int
    body_cells: frozenset[int]
    """The cells that must not be solid."""
    centre_cells: frozenset[int]
    """The cells that must not contain spikes."""


@cache
def compute_hops(schedule: ButtonSchedule) -> tuple[Hop, ...]:
    """Return the hops that `schedule` achieves from rest at every one of `_START_OFFSETS`.

    A hop's landing tile may obstruct its own trajectory, which the caller must check.
    """
    landing_maps = [_find_landings(_simulate_jump(schedule, offset)) for offset in _START_OFFSETS]
    return tuple(
        Hop(
            *target,
            frozenset().union(*(landings[target].body_cells for landings in landing_maps)),
            frozenset().union(*(landings[target].centre_cells for landings in landing_maps)),
        )
        for target in landing_maps[0]
        if all(target in landings for landings in landing_maps)
    )


@cache
def _make_single_tile_level() -> Level:
    empty_row, left_padding = "." * 32, "." * _START_COLUMN
    start_row, ground_row = (
        (left_padding + "S").ljust(31, ".") + "G",
        (left_padding + "#").ljust(32, "."),
    )
    return Level(
        [*[empty_row] * _START_ROW, start_row, ground_row, *[empty_row] * _ROWS_BELOW_START],
        "lone tile",
    )


def _simulate_jump(schedule: ButtonSchedule, x_offset: int) -> list[tuple[int, int]]:
    """Return the runner's top-left corner per tick until it falls, relative to its start cell."""
    level = _make_single_tile_level()
    x, *other_fields = advance_state(level, make_spawn_state(level), 0, 1)[0]
    state, outcome = (x + x_offset, *other_fields), ALIVE
    trajectory: list[tuple[int, int]] = []
    while outcome == ALIVE and len(trajectory) < 120:
        trajectory.append((state[X] - _START_COLUMN * TILE, state[Y] - _START_ROW * TILE))
        nibble = schedule.get_nibble((len(trajectory) - 1) // TICKS_PER_DECISION)
        state, outcome, _ = advance_state(level, state, nibble, 1)
    # If the path ends while x is still changing, the stopping position is unknown.
    return trajectory if trajectory[-1][0] == trajectory[-2][0] else []


def _find_landings(trajectory: list[tuple[int, int]]) -> dict[tuple[int, int], Hop]:
    """Return the possible hops along `trajectory`, keyed by (column offset, rise).

    Landing does not affect horizontal motion, so `trajectory` also gives the slide after a landing.
    """
    landings = {}
    body_cells: set[int] = set()
    centre_cells: set[int] = set()
    for tick, (x, y) in enumerate(trajectory[1:], 1):
        previous_y = trajectory[tick - 1][1]
        # A tick moves horizontally first, and then vertically.
        body_cells |= _get_covered_cells(x, previous_y)
        row = (y + RUNNER_HEIGHT - 1) // TILE
        if row > (previous_y + RUNNER_HEIGHT - 1) // TILE:
            ground_y = row * TILE - RUNNER_HEIGHT
            min_x, max_x = min(trajectory[tick:])[0], max(trajectory[tick:])[0]
            for column in range(max_x // TILE, (min_x + RUNNER_WIDTH - 1) // TILE + 1):
                x_positions = min_x, max_x, column * TILE + 32
                landings[column, 1 - row] = Hop(
                    column,
                    1 - row,
                    frozenset(
                        body_cells.union(
                            *(_get_covered_cells(slide_x, ground_y) for slide_x in x_positions)
                        )
                    ),
                    frozenset(
                        centre_cells
                        | {_get_centre_cell(slide_x, ground_y) for slide_x in x_positions}
                    ),
                )
        body_cells |= _get_covered_cells(x, y)
        centre_cells.add(_get_centre_cell(x, y))
    return landings


def _get_covered_cells(x: int, y: int) -> set[int]:
    left, right = x // TILE * COLUMN_STRIDE, (x + RUNNER_WIDTH - 1) // TILE * COLUMN_STRIDE
    top, bottom = y // TILE, (y + RUNNER_HEIGHT - 1) // TILE
    return {left - top, left - bottom, right - top, right - bottom}


def _get_centre_cell(x: int, y: int) -> int:
    return (x + RUNNER_WIDTH // 2) // TILE * COLUMN_STRIDE - (y + RUNNER_HEIGHT // 2) // TILE
