"""The innermost loops of ``interpreter.py``, as LLVM code whose sums stay in vector registers.

Arguments are pointers, and a table is a pointer to offsets into ``memory``, one for each row of a matrix.
"""

from enum import IntEnum
from functools import partial
from itertools import product
from typing import Any

from numba.core import cgutils

from mmskel_ext.ops.kernels.cpu.jit import intrinsic
from mmskel_ext.ops.kernels.cpu.vectors import (
    LANES,
    PANEL,
    ROWS,
    VECTOR,
    load_broadcast,
    load_vector,
    multiply_add,
    offset_pointer,
    store_vector,
    sum_lanes,
    transpose_vectors,
)
from mmskel_ext.ops.kernels.dense.emit import (
    MANY_REGISTERS,
    ZERO,
    add_products,
    allocate_accumulators,
    emit_switch,
    get_relu_floor,
    get_row_pointers,
    is_new_maximum,
    load_element,
    make_void_intrinsic,
    multiply_constant,
)

HEIGHT = ROWS[-1]  # maximum rows of ``multiply_rows``
SIDE = 5 if MANY_REGISTERS else 3  # maximum rows and columns of ``dot_rows``


class Formula(IntEnum):
    """The elementwise function that ``map_row`` applies to its operands x, y and z."""

    SUM = 0  # x + y
    DIFFERENCE = 1  # x - y
    MAXIMUM = 2  # of x and y
    WHERE_GREATER = 3  # x where y > z, else 0
    SIGMOID_GRADIENT = 4  # x * y * (1 - y)
    AFFINE = 5  # x * y[0] + z[0]


@intrinsic
def multiply_rows(
    _: Any,
    memory: Any,
    targets: Any,
    weights: Any,
    steps: Any,
    sources: Any,
    rows: Any,
    depth: Any,
    column: Any,
    wide: Any,
    add: Any,
    relu: Any,
) -> Any:
    """``target[r][j] = sum(memory[weights[r] + steps[d]] * source[d][j] for d in range(depth))``.

    It covers up to ``HEIGHT`` rows, and from ``column`` on, ``PANEL`` columns if ``wide`` or else one vector.
    """

    def emit(builder: Any, *values: Any) -> None:
        memory, targets, weights, steps, sources, rows, depth, column, wide, add, relu = values
        columns = offset_pointer(builder, memory, column)
        floor = get_relu_floor(builder, relu)
        shape = builder.add(multiply_constant(builder, rows, 2), builder.zext(wide, cgutils.intp_t))
        for case in emit_switch(builder, shape, range(2, 2 * HEIGHT + 2)):
            height, vectors = case // 2, PANEL // LANES if case % 2 else 1
            sums, factors = (
                allocate_accumulators(builder, height, vectors),
                get_row_pointers(builder, memory, weights, range(height)),
            )
            cells = list(product(range(height), range(vectors)))
            with builder.if_then(add):
                starts = get_row_pointers(builder, columns, targets, range(height))
                for row, vector in cells:
                    builder.store(load_vector(builder, starts[row], vector * LANES), sums[row][vector])
            with cgutils.for_range(builder, depth) as loop:
                step, (source,) = (
                    load_element(builder, steps, loop.index),
                    get_row_pointers(builder, columns, sources, [loop.index]),
                )
                line = [load_vector(builder, source, vector * LANES) for vector in range(vectors)]
                add_products(builder, sums, (load_broadcast(builder, factor, step) for factor in factors), line)
            starts = get_row_pointers(builder, columns, targets, range(height))
            for row, vector in cells:
                total = builder.load(sums[row][vector])
                total = builder.select(builder.fcmp_ordered(">", floor, total), floor, total)
                store_vector(builder, total, starts[row], vector * LANES)

    return make_void_intrinsic(emit, memory, targets, weights, steps, sources, rows, depth, column, wide, add, relu)


