"""Counter-based random numbers keyed on seed, epoch and clip, so that augmentation does not depend on the batch."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

# The fields that take several columns of the table: one for each axis, or for each end of the crop.
_WIDTHS = {"rotate": 3, "stretch": 3, "shift": 3, "ends": 2, "cut_shift": 3}
_WIDTHS |= {"drop": 4, "misplacement": 2, "side_swap": 4, "id_swap": 2, "onlooker": 5}  # a chance, then parameters


class AugmentationSamples(NamedTuple):
    """Uniform samples in [0, 1), one row for each clip. Append new fields, so that a seed keeps its augmentation."""

    crop: Tensor  # (N,)
    start: Tensor  # (N,)
    mirror: Tensor  # (N,)
    swap: Tensor  # (N,)
    mix: Tensor  # (N,)
    partner: Tensor  # (N,)
    scale: Tensor  # (N,)
    rotate: Tensor  # (N, 3)
    stretch: Tensor  # (N, 3)
    shift: Tensor  # (N, 3)
    ends: Tensor  # (N, 2)
    warp: Tensor  # (N,)
    cut: Tensor  # (N,)
    cut_time: Tensor  # (N,)
    cut_shift: Tensor  # (N, 3)
    drop: Tensor  # (N, 4)
    misplacement: Tensor  # (N, 2)
    side_swap: Tensor  # (N, 4)
    id_swap: Tensor  # (N, 2)
    onlooker: Tensor  # (N, 5)
    noise_offset: Tensor  # (N,)
    confidence: Tensor  # (N,)
    frames: Tensor  # (N,)
    mixup_weight: Tensor  # (N,)

    @classmethod
    def from_table(cls, table: Tensor) -> "AugmentationSamples":
        """Split the ``table`` (N, columns) from ``draw_uniform_table`` into named fields."""
        return cls._make(columns.squeeze(1) for columns in table.split(_FIELD_WIDTHS, 1))


_FIELD_WIDTHS = [_WIDTHS.get(field, 1) for field in AugmentationSamples._fields]
_FLOAT_BITS = 24  # the precision of float32


def _hash_splitmix64(state: NDArray) -> NDArray:
    """Apply one step of SplitMix64 to each uint64 in ``state``."""
    state = state + np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


def draw_uniform_table(seed: int, epoch: int, clip_indices: ArrayLike) -> Tensor:
    """Return uniform samples (N, columns) for ``AugmentationSamples.from_table``.

    Args:
        seed: The run's seed.
        epoch: The epoch index.
        clip_indices: The dataset indices (N,) of the clips.
    """
    epoch_key = _hash_splitmix64(_hash_splitmix64(np.array([seed], np.uint64)) + np.uint64(epoch))
    clip_keys = _hash_splitmix64(epoch_key + np.asarray(clip_indices).astype(np.uint64))
    columns = np.arange(sum(_FIELD_WIDTHS), dtype=np.uint64)
    top_bits = _hash_splitmix64(clip_keys[:, None] + columns) >> np.uint64(64 - _FLOAT_BITS)
    return torch.from_numpy(top_bits.astype(np.float32) / np.float32(2**_FLOAT_BITS))


def expand_uniform_sample(sample: Tensor, count: int) -> Tensor:
    """Derive ``count`` independent uniform samples (N, count) from each ``sample`` (N,), on its device."""
    key = (sample * 2**_FLOAT_BITS).long().unsqueeze(1)
    state = (key * 0x9E3779B1 + torch.arange(count, device=sample.device)) & 0xFFFFFFFF
    for _ in range(3):  # a 32-bit integer hash whose products fit in int64
        state = ((state ^ (state >> 16)) * 0x45D9F3B) & 0xFFFFFFFF
    return (state >> (32 - _FLOAT_BITS)).float() / 2**_FLOAT_BITS
