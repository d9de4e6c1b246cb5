"""One row of a label table, as written, and the columns that all kinds of tables share."""

import re
from collections.abc import Sequence
from math import inf
from typing import Any, NamedTuple

from mmskel.utils.text import casefold_name, normalize_label

NO_FILE = "\0"  # the file of a row whose table names none
SCORED_LABEL = "scored"  # the label of a range that somebody has looked at
MODIFIER_SEPARATOR = "|"
# Normalized column names, in the order of preference.
FILE_COLUMNS = ("file", "filename", "mediafilename", "mediafilepath", "mediafile", "path", "video", "recording")
LABEL_COLUMNS: tuple[str, ...] = ("label", "behavior", "behaviour", "class", "action", "activity", "gesture")
LABEL_COLUMNS += ("annotation", "trialtype", "event", "type")
_COLUMNS_BY_FIELD = {
    "file": FILE_COLUMNS,
    "actor": ("actor", "subject", "individual", "animal", "participant"),
    "recipient": ("recipient", "receiver"),
    "tier": ("tier", "behavioralcategory"),
    "rater": ("rater", "annotator", "observer", "coder", "scorer"),
}
_MODIFIER_COLUMNS = ("modifier", "modifiers")
ATTRIBUTE_COLUMNS = frozenset(("fps", "fpsframes", *_MODIFIER_COLUMNS)).union(*_COLUMNS_BY_FIELD.values())
_PLACEHOLDERS = ("", "NA", "None", "nan", "No focal subject", "Not defined")  # for no value, in R, pandas and BORIS


class LabelRow(NamedTuple):
    """A row of a label table, before it is matched to a recording and converted to an ``Interval``.

    Args:
        location: The table's path and the line number, for messages.
        file: The name of the recording or of its video.
        label: The label's text.
        start: A frame number, or a time in seconds. It is infinite if it is unknown.
        end: Likewise, exclusive.
        in_seconds: Whether ``start`` and ``end`` are in seconds.
        fps: The frame rate, if the table states it.
        is_file_inferred: Whether the table names no file, so that ``file`` is the table's own name.
        is_unit_inferred: Whether the table names no unit, so that ``in_seconds`` was inferred from its numbers.
        problem: Why the row cannot be used, if so. The frames that it may refer to are then unscored.
        is_point: Whether the row is an instant, which labels one frame.
        video_frames: The start and end as 0-based indices of the video's frames, if the table has them beside times.
        source: The table, or the observation in it, that the row is from.
        actor: As written, like ``recipient``, ``tier``, ``rater`` and ``modifiers``.
    """

    location: str
    file: str = NO_FILE
    label: str = ""
    start: float = -inf
    end: float = inf
    in_seconds: bool = False
    fps: float | None = None
    is_file_inferred: bool = False
    is_unit_inferred: bool = False
    problem: str = ""
    is_point: bool = False
    video_frames: tuple[int, int] | None = None
    source: str = ""
    actor: str = ""
    recipient: str = ""
    tier: str = ""
    rater: str = ""
    modifiers: tuple[str, ...] = ()


class TableLine(NamedTuple):
    """The cells of a nonempty line of a table, and its ``location`` for messages."""

    location: str
    cells: list[str]

    @property
    def number(self) -> str:
        """The line number in ``location``."""
        return self.location.rpartition(" ")[2]


def is_scored_label(label: str) -> bool:
    """Return whether ``label`` marks a scored range instead of an action."""
    return casefold_name(label) == SCORED_LABEL


def parse_attributes(header: Sequence[str], cells: Sequence[str]) -> dict[str, Any]:
    """Return the fields of a ``LabelRow`` that ``ATTRIBUTE_COLUMNS`` hold, given a line's normalized ``header``."""
    values = [(name, cell) for name, cell in zip(header, cells, strict=False) if cell not in _PLACEHOLDERS]
    record = dict(reversed(values))
    fields: dict[str, Any] = {
        field: normalize_label(next(filter(None, map(record.get, columns)), ""))
        for field, columns in _COLUMNS_BY_FIELD.items()
    }
    if not any(name in FILE_COLUMNS for name in header):
        fields["file"] = NO_FILE
    parts = (part for name, cell in values if name in _MODIFIER_COLUMNS for part in cell.split(MODIFIER_SEPARATOR))
    modifiers = tuple(modifier for modifier in map(normalize_label, parts) if modifier not in _PLACEHOLDERS)
    return fields | {"modifiers": modifiers, "fps": parse_fps(record.get("fps") or record.get("fpsframes") or "")}


def parse_fps(cell: str) -> float | None:
    """Return the frame rate in ``cell``, or None if it holds none."""
    return float(cell.replace(",", ".")) if re.fullmatch(r"[1-9]\d{0,5}([.,]\d*)?", cell) else None
