"""Resampling of a file's frame numbers and timestamps to the regular grid of array indices that models expect.

Each frame of the file gets its own index, in the order of the frame numbers. Dropped frames and pauses become empty
indices. Jitter and isolated wrong timestamps add none.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mmskel.data.shape_validation import validate_clip_shape
from mmskel.data.timebase import Timebase, get_origin_frame
from mmskel.errors import InputError
from mmskel.limits import MAX_RECORDING_FRAMES

MAX_GAP_STEPS = 1_000  # A longer gap is shortened to this many indices, which bounds its time and memory.

_MIN_REPORTED_GAP_STEPS = 30
_MAX_JITTER = 0.6  # in frame periods
_MAX_PERIOD_ERROR = 0.05  # relative; it accumulates across a gap
_MEDIAN_RADIUS = 2
_MIN_REGULAR_FRACTION = 0.75
_MIN_TICKS_PER_FRAME = 8  # Frame numbers with uneven steps of this size are the ticks of a clock.
_MIN_RESET_SECONDS = 1.0


class FrameGrid(NamedTuple):
    """The result of ``build_frame_grid``.

    Args:
        indices: (R,) the array index of each row.
        frame_count: T, the length of the array.
        timebase: Maps the indices back to the file's frame numbers and seconds.
    """

    indices: np.ndarray
    frame_count: int
    timebase: Timebase


def build_frame_grid(numbers: Sequence[int] | np.ndarray, times: np.ndarray | None = None) -> FrameGrid:
    """Assign an array index to each of R rows.

    Args:
        numbers: (R,) frame numbers in any order. The rows of one frame share a number.
        times: (R,) timestamps in seconds, NaN where unknown. They determine the gaps, unless they do not increase.
    """
    try:
        frame_numbers, row_frames = np.unique(np.asarray(numbers, np.int64), return_inverse=True)
    except OverflowError:
        raise InputError("a frame number exceeds the 64-bit range. Number the frames from 0.") from None
    if len(frame_numbers) < 2:
        first_frame = int(frame_numbers.sum())
        timebase = Timebase(first_frame, origin_frame=get_origin_frame(first_frame))
        return FrameGrid(row_frames, len(frame_numbers), timebase)
    frame_step, steps = _count_number_steps(frame_numbers)
    frame_times = frame_rate = None
    warnings: list[str] = []
    if times is not None and (fit := _fit_times(_get_frame_times(times, row_frames), steps, frame_numbers, warnings)):
        frame_times, steps = fit
        frame_rate = _compute_frame_rate(frame_times, steps)
    for frame in np.flatnonzero(steps > _MIN_REPORTED_GAP_STEPS):
        duration = "" if frame_times is None else f" of {frame_times[frame + 1] - frame_times[frame]:,.1f} s"
        warnings.append(f"a gap{duration} between frames {frame_numbers[frame]} and {frame_numbers[frame + 1]}")
    indices = np.r_[0, np.minimum(steps, MAX_GAP_STEPS).cumsum()].astype(np.int64)
    first_frame, frame_count = int(frame_numbers[0]), int(indices[-1]) + 1
    validate_clip_shape((1, frame_count, 1, 1), MAX_RECORDING_FRAMES)
    is_linear = np.array_equal(frame_numbers, first_frame + frame_step * indices)
    timebase = Timebase(
        first_frame,
        frame_step,
        frame_rate and frame_rate * frame_step,
        None if frame_times is None or not frame_rate else _fill_gaps(frame_times, indices, 1 / frame_rate),
        None if is_linear else _fill_gaps(frame_numbers, indices, frame_step),
        get_origin_frame(first_frame),
        tuple(warnings),
    )
    return FrameGrid(indices[row_frames], frame_count, timebase)


def _count_number_steps(numbers: np.ndarray) -> tuple[int, np.ndarray]:
    """Return the regular step of the ascending ``numbers`` (F,), and the indices (F - 1,) from each to the next."""
    differences = np.diff(numbers)
    divisor, median = int(np.gcd.reduce(differences)), int(np.quantile(differences, 0.5, method="lower"))
    if median == divisor:
        return divisor, differences / divisor
    if np.mean(differences % median == 0) >= _MIN_REGULAR_FRACTION:
        period = float(median)
    elif median >= _MIN_TICKS_PER_FRAME * divisor:
        period = _estimate_period(differences)
    else:
        return divisor, differences / divisor
    unit_steps = np.ones(len(differences))
    lags = _remove_outliers((numbers - numbers[0]) / period - np.arange(len(numbers)))
    return round(period), _add_missing_steps(unit_steps, lags)


def _get_frame_times(row_times: np.ndarray, row_frames: np.ndarray) -> np.ndarray:
    """Return (F,) the earliest of each frame's ``row_times``, or NaN if it has none."""
    frame_times = np.full(row_frames.max() + 1, np.nan)
    np.fmin.at(frame_times, row_frames, row_times)
    return frame_times


