# mypy: ignore-errors
"""The ONNX translation of each custom operator of ``level.py``. mypy cannot check onnxscript's untyped values.

ONNX has no binary search and no portable sort, so a two-level lookup table gives each cell a slot. The first level has
one entry per clip, z, y and x (a column along t), which holds that column's start in the second. The second has one
slot per time index. Negative cells need no bias, because negative indices wrap around. Rows are 1-based, and 0 marks an
empty cell.
"""

from itertools import product
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto
from onnxscript import ir
from onnxscript import opset18 as op

from mmskel_ext.ops.sparse.keys import AXIS_BITS, BIAS, MAX_CLIPS, get_axis_offsets

INT32, INT64 = TensorProto.INT32, TensorProto.INT64
_CHILD_COUNT = 16  # the cells that pooling merges


class _CellTable(NamedTuple):
    """The slots of R cells.

    Attributes:
        strides: (4,) the factors of clip, z, y and x in a column index.
        columns: (R,) each cell's column index.
        column_starts: The first slot of every column. Empty columns share the start 0.
        slots: (R,) each cell's slot.
        slot_count: (1,) the number of slots.
        rows: (R,) the numbers from 1 to R.
    """

    strides: Any
    columns: Any
    column_starts: Any
    slots: Any
    slot_count: Any
    rows: Any


def _create_constant(values, dtype=np.int32):
    return op.Constant(value=ir.tensor(np.array(values, dtype)))


def _create_filled(size, value, dtype=np.int32):
    return op.ConstantOfShape(size, value=ir.tensor(np.array([value], dtype)))


def _flatten(values):
    return op.Reshape(values, [-1])


def _gather_elements(table, indices):
    """Return ``table[indices]``. For scalars, ``GatherElements`` is several times faster than ``Gather``."""
    return op.Reshape(op.GatherElements(table, _flatten(indices)), op.Shape(indices), allowzero=1)


def _split(values, part_count, sizes=None):
    """Split the first axis of ``values`` into ``part_count`` parts, which are equal unless ``sizes`` is given."""
    if part_count == 1:
        return [values]
    parts = op.Split(values, sizes, num_outputs=part_count)
    if sizes is not None:  # the exporter needs this attribute, which ONNX forbids together with sizes
        del parts[0].producer().attributes["num_outputs"]
    return parts


def _unpack_keys(keys):
    """Unpack ``keys`` (R,) into (5, R): clip, z, y, x and t."""
    field_strides = _create_constant([[1 << AXIS_BITS * field] for field in (4, 2, 1, 0, 3)], np.int64)
    fields = op.Mod(keys / field_strides, _create_constant([[MAX_CLIPS + 1]] + 4 * [[1 << AXIS_BITS]], np.int64))
    return op.Cast(fields, to=INT32) - _create_constant([[0]] + 4 * [[BIAS]])


def _number_groups(last_rows, rows):
    """Return each row's 1-based group number (R,) and the mask (R,) of the last rows, from its group's last row."""
    is_last = op.Equal(last_rows, rows)
    return op.GatherElements(op.CumSum(op.Cast(is_last, to=INT32), 0), last_rows - _create_constant(1)), is_last


def _build_cell_table(cells, kernel_size=(1, 1, 1, 1)):
    """Give slots to ``cells`` (5, R), with a margin so that no neighbor in ``kernel_size`` wraps to another cell."""
    with_origin = op.Pad(cells, [0, 1, 0, 0])
    extents = op.ReduceMax(with_origin, [1], keepdims=0) - op.ReduceMin(with_origin, [1], keepdims=0)
    sizes = extents + _create_constant([1, *kernel_size[1:], kernel_size[0]])
    space_sizes, duration = op.Slice(sizes, [0], [4]), op.Slice(sizes, [4], [5])
    is_later_axis = _create_constant(np.triu(np.ones((4, 4)), 1), bool)
    strides = op.ReduceProd(op.Where(is_later_axis, space_sizes, _create_constant(1)), [1], keepdims=0)
    columns = op.MatMul(strides, op.Slice(cells, [0], [4]))

    rows = op.Range(_create_constant(1), op.Cast(op.Size(columns) + 1, to=INT32), _create_constant(1))
    empty_columns = _create_filled(op.Cast(op.ReduceProd(space_sizes), to=INT64), 0)
    last_rows = op.GatherElements(op.ScatterElements(empty_columns, columns, rows, reduction="max"), columns)
    starts = _number_groups(last_rows, rows)[0] * duration
    slot_count = op.Cast(op.ReduceMax(op.Pad(starts, [0, 1])) + duration, to=INT64)
    column_starts = op.ScatterElements(empty_columns, columns, starts, reduction="max")
    return _CellTable(strides, columns, column_starts, starts + op.Gather(cells, 4), slot_count, rows)


