"""A level under construction, from left to right.

Heights are in tiles from the bottom of the level. A column is a string of MAX_HEIGHT tiles from
bottom to top, so the rows of the finished level are strided slices of one string.
"""

from collections.abc import Callable
from functools import cache
from typing import Final

from lab.games.skyline.sampling import RandomSampler

MAX_HEIGHT: Final = 20
EMPTY_COLUMN: Final = "." * MAX_HEIGHT


@cache
def make_column(floor: int, thickness: int = MAX_HEIGHT, above: str = "", tile: str = "#") -> str:
    """Return a column with `thickness` ground tiles below height `floor`, and `above` on top."""
    ground_tiles = (tile * min(thickness, floor)).rjust(floor, ".")
    return (ground_tiles + above + EMPTY_COLUMN)[:MAX_HEIGHT]


class Course(RandomSampler):
    """The columns so far. Every obstacle starts and ends on standable ground at height `floor`."""

    def __init__(self, rng: Callable[[], float], difficulty: float) -> None:
        super().__init__(rng)
        self.difficulty = difficulty
        self.columns: list[str] = []
        self.height = 18
        self.floor = 2
        self.min_floor, self.max_floor = 2, 10
        self.thickness = MAX_HEIGHT
        self.roof_rows = range(0)
        self.roof_start_column = 0

    @property
    def max_obstacle_height(self) -> int:
        """The maximum height of an obstacle that leaves enough clearance to jump from its top."""
        return self.max_floor + 2 - self.floor

    def draw_boolean(self, probability: float) -> bool:
        return self.uniform() < probability

    def scale_by_difficulty(self, easy_value: float, hard_value: float) -> int:
        """Return int(easy_value + (hard_value - easy_value) * difficulty)."""
        return int(easy_value + (hard_value - easy_value) * self.difficulty)

    def shift_floor(self, max_drop: int, max_rise: int) -> int:
        """Move the floor randomly within `max_drop`, `max_rise` and its bounds. Return the rise."""
        previous_floor = self.floor
        self.floor = self.randint(
            max(previous_floor - max_drop, self.min_floor),
            min(previous_floor + max_rise, self.max_floor),
        )
        return self.floor - previous_floor

    def add_ground(self, width: int, above: str = "") -> None:
        self.columns += [make_column(self.floor, self.thickness, above)] * width

    def add_platform(self, width: int, tile: str) -> None:
        self.columns += [make_column(self.floor, 1, "", tile)] * width

    def add_pit(self, width: int, above: str = "") -> None:
        self.columns += [make_column(self.floor, 0, above)] * width

    def set_tiles(self, columns_back: int, width: int, rise: int, tile: str) -> None:
        """Write `width` tiles, starting `columns_back` from the end and `rise` above the floor."""
        row, first_column = self.floor + rise, len(self.columns) - columns_back
        if 0 <= row < self.height:
            for index in range(first_column, first_column + width):
                tiles = self.columns[index]
                self.columns[index] = tiles[:row] + tile + tiles[row + 1 :]

    def to_rows(self) -> list[str]:
        tiles = "".join(self.columns)
        rows = [tiles[row::MAX_HEIGHT] for row in range(self.height)]
        for row in self.roof_rows:
            rows[row] = rows[row][: self.roof_start_column].ljust(len(self.columns), "#")
        return rows[::-1]


Obstacle = Callable[[Course], None]
