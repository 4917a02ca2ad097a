"""Obstacles on or above the floor, which do not change its height.

A jump crosses 2 tiles with a clearance of 3 tiles, and 3 tiles with a clearance of 4.
"""

from lab.games.skyline.generator.course import MAX_HEIGHT, Course


def add_open_floor(course: Course) -> None:
    """Add floor with nothing above it, so that the next jump is unobstructed."""
    course.add_ground(course.randint(2, course.scale_by_difficulty(6.9, 3.9)))


def add_flat_ground(course: Course) -> None:
    course.add_ground(course.randint(4, 12))


def add_overhead_blocks(course: Course, width: int, clearance: int) -> None:
    """Add blocks and spikes at least `clearance` tiles above the last `width` columns."""
    for _ in range(course.randint(1, 1 + width // 4)):
        block_width = course.randint(1, min(width, 6))
        offset = course.randint(block_width, width)
        rise = clearance + course.choice((0, 0, 1, 1, 2, 3, 4, 5))
        if course.draw_boolean(0.25):
            course.set_tiles(offset, 1, rise, "^")
            continue
        course.set_tiles(offset, block_width, rise, "#")
        if course.draw_boolean(0.3):
            course.set_tiles(offset - course.randint(0, block_width - 1), 1, rise + 1, "^")


def add_clutter(course: Course) -> None:
    width = course.randint(3, 10)
    course.add_ground(width)
    add_overhead_blocks(course, width, course.choice((1, 2, 2, 3, 3)))
    add_open_floor(course)


def _add_hazards(course: Course, pit_probability: float) -> None:
    """Add closely spaced runs of spikes or pits, often below overhead blocks."""
    first_column = len(course.columns)
    is_covered = course.draw_boolean(0.5)
    max_width = 2 if is_covered else course.scale_by_difficulty(2, 4.5)
    for _ in range(course.randint(1, course.scale_by_difficulty(2, 6.5))):
        width = course.randint(1, max_width)
        if course.draw_boolean(pit_probability):
            course.add_pit(width)
        else:
            course.add_ground(width, "^")
        course.add_ground(course.randint(1 if course.difficulty >= 0.3 else 2, 3))
    if is_covered:
        add_overhead_blocks(course, len(course.columns) - first_column, 3)
    add_open_floor(course)


def add_spike_field(course: Course) -> None:
    _add_hazards(course, pit_probability=0.1)


def add_potholes(course: Course) -> None:
    _add_hazards(course, pit_probability=0.9)


def add_single_spikes(course: Course) -> None:
    """Add single spikes at random heights, to be jumped over or passed below."""
    for _ in range(course.randint(1, course.scale_by_difficulty(2, 4))):
        course.add_ground(1, "." * course.randint(0, 4) + "^")
        course.add_ground(course.randint(2, 4))


def add_posts(course: Course) -> None:
    """Add posts to jump over or stand on, with spikes on and between them."""
    for _ in range(course.randint(1, course.scale_by_difficulty(2, 4.5))):
        width = course.choice((1, 2, 2, 2, 3))
        max_height = min(course.scale_by_difficulty(3, 6), 4, course.max_obstacle_height)
        height = course.randint(1, max_height)
        course.add_ground(width, "#" * height)
        # No jump clears a spike on a post of height 4, so the runner must first land on its edge.
        if course.draw_boolean(0.7 * course.difficulty) and (height < 4 or width > 1):
            course.set_tiles(course.randint(1, width), 1, height + course.choice((0, 0, 0, 1)), "^")
        elif course.draw_boolean(0.3 * course.difficulty):
            course.add_ground(1, "^")
        course.add_ground(course.randint(1, 3))
        if course.draw_boolean(0.6 * course.difficulty):
            course.add_ground(course.randint(1, 2), "^")
            course.add_ground(course.randint(1, 2))
        course.add_ground(course.randint(0, 2))
    course.add_ground(1)


def add_moat(course: Course) -> None:
    """Add two posts with a pit or spikes between them."""
    height = course.randint(1, min(4, course.max_obstacle_height))
    course.add_ground(course.randint(1, 3), "#" * height)
    width = course.randint(1, course.scale_by_difficulty(2, 4.5))
    if course.draw_boolean(0.5):
        course.add_pit(width)
    else:
        course.add_ground(width, "^")
    course.add_ground(
        course.randint(1, 3), "#" * course.randint(1, min(height + 2, course.max_obstacle_height))
    )
    add_open_floor(course)


def add_stairs(course: Course) -> None:
    """Add ascending stairs, then a drop or descending stairs, often after a pit or a gap."""
    height = course.randint(2, min(course.max_obstacle_height, course.scale_by_difficulty(4, 9)))
    step_width, step_rise = course.choice((1, 1, 1, 2)), course.choice((1, 1, 1, 2))
    has_gaps = height > 3 and course.draw_boolean(0.3 * course.difficulty)
    for step_height in range(step_rise, height, step_rise):
        course.add_ground(step_width, "#" * step_height)
        if has_gaps and course.draw_boolean(0.4):
            course.add_pit(course.randint(1, 2))
    course.add_ground(course.randint(1, 3), "#" * height)
    if course.draw_boolean(0.65):
        width = course.randint(0, course.scale_by_difficulty(2, 4.5))
        if height <= 4 and course.draw_boolean(0.35):
            course.add_ground(width)
        else:
            course.add_pit(width)
        course.add_ground(course.randint(1, 2), "#" * height)
        for step_height in range(height - step_rise, 0, -step_rise):
            course.add_ground(step_width, "#" * step_height)
        add_open_floor(course)
    else:
        add_landing(course, height)


def add_landing(course: Course, drop: int) -> None:
    """Add floor after a `drop`. If it is below the window, it is longer than a jump with a dash."""
    course.add_ground(course.randint(3, 6) if drop <= 5 else course.randint(12, 14))


def add_low_ceiling(course: Course) -> None:
    clearance, width = course.randint(1, 4), course.randint(2, 9)
    course.add_ground(1)
    roof_tiles = "." * clearance + "#" * course.choice((1, 2, 3, MAX_HEIGHT, MAX_HEIGHT))
    course.add_ground(width, roof_tiles)
    if clearance >= 3 and course.draw_boolean(0.3 + course.difficulty):
        hazard_width = course.randint(1, 2)
        if course.draw_boolean(0.5):
            course.add_pit(hazard_width, roof_tiles)
        else:
            course.add_ground(hazard_width, "^" + roof_tiles[1:])
        course.add_ground(course.randint(1, 4), roof_tiles)
    add_open_floor(course)
