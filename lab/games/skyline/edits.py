"""Random level edits, for the evolving curriculum and the Editor's search.

The edits use neither the physics nor the solver, so an edited level may be impossible. A level is
edited as a list of columns, which are strings of equal length that run from bottom to top.
"""

import pkgutil
import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Final, NamedTuple

from lab.games.interface import Origin
from lab.games.skyline.level import MAX_COLUMNS, MAX_ROWS, Level, LevelError
from lab.games.skyline.sampling import RandomSampler

_MAX_HEIGHT: Final = 36
_BRIDGE_WIDTH: Final = 2
_STANDABLE_PATTERN: Final = re.compile(r"(?<=[#=])[.SCG]")
_MARKER_REMOVAL_TABLE: Final = str.maketrans("SCG", "...")


class EditedLevel(NamedTuple):
    level: Level
    edits: list[str]
    """The names of the applied edits, in order."""


def _split_columns(level: Level) -> list[str]:
    tiles = "".join(reversed(level.text.split()))
    return [tiles[column :: level.width] for column in range(level.width)]


def _build_level(columns: Sequence[str], name: str) -> Level | None:
    tiles, height = "".join(columns), len(columns[0])
    try:
        return Level([tiles[row::height] for row in reversed(range(height))], name)
    except LevelError:
        return None


class _Grid(RandomSampler):
    def __init__(self, level: Level, rng: Callable[[], float]) -> None:
        self.columns = _split_columns(level)
        super().__init__(rng)

    @property
    def height(self) -> int:
        return len(self.columns[0])

    def sample_span(self, max_width: int) -> range:
        """Return a random range of at most `max_width` columns, biased toward short ranges."""
        width = min(1 + int(self.uniform() ** 1.5 * max_width), len(self.columns))
        left = self.randint(0, len(self.columns) - width)
        return range(left, left + width)

    def find_standable_heights(self, column: int) -> list[int]:
        """Return the heights of the empty tiles in `column` that are on a solid tile or ledge."""
        return [match.start() for match in _STANDABLE_PATTERN.finditer(self.columns[column])]

    def sample_floor_height(self, column: int) -> int:
        """Return a random standable height of `column`, or of the nearest column to its left."""
        for index in range(column, -1, -1):
            if heights := self.find_standable_heights(index):
                return self.choice(heights)
        return 2

    def ensure_height(self, height: int) -> None:
        if self.height < height:
            height = min(height, max(_MAX_HEIGHT, self.height), MAX_ROWS)
            self.columns = [tiles.ljust(height, ".") for tiles in self.columns]

    def set_tiles(self, column: int, bottom: int, new_tiles: str) -> None:
        if 0 <= column < len(self.columns):
            new_tiles, bottom = new_tiles[max(-bottom, 0) :], max(bottom, 0)
            self.ensure_height(bottom + len(new_tiles))
            tiles = self.columns[column]
            updated_tiles = tiles[:bottom] + new_tiles + tiles[bottom + len(new_tiles) :]
            self.columns[column] = updated_tiles[: len(tiles)]

    def shift_column(self, column: int, rise: int) -> None:
        """Move `column` up by `rise`.

        Raised ground still reaches the bottom of the level, and lowered ground keeps its top tile.
        """
        tiles = self.columns[column]
        if rise > 0:
            self.set_tiles(column, 0, ("#" if tiles[0] == "#" else ".") * rise + tiles.rstrip("."))
        else:
            depth = min(-rise, min(self.find_standable_heights(column), default=self.height) - 1)
            self.columns[column] = tiles[depth:] + tiles[-1:].replace("^", ".") * depth

    def substitute_in_span(
        self, max_width: int, pattern: str, replacement: str | Callable[[re.Match[str]], str]
    ) -> None:
        for column in self.sample_span(max_width):
            self.columns[column] = re.sub(pattern, replacement, self.columns[column])


def _edit_block(grid: _Grid) -> None:
    span, tile = grid.sample_span(9), grid.choice("####..=")
    bottom = grid.sample_floor_height(span[0]) + grid.randint(-3, 6)
    new_tiles = tile * (1 if tile == "=" else grid.choice((1, 1, 1, 2, 2, 3, 4, 6, 12)))
    for column in span:
        grid.set_tiles(column, bottom, new_tiles)


