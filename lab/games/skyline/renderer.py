"""Renders Skyline Run as an RGB array, for Gymnasium and for animations."""

from collections.abc import Sequence
from typing import Final

import numpy as np

from lab.games.skyline.level import TILE, Level
from lab.games.skyline.physics import (
    CHECKPOINTS,
    DASH_REMAINING,
    FACING,
    RUNNER_HEIGHT,
    RUNNER_WIDTH,
    VX,
    VY,
    State,
    T,
    X,
    Y,
)
from lab.nn import Array

TILE_PIXELS: Final = 16
"""A tile's side in pixels."""
WIDTH: Final = 32 * TILE_PIXELS
HEIGHT: Final = 18 * TILE_PIXELS

Colour = tuple[int, int, int]

_UNITS_PER_PIXEL = TILE // TILE_PIXELS
_SKY_BAND_ROWS = 8
"""The height of each colour band of the sky. Banding keeps a GIF within 256 colours."""
_PALETTE = {
    "n": (8, 10, 31),  # night
    "b": (13, 18, 48),  # building
    "w": (28, 38, 84),  # window
    "l": (255, 214, 150),  # lit window
    "e": (33, 96, 150),  # roof glow
    "c": (62, 230, 255),  # roof
    "a": (255, 181, 71),  # ledge
    "r": (255, 61, 104),  # hazard
    "g": (93, 255, 176),  # progress
    "y": (255, 224, 102),  # goal
    "i": (242, 245, 255),  # foreground
    "m": (163, 171, 214),  # muted
    "s": (255, 122, 61),  # scarf
}


def _parse_sprite(pattern: str) -> Array:
    """Convert rows of palette keys, with "." for transparent, to RGBA at 2 by 2 pixels per key."""
    rows = [
        [(*_PALETTE[key], 255) if key != "." else (0,) * 4 for key in row]
        for row in pattern.split()
    ]
    return np.array(rows, np.uint8).repeat(2, 0).repeat(2, 1)


_WALL_PATTERN = "bbbbbbbb bbbbbbbb bxxbbwwb bxxbbwwb bxxbbwwb bbbbbbbb bbbbbbbb bbbbbbbb"
_LIT_WALL_SPRITE = _parse_sprite(_WALL_PATTERN.replace("x", "l"))
_ROOF_SPRITE = _parse_sprite(
    "cccccccc eeeeeeee wwwwwwww bbbbbbbb bbbbbbbb bwbbwbbb bbbbbbbb bbbbbbbb"
)
_EDGE_SPRITE = _parse_sprite("e " * 8)[:, :1]
_TRAIL_SPRITE = _parse_sprite("s")
_FLAG_PATTERN = "..mxxx.. ..mxxxxx ..mxxx.. ..m..... ..m..... ..m..... ..m..... .mmm...."
_REACHED_FLAG_SPRITE = _parse_sprite(_FLAG_PATTERN.replace("x", "g"))
_TILE_SPRITES = {
    "#": _parse_sprite(_WALL_PATTERN.replace("x", "w")),
    "=": _parse_sprite("aaaaaaaa .a....a."),
    "^": _parse_sprite("........ ........ .r...r.. .r...r.. rrr.rrr. rrr.rrr. rrrrrrrr rrrrrrrr"),
    "C": _parse_sprite(_FLAG_PATTERN.replace("x", "m")),
    "G": _parse_sprite(".ynynyny .yynynyn .ynynyny .yynynyn .y...... .y...... .y...... yyy....."),
}
_DRONE_SPRITE = _parse_sprite("mmm.mmm ..rrr.. .rrirr. .rrrrr. ..r.r..")
_RUNNER_FRAMES = (
    _parse_sprite("..iii. ..icc. ssss.. .iiii. ..ii.. .i..i. i....i"),
    _parse_sprite("..iii. s.icc. .sss.. ..iii. ..ii.. ..ii.. ..ii.."),
)


