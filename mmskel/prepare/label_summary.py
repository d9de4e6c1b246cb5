"""A summary of the labels of recordings: idle and unscored time, overlaps and raters."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mmskel.data.annotations import Annotations
from mmskel.data.clip import Clip, Recording
from mmskel.data.intervals import build_frame_mask
from mmskel.data.raters import list_raters, select_rater
from mmskel.utils.text import format_name_list


class FrameCounts(NamedTuple):
    """The frames of some recordings, by what any rater says about them."""

    labeled: int
    idle: int
    unscored: int


def count_frames(recordings: Sequence[Clip]) -> FrameCounts:
    """Count the labeled, idle and unscored frames of ``recordings``."""
    counts = np.zeros(3, int)
    for recording in recordings:
        is_scored = recording.get_scored_mask()
        is_labeled = build_frame_mask(recording.intervals or (), len(is_scored))
        counts += [(is_scored & is_labeled).sum(), (is_scored & ~is_labeled).sum(), (~is_scored).sum()]
    return FrameCounts(*counts.tolist())


def describe_recording_labels(annotations: Annotations) -> Iterator[str]:
    """Yield a message for each property of the labels that affects training. A file of clips has none."""
    recordings = [clip for clip in annotations.clips if isinstance(clip, Recording)]
    unscored, idle, overlapping, partly_ignored = [], [], [], []
    for recording in recordings:
        ratings = [select_rater(recording, rater) for rater in list_raters(recording)] or [recording]
        if not recording.get_scored_mask().any():
            unscored.append(recording.name)
        elif not recording.intervals:
            idle.append(recording.name)
        if any(second.start < first.end for rating in ratings for first, second in pairwise(rating.intervals)):
            overlapping.append(recording.name)
        if any(map(_has_unscored_action, ratings)):
            partly_ignored.append(recording.name)
    for description, names, hint in (
        ("Recordings without an action", idle, ""),
        ("Recordings with overlapping labels", overlapping, ""),
        ("Unscored recordings, neither trained nor tested on", unscored, " If one is idle, give it a row 'scored'."),
        ("Warning: recordings with an action outside their scored rows", partly_ignored, " It is unscored too."),
    ):
        if names:
            yield f"{description} ({len(names):,}): {format_name_list(names, 3)}.{hint}"
    if raters := sorted({rater for recording in recordings for rater in list_raters(recording)}):
        is_shared = any(len(list_raters(recording)) > 1 for recording in recordings)
        yield f"Raters: {format_name_list(raters)}.{' Train and test with --rater NAME.' if is_shared else ''}"


def _has_unscored_action(recording: Recording) -> bool:
    is_scored = recording.get_scored_mask()
    return not all(is_scored[interval.start : interval.end].any() for interval in recording.intervals)
