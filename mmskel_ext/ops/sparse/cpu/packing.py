"""Matrix packing for ``multiply_tile``. Positions are flat indices into contiguous arrays.

The right operand is packed into panels: up to ``PANEL`` columns from column j on are stored in row-major order at
``j * depth``, zero-padded to a multiple of the vector length. For bfloat16, two rows are interleaved into one row of
pairs, and both dimensions, counted in pairs, must be multiples of the vector length.
"""

import numpy as np
from numpy import ndarray

from mmskel_ext.ops.kernels.cpu.jit import compile_inline, compile_kernel
from mmskel_ext.ops.kernels.cpu.simd import copy_vector, get_pointer, pack_bfloat16_pairs, prefetch, transpose_square
from mmskel_ext.ops.kernels.cpu.vectors import LANES, LINE, PANEL


@compile_inline
def round_up_to_vectors(count: int) -> int:
    """Round ``count`` up to a multiple of the vector length."""
    return (count + LANES - 1) // LANES * LANES


@compile_kernel
def allocate_scratch(size: int) -> ndarray:
    """Allocate at least ``size`` floats, aligned to a cache line."""
    memory = np.empty(size + LINE, np.float32)
    return memory[-np.intp(memory.ctypes.data) // 4 % LINE :]


@compile_inline
def prefetch_range(source: ndarray, start: int, count: int) -> None:
    """Prefetch ``count`` floats from ``start`` on. The range may extend past the end of ``source``."""
    for index in range(0, count, LINE):
        prefetch(get_pointer(source, start + index))


@compile_inline
def copy_row(source: ndarray, start: int, pair_distance: int, count: int, target: ndarray, target_start: int) -> None:
    """Copy a row. If ``pair_distance`` is not zero, interleave it in bfloat16 with the row that many floats later."""
    if pair_distance:
        for index in range(0, count, LANES):
            first, second = get_pointer(source, start + index), get_pointer(source, start + pair_distance + index)
            pack_bfloat16_pairs(first, second, get_pointer(target, target_start + index))
        return
    vectorized_count = count // LANES * LANES
    for index in range(0, vectorized_count, LANES):
        copy_vector(get_pointer(source, start + index), get_pointer(target, target_start + index))
    for index in range(vectorized_count, round_up_to_vectors(count)):
        target[target_start + index] = get_pointer(source, start + index)[0] if index < count else 0


@compile_inline
def pack_row(
    source: ndarray, start: int, pair_distance: int, column_count: int, packed: ndarray, row: int, depth: int
) -> None:
    """Write row ``row`` of every panel of ``packed``, as ``copy_row`` does."""
    for column in range(0, column_count, PANEL):
        count = min(PANEL, column_count - column)
        copy_row(
            source, start + column, pair_distance, count, packed, column * depth + row * round_up_to_vectors(count)
        )


@compile_inline
def pack_transposed(
    source: ndarray, start: int, stride: int, column_count: int, packed: ndarray, depth: int, bfloat16: bool
) -> None:
    """Pack the matrix whose column j is stored at ``start + j * stride``."""
    for column in range(0, column_count, LANES):
        panel_start = column // PANEL * PANEL
        width = round_up_to_vectors(min(PANEL, column_count - panel_start))
        target_start = panel_start * depth + column - panel_start
        vectorized_depth = depth // LANES * LANES if column + LANES <= column_count else 0
        for row in range(0, vectorized_depth, LANES):
            target = get_pointer(packed, target_start + row * width)
            if bfloat16:
                transpose_square(get_pointer(source, start + column * stride + 2 * row), stride, target, width, True)
            else:
                transpose_square(get_pointer(source, start + column * stride + row), stride, target, width, False)
        for row in range(vectorized_depth, depth):
            for lane in range(LANES):
                is_valid = column + lane < column_count
                value = get_pointer(source, start + (column + lane) * stride + row)[0] if is_valid else 0
                packed[target_start + row * width + lane] = value
