"""Selecting the part of the training recordings on which a detection model is validated and its decoding is tuned."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mmskel.data.clip import Clip, Recording
from mmskel.data.intervals import ScoredRange, build_frame_mask, find_runs
from mmskel.data.splits import find_canonical_subjects

_BLOCKS_PER_HOLDOUT = 3  # if recordings must be divided: the approximate number of held-out blocks
_MAX_EXCESS = 1.5  # the maximum ratio of the held-out frames to their target, as recordings differ in length


class Span(NamedTuple):
    """Consecutive scored frames of the recording with the index ``recording``."""

    recording: int
    start: int
    end: int


def select_holdout(recordings: Sequence[Clip], fraction: float, max_frames: int) -> list[Span]:
    """Select about ``fraction`` of the scored frames, and at most about ``max_frames``. The result needs no seed.

    It consists of whole subjects if possible, else of whole recordings, and else of blocks within the recordings.
    Each class keeps at least half of its actions for training. The result is empty if no choice allows that.
    """
    spans = [Span(index, *run) for index, clip in enumerate(recordings) for run in find_runs(clip.get_scored_mask())]
    target = min(fraction * _count_frames(spans), max_frames)
    if target < 1:
        return []
    subjects = find_canonical_subjects(clip.subject for clip in recordings if clip.subject)
    by_subject, by_recording = defaultdict(list), defaultdict(list)
    for span in spans:
        by_subject[subjects.get(recordings[span.recording].subject or "", span.recording)].append(span)
        by_recording[span.recording].append(span)
    blocks = [[block] for span in spans for block in _split_span(recordings, span, target / _BLOCKS_PER_HOLDOUT)]
    holdout: list[Span] = []
    for groups in (list(by_subject.values()), list(by_recording.values()), blocks):
        holdout = _select_groups(recordings, groups, target)
        if _count_frames(holdout) >= target / 2:
            break
    return sorted(holdout)


def _count_frames(spans: Sequence[Span]) -> int:
    return sum(span.end - span.start for span in spans)


def _split_span(recordings: Sequence[Clip], span: Span, block_length: float) -> Iterator[Span]:
    """Divide ``span`` into blocks. Each boundary moves forward to a frame that splits no action, if one is near."""
    interiors = (action._replace(start=action.start + 1) for action in recordings[span.recording].intervals or ())
    is_inside = build_frame_mask(interiors, span.end)
    start, length = span.start, max(round(block_length), 2)
    while span.end - start >= 2 * length:
        end = start + length + int(is_inside[start + length :][:length].argmin())
        yield span._replace(start=start, end=end)
        start = end
    yield span._replace(start=start)


def _select_groups(recordings: Sequence[Clip], groups: Sequence[list[Span]], target: float) -> list[Span]:
    """Add ``groups`` in a fixed random order, while that brings the frame count closer to ``target``."""
    label_counts = [
        Counter(
            action.label
            for span in group
            for action in recordings[span.recording].intervals or ()
            if span.start <= action.start < span.end
        )
        for group in groups
    ]
    allowance = Counter({label: count // 2 for label, count in sum(label_counts, Counter()).items()})
    holdout: list[Span] = []
    for index in np.random.default_rng(0).permutation(len(groups)):
        held_count, group_count = _count_frames(holdout), _count_frames(groups[index])
        fits = held_count + group_count / 2 <= target and held_count + group_count <= _MAX_EXCESS * target
        if fits and label_counts[index] <= allowance:
            holdout += groups[index]
            allowance -= label_counts[index]
    return holdout


def remove_holdout(recordings: Sequence[Clip], holdout: Sequence[Span]) -> list[Clip]:
    """Return ``recordings`` with the ``holdout`` unscored. The arrays are shared."""
    remaining: list[Clip] = []
    for index, recording in enumerate(recordings):
        ranges = (ScoredRange(span.start, span.end) for span in holdout if span.recording == index)
        mask = recording.get_scored_mask() & ~build_frame_mask(ranges, recording.keypoint.shape[1])
        scored_ranges = [ScoredRange(*run) for run in find_runs(mask)]
        remaining.append(Recording.from_clip(recording, recording.intervals or (), scored_ranges))
    return remaining


def extract_span(recordings: Sequence[Clip], span: Span) -> Recording:
    """Return the frames of ``span`` as a wholly scored recording, with the same person rows."""
    recording, frames = recordings[span.recording], slice(span.start, span.end)
    intervals = [
        action._replace(start=max(action.start - span.start, 0), end=min(action.end, span.end) - span.start)
        for action in recording.intervals or ()
        if action.start < span.end and action.end > span.start
    ]
    return Recording.from_clip(recording.crop_frames(frames), intervals)