def _reduce_by_slot(table, values, reduction, initial_value):
    """Return for each cell of ``table`` the ``reduction`` (R,) of the ``values`` (R,) that share its slot."""
    reduced = op.ScatterElements(
        _create_filled(table.slot_count, initial_value), table.slots, values, reduction=reduction
    )
    return op.GatherElements(reduced, table.slots)


def mark_first_per_cell(cells, ranks):
    table = _build_cell_table(cells)
    unique_ranks = ranks * op.Cast(op.Size(ranks), to=INT32) + table.rows
    return op.Equal(_reduce_by_slot(table, unique_ranks, "min", np.iinfo(np.int32).max), unique_ranks)


def find_neighbors(keys, kernel_size, as_runs):
    time_offsets, *space_offsets = map(get_axis_offsets, kernel_size)
    cells = _unpack_keys(keys)
    table = _build_cell_table(cells, kernel_size)
    row_in_slot = op.ScatterElements(_create_filled(table.slot_count, 0), table.slots, table.rows)
    run_offsets = _create_constant([[offset] for offset in time_offsets])
    run_centers = _flatten(table.slots - run_offsets)
    has_run = op.ScatterElements(
        _create_filled(table.slot_count, False, bool), run_centers, _create_filled(op.Shape(run_centers), True, bool)
    )

    offsets = list(product([0], *space_offsets))
    columns = op.Unsqueeze(op.MatMul(_create_constant(offsets), table.strides), [1]) + table.columns
    slots = _flatten(_gather_elements(table.column_starts, columns) + op.Gather(cells, 4))
    run_indices = _flatten(op.NonZero(op.GatherElements(has_run, slots)))
    sources = _gather_elements(row_in_slot, op.GatherElements(slots, run_indices) + run_offsets)
    offset_indices, targets = _divide_with_remainder(run_indices, op.Size(keys))
    if as_runs:
        sources, offset_count = op.Transpose(sources), len(offsets)
    else:
        pair_indices = _flatten(op.NonZero(_flatten(sources)))
        time_indices, runs = _divide_with_remainder(pair_indices, op.Size(run_indices))
        sources, targets = op.GatherElements(_flatten(sources), pair_indices), op.GatherElements(targets, runs)
        offset_indices = time_indices * len(offsets) + op.GatherElements(offset_indices, runs)
        offset_count = len(time_offsets) * len(offsets)
    zeros, ones = _create_constant([0] * offset_count, np.int64), _create_filled(op.Shape(targets), 1, np.int64)
    return sources, op.Unsqueeze(targets, [1]), op.ScatterElements(zeros, offset_indices, ones, reduction="add")


def _divide_with_remainder(indices, size):
    quotients = indices / op.Max(size, 1)
    return quotients, indices - quotients * size


def convolve(features, weight, sources, targets, counts):
    """Each offset has its own nodes: in a loop, onnxruntime would pack the weight matrix again at every step."""
    offset_count, rows = counts.shape[0], op.Pad(features, [1, 0, 0, 0])
    output = op.ConstantOfShape(op.Concat(op.Shape(features, end=1), op.Shape(weight, start=1), axis=0))
    for matrix, offset_sources, offset_targets in zip(
        _split(weight, offset_count),
        _split(sources, offset_count, counts),
        _split(targets, offset_count, counts),
        strict=True,
    ):
        gathered = op.Gather(rows, offset_sources)
        products = op.MatMul(op.Flatten(gathered) if len(sources.shape) == 2 else gathered, matrix)
        # Targets are unique within an offset. They must be, because onnxruntime's parallel ScatterND races on a row.
        output = op.ScatterND(output, offset_targets, products, reduction="add")
    return output


def pool(keys, parent_keys, features):
    """An absent child of a parent is replaced by the parent's last child. A gather is faster than a scatter-max."""
    cells, divisors = _unpack_keys(keys), _create_constant([[1], [2], [2], [2], [2]])
    remainders = op.Mod(cells, divisors)
    table = _build_cell_table((cells - remainders) / divisors)
    parent_numbers, is_last = _number_groups(_reduce_by_slot(table, table.rows, "max", 0), table.rows)
    last_children = op.Cast(op.NonZero(is_last), to=INT32)
    parent_count, one = op.Cast(op.Size(last_children), to=INT32), _create_constant(1)
    child_slots = op.MatMul(_create_constant([0, 8, 4, 2, 1]), remainders) * parent_count + parent_numbers - one
    defaults = op.Expand(last_children, [_CHILD_COUNT, 1])
    children = op.ScatterElements(_flatten(defaults), child_slots, table.rows - one)
    children = op.Reshape(children, op.Shape(defaults), allowzero=1)
    maxima = op.Max(*(op.Gather(features, op.Gather(children, index)) for index in range(_CHILD_COUNT)))
    return op.GatherElements(parent_keys, _flatten(last_children)), maxima
