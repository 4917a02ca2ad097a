"""Renders Flappy in front of Skyline Run's background."""

import numpy as np
from PIL import Image, ImageDraw

from lab.games.flappy import course
from lab.games.flappy.physics import BIRD_SIZE, State
from lab.games.skyline.renderer import HEIGHT, WIDTH, render_background
from lab.nn import Array

_PIXELS_PER_UNIT = HEIGHT / course.HEIGHT
_BIRD_LEFT = WIDTH // 4


def render_flappy(level: course.Course, state: State) -> Array:
    """Return the scene at `state` as a uint8 array of shape [HEIGHT, WIDTH, 3]."""
    x, y, *_ = state
    image = Image.fromarray(render_background(int(x * _PIXELS_PER_UNIT)))
    draw = ImageDraw.Draw(image)
    for index, centre_y in enumerate(level.gap_centres[: level.pipe_count]):
        left = (
            _BIRD_LEFT + (course.FIRST_PIPE_X + index * course.PIPE_SPACING - x) * _PIXELS_PER_UNIT
        )
        right = left + course.PIPE_WIDTH * _PIXELS_PER_UNIT
        gap_top, gap_bottom = (
            (centre_y + sign * level.gap / 2) * _PIXELS_PER_UNIT for sign in (-1, 1)
        )
        for top, bottom in ((-4.0, gap_top), (gap_bottom, HEIGHT + 4)):
            draw.rectangle((left, top, right, bottom), "#0d1230", "#3ee6ff", 2)
    top, bird_size = y * _PIXELS_PER_UNIT, BIRD_SIZE * _PIXELS_PER_UNIT
    right = _BIRD_LEFT + bird_size
    draw.polygon([(right - 2, top + 6), (right + 5, top + 9), (right - 2, top + 12)], "#ff7a3d")
    draw.ellipse((_BIRD_LEFT, top, right, top + bird_size), "#ffe066")
    draw.ellipse((right - 7, top + 4, right - 4, top + 7), "#080a1f")
    return np.asarray(image)
