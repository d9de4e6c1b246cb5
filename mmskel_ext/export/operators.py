# mypy: ignore-errors
"""ONNX translations of operators that PyTorch's exporter lacks, or emits in a form that is slow or not portable."""

from itertools import accumulate, pairwise

import torch
from onnxscript import ir
from onnxscript import opset18 as op

from mmskel_ext.export.sorting import sort_last_axis
from mmskel_ext.ops.sparse.onnx import level

OPSET = op.version
aten = torch.ops.aten


def _translate_stable_sort(values, stable=False, dim=-1, descending=False):
    """``TopK`` is stable: it orders equal values by index."""
    return op.TopK(values, op.Gather(op.Shape(values), [dim]), axis=dim, largest=descending)


def _translate_sort(values, dim=-1, descending=False):
    """If only the sorted values are used, the ``TopK`` of the whole axis is removed as an unused node."""
    sorted_values, indices = _translate_stable_sort(values, dim=dim, descending=descending)
    if dim == -1 and not descending and values.dtype == ir.DataType.FLOAT:
        sorted_values = sort_last_axis(values)
    return sorted_values, indices


def _translate_split_with_sizes(values, split_sizes, dim=0):
    """The exporter's own translation uses sequence operators, which TensorRT lacks."""
    bounds = [op.Reshape(bound, [1]) for bound in accumulate(split_sizes, initial=0)]
    return [op.Slice(values, start, stop, [dim]) for start, stop in pairwise(bounds)]


def _translate_split(values, split_size, dim=0):
    length = values.shape[dim]
    if not (isinstance(length, int) and isinstance(split_size, int)):  # then the number of parts is not known here
        return op.SplitToSequence(values, split_size, axis=dim)
    return _translate_split_with_sizes(values, [split_size] * -(-length // split_size), dim)


def _translate_where(condition, values, other):
    """onnxruntime broadcasts slowly along a short last axis, such as the coordinates, so the mask is repeated."""
    mask_size, size = (x.shape[-1] if x.shape else None for x in (condition, values))
    if mask_size == 1 and size in (2, 3):
        condition = op.Concat(*[condition] * size, axis=-1)
    return op.Where(condition, values, other)


def _translate_mean(values, dim, keepdim=False, dtype=None):
    """Over the height or width of a feature map, pooling is several times faster than ``ReduceMean``."""
    axes = sorted(axis % len(values.shape) for axis in dim or range(len(values.shape)))
    if len(values.shape) == 4 and axes == [2, 3]:
        pooled = op.GlobalAveragePool(values)
    elif len(values.shape) == 4 and axes == [2] and isinstance(values.shape[2], int):
        pooled = op.AveragePool(values, kernel_shape=[values.shape[2], 1])
    else:
        return op.ReduceMean(values, axes, keepdims=keepdim)
    return pooled if keepdim else op.Squeeze(pooled, axes)


TRANSLATIONS = {
    aten.mean.dim: _translate_mean,
    aten.sort.default: _translate_sort,
    aten.sort.stable: _translate_stable_sort,
    aten.split.Tensor: _translate_split,
    aten.split_with_sizes.default: _translate_split_with_sizes,
    aten.where.ScalarOther: _translate_where,
    **level.TRANSLATIONS,
}
