"""Motion capture text files: a header of several rows, then a row per frame that starts with the frame number."""

import csv
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmskel.data.clip import Clip
from mmskel.errors import InputError
from mmskel.io.formats.poses import create_empty_clip
from mmskel.io.options import ReadOptions
from mmskel.io.tables.dialect import TableSpec, iter_rows
from mmskel.io.tables.named_points import NamedPoint, select_columns
from mmskel.io.tables.numbers import parse_number
from mmskel.io.tables.pivot import pivot_to_clips
from mmskel.io.tables.rows import read_rows
from mmskel.limits import validate_fps

_DELIMITERS = "\t;,| "
_MAX_HEADER_LINES = 40
_SIGNATURE_BYTES = 4096
_TIME_TOLERANCE_SECONDS = 1e-3  # Writers round the time column to milliseconds or finer.

HeaderRows = list[list[str]]


class MocapHeader(NamedTuple):
    """The parsed header of a motion capture text file.

    Args:
        table: The delimiter and the extent of the data rows.
        points: The markers or bones, with their x, y and z columns.
        fps: The frame rate that the header states.
        has_time_column: Whether the second column holds seconds. Otherwise frame 1 is at time 0.
    """

    table: TableSpec
    points: list[NamedPoint]
    fps: float
    has_time_column: bool = True


def has_signature(path: Path, pattern: bytes) -> bool:
    """Return whether one of the first lines of the file at ``path`` starts with ``pattern``, in any letter case."""
    with path.open("rb") as file:
        return bool(re.search(rb"(?i)(?:^|[\r\n])[^\w\r\n]*" + pattern, file.read(_SIGNATURE_BYTES)))


def read_header_rows(path: Path, is_last_row: Callable[[list[str]], bool], description: str) -> tuple[HeaderRows, str]:
    """Return the stripped cells of each header line of the file at ``path``, and the delimiter.

    Args:
        path: The file.
        is_last_row: Recognizes the last line of the header, given its case-folded cells.
        description: What that line holds, for the error message.
    """
    with path.open(encoding="utf-8-sig") as file:
        lines = list(islice(file, _MAX_HEADER_LINES))
    if not any(map(str.strip, lines)):
        raise InputError("the file is empty. Export it again, or remove it.")
    for delimiter in _DELIMITERS:
        rows: HeaderRows = []
        reader = csv.reader(lines, delimiter=delimiter)
        with suppress(csv.Error):
            for cells in reader:
                rows += [[]] * (reader.line_num - len(rows) - 1)  # A quoted cell may span lines.
                rows.append([cell.strip() for cell in cells])
                if is_last_row([cell.casefold() for cell in rows[-1]]):
                    return rows, delimiter
    raise InputError(f"the header has no row with {description}. The file is truncated or in another format.")


def parse_frame_rate(name: str, cell: str) -> float:
    """Parse and validate the ``cell`` of the header field ``name``."""
    if not cell or (fps := parse_number(cell)) is None:
        raise InputError(f"expected a frame rate as the header's {name}, got {cell[:40]!r}.")
    validate_fps(f"the header's {name}", fps)
    return fps


def read_mocap_rows(path: Path, header: MocapHeader, options: ReadOptions) -> Clip:
    """Read the data rows that follow ``header`` in the file at ``path``, with the layout of ``options``."""
    columns, description = select_columns(header.points, "xyz", options.layout)
    columns.key_indices = {"frame": 0, "time": 1} if header.has_time_column else {"frame": 0}
    rows = read_rows(iter_rows(path, header.table), header.table, columns, options)
    if not len(rows.line_numbers):
        return create_empty_clip(0, options)
    frames, times = rows.keys["frame"], rows.keys.get("time")
    exact_times = (frames - 1) / header.fps if times is None else times[0] + (frames - frames[0]) / header.fps
    tolerance = max(_TIME_TOLERANCE_SECONDS, 0.5 / header.fps)
    is_regular = times is None or np.allclose(times, exact_times, 0, tolerance)
    rows.keys["time"] = exact_times if is_regular else rows.keys["time"]
    (clip,) = pivot_to_clips(replace(rows, time_unit="seconds"), columns, options)
    clip.timebase = replace(clip.timebase, fps=header.fps if is_regular else clip.timebase.fps or header.fps)
    clip.format_description = description
    return clip
