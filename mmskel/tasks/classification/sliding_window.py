"""Segmentation from sliding-window scores, in one pass and in constant memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby

import numpy as np
from numpy.typing import NDArray

from mmskel.data.intervals import ScoredInterval
from mmskel.tasks.base import NO_LABEL


def _smooth_scores(scores: Iterable[NDArray], radius: int) -> Iterator[NDArray]:
    """Apply a triangular filter of that ``radius`` and renormalize, so that all-zero rows have no weight."""
    weights = radius + 1.0 - np.abs(np.arange(-radius, radius + 1))
    buffer: deque[NDArray] = deque(maxlen=len(weights))
    for row in chain(scores, [None] * radius):
        if not buffer:
            buffer.extend([np.zeros_like(row)] * radius)
        buffer.append(np.zeros_like(buffer[-1]) if row is None else row)
        if len(buffer) == len(weights):
            total = weights @ np.stack(buffer)
            yield total / max(total.sum(), 1e-30)


def find_segments(
    frame_count: int,
    window: int,
    stride: int,
    score_windows: Callable[[Iterable[slice]], Iterator[NDArray]],
    is_empty: Callable[[slice], bool],
) -> Iterator[ScoredInterval]:
    """Label each block of ``stride`` frames from the windows that cover it, and merge neighbors with equal labels.

    Args:
        frame_count: The recording's length.
        window: The window's length in frames.
        stride: The frames between two windows.
        score_windows: Maps frame ranges to their class probabilities (classes,).
        is_empty: Whether a frame range has no person. Such a block gets ``NO_LABEL``.

    Yields:
        Intervals that cover the recording, each with its label's mean probability.
    """
    block_starts = range(0, frame_count, stride)
    centered_starts = (start + (stride - window) // 2 for start in block_starts)
    window_starts = (max(0, min(start, frame_count - window)) for start in centered_starts)
    window_scores = score_windows(slice(start, start + window) for start in window_starts)

    def label_blocks() -> Iterator[ScoredInterval]:
        for start, scores in zip(block_starts, _smooth_scores(window_scores, window // stride // 2), strict=False):
            end, label = min(start + stride, frame_count), int(scores.argmax())
            if is_empty(slice(start, end)):
                yield ScoredInterval(NO_LABEL, start, end, 0.0)
            else:
                yield ScoredInterval(label, start, end, float(scores[label]))

    for label, blocks in groupby(label_blocks(), lambda block: block.label):
        start, end, score_sum = frame_count, 0, 0.0
        for block in blocks:
            start, end = min(start, block.start), block.end
            score_sum += block.score * (block.end - block.start)
        yield ScoredInterval(label, start, end, score_sum / (end - start))
