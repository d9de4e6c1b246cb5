"""Kernel maps from a merge of sorted keys, one tile of output rows at a time."""

import numpy as np
from numpy import ndarray

from mmskel_ext.ops.kernels.cpu.jit import compile_kernel


@compile_kernel
def build_tile_map(
    row_start: int, row_stop: int, keys: ndarray, key_offsets: ndarray, run_length: int
) -> tuple[ndarray, ndarray]:
    """Find the neighbors of rows ``row_start:row_stop``.

    Args:
        keys: (R + 1,) ascending, terminated by ``SENTINEL_KEY``.
        key_offsets: (K,) what each kernel offset adds to a key, in runs of consecutive integers.
        run_length: The length of those runs. Each run takes one search.

    Returns:
        ``pair_starts`` (K + 1,) and ``pairs`` (2, pairs). The source and target rows of offset k are
        ``pairs[:, pair_starts[k] : pair_starts[k + 1]]``.
    """
    matches = np.empty((len(key_offsets), row_stop - row_start, 2), np.int32)
    pair_counts = np.zeros(len(key_offsets), np.int64)
    for run_start in range(0, len(key_offsets), run_length):
        key_offset = key_offsets[run_start]
        cursor = np.uint64(np.searchsorted(keys, keys[row_start] + key_offset))
        for row in range(np.uint64(row_start), np.uint64(row_stop)):
            min_key = keys[row] + key_offset
            while keys[cursor] < min_key:
                cursor += np.uint64(1)
            neighbor = cursor
            while keys[neighbor] < min_key + run_length:
                neighbor_offset = np.uint64(run_start + keys[neighbor] - min_key)
                count = np.uint64(pair_counts[neighbor_offset])
                matches[neighbor_offset, count, 0], matches[neighbor_offset, count, 1] = neighbor, row
                pair_counts[neighbor_offset] += 1
                neighbor += np.uint64(1)
    pair_starts = np.zeros(len(key_offsets) + 1, np.int64)
    pairs = np.empty((2, pair_counts.sum()), np.int32)
    for offset in range(len(key_offsets)):
        start = pair_starts[offset]
        pair_starts[offset + 1] = start + pair_counts[offset]
        for pair in range(pair_counts[offset]):
            pairs[0, start + pair], pairs[1, start + pair] = matches[offset, pair, 0], matches[offset, pair, 1]
    return pair_starts, pairs
