"""The entries of a recording's record that hold its labels.

Version 2 has only ``intervals``, which are disjoint. Version 3 lets them overlap, and adds the optional entries
``interval_attributes``, ``scored_ranges`` and ``track_names``.
"""

import reprlib
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
import numpy as np

from mmskel.data.clip import Clip, Recording
from mmskel.data.intervals import Interval, ScoredRange
from mmskel.errors import InputError
from mmskel.io.annotations.schema import convert_stored_value

_Index = Annotated[int, msgspec.Meta(ge=0)]


class _StoredAttributes(msgspec.Struct, omit_defaults=True):
    """The optional fields of an ``Interval``, in its order."""

    actor: _Index | None = None
    recipient: _Index | None = None
    tier: str = ""
    rater: str = ""
    modifiers: tuple[str, ...] = ()
    actor_name: str = ""
    recipient_name: str = ""


class _StoredLabels(msgspec.Struct, omit_defaults=True):
    interval_attributes: list[_StoredAttributes] | None = None
    scored_ranges: list[tuple[_Index, _Index, str]] | None = None
    track_names: list[str] | None = None


def build_label_fields(recording: Recording) -> dict[str, Any]:
    """Return the entries that store the labels of ``recording``. Those with default values are omitted."""
    attributes = [_StoredAttributes(*interval[3:]) for interval in recording.intervals]
    ranges = recording.scored_ranges
    has_name_per_row = recording.track_indices is None and len(recording.track_names or ()) == len(recording.keypoint)
    stored = _StoredLabels(
        attributes if any(entry != _StoredAttributes() for entry in attributes) else None,
        None if ranges is None else [(start, end, rater) for start, end, rater in ranges],
        recording.track_names if has_name_per_row else None,
    )
    rows = np.array([interval[:3] for interval in recording.intervals], np.int64).reshape(-1, 3)
    return {"intervals": rows, **msgspec.to_builtins(stored)}


def parse_recording_labels(clip: Clip, record: Mapping[str, Any]) -> Recording:
    """Return the unlabeled ``clip`` with the labels in its ``record``."""
    person_count, frame_count = clip.keypoint.shape[:2]
    rows = _parse_interval_rows(record.get("intervals"), frame_count)
    stored = convert_stored_value(record, _StoredLabels, "its labels are corrupt")
    attributes = stored.interval_attributes or [_StoredAttributes()] * len(rows)
    persons = [index for entry in attributes for index in (entry.actor, entry.recipient) if index is not None]
    if len(attributes) != len(rows) or max(persons, default=-1) >= person_count:
        raise _make_error(record, "interval_attributes", f"{len(rows):,} entries with persons below {person_count}")
    if not all(start < end <= frame_count for start, end, _ in stored.scored_ranges or ()):
        raise _make_error(record, "scored_ranges", f"rows of start, end and rater within {frame_count:,} frames")
    if stored.track_names is not None and len(stored.track_names) != person_count:
        raise _make_error(record, "track_names", f"{person_count} names")
    clip.track_names = stored.track_names
    intervals = (Interval(*row, **msgspec.structs.asdict(entry)) for row, entry in zip(rows, attributes, strict=True))
    ranges = None if stored.scored_ranges is None else list(map(ScoredRange._make, stored.scored_ranges))
    return Recording.from_clip(clip, intervals, ranges)


def _parse_interval_rows(rows: Any, frame_count: int) -> list[tuple[int, int, int]]:
    if isinstance(rows, np.ndarray) and rows.dtype.kind == "i" and rows.shape[1:] == (3,):
        _, starts, ends = rows.T
        if (rows >= 0).all() and (starts[:-1] <= starts[1:]).all() and ((starts < ends) & (ends <= frame_count)).all():
            return rows.tolist()
    expected = f"rows of label, start and end within {frame_count:,} frames, sorted by start"
    raise _make_error({"intervals": rows}, "intervals", expected)


def _make_error(record: Mapping[str, Any], key: str, expected: str) -> InputError:
    return InputError(f"expected '{key}' as {expected}, but found {reprlib.repr(record[key])}. Prepare the file again.")
