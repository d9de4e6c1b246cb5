"""Conversion of label table rows, or of a label column, to the intervals of one recording."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from math import isclose, isinf

import numpy as np

from mmskel.data.clip import Clip
from mmskel.data.intervals import Interval
from mmskel.errors import InputError
from mmskel.io.labels.rows import LabelRow, is_scored_label
from mmskel.utils.text import escape_control_characters

_FPS_TOLERANCE = 0.02


def convert_column_to_intervals(frame_labels: np.ndarray) -> list[Interval[str]]:
    """Run-length encode the (T,) ``frame_labels``."""
    intervals, start = [], 0
    for label, run in groupby(frame_labels.tolist()):
        intervals.append(Interval(str(label).strip(), start, start := start + sum(1 for _ in run)))
    return intervals


def convert_rows_to_intervals(
    rows: Sequence[LabelRow], recording: Clip, errors: list[str]
) -> Iterator[tuple[Interval[str], bool]]:
    """Convert each row's times to frame indices, truncated to the recording.

    Args:
        rows: The rows that belong to ``recording``.
        recording: Provides the timebase and the frame count.
        errors: Receives a message for each row that is truncated or unusable.

    Yields:
        Each row's interval, and whether it is usable. That of an unusable row has the frames that it may refer to.
    """
    frame_count = recording.keypoint.shape[1]
    for row in rows:
        start, end = _find_frame_range(row, recording)
        problem = row.problem
        if not problem and row.end < row.start:
            problem = f"{_format_row(row)} ends before it starts"
        elif not problem and end <= start:
            problem = f"{_format_row(row)} covers no frame"
        elif not problem and (start >= frame_count or end <= 0):
            problem = f"{_format_row(row)} lies outside {_format_recording(recording, row.in_seconds)}"
        if problem:
            errors.append(f"{row.location}: {escape_control_characters(problem)}. Skipped.")
            start, end = min(start, end), max(start, end) + (start == end)
        elif (start < -1 or end > frame_count) and not is_scored_label(row.label):  # A video often starts after 0 s.
            overrun = f"{_format_row(row)} overruns {_format_recording(recording, row.in_seconds)}"
            errors.append(f"{row.location}: {escape_control_characters(overrun)}. Truncated.")
        start, end = (min(max(index, 0), frame_count) for index in (start, end))
        yield (
            Interval(row.label, start, end, None, None, row.tier, row.rater, row.modifiers, row.actor, row.recipient),
            not problem,
        )


def _format_row(row: LabelRow) -> str:
    return f"{row.label} from {row.start:.10g} to {row.end:.10g} {'s' if row.in_seconds else 'frames'}"


def _format_recording(recording: Clip, in_seconds: bool) -> str:
    """Format the recording's start and end in its own seconds or frame numbers, which need not count from 0."""
    timebase, frame_count = recording.timebase, recording.keypoint.shape[1]
    extent = f"frame {timebase.get_frame_number(0)} to {timebase.get_frame_number(frame_count)}"
    if in_seconds:
        start, end = (round(timebase.get_seconds(index) or 0, 3) for index in (0, frame_count))
        extent = f"{start:.10g} to {end:.10g} s"
    return f"{recording.name}, which runs from {extent}"


def has_matching_video_frames(row: LabelRow, recording: Clip) -> bool:
    """Return whether to use ``row.video_frames``, which unlike its times are exact if the camera dropped frames.

    A recording with its own timestamps or with another frame rate may number its frames differently from the video.
    """
    timebase = recording.timebase
    has_same_rate = not (row.fps and timebase.fps) or isclose(row.fps, timebase.fps, rel_tol=_FPS_TOLERANCE)
    return row.video_frames is not None and timebase.times is None and has_same_rate


def _find_frame_range(row: LabelRow, recording: Clip) -> tuple[int, int]:
    """Return the indices nearest to the start and the end of ``row``. They may lie outside the array."""
    timebase, bounds, in_seconds = recording.timebase, (row.start, row.end), row.in_seconds
    if row.video_frames and has_matching_video_frames(row, recording):
        bounds, in_seconds = (
            (timebase.origin_frame + row.video_frames[0], timebase.origin_frame + row.video_frames[1]),
            False,
        )
    find_index = timebase.find_index_at_seconds if in_seconds else timebase.find_index_at_frame
    start = 0 if isinf(bounds[0]) else find_index(bounds[0], False)
    end = recording.keypoint.shape[1] if isinf(bounds[1]) else find_index(bounds[1], True)
    if start is None or end is None:
        raise InputError(
            f"{row.location} is in seconds, but {escape_control_characters(recording.name)} has no frame rate. "
            "Give --fps."
        )
    return start, start + 1 if row.is_point else end
