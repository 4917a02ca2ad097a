"""Draws Gymnasium's classic tasks, whose own renderers need pygame.

An image is a list of strokes on a canvas of WIDTH by HEIGHT, with y pointing up.
"""

from collections.abc import Callable
from enum import IntEnum
from itertools import pairwise
from math import cos, sin
from typing import Any, Final, NamedTuple

WIDTH: Final = 16
HEIGHT: Final = 9


class StrokeColour(IntEnum):
    """Indices into the renderer's list of colours."""

    GROUND, BODY, LIMB, GOAL, HAZARD, FLOOR = range(6)


class Stroke(NamedTuple):
    x0: float
    y0: float
    x1: float
    y1: float
    width: float
    colour: StrokeColour
    is_round: bool = True


class Sketch(NamedTuple):
    """Two functions of the unwrapped environment. `draw_dynamic` has a fixed stroke count."""

    draw_static: Callable[[Any], list[Stroke]]
    draw_dynamic: Callable[[Any], list[Stroke]]


def _make_disc(x: float, y: float, width: float, colour: StrokeColour) -> Stroke:
    return Stroke(x, y, x, y, width, colour)


def _make_rod(x: float, y: float, length: float, angle: float, width: float) -> Stroke:
    """Return a rod from (`x`, `y`). `angle` is in radians, clockwise from vertical."""
    return Stroke(x, y, x + length * sin(angle), y + length * cos(angle), width, StrokeColour.LIMB)


def _draw_track(_: Any) -> list[Stroke]:
    end_markers = [Stroke(x, 1.8, x, 2.6, 0.12, StrokeColour.HAZARD) for x in (1, 15)]
    return [Stroke(1, 1.8, 15, 1.8, 0.08, StrokeColour.GROUND), *end_markers]


def _draw_cart(env: Any) -> list[Stroke]:
    x = 8 + 7 * env.state[0] / env.x_threshold
    cart = Stroke(x - 0.9, 2.3, x + 0.9, 2.3, 0.8, StrokeColour.BODY, is_round=False)
    return [
        cart,
        _make_rod(x, 2.6, 3.6, env.state[2], 0.28),
        _make_disc(x, 2.6, 0.2, StrokeColour.FLOOR),
    ]


def _get_hill_point(env: Any, position: float) -> tuple[float, float]:
    fraction = (position - env.min_position) / (env.max_position - env.min_position)
    return 1 + 14 * fraction, 3.6 + 2.6 * sin(3 * position)


def _draw_hill(env: Any) -> list[Stroke]:
    step_size = (env.max_position - env.min_position) / 48
    points = [_get_hill_point(env, env.min_position + step_size * index) for index in range(49)]
    x, y = _get_hill_point(env, env.goal_position)
    flag_strokes = [
        Stroke(x, y, x, y + 1.2, 0.08, StrokeColour.GOAL),
        _make_disc(x, y + 1.2, 0.45, StrokeColour.GOAL),
    ]
    return [
        *(Stroke(*start, *end, 0.1, StrokeColour.GROUND) for start, end in pairwise(points)),
        *flag_strokes,
    ]


def _draw_car(env: Any) -> list[Stroke]:
    (x0, y0), (x1, y1) = (_get_hill_point(env, env.state[0] + offset) for offset in (-0.035, 0.035))
    wheels = [
        _make_disc(x0, y0 + 0.2, 0.36, StrokeColour.LIMB),
        _make_disc(x1, y1 + 0.2, 0.36, StrokeColour.LIMB),
    ]
    return [Stroke(x0, y0 + 0.5, x1, y1 + 0.5, 0.5, StrokeColour.BODY), *wheels]


def _draw_upright_marker(_: Any) -> list[Stroke]:
    return [_make_disc(8, 7.6, 0.25, StrokeColour.GOAL)]


def _draw_pendulum(env: Any) -> list[Stroke]:
    return [_make_rod(8, 4, 3, -env.state[0], 0.5), _make_disc(8, 4, 0.3, StrokeColour.BODY)]


def _get_tile_geometry(env: Any, index: int) -> tuple[float, float, float]:
    """Return the centre's x and y and the side length of tile `index`."""
    (row, column), tile_size = divmod(int(index), env.ncol), 7 / max(env.nrow, env.ncol)
    return 8 + tile_size * (column + 0.5 - env.ncol / 2), 7.5 - tile_size * (row + 0.5), tile_size


def _draw_lake(env: Any) -> list[Stroke]:
    strokes = []
    for index, tile_code in enumerate(env.desc.ravel().tolist()):
        x, y, tile_size = _get_tile_geometry(env, index)
        strokes.append(
            Stroke(
                x - 0.47 * tile_size,
                y,
                x + 0.47 * tile_size,
                y,
                0.94 * tile_size,
                StrokeColour.FLOOR,
                False,
            )
        )
        if colour := {b"H": StrokeColour.HAZARD, b"G": StrokeColour.GOAL}.get(tile_code):
            strokes.append(_make_disc(x, y, 0.7 * tile_size, colour))
    return strokes


def _draw_agent(env: Any) -> list[Stroke]:
    x, y, tile_size = _get_tile_geometry(env, env.s)
    return [_make_disc(x, y, 0.45 * tile_size, StrokeColour.BODY)]


SKETCHES: Final = {
    "gym:CartPole-v1": Sketch(_draw_track, _draw_cart),
    "gym:MountainCar-v0": Sketch(_draw_hill, _draw_car),
    "gym:Pendulum-v1": Sketch(_draw_upright_marker, _draw_pendulum),
    "gym:FrozenLake-v1": Sketch(_draw_lake, _draw_agent),
}
"""The tasks that the page offers among its games."""
