"""Labeled and predicted ranges of frames in a recording."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Interval[Label: (int, str)](NamedTuple):
    """A label, and its range of frame indices with ``end`` exclusive.

    ``label`` is a class index. It is the label's text only while labels are being read, before the classes are known.

    Attributes:
        actor: The index of the acting person on the recording's first axis, or None for a label of the whole scene.
        recipient: The index of the person whom ``actor`` acts on, if there is one.
        tier: The name of the group of labels, such as an ELAN tier or a BORIS category.
        rater: The name of whoever assigned the label.
        modifiers: Qualifiers of the label, as in BORIS.
        actor_name: The actor as written. It is kept even if it identifies no person of the recording.
        recipient_name: Likewise.
    """

    label: Label
    start: int
    end: int
    actor: int | None = None
    recipient: int | None = None
    tier: str = ""
    rater: str = ""
    modifiers: tuple[str, ...] = ()
    actor_name: str = ""
    recipient_name: str = ""

    @property
    def frame_count(self) -> int:
        """The length in frames."""
        return self.end - self.start


class ScoredRange(NamedTuple):
    """A range of frame indices that ``rater`` has looked at, so that its frames without a label are background."""

    start: int
    end: int
    rater: str = ""


class ScoredInterval(NamedTuple):
    """A prediction: fields as in an ``Interval``, and the mean probability of the class over its frames."""

    label: int
    start: int
    end: int
    score: float
    actor: int | None = None
    recipient: int | None = None


def sort_intervals[Label: (int, str)](intervals: Iterable[Interval[Label]]) -> list[Interval[Label]]:
    """Sort by start, end and label. Intervals that are equal in those keep their order."""
    return sorted(intervals, key=lambda interval: (interval.start, interval.end, interval.label))


def build_frame_mask(ranges: Iterable[Interval[Any] | ScoredRange], frame_count: int) -> NDArray:
    """Return the (``frame_count``,) mask of the frames inside any of ``ranges``, which may overlap."""
    mask = np.zeros(frame_count, bool)
    for frames in ranges:
        mask[frames.start : frames.end] = True
    return mask


def find_runs(mask: NDArray) -> list[tuple[int, int]]:
    """Return the start and the exclusive end of each run of true values in the (T,) ``mask``."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def resolve_overlaps(intervals: Iterable[Interval[int]]) -> list[Interval[int]]:
    """Derive exclusive labels: sorted, disjoint intervals with only a label, a start and an end.

    Overlapping intervals with the same label are merged, but adjacent ones are not. Between different labels, the
    shorter interval keeps the shared frames.
    """
    merged: list[Interval[int]] = []
    for label, start, end in sorted(interval[:3] for interval in intervals):
        if merged and merged[-1].label == label and start < merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(end, merged[-1].end))
        else:
            merged.append(Interval(label, start, end))
    if not merged:
        return []
    frame_count = max(interval.end for interval in merged)
    interval_by_frame = np.full(frame_count, -1, np.int32)
    for index, interval in sorted(enumerate(merged), key=lambda pair: (-pair[1].frame_count, pair[1].start)):
        interval_by_frame[interval.start : interval.end] = index
    edges = [0, *(np.flatnonzero(np.diff(interval_by_frame)) + 1).tolist(), frame_count]
    runs = zip(interval_by_frame[edges[:-1]].tolist(), edges, edges[1:], strict=False)
    return [Interval(merged[index].label, start, end) for index, start, end in runs if index >= 0]


def get_frame_labels(intervals: Sequence[Any] | NDArray, frame_indices: NDArray, background_label: int) -> NDArray:
    """Look up the class index of each frame.

    Args:
        intervals: Sorted and disjoint rows that begin with label, start and end.
        frame_indices: Integers of any shape.
        background_label: The result for a frame outside all intervals.

    Returns:
        Integers in the shape of ``frame_indices``.
    """
    if not len(intervals):
        return np.full(frame_indices.shape, background_label)
    rows = intervals if isinstance(intervals, np.ndarray) else np.array([row[:3] for row in intervals])
    labels, starts, ends = rows[:, :3].T
    last_started = starts.searchsorted(frame_indices, "right") - 1
    is_inside = (last_started >= 0) & (frame_indices < ends[last_started])
    return np.where(is_inside, labels[last_started], background_label).astype(int)
