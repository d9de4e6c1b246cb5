"""CSV files that a spreadsheet opens with the right encoding, and without evaluating any text as a formula."""

import csv
import io
import os
import re
import zlib
from collections.abc import Iterable
from pathlib import Path

from mmskel.utils.atomic_write import atomic_write
from mmskel.utils.outputs import OutputKind

_DECIMAL_PLACES = 4
_FORMULA = re.compile(r"'*(\s*[-=+@]|[\t\r])")  # The apostrophes make the escaping reversible.
_NANOSECONDS = 10**9
_TIMESTAMP_RESOLUTION = 100  # in nanoseconds, on NTFS


def write_csv(rows: Iterable[Iterable[object]], path: Path) -> None:
    """Write ``rows`` to ``path``, with strings quoted, floats rounded and None as an empty field.

    Excel needs a byte order mark to read UTF-8, so a file that is not ASCII has one.
    """
    buffer = io.StringIO()
    csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_format_cell, row) for row in rows)
    text = buffer.getvalue()
    with atomic_write(path) as file:
        file.write(text.encode("ascii" if text.isascii() else "utf-8-sig", "backslashreplace"))


def _format_cell(value: object) -> object:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula, and round floats."""
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) else value
    return round(value, _DECIMAL_PLACES) if isinstance(value, float) else value


def unescape_formula(cell: str) -> str:
    """Remove the apostrophe that ``write_csv`` prefixes to the text of a formula."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def define_csv_kind(name: str) -> OutputKind:
    """Return a kind for ``write_csv_output``.

    CSV has no room for a checksum trailer, so the checksum is the fraction of a second in the modification time. A
    file that loses it, by an edit, a copy or a coarse file system, is replaced only on request.
    """
    return OutputKind(name, ".csv", lambda path: path.stat().st_mtime_ns % _NANOSECONDS == _compute_stamp(path, name))


def write_csv_output(path: Path, kind: OutputKind, rows: Iterable[Iterable[object]]) -> None:
    """``write_csv`` with the checksum of ``kind``. The caller has validated ``path``."""
    write_csv(rows, path)
    stat = path.stat()
    previous_second = (stat.st_mtime_ns // _NANOSECONDS - 1) * _NANOSECONDS
    os.utime(path, ns=(stat.st_atime_ns, previous_second + _compute_stamp(path, kind.name)))


def _compute_stamp(path: Path, kind_name: str) -> int:
    checksum = zlib.crc32(path.read_bytes(), zlib.crc32(kind_name.encode()))
    return checksum * _TIMESTAMP_RESOLUTION % _NANOSECONDS
