"""The mapping between array indices, a file's frame numbers and seconds."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mmskel.utils.text import escape_control_characters, format_name_list


@dataclass(frozen=True, eq=False, slots=True)
class Timebase:
    """Maps the frame indices of an array to the frame numbers and seconds of its source, and back.

    An index may be one past the last frame, as the exclusive end of an interval is.

    Args:
        first_frame: The frame number at index 0.
        frame_step: The difference between the frame numbers of consecutive indices.
        fps: Frame numbers per second, if known.
        times: (T,) nondecreasing timestamps in seconds, if the source has them.
        frame_numbers: (T,) nondecreasing frame numbers, if they deviate from ``frame_step``. The empty indices of a
            pause that the source does not number have the number of the next frame.
        origin_frame: The frame number at 0 seconds, for a source without ``times``.
        warnings: A description of each long gap and each reset of the source's clock.
    """

    first_frame: int = 0
    frame_step: int = 1
    fps: float | None = None
    times: np.ndarray | None = None
    frame_numbers: np.ndarray | None = None
    origin_frame: int = 0
    warnings: tuple[str, ...] = ()

    @property
    def frame_rate(self) -> float | None:
        """Array frames per second, if known: ``fps / frame_step``, or else the mean rate of ``times``."""
        if self.fps:
            return self.fps / self.frame_step
        if self.times is not None and len(self.times) > 1 and self.times[-1] > self.times[0]:
            return float((len(self.times) - 1) / (self.times[-1] - self.times[0]))
        return None

    def get_frame_number[Index: (int, np.ndarray)](self, index: Index) -> Index:
        """Return the source's frame number for an index, or for each of an array of indices."""
        if self.frame_numbers is None or not len(self.frame_numbers):
            return self.first_frame + index * self.frame_step
        number = _get_value(self.frame_numbers, index, self.frame_step)
        return number if isinstance(index, np.ndarray) else int(number)

    def get_seconds(self, index: int) -> float | None:
        """Return the start time of the frame at ``index``, or None if the rate is unknown."""
        if not (frame_rate := self.frame_rate):
            return None
        if self.times is not None and len(self.times):
            return float(_get_value(self.times, index, 1 / frame_rate))
        return (self.get_frame_number(index) - self.origin_frame) / (self.fps or frame_rate)

    def find_index_at_frame(self, frame_number: float, is_end: bool = False) -> int:
        """Return the index nearest to ``frame_number``. It may lie outside the array.

        Args:
            frame_number: In the source's numbering.
            is_end: Whether it is an exclusive end, which lies before a pause that precedes that frame.
        """
        if self.frame_numbers is None or not len(self.frame_numbers):
            return round((frame_number - self.first_frame) / self.frame_step)
        return _find_nearest_index(self.frame_numbers, frame_number, self.frame_step, is_end)

    def find_index_at_seconds(self, seconds: float, is_end: bool = False) -> int | None:
        """Like ``find_index_at_frame``, for a time. Return None if the rate is unknown."""
        if self.times is not None and len(self.times) and (frame_rate := self.frame_rate):
            return _find_nearest_index(self.times, seconds, 1 / frame_rate, is_end)
        return self.find_index_at_frame(self.origin_frame + seconds * self.fps, is_end) if self.fps else None

    def slice_frames(self, frames: slice, frame_count: int) -> "Timebase":
        """Return the timebase of the consecutive ``frames`` of an array with ``frame_count`` frames."""
        return Timebase(
            self.get_frame_number(frames.indices(frame_count)[0]),
            self.frame_step,
            self.fps,
            None if self.times is None else self.times[frames],
            None if self.frame_numbers is None else self.frame_numbers[frames],
            self.origin_frame,
            self.warnings,
        )

    def with_default_fps(self, fps: float | None) -> "Timebase":
        """Return this timebase with the given ``fps``, unless it has its own rate."""
        return self if self.frame_rate else replace(self, fps=fps)

    def format_warnings(self, name: object) -> list[str]:
        """Return one message that lists the ``warnings`` for the file ``name``, or none if there are none."""
        message = f"Warning: {escape_control_characters(name)} has {format_name_list(self.warnings, 3)}."
        return [message] if self.warnings else []


def get_origin_frame(first_frame: int) -> int:
    """Return the frame number at 0 seconds. A file whose first frame is 1 counts from 1, and any other from 0."""
    return int(first_frame == 1)


def _get_value(values: np.ndarray, index: Any, step: float) -> Any:
    """Return ``values[index]``, extrapolated by ``step`` outside the array."""
    inner_index = np.clip(index, 0, len(values) - 1)
    return values[inner_index] + (index - inner_index) * step


def _find_nearest_index(values: np.ndarray, value: float, step: float, prefers_first: bool) -> int:
    """Invert ``_get_value`` in logarithmic time. Of equal ``values``, take the last unless ``prefers_first``."""
    following = bisect_left(values, value)
    nearest = min(values[max(following - 1, 0) : following + 1], key=lambda candidate: abs(candidate - value))
    steps_outside = 0 if 0 < following < len(values) else round((value - nearest) / step)
    if steps_outside:
        return steps_outside + (len(values) - 1 if following else 0)
    return bisect_left(values, nearest) if prefers_first else bisect_right(values, nearest) - 1
