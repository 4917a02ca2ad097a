"""The `rooftops` style: solid buildings under an open sky.

Experiments are defined on these levels, so a change to any draw requires a new generator version. A
full jump rises 4.3 tiles and travels 5.4 on flat ground, and a dash adds 2.5. Every size below
leaves a margin within those limits.
"""

from functools import cache
from typing import Final

from lab.games.skyline.generator.course import MAX_HEIGHT, Course, Obstacle

_MAX_GAP_BY_RISE: Final = {1: 4, 2: 4, 3: 3}


def add_landing(course: Course) -> None:
    """Add ground to land on before the next obstacle."""
    min_width = course.scale_by_difficulty(3.7, 2.1)
    course.add_ground(course.randint(min_width, course.scale_by_difficulty(6.9, 4.1)))


def add_gap(course: Course) -> None:
    max_drop = course.scale_by_difficulty(2, 4.4)
    rise = course.shift_floor(max_drop, course.scale_by_difficulty(2, 3.4))
    max_width = min(course.scale_by_difficulty(3.5, 6.9), _MAX_GAP_BY_RISE.get(rise, 6))
    course.add_pit(course.randint(2, max_width))
    add_landing(course)


def add_dash_gap(course: Course) -> None:
    course.add_ground(course.randint(1, 3))
    course.shift_floor(2, 0)
    course.add_pit(course.choice((6, 7, 7, 7, 8, 8, 8)))
    course.add_ground(course.randint(3, 6))


def add_pillars(course: Course) -> None:
    is_narrow = course.draw_boolean(1.2 * course.difficulty - 0.45)
    for _ in range(course.randint(2, course.scale_by_difficulty(3, 5.9))):
        course.add_pit(course.randint(2, 4))
        if course.draw_boolean(0.7):
            course.shift_floor(1, 1)
        course.add_ground(course.randint(1, 2) if is_narrow else 2)
    course.add_pit(course.randint(2, 4))
    add_landing(course)


def add_ledges(course: Course) -> None:
    max_width = course.scale_by_difficulty(3, 4.7)
    for _ in range(course.randint(1, course.scale_by_difficulty(2, 4))):
        course.add_pit(course.randint(2, max_width))
        course.shift_floor(2, 2)
        course.add_platform(course.randint(2, 3), "=")
    course.add_pit(course.randint(2, 3))
    if course.draw_boolean(0.25):
        course.shift_floor(1, 1)
    add_landing(course)


def add_spikes(course: Course) -> None:
    course.add_ground(course.randint(0, 2))
    course.add_ground(course.randint(1, course.scale_by_difficulty(2, 4.9)), "^")
    add_landing(course)


def add_step(course: Course) -> None:
    max_step_height = course.scale_by_difficulty(2.8, 5.4) if course.difficulty < 0.5 else 4
    previous_floor = course.floor
    if previous_floor + max_step_height <= course.max_floor and course.draw_boolean(0.3):
        course.floor += max_step_height
    while course.floor == previous_floor:
        course.shift_floor(max_step_height, max_step_height)
    add_landing(course)


def add_wall(course: Course) -> None:
    course.add_ground(course.randint(0, 2))
    heights = (1, 2, 3, 3, 4, 4, 4, 4) if course.difficulty >= 0.35 else (1, 2, 2, 3, 3)
    height = course.choice(heights)
    course.add_ground(course.choice((1, 1, 1, 2, 2, 3)), "#" * height)
    course.add_ground(course.randint(2, 4))


def add_tunnel(course: Course) -> None:
    """Add a low roof that limits a jump's height, with a spike below it."""
    clearance_tiles, roof_tiles = "." * course.randint(2, 3), "#" * MAX_HEIGHT
    spike_offset = course.randint(2, 6)
    course.add_ground(course.randint(0, 2))
    course.add_ground(spike_offset, "." + clearance_tiles + roof_tiles)
    course.add_ground(1, "^" + clearance_tiles + roof_tiles)
    course.add_ground(course.randint(1, 7 - spike_offset), "." + clearance_tiles + roof_tiles)
    course.add_ground(course.randint(2, 4))


def add_horizontal_drone(course: Course) -> None:
    course.add_ground(course.randint(3, 4))
    course.add_ground(1, "h")
    course.add_ground(course.randint(4, 6))


def add_vertical_drone(course: Course) -> None:
    course.add_ground(course.randint(1, 3))
    course.add_ground(1, "..v")
    course.add_ground(course.randint(3, 5))


def add_guarded_gap(course: Course) -> None:
    course.add_ground(course.randint(1, 2))
    course.add_pit(course.randint(1, 2))
    course.add_pit(1, "." * course.randint(2, 4) + "v")
    course.add_pit(1)
    add_landing(course)


# Each entry is an obstacle, its minimum difficulty and its sampling weight.
_OBSTACLES: Final = (
    (add_gap, 0.0, 4),
    (add_step, 0.0, 3),
    (add_spikes, 0.0, 3),
    (add_wall, 0.1, 4),
    (add_ledges, 0.1, 3),
    (add_pillars, 0.3, 3),
    (add_horizontal_drone, 0.3, 2),
    (add_vertical_drone, 0.3, 2),
    (add_tunnel, 0.35, 3),
    (add_dash_gap, 0.4, 3),
    (add_guarded_gap, 0.6, 2),
)


@cache
def _expand_weighted_obstacles(obstacle_count: int) -> tuple[Obstacle, ...]:
    return tuple(
        obstacle for obstacle, _, weight in _OBSTACLES[:obstacle_count] for _ in range(weight)
    )


def get_obstacles(difficulty: float) -> tuple[Obstacle, ...]:
    """Return the obstacles available at `difficulty`, each repeated according to its weight."""
    return _expand_weighted_obstacles(
        sum(min_difficulty <= difficulty for _, min_difficulty, _ in _OBSTACLES)
    )


def add_checkpoint(course: Course) -> None:
    course.add_ground(course.randint(0, 1))
    course.add_ground(1, "C")
    course.add_ground(course.randint(1, 3))


def build_course(course: Course) -> int:
    """Build `course` up to its goal, and return the number of columns after the goal."""
    obstacles = get_obstacles(course.difficulty)
    target_width = course.scale_by_difficulty(60, 220) + course.randint(0, 10)
    course.floor = course.randint(2, 7)
    course.add_ground(2)
    course.add_ground(1, "S")
    course.add_ground(3)
    checkpoint_column = course.randint(28, 42)
    while len(course.columns) < target_width:
        if len(course.columns) >= checkpoint_column:
            add_checkpoint(course)
            checkpoint_column = len(course.columns) + course.randint(28, 42)
        course.choice(obstacles)(course)
    return 2
