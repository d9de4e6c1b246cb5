"""The input boundary of the engines: padded voxel rows are validated here and converted to sorted keys."""

from typing import NamedTuple

import torch
from torch import Tensor

from mmskel.errors import InputError
from mmskel.limits import validate_integer_range
from mmskel_ext.ops.sparse.kernel_map import find_true_indices
from mmskel_ext.ops.sparse.keys import MAX_CELL, MAX_CLIPS, SENTINEL_KEY, pack_keys, unpack_cells, unpack_clip_indices

_CELLS, _INDICES, _WEIGHTS = slice(0, 4), slice(4, 7), slice(7, 10)  # the columns of a row


class KeyedVoxels(NamedTuple):
    """The occupied voxels of a batch. Row r has the features ``sum_k weight[r, k] * onehot(index[r, k])``."""

    keys: Tensor  # (R,) int64, ascending
    index: Tensor  # type: ignore[assignment]  # (R, 3) int64
    weight: Tensor  # (R, 3)

    def dense(self, channels: int) -> Tensor:
        """Return the features as a dense matrix (R, channels)."""
        return self.weight.new_zeros(self.keys.shape[0], channels).scatter_add_(1, self.index, self.weight)


def read_voxels(padded: Tensor, channels: int) -> KeyedVoxels:
    """Validate a padded batch of voxels, and return the occupied ones sorted by key.

    Args:
        padded: (N, P, 10) rows of ``t, z, y, x, index0..2, weight0..2``. A row whose weights are all zero is padding.
        channels: The exclusive upper bound of the feature indices.
    """
    if padded.ndim != 3 or padded.shape[2] != 10 or padded.dtype not in (torch.float32, torch.float64):
        raise InputError(
            f"Voxels must be float32 of shape (N, P, 10), got {padded.dtype} of shape {tuple(padded.shape)}. "
            "Add Voxelize to the pipeline."
        )
    if torch.compiler.is_exporting():  # a graph cannot raise, voxelizes its own input, and needs no sorted keys
        return _select_rows(padded, _compute_keys(padded), _is_occupied(padded).flatten().nonzero().squeeze(1))
    validate_integer_range("The number of clips in a batch", len(padded), 0, MAX_CLIPS)
    padded = padded.detach()
    is_occupied = _is_occupied(padded)
    keys = _compute_keys(padded).where(is_occupied, SENTINEL_KEY)
    sorted_keys, order_in_clip = keys.sort(1)
    is_key = sorted_keys != SENTINEL_KEY
    is_duplicate = (sorted_keys[:, 1:] == sorted_keys[:, :-1]) & is_key[:, 1:]
    is_invalid = _find_invalid_values(padded, channels) & is_occupied.unsqueeze(2)
    # One transfer for all three counts, because each transfer synchronizes with the device.
    voxel_count, invalid_count, duplicate_count = torch.stack(
        [mask.count_nonzero() for mask in (is_key, is_invalid, is_duplicate)]
    ).tolist()
    if invalid_count:
        raise _create_invalid_value_error(padded, is_invalid, channels)
    if duplicate_count:
        key = sorted_keys[:, 1:][is_duplicate][:1]
        raise InputError(
            f"Clip {unpack_clip_indices(key).item()} of the batch has two voxels in cell "
            f"{unpack_cells(key)[0].tolist()}. Keep one voxel per cell, as Voxelize and Dilate do."
        )
    order = order_in_clip + _create_clip_indices(padded) * padded.shape[1]
    return _select_rows(padded, keys, order.flatten().index_select(0, find_true_indices(is_key.flatten(), voxel_count)))


def _is_occupied(padded: Tensor) -> Tensor:
    first, second, third = padded[..., _WEIGHTS].unbind(2)
    return first.logical_or(second).logical_or(third)


def _create_clip_indices(padded: Tensor) -> Tensor:
    return torch.arange(padded.shape[0], device=padded.device).unsqueeze(1)


def _compute_keys(padded: Tensor) -> Tensor:
    return pack_keys(_create_clip_indices(padded), padded[..., _CELLS].long())


def _select_rows(padded: Tensor, keys: Tensor, indices: Tensor) -> KeyedVoxels:
    rows = padded.flatten(0, 1).index_select(0, indices)
    keys = keys.flatten().index_select(0, indices)
    return KeyedVoxels(keys, rows[:, _INDICES].long(), rows[:, _WEIGHTS].contiguous())


def _find_invalid_values(padded: Tensor, channels: int) -> Tensor:
    """Return a mask (N, P, 10) of the values that are outside their column's range or are not the required integer."""
    float_max = torch.finfo(torch.float32).max
    lower_bounds, upper_bounds = padded.new_full((10,), -float_max), padded.new_full((10,), float_max)
    for columns, minimum, maximum in ((_CELLS, -MAX_CELL, MAX_CELL), (_INDICES, 0, channels - 1)):
        lower_bounds[columns].fill_(minimum)
        upper_bounds[columns].fill_(maximum)
    return padded.where(upper_bounds == float_max, padded.round()).clamp_(lower_bounds, upper_bounds) != padded


def _create_invalid_value_error(padded: Tensor, is_invalid: Tensor, channels: int) -> InputError:
    clip, row, column = is_invalid.nonzero()[0].tolist()
    if column < _CELLS.stop:
        rule = f"cells must be integers within {MAX_CELL:,} of zero. Use a smaller grid or scale"
    elif column < _INDICES.stop:
        rule = f"feature indices must be integers from 0 to {channels - 1}. Match in_channels to Voxelize"
    else:
        rule = "feature weights must be finite. Check the pipeline"
    return InputError(f"Clip {clip} of the batch has a voxel with {padded[clip, row, column].item():g}, but {rule}.")
