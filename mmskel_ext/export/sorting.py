# mypy: ignore-errors
"""Sorting in ONNX, whose only sort is ``TopK``. TensorRT limits its K to below 3,840, and a clip has more joints.

A row is split into a power of two of blocks. They pass through the periodic balanced sorting network (Dowd et al.,
1989), in which a comparator is one ``TopK`` over two blocks. A row of up to two blocks takes a single step.
"""

from onnx import TensorProto
from onnxscript import BOOL, FLOAT, INT64, graph, script
from onnxscript import opset18 as op

MAX_BLOCK_SIZE = 1536
_GROUP_SIZES = [1 << level for level in range(1, 24)]


@script()
def _sort_blocks(blocks: FLOAT, level_count: INT64) -> FLOAT:
    """Sort each row of ``blocks`` (rows, 2 ** level_count, block size) across its blocks."""
    block_count, block_size = op.Gather(op.Shape(blocks), 1), op.Shape(blocks, start=2)
    indices, group_sizes = op.Range(0, block_count, 1), op.Constant(value_ints=_GROUP_SIZES)

    @graph()
    def compare_blocks(step: INT64, condition: BOOL, values: FLOAT[...]):
        group_size = op.Gather(group_sizes, level_count - 1 - op.Mod(step, level_count))
        partners = indices + group_size - 1 - 2 * op.Mod(indices, group_size)  # the mirror image within the group
        pairs = op.Concat(values, op.Gather(values, partners, axis=1), axis=2)
        merged, _ = op.TopK(pairs, 2 * block_size, axis=2, largest=0)
        halves = op.Reshape(merged, op.Concat(op.Constant(value_ints=[0, -1]), block_size, axis=0))
        half_indices = 2 * indices + op.Cast(indices > partners, to=TensorProto.INT64)
        return op.Identity(condition), op.Gather(halves, half_indices, axis=1)

    return op.Loop(level_count * level_count, True, blocks, body=compare_blocks)


def sort_last_axis(values):
    """Sort the float32 ``values`` along their last axis, in ascending order. They must be non-empty and not NaN."""
    length = op.Shape(values, start=-1)
    is_too_short = op.Constant(value_ints=[size * MAX_BLOCK_SIZE for size in _GROUP_SIZES]) < length
    level_count = op.ReduceSum(op.Cast(is_too_short, to=TensorProto.INT64), keepdims=0) + 1
    block_count = op.Gather(op.Constant(value_ints=_GROUP_SIZES), op.Unsqueeze(level_count - 1, [0]))
    block_size = (length + block_count - 1) / block_count
    rows = op.Flatten(values, axis=len(values.shape) - 1)
    padded = op.Pad(rows, op.Pad(block_count * block_size - length, [3, 0]), float("inf"))
    blocks = op.Reshape(padded, op.Concat(op.Shape(rows, end=1), block_count, block_size, axis=0))
    blocks = _sort_blocks(blocks, level_count)
    return op.Reshape(op.Slice(op.Flatten(blocks), [0], length, [1]), op.Shape(values))
