"""Obstacles that change the runner's height: leaps, climbs, drops and dead ends."""

from typing import Final

from lab.games.skyline.generator.course import MAX_HEIGHT, Course
from lab.games.skyline.generator.street import add_landing, add_open_floor, add_overhead_blocks

# The maximum gap width, indexed by rise, without and with a dash. The window ends 9 columns ahead.
JUMP_REACH: Final = (5, 4, 4, 3, 2)
DASH_REACH: Final = (8, 7, 6, 5, 4)


def _add_gap(course: Course) -> None:
    """Add a gap to a new height, sometimes with a spike below the arc of a full jump."""
    max_drop = course.scale_by_difficulty(2, 7) if course.difficulty < 0.6 else 5
    rise = course.shift_floor(max_drop, get_max_rise(course))
    max_jump_width = JUMP_REACH[max(rise, 0)]
    if course.draw_boolean(0.6 * course.difficulty - 0.1):
        width = course.randint(max_jump_width + 1, DASH_REACH[max(rise, 0)])
    else:
        width = course.randint(1, min(max_jump_width, course.scale_by_difficulty(3, 8)))
    course.add_pit(width)
    if width >= 3 and course.draw_boolean(0.25 * course.difficulty):
        course.set_tiles(course.randint(2, width - 1), 1, course.randint(-3, 1) - rise, "^")


def get_max_rise(course: Course) -> int:
    return min(course.scale_by_difficulty(2.5, 6), 4)


def add_leap(course: Course) -> None:
    _add_gap(course)
    course.add_ground(course.randint(course.scale_by_difficulty(3.5, 1.5), 6))


def add_narrow_pillars(course: Course) -> None:
    for _ in range(course.randint(1, 3)):
        course.shift_floor(3, 2)
        course.add_pit(course.randint(1, course.scale_by_difficulty(2.5, 4.5)))
        course.add_ground(course.randint(1 if course.difficulty >= 0.4 else 2, 3))
    course.add_ground(1)


def add_long_platform(course: Course) -> None:
    """Add a long platform, with a spike on it or with other platforms above and below it."""
    _add_gap(course)
    width = course.randint(5, 9)
    course.add_ground(width)
    if course.draw_boolean(0.6 * course.difficulty):
        course.set_tiles(course.randint(3, width - 2), 1, 0, "^")
    elif course.draw_boolean(0.7):
        platform_width = course.randint(2, width - 3)
        course.set_tiles(
            course.randint(platform_width + 2, width - 1), platform_width, course.randint(2, 4), "#"
        )
    if course.draw_boolean(0.4):
        offset = width + course.randint(-2, 1)
        course.set_tiles(offset, course.randint(2, min(offset, 5)), -course.randint(3, 5), "#")


def add_fork(course: Course) -> None:
    """Add a wide gap that has a high platform and a low platform."""
    left_gap, platform_width, right_gap = (
        course.randint(1, 2),
        course.randint(2, 5),
        course.randint(1, 3),
    )
    course.add_pit(left_gap + platform_width + right_gap)
    tile = course.choice("###=")
    rise = course.randint(1, min(course.max_obstacle_height, 3)) - 1
    course.set_tiles(platform_width + right_gap, platform_width, rise, tile)
    course.set_tiles(platform_width + right_gap, platform_width, -course.randint(3, 4), tile)
    course.add_ground(course.randint(3, 6))


def add_overhang(course: Course) -> None:
    """Add a higher floor that overhangs the current one, so that the jump must start early."""
    overhang_width = course.randint(1, course.scale_by_difficulty(2, 6))
    rise = course.randint(2, get_max_rise(course))
    if course.floor + rise > course.max_floor:
        add_drop(course)
        return
    course.add_ground(2 + overhang_width)
    course.floor += rise
    course.set_tiles(overhang_width, overhang_width, -1, "#")
    add_open_floor(course)


def add_low_dead_end(course: Course) -> None:
    """Add a dead end at floor level. The route continues over its roof."""
    height = course.randint(2, min(get_max_rise(course), course.max_obstacle_height))
    clearance = course.randint(1, height - 1)
    course.add_ground(1)
    width = course.randint(1, course.scale_by_difficulty(2, 7))
    course.add_ground(width, "." * clearance + "#" * (height - clearance))
    course.add_ground(course.randint(1, 3), "#" * height)
    add_open_floor(course)


def add_high_dead_end(course: Course) -> None:
    """Add a dead end above the floor. The route continues below it."""
    clearance = course.randint(1, 3)
    if course.draw_boolean(0.5):
        course.add_ground(course.randint(1, 2), "#" * min(clearance, 2))
    course.add_ground(course.randint(2, 3))
    course.add_ground(course.randint(1, course.scale_by_difficulty(2, 6)), "." * clearance + "#")
    course.add_ground(course.randint(1, 4), "." * clearance + "#" * MAX_HEIGHT)
    add_open_floor(course)


def add_climb(course: Course) -> None:
    """Add a wall that is too tall for one jump, and a block before it to jump from."""
    if course.max_obstacle_height < 5:
        add_drop(course)
        return
    max_height = min(course.max_obstacle_height, course.scale_by_difficulty(5.5, 10), 8)
    height = course.randint(5, max_height)
    block_height = course.randint(max(height - 4, 2), 4)
    course.add_ground(2)
    support_tile = "#" if course.draw_boolean(0.2) else "."
    width = course.randint(1, course.scale_by_difficulty(4.9, 3))
    course.add_ground(width, support_tile * (block_height - 1) + "#")
    course.add_ground(
        course.randint(0, JUMP_REACH[height - block_height] - (height - block_height < 4))
    )
    if course.floor + height <= course.max_floor and course.draw_boolean(0.3):
        course.floor += height
        add_open_floor(course)
    else:
        course.add_ground(course.randint(1, 3), "#" * height)
        add_landing(course, height)


def add_drop(course: Course) -> None:
    previous_floor = course.floor
    course.floor = min(course.randint(course.min_floor, course.min_floor + 1), previous_floor)
    add_landing(course, previous_floor - course.floor)


def add_blind_drop(course: Course) -> None:
    """Add a gap whose far side is so low that it becomes visible only during the fall."""
    if course.floor - course.min_floor < 6:
        add_leap(course)
        return
    course.floor = course.randint(course.min_floor, course.floor - 6)
    course.add_pit(course.randint(1, course.scale_by_difficulty(3, 6)))
    course.add_ground(course.randint(course.scale_by_difficulty(12, 6), 12))


def add_upper_floor(course: Course) -> None:
    """Add an upper floor with holes, above a lower floor that is safe to fall on."""
    if course.floor - course.min_floor < 3:
        add_overhang(course)
        return
    depth = course.randint(3, min(course.floor - course.min_floor, 9))
    course.floor -= depth
    course.add_ground(course.randint(0, 3))
    for _ in range(course.randint(1, 3)):
        course.add_ground(course.randint(3, 8), "." * (depth - 1) + "#")
        course.add_ground(course.randint(1, 4))
    add_landing(course, depth)


def add_covered_gap(course: Course) -> None:
    width = course.randint(1, 3)
    course.add_ground(2)
    course.add_pit(width)
    course.add_ground(2)
    add_overhead_blocks(course, width + 4, 4 if width == 3 else 3)
    add_open_floor(course)
