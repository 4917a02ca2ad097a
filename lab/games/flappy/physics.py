"""Flappy's physics and observation. The state consists of integers, and y increases downward."""

import struct
from typing import Final

from lab.games.flappy.course import FIRST_PIPE_X, HEIGHT, PIPE_SPACING, PIPE_WIDTH, Course
from lab.layout import Layout

ENGINE_VERSION: Final = 1
TICKS_PER_SECOND: Final = 60
SURVIVAL_REWARD_PER_TICK: Final = 0.1 / TICKS_PER_SECOND
TICKS_PER_DECISION: Final = 4
BIRD_SIZE: Final = 384
SPEED: Final = 32
GRAVITY: Final = 4
FLAP_SPEED: Final = -72
MAX_FALL_SPEED: Final = 96

FLAP: Final = 4
"""The bit of the flap button, which is that of Skyline's jump."""
ACTIONS: Final = {"wait": 0, "flap": FLAP}

State = tuple[int, int, int, int]
"""The x and y of the bird's top-left corner, its vertical speed and the count of passed pipes."""
X, Y, VY, PASSED = range(4)
SPAWN_STATE: Final[State] = (0, (HEIGHT - BIRD_SIZE) // 2, 0, 0)

LAYOUT: Final = Layout(floats=("height", "vertical speed", "distance to gap", "next pipe x"))
_PACK = struct.Struct("<4f").pack


def advance_state(course: Course, state: State, flap: bool, ticks: int) -> tuple[State, bool]:
    """Simulate up to `ticks` ticks, with a flap on the first if `flap` is set.

    The simulation stops at a crash or after the last pipe. Return the state and whether it crashed.
    """
    x, y, vy, passed_count = state
    if flap:
        vy = FLAP_SPEED
    for _ in range(ticks):
        vy = min(vy + GRAVITY, MAX_FALL_SPEED)
        x += SPEED
        y += vy
        pipe_x = FIRST_PIPE_X + passed_count * PIPE_SPACING
        if not 0 <= y <= HEIGHT - BIRD_SIZE:
            return (x, y, vy, passed_count), True
        if x >= pipe_x + PIPE_WIDTH:
            passed_count += 1
            if passed_count == course.pipe_count:
                break
        elif x + BIRD_SIZE > pipe_x:
            gap_top = course.gap_centres[passed_count] - course.gap // 2
            if not gap_top <= y <= gap_top + course.gap - BIRD_SIZE:
                return (x, y, vy, passed_count), True
    return (x, y, vy, passed_count), False


def encode_observation(course: Course, state: State) -> bytes:
    """Return the features of `LAYOUT`. Each is roughly in [-1, 1], and positive means up."""
    x, y, vy, passed_count = state
    centre_y = y + BIRD_SIZE // 2
    return _PACK(
        1 - 2 * centre_y / HEIGHT,
        -vy / MAX_FALL_SPEED,
        (centre_y - course.gap_centres[passed_count]) / 1024,
        (FIRST_PIPE_X + passed_count * PIPE_SPACING - x) / 1024 - 0.5,
    )
