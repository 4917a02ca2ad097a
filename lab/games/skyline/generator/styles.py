"""The styles other than `rooftops`: their weighted obstacles, start, roof and height bounds."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Final, NamedTuple

from lab.games.skyline.generator import elevation, rooftops, ruins, street, trails
from lab.games.skyline.generator.course import MAX_HEIGHT, Course, Obstacle

_JUMP_HEADROOM: Final = 6
_UPWEIGHTED_STYLES: Final = ("ruins", "streets", "treetops", "trails", "trails", "trails", "trails")


class Style(NamedTuple):
    obstacles: tuple[Obstacle, ...]
    thicknesses: tuple[int, ...] = (MAX_HEIGHT,)
    roof_probability: float = 0.0

    def build_course(self, course: Course) -> int:
        return _build_course(course, [self], self.roof_probability)


def _make_style(weights: dict[Obstacle, int], **options: Any) -> Style:
    """Return a style in which each obstacle is repeated according to its weight."""
    return Style(tuple(Counter(weights).elements()), **options)


STYLES: Final = {
    "streets": _make_style(
        {
            street.add_clutter: 4,
            street.add_spike_field: 4,
            street.add_potholes: 2,
            street.add_posts: 3,
            street.add_single_spikes: 2,
            street.add_stairs: 1,
            street.add_flat_ground: 1,
            elevation.add_covered_gap: 1,
            elevation.add_leap: 1,
            elevation.add_drop: 1,
        },
        thicknesses=(1, 2, MAX_HEIGHT),
    ),
    "stairs": _make_style(
        {
            street.add_stairs: 6,
            street.add_moat: 2,
            street.add_potholes: 1,
            street.add_clutter: 1,
            street.add_spike_field: 1,
            rooftops.add_step: 1,
            elevation.add_drop: 1,
        },
        roof_probability=0.1,
    ),
    "towers": _make_style(
        {
            street.add_posts: 6,
            street.add_moat: 2,
            elevation.add_narrow_pillars: 2,
            elevation.add_climb: 2,
            elevation.add_leap: 2,
            street.add_single_spikes: 1,
            street.add_clutter: 1,
            elevation.add_drop: 1,
        },
    ),
    "treetops": _make_style(
        {
            elevation.add_leap: 7,
            elevation.add_long_platform: 4,
            elevation.add_narrow_pillars: 2,
            elevation.add_fork: 2,
            elevation.add_overhang: 1,
            elevation.add_blind_drop: 2,
            elevation.add_climb: 1,
            rooftops.add_ledges: 1,
        },
        thicknesses=(1, 1, 1, 1, 2),
    ),
    "caverns": _make_style(
        {
            street.add_low_ceiling: 4,
            elevation.add_covered_gap: 2,
            street.add_clutter: 2,
            street.add_posts: 2,
            street.add_spike_field: 2,
            elevation.add_leap: 2,
            elevation.add_upper_floor: 1,
            elevation.add_high_dead_end: 1,
            street.add_stairs: 1,
            rooftops.add_tunnel: 1,
            elevation.add_drop: 1,
        },
        thicknesses=(1, MAX_HEIGHT, MAX_HEIGHT),
        roof_probability=0.85,
    ),
    "alleys": _make_style(
        {
            elevation.add_low_dead_end: 3,
            elevation.add_climb: 4,
            elevation.add_high_dead_end: 2,
            elevation.add_overhang: 3,
            elevation.add_upper_floor: 2,
            elevation.add_drop: 1,
            street.add_spike_field: 1,
            elevation.add_leap: 1,
        },
        thicknesses=(1, MAX_HEIGHT, MAX_HEIGHT),
        roof_probability=0.15,
    ),
    "ruins": Style((ruins.add_ruin,), thicknesses=(1, MAX_HEIGHT), roof_probability=0.1),
    "trails": Style((trails.add_trail,), thicknesses=(1, MAX_HEIGHT), roof_probability=0.1),
}


def build_mixed(course: Course) -> int:
    """Build a level in one random style, or in a random style per section. See `_build_course`."""
    uniform_sample = course.uniform()
    if uniform_sample < 0.25:
        return rooftops.build_course(course)
    styles = [*STYLES.values(), *(STYLES[name] for name in _UPWEIGHTED_STYLES)]
    if uniform_sample < 0.5:
        return course.choice(styles).build_course(course)
    rooftop_style = Style(rooftops.get_obstacles(course.difficulty))
    return _build_course(course, [*styles, rooftop_style], roof_probability=0.15)


def _build_course(course: Course, styles: Sequence[Style], roof_probability: float) -> int:
    """Build `course` up to its goal, and return the number of columns after the goal."""
    _choose_bounds(course, roof_probability)
    style = course.choice(styles)
    course.thickness = course.choice(style.thicknesses)
    _add_start(course)
    target_width = course.scale_by_difficulty(70, 190) + course.randint(0, 20)
    has_checkpoints = course.draw_boolean(0.6)
    while True:
        section_end = min(len(course.columns) + course.randint(15, 45), target_width)
        while len(course.columns) < section_end:
            course.choice(style.obstacles)(course)
        if len(course.columns) >= target_width:
            break
        style = course.choice(styles)
        course.thickness = course.choice(style.thicknesses)
        course.add_ground(1)
        if has_checkpoints:
            rooftops.add_checkpoint(course)
    if course.draw_boolean(0.3):
        course.add_ground(course.randint(1, 2), "#")
    return course.choice((0, 0, 1, 2))


def _choose_bounds(course: Course, roof_probability: float) -> None:
    course.height = course.choice((14, 14, 14, 15, 16, 17, 18, 19, 20))
    course.min_floor, course.max_floor = course.choice((1, 1, 2)), course.height - 5
    if course.draw_boolean(roof_probability):
        roof_bottom = course.height - course.randint(1, 3)
        course.roof_rows = range(roof_bottom, course.choice((roof_bottom + 1, course.height)))
        course.max_floor = roof_bottom - _JUMP_HEADROOM
    course.floor = course.min_floor + course.choice((0, 0, 0, 1, 3))


def _add_start(course: Course) -> None:
    """Add the start, on the floor or on a tall pillar."""
    pillar_height = (
        course.randint(4, course.height - 2 - course.floor) if course.draw_boolean(0.2) else 0
    )
    pillar_tiles = "#" * pillar_height
    course.add_ground(course.choice((0, 0, 1, 2)), pillar_tiles)
    course.add_ground(1, pillar_tiles + "S")
    if pillar_height:
        course.roof_start_column = len(course.columns) + course.randint(3, 6)
        street.add_landing(course, pillar_height)
    else:
        course.add_ground(course.randint(3, 8))
