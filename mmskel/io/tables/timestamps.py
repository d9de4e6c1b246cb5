"""Parsing of a table's time column to seconds."""

import math
import re
from datetime import UTC, datetime

import numpy as np

from mmskel.io.tables.numbers import parse_number

_UNIT_SCALES = {
    r"m(?:s|sec|illi\w*)": 1e-3,
    r"(?:[uµ]s|usec|micro\w*)": 1e-6,
    r"(?:ns|nsec|nano\w*)": 1e-9,
    r"s(?:ec\w*)?": 1.0,
}
_TYPICAL_PERIODS = (1 / 500, 1 / 4)  # The range of seconds between frames.
_MAX_TIME_VALUE = 1e19
_MIN_EPOCH_SECONDS = 1e8  # Larger values are absolute times.
_PLACEHOLDER_MIDNIGHT = 2 * _MIN_EPOCH_SECONDS
_TIME_OF_DAY = re.compile(r"(?<![\d:])(\d\d?):(\d\d):(\d\d(?:[.,]\d+)?)(?![\d:])\s?([ap]m)?", re.IGNORECASE)


def parse_seconds(cell: str) -> float:
    """Parse ``cell`` as a number, a duration such as 0:01:02.5, or a date and time. Return NaN otherwise."""
    if (number := parse_number(cell)) is not None:
        return number
    parts = [parse_number(part) for part in cell.split(":")]
    if len(parts) <= 3 and None not in parts:
        return sum((part or 0) * 60**power for power, part in enumerate(parts[::-1]))
    try:
        timestamp = datetime.fromisoformat(cell)
    except ValueError:
        return _parse_time_of_day(cell)
    return timestamp.replace(tzinfo=timestamp.tzinfo or UTC).timestamp()


def _parse_time_of_day(cell: str) -> float:
    """Parse the time next to an ambiguous date such as 01/02/2024. Only differences matter, so the date is ignored."""
    if not (match := _TIME_OF_DAY.search(cell)):
        return math.nan
    hours = int(match[1]) % 12 + 12 * (match[4].lower() == "pm") if match[4] else int(match[1])
    return _PLACEHOLDER_MIDNIGHT + 3600 * hours + 60 * int(match[2]) + float(match[3].replace(",", "."))


def convert_to_seconds(times: np.ndarray, frame_numbers: np.ndarray, unit: str) -> np.ndarray | None:
    """Scale a time column to seconds. Absolute times count from the first frame.

    Args:
        times: (R,) the time value of each row.
        frame_numbers: (R,) the frame number of each row.
        unit: Header text that may name the unit. By default, the unit that gives a typical frame rate is used.

    Returns:
        (R,) seconds with NaN for an invalid value, or None if the times do not increase or their unit is unclear.
    """
    valid_mask = np.abs(times) < _MAX_TIME_VALUE
    frame_times = times[valid_mask][np.unique(frame_numbers[valid_mask], return_index=True)[1]]
    if len(frame_times) < 2 or (step := np.quantile(np.diff(frame_times), 0.5, method="lower")) <= 0:
        return None
    stated_scales = (
        scale for name, scale in _UNIT_SCALES.items() if re.search(rf"(?<![a-z]){name}(?![a-z])", unit.lower())
    )
    plausible_scales = (
        scale for scale in _UNIT_SCALES.values() if _TYPICAL_PERIODS[0] <= step * scale <= _TYPICAL_PERIODS[1]
    )
    scale = next(stated_scales, None) or next(plausible_scales, None) or (1.0 if step < 1 else None)
    if scale is None:
        return None
    absolute_times = frame_times[frame_times * scale > _MIN_EPOCH_SECONDS]
    start = absolute_times[0] if 2 * len(absolute_times) > len(frame_times) else 0
    return (np.where(valid_mask, times, np.nan) - start) * scale


def number_rows_by_time(times: np.ndarray) -> np.ndarray:
    """Return a frame number for each row of one track: the row order, unless only sorting restores ``times``."""
    row_numbers = np.arange(len(times))
    if not (np.abs(times) < _MAX_TIME_VALUE).all() or len(np.unique(times)) < len(times):
        return row_numbers
    is_unsorted = np.count_nonzero(np.diff(times) < 0) > max(1, len(times) / 4)
    return times.argsort().argsort() if is_unsorted else row_numbers


def cluster_frames_by_time(times: np.ndarray, persons: np.ndarray) -> np.ndarray:
    """Assign frame indices. Rows share a frame if their times differ by at most a quarter of the frame period.

    Args:
        times: The time value of each row.
        persons: The track index of each row. The period is the median step within a track.
    """
    by_person = np.lexsort((times, persons))
    steps = np.diff(times[by_person])[np.diff(persons[by_person]) == 0]
    period = np.median(steps[steps > 0]) if (steps > 0).any() else np.inf
    order, frames = times.argsort(kind="stable"), np.empty(len(times), np.int64)
    frames[order] = np.cumsum(np.r_[0, np.diff(times[order]) > period / 4])
    return frames
