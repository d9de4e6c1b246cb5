"""LLVM IR emitters shared by the tile kernels."""

from collections.abc import Callable, Iterable
from typing import Any

from numba import types
from numba.core import cgutils

from mmskel_ext.ops.kernels.cpu.vectors import LANES, ROWS, VECTOR, multiply_add, offset_pointer

MANY_REGISTERS = len(ROWS) > 3  # 32, and not 16
ZERO = VECTOR(None)


def make_void_intrinsic(emit: Callable[..., None], *arguments: Any) -> tuple[Any, Any]:
    """Return the signature and code generator of an intrinsic whose body is ``emit(builder, *values)``."""
    argument_types = [
        types.intp if isinstance(argument_type, types.Integer) else argument_type for argument_type in arguments
    ]
    return types.none(*argument_types), lambda context, builder, signature, values: emit(builder, *values)


def load_element(builder: Any, pointer: Any, index: Any) -> Any:
    """Emit a load of ``pointer[index]``."""
    return builder.load(offset_pointer(builder, pointer, index))


def get_row_pointers(builder: Any, memory: Any, table: Any, row_indices: Iterable[Any]) -> list[Any]:
    """Emit pointers to the rows ``row_indices`` of a ``table`` of offsets into ``memory``."""
    return [offset_pointer(builder, memory, load_element(builder, table, index)) for index in row_indices]


def multiply_constant(builder: Any, value: Any, factor: int) -> Any:
    return builder.mul(value, cgutils.intp_t(factor))


def allocate_accumulators(builder: Any, rows: int, vectors: int) -> list[list[Any]]:
    """Emit a tile of ``rows`` x ``vectors`` zeroed accumulators, which LLVM keeps in registers."""
    return [[cgutils.alloca_once_value(builder, ZERO) for _ in range(vectors)] for _ in range(rows)]


def add_products(builder: Any, sums: list[list[Any]], left: Iterable[Any], right: list[Any]) -> None:
    """``sums[i][j] += left[i] * right[j]``."""
    for row, left_value in zip(sums, left, strict=True):
        for total, right_value in zip(row, right, strict=True):
            builder.store(multiply_add(builder, left_value, right_value, builder.load(total)), total)


def emit_switch(builder: Any, selector: Any, values: Iterable[int]) -> Iterable[int]:
    """Emit a ``switch``: the body of a loop over the result becomes the case for each value."""
    done = builder.append_basic_block()
    switch = builder.switch(selector, done)
    for value in values:
        switch.add_case(cgutils.intp_t(int(value)), case := builder.append_basic_block())
        builder.position_at_end(case)
        yield value
        builder.branch(done)
    builder.position_at_end(done)


def get_relu_floor(builder: Any, relu: Any) -> Any:
    """Emit the activation's lower bound: zero if ``relu`` is set, and otherwise minus infinity."""
    return builder.select(relu, ZERO, VECTOR([float("-inf")] * LANES))


def is_new_maximum(builder: Any, value: Any, best: Any) -> Any:
    """Emit the comparison of PyTorch's max pooling: ``value`` replaces ``best`` if it is greater or NaN."""
    return builder.or_(builder.fcmp_ordered(">", value, best), builder.fcmp_unordered("uno", value, value))
