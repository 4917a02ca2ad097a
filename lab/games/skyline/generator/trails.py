"""The `trails` style: simulated hops, with terrain and spikes close to their trajectories.

The route is unmarked, and may be as tight as the physics allows, so a policy has to plan each jump
from the tiles alone.
"""

from collections.abc import Iterable
from typing import Final

from lab.games.skyline.generator.course import MAX_HEIGHT, Course
from lab.games.skyline.generator.hops import COLUMN_STRIDE, ButtonSchedule, Hop, compute_hops
from lab.games.skyline.generator.street import add_open_floor

_OPEN_COLUMN_COUNT: Final = 2
_VISIBLE_COLUMNS: Final = 9
_FULL_JUMP_DECISIONS: Final = 16
_RISE_CHOICES: Final = (4, 4, 4, 3, 3, 2, 2, 1, 1, 0, 0, 0, -1, -2, -3, -4, -5)
_AIRBORNE_DECISIONS: Final = dict(enumerate((14, 14, 13, 13, 12, 11, 11, 10, 9, 7), start=-5))
"""The approximate duration of a full jump, by the rise of its landing."""


class _TrailBuilder:
    def __init__(self, course: Course) -> None:
        self.course = course
        self.column = _OPEN_COLUMN_COUNT - 1
        self.solid: set[int] = set()
        self.spikes: set[int] = set()
        self.body_cells = set(
            _iterate_block_cells(0, _OPEN_COLUMN_COUNT, course.floor, COLUMN_STRIDE - course.floor)
        )
        self.centre_cells = set(self.body_cells)
        self.platforms = [(0, _OPEN_COLUMN_COUNT, course.floor)]
        self.solid.update(_iterate_block_cells(0, _OPEN_COLUMN_COUNT, course.floor - 1, 1))

    @property
    def can_end(self) -> bool:
        """Whether no solid cell lies ahead, and no trajectory except that of the last slide."""
        next_column_cell = (self.column + 1) * COLUMN_STRIDE
        return (
            max(self.solid) < next_column_cell
            and max(self.body_cells) < next_column_cell + COLUMN_STRIDE
        )

    def add_hop(self) -> None:
        """Add a hop and its landing platform, unless they collide with the existing trail."""
        course, hop = self.course, self._sample_hop()
        if hop is None:
            return
        column, floor = self.column + hop.column_offset, course.floor + hop.rise
        width = course.choice((1, 1, 2, 2, 3, 3, 4, 6))
        width += course.difficulty < course.uniform() - 0.3
        origin_cell = self.column * COLUMN_STRIDE + course.floor
        walkway_cells = set(_iterate_block_cells(column, width, floor, 1))
        body_cells = {origin_cell + cell for cell in hop.body_cells} | walkway_cells
        ground_cells = set(_iterate_block_cells(column, width, floor - 1, 1))
        if (
            body_cells & self.solid
            or ground_cells & (self.body_cells | body_cells)
            or min(body_cells) < 0
        ):
            return
        self.body_cells |= body_cells
        self.centre_cells |= {origin_cell + cell for cell in hop.centre_cells} | walkway_cells
        self.solid |= ground_cells
        self.platforms.append((column, width, floor))
        self.column, course.floor = column + width - 1, floor

    def _sample_hop(self) -> Hop | None:
        course = self.course
        rise = course.choice(_RISE_CHOICES)
        max_column_offset = min(
            course.randint(3, course.scale_by_difficulty(6, 12)), _VISIBLE_COLUMNS
        )
        candidates = [
            hop
            for hop in compute_hops(_sample_button_schedule(course, rise))
            if hop.rise == rise
            and course.min_floor <= course.floor + rise <= course.max_floor
            and -2 <= hop.column_offset <= max_column_offset
            and hop.column_offset != 0
        ]
        return candidates[-1] if candidates else None

    def add_terrain(self) -> None:
        course, width = self.course, self.column + 1
        fill_probability = course.choice((0.0, 0.0, 0.5, 1.0, 1.0))
        for left, platform_width, floor in self.platforms:
            pad_left, pad_right = course.choice((0, 0, 0, 0, 1, 3)), course.choice((0, 0, 0, 1, 2))
            left, platform_width = left - pad_left, pad_left + platform_width + pad_right
            depth = (
                floor if course.draw_boolean(fill_probability) else course.choice((1, 1, 1, 1, 2))
            )
            for column in range(left, left + platform_width):
                self._fill_downward(column, floor, depth)
        if course.draw_boolean(0.25 + 0.5 * fill_probability):
            self._add_ground(width)
        for _ in range(int(width * course.choice((0.0, 0.08, 0.15, 0.3, 0.5)))):
            self._add_block(width)
        route_cells = sorted(self.centre_cells)[
            _OPEN_COLUMN_COUNT * (COLUMN_STRIDE - self.platforms[0][2]) :
        ]
        for _ in range(int(width * course.difficulty * course.choice((0.0, 0.2, 0.4, 0.8, 1.5)))):
            self._add_spikes(course.choice(route_cells))

    def _fill_downward(self, column: int, top: int, depth: int) -> None:
        base_cell = column * COLUMN_STRIDE
        for cell in reversed(range(base_cell + max(top - depth, 0), base_cell + top)):
            if cell in self.body_cells:
                break
            self.solid.add(cell)

    def _add_ground(self, width: int) -> None:
        course, column = self.course, 0
        top = course.choice((course.min_floor, min(floor for _, _, floor in self.platforms)))
        while column < width:
            segment_width = course.randint(2, 16)
            for index in range(column, column + segment_width):
                self._fill_downward(index, top, top)
            column += segment_width + course.randint(0, 7)

    def _add_block(self, width: int) -> None:
        course = self.course
        left, top = course.randint(0, width - 1), course.randint(2, course.height - 1)
        slab_shape = (course.randint(1, 7), top - 1, 1)
        post_shape, ceiling_shape = (
            (course.randint(1, 2), 0, top),
            (course.randint(1, 5), top, MAX_HEIGHT),
        )
        block_shape = (course.randint(1, 4), max(top - 3, 0), course.randint(2, 4))
        block_width, bottom, height = course.choice(
            (slab_shape, slab_shape, slab_shape, slab_shape, post_shape, ceiling_shape, block_shape)
        )
        cells = set(_iterate_block_cells(left, block_width, bottom, height))
        if cells.isdisjoint(self.body_cells):
            self.solid |= cells

    def _add_spikes(self, route_cell: int) -> None:
        """Add spikes near `route_cell`. Most stand on the terrain below, and the others float."""
        course = self.course
        cell = route_cell + course.randint(-1, 1) * COLUMN_STRIDE + course.randint(-2, 2)
        if course.draw_boolean(0.65):
            while cell % COLUMN_STRIDE and cell - 1 not in self.solid:
                cell -= 1
            if not cell % COLUMN_STRIDE:
                return
        self.spikes.update(
            cell + column_offset * COLUMN_STRIDE
            for column_offset in range(course.choice((1, 1, 1, 2, 2, 3)))
        )

    def to_columns(self) -> list[str]:
        tiles = bytearray(b"." * COLUMN_STRIDE * (self.column + 1))
        for cells, tile in ((self.spikes - self.centre_cells, "^"), (self.solid, "#")):
            for cell in cells:
                if 0 <= cell < len(tiles):
                    tiles[cell] = ord(tile)
        offsets = range(0, len(tiles), COLUMN_STRIDE)
        return [tiles[offset : offset + MAX_HEIGHT].decode() for offset in offsets]


