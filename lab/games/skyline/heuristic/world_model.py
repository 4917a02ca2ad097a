"""Reconstructs a small level from one observation, so that moves can be simulated."""

import struct
from collections.abc import Iterator, Sequence
from itertools import chain, islice, repeat
from typing import Final, NamedTuple

from lab.games.skyline.level import HAZARD, SOLID, TILE, Drone, Level
from lab.games.skyline.observation import COLUMNS_BEHIND, LAYOUT, ROWS_ABOVE
from lab.games.skyline.physics import (
    ALIVE,
    COMPLETED,
    COYOTE,
    NIBBLES,
    TICKS_PER_DECISION,
    VX,
    VY,
    State,
    X,
    Y,
    advance_state,
)

_WINDOW_SIZE: Final = LAYOUT.rows
_FEATURES_STRUCT: Final = struct.Struct(f"<{LAYOUT.cell_count}x{len(LAYOUT.floats)}f")
_CELL_TO_TILE_TABLE: Final = bytes.maketrans(bytes(range(8)), b".#=#^#=#")
_PADDING_COLUMNS: Final = 16
"""The number of empty columns after the window, which covers the goal feature's range."""
_MAX_MOVE_LENGTH: Final = 24
_BRAKING_TICKS: Final = 8
_GROUNDED_COYOTE_TICKS: Final = 6
_RUNNER_ROW: Final = ROWS_ABOVE + 1
"""The runner's row. An extra row at the top holds the start and goal markers."""


class Landing(NamedTuple):
    """The end of a move: its distance `ahead` and `up` in tiles, and its actions."""

    ahead: float
    up: float
    actions: list[int]


class WorldModel:
    def __init__(self, observation: bytes) -> None:
        (
            vx,
            vy,
            dx,
            dy,
            can_jump,
            jump_held,
            can_dash,
            dash_fraction,
            *drone_heading,
            goal_proximity,
        ) = _FEATURES_STRUCT.unpack(observation)
        cells = bytearray(observation[: LAYOUT.cell_count])
        drones = _extract_drone(cells, *drone_heading) if any(drone_heading) else []
        tile_text = cells.translate(_CELL_TO_TILE_TABLE).decode()
        goal_column = COLUMNS_BEHIND + round(16 * (1 - goal_proximity))
        marker_row = f"S{'G':.>{goal_column}}".ljust(_WINDOW_SIZE + _PADDING_COLUMNS, ".")
        rows = [
            tile_text[row::_WINDOW_SIZE] + "." * _PADDING_COLUMNS for row in range(_WINDOW_SIZE)
        ]
        self._level = Level([marker_row, *rows], "picture")
        self._drones = drones
        columns_ahead = range(COLUMNS_BEHIND + 1, _WINDOW_SIZE)
        self.has_wall = any(
            tile_text[column * _WINDOW_SIZE + 1 : column * _WINDOW_SIZE + _RUNNER_ROW] == "#####"
            for column in columns_ahead
        )
        """Whether a wall ahead is too tall to jump from the current height."""
        self.has_drone = bool(drones)
        self.set_conservative(True)

        self.can_jump = bool(can_jump)
        x = COLUMNS_BEHIND * TILE + round(dx * 128) + 32
        y = _RUNNER_ROW * TILE + round(dy * 128) + 16
        # State that the observation omits gets its worst-case value.
        coyote_ticks, cooldown_ticks = int(can_jump), 0 if can_dash else 28
        motion = (
            round(vx * 32),
            round(vy * 96),
            1,
            coyote_ticks,
            0,
            round(dash_fraction * 8),
            cooldown_ticks,
        )
        self._state: State = (x, y, *motion, int(can_dash), int(jump_held), 0, 0)

    def predict_motion(self, action: int | None = None) -> tuple[int, ...]:
        """Return the runner's offset in its tile and its velocity, now or after `action`."""
        state = self._state
        if action is not None:
            state = advance_state(self._level, state, NIBBLES[action], TICKS_PER_DECISION)[0]
        return state[X] % TILE, state[Y] % TILE, state[VX], state[VY]

    def set_conservative(self, is_conservative: bool) -> None:
        """Choose between simulating all candidate drone paths and only the most likely one."""
        drones = tuple(self._drones if is_conservative else self._drones[:1])
        self._level.drones_in_reach = [drones] * self._level.width

    def exits_window(self, move: Sequence[int]) -> bool:
        """Return whether the runner reaches the bottom of the window alive during `move`."""
        state = self._state
        for action in _pad_move(move):
            state, outcome, _ = advance_state(
                self._level, state, NIBBLES[action], TICKS_PER_DECISION
            )
            if outcome != ALIVE or state[Y] > (_WINDOW_SIZE - 1) * TILE + 32:
                return outcome == ALIVE
        return False

    def predict_landing(self, move: Sequence[int]) -> Landing | None:
        """Return the landing of `move`, or None if the runner dies or cannot stop there.

        The last action of `move` repeats until the runner is on the ground.
        """
        level, state = self._level, self._state
        actions: list[int] = []
        for action in _pad_move(move):
            was_airborne = state[COYOTE] < _GROUNDED_COYOTE_TICKS and bool(actions)
            state, outcome, _ = advance_state(level, state, NIBBLES[action], TICKS_PER_DECISION)
            actions.append(action)
            if outcome != ALIVE:
                return Landing(_PADDING_COLUMNS, 0, actions) if outcome == COMPLETED else None
            if state[COYOTE] == _GROUNDED_COYOTE_TICKS and (
                was_airborne or len(actions) >= len(move)
            ):
                stopped_state, outcome, _ = advance_state(level, state, 0, _BRAKING_TICKS)
                if outcome == COMPLETED or (
                    outcome == ALIVE and stopped_state[COYOTE] == _GROUNDED_COYOTE_TICKS
                ):
                    x, y = self._state[X], self._state[Y]
                    return Landing((state[X] - x) / TILE, (y - state[Y]) / TILE, actions)
                return None
        return None


