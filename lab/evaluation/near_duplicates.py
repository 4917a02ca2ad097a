"""Detects near duplicates of levels by the edit distance between their `Level.columns`."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from itertools import islice
from typing import Final, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lab.formats.safetensors import read_tensors, write_tensors
from lab.games.interface import Level
from lab.nn import Array

TOLERANCE: Final = 0.12
"""The edits allowed per column. It exceeds 0.1 to include 90% similarity by any definition."""
_MIN_COMPLEXITY: Final = 9
"""An excerpt with fewer changes, such as a floor with two gaps, is in many levels by chance."""
_MAX_OBSTACLE_CHANGES: Final = 2
_OBSTACLE_WIDTH: Final = 20
"""A lone obstacle with its run-up is an element of the game, and not part of one level."""

_WINDOW_SIZE: Final = 7
_HASH_MULTIPLIERS: Final = np.array(
    [pow(0x9E3779B1, n + 1, 2**32) for n in range(_WINDOW_SIZE)], np.uint32
)
_HASH_BUCKET_COUNT: Final = 1 << 16
_LINEAR_SCAN_LIMIT: Final = 16
_FILTER_BATCH_SIZE: Final = 256
_LEVEL_KEY_STRIDE: Final = 1 << 12
_MAX_SUITE_HITS: Final = 2048
"""Index entries read for each level of a suite, so that the total time is linear in its size."""


def find_near_duplicate(level: bytes, originals: Sequence[bytes]) -> int | None:
    """Return the index of the first of `originals` for which `is_near_duplicate` holds, or None.

    Most candidates have too few columns in common with `level`, which is tested for all at once.
    """
    for start in range(0, len(originals), _FILTER_BATCH_SIZE):
        batch = originals[start : start + _FILTER_BATCH_SIZE]
        for offset in np.flatnonzero(_find_feasible_shifts(level, batch).any(1)).tolist():
            if is_near_duplicate(level, batch[offset]):
                return start + offset
    return None


def is_near_duplicate(level: bytes, original_level: bytes) -> bool:
    """Return whether one column sequence is within a few edits of the other or of an excerpt.

    An edit substitutes, inserts or deletes a column. A vertical shift of the level is ignored.
    """
    if 3 * len(original_level) < len(level):  # Most of the level is new.
        return False
    shorter_level, longer_level = sorted((level, original_level), key=len)
    change_count, total_change_count = _count_changes(shorter_level), _count_changes(longer_level)
    excerpt_tolerance = get_excerpt_tolerance(shorter_level)
    if (
        change_count and total_change_count <= change_count + 2
    ):  # The remainder is a floor or wall margin.
        excerpt_tolerance = max(excerpt_tolerance, 0)
    full_tolerance = TOLERANCE * len(longer_level)
    if excerpt_tolerance < 0 and len(longer_level) - len(shorter_level) > full_tolerance:
        return False
    for shift in np.flatnonzero(_find_feasible_shifts(shorter_level, [longer_level])).tolist():
        shifted = shorter_level.translate(_make_height_shift_table(shift))
        # The distance to the closest substring is a lower bound on that to the whole.
        excerpt_distance = compute_edit_distance(shifted, longer_level, match_substring=True)
        if excerpt_distance <= excerpt_tolerance or (
            max(excerpt_distance, len(longer_level) - len(shorter_level)) <= full_tolerance
            and compute_edit_distance(shifted, longer_level) <= full_tolerance
        ):
            return True
    return False


def get_excerpt_tolerance(columns: bytes) -> float:
    """Return the edits allowed in `columns` as an excerpt. It is negative if they are too plain.

    min(TOLERANCE * width, (changes + width / 16 - _MIN_COMPLEXITY) / 1.5)
    """
    complexity = _count_changes(columns) + len(columns) / 16
    return min(TOLERANCE * len(columns), (complexity - _MIN_COMPLEXITY) / 1.5)


def is_exact_excerpt(columns: bytes, levels: Sequence[bytes]) -> bool:
    """Return whether `columns` occur in `levels` at any height, unless they are one obstacle."""
    if _count_changes(columns) <= _MAX_OBSTACLE_CHANGES and len(columns) < _OBSTACLE_WIDTH:
        return False
    joined_columns = b"".join(levels)
    return any(
        columns.translate(_make_height_shift_table(shift)) in joined_columns for shift in range(255)
    )


def strip_margins(columns: bytes) -> bytes:
    """Return `columns` without the run of equal columns at each end."""
    return columns.lstrip(columns[:1]).rstrip(columns[-1:])


def _count_changes(columns: bytes) -> int:
    codes = np.frombuffer(columns, np.uint8)
    return int(np.count_nonzero(codes[1:] != codes[:-1]))


def compute_edit_distance(pattern: bytes, text: bytes, match_substring: bool = False) -> int:
    """Return the Levenshtein distance from `pattern` to `text`, or to its closest substring.

        D[i, j] = min(D[i-1, j] + 1, D[i, j-1] + 1, D[i-1, j-1] + (pattern[i] != text[j]))

    Myers's (1999) algorithm stores one column's differences between adjacent entries as bit
    vectors. `plus` and `minus` mark the horizontal differences of +1 and -1.
    """
    match_masks = [0] * 256
    for index, symbol in enumerate(pattern):
        match_masks[symbol] |= 1 << index
    all_bits, last_bit = (1 << len(pattern)) - 1, 1 << len(pattern) - 1
    vertical_plus, vertical_minus = all_bits, 0
    distance = min_distance = len(pattern)
    for symbol in text:
        diagonal_zero = match_masks[symbol] | vertical_minus
        diagonal_zero |= ((diagonal_zero & vertical_plus) + vertical_plus) ^ vertical_plus
        plus, minus = (
            vertical_minus | ~(diagonal_zero | vertical_plus),
            vertical_plus & diagonal_zero,
        )
        distance += bool(plus & last_bit) - bool(minus & last_bit)
        min_distance = min(min_distance, distance)
        plus = plus << 1 | (not match_substring)
        vertical_plus, vertical_minus = (
            (minus << 1 | ~(diagonal_zero | plus)) & all_bits,
            plus & diagonal_zero & all_bits,
        )
    return min_distance if match_substring else distance


def _find_feasible_shifts(level: bytes, other_columns: Sequence[bytes]) -> Array:
    """Return whether each vertical shift of `level` has enough columns in common with each other.

    The result has shape [others, 255]. In any order, the two levels must have in common all but
    TOLERANCE of the shorter one's columns.
    """
    widths = np.array(list(map(len, other_columns)))
    codes = np.frombuffer(b"".join(other_columns), np.uint8) + np.repeat(
        256 * np.arange(len(widths)), widths
    )
    counts = np.bincount(codes, minlength=256 * len(widths)).astype(np.int16).reshape(-1, 256)
    level_counts = np.bincount(np.frombuffer(level, np.uint8), minlength=256).astype(np.int16)
    # Code 0 is an empty column at any height. The other codes shift cyclically.
    shifted_counts = sliding_window_view(np.tile(counts[:, 1:].T, (2, 1)), 255, 0).swapaxes(1, 2)
    level_codes = np.flatnonzero(level_counts[1:])
    shared_counts = np.minimum(
        shifted_counts[level_codes], level_counts[1:][level_codes, None, None]
    ).sum(0, np.int16) + np.minimum(counts[:, 0], level_counts[0])
    is_feasible: Array = shared_counts >= (1 - TOLERANCE) * np.minimum(widths, len(level))
    return is_feasible.T


@cache
def _make_height_shift_table(shift: int) -> bytes:
    return bytes([0, *((code + shift) % 255 + 1 for code in range(255))])


class LevelIndex:
    """An index that finds candidate duplicates of a level.

    Of every `stride` consecutive windows of columns, it stores the hash of the rarest: an *anchor*.
    """

    def __init__(self, anchors: Array, counts: Array, stride: int) -> None:
        self.anchors, self.counts, self.stride = anchors, counts, stride
        self._offsets = np.cumsum(counts, dtype=np.intp) - counts
        # An inverted index: the positions in `anchors`, grouped by hash.
        self._postings = np.argsort(anchors, kind="stable")
        self._frequencies = np.bincount(anchors, minlength=_HASH_BUCKET_COUNT)
        self._posting_starts = np.cumsum(self._frequencies) - self._frequencies

    @classmethod
    def from_levels(cls, levels: Sequence[bytes], stride: int = 3) -> Self:
        window_hashes = list(map(_hash_windows, levels))
        hash_counts = np.bincount(
            np.concatenate([_hash_windows(b""), *window_hashes]), minlength=_HASH_BUCKET_COUNT
        )
        anchors = []
        for hashes in window_hashes:
            hash_groups = np.resize(hashes, (-(-len(hashes) // stride), stride))
            anchors.append(
                hash_groups[np.arange(len(hash_groups)), hash_counts[hash_groups].argmin(1)]
            )
        anchor_counts = np.array(list(map(len, anchors)), np.intp)
        return cls(np.concatenate([_hash_windows(b""), *anchors]), anchor_counts, stride)

    @classmethod
    def from_bytes(cls, index_bytes: bytes) -> Self:
        tensors, metadata = read_tensors(index_bytes, "The index of levels")
        return cls(tensors["anchors"].view("<u2"), tensors["counts"], int(metadata["stride"]))

    def to_bytes(self) -> bytes:
        tensors = {"anchors": self.anchors.view(np.uint8), "counts": self.counts.astype(np.uint8)}
        return write_tensors(tensors, {"stride": str(self.stride)})

    def __len__(self) -> int:
        return len(self.counts)

    def find_candidates(
        self, level: bytes, predicate: Callable[[int], bool] = lambda _: True, max_hits: int = 0
    ) -> list[int]:
        """Return the indices of the likeliest sources of `level` that satisfy `predicate`.

        A level's score is the sum of log(1 + levels / frequency) over its anchors that occur in
        `level` at a consistent offset. A nonzero `max_hits` bounds the work: see `_find_hits`.
        """
        if len(self) <= _LINEAR_SCAN_LIMIT:
            return list(filter(predicate, range(len(self))))
        hashes, hash_offsets = _hash_windows(level), np.full(_HASH_BUCKET_COUNT, -1, np.int16)
        hash_offsets[hashes] = np.arange(len(hashes))
        hit_indices, level_indices = self._find_hits(hashes, max_hits)
        anchors = self.anchors[hit_indices]
        rarity = np.log1p(len(self) / self._frequencies[anchors])
        # The offset at which `level` would start. A large stride separates different levels.
        positions = hit_indices + _LEVEL_KEY_STRIDE * level_indices.astype(np.int64)
        start_offsets = positions * self.stride - hash_offsets[anchors]
        sort_order = np.argsort(start_offsets)
        start_offsets, level_indices, cumulative_rarity = (
            start_offsets[sort_order],
            level_indices[sort_order],
            np.cumsum(np.r_[0, rarity[sort_order]]),
        )
        scores = (
            cumulative_rarity[
                np.searchsorted(start_offsets, start_offsets + self.stride + _WINDOW_SIZE)
            ]
            - cumulative_rarity[:-1]
        )
        ranked_indices = dict.fromkeys(level_indices[np.argsort(-scores, kind="stable")].tolist())
        # Sparse anchors rank less reliably, and a short level may have only one common anchor.
        is_short = len(hashes) < 4 * self.stride
        max_candidates = (
            _LINEAR_SCAN_LIMIT * self.stride
            if is_short
            else max(_LINEAR_SCAN_LIMIT, 2 * self.stride)
        )
        return list(islice(filter(predicate, ranked_indices), max_candidates))

    def find_possible_sources(self, level: bytes, min_anchor_fraction: float = 1) -> list[int]:
        """Return every indexed level that the anchors cannot rule out as the source of `level`.

        An excerpt of `w` windows covers at least `(w + 1) // stride - 1` consecutive anchors of
        its source. A level is ruled out if no run of that many anchors has `min_anchor_fraction`
        of them in `level`. A fraction of 1 finds every exact excerpt, and less allows for edits.
        """
        run_length = (len(strip_margins(level)) - _WINDOW_SIZE + 2) // self.stride - 1
        # A source that is shorter than `level` has fewer anchors, and the last may be a repeat.
        run_lengths = np.minimum(run_length, self.counts.astype(np.intp) - 1)
        required_counts = (min_anchor_fraction * run_lengths).astype(np.intp)
        hit_indices, level_indices = self._find_hits(_hash_windows(level))
        run_ends = np.arange(len(hit_indices)) + np.maximum(required_counts[level_indices], 1) - 1
        run_starts = np.flatnonzero(run_ends < len(hit_indices))
        run_ends, is_possible = run_ends[run_starts], required_counts < 1
        is_run = (level_indices[run_ends] == level_indices[run_starts]) & (
            hit_indices[run_ends] - hit_indices[run_starts] < run_length
        )
        is_possible[level_indices[run_starts[is_run]]] = True
        max_widths = self.counts.astype(np.intp) * self.stride + _WINDOW_SIZE
        source_indices: list[int] = np.flatnonzero(
            is_possible & (3 * max_widths >= len(level))
        ).tolist()
        return source_indices

    def _find_hits(self, hashes: Array, max_hits: int = 0) -> tuple[Array, Array]:
        """Return the ascending indexes of the anchors that are in `hashes`, and their levels.

        With `max_hits`, only that many are returned: those of the rarest hashes, and of a
        frequent hash the earliest.
        """
        hashes = np.unique(hashes)
        hashes = hashes[np.argsort(self._frequencies[hashes], kind="stable")]
        hit_counts = self._frequencies[hashes]
        if max_hits:
            cumulative_counts = np.minimum(
                np.cumsum(np.minimum(hit_counts, max_hits // 8)), max_hits
            )
            hit_counts = np.diff(cumulative_counts, prepend=0)
        offsets = np.repeat(
            self._posting_starts[hashes] - (np.cumsum(hit_counts) - hit_counts), hit_counts
        )
        hit_indices = np.sort(self._postings[offsets + np.arange(len(offsets))])
        return hit_indices, np.searchsorted(self._offsets, hit_indices, "right") - 1


@lru_cache(maxsize=1)  # One level is looked up in several indexes.
def _hash_windows(columns: bytes) -> Array:
    """Return a uint16 hash of each window of `columns` that is invariant to vertical shifts."""
    column_codes = np.frombuffer(columns.ljust(_WINDOW_SIZE, b"\0"), np.uint8).astype(np.uint32)
    windows = sliding_window_view(column_codes, _WINDOW_SIZE)[: len(columns)]
    first_nonzero = windows[np.arange(len(windows)), (windows > 0).argmax(1)]
    relative_codes = np.where(windows > 0, (windows + 255 - first_nonzero[:, None]) % 255 + 1, 0)
    weighted_sums = (relative_codes * _HASH_MULTIPLIERS).sum(1, np.uint32)
    hashes: Array = ((weighted_sums ^ weighted_sums >> 15) * _HASH_MULTIPLIERS[0] >> 16).astype(
        np.uint16
    )
    return hashes


def find_original_indices(levels: Sequence[Level]) -> list[int]:
    """Return for each level the index of its first near duplicate, which may be its own index."""
    # Levels that were generated from distinct seeds need no comparison.
    origins = {level.origin for level in levels}
    are_independent = None not in origins and len(origins) == len(levels)
    columns = [] if are_independent else [level.columns for level in levels]
    index = LevelIndex.from_levels(columns) if any(columns) else None
    first_indices = dict[bytes | str, int]()
    original_indices: list[int] = []
    for level_index, level in enumerate(levels):
        level_columns = columns[level_index] if columns else b""
        original_index = first_indices.setdefault(level_columns or level.digest, level_index)
        if index and level_columns and original_index == level_index:
            earlier_indices = index.find_candidates(
                level_columns, level_index.__gt__, _MAX_SUITE_HITS
            )
            match = find_near_duplicate(level_columns, [columns[i] for i in earlier_indices])
            original_index = level_index if match is None else earlier_indices[match]
        original_indices.append(
            original_indices[original_index] if original_index < level_index else level_index
        )
    return original_indices
