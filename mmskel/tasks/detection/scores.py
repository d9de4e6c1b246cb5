"""Extracting the windows of a recording, and averaging their scores for each time bin."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import batched, compress

import numpy as np
from numpy.typing import NDArray

from mmskel.data.clip import Clip, build_raw_array
from mmskel.data.metadata.events import BINS_PER_WINDOW
from mmskel.data.valid_mask import compute_pose_mask
from mmskel.tasks.uncertainty import BATCH_SIZE

WINDOW_STRIDE = 2  # the bins between two windows in offline detection
_MAX_BRIDGED_BINS = BINS_PER_WINDOW // 4
# A window's weight for each of its bins. The central bins have the most context.
BIN_WEIGHTS = np.sin(np.pi * (np.arange(BINS_PER_WINDOW, dtype=np.float32) + 0.5) / BINS_PER_WINDOW)

BatchScorer = Callable[[Sequence[NDArray]], NDArray]  # maps N raw arrays (M, T, V, C) to scores (N, output_size)


def extract_window(recording: Clip, frames: NDArray) -> tuple[NDArray, NDArray]:
    """Gather a window from a recording.

    Preprocessing drops empty frames, which would shift the bins. So gaps are forward-filled with the last pose, and
    indices outside the recording are clamped.

    Args:
        recording: The source.
        frames: Ascending frame indices (T,).

    Returns:
        The raw array (M, T, V, C), and a mask (T,) of the frames that have a person.
    """
    frames = frames.clip(0, recording.keypoint.shape[1] - 1)
    crop = recording.slice_frames(slice(frames[0], frames[-1] + 1))
    has_person, frames = compute_pose_mask(crop.keypoint, crop.score).any(0), frames - frames[0]
    source_frames = np.maximum.accumulate(np.where(has_person, np.arange(len(has_person)), has_person.argmax()))
    return build_raw_array(crop.keypoint, crop.score)[:, source_frames[frames]], has_person[frames]


def list_window_ends(frame_count: int, bin_length: int, hop: int = WINDOW_STRIDE) -> range:
    """Return the exclusive end bin of each window of a recording. The last windows extend beyond the recording.

    Args:
        frame_count: The recording's length.
        bin_length: The frames per bin.
        hop: The bins between two windows.
    """
    return range(hop, -(-frame_count // bin_length) + BINS_PER_WINDOW // 2 + 1, hop) if frame_count else range(0)


def score_windows(score_batch: BatchScorer, recording: Clip, bin_length: int, ends: Iterable[int]) -> Iterator[NDArray]:
    """Yield the scores (bins per window, classes + 1) of each window.

    A bin without a person is background, unless it lies in a short gap, as dropped frames do.

    Args:
        score_batch: The model. If it returns (members, N, output_size), each window's scores gain that first axis.
        recording: The source of the windows.
        bin_length: The frames per bin.
        ends: The exclusive end bin of each window.
    """
    windows = (
        extract_window(recording, np.arange((end - BINS_PER_WINDOW) * bin_length, end * bin_length)) for end in ends
    )
    background = np.empty(0)  # the scores of a window without a person, which need no forward pass
    for batch in batched(windows, BATCH_SIZE):
        arrays, frame_masks = zip(*batch, strict=True)
        frame_mask = close_short_gaps(np.stack(frame_masks), bin_length)
        has_person = frame_mask.reshape(len(batch), BINS_PER_WINDOW, bin_length).max(2, keepdims=True)
        is_scored = has_person.any((1, 2))
        is_scored[0] |= not background.size  # The first result gives the shape.
        if is_scored.any():
            scores = score_batch(list(compress(arrays, is_scored)))
            scores = apply_person_mask(scores.reshape(*scores.shape[:-1], BINS_PER_WINDOW, -1), has_person[is_scored])
            window_scores = iter(scores.swapaxes(0, -3))
            background = np.zeros_like(scores[..., 0, :, :])
            background[..., -1] = 1
        yield from (next(window_scores) if flag else background for flag in is_scored)


def compute_sigmoid(logits: NDArray) -> NDArray:
    """Return the logistic function of ``logits``, without overflow."""
    return (1 + np.tanh(logits / 2)) / 2


def apply_person_mask(scores: NDArray, has_person: NDArray) -> NDArray:
    """Return ``scores`` (..., bins, classes + 1) with only background where ``has_person`` (..., bins, 1) is false."""
    scores = scores * has_person
    scores[..., -1][~scores.any(-1)] = 1
    return scores


def close_short_gaps(frame_mask: NDArray, bin_length: int) -> NDArray:
    """Set each run of false values in ``frame_mask`` (N, T) that lasts at most a few bins, also at either end."""
    frames = np.arange(frame_mask.shape[1])
    previous = np.maximum.accumulate(np.where(frame_mask, frames, -1), 1)
    following = np.minimum.accumulate(np.where(frame_mask, frames, len(frames))[:, ::-1], 1)[:, ::-1]
    return following - previous <= _MAX_BRIDGED_BINS * bin_length + 1


def average_windows(windows: Iterable[NDArray], ends: Iterable[int], bin_count: int, class_count: int) -> NDArray:
    """Return (bin_count, class_count + 1): for each bin, the weighted mean of the windows that cover it.

    Args:
        windows: The scores of each window.
        ends: The exclusive end bin of each window.
        bin_count: The recording's length in bins.
        class_count: The number of classes, without the background.
    """
    sums = np.zeros((BINS_PER_WINDOW + bin_count + BINS_PER_WINDOW, class_count + 1), np.float32)
    weights = np.zeros_like(sums[:, :1])
    for end, window in zip(ends, windows, strict=True):
        sums[end : end + BINS_PER_WINDOW] += BIN_WEIGHTS[:, None] * window
        weights[end : end + BINS_PER_WINDOW, 0] += BIN_WEIGHTS
    return sums[BINS_PER_WINDOW:-BINS_PER_WINDOW] / weights[BINS_PER_WINDOW:-BINS_PER_WINDOW]