def _render_sky() -> Array:
    colour_stops = [_PALETTE["n"], (26, 22, 80), (77, 37, 121), (170, 72, 143), (236, 128, 132)]
    gradient_positions = np.linspace(0, len(colour_stops) - 1, HEIGHT // _SKY_BAND_ROWS).repeat(
        _SKY_BAND_ROWS
    )
    channels = [
        np.interp(gradient_positions, range(len(colour_stops)), values)
        for values in zip(*colour_stops, strict=True)
    ]
    sky = np.stack(channels, 1).astype(np.uint8)[:, None].repeat(WIDTH, 1)
    star_positions = np.random.default_rng(0).integers((HEIGHT // 2, WIDTH), size=(60, 2))
    sky[star_positions[:, 0], star_positions[:, 1]] = _PALETTE["m"]
    y, x = np.ogrid[-58 : HEIGHT - 58, 90 - WIDTH : 90]
    sky[(x**2 + y**2 < 19**2) & ((x + 9) ** 2 + (y + 5) ** 2 > 17**2)] = _PALETTE["l"]
    return sky


def _render_buildings(
    seed: int, max_height: int, wall_colour: Colour, window_colour: Colour
) -> Array:
    """Return a horizontally repeating layer of buildings, as RGBA of shape [HEIGHT, width, 4]."""
    rng, building_images = np.random.default_rng(seed), []
    for width in rng.integers(3, 8, 40) * 6:
        top = HEIGHT - rng.integers(max_height // 2, max_height)
        building_image = np.zeros((HEIGHT, width + rng.integers(0, 3) * 3, 4), np.uint8)
        building_image[top:, :width] = (*wall_colour, 255)
        building_image[top - rng.choice((0, 4, 14)) : top, 6 : 6 + rng.choice((1, 8))] = (
            *wall_colour,
            255,
        )
        for row, column in np.argwhere(rng.random((max_height // 8, width // 6 - 1)) < 0.12):
            building_image[top + 6 + 8 * row :, 5 + 6 * column :][:3, :2] = (*window_colour, 255)
        building_images.append(building_image)
    return np.concatenate(building_images, 1)


_SKY_IMAGE = _render_sky()
_PARALLAX_LAYERS = {
    8: _render_buildings(1, 180, (74, 40, 118), (122, 72, 146)),
    4: _render_buildings(2, 130, (43, 29, 92), (140, 98, 150)),
}
"""The background layers, keyed by the divisor of their scrolling speed."""


def render_background(left: int) -> Array:
    """Return the background, [HEIGHT, WIDTH, 3], of a view that is scrolled by `left` pixels."""
    image: Array = _SKY_IMAGE.copy()
    for divisor, layer in _PARALLAX_LAYERS.items():
        _blit_sprite(image, layer.take(np.arange(WIDTH) + left // divisor, 1, mode="wrap"), 0, 0)
    return image


def render_skyline(level: Level, state: State, trail: Sequence[State] = ()) -> Array:
    """Return the scene at `state` as uint8 [HEIGHT, WIDTH, 3], with a dot per state of `trail`."""
    x, y = state[X] // _UNITS_PER_PIXEL, state[Y] // _UNITS_PER_PIXEL
    left = max(min(x - WIDTH // 3, level.width * TILE_PIXELS - WIDTH), 0)
    top = min(y - HEIGHT // 8, level.height * TILE_PIXELS - HEIGHT)
    image = render_background(left)
    for past_state in trail:
        pixel_x, pixel_y = (
            past_state[0] // _UNITS_PER_PIXEL + 5,
            past_state[1] // _UNITS_PER_PIXEL + 7,
        )
        _blit_sprite(image, _TRAIL_SPRITE, pixel_x - left, pixel_y - top)

    tick, checkpoint_count = state[T], state[CHECKPOINTS]
    _draw_tiles(image, level, left, top, checkpoint_count)
    for drone in level.drones:
        pixel_x, pixel_y = (coordinate // _UNITS_PER_PIXEL for coordinate in drone.get_centre(tick))
        _blit_sprite(
            image,
            _DRONE_SPRITE,
            pixel_x - left - _DRONE_SPRITE.shape[1] // 2,
            pixel_y - top - len(_DRONE_SPRITE) // 2,
        )
    _draw_runner(image, state, x - left, y - top)
    progress_fraction = state[X] / (level.goal[0] * TILE)
    image[:3, : int(progress_fraction * WIDTH)] = _PALETTE["g"]
    return image


def _draw_tiles(image: Array, level: Level, left: int, top: int, checkpoint_count: int) -> None:
    rows, reached_checkpoints = level.text.split(), level.checkpoints[:checkpoint_count]
    for row, tiles in enumerate(rows):
        for column in range(
            left // TILE_PIXELS, min((left + WIDTH) // TILE_PIXELS + 1, level.width)
        ):
            tile = tiles[column]
            if tile == "#" and (row == 0 or rows[row - 1][column] != "#"):
                sprite = _ROOF_SPRITE
            elif tile == "#" and (column * column * 7 + row * column * 3 + row * 5) % 11 < 2:
                sprite = _LIT_WALL_SPRITE
            elif tile in _TILE_SPRITES:
                sprite = (
                    _REACHED_FLAG_SPRITE
                    if (column, row) in reached_checkpoints
                    else _TILE_SPRITES[tile]
                )
            else:
                continue
            x, y = column * TILE_PIXELS - left, row * TILE_PIXELS - top
            _blit_sprite(image, sprite, x, y)
            for adjacent_column, inset in ((column - 1, 0), (column + 1, TILE_PIXELS - 1)):
                if tile == "#" and tiles[adjacent_column : adjacent_column + 1] not in ("#", ""):
                    _blit_sprite(image, _EDGE_SPRITE, x + inset, y)


def _draw_runner(image: Array, state: State, left: int, top: int) -> None:
    x, vx, vy, facing, dash_ticks = (
        state[field_index] for field_index in (X, VX, VY, FACING, DASH_REMAINING)
    )
    is_striding = vy or (vx and x // (TILE // 2) % 2)
    runner_sprite = _RUNNER_FRAMES[0 if is_striding else 1][:, ::facing]
    if dash_ticks:
        dash_sprite = _parse_sprite("..ccccc ....... ccccccc ....... ...cccc")[:, ::facing]
        offset = -dash_sprite.shape[1] if facing > 0 else RUNNER_WIDTH // _UNITS_PER_PIXEL
        _blit_sprite(image, dash_sprite, left + offset, top + 2)
    _blit_sprite(
        image, runner_sprite, left, top + RUNNER_HEIGHT // _UNITS_PER_PIXEL - len(runner_sprite)
    )


def _blit_sprite(image: Array, sprite: Array, left: int, top: int) -> None:
    clipped_sprite = sprite[
        max(-top, 0) : max(HEIGHT - top, 0), max(-left, 0) : max(WIDTH - left, 0)
    ]
    target_region = image[max(top, 0) :, max(left, 0) :][
        : clipped_sprite.shape[0], : clipped_sprite.shape[1]
    ]
    np.copyto(target_region, clipped_sprite[:, :, :3], where=clipped_sprite[:, :, 3:] > 0)