def _iterate_block_cells(left: int, width: int, bottom: int, height: int) -> Iterable[int]:
    for column in range(left, left + width):
        yield from range(column * COLUMN_STRIDE + bottom, column * COLUMN_STRIDE + bottom + height)


def _sample_button_schedule(course: Course, rise: int) -> ButtonSchedule:
    # Jump straight up, and then steer onto an edge on either side.
    if rise > 1 and course.draw_boolean(0.25):
        is_backward = course.draw_boolean(0.3 * course.difficulty)
        return ButtonSchedule(
            range(3, course.randint(6, 9)), range(_FULL_JUMP_DECISIONS), backward=is_backward
        )
    run_up_length = course.choice((0, 2, 3, 4 if course.difficulty > 0.5 else 3))
    jump_length, airborne_length = _FULL_JUMP_DECISIONS, _AIRBORNE_DECISIONS[rise]
    if rise < 3 and course.draw_boolean(0.35):
        jump_length = course.randint(max(rise + 1, 0), 3)
        airborne_length -= (9, 6, 4, 3)[jump_length]
    release_decision = run_up_length + airborne_length - course.choice((0, 0, 1, 1, 2, 4))
    jump_decisions = range(run_up_length, run_up_length + jump_length)
    if course.draw_boolean(0.5 * course.difficulty):
        dash_decision = run_up_length + course.randint(airborne_length // 3, airborne_length - 1)
        return ButtonSchedule(range(release_decision + 2), jump_decisions, dash_decision)
    return ButtonSchedule(range(release_decision), jump_decisions)


def add_trail(course: Course) -> None:
    builder = _TrailBuilder(course)
    target_width = course.randint(12, 36)
    while builder.column < target_width or not builder.can_end:
        builder.add_hop()
    builder.body_cells.update(_iterate_block_cells(builder.column, 1, course.floor, 2))
    builder.add_terrain()
    course.columns += builder.to_columns()
    add_open_floor(course)
