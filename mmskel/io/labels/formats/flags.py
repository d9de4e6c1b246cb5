"""Columns of 0 and 1, one for each class."""

from mmskel.errors import InputError
from mmskel.io.labels.rows import ATTRIBUTE_COLUMNS, TableLine
from mmskel.io.labels.time_columns import normalize_column_name
from mmskel.utils.text import normalize_label

_FLAGS: dict[str, bool | None] = dict.fromkeys(("0", "", "false", "no"), False)
_FLAGS |= dict.fromkeys(("1", "true", "yes", "x"), True) | dict.fromkeys(("-1", "na", "nan"), None)
_OTHER_COLUMNS = ATTRIBUTE_COLUMNS | {"unnamed", "comment", "comments", "note", "notes", "remark", "remarks", "score"}


def find_flag_columns(names: list[str]) -> dict[int, str]:
    """Return those of the header's ``names`` that may be classes, by index."""
    return {
        index: name for index, name in enumerate(names) if name and normalize_column_name(name) not in _OTHER_COLUMNS
    }


def is_flag(cell: str) -> bool:
    """Return whether ``cell`` says that a class is present, absent or unknown."""
    return _normalize_flag(cell) in _FLAGS


def list_flagged_labels(line: TableLine, columns: dict[int, str]) -> tuple[list[str], bool]:
    """Return the classes that ``line`` marks as present, and whether none is unknown.

    Args:
        line: A line below the header.
        columns: The class name of each column of flags, by index.
    """
    labels, is_complete = [], True
    for index, name in columns.items():
        cell = line.cells[index] if index < len(line.cells) else ""
        if (key := cell if cell in _FLAGS else _normalize_flag(cell)) not in _FLAGS:
            raise InputError(
                f"line {line.number}: expected 0 or 1 in the column {name[:40]!r}, got {cell[:40]!r}. A table needs "
                "a column named label, or a column of 0 and 1 for each class and no others."
            )
        labels += [normalize_label(name)] if _FLAGS[key] else []
        is_complete &= _FLAGS[key] is not None
    return labels, is_complete


def _normalize_flag(cell: str) -> str:
    return normalize_label(cell.replace(",", ".")).lower()
