"""BORIS's exports: aggregated events, with one line for each, and tabular events, with a START and a STOP line.

An event's time is the observation's time offset, plus the durations of the earlier media files of player 1, plus the
time in its own file. The column of the media file's name is not relied on, since BORIS 8 ignores the offset there.
"""

import re
from collections.abc import Iterator
from itertools import accumulate
from math import inf
from typing import NamedTuple

from mmskel.io.labels.formats.plain import parse_interval_lines
from mmskel.io.labels.rows import NO_FILE, LabelRow, TableLine, parse_attributes, parse_fps
from mmskel.io.labels.time_columns import normalize_column_name, parse_time
from mmskel.utils.text import casefold_name

_PAIRED_COLUMNS = ["Start (s)", "Stop (s)", "Image index start", "Image index stop"]
_NO_MEDIA = ("", NO_FILE, "LIVE", "Not found")
_NO_DURATIONS = "its time depends on earlier media files, which needs the Source and Media duration columns of BORIS 8"

_Record = dict[str, str]  # a line's cells by normalized column name


class _MediaFile(NamedTuple):
    """A file of player 1, with its ``start`` and ``end`` in seconds after the start of the first one."""

    name: str
    start: float
    end: float
    fps: float | None


def is_boris_header(header: list[str]) -> bool:
    """Return whether the normalized ``header`` is that of an aggregated or a tabular export."""
    names = set(header)
    is_aggregated = {"starts", "stops"} <= names and bool({"observationid", "behaviortype", "timeoffsets"} & names)
    return "behavior" in names and (is_aggregated or ("time" in names and bool({"status", "behaviortype"} & names)))


def parse_boris_lines(names: list[str], lines: list[TableLine], preamble: list[TableLine]) -> list[LabelRow]:
    """Return a row for each event and each media file that it lies in, in the times of that file.

    Args:
        names: The header.
        lines: The lines below it.
        preamble: The lines above it, in which BORIS 7 describes the observation.
    """
    header = list(map(normalize_column_name, names))
    if "starts" not in header:
        lines = list(_pair_events(header, lines))
        names, header = [*_PAIRED_COLUMNS, *names], [*map(normalize_column_name, _PAIRED_COLUMNS), *header]
    defaults = {normalize_column_name(cells[0]): cells[1] for _, cells in reversed(preamble) if cells[1:]}
    records = [defaults | dict(zip(header, line.cells, strict=False)) for line in lines]
    _fill_observation_columns(records)
    rows = [
        _convert_event(row, record) for row, record in zip(parse_interval_lines(names, lines), records, strict=True)
    ]
    first_files = {row.source: defaults.get("player", row.file) for row in sorted(rows, key=lambda row: -row.start)}
    media_rows: list[LabelRow] = []
    for row, record in zip(rows, records, strict=True):
        if playlist := _parse_playlist(record):
            media_rows += _split_by_media_file(row, playlist)
        elif row.file in (first_files[row.source], row.source) and ";" not in record.get("mediadurations", ""):
            media_rows.append(row)
        else:
            media_rows.append(row._replace(start=-inf, end=inf, problem=_NO_DURATIONS))
    return media_rows


def _fill_observation_columns(records: list[_Record]) -> None:
    """Fill the cells that describe the observation in lines that lack them, such as those added in a spreadsheet."""
    for column in ("source", "timeoffsets", "mediadurations"):
        values = {record.get("observationid"): record[column] for record in records if record.get(column)}
        for record in records:
            record[column] = record.get(column) or values.get(record.get("observationid"), "")


def _pair_events(header: list[str], lines: list[TableLine]) -> Iterator[TableLine]:
    """Yield one line for each event, after the cells of ``_PAIRED_COLUMNS``. Those of a missing line are empty."""
    open_events: dict[tuple[object, ...], tuple[TableLine, _Record]] = {}

    def build_line(line: TableLine, start: _Record, stop: _Record) -> TableLine:
        cells = [record.get(column, "") for column in ("time", "imageindex") for record in (start, stop)]
        return TableLine(line.location, [*cells, *line.cells])

    for line in lines:
        record, attributes = dict(zip(header, line.cells, strict=False)), parse_attributes(header, line.cells)
        key = (
            record.get("observationid"),
            *map(casefold_name, (record.get("behavior", ""), attributes["actor"])),
            attributes["modifiers"],
        )
        if (status := _get_status(record)) == "START":
            if key in open_events:
                yield build_line(*open_events[key], {})
            open_events[key] = line, record
        elif status == "STOP":
            yield build_line(*open_events.pop(key, (line, {})), record)
        else:
            yield build_line(line, record, record if status == "POINT" else {})
    yield from (build_line(line, record, {}) for line, record in open_events.values())


def _get_status(record: _Record) -> str:
    return (record.get("status") or record.get("behaviortype") or "").upper()


def _convert_event(row: LabelRow, record: _Record) -> LabelRow:
    """Add BORIS's own columns in ``record`` to ``row``, and subtract the time offset."""
    observation = record.get("observationid", "")
    file = (observation or row.file) if row.file in _NO_MEDIA else row.file
    row = row._replace(file=file, source=observation, is_point=_get_status(record) == "POINT")
    if "time" in record and not (record["starts"] and record["stops"]):
        row = row._replace(problem=f"expected a pair of START and STOP, but found {_get_status(record)[:20]!r} alone")
    indices = [re.fullmatch(r"(\d{1,15})([.,]0*)?", record.get(f"imageindex{end}", "")) for end in ("start", "stop")]
    if indices[0] and indices[1]:
        row = row._replace(video_frames=(int(indices[0][1]), int(indices[1][1])))
    try:
        offset = _parse_seconds(record.get("timeoffsets") or "0")
    except ValueError as error:
        return row._replace(start=-inf, end=inf, video_frames=None, problem=f"its time offset {error}")
    return row._replace(start=row.start - offset, end=row.end - offset)


def _parse_seconds(cell: str) -> float:
    """BORIS writes no thousands separators, so a comma is the decimal mark of a spreadsheet that saved the file."""
    return parse_time(cell, "," if "," in cell else ".")


def _parse_playlist(record: _Record) -> list[_MediaFile]:
    """Return the media files of player 1, or none unless the export has all that their times depend on."""
    if not (match := re.match(r"player\s#1:\s?([^|]+)", record.get("source", ""))):
        return []
    names = match[1].split(";")
    durations, rates = (
        [*text.partition("|")[0].split(";"), *[""] * len(names)]
        for text in (record.get("mediadurations", ""), record.get("fps") or record.get("fpsframes", ""))
    )
    try:
        starts = list(accumulate(map(_parse_seconds, durations[: len(names) - 1]), initial=0.0))
    except ValueError:
        return []
    return list(map(_MediaFile, names, starts, [*starts[1:], inf], map(parse_fps, rates)))


def _split_by_media_file(row: LabelRow, playlist: list[_MediaFile]) -> Iterator[LabelRow]:
    """Yield the part of ``row`` in each file of ``playlist``."""
    low, high = sorted((row.start, row.end))
    files = [file for file in playlist if low < file.end and (high > file.start or low == file.start)] or playlist[:1]
    for file in files:
        start = row.start if file is files[0] else file.start
        end = row.end if file is files[-1] else file.end
        frames = row.video_frames if len(files) == 1 else None
        if frames and file.start and not (file.fps and frames[0] < (start - file.start / 2) * file.fps):
            frames = None  # Nothing shows that the indices count from the start of this file.
        yield row._replace(
            file=file.name, fps=file.fps, start=start - file.start, end=end - file.start, video_frames=frames
        )