def _pad_move(move: Sequence[int]) -> Iterator[int]:
    return islice(chain(move, repeat(move[-1])), _MAX_MOVE_LENGTH)


def _extract_drone(cells: bytearray, dx: float, dy: float) -> list[Drone]:
    """Return candidate paths for the hazard in `cells` that is most likely the nearest drone.

    (`dx`, `dy`) is the drone's heading. Spikes and drones share a plane, but spikes stand on the
    ground and are often adjacent. The drone's cell is cleared unless it could be a spike.
    """

    def is_hazard(cell: int) -> bool:
        return 0 <= cell < len(cells) and bool(cells[cell] & HAZARD)

    def is_grounded(cell: int) -> bool:
        return cell % _WINDOW_SIZE == _WINDOW_SIZE - 1 or bool(cells[cell + 1] & SOLID)

    def rank_candidate(cell: int) -> tuple[bool, bool, int]:
        column, row = divmod(cell, _WINDOW_SIZE)
        distance = abs(column - COLUMNS_BEHIND) + abs(row - ROWS_ABOVE)
        has_neighbour = is_hazard(cell - _WINDOW_SIZE) or is_hazard(cell + _WINDOW_SIZE)
        return bool(dy) and is_grounded(cell), has_neighbour, distance

    hazard_cells = [cell for cell, tile in enumerate(cells) if tile & HAZARD]
    cell = min(hazard_cells, key=rank_candidate)
    if len(hazard_cells) == 1 or not is_grounded(cell):
        cells[cell] &= ~HAZARD
    column, row = divmod(cell, _WINDOW_SIZE)
    candidate_drones = []
    # Each candidate is an offset within the tile, and the ticks (of 64) since the drone last
    # turned.
    for offset, ticks_since_turn in ((0, 16), (-96, 0), (96, 0), (-64, 56), (64, 40)):
        drone = Drone(0, 0, bool(dx), ticks_since_turn + (64 if dx + dy > 0 else 0))
        x, y = drone.get_centre(0)
        x = column * TILE + 128 + int(offset * dx) - x
        y = (row + 1) * TILE + 128 + int(offset * dy) - y
        candidate_drones.append(drone._replace(x=x, y=y))
    return candidate_drones
