"""A Flappy level: a seeded sequence of pipes. Lengths are in units of 1/16 pixel."""

import re
from functools import cached_property
from random import Random
from typing import Final

from lab.errors import LabError
from lab.games.interface import SPLITS, Origin, compute_digest

HEIGHT: Final = 6400
FIRST_PIPE_X: Final = 3840
PIPE_SPACING: Final = 3072
PIPE_WIDTH: Final = 832
MAX_PIPES: Final = 150

_MIN_CENTRE_Y: Final = 2079
_CENTRE_COUNT: Final = 747
_FIELD_RANGES: Final = {"course": (0, 10**18), "gap": (64, 200), "pipes": (1, MAX_PIPES)}


class Course:
    """The first `pipes` pipes of the sequence with the id `number`."""

    game = "flappy"
    starts = 1
    columns = b""

    def __init__(self, number: int, gap_pixels: int, pipes: int, name: str) -> None:
        self.number, self.gap, self.pipe_count, self.name = number, 16 * gap_pixels, pipes, name
        self.text = f"course {number}\ngap {gap_pixels}\npipes {pipes}\n"
        self.origin = Origin.from_id(number)
        # The digest omits the gap and the pipe count, because such variants have the same pipes.
        self.digest = compute_digest(f"flappy {number}")

    @cached_property
    def gap_centres(self) -> list[int]:
        """The y of each gap's centre, including the extra pipe that is visible at the end.

        A centre modulo 3 encodes the course's split, so two splits never contain the same pipes.
        """
        uniform, stride = Random(f"flappy {self.number}").random, len(SPLITS)
        min_y = _MIN_CENTRE_Y + self.number % stride
        return [min_y + stride * int(uniform() * _CENTRE_COUNT) for _ in range(self.pipe_count + 1)]


def parse_course(text: str, name: str) -> Course:
    """Parse `text` of the form "course N gap N pipes N". Raise LabError if it is invalid."""
    pattern = "".join(rf"\s*+{field_name}\s++([0-9]{{1,19}})" for field_name in _FIELD_RANGES)
    match = re.fullmatch(rf"\ufeff?{pattern}\s*", text)
    if not match:
        raise LabError(
            f"Level {name} is not a Flappy course, which is three lines: course N, gap N, pipes N."
        )
    course_id, gap_pixels, pipe_count = field_values = [int(digits) for digits in match.groups()]
    for value, (field_name, (low, high)) in zip(field_values, _FIELD_RANGES.items(), strict=True):
        if not low <= value <= high:
            raise LabError(
                f"Level {name}'s {field_name} must be from {low} to {high:,}, not {value}."
            )
    return Course(course_id, gap_pixels, pipe_count, name)
