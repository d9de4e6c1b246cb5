"""The frames of a recording that each rater has scored, according to the rows of the label tables."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from mmskel.data.intervals import Interval, ScoredRange, build_frame_mask, find_runs
from mmskel.io.labels.rows import is_scored_label


def compute_scored_ranges(rows: Sequence[tuple[Interval[str], bool]], frame_count: int) -> list[ScoredRange] | None:
    """Return the ``scored_ranges`` of a recording. A row without a rater counts for every rater.

    Args:
        rows: The result of ``convert_rows_to_intervals``.
        frame_count: The length of the recording.
    """
    ranges = []
    for rater in sorted({interval.rater for interval, _ in rows} - {""}) or [""]:
        mask = _compute_scored_mask([row for row in rows if row[0].rater in (rater, "")], frame_count)
        ranges += [ScoredRange(start, end, rater) for start, end in find_runs(mask)]
    return None if ranges == [ScoredRange(0, frame_count)] else ranges


def _compute_scored_mask(rows: Sequence[tuple[Interval[str], bool]], frame_count: int) -> np.ndarray:
    """Return the mask of one rater. Where scored rows name tiers or actors, a frame must be scored for all of them."""
    scored_rows: dict[tuple[str, str], list[Interval[str]]] = defaultdict(list)
    usable_rows: list[Interval[str]] = []
    unusable_rows: list[Interval[str]] = []
    for interval, is_usable in rows:
        if is_scored_label(interval.label):
            scored_rows[interval.tier, interval.actor_name] += [interval] if is_usable else []
        else:
            (usable_rows if is_usable else unusable_rows).append(interval)
    mask = np.full(frame_count, bool(scored_rows or usable_rows))
    for intervals in scored_rows.values():
        mask &= build_frame_mask(intervals, frame_count)
    return mask & (build_frame_mask(usable_rows, frame_count) | ~build_frame_mask(unusable_rows, frame_count))
