"""The time columns of a label table: their names, their unit and their numbers."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from mmskel.errors import InputError
from mmskel.utils.text import escape_control_characters

UNIT_HINT = "To state the unit, name the columns start_frame,end_frame or start_seconds,end_seconds or start_ms,end_ms."
START_PREFIXES, END_PREFIXES = ("start", "begin", "onset", "from"), ("end", "stop", "offset", "to")
DURATION_PREFIXES = ("duration", "length")


class Unit(NamedTuple):
    """The unit of a time column.

    Args:
        seconds: The seconds per unit, or None for frames.
        is_inferred: Whether the table does not state it, so that it must be validated against the recordings.
    """

    seconds: float | None
    is_inferred: bool = False


# The unit by the suffix of a normalized column name.
_UNIT_SUFFIXES: dict[str, Unit | None] = {"": None, "time": Unit(1.0, is_inferred=True)}
_UNIT_SUFFIXES |= dict.fromkeys(("frame", "frames"), Unit(None))
_UNIT_SUFFIXES |= dict.fromkeys(("ms", "msec", "milliseconds", "timems", "timemsec"), Unit(0.001))
_UNIT_SUFFIXES |= dict.fromkeys(("s", "sec", "secs", "second", "seconds", "times", "timesec", "timeseconds"), Unit(1.0))
_UNIT_SUFFIXES |= dict.fromkeys(("timessmsec", "timehhmmssms"), Unit(1.0))  # ELAN's

_HMS = re.compile(r"(?:(\d{1,9}):)?(\d{1,9}):(\d{1,9}(?:\.\d*)?)")
_NUMBER = re.compile(r"[-+]?(\d{1,15}(\.\d*)?|\.\d+)([eE][-+]?\d\d?)?")
_GROUPED_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}([.,'\s])\d{3}(?:\1\d{3})*(?:(?!\1)([.,])\d+)?")
_AMBIGUOUS_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")


def normalize_column_name(name: str) -> str:
    """Return the lowercase letters of ``name``."""
    return re.sub("[^a-z]", "", name.lower())


def find_time_column(header: Sequence[str], prefixes: Sequence[str]) -> tuple[str, Unit | None] | None:
    """Return the first of the normalized ``header`` that has one of ``prefixes``, and the unit that it names."""
    units = {prefix + suffix: unit for prefix in prefixes for suffix, unit in _UNIT_SUFFIXES.items()}
    units |= {f"frame{prefix}": Unit(None) for prefix in prefixes}
    return next(((name, units[name]) for name in header if name in units), None)


def find_decimal_mark(cells: Iterable[str]) -> str:
    """Return the decimal mark of the time ``cells`` of a table. Reject one in which 1,200 is ambiguous."""
    marks, ambiguous_cells, has_integers = set(), [], False
    for cell in cells:
        if _AMBIGUOUS_NUMBER.fullmatch(cell):
            ambiguous_cells.append(cell)
        elif match := _GROUPED_NUMBER.fullmatch(cell):
            marks.add(match[2] or {".": ",", ",": "."}.get(match[1], ""))
        elif match := re.fullmatch(r"[-+\d:]*([.,])\d+", cell):
            marks.add(match[1])
        else:
            has_integers |= cell.isdecimal() and bool(cell.strip("0"))
    marks -= {""}
    if not marks and not has_integers:
        marks = {cell[-4] for cell in ambiguous_cells}
    if ambiguous_cells and len(marks) != 1:
        raise InputError(
            f"{ambiguous_cells[0]!r} could have a decimal mark or a thousands separator. Save the times without "
            "thousands separators, and with the same number of decimals."
        )
    return max(marks, default=".")


def parse_time(cell: str, decimal_mark: str = ".") -> float:
    """Parse a number, or hh:mm:ss.ms as seconds. ``decimal_mark`` decides 1,200. Raise ``ValueError`` otherwise."""
    cell = unicodedata.normalize("NFKC", cell)
    grouped = _GROUPED_NUMBER.fullmatch(cell)
    is_grouped = grouped and not (_AMBIGUOUS_NUMBER.fullmatch(cell) and grouped[1] == decimal_mark)
    text = (cell.replace(grouped[1], "") if grouped and is_grouped else cell).replace(",", ".")
    if match := _HMS.fullmatch(text):
        return 3600 * int(match[1] or 0) + 60 * int(match[2]) + float(match[3])
    if not _NUMBER.fullmatch(text):
        raise ValueError(f"{cell[:40]!r} is not a number")
    return float(text)


def resolve_unit(named_units: Iterable[Unit | None], times: Sequence[Sequence[str]], decimal_mark: str) -> Unit:
    """Return the unit of a table.

    Args:
        named_units: What each time column's name says. If nothing, integers are frames, and fractions or mm:ss in most
            lines are seconds.
        times: The time cells of each line.
        decimal_mark: The result of ``find_decimal_mark``.
    """
    units = {unit for unit in named_units if unit}
    if len({unit.seconds for unit in units}) > 1:
        raise InputError(f"its time columns have different units. {UNIT_HINT}")
    if units and min(units).seconds != 1 and any(_HMS.match(cell) for cells in times for cell in cells):
        raise InputError(f"its columns of frames or milliseconds contain times as mm:ss. {UNIT_HINT}")
    if units:
        return min(units)
    in_seconds = [cells for cells in times if any(_looks_like_seconds(cell, decimal_mark) for cell in cells)]
    if in_seconds and 2 * len(in_seconds) <= len(times):
        raise InputError(
            f"its times could be frames or seconds: they are integers in all but {len(in_seconds):,} of "
            f"{len(times):,} lines, such as {escape_control_characters(' to '.join(in_seconds[0])[:60])}. {UNIT_HINT}"
        )
    return Unit(1.0 if in_seconds else None, is_inferred=True)


def _looks_like_seconds(cell: str, decimal_mark: str) -> bool:
    try:
        return not parse_time(cell, decimal_mark).is_integer() or ":" in cell
    except ValueError:
        return False
