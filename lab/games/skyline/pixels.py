"""Renders the observation window as an image, with the runner at its offset within its tile."""

from functools import cache
from typing import Final

import numpy as np

from lab.games.skyline.level import TILE
from lab.games.skyline.observation import COLUMNS_BEHIND, LAYOUT, ROWS_ABOVE
from lab.games.skyline.physics import RUNNER_HEIGHT, RUNNER_WIDTH
from lab.layout import ImageShape, Layout, LazyImage
from lab.nn import Array
from lab.nn.inputs import extract_floats

_SOLID_COLOUR: Final = (30, 40, 170)
_LEDGE_COLOUR: Final = (110, 60, 255)
_HAZARD_COLOUR: Final = (255, 30, 90)
_GREEN_CHANNEL: Final = 1
"""The only channel in which the runner is drawn."""
_TILE_OFFSET_INDEX: Final = LAYOUT.floats.index("x offset in tile")


@cache
def make_pixel_layout(side: int) -> Layout:
    """Return the layout of a lazily rendered RGB image of `side` by `side` pixels."""
    lazy_image = LazyImage(LAYOUT.compact_size, _PixelRenderer(side // LAYOUT.columns).render)
    return Layout(floats=(), image=ImageShape(1, side, side, 3), lazy_image=lazy_image)


class _PixelRenderer:
    def __init__(self, tile_pixels: int) -> None:
        """Precompute the sprites for tiles of `tile_pixels` by `tile_pixels` pixels."""
        self._tile_pixels = tile_pixels
        sprites = np.zeros((2, 2, 2, tile_pixels, tile_pixels, 3), np.uint8)  # hazard, ledge, solid
        sprites[:, :, 1] = _SOLID_COLOUR
        sprites[:, 1, :, : (tile_pixels + 2) // 3] = _LEDGE_COLOUR
        sprites[1, :, :, tile_pixels // 4 :] = _HAZARD_COLOUR
        self._lines = sprites.reshape(8 * tile_pixels, -1)
        self._line_offsets = np.arange(tile_pixels, dtype=np.uint8)[:, None]
        self._x_coverage = _compute_coverage(RUNNER_WIDTH, tile_pixels)
        self._y_coverage = _compute_coverage(RUNNER_HEIGHT, tile_pixels)
        self._rows = slice((ROWS_ABOVE - 1) * tile_pixels, (ROWS_ABOVE + 2) * tile_pixels)
        self._columns = slice(
            (COLUMNS_BEHIND - 1) * tile_pixels, (COLUMNS_BEHIND + 2) * tile_pixels
        )

    def render(self, compact: Array) -> Array:
        """Map uint8 observations [batch, compact_size] to uint8 images [batch, side * side * 3]."""
        batch_size, image_size = len(compact), self._tile_pixels * LAYOUT.columns
        tiles = compact[:, : LAYOUT.cell_count].reshape(batch_size, LAYOUT.columns, 1, LAYOUT.rows)
        line_indices = (tiles.swapaxes(1, 3) & 7) * self._tile_pixels + self._line_offsets
        images: Array = self._lines.take(line_indices, 0).reshape(
            batch_size, image_size, image_size, 3
        )

        offsets = extract_floats(LAYOUT, compact)[:, _TILE_OFFSET_INDEX : _TILE_OFFSET_INDEX + 2].T
        x, y = (offsets * (TILE // 2) + TILE // 2).astype(np.intp)
        runner_pixels = self._y_coverage.take(y, 0, mode="clip")[:, :, None] * 255
        runner_pixels = runner_pixels * self._x_coverage.take(x, 0, mode="clip")[:, None]
        region = images[:, self._rows, self._columns, _GREEN_CHANNEL]
        np.maximum(region, runner_pixels.astype(np.uint8), out=region)
        return images.reshape(batch_size, -1)


def _compute_coverage(length: int, tile_pixels: int) -> Array:
    """Return the fraction of each pixel that a runner of `length` units covers along one axis.

    The shape is [TILE, 3 * tile_pixels]: one row per offset of the runner's centre within its tile,
    and one column per pixel of that tile and its two neighbours.
    """
    pixel_edges, centres = (
        np.linspace(-TILE, 2 * TILE, 3 * tile_pixels + 1),
        np.arange(TILE)[:, None],
    )
    covered_lengths = np.diff(pixel_edges.clip(centres - length / 2, centres + length / 2))
    fractions: Array = (covered_lengths * tile_pixels / TILE).astype(np.float32)
    return fractions