@intrinsic
def dot_rows(
    _: Any, memory: Any, targets: Any, weights: Any, steps: Any, sources: Any, rows: Any, depth: Any, columns: Any
) -> Any:
    """``memory[weights[r] + steps[d]] += dot(target[r], source[d])``, for up to ``SIDE`` rows and as much depth."""

    def emit(builder: Any, *values: Any) -> None:
        memory, targets, weights, steps, sources, rows, depth, columns = values
        exists = [builder.icmp_signed("<", cgutils.intp_t(d), depth) for d in range(SIDE)]
        row_indices = [builder.select(exists[d], cgutils.intp_t(d), cgutils.intp_t(0)) for d in range(SIDE)]
        right = get_row_pointers(builder, memory, sources, row_indices)
        for height in emit_switch(builder, rows, range(1, SIDE + 1)):
            sums, left = (
                allocate_accumulators(builder, height, SIDE),
                get_row_pointers(builder, memory, targets, range(height)),
            )
            with cgutils.for_range_slice(builder, cgutils.intp_t(0), columns, cgutils.intp_t(LANES)) as (column, _):
                line = [load_vector(builder, source, column) for source in right]
                add_products(builder, sums, (load_vector(builder, target, column) for target in left), line)
            for d in range(SIDE):
                with builder.if_then(exists[d], likely=True):
                    at_depth = offset_pointer(builder, memory, load_element(builder, steps, d))
                    cells = get_row_pointers(builder, at_depth, weights, range(height))
                    for cell, row in zip(cells, sums, strict=True):
                        total = sum_lanes(builder, builder.load(row[d]))
                        builder.store(builder.fadd(builder.load(cell), total), cell)

    return make_void_intrinsic(emit, memory, targets, weights, steps, sources, rows, depth, columns)


@intrinsic
def map_row(_: Any, formula: Any, target: Any, x: Any, y: Any, z: Any, columns: Any) -> Any:
    """Apply a ``Formula`` to whole vectors of a row."""

    def emit(builder: Any, formula: Any, target: Any, *operands: Any) -> None:
        *pointers, columns = operands
        for case in emit_switch(builder, formula, Formula):
            scale, offset = (load_broadcast(builder, pointer) for pointer in pointers[1:])
            with cgutils.for_range_slice(builder, cgutils.intp_t(0), columns, cgutils.intp_t(LANES)) as (column, _):
                x, y, z = (load_vector(builder, pointer, column) for pointer in pointers)
                match case:
                    case Formula.SUM:
                        value = builder.fadd(x, y)
                    case Formula.DIFFERENCE:
                        value = builder.fsub(x, y)
                    case Formula.MAXIMUM:
                        value = builder.select(is_new_maximum(builder, y, x), y, x)
                    case Formula.WHERE_GREATER:
                        value = builder.select(builder.fcmp_ordered(">", y, z), x, ZERO)
                    case Formula.SIGMOID_GRADIENT:
                        value = builder.fmul(builder.fmul(x, y), builder.fsub(VECTOR([1.0] * LANES), y))
                    case Formula.AFFINE:
                        value = multiply_add(builder, x, scale, offset)
                store_vector(builder, value, target, column)

    return make_void_intrinsic(emit, formula, target, x, y, z, columns)


@intrinsic
def transpose_rows(_: Any, memory: Any, targets: Any, target_column: Any, sources: Any, source_column: Any) -> Any:
    """Transpose ``LANES`` x ``LANES`` floats."""

    def emit(builder: Any, memory: Any, targets: Any, target_column: Any, sources: Any, source_column: Any) -> None:
        square = [
            load_vector(builder, row, source_column) for row in get_row_pointers(builder, memory, sources, range(LANES))
        ]
        rows = get_row_pointers(builder, memory, targets, range(LANES))
        for row, value in zip(rows, transpose_vectors(builder, square), strict=True):
            store_vector(builder, value, row, target_column)

    return make_void_intrinsic(emit, memory, targets, target_column, sources, source_column)


@intrinsic
def copy_floats(_: Any, target: Any, source: Any, count: Any) -> Any:
    return make_void_intrinsic(partial(cgutils.raw_memcpy, itemsize=4), target, source, count)
