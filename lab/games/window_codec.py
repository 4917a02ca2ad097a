"""Fast conversion of single tile-window observations between compact and dense form.

The window changes only when the runner enters another tile, so its conversions are cached.
"""

from functools import lru_cache

import numpy as np

from lab.layout import Layout
from lab.nn import Array

_CACHE_SIZE = 1024


class WindowCodec:
    def __init__(self, layout: Layout) -> None:
        self._cell_count = layout.cell_count
        self._tile_bytes = 4 * len(layout.planes) * layout.cell_count
        window_bits = np.arange(8 * layout.cell_count).reshape(layout.columns, layout.rows, 8)
        self._bit_indices = window_bits.T[::-1][: len(layout.planes)].ravel()
        self._unpack_cached = lru_cache(_CACHE_SIZE)(self._unpack_window)
        self._pack_cached = lru_cache(_CACHE_SIZE)(self._pack_window)

    def to_dense(self, compact: bytes) -> Array:
        """Return the dense view of `compact`, as float32 with shape [dense_size]."""
        floats_offset = self._cell_count
        return np.frombuffer(
            self._unpack_cached(compact[:floats_offset]) + compact[floats_offset:], np.float32
        )

    def to_compact(self, dense: bytes) -> bytes | None:
        """Return the compact form of the dense view's bytes, or None if a tile is not 0 or 1."""
        window = self._pack_cached(dense[: self._tile_bytes])
        return window and window + dense[self._tile_bytes :]

    def _unpack_window(self, window: bytes) -> bytearray:
        window_bits = np.unpackbits(np.frombuffer(window, np.uint8))
        return bytearray(window_bits.take(self._bit_indices).astype(np.float32).data)

    def _pack_window(self, plane_bytes: bytes) -> bytes | None:
        tiles, window_bits = (
            np.frombuffer(plane_bytes, np.float32),
            np.zeros(8 * self._cell_count, np.bool_),
        )
        window_bits[self._bit_indices] = tiles == 1
        if np.count_nonzero(tiles) != np.count_nonzero(window_bits):
            return None
        return np.packbits(window_bits).tobytes()
