"""Collation of raw clips of unequal sizes into zero-padded batches, from arrays or from one packed device tensor."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


def _get_padded_shape(clips: Sequence[NDArray]) -> tuple[int, ...]:
    return (len(clips), *(max(1, *sizes) for sizes in zip(*(clip.shape for clip in clips), strict=True)))


def is_mostly_padding(clips: Sequence[NDArray]) -> bool:
    """Return whether padding ``clips`` (M, T, V, C) gives a large batch of over eight times their total size."""
    return math.prod(_get_padded_shape(clips)) > max(2**24, 8 * sum(clip.size for clip in clips))


def find_oversized_clips(clips: Sequence[NDArray]) -> NDArray:
    """Return a mask (N,) of the ``clips`` (M, T, V, C) with over eight times the median person or frame count."""
    sizes = np.array([clip.shape[:2] for clip in clips])
    return (sizes > 8 * np.median(sizes, 0).clip(min=1)).any(1) if len(clips) else np.zeros(0, bool)


def pad_clips(clips: Sequence[NDArray]) -> Tensor:
    """Stack clips into one zero-padded batch.

    Args:
        clips: Raw arrays (M, T, V, C). A clip without the confidence channel of the others gets a confidence of 1.

    Returns:
        A float32 tensor (N, M, T, V, C).
    """
    is_float16 = all(clip.dtype == np.float16 for clip in clips)
    batch = np.zeros(_get_padded_shape(clips), np.float16 if is_float16 else np.float32)
    for padded_clip, clip in zip(batch, clips, strict=True):
        persons, frames, _, channels = clip.shape
        padded_clip[:persons, :frames, :, :channels] = clip
        padded_clip[..., channels:] = 1
    return torch.from_numpy(batch).float()


def copy_to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy ``tensor`` to ``device``, through pinned memory for a GPU so that the copy does not synchronize."""
    if device.type == "cuda" and tensor.is_cpu:
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=device.type == "cuda")


class PackedClips:
    """All frames of a dataset in one tensor. Every batch has the same shape, whichever clips it holds.

    Args:
        clips: Raw arrays (M, T, V, C).
        device: The device that stores the frames.
    """

    def __init__(self, clips: Sequence[NDArray], device: torch.device) -> None:
        _, persons, frames, joints, channels = _get_padded_shape(clips)
        sizes = np.array([clip.shape[:2] for clip in clips])
        ends = 1 + sizes.prod(1).cumsum()  # row 0 stays zero and serves as padding
        dtype = torch.float16 if all(clip.dtype == np.float16 for clip in clips) else torch.float32
        self.rows = torch.zeros((ends[-1], joints, channels), dtype=dtype, device=device)
        self.rows[1:, :, -1] = 1
        for clip, end in zip(clips, ends, strict=True):
            rows = torch.tensor(np.ascontiguousarray(clip)).flatten(0, 1)
            self.rows[end - len(rows) : end, :, : rows.shape[2]] = rows
        self.table = torch.from_numpy(np.column_stack([ends - sizes.prod(1), sizes])).to(device)
        self.person = torch.arange(persons, device=device).unsqueeze(1)
        self.frame = torch.arange(frames, device=device)

    def get_batch(self, indices: NDArray) -> Tensor:
        """Return the batch that ``pad_clips`` gives for ``indices`` (N,), padded to the dataset's largest clip."""
        table = self.table.index_select(0, copy_to_device(torch.from_numpy(indices), self.table.device))
        start, persons, frames = table[..., None, None].unbind(1)
        rows = (start + self.person * frames + self.frame) * ((self.person < persons) & (self.frame < frames))
        return self.rows.index_select(0, rows.flatten()).unflatten(0, rows.shape).float()
