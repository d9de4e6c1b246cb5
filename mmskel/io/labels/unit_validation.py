"""Validation of a unit that a label table does not state, against the recordings that it describes."""

from collections.abc import Mapping, Sequence

from mmskel.data.clip import Clip
from mmskel.errors import InputError
from mmskel.io.labels.intervals import convert_rows_to_intervals
from mmskel.io.labels.rows import LabelRow, is_scored_label
from mmskel.io.labels.time_columns import UNIT_HINT

_MIN_TYPICAL_FPS = 15  # for a recording without a rate
_MIN_FITTING_FRACTION = 0.8


def validate_inferred_units(recordings: Sequence[Clip], rows: Mapping[str, Sequence[LabelRow]]) -> None:
    """Reject an inferred unit in which most rows miss their recordings, and integers that fit them as seconds too.

    Args:
        recordings: With their frame rates, where known.
        rows: The rows by recording name.
    """
    for in_seconds in (False, True):
        pairs = [
            (row, recording)
            for recording in recordings
            for row in rows.get(recording.name, ())
            if row.is_unit_inferred and row.in_seconds == in_seconds and row.end > row.start and not row.problem
        ]
        if not pairs:
            continue
        location, unit = pairs[0][0].location, "seconds" if in_seconds else "frames"
        if not in_seconds and could_be_seconds(pairs):
            raise InputError(
                f"{location}: the times could be frames or whole seconds, since as frames they cover only the start "
                f"of their recordings. {UNIT_HINT}"
            )
        usable_count = sum(
            is_usable for row, recording in pairs for _, is_usable in convert_rows_to_intervals([row], recording, [])
        )
        if 2 * usable_count < len(pairs):
            raise InputError(
                f"{location}: the table states no unit, and as {unit} only {usable_count:,} of {len(pairs):,} lines "
                f"fit their recordings. {UNIT_HINT}"
            )


def could_be_seconds(pairs: Sequence[tuple[LabelRow, Clip]]) -> bool:
    """Return whether most rows in frames, and every scored one, would fit their recordings as seconds too."""
    misfits = [row for row, recording in pairs if not _fits_as_seconds(row, recording)]
    has_scored_misfit = any(is_scored_label(row.label) for row in misfits)
    return len(pairs) - len(misfits) >= _MIN_FITTING_FRACTION * len(pairs) and not has_scored_misfit


def _fits_as_seconds(row: LabelRow, recording: Clip) -> bool:
    """Return whether ``row``, read as seconds, lies within ``recording`` and covers other frames than it does now."""
    if not recording.timebase.frame_rate and row.end - row.start >= _MIN_TYPICAL_FPS:
        return False  # Nothing suggests seconds: there is no rate, and the action is long enough in frames.
    timebase = recording.timebase.with_default_fps(_MIN_TYPICAL_FPS)
    start, end = (timebase.get_seconds(index) or 0 for index in (0, recording.keypoint.shape[1]))
    is_distinct = timebase.find_index_at_seconds(row.end) != timebase.find_index_at_frame(row.end)
    return is_distinct and start - 1 <= row.start and row.end <= end + 1
