"""Records the levels that were used to train or to select a model.

This module only stores the record. `lab.evaluation.contamination` decides what counts as seen.
"""

import base64
import json
import math
import re
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any, Final, NamedTuple

from lab.games.interface import SPLITS, Game, Level, Split

MAX_EDITED_LEVELS: Final = 4096

_FORMAT_PREFIX: Final = "2:"
"""This is not a valid digest, so version 0.1.0 reports every level as unknown, not unseen."""
_MAX_UNPACKED_BYTES: Final = 64 << 20
_GOLDEN_RATIO_CONJUGATE: Final = (math.sqrt(5) - 1) / 2


def sample_low_discrepancy(index: int) -> float:
    """Return (0.5 + `index` / golden ratio) mod 1. Any prefix of it covers [0, 1) evenly."""
    return (0.5 + index * _GOLDEN_RATIO_CONJUGATE) % 1


class LevelSeries(NamedTuple):
    """The generator arguments that, together with a seed, reproduce a level."""

    split: Split
    style: str
    difficulty: float
    spread: float
    generator_version: int

    def get_difficulty(self, seed: int) -> float:
        """Return the difficulty of level `seed`, within `spread` of `difficulty` and in [0, 1]."""
        offset = self.spread * (2 * sample_low_discrepancy(seed) - 1)
        return round(min(max(self.difficulty + offset, 0.0), 1.0), 2)

    def generate_level(self, game: Game, seed: int) -> Level:
        return game.generate(self.split, seed, self.get_difficulty(seed), self.style)


@dataclass
class SeedSet:
    """A set of integers, stored as disjoint ranges."""

    boundaries: list[int] = field(default_factory=list)
    """The start and the stop of each range, in ascending order."""

    def __contains__(self, seed: int) -> bool:
        return bisect_right(self.boundaries, seed) % 2 == 1

    def get_ranges(self) -> list[range]:
        return list(map(range, self.boundaries[::2], self.boundaries[1::2], strict=False))

    def add(self, seeds: range) -> None:
        if seeds:
            start_index = bisect_left(self.boundaries, seeds.start)
            stop_index = bisect_right(self.boundaries, seeds.stop)
            self.boundaries[start_index:stop_index] = [seeds.start][start_index % 2 :] + [
                seeds.stop
            ][stop_index % 2 :]


@dataclass
class SeenLevels:
    generated: dict[LevelSeries, SeedSet] = field(default_factory=dict)
    fingerprints: dict[str, bytes] = field(default_factory=dict)
    """The `Level.columns` of each level that cannot be regenerated, by its digest."""
    edited: dict[bytes, None] = field(default_factory=dict)
    """The `Level.columns` of the most recent edited training levels, as an ordered set."""
    max_evicted_width: int = 0
    """The maximum width of the levels that were evicted from `edited`."""
    legacy_digests: frozenset[str] = frozenset()
    """The digests of levels without fingerprints, as version 0.1.0 stored them."""

    def add(self, *levels: Level) -> None:
        """Record `levels` that cannot be regenerated: campaign, custom and demo levels."""
        for level in levels:
            self.fingerprints[level.digest] = level.columns

    def add_generated(self, series: LevelSeries, seeds: range) -> None:
        if seeds:
            self.generated.setdefault(series, SeedSet()).add(seeds)

    def add_edited_level(self, level: Level) -> None:
        """Record an edited training `level`. Only the last `MAX_EDITED_LEVELS` are stored."""
        self._store_edited([level.columns])

    def update(self, other: SeenLevels) -> None:
        self.fingerprints |= other.fingerprints
        self.max_evicted_width = max(self.max_evicted_width, other.max_evicted_width)
        self.legacy_digests |= other.legacy_digests
        for series, seeds in other.generated.items():
            for seed_range in seeds.get_ranges():
                self.add_generated(series, seed_range)
        self._store_edited(other.edited)

    def __or__(self, other: SeenLevels) -> SeenLevels:
        union = SeenLevels()
        union.update(self)
        union.update(other)
        return union

    def _store_edited(self, fingerprints: Iterable[bytes]) -> None:
        for columns in fingerprints:
            self.edited.pop(columns, None)
            self.edited[columns] = None
            if len(self.edited) > MAX_EDITED_LEVELS:
                oldest_columns = next(iter(self.edited))
                self.max_evicted_width = max(self.max_evicted_width, len(oldest_columns))
                del self.edited[oldest_columns]

    def to_text(self) -> str:
        """Serialise the record. Equal records give equal text."""
        if self == SeenLevels(legacy_digests=self.legacy_digests):
            return ",".join(sorted(self.legacy_digests))
        document = {
            "generated": [
                [
                    *series,
                    [
                        boundary - previous_boundary
                        for previous_boundary, boundary in pairwise(
                            [0, *self.generated[series].boundaries]
                        )
                    ],
                ]
                for series in sorted(self.generated)
            ],
            "fingerprints": {
                digest: fingerprint.hex()
                for digest, fingerprint in sorted(self.fingerprints.items())
            },
            "edited": [columns.hex() for columns in self.edited],
            "forgotten_width": self.max_evicted_width,
            "listed": sorted(self.legacy_digests),
        }
        compressed_json = zlib.compress(json.dumps(document, separators=(",", ":")).encode())
        return _FORMAT_PREFIX + base64.b64encode(compressed_json).decode()

    @classmethod
    def from_text(cls, text: str) -> SeenLevels | None:
        """Parse the result of `to_text`. Return None for other text, which is not comparable."""
        if re.fullmatch(r"([0-9a-f]{12}([, ][0-9a-f]{12})*+)?", text):
            return cls(legacy_digests=frozenset(text.replace(",", " ").split()))
        try:
            compressed_json = base64.b64decode(text.removeprefix(_FORMAT_PREFIX))
            document = json.loads(
                zlib.decompressobj().decompress(compressed_json, _MAX_UNPACKED_BYTES)
            )
            return cls(
                dict(map(_parse_series, document["generated"])),
                {
                    digest: bytes.fromhex(hex_text)
                    for digest, hex_text in document["fingerprints"].items()
                },
                dict.fromkeys(map(bytes.fromhex, document["edited"])),
                int(document["forgotten_width"]),
                frozenset(map(str, document["listed"])),
            )
        except zlib.error, ValueError, LookupError, TypeError, AttributeError, OverflowError:
            return None


def _parse_series(stored_series: Any) -> tuple[LevelSeries, SeedSet]:
    match stored_series:
        case [split, str(style), difficulty, spread, int(version), [int(first_seed), *deltas]] if (
            split in SPLITS
            and 0 <= difficulty <= 1
            and 0 <= spread <= 1
            and first_seed >= 0
            and len(deltas) % 2
            and all(type(delta) is int and delta > 0 for delta in deltas)
            and first_seed + sum(deltas) <= 2**53
        ):
            boundaries = list(accumulate(deltas, initial=first_seed))
            return LevelSeries(split, style, difficulty, spread, version), SeedSet(boundaries)
    raise ValueError(f"Invalid level series: {stored_series!r:.60}.")
