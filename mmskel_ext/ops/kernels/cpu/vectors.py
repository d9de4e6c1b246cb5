"""The SIMD capabilities of the target CPU, and functions that emit its vector operations as LLVM IR."""

from typing import Any

from llvmlite import binding, ir
from numba import config
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features

_REQUESTED = config.CPU_FEATURES  # type: ignore[attr-defined]
_FEATURES = (get_host_cpu_features() if _REQUESTED is None else _REQUESTED).split(",")


def _detect_vector_unit() -> tuple[int, tuple[int, ...]]:
    if "+avx512f" in _FEATURES:
        return 16, (0, 8, 8, 8, 6)
    if binding.get_process_triple().startswith(("aarch64", "arm64")):
        return 4, (0, 8, 8, 8, 6)
    return 8 if "+avx" in _FEATURES else 4, (0, 8, 6)


# The floats in a vector, and how many rows of 0, 1, 2... vectors the registers can accumulate.
LANES, ROWS = _detect_vector_unit()
PANEL = LANES * (len(ROWS) - 1)
LINE = 16  # floats in a cache line, which every vector unit divides
# Whether one instruction multiplies and adds pairs: two bfloat16 numbers in the width of one float.
HAS_BFLOAT16 = LANES == 16 and "+avx512bf16" in _FEATURES and binding.llvm_version_info >= (16,)


class _Bfloat(ir.Type):
    def _to_string(self) -> str:
        return "bfloat"


_BFLOAT16_VECTOR = ir.VectorType(_Bfloat(), 2 * LANES)
VECTOR = ir.VectorType(ir.FloatType(), LANES)
INT32 = ir.IntType(32)
ZIP = [lane // 2 + lane % 2 * LANES for lane in range(2 * LANES)]  # the lanes of two vectors in turn


def offset_pointer(builder: Any, pointer: Any, offset: Any) -> Any:
    return builder.gep(pointer, [cgutils.intp_t(offset) if isinstance(offset, int) else offset])


def load_vector(builder: Any, pointer: Any, offset: Any = 0) -> Any:
    return builder.load(builder.bitcast(offset_pointer(builder, pointer, offset), VECTOR.as_pointer()), align=4)


def store_vector(builder: Any, value: Any, pointer: Any, offset: Any = 0) -> None:
    builder.store(value, builder.bitcast(offset_pointer(builder, pointer, offset), VECTOR.as_pointer()), align=4)


def shuffle_vectors(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(INT32, len(lanes)), lanes))


def splat_scalar(builder: Any, value: Any) -> Any:
    """Emit a vector with the scalar ``value`` in every lane."""
    vector = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, INT32(0))
    return shuffle_vectors(builder, vector, vector, [0] * LANES)


def load_broadcast(builder: Any, pointer: Any, offset: Any = 0) -> Any:
    return splat_scalar(builder, builder.load(offset_pointer(builder, pointer, offset)))


def transpose_vectors(builder: Any, rows: list[Any]) -> list[Any]:
    """Transpose ``LANES`` vectors, by interleaving the two halves of the rows log2(LANES) times."""
    half, zips = LANES // 2, (ZIP[:LANES], ZIP[LANES:])
    for _ in range(half.bit_length()):
        rows = [shuffle_vectors(builder, rows[row], rows[row + half], lanes) for row in range(half) for lanes in zips]
    return rows


def sum_lanes(builder: Any, value: Any) -> Any:
    while (half := value.type.count // 2) > 0:
        low, high = (shuffle_vectors(builder, value, value, list(range(start, start + half))) for start in (0, half))
        value = builder.fadd(low, high)
    return builder.extract_element(value, INT32(0))


def _call_intrinsic(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    function_type = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, f"llvm.{name}"), operands)


def emit_prefetch(builder: Any, pointer: Any, offset: Any = 0) -> None:
    _call_intrinsic(
        builder, "prefetch.p0", ir.VoidType(), offset_pointer(builder, pointer, offset), INT32(0), INT32(3), INT32(1)
    )


def round_to_bfloat16(builder: Any, first: Any, second: Any) -> Any:
    """Round two float32 vectors to bfloat16, and concatenate them into one vector."""
    if not HAS_BFLOAT16:
        return first  # never runs, but must compile
    return builder.bitcast(
        _call_intrinsic(builder, "x86.avx512bf16.cvtne2ps2bf16.512", _BFLOAT16_VECTOR, second, first), VECTOR
    )


def multiply_add(builder: Any, first: Any, second: Any, total: Any, bfloat16: int = 0) -> Any:
    if not bfloat16:
        return _call_intrinsic(builder, f"fmuladd.v{LANES}f32", VECTOR, first, second, total)
    factors = builder.bitcast(first, _BFLOAT16_VECTOR), builder.bitcast(second, _BFLOAT16_VECTOR)
    return _call_intrinsic(builder, "x86.avx512bf16.dpbf16ps.512", VECTOR, total, *factors)
