"""Samples indices in proportion to their priorities (Schaul et al., 2016)."""

import numpy as np

from lab.nn import Array

_GROUP_BITS = 5
_GROUP_SIZE = 1 << _GROUP_BITS


class SumTree:
    """A sum tree with two levels.

    Priorities are integers, so sums are exact and an index of priority 0 is never sampled.
    """

    def __init__(self, size: int) -> None:
        self._groups = np.zeros((size // _GROUP_SIZE + 1, _GROUP_SIZE), np.int32)
        self.values = self._groups.ravel()
        self._group_sums = np.zeros(len(self._groups), np.int64)
        self._dirty_groups = np.zeros(len(self._groups), np.bool_)

    def set(self, indices: Array, values: Array | int) -> None:
        self.values[indices] = values
        self._dirty_groups[indices >> _GROUP_BITS] = True

    def find_indices(self, fractions: Array) -> Array:
        """Return the index at each of `fractions`, in [0, 1), of the cumulative priority."""
        dirty_indices = self._dirty_groups.nonzero()[0]
        self._group_sums[dirty_indices] = np.add.reduce(
            self._groups.take(dirty_indices, 0), 1, np.int64
        )
        self._dirty_groups.fill(False)

        cumulative_sums = self._group_sums.cumsum()
        target_sums = np.minimum(
            (fractions * cumulative_sums[-1]).astype(np.int64), cumulative_sums[-1] - 1
        )
        group_indices = cumulative_sums.searchsorted(target_sums, "right")
        # The cumulative sum over all selected groups is sorted, so one more search suffices.
        inner_cumulative_sums = self._groups.take(group_indices, 0).cumsum(dtype=np.int64)
        target_sums += inner_cumulative_sums[_GROUP_SIZE - 1 :: _GROUP_SIZE] - cumulative_sums.take(
            group_indices
        )
        offsets = inner_cumulative_sums.searchsorted(target_sums, "right") & (_GROUP_SIZE - 1)
        indices: Array = (group_indices << _GROUP_BITS) + offsets
        return indices
