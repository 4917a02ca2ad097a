"""Reads and writes what a run can learn from: demos, and the episodes of datasets."""

from collections.abc import Iterable

import msgspec

from lab.errors import LabError
from lab.formats.demo import Demo, read_demo, write_demo
from lab.formats.trajectory import FILE_PREFIX, Trajectory
from lab.games.interface import Game, Level

Demonstration = Demo | Trajectory


def read_demonstration(file_bytes: bytes, source_name: str = "The demo") -> Demonstration:
    """Parse the result of `write_demonstration`. `source_name` names it in error messages."""
    if not file_bytes.startswith(FILE_PREFIX):
        return read_demo(file_bytes, source_name)
    try:
        return msgspec.json.decode(file_bytes, type=Trajectory)
    except msgspec.DecodeError as error:
        raise LabError(f"{source_name} is not a valid episode of a dataset: {error}.") from None


def write_demonstration(demo: Demonstration) -> bytes:
    return write_demo(demo) if isinstance(demo, Demo) else msgspec.json.encode(demo)


def get_game_name(demo: Demonstration) -> str:
    return demo.game.name if isinstance(demo, Demo) else demo.game


def list_known_levels(demos: Iterable[Demonstration], game: Game) -> list[Level]:
    """Return the level of each of `demos` whose level is known."""
    levels = []
    for demo in demos:
        if isinstance(demo, Demo):
            levels.append(demo.level)
        elif demo.level and demo.game == game.name:
            name, text = demo.level
            levels.append(game.parse_stored_level(text, name))
    return levels
