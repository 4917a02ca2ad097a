"""The demo file: a level and one input nibble per tick. This module imports without numpy."""

import json
import re
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import Final

from lab.errors import LabError
from lab.formats.documents import read_json_object, require_format_version, require_size
from lab.formats.identify import require_kind
from lab.games.catalogue import resolve_file_game
from lab.games.interface import Game, Level, Playable, require_playable

FORMAT_VERSION: Final = 2
"""Version 2 adds `teacher_ticks`. A demo without that key is written as version 1."""
MAX_DEMO_BYTES: Final = 1 << 20
MAX_TICKS: Final = 108_000
"""Half an hour of play."""

_REQUIRED_KEYS = ("format_version", "game", "engine_version", "level", "inputs")
_SOURCES = ("player", "assisted", "model", "scripted", "correction")
_NAME_PATTERN = r"[^\x00-\x1f\x7f-\x9f\ud800-\udfff]+"
"""Any text without control characters or surrogates."""
_HEX_DIGITS = b"0123456789abcdef"
_DIGIT_TO_NIBBLE = bytes.maketrans(_HEX_DIGITS, bytes(range(16)))
_NIBBLE_TO_DIGIT = bytes.maketrans(bytes(range(16)), _HEX_DIGITS)

TickRanges = tuple[tuple[int, int], ...]
"""Disjoint (start, stop) ranges of ticks in ascending order. `stop` is exclusive."""


@dataclass(frozen=True)
class Demo:
    """A verified playthrough. Unless it is a correction, it completes its level on its last tick.

    In a correction, an agent plays from the level's start, and the teacher then plays to the last
    tick without a death.
    """

    game: Playable
    level: Level
    inputs: bytes
    """One byte per tick, which holds that tick's nibble."""
    deaths: int
    metadata: dict[str, object] = field(default_factory=dict)
    """The file's optional keys, such as `level_name` and `source`."""
    teacher_ticks: TickRanges = ()
    """The ticks that the teacher played, if a model played the others. Empty means all ticks."""
    completed: bool = True

    @property
    def source(self) -> str:
        """The origin: "player", "assisted" (by a model), "model", "scripted", "correction"
        or "unknown".
        """
        source = self.metadata.get("source")
        return str(source) if source in _SOURCES else "unknown"

    @property
    def teacher_tick_count(self) -> int:
        return sum(stop - start for start, stop in self.teacher_ticks) or len(self.inputs)

    def has_teacher_input(self, start: int, stop: int) -> bool:
        """Return whether the teacher played any tick from `start` to `stop`, which is exclusive."""
        return not self.teacher_ticks or any(
            start < range_stop and range_start < stop
            for range_start, range_stop in self.teacher_ticks
        )


def verify_demo(
    game: Game,
    level: Level,
    inputs: bytes,
    metadata: dict[str, object],
    source_name: str = "The demo",
    teacher_ticks: TickRanges = (),
) -> Demo:
    """Replay `inputs`. Raise LabError unless they are a valid `Demo` of `level`."""
    if len(inputs) > MAX_TICKS:
        raise LabError(f"{source_name} has {len(inputs):,} ticks, and the limit is {MAX_TICKS:,}.")
    game = require_playable(game)
    playthrough = game.playthrough(level)
    is_correction = metadata.get("source") == "correction" and bool(teacher_ticks)
    if is_correction and (len(teacher_ticks) > 1 or teacher_ticks[0][1] != len(inputs)):
        raise LabError(
            f"{source_name} is a correction, so teacher_ticks must be one range that stops at "
            f"tick {len(inputs)}."
        )
    for tick, nibble in enumerate(inputs):
        if playthrough.completed:
            raise LabError(
                f"{source_name} has inputs after it reaches the goal, at tick {tick} of "
                f"{len(inputs)}."
            )
        previous_deaths = playthrough.deaths
        playthrough.tick(nibble)
        if is_correction and tick >= teacher_ticks[0][0] and playthrough.deaths > previous_deaths:
            raise LabError(
                f"{source_name} is a failed correction: the teacher dies at tick {tick}."
            )
    if not (playthrough.completed or is_correction):
        raise LabError(f"{source_name} does not complete its level in its {len(inputs)} ticks.")
    inputs, death_count = bytes(playthrough.inputs), playthrough.deaths
    return Demo(game, level, inputs, death_count, metadata, teacher_ticks, playthrough.completed)


def read_demo(file_bytes: bytes, source_name: str = "The demo") -> Demo:
    """Parse and verify a demo file. `source_name` names it in error messages."""
    require_kind(file_bytes, source_name, "demo")
    require_size(file_bytes, MAX_DEMO_BYTES, source_name)
    document = read_json_object(file_bytes, source_name)
    version = document.get("format_version")
    is_version_1 = str(version).removesuffix(".0") == "1"
    require_format_version(version, 1 if is_version_1 else FORMAT_VERSION, source_name)
    for key in _REQUIRED_KEYS:
        if key not in document:
            raise LabError(f"{source_name} has no {key}.")
    game = resolve_file_game(source_name, document["game"], document["engine_version"])
    level_text, hex_digits = document["level"], document["inputs"]
    if not isinstance(level_text, str):
        raise LabError(f"{source_name}'s level must be text.")
    if not isinstance(hex_digits, str) or not re.fullmatch(r"[0-9a-fA-F]*", hex_digits):
        raise LabError(f"{source_name}'s inputs must be text with one hex digit per tick.")
    metadata = {key: value for key, value in document.items() if key not in _REQUIRED_KEYS}
    level_name = metadata.get("level_name")
    is_valid_name = isinstance(level_name, str) and re.fullmatch(_NAME_PATTERN, level_name)
    try:
        level = game.parse_stored_level(
            level_text, str(level_name)[:80] if is_valid_name else "unnamed"
        )
    except LabError as error:
        raise LabError(f"{source_name} has an invalid level. {error}") from None
    inputs = hex_digits.lower().encode().translate(_DIGIT_TO_NIBBLE)
    teacher_ticks = (
        ()
        if is_version_1
        else _parse_tick_ranges(metadata.pop("teacher_ticks", None), len(inputs), source_name)
    )
    return verify_demo(game, level, inputs, metadata, source_name, teacher_ticks)


def _parse_tick_ranges(ranges: object, tick_count: int, source_name: str) -> TickRanges:
    if isinstance(ranges, list) and all(isinstance(r, list) and len(r) == 2 for r in ranges):
        boundaries = [-1, *chain.from_iterable(ranges), tick_count + 1]
        has_integers = all(type(boundary) is int for boundary in boundaries)
        if ranges and has_integers and all(low < high for low, high in pairwise(boundaries)):
            return tuple(map(tuple, ranges))
    raise LabError(
        f"{source_name}'s teacher_ticks must be one or more [start, stop] pairs of strictly "
        f"ascending integers from 0 to {tick_count}."
    )


def write_demo(demo: Demo) -> bytes:
    """Return the content of the JSON file for `demo`."""
    document = {
        "format_version": FORMAT_VERSION if demo.teacher_ticks else 1,
        "game": demo.game.name,
        "engine_version": demo.game.engine_version,
        "level_name": demo.level.name,
        **demo.metadata,
        **({"teacher_ticks": demo.teacher_ticks} if demo.teacher_ticks else {}),
        "level": demo.level.text,
        "inputs": demo.inputs.translate(_NIBBLE_TO_DIGIT).decode(),
    }
    return json.dumps(document).encode() + b"\n"
