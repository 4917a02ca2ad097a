"""Parses and validates a level, and builds the lookup tables that the engine reads."""

import re
from functools import cached_property
from typing import Final, NamedTuple

from lab.errors import LabError
from lab.games.interface import Origin, compute_digest
from lab.games.skyline.columns import encode_columns
from lab.games.skyline.importer import Placement, choose_connected_endpoints, convert_rows

TILE: Final = 256
SOLID: Final = 1
LEDGE: Final = 2
HAZARD: Final = 4

MAX_COLUMNS: Final = 2000
MAX_ROWS: Final = 64
MAX_DRONES: Final = 200
MAX_TEXT_LENGTH: Final = 256 * 1024

DRONE_PERIOD: Final = 128
DRONE_OFFSETS: Final = tuple(16 * abs(phase - 64) - 512 for phase in range(DRONE_PERIOD))

_ALPHABET = b".#=^SCGhv\n"
_TILE_FLAG_TABLE = bytes.maketrans(_ALPHABET[:-1], bytes([0, SOLID, LEDGE, HAZARD, 0, 0, 0, 0, 0]))
# Rows are padded with wall, and the grid with sky, as far as the observation window extends.
# Negative indices wrap onto the same padding, so the engine needs no bounds checks.
_WALL_PADDING = bytes([SOLID]) * 11
_SKY_ROW_COUNT = 18


class LevelError(LabError):
    """The rectangular level `text` is invalid. `tile` is the offending position, if any."""

    cause: str
    text: str
    tile: tuple[int, int] | None


class Drone(NamedTuple):
    x: int
    y: int
    horizontal: bool
    phase: int

    def get_centre(self, t: int) -> tuple[int, int]:
        """Return the x and y of the drone's centre at tick `t`."""
        x, y, is_horizontal, phase = self
        offset = DRONE_OFFSETS[(t + phase) & 127]
        return (x + offset, y) if is_horizontal else (x, y + offset)


class Level:
    """A level built from stripped `rows` of equal length. Use `parse_level` for external text."""

    game = "skyline"
    origin: Origin | None = None

    def __init__(self, rows: list[str], name: str) -> None:
        self.name = name
        self.text = "\n".join(rows) + "\n"
        self.width, self.height = len(rows[0]), len(rows)
        self._validate_characters()
        start, self.goal = self._find_unique_tile("S", "start"), self._find_unique_tile("G", "goal")
        self.checkpoints = self._find_tiles("C")
        self.spawns = [start, *self.checkpoints]
        self.starts = len(self.spawns)
        self._validate_order()
        self.target_columns = [column for column, _ in (*self.checkpoints, self.goal)]
        """The column of the next checkpoint or the goal, indexed by the checkpoints reached."""

        sky_row = bytes(self.width) + _WALL_PADDING
        tile_rows = (row.encode().translate(_TILE_FLAG_TABLE) + _WALL_PADDING for row in rows)
        self.tiles = [sky_row if row == sky_row else row for row in tile_rows] + [
            sky_row
        ] * _SKY_ROW_COUNT

        self.drones = self._read_drones()
        self.drones_in_reach = self._index_drones_by_column(left=3, right=3)
        self.drones_in_view = self._index_drones_by_column(left=4, right=11)

    @cached_property
    def digest(self) -> str:
        return compute_digest(self.text)

    @cached_property
    def columns(self) -> bytes:
        return encode_columns(self.text)

    def _find_tiles(self, character: str) -> list[tuple[int, int]]:
        """Return the (column, row) of each occurrence of `character`, in ascending order."""
        positions = []
        offset = self.text.find(character)
        while offset >= 0:
            row, column = divmod(offset, self.width + 1)
            positions.append((column, row))
            offset = self.text.find(character, offset + 1)
        return sorted(positions)

    def _find_unique_tile(self, character: str, tile_name: str) -> tuple[int, int]:
        tile_count = self.text.count(character)
        if tile_count != 1:
            duplicate_tile = self._find_tiles(character)[1] if tile_count else None
            cause = f"it needs exactly one {tile_name} ({character}) and has {tile_count}"
            raise self._make_error(cause, duplicate_tile)
        return self._find_tiles(character)[0]

    def _validate_characters(self) -> None:
        if self.text.encode(errors="replace").translate(None, _ALPHABET):
            invalid_character = re.findall(r"[^.#=^SCGhv\n]", self.text)[0]
            raise self._make_error(
                f"{invalid_character!r} is not a tile", self._find_tiles(invalid_character)[0]
            )

    def _validate_order(self) -> None:
        start = self.spawns[0]
        if self.goal[0] <= start[0]:
            raise self._make_error("the goal must be right of the start", self.goal)
        for previous_spawn, checkpoint in zip(self.spawns, self.checkpoints, strict=False):
            if not start[0] < checkpoint[0] < self.goal[0]:
                raise self._make_error(
                    "a checkpoint must be between the start and the goal", checkpoint
                )
            if checkpoint[0] == previous_spawn[0]:
                raise self._make_error("a column holds at most one checkpoint", checkpoint)

    def _read_drones(self) -> list[Drone]:
        drone_count = self.text.count("h") + self.text.count("v")
        if drone_count > MAX_DRONES:
            raise self._make_error(f"it has {drone_count} drones, and the limit is {MAX_DRONES}")
        return sorted(
            Drone(column * TILE + 128, row * TILE + 128, character == "h", 37 * column)
            for character in "hv"
            for column, row in self._find_tiles(character)
        )

    def _index_drones_by_column(self, left: int, right: int) -> list[tuple[Drone, ...]]:
        """Return, per column, the drones based within `left` columns before or `right` after it."""
        drones_by_column: list[tuple[Drone, ...]] = [()] * self.width
        for drone in self.drones:
            base_column, entry = drone.x // TILE, (drone,)
            for column in range(
                max(base_column - right, 0), min(base_column + left + 1, self.width)
            ):
                drones_by_column[column] += entry
        return drones_by_column

    def _make_error(self, cause: str, tile: tuple[int, int] | None = None) -> LabError:
        position_text = f" (row {tile[1] + 1}, column {tile[0] + 1})" if tile else ""
        error = LevelError(f"Level {self.name} is not valid: {cause}{position_text}.")
        error.cause, error.text, error.tile = cause, self.text, tile
        return error


def parse_level(
    text: str, name: str = "level", placement: Placement = choose_connected_endpoints
) -> Level:
    """Parse a level in Skyline's format or a Mario format. Raise LabError if it is invalid.

    A byte order mark, blank lines, surrounding spaces and any line endings are accepted.
    """
    if len(text) > MAX_TEXT_LENGTH:
        raise LabError(f"Level {name} is larger than the limit of {MAX_TEXT_LENGTH // 1024} KB.")
    rows = [row for line in text.removeprefix("\ufeff").splitlines() if (row := line.strip())]
    if not rows:
        raise LabError(f"Level {name} is empty.")
    width = len(rows[0])
    if width > MAX_COLUMNS or len(rows) > MAX_ROWS:
        raise LabError(
            f"Level {name} is {width} by {len(rows)} tiles, "
            f"and the limit is {MAX_COLUMNS} by {MAX_ROWS}."
        )
    for row_number, row in enumerate(rows, 1):
        if len(row) != width:
            raise LabError(
                f"Level {name} is not a rectangle: row {row_number} has {len(row)} tiles "
                f"and row 1 has {width}."
            )
    if text.count("-") > text.count("."):
        try:
            rows = convert_rows(rows, placement)
        except LabError as cause:
            raise LabError(f"Level {name} is not valid: {cause}.") from None
    return Level(rows, name)
