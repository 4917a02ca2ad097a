"""The agent's observation: a window of 12 by 12 tiles around the runner, and 11 features."""

import struct
from collections.abc import Sequence
from typing import Final

from lab.games.skyline.level import DRONE_OFFSETS, HAZARD, Drone, Level
from lab.games.skyline.physics import State
from lab.layout import Layout


def _make_pixel_layout(image_size: int) -> Layout:
    # The import is deferred because it needs numpy, which Play must not load.
    from lab.games.skyline.pixels import make_pixel_layout

    return make_pixel_layout(image_size)


LAYOUT: Final = Layout(
    planes=("solid", "ledge", "hazard"),
    rows=12,
    columns=12,
    centre=(5.5, 2.5),  # This is just ahead of the runner's feet.
    floats=(
        *("x velocity", "y velocity", "x offset in tile", "y offset in tile"),
        *("can jump", "jump held", "can dash", "dash time left"),
        *("drone x direction", "drone y direction", "goal proximity"),
    ),
    make_pixel_layout=_make_pixel_layout,
)
ROWS_ABOVE: Final = 5
COLUMNS_BEHIND: Final = 2


def _pack_floats(*values: float) -> bytes:
    return struct.pack(f"<{len(values)}f", *values)


# Each feature has few possible values, so its bytes are precomputed.
_PACKED_VX = {vx: _pack_floats(vx / 32) for vx in range(-80, 81)}
_PACKED_VY = {vy: _pack_floats(vy / 96) for vy in range(-96, 113)}
_PACKED_TILE_OFFSET = [_pack_floats((offset - 128) / 128) for offset in range(256)]
_PACKED_FALSE, _PACKED_TRUE = _pack_floats(0), _pack_floats(1)
_PACKED_DASH_REMAINING = [_pack_floats(dash / 8) for dash in range(9)]
_NO_HEADING = _pack_floats(0, 0)
_PACKED_HEADINGS = {
    (horizontal, is_returning): _pack_floats(sign * horizontal, sign * (not horizontal))
    for horizontal in (False, True)
    for is_returning, sign in ((True, -1), (False, 1))
}
_PACKED_GOAL_PROXIMITY = [_pack_floats(1 - columns / 16) for columns in range(16)]


class Observer:
    """Computes observations on one level. Use one per episode, as it caches a strip per row."""

    __slots__ = ("_drones", "_goal", "_strips", "_tiles")

    def __init__(self, level: Level) -> None:
        self._tiles, self._drones, self._goal = level.tiles, level.drones_in_view, level.goal[0]
        self._strips: dict[int, bytearray] = {}

    def observe(self, state: State) -> bytes:
        """Return the compact observation of `state`."""
        x, y, vx, vy, _, coyote_ticks, _, dash_ticks, cooldown, dash_charge, jump_held, t, _ = state
        x += 96
        y += 112
        column, row = x >> 8, y >> 8
        strip = self._strips.get(row) or self._build_strip(row)
        offset = column * 12
        window = strip[offset : offset + 144]
        drones = self._drones[column]
        heading = _mark_drones(window, drones, x, y, t) if drones else _NO_HEADING
        columns_to_goal = self._goal - column
        return b"".join(
            (
                window,
                _PACKED_VX[vx],
                _PACKED_VY[vy],
                _PACKED_TILE_OFFSET[x & 255],
                _PACKED_TILE_OFFSET[y & 255],
                _PACKED_TRUE if coyote_ticks else _PACKED_FALSE,
                _PACKED_TRUE if jump_held else _PACKED_FALSE,
                _PACKED_TRUE if dash_charge and cooldown <= 1 else _PACKED_FALSE,
                _PACKED_DASH_REMAINING[dash_ticks],
                heading,
                _PACKED_GOAL_PROXIMITY[columns_to_goal] if columns_to_goal < 16 else _PACKED_FALSE,
            )
        )

    def _build_strip(self, row: int) -> bytearray:
        """Return the 12 rows around `row` in column-major order, so that a window is one slice.

        An adjacent strip, shifted by one byte, already contains 11 of those rows.
        """
        missing_rows: Sequence[int]
        if lower_strip := self._strips.get(row + 1):
            strip, missing_rows = lower_strip[-1:] + lower_strip[:-1], [0]
        elif upper_strip := self._strips.get(row - 1):
            strip, missing_rows = upper_strip[1:] + upper_strip[:1], [11]
        else:
            strip, missing_rows = bytearray(12 * (COLUMNS_BEHIND + len(self._tiles[0]))), range(12)
        for offset in missing_rows:
            tiles = self._tiles[row - ROWS_ABOVE + offset]
            strip[offset::12] = tiles[-COLUMNS_BEHIND:] + tiles
        self._strips[row] = strip
        return strip


def _mark_drones(window: bytearray, drones: tuple[Drone, ...], x: int, y: int, t: int) -> bytes:
    """Mark `drones` as hazards in `window`, and return the nearest one's packed (x, y) heading."""
    left, top = (x >> 8) - COLUMNS_BEHIND, (y >> 8) - ROWS_ABOVE
    heading = _NO_HEADING
    min_distance = 1 << 20
    for drone_x, drone_y, is_horizontal, phase in drones:
        tick = (t + phase) & 127
        centre_x = drone_x + DRONE_OFFSETS[tick] if is_horizontal else drone_x
        centre_y = drone_y if is_horizontal else drone_y + DRONE_OFFSETS[tick]
        column, row = (centre_x >> 8) - left, (centre_y >> 8) - top
        if 0 <= column < 12 and 0 <= row < 12:
            window[column * 12 + row] |= HAZARD
            distance = abs(centre_x - x) + abs(centre_y - y)
            if distance < min_distance:
                min_distance = distance
                heading = _PACKED_HEADINGS[is_horizontal, tick < 64]
    return heading
