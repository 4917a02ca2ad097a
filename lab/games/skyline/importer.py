"""Imports the Video Game Level Corpus (Summerville et al., 2016) and the Mario AI Framework."""

from collections.abc import Callable

from lab.errors import LabError

Tile = tuple[int, int]
"""A column and a row."""
Placement = Callable[[list[str], list[Tile]], tuple[Tile, Tile]]
"""Chooses the start and the goal, given the rows and their standable tiles in sorted order."""

_FOREIGN_TILES = {"#": "XS?Q<>[]Bb#*@!DCULtT", "=": "%", "^": "EgGkKrRyY", ".": "-o12|MF"}
_TILE_BY_FOREIGN_TILE = {
    source: tile for tile, sources in _FOREIGN_TILES.items() for source in sources
}
_START_COLUMN_COUNT = 8


def convert_rows(rows: list[str], placement: Placement) -> list[str]:
    """Return `rows` in Skyline's tiles, with the start and the goal that `placement` chooses.

    A standable tile is an empty tile above a solid tile or a ledge.
    """
    for row_number, row in enumerate(rows, 1):
        for column, tile in enumerate(row, 1):
            if tile not in _TILE_BY_FOREIGN_TILE:
                raise LabError(
                    f"{tile!r} is not a tile of the corpus format or the Mario AI Framework's "
                    f"(row {row_number}, column {column})"
                )
    grid = [[_TILE_BY_FOREIGN_TILE[tile] for tile in row] for row in rows]
    standable_tiles = [
        (column, row)
        for column in range(len(rows[0]))
        for row in range(len(rows) - 1)
        if grid[row][column] == "." and grid[row + 1][column] in "#="
    ]
    if not standable_tiles:
        raise LabError("it has no empty tile above a solid one to stand on")
    for marker, (x, y) in zip("SG", placement(rows, standable_tiles), strict=True):
        grid[y][x] = marker
    return ["".join(row) for row in grid]


def choose_connected_endpoints(rows: list[str], standable: list[Tile]) -> tuple[Tile, Tile]:
    """Return the start and the goal, at the markers M and F if the level has them.

    Without M, the start is the lowest tile near the left edge that is connected to the goal. This
    excludes roofs and enclosed areas.
    """
    goal = (_find_marked_tiles("F", rows, standable) or standable)[-1]
    if marked_tiles := _find_marked_tiles("M", rows, standable):
        return marked_tiles[0], goal
    connected_tiles = _flood_fill(goal, rows)
    start_candidates = [tile for tile in standable if tile in connected_tiles and tile[0] < goal[0]]
    if not start_candidates:
        raise LabError(
            "no path of empty tiles connects its goal to a standing position on its left"
        )
    max_column = sorted({column for column, _ in start_candidates})[:_START_COLUMN_COUNT][-1]
    return max(
        (tile for tile in start_candidates if tile[0] <= max_column), key=lambda tile: tile[1]
    ), goal


def choose_outermost_endpoints(rows: list[str], standable: list[Tile]) -> tuple[Tile, Tile]:
    """Return the endpoints of version 0.1.0, so that levels stored by it keep their start."""
    return max(tile for tile in standable if tile[0] == standable[0][0]), standable[-1]


def _find_marked_tiles(marker: str, rows: list[str], standable_tiles: list[Tile]) -> list[Tile]:
    """Return the standable tiles in the column of `marker`, top first. For M, only those below."""
    text = "".join(rows)
    if marker not in text:
        return []
    if text.count(marker) > 1:
        raise LabError(f"it has {text.count(marker)} marks {marker}, and may have one")
    row, column = divmod(text.index(marker), len(rows[0]))
    tiles = [
        tile for tile in standable_tiles if tile[0] == column and (marker == "F" or tile[1] >= row)
    ]
    if not tiles:
        raise LabError(
            f"there is no solid tile under {marker} (row {row + 1}, column {column + 1})"
        )
    return tiles


def _flood_fill(tile: Tile, rows: list[str]) -> set[Tile]:
    """Return the tiles connected to `tile` through non-solid tiles and the sky, which is row -1."""
    sky_and_rows = enumerate(["-" * len(rows[0]), *rows], -1)
    open_tiles = {
        (x, y)
        for y, row in sky_and_rows
        for x, character in enumerate(row)
        if _TILE_BY_FOREIGN_TILE[character] != "#"
    }
    connected_tiles, frontier = {tile}, [tile]
    while frontier:
        x, y = frontier.pop()
        neighbours = (
            {(x - 1, y), (x + 1, y), (x, y - 1), (x, y + 1)} & open_tiles
        ) - connected_tiles
        connected_tiles |= neighbours
        frontier += neighbours
    return connected_tiles