def _fit_times(
    times: np.ndarray, steps: np.ndarray, numbers: np.ndarray, warnings: list[str]
) -> tuple[np.ndarray, np.ndarray] | None:
    """Repair the timestamps, and correct the steps by them.

    Args:
        times: (F,) seconds, NaN where unknown.
        steps: (F - 1,) the indices from each frame to the next, according to the frame numbers.
        numbers: (F,) the frame numbers, for the warnings.
        warnings: Receives a description of each reset of the clock. The later timestamps continue from before it.

    Returns:
        The nondecreasing timestamps and the corrected steps, or None if too few of ``times`` increase.
    """
    positions, is_known = np.r_[0, steps.cumsum()], np.isfinite(times)
    periods = np.diff(times[is_known]) / np.diff(positions[is_known])
    if 2 * np.count_nonzero(periods > 0) <= len(periods):
        return None
    period = _estimate_period(periods[periods > 0])
    lags = np.interp(positions, positions[is_known], times[is_known] / period - positions[is_known])
    filtered_lags = _remove_outliers(lags)
    is_valid = is_known & (np.abs(lags - filtered_lags) <= _MAX_JITTER)
    times = np.where(is_valid, times, (positions + filtered_lags) * period)
    differences = np.diff(times)
    is_reset = differences < -_MIN_RESET_SECONDS
    warnings += [
        f"a clock that jumps back {-differences[frame]:,.1f} s at frame {numbers[frame + 1]} (read as continuous)"
        for frame in np.flatnonzero(is_reset)
    ]
    shifts = np.r_[0, np.where(is_reset, steps * period - differences, 0).cumsum()]
    times = np.maximum.accumulate(times + shifts)
    return (times, _add_missing_steps(steps, filtered_lags + shifts / period)) if times[-1] > times[0] else None


def _compute_frame_rate(times: np.ndarray, steps: np.ndarray) -> float:
    """Return the mean indices per second outside long gaps, given ``times`` (F,) and ``steps`` (F - 1,)."""
    is_short = steps <= _MIN_REPORTED_GAP_STEPS
    if seconds := np.diff(times)[is_short].sum():
        return float(steps[is_short].sum() / seconds)
    return float(steps.sum() / (times[-1] - times[0]))


def _estimate_period(differences: np.ndarray) -> float:
    """Return the mean of the positive ``differences`` near their median. It averages out rounding and jitter."""
    median = np.quantile(differences, 0.5, method="lower")
    return float(differences[np.abs(differences - median) < _MAX_JITTER * median].mean())


def _remove_outliers(lags: np.ndarray) -> np.ndarray:
    """Apply a median filter to each frame's lag behind a regular clock. It preserves gaps, also those at the ends."""
    length = 2 * _MEDIAN_RADIUS + 1
    ends = min(lags[0], np.median(lags[:length])), max(lags[-1], np.median(lags[-length:]))
    padded = np.pad(lags, _MEDIAN_RADIUS, constant_values=ends)
    return np.median(sliding_window_view(padded, length), 1)


def _add_missing_steps(steps: np.ndarray, lags: np.ndarray) -> np.ndarray:
    """Add to ``steps`` (F - 1,) each change of ``lags`` (F,) that exceeds jitter. Rounding errors do not accumulate."""
    changes = np.diff(lags)
    changes[np.abs(changes) <= _MAX_JITTER + _MAX_PERIOD_ERROR * (steps - 1)] = 0
    is_long = np.abs(changes) > MAX_GAP_STEPS  # Their magnitude would absorb the others in a sum.
    rounded = np.diff(np.r_[0, np.rint(np.where(is_long, 0, changes).cumsum())])
    return np.maximum(steps + np.where(is_long, np.rint(changes), rounded), 1)


def _fill_gaps(values: np.ndarray, indices: np.ndarray, step: float) -> np.ndarray:
    """Return (T,) ``values`` at their ``indices``, and between them extrapolate by ``step`` from the nearer one.

    So a gap that was shortened lacks its middle, and an interval that ends or starts in a gap keeps its bounds.
    """
    all_indices = np.arange(indices[-1] + 1)
    previous, following = indices.searchsorted(all_indices, "right") - 1, indices.searchsorted(all_indices)
    nearest = np.where(2 * all_indices < indices[previous] + indices[following], previous, following)
    filled = values[nearest] + (all_indices - indices[nearest]) * step
    return np.maximum.accumulate(np.minimum(np.maximum(filled, values[previous] + step), values[following]))
