"""Operations whose numpy and torch APIs differ, so that an algorithm is written once for both.

No shape depends on a value, so with tensors an algorithm runs on a GPU without synchronizing and exports to ONNX.
Points are stored channels first, (C, ..., V): reductions over a short last axis are slow.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

type Array = Any  # a numpy array or a torch tensor


def get_array_namespace(array: Array) -> Any:
    """Return the module, numpy or torch, that ``array`` belongs to."""
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]


def run_if_any(condition: Array, compute: Callable[[], Array], default: Array) -> Array:
    """Return ``compute()``, which must equal ``default`` when no element of ``condition`` is true.

    numpy and exported graphs skip the call in that case. Eager torch does not: reading ``condition`` would
    synchronize the GPU.
    """
    if isinstance(condition, np.ndarray):
        return compute() if condition.any() else default
    torch = get_array_namespace(condition)
    if not torch.compiler.is_exporting():
        return compute()
    return torch.where(condition.any(), compute(), default)  # export turns this into a branch


def to_float32(array: Array) -> Array:
    """Return ``array`` as contiguous float32."""
    return np.ascontiguousarray(array, np.float32) if isinstance(array, np.ndarray) else array.float().contiguous()


def move_channels_first(points: Array) -> Array:
    """Convert ``points`` (..., C) to contiguous float32 (C, ...)."""
    order = (points.ndim - 1, *range(points.ndim - 1))
    return to_float32(points.transpose(order) if isinstance(points, np.ndarray) else points.permute(order))


def move_channels_last(points: Array) -> Array:
    """Return a view (..., C) of ``points`` (C, ...)."""
    order = (*range(1, points.ndim), 0)
    return points.transpose(order) if isinstance(points, np.ndarray) else points.permute(order)


def sort_last_axis(array: Array) -> Array:
    """Sort ``array`` in ascending order along its last axis."""
    return np.sort(array) if isinstance(array, np.ndarray) else array.sort().values


def argsort_true_first(mask: Array) -> Array:
    """Return the indices that move the true elements of ``mask`` to the start of its last axis, in a stable order."""
    if isinstance(mask, np.ndarray):
        return np.argsort(~mask, stable=True)
    counts, indices = mask.cumsum(-1), arange_last_axis(mask).expand_as(mask)
    return counts.scatter(-1, (counts - 1).where(mask, counts[..., -1:] + indices - counts), indices)


def take_along_axis(array: Array, index: Array) -> Array:
    """Gather ``array`` (..., K) at ``index`` (..., L) along the last axis. The leading axes must be equal."""
    if isinstance(array, np.ndarray):  # three times as fast as np.take_along_axis
        return array.take(index + np.arange(0, array.size, array.shape[-1]).reshape(*array.shape[:-1], 1))
    return array.gather(-1, index)


def arange_last_axis(array: Array) -> Array:
    """Return the indices 0, 1, 2, ... of the last axis of ``array``, on its device."""
    size = array.shape[-1]
    return (
        np.arange(size)
        if isinstance(array, np.ndarray)
        else get_array_namespace(array).arange(size, device=array.device)
    )


def merge_last_axes(array: Array) -> Array:
    """Reshape ``array`` (..., A, B) to (..., A * B)."""
    return array.reshape(*array.shape[:-2], array.shape[-2] * array.shape[-1])


def compute_norm(vectors: Array) -> Array:
    """Return the Euclidean norms (...) of ``vectors`` (C, ...)."""
    return get_array_namespace(vectors).sqrt((vectors * vectors).sum(0))


def clamp_min(array: Array, minimum: float) -> Array:
    """Return the elementwise maximum of ``array`` and the scalar ``minimum``."""
    return np.maximum(array, minimum) if isinstance(array, np.ndarray) else array.clamp(min=minimum)


def compute_masked_mean(values: Array, mask: Array, axis: int = -1) -> Array:
    """Average the finite ``values`` where ``mask`` is true along ``axis`` (-1 or -2). An empty mask gives zero."""
    weights = to_float32(mask)
    if isinstance(values, np.ndarray):  # einsum sums short rows several times as fast
        input_axes, output_axes = ("...i", "...") if axis == -1 else ("...ij", "...j")
        total, count = (
            np.einsum(f"{input_axes},{input_axes}->{output_axes}", values, weights),
            np.einsum(f"{input_axes}->{output_axes}", weights),
        )
        return total / np.maximum(count, 1)
    return (values * weights).sum(axis) / weights.sum(axis).clamp(min=1)


def compute_bounding_box(points: Array, mask: Array) -> tuple[Array, Array]:
    """Return the minimum and maximum corners (C, ..., 1) of the ``points`` (C, ..., P) where ``mask`` is true."""
    xp = get_array_namespace(points)
    low, high = xp.amin(xp.where(mask, points, 1e16), -1), xp.amax(xp.where(mask, points, -1e16), -1)
    return low[..., None], high[..., None]


def compute_box_distance(points: Array, low: Array, high: Array) -> Array:
    """Return the distance (...) of ``points`` (C, ...) from the box with corners ``low`` and ``high``; 0 inside it."""
    return compute_norm(clamp_min(get_array_namespace(points).maximum(low - points, points - high), 0))


def take_rows(array: Array, index: Array) -> Array:
    """Index the second axis of ``array`` (C, R, V) with ``index`` of any shape S, which gives (C, *S, V)."""
    if isinstance(array, np.ndarray):
        return array.take(index, 1)
    return array.index_select(1, index.flatten()).reshape(array.shape[0], *index.shape, array.shape[2])


def reduce_max(array: Array) -> Array:
    """Return the maximum (..., 1) of ``array`` along its last axis."""
    return get_array_namespace(array).amax(array, -1)[..., None]
