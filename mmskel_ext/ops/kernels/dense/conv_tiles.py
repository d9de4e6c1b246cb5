"""The innermost loops of ``pooled_conv.py``, as LLVM code whose sums stay in vector registers."""

from itertools import chain, product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from mmskel_ext.ops.kernels.cpu.jit import intrinsic
from mmskel_ext.ops.kernels.cpu.vectors import (
    INT32,
    LANES,
    load_broadcast,
    load_vector,
    offset_pointer,
    splat_scalar,
    store_vector,
)
from mmskel_ext.ops.kernels.dense.emit import (
    MANY_REGISTERS,
    ZERO,
    add_products,
    allocate_accumulators,
    get_relu_floor,
    get_row_pointers,
    is_new_maximum,
    make_void_intrinsic,
    multiply_constant,
)

WINDOWS = 2 if MANY_REGISTERS else 1  # pooling windows of ``convolve_windows``
FILTERS = 2 * LANES  # its output channels
STRIP = min(96, 12 * LANES)  # columns of ``add_rows``; they divide three pixels of 32 channels
NO_CORNER = 4
_INTEGERS = ir.VectorType(INT32, LANES)


def _make_integer_vector(value: int) -> Any:
    return _INTEGERS([value] * LANES)


def _hash_counters(builder: Any, first: Any, seed: Any) -> Any:
    """Emit a random 32-bit number for each of ``LANES`` counters from ``first`` on, by MurmurHash3's finalizer."""
    lanes = builder.add(splat_scalar(builder, builder.trunc(first, INT32)), _INTEGERS(list(range(LANES))))
    bits = builder.add(
        builder.mul(lanes, _make_integer_vector(0x9E3779B1)), splat_scalar(builder, builder.trunc(seed, INT32))
    )
    for distance, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        bits = builder.mul(
            builder.xor(bits, builder.lshr(bits, _make_integer_vector(distance))), _make_integer_vector(factor)
        )
    return bits


@intrinsic
def convolve_windows(_: Any, x: Any, channels: Any, pitch: Any, filters: Any, pixels: Any) -> Any:
    """Compute a 3x3 convolution at the 2x2 pixels of ``WINDOWS`` adjacent pooling windows.

    ``x`` is the first pixel's patch, in a channels-last map with ``pitch`` floats a row. ``filters`` is
    (9 * channels, FILTERS), and the result ``pixels`` is (WINDOWS, 2, 2, FILTERS).
    """

    def emit(builder: Any, x: Any, channels: Any, pitch: Any, filters: Any, pixels: Any) -> None:
        sums, vectors = allocate_accumulators(builder, 4 * WINDOWS, FILTERS // LANES), range(0, FILTERS, LANES)
        patches = [
            offset_pointer(
                builder,
                x,
                builder.add(
                    multiply_constant(builder, pitch, down), multiply_constant(builder, channels, 2 * window + across)
                ),
            )
            for window, down, across in product(range(WINDOWS), range(2), range(2))
        ]
        span = multiply_constant(builder, channels, 3)
        with cgutils.for_range(builder, cgutils.intp_t(3)) as row, cgutils.for_range(builder, span) as column:
            tap = multiply_constant(builder, builder.add(builder.mul(row.index, span), column.index), FILTERS)
            line = [load_vector(builder, offset_pointer(builder, filters, tap), vector) for vector in vectors]
            step = builder.add(builder.mul(row.index, pitch), column.index)
            add_products(builder, sums, (load_broadcast(builder, patch, step) for patch in patches), line)
        for index, total in enumerate(chain(*sums)):
            store_vector(builder, builder.load(total), pixels, index * LANES)

    return make_void_intrinsic(emit, x, channels, pitch, filters, pixels)


@intrinsic
def pool_window(
    _: Any,
    pixels: Any,
    bias: Any,
    relu: Any,
    seed: Any,
    drop_threshold: Any,
    scale: Any,
    out: Any,
    corners: Any,
    offset: Any,
) -> Any:
    """Max-pool four ``pixels``, then apply the bias, ReLU and dropout, for one vector of channels.

    ``drop_threshold`` is the probability times 2**32. ``corners`` gets the argmax pixel, or ``NO_CORNER`` for a zero.
    """

    def emit(builder: Any, *values: Any) -> None:
        pixels, bias, relu, seed, drop_threshold, scale, out, corners, offset = values
        maximum, argmax = load_vector(builder, pixels), _make_integer_vector(0)
        for corner in range(1, 4):
            value = load_vector(builder, pixels, corner * FILTERS)
            is_greater = is_new_maximum(builder, value, maximum)
            maximum, argmax = (
                builder.select(is_greater, value, maximum),
                builder.select(is_greater, _make_integer_vector(corner), argmax),
            )
        maximum = builder.fadd(maximum, load_vector(builder, bias))
        kept = builder.icmp_unsigned(
            ">=", _hash_counters(builder, offset, seed), splat_scalar(builder, builder.trunc(drop_threshold, INT32))
        )
        kept = builder.and_(kept, builder.fcmp_unordered(">", maximum, get_relu_floor(builder, relu)))
        store_vector(
            builder, builder.select(kept, builder.fmul(maximum, splat_scalar(builder, scale)), ZERO), out, offset
        )
        argmax = builder.trunc(
            builder.select(kept, argmax, _make_integer_vector(NO_CORNER)), ir.VectorType(ir.IntType(8), LANES)
        )
        builder.store(
            argmax, builder.bitcast(offset_pointer(builder, corners, offset), argmax.type.as_pointer()), align=1
        )

    return make_void_intrinsic(emit, pixels, bias, relu, seed, drop_threshold, types.float32, out, corners, offset)


@intrinsic
def add_rows(_: Any, target: Any, memory: Any, sources: Any, factors: Any, count: Any) -> Any:
    """``target[j] += sum(factors[i] * source[i][j] for i in range(count))``, for ``STRIP`` columns."""

    def emit(builder: Any, target: Any, memory: Any, sources: Any, factors: Any, count: Any) -> None:
        sums, vectors = allocate_accumulators(builder, 1, STRIP // LANES), range(0, STRIP, LANES)
        with cgutils.for_range(builder, count) as loop:
            (source,) = get_row_pointers(builder, memory, sources, [loop.index])
            line = [load_vector(builder, source, vector) for vector in vectors]
            add_products(builder, sums, [load_broadcast(builder, factors, loop.index)], line)
        for vector, total in zip(vectors, sums[0], strict=True):
            store_vector(
                builder, builder.fadd(load_vector(builder, target, vector), builder.load(total)), target, vector
            )

    return make_void_intrinsic(emit, target, memory, sources, factors, count)
