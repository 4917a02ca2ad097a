"""A run's metrics, as one JSON line per iteration, compressed so that a long run stays small."""

import json
import zlib
from math import isfinite
from typing import Final

from lab.learners.interface import Metrics
from lab.state import require_valid

BLOCK_BYTES: Final = 64 << 10
_MAX_COMPRESSION_RATIO: Final = 64
"""No valid block compresses this well, because every row contains a high-entropy timestamp."""


class MetricsLog:
    """An append-only log. Its length and its offsets count bytes of the uncompressed text."""

    def __init__(self) -> None:
        self._blocks: list[bytes] = []
        self._tail = b""

    def __len__(self) -> int:
        return len(self._blocks) * BLOCK_BYTES + len(self._tail)

    def append_row(self, row: Metrics) -> None:
        """Append `row`. JSON has no infinity or NaN, so those of a diverging run become null."""
        non_finite_keys = [
            key for key, value in row.items() if isinstance(value, float) and not isfinite(value)
        ]
        line = json.dumps(row | dict.fromkeys(non_finite_keys), separators=(",", ":"))
        self._tail += line.encode() + b"\n"
        while len(self._tail) >= BLOCK_BYTES:
            self._blocks.append(zlib.compress(self._tail[:BLOCK_BYTES]))
            self._tail = self._tail[BLOCK_BYTES:]

    def read_bytes(self, offset: int = 0) -> bytes:
        block_index, block_offset = divmod(offset, BLOCK_BYTES)
        blocks = map(zlib.decompress, self._blocks[block_index:])
        return b"".join([*blocks, self._tail])[block_offset:]

    def read_rows(self, offset: int = 0) -> list[Metrics]:
        return list(map(json.loads, self.read_bytes(offset).splitlines()))

    def validate_last_row(self) -> None:
        """Raise ValueError unless the log ends in a complete row, as incremental reads need."""
        lines = self.read_bytes(max(len(self) - BLOCK_BYTES, 0)).split(b"\n")
        *_, last_row, remainder = [b"{}", *lines]
        is_complete = not remainder and isinstance(json.loads(last_row), dict)
        require_valid(is_complete, "metrics", "a complete JSON object in the last row")

    def save(self) -> list[bytes]:
        return [*self._blocks, self._tail]

    @classmethod
    def restore(cls, saved: list[bytes]) -> MetricsLog:
        """Return the log that `save` serialised. Raise an exception if `saved` is invalid."""
        log = cls()
        *log._blocks, log._tail = (bytes(memoryview(block)) for block in saved)
        is_valid = all(map(_is_complete_block, log._blocks))
        require_valid(is_valid, "metrics", f"compressed blocks of {BLOCK_BYTES} bytes")
        return log


def _is_complete_block(block: bytes) -> bool:
    if len(block) * _MAX_COMPRESSION_RATIO < BLOCK_BYTES:
        return False
    decompressor = zlib.decompressobj()
    return len(decompressor.decompress(block, BLOCK_BYTES + 1)) == BLOCK_BYTES and decompressor.eof
