"""Vector operations that the Numba kernels can call."""

from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from mmskel_ext.ops.kernels.cpu.jit import intrinsic
from mmskel_ext.ops.kernels.cpu.vectors import (
    HAS_BFLOAT16,
    LANES,
    LINE,
    ROWS,
    VECTOR,
    ZIP,
    emit_prefetch,
    load_broadcast,
    load_vector,
    multiply_add,
    offset_pointer,
    round_to_bfloat16,
    shuffle_vectors,
    store_vector,
    transpose_vectors,
)


@intrinsic
def get_pointer(_: Any, array: Any, offset: Any) -> Any:
    """A pointer to a contiguous array's flat element. It does not keep the array alive."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return offset_pointer(builder, context.make_array(array)(context, builder, args[0]).data, args[1])

    return types.CPointer(array.dtype)(array, types.intp), emit


@intrinsic
def prefetch(_: Any, pointer: Any) -> Any:
    """Start loading a cache line."""
    return types.none(pointer), lambda context, builder, signature, args: emit_prefetch(builder, args[0])


@intrinsic
def copy_vector(_: Any, source: Any, target: Any) -> Any:
    """Copy ``LANES`` floats."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        store_vector(builder, load_vector(builder, args[0]), args[1])

    return types.none(source, target), emit


@intrinsic
def pack_bfloat16_pairs(_: Any, first: Any, second: Any, target: Any) -> Any:
    """Write ``LANES`` bfloat16 pairs, each from one float of ``first`` and one of ``second``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        joined = round_to_bfloat16(builder, load_vector(builder, args[0]), load_vector(builder, args[1]))
        joined = builder.bitcast(joined, ir.VectorType(ir.IntType(16), 2 * LANES))
        store_vector(builder, builder.bitcast(shuffle_vectors(builder, joined, joined, ZIP), VECTOR), args[2])

    return types.none(first, second, target), emit


@intrinsic
def transpose_square(_: Any, source: Any, source_stride: Any, target: Any, target_stride: Any, bfloat16: Any) -> Any:
    """Transpose ``LANES`` x ``LANES`` floats.

    With ``bfloat16``, a constant, the source's rows are twice as long and neighbours in them become pairs.
    """
    if not isinstance(bfloat16, types.BooleanLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        starts = [offset_pointer(builder, args[0], builder.mul(args[1], cgutils.intp_t(row))) for row in range(LANES)]
        rows = [load_vector(builder, start) for start in starts]
        if bfloat16.literal_value:
            rows = [
                round_to_bfloat16(builder, load_vector(builder, start), load_vector(builder, start, LANES))
                for start in starts
            ]
        for row, value in enumerate(transpose_vectors(builder, rows)):
            store_vector(builder, value, args[2], builder.mul(args[3], cgutils.intp_t(row)))

    return types.none(source, types.intp, target, types.intp, bfloat16), emit


@intrinsic
def multiply_tile(
    _: Any,
    a: Any,
    a_rows: Any,
    a_stride: Any,
    a_step: Any,
    b: Any,
    c: Any,
    c_rows: Any,
    c_stride: Any,
    depth: Any,
    rows: Any,
    vectors: Any,
    bfloat16: Any,
) -> Any:
    """Gather, multiply and scatter one tile, whose sums stay in registers.

    ``c[c_rows[r] * c_stride + j] += a[a_rows[r] * a_stride + d * a_step] * b[d * width + j]`` for r below ``rows``
    (at most ``ROWS[vectors]``), d below ``depth`` (at least 1) and j below ``width = vectors * LANES``.
    With ``bfloat16``, a and b hold bfloat16 pairs, and each product is their dot product.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        done = builder.append_basic_block()
        code = builder.or_(builder.shl(args[-3], cgutils.intp_t(4)), builder.shl(args[-2], cgutils.intp_t(1)))
        switch = builder.switch(builder.or_(code, args[-1]), done)
        for width, max_height in enumerate(ROWS):
            for height, is_bfloat16 in product(range(1, max_height + 1), range(1 + HAS_BFLOAT16)):
                case = builder.append_basic_block()
                switch.add_case(cgutils.intp_t(height << 4 | width << 1 | is_bfloat16), case)
                builder.position_at_end(case)
                _emit_tile(builder, args[:-3], height, width, is_bfloat16)
                builder.branch(done)
        builder.position_at_end(done)

    size = types.intp
    return types.none(a, a_rows, size, size, b, c, c_rows, size, size, size, size, size), emit


def _emit_tile(builder: Any, args: Any, rows: int, vectors: int, bfloat16: int) -> None:
    a, a_rows, a_stride, a_step, b, c, c_rows, c_stride, depth = args

    def get_row_pointers(base: Any, row_indices: Any, stride: Any) -> list[Any]:
        loaded = (
            builder.sext(builder.load(offset_pointer(builder, row_indices, row)), cgutils.intp_t) for row in range(rows)
        )
        return [offset_pointer(builder, base, builder.mul(index, stride)) for index in loaded]

    columns = range(0, vectors * LANES, LANES)
    sums = [[cgutils.alloca_once_value(builder, VECTOR(None)) for _ in columns] for _ in range(rows)]
    sources = get_row_pointers(a, a_rows, a_stride)
    for target in get_row_pointers(c, c_rows, c_stride):
        for column in range(0, vectors * LANES, LINE):
            emit_prefetch(builder, target, column)
    with cgutils.for_range(builder, depth) as loop:
        line = offset_pointer(builder, b, builder.mul(loop.index, cgutils.intp_t(vectors * LANES)))
        factors = [load_vector(builder, line, column) for column in columns]
        for source, row in zip(sources, sums, strict=True):
            value = load_broadcast(builder, source, builder.mul(loop.index, a_step))
            for factor, total in zip(factors, row, strict=True):
                builder.store(multiply_add(builder, value, factor, builder.load(total), bfloat16), total)
    for target, row in zip(get_row_pointers(c, c_rows, c_stride), sums, strict=True):
        for column, total in zip(columns, row, strict=True):
            store_vector(
                builder, builder.fadd(load_vector(builder, target, column), builder.load(total)), target, column
            )
