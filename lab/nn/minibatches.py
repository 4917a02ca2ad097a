"""Shuffles samples, and splits them into minibatches and blocks."""

import numpy as np

from lab.nn import Array
from lab.nn.inputs import EncodedBatch


def split_range(start: int, stop: int, size: int) -> list[slice]:
    """Split a range into consecutive slices of `size` elements. The last one may be shorter."""
    return [slice(offset, min(offset + size, stop)) for offset in range(start, stop, size)]


def round_to_sequences(size: int, sequence_length: int) -> int:
    """Round `size` down to a multiple of `sequence_length`, but to no less than one sequence."""
    return max(size - size % sequence_length, sequence_length)


def shuffle_indices(
    inputs: EncodedBatch,
    minibatch_size: int,
    rng: np.random.Generator,
    sequences: Array | None = None,
) -> Array:
    """Return a random permutation of the sample indices of `inputs`.

    Each row of `sequences` stays together. Without sequences, each minibatch is sorted by its
    samples' number of active rows, so that its blocks need little padding.
    """
    if sequences is not None:
        return rng.permutation(sequences).ravel()
    permutation = rng.permutation(len(inputs)).astype(np.intp)
    row_counts = inputs.counts.astype(np.int16)  # numpy sorts 16-bit integers in linear time
    for minibatch_slice in split_range(0, len(permutation), minibatch_size):
        indices = permutation[minibatch_slice]
        indices[:] = indices.take(row_counts.take(indices).argsort(kind="stable"))
    return permutation
