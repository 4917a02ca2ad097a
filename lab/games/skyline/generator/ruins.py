"""The `ruins` style: a chain of random hops, with random rubble outside their trajectories.

A policy can memorise the shapes of the other obstacles. Here, only the clearance of each hop is
guaranteed, so the policy has to read the tiles.
"""

from typing import Final

from lab.games.skyline.generator.course import MAX_HEIGHT, Course, make_column
from lab.games.skyline.generator.elevation import DASH_REACH, JUMP_REACH, get_max_rise
from lab.games.skyline.generator.street import add_open_floor

_FULL_JUMP_CLEARANCE: Final = 6


class _RuinBuilder:
    def __init__(self, course: Course) -> None:
        self.course = course
        self.first_column = len(course.columns)
        self.reserved_masks: list[int] = []
        """One bit mask per column, of the heights that must stay free of rubble."""
        self.floors: list[int] = []
        self.base_column = make_column(course.min_floor if course.draw_boolean(0.4) else 0)
        self.floating_probability = course.choice((0.0, 0.5, 1.0))

    def append_columns(self, width: int, tiles: str) -> None:
        self.course.columns += [tiles] * width
        self.reserved_masks += [0] * width
        self.floors += [self.course.floor] * width

    def reserve_cells(self, first_column: int, stop: int, low: int, high: int) -> None:
        for index in range(max(first_column, 0), stop):
            self.reserved_masks[index] |= (1 << high) - (1 << low)

    def add_platform(self, width: int) -> None:
        course, floor = self.course, self.course.floor
        is_floating = course.draw_boolean(self.floating_probability)
        thickness = course.choice((1, 1, 1, 2, 3)) if is_floating else MAX_HEIGHT
        tile_pairs = zip(make_column(floor, thickness), self.base_column, strict=True)
        self.append_columns(width, "".join(map(min, tile_pairs)))  # "#" sorts before "."
        stop_column = len(self.reserved_masks)
        self.reserve_cells(
            stop_column - width, stop_column, floor, floor + course.choice((1, 2, 2, 3, 4))
        )

    def add_hop(self) -> None:
        course, edge_column, previous_floor = (
            self.course,
            len(self.reserved_masks),
            self.course.floor,
        )
        max_drop = course.scale_by_difficulty(3, 5.9)
        rise = (
            0 if course.draw_boolean(0.25) else course.shift_floor(max_drop, get_max_rise(course))
        )
        gap_width = self._sample_gap(rise)
        lower_floor = min(previous_floor, course.floor)
        if gap_width <= 3 and course.draw_boolean(0.35):
            thickness = course.choice((1, MAX_HEIGHT, MAX_HEIGHT))
            self.append_columns(gap_width, make_column(lower_floor, thickness, "^"))
        else:
            self.append_columns(gap_width, self.base_column)
        is_long_hop = gap_width > JUMP_REACH[0] or rise < -3
        min_width = 2 if is_long_hop else course.scale_by_difficulty(3, 0.6) or 1
        width = course.randint(min_width, course.choice((3, 4, 7)))
        self.add_platform(width)

        if rise <= 0:
            clearance = (2, 3, 3, 4)[gap_width] if gap_width <= 3 else _FULL_JUMP_CLEARANCE
        else:
            clearance = min(rise + 2 + gap_width, _FULL_JUMP_CLEARANCE)
        self.reserve_cells(edge_column - 2, edge_column, previous_floor, previous_floor + clearance)
        self.reserve_cells(
            edge_column,
            edge_column + gap_width + min(width, 2),
            lower_floor,
            previous_floor + clearance,
        )

    def _sample_gap(self, rise: int) -> int:
        course, max_jump_width = self.course, JUMP_REACH[max(rise, 0)]
        if course.draw_boolean(0.3 * course.difficulty - 0.05):
            return course.randint(max_jump_width + 1, DASH_REACH[max(rise, 0)])
        return course.randint(
            0 if rise else 1, min(max_jump_width, course.scale_by_difficulty(2.5, 6))
        )

    def add_rubble(self) -> None:
        """Add a random spike, slab or block, except in the columns where it is reserved."""
        course = self.course
        left = course.randint(0, len(self.reserved_masks) - 1)
        floor = self.floors[left]
        bottom = course.randint(max(floor - 4, 0), min(floor + 6, course.height - 2))
        if course.draw_boolean(0.15 + 0.25 * course.difficulty):
            if course.draw_boolean(0.6):  # Put the spike on the nearest solid tile below.
                bottom = course.columns[self.first_column + left].rfind("#", 0, bottom + 1) + 1
            self._fill_rectangle(left, course.choice((1, 1, 1, 2)), bottom, 1, "^")
        elif course.draw_boolean(0.7):
            self._fill_rectangle(left, course.randint(1, 6), bottom, 1, "#")
        else:
            self._fill_rectangle(left, course.randint(1, 3), bottom, course.randint(2, 6), "#")

    def _fill_rectangle(self, left: int, width: int, bottom: int, height: int, tile: str) -> None:
        columns, top = self.course.columns, min(bottom + height, self.course.height)
        for index in range(left, min(left + width, len(self.reserved_masks))):
            if not self.reserved_masks[index] & (1 << top) - (1 << bottom):
                tiles = columns[self.first_column + index]
                filled_tiles = tiles[bottom:top].replace(".", tile)
                columns[self.first_column + index] = tiles[:bottom] + filled_tiles + tiles[top:]


def add_ruin(course: Course) -> None:
    builder = _RuinBuilder(course)
    builder.add_platform(2)
    builder.reserve_cells(0, 2, course.floor, MAX_HEIGHT)
    for _ in range(course.randint(2, 7)):
        builder.add_hop()
    for _ in range(int(len(builder.reserved_masks) * course.choice((0.2, 0.5, 1.0, 1.5)))):
        builder.add_rubble()
    add_open_floor(course)
