"""Formats level names and resolves them to levels, for every interface.

A generated level is named `SPLIT[-STYLE][-dDIFFICULTY]-SEED`. The game's first style and
`DEFAULT_DIFFICULTY` are omitted, so a name identifies exactly one level of a game.
"""

import re
from typing import Final, NamedTuple, cast

from lab.errors import LabError
from lab.games.interface import (
    SPLITS,
    Game,
    Level,
    Split,
    is_playable,
    require_playable,
    resolve_style,
)

DEFAULT_DIFFICULTY: Final = 0.5
PRACTICE: Final = "practice"
"""Replaces the split in the name of a `Playable.practice` level that is not a training level."""

_NAME_PATTERN: Final = re.compile(
    rf"(?P<split>{'|'.join((*SPLITS, PRACTICE))})(?:-(?P<style>[a-z]+))?"
    r"(?:-d(?P<difficulty>[0-9](?:\.[0-9]+)?(?:e-[0-9]+)?))?-(?P<seed>[0-9]{1,16})"
)


class LevelName(NamedTuple):
    """The generator arguments in a name. `str` gives the name."""

    split: str
    seed: int
    difficulty: float = DEFAULT_DIFFICULTY
    style: str = ""
    """Empty for the game's first style."""

    def __str__(self) -> str:
        difficulty_text = f"d{abs(float(self.difficulty))}".removesuffix(".0")
        is_default_difficulty = self.difficulty == DEFAULT_DIFFICULTY
        parts = (
            self.split,
            self.style,
            "" if is_default_difficulty else difficulty_text,
            str(self.seed),
        )
        return "-".join(filter(None, parts))


def parse_level_name(
    name: str, difficulty: float = DEFAULT_DIFFICULTY, style: str = ""
) -> LevelName | None:
    """Return the generator arguments in `name`, or None if it is not a generated level's name.

    `difficulty` and `style` are used only where `name` omits them.
    """
    if not (match := _NAME_PATTERN.fullmatch(name)):
        return None
    difficulty = float(match["difficulty"] or difficulty)
    return LevelName(match["split"], int(match["seed"]), difficulty, match["style"] or style)


def find_level(
    game: Game, name: str, difficulty: float = DEFAULT_DIFFICULTY, style: str = ""
) -> Level | None:
    """Return the generated, campaign or lesson level of `game` called `name`, or None.

    `difficulty` and `style` are as in `parse_level_name`.
    """
    if parsed_name := parse_level_name(name, difficulty, style):
        generator_arguments = (
            parsed_name.seed,
            parsed_name.difficulty,
            resolve_style(game, parsed_name.style),
        )
        if parsed_name.split == PRACTICE:
            return require_playable(game).practice(*generator_arguments)
        return game.generate(cast(Split, parsed_name.split), *generator_arguments)
    for lesson in game.lessons() if is_playable(game) else ():
        if lesson.name == name:
            return game.parse_level(lesson.text, name)
    return next((level for level in game.campaign() if level.name == name), None)


def resolve_level(
    game: Game, name: str, difficulty: float = DEFAULT_DIFFICULTY, style: str = ""
) -> Level:
    """Return `find_level(...)`. Raise LabError if `game` has no level called `name`."""
    if level := find_level(game, name, difficulty, style):
        return level
    raise LabError(f"The game {game.name} has no level {name!r:.60}.")
