"""A level fingerprint with one byte per column, for near-duplicate detection."""

import re
import zlib
from functools import lru_cache

_MARKER_REMOVAL_TABLE = str.maketrans("SCG", "...")


def encode_columns(text: str) -> bytes:
    """Return `Level.columns` for `text`. Model files store this, so it must never change."""
    tiles, stride = text.translate(_MARKER_REMOVAL_TABLE), text.index("\n") + 1
    column_hashes = bytes(_encode_column(tiles[column::stride]) for column in range(stride - 1))
    return column_hashes.strip(b"\0") or b"\0"


@lru_cache(maxsize=1 << 14)
def _encode_column(tiles: str) -> int:
    """Return a hash of the tiles above the ground plus the ground's height, or 0 if empty.

    `tiles` runs from top to bottom. The thickness of the ground and the roof is ignored.
    """
    tiles_bottom_up = tiles[::-1].lstrip(".")
    if not tiles_bottom_up:
        return 0
    tiles_above_ground = tiles_bottom_up.lstrip("#")
    tile_pattern = tiles_bottom_up[0] + re.sub("#+$", "#", tiles_above_ground.rstrip("."))
    return (zlib.crc32(tile_pattern.encode()) + len(tiles) - len(tiles_above_ground)) % 255 + 1