def _edit_posts(grid: _Grid) -> None:
    span, max_height = grid.sample_span(30), grid.randint(2, 6)
    for _ in range(1 + len(span) // 6):
        left = grid.choice(span)
        floor_height = grid.sample_floor_height(left)
        new_tiles = "#" * grid.randint(1, max_height) + grid.choice("....^")
        for column in range(left, left + grid.choice((1, 1, 2, 2, 3))):
            grid.set_tiles(column, floor_height, new_tiles)


def _edit_scatter(grid: _Grid) -> None:
    span, tiles = grid.sample_span(40), grid.choice(("#", "#", "^", "=", "#^", "#=", "#.", "##=^."))
    max_length, max_rise = grid.choice((1, 1, 3, 6)), grid.randint(1, 8)
    for _ in range(1 + int(len(span) * grid.uniform() * 1.5 / max_length)):
        left, tile = grid.choice(span), grid.choice(tiles)
        height = grid.sample_floor_height(left) + grid.randint(0, max_rise)
        for column in range(left, left + grid.randint(1, 1 if tile == "^" else max_length)):
            grid.set_tiles(column, height, tile)


def _edit_spikes(grid: _Grid) -> None:
    spike_probability = 0.6 * grid.uniform()
    grid.substitute_in_span(
        40, r"(?<=[#=])\.", lambda _: "^" if grid.uniform() < spike_probability else "."
    )


def _edit_drone(grid: _Grid) -> None:
    column = grid.sample_span(1)[0]
    grid.set_tiles(column, grid.sample_floor_height(column) + grid.randint(0, 4), grid.choice("hv"))


def _edit_disarm(grid: _Grid) -> None:
    grid.substitute_in_span(20, r"[\^hv]", ".")


def _edit_hollow(grid: _Grid) -> None:
    grid.substitute_in_span(40, r"#(?=#)", ".")


def _edit_ledges(grid: _Grid) -> None:
    grid.substitute_in_span(30, r"#+(?=[^#])", lambda match: "=".rjust(len(match[0]), "."))


def _edit_fill(grid: _Grid) -> None:
    grid.substitute_in_span(30, r"^#*[^#=]+[#=](?=[.^SCG])", lambda match: "#" * len(match[0]))


def _edit_pit(grid: _Grid) -> None:
    span = grid.sample_span(9)
    depth = grid.sample_floor_height(span[0]) + grid.choice((0, 1, 1, _MAX_HEIGHT))
    for column in span:
        grid.set_tiles(column, 0, "." * min(depth, grid.height))


def _edit_ceiling(grid: _Grid) -> None:
    span, clearance, follows_floor = grid.sample_span(30), grid.randint(1, 7), grid.uniform() < 0.4
    new_tiles, floor_height = "#" * grid.choice((1, 1, 2, 4, 10)), grid.sample_floor_height(span[0])
    for column in span:
        if follows_floor:
            floor_height = min(grid.find_standable_heights(column), default=floor_height)
        grid.set_tiles(column, floor_height + clearance, new_tiles)


def _edit_shift(grid: _Grid) -> None:
    rise = grid.choice((-4, -3, -2, -1, 1, 2, 3, 4, 5))
    for column in grid.sample_span(20):
        grid.shift_column(column, rise)


def _edit_slope(grid: _Grid) -> None:
    span, slope = grid.sample_span(12), grid.choice((0.5, 1, 1, 2))
    is_ascending = grid.uniform() < 0.5
    for column in range(len(grid.columns)):
        distance = min(
            max(column - span.start if is_ascending else span.stop - column, 0), len(span)
        )
        grid.shift_column(column, int(min(distance * slope, 12)))


def _edit_cliff(grid: _Grid) -> None:
    """Raise the columns on one side of a random cut, and insert a gap at the cut."""
    cut_column, is_drop = grid.sample_span(1)[0], grid.uniform() < 0.65
    rise = grid.randint(1, 14 if is_drop else 6)
    for column in range(cut_column) if is_drop else range(cut_column, len(grid.columns)):
        grid.shift_column(column, rise)
    grid.columns[cut_column:cut_column] = ["." * grid.height] * grid.choice(
        (0, 0, 1, 2, 3, 4, 5, 6, 8)
    )


def _edit_storey(grid: _Grid) -> None:
    """Copy the lowest floor tiles of a span to another span, at a different height."""
    span, rise = grid.sample_span(30), grid.choice((-5, -4, -3, 2, 3, 3, 4, 4, 5, 6, 8))
    source_columns = [
        (grid.columns[column], grid.find_standable_heights(column)) for column in span
    ]
    left = grid.randint(0, len(grid.columns) - len(span))
    for column, (tiles, heights) in enumerate(source_columns, left):
        for height in heights[:1]:
            grid.set_tiles(column, height + rise - 1, tiles[height - 1] + "." * 2 * (rise < 0))


def _edit_delete(grid: _Grid) -> None:
    span = grid.sample_span(6)
    if len(grid.columns) > 4 * len(span):
        del grid.columns[span.start : span.stop]


def _edit_repeat(grid: _Grid) -> None:
    span = grid.sample_span(8)
    repeated_columns = grid.columns[span.start : span.stop] * grid.randint(1, 1 + 4 // len(span))
    grid.columns[span.stop : span.stop] = [
        tiles.translate(_MARKER_REMOVAL_TABLE) for tiles in repeated_columns
    ]


def _edit_mirror(grid: _Grid) -> None:
    span = grid.sample_span(40)
    grid.columns[span.start : span.stop] = reversed(grid.columns[span.start : span.stop])


_EDIT_FUNCTIONS: Final = (
    *(_edit_block, _edit_block, _edit_posts, _edit_scatter, _edit_scatter),
    *(_edit_spikes, _edit_spikes, _edit_drone, _edit_disarm),
    *(_edit_hollow, _edit_ledges, _edit_fill, _edit_pit, _edit_ceiling, _edit_storey),
    *(_edit_shift, _edit_slope, _edit_cliff, _edit_delete, _edit_repeat, _edit_mirror),
)


def edit_level(
    level: Level,
    edit_count: int,
    rng: Callable[[], float],
    name: str,
    max_columns: int = MAX_COLUMNS,
) -> EditedLevel | None:
    """Crop `level` to at most `max_columns` columns, and apply `edit_count` random edits.

    A start or goal that is no longer standable moves to the outermost standable tile. `rng` returns
    uniform numbers in [0, 1). The result is None if the edited level is invalid.
    """
    grid = _Grid(level, rng)
    _crop_grid(grid, max_columns)
    edit_functions = [grid.choice(_EDIT_FUNCTIONS) for _ in range(edit_count)]
    for edit in edit_functions:
        edit(grid)
    _crop_grid(grid, max_columns)
    _repair_markers(grid)
    edited_level = _build_level(grid.columns, name)
    edit_names = [edit.__name__.removeprefix("_edit_") for edit in edit_functions]
    return EditedLevel(edited_level, edit_names) if edited_level else None


def join_levels(levels: Sequence[Level], name: str) -> Level | None:
    """Return one level without checkpoints that runs through each of `levels` from start to goal.

    A flat bridge joins each goal to the next start, at the same height. The result is None if it
    exceeds a level's limits.
    """
    raised_columns: list[tuple[int, str]] = []
    floor_height = 0
    for level in levels:
        (start_column, start_row), (goal_column, goal_row) = level.spawns[0], level.goal
        rise = floor_height - (level.height - 1 - start_row)
        raised_columns += [
            (rise, tiles.translate(_MARKER_REMOVAL_TABLE).rstrip("."))
            for tiles in _split_columns(level)[start_column : goal_column + 1]
        ]
        floor_height += start_row - goal_row
        raised_columns += [(floor_height - 1, "#")] * _BRIDGE_WIDTH
    raised_columns = [(-1, "#S"), *raised_columns, (floor_height - 1, "#G")]
    bottom = min(rise for rise, _ in raised_columns)
    columns = [
        ("#" if tiles.startswith("#") else ".") * (rise - bottom) + tiles
        for rise, tiles in raised_columns
    ]
    height = max(map(len, columns))
    if height > MAX_ROWS or len(columns) > MAX_COLUMNS:
        return None
    return _build_level([tiles.ljust(height, ".") for tiles in columns], name)


@cache
def load_validation_levels() -> list[Level]:
    """Return the fixed edited levels that `tools/edited_levels.py` generated."""
    text = (pkgutil.get_data(__package__, "edited-validation.txt") or b"").decode()
    levels = []
    for index, level_text in enumerate(text.replace("\r", "").split("\n\n")):
        levels.append(Level(level_text.split(), f"edited-{index}"))
        # A known split avoids a search of the training levels. No run reaches such a seed.
        levels[-1].origin = Origin("validation", 2**52 + index)
    return levels


def _crop_grid(grid: _Grid, max_columns: int) -> None:
    if len(grid.columns) > max_columns:
        left = grid.randint(0, len(grid.columns) - max_columns)
        grid.columns = grid.columns[left : left + max_columns]


def _repair_markers(grid: _Grid) -> None:
    """Remove the markers that are not standable, and insert a missing start or goal."""
    columns, column_count = grid.columns, len(grid.columns)
    markers = [
        (column, match.start(), match[0])
        for column, tiles in enumerate(columns)
        if "S" in tiles or "C" in tiles or "G" in tiles
        for match in re.finditer("[SCG]", tiles)
    ]
    for column, _, _ in markers:
        columns[column] = columns[column].translate(_MARKER_REMOVAL_TABLE)
    standable_markers = [
        marker for marker in markers if marker[1] in grid.find_standable_heights(marker[0])
    ]

    def insert_marker(marker: str, search_columns: range) -> int:
        outer_half = search_columns[: column_count // 2]
        existing_positions = [
            (x, y) for x, y, kind in standable_markers if kind == marker and x in outer_half
        ]
        fallback_positions = (
            (column, grid.sample_floor_height(column))
            for column in search_columns
            if grid.find_standable_heights(column)
        )
        column, height = (
            existing_positions[0] if existing_positions else next(fallback_positions, (-1, 0))
        )
        grid.set_tiles(column, height, marker)
        return column

    start_column, goal_column = (
        insert_marker("S", range(column_count)),
        insert_marker("G", range(column_count)[::-1]),
    )
    for column, height, marker in standable_markers:
        if marker == "C" and start_column < column < goal_column:
            grid.set_tiles(column, height, marker)
