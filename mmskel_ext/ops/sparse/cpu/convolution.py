"""Convolution kernels: blocked matrix products over the pairs of one tile of a kernel map (see ``kernel_map.py``).

Outputs are float32, with the column count padded to a multiple of the vector length. ``bfloat16`` rounds the operands
of each product to bfloat16.
"""

import numpy as np
from numpy import ndarray

from mmskel_ext.ops.kernels.cpu.jit import compile_inline, compile_kernel
from mmskel_ext.ops.kernels.cpu.simd import get_pointer, multiply_tile
from mmskel_ext.ops.kernels.cpu.vectors import LANES, LINE, PANEL, ROWS
from mmskel_ext.ops.sparse.cpu.packing import (
    allocate_scratch,
    copy_row,
    pack_row,
    pack_transposed,
    prefetch_range,
    round_up_to_vectors,
)

BLOCK_SIZE = 256  # rows and columns of a packed weight block, which stays in the L2 cache
GRADIENT_DEPTH = 128  # the inner dimension of one matrix product of the weight gradient
_PREFETCH_DISTANCE = 8  # in rows


@compile_inline
def _accumulate_product(
    a: tuple, packed: ndarray, c: tuple, row_count: int, depth: int, column_count: int, bfloat16: bool
) -> None:
    """Compute ``c += a @ packed``, where ``a`` and ``c`` each address ``row_count`` rows through an index array."""
    a_array, a_start, a_rows, a_stride, a_step = a
    c_array, c_start, c_rows, c_stride = c
    tile_height = ROWS[round_up_to_vectors(min(PANEL, column_count)) // LANES]
    for row in range(0, row_count, tile_height):
        for column in range(0, column_count, PANEL):
            multiply_tile(
                get_pointer(a_array, a_start),
                get_pointer(a_rows, row),
                a_stride,
                a_step,
                get_pointer(packed, column * depth),
                get_pointer(c_array, c_start + column),
                get_pointer(c_rows, row),
                c_stride,
                depth,
                min(tile_height, row_count - row),
                round_up_to_vectors(min(PANEL, column_count - column)) // LANES,
                bfloat16,
            )


@compile_kernel
def convolve_tile(
    row_start: int,
    row_stop: int,
    pair_starts: ndarray,
    pairs: ndarray,
    column_start: int,
    column_stop: int,
    features: ndarray,
    weight: ndarray,
    transposed: bool,
    bfloat16: bool,
    output: ndarray,
) -> None:
    """Write the rows of one tile and at most ``BLOCK_SIZE`` columns of the convolution to ``output``.

    ``transposed`` reverses the order of the weight's offsets and transposes each matrix. With ``bfloat16``, each
    element of ``features`` holds two adjacent channels in bfloat16.
    """
    offset_count, height, width = weight.shape
    channels, column_count, step = features.shape[1], column_stop - column_start, 2 if bfloat16 else 1
    packed = allocate_scratch(min(channels, BLOCK_SIZE) * round_up_to_vectors(column_count))
    for row in range(row_start, row_stop):
        output[row, column_start : column_start + round_up_to_vectors(column_count)] = 0
    for offset in range(offset_count):
        pair_count = pair_starts[offset + 1] - pair_starts[offset]
        if pair_count == 0:
            continue
        source, target = pairs[0, pair_starts[offset] :], pairs[1, pair_starts[offset] :]
        for channel_start in range(0, channels, BLOCK_SIZE):
            depth = min(BLOCK_SIZE, channels - channel_start)
            if transposed:
                start = ((offset_count - 1 - offset) * height + column_start) * width + channel_start * step
                pack_transposed(weight, start, width, column_count, packed, depth, bfloat16)
            else:
                for packed_row in range(depth):
                    start = (offset * height + (channel_start + packed_row) * step) * width + column_start
                    for distance in range(_PREFETCH_DISTANCE, _PREFETCH_DISTANCE + step):
                        prefetch_range(weight, start + distance * width, column_count)
                    pack_row(weight, start, width if bfloat16 else 0, column_count, packed, packed_row, depth)
            a, c = (features, channel_start, source, channels, 1), (output, column_start, target, output.shape[1])
            _accumulate_product(a, packed, c, pair_count, depth, column_count, bfloat16)


@compile_kernel
def accumulate_weight_gradient(
    offset_start: int,
    offset_stop: int,
    pair_starts: ndarray,
    pairs: ndarray,
    features: ndarray,
    grad_output: ndarray,
    bfloat16: bool,
    grad_weight: ndarray,
    initialize: bool,
) -> None:
    """Add one tile's contribution to ``grad_weight[offset_start:offset_stop]``, which ``initialize`` zeroes first."""
    channels, column_count = features.shape[1], grad_output.shape[1]
    stride = round_up_to_vectors(channels) + (LINE if channels > PANEL else 0)  # padded against cache set conflicts
    gathered = allocate_scratch(GRADIENT_DEPTH * stride)
    packed = allocate_scratch(GRADIENT_DEPTH * round_up_to_vectors(column_count))
    rows, source, target = np.arange(channels, dtype=np.int32), pairs[0], pairs[1]
    for offset in range(offset_start, offset_stop):
        if initialize:
            grad_weight[offset] = 0
        pair = pair_starts[offset]
        while pair < pair_starts[offset + 1]:
            step = 2 if bfloat16 and pair + 1 < pair_starts[offset + 1] else 1  # an odd last pair stays float32
            depth = min(GRADIENT_DEPTH, (pair_starts[offset + 1] - pair) // step)
            for packed_row in range(depth):
                for later_pair in range(pair + _PREFETCH_DISTANCE, min(pair + _PREFETCH_DISTANCE + step, len(source))):
                    prefetch_range(features, source[later_pair] * channels, channels)
                    prefetch_range(grad_output, target[later_pair] * column_count, column_count)
                first, second = source[pair] * channels, source[pair + step - 1] * channels
                copy_row(features, first, second - first, channels, gathered, packed_row * stride)
                first, second = target[pair] * column_count, target[pair + step - 1] * column_count
                pack_row(grad_output, first, second - first, column_count, packed, packed_row, depth)
                pair += step
            a = gathered, 0, rows, 1, stride
            c = grad_weight, offset * channels * grad_weight.shape[2], rows, grad_weight.shape[2]
            _accumulate_product(a, packed, c, channels, depth, column_count, step == 2)
