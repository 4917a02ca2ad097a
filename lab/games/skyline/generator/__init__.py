"""Generates levels that are clearable by construction, and identical on every platform."""

from collections.abc import Callable
from random import Random
from typing import Final

from lab.errors import LabError
from lab.games.interface import SPLITS, Origin
from lab.games.level_names import LevelName
from lab.games.skyline.generator import rooftops, styles
from lab.games.skyline.generator.course import Course
from lab.games.skyline.level import Level

__all__ = ["GENERATOR_VERSION", "SPLITS", "STYLES", "generate"]

GENERATOR_VERSION: Final = 1

_BUILDERS_BY_STYLE: Final[dict[str, Callable[[Course], int]]] = {
    "rooftops": rooftops.build_course,
    **{name: style.build_course for name, style in styles.STYLES.items()},
    "mixed": styles.build_mixed,
}
STYLES: Final = tuple(_BUILDERS_BY_STYLE)

# A level's width modulo 4 encodes its split, so two splits never contain the same level.
_WIDTH_REMAINDERS: Final = {"training": (2, 3), "validation": (1,), "held-out": (0,)}


def generate(split: str, seed: int, difficulty: float, style: str = "rooftops") -> Level:
    """Return the level `seed` of `split` in `style`, for a `difficulty` in [0, 1]."""
    if split not in SPLITS:
        raise LabError(f"There is no split {split!r}. The splits are {', '.join(SPLITS)}.")
    if style not in STYLES:
        raise LabError(f"There is no style {style!r}. The styles are {', '.join(STYLES)}.")
    if seed < 0:
        raise LabError(f"A level's seed must be 0 or more, not {seed}.")
    if not 0 <= difficulty <= 1:
        raise LabError(f"The difficulty must be between 0 and 1, not {difficulty}.")

    # Python guarantees a stable stream only for `random()`, so every draw uses that method.
    course = Course(Random(f"{style} {split} {seed}").random, difficulty)
    right_margin = _BUILDERS_BY_STYLE[style](course)
    width = len(course.columns) + 1 + right_margin
    course.add_ground((course.choice(_WIDTH_REMAINDERS[split]) - width) % 4)
    course.add_ground(1, "G")
    course.add_ground(right_margin)
    name = LevelName(split, seed, difficulty, "" if style == STYLES[0] else style)
    level = Level(course.to_rows(), str(name))
    level.origin = Origin(split, seed)
    return level
