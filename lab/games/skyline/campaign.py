"""The eight districts of the campaign, each of which introduces one mechanic."""

import pkgutil
from functools import cache
from typing import Final

from lab.games.interface import Lesson, compute_digest
from lab.games.skyline.level import Level, parse_level

LESSONS: Final = {
    "district-01": ("First Steps", "Run right, and jump up the steps and over the gaps."),
    "district-02": (
        "Needle Row",
        "Spikes are deadly. After a death, you restart at the last checkpoint.",
    ),
    "district-03": ("High Rise", "Hold jump to rise higher, even up through a ledge."),
    "district-04": ("Chimney Tops", "Let go of jump or of right to land on a narrow roof."),
    "district-05": ("Night Patrol", "Drones move in a fixed cycle, so watch one before you pass."),
    "district-06": ("The Underpass", "A low roof cuts a jump short, so take off late."),
    "district-07": ("Long Shot", "Dash at the top of a jump to cross the widest gaps."),
    "district-08": ("The Spire", "Put it all together, with little room between the moves."),
}


@cache
def load_lessons() -> tuple[Lesson, ...]:
    """Return the entries of Play's menu, without parsing the districts."""
    # Play imports the lab from its zipped wheel, and `importlib.resources` is slow to import.
    file_contents = {
        name: pkgutil.get_data(__name__, f"districts/{name}.txt") or b"" for name in LESSONS
    }
    level_texts = {
        name: content.decode().replace("\r", "") for name, content in file_contents.items()
    }
    return tuple(
        Lesson(name, compute_digest(text), text, *LESSONS[name])
        for name, text in level_texts.items()
    )


@cache
def campaign() -> tuple[Level, ...]:
    return tuple(parse_level(lesson.text, lesson.name) for lesson in load_lessons())
