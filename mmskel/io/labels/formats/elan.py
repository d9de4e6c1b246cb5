"""Parsing of ELAN's tab-delimited text export, which has no header.

A line's cells are tier, participant, begin, end, duration, annotation and, in a multi-file export, the file name. Only
the times and the annotation are always present, and each time comes in up to four formats.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import unquote

from mmskel.errors import InputError
from mmskel.io.labels.rows import NO_FILE, LabelRow, TableLine
from mmskel.io.tables.timestamps import parse_seconds
from mmskel.utils.text import escape_control_characters, normalize_label

# Seconds per unit, by the pattern of each time format, in the order in which ELAN writes them. A timecode may follow.
_TIME_FORMATS = {r"\d{1,9}:\d\d:\d\d\.\d+": 1.0, r"\d{1,15}\.\d+": 1.0, r"\d{1,15}": 0.001}
_ANY_TIME = re.compile("|".join([*_TIME_FORMATS, r"\d+:\d\d:\d\d[:;]\d+"]))
_MEDIA_HEADER = re.compile(r"#(.+?) -- offset: (-?\d{1,15})")
_MAX_FORMAT_COUNT = len(_TIME_FORMATS) + 1
_MAX_LEADING_CELLS = 8  # before the begin time


class _Parse(NamedTuple):
    row: LabelRow
    trailing_cell_count: int
    is_verified: bool  # whether the line has a feature of ELAN's export that another headerless table would lack


class Media(NamedTuple):
    """The master media ``file`` of some annotations, and its time in seconds at the start of their timeline."""

    file: str
    offset: float = 0.0


def extract_media_headers(lines: list[TableLine]) -> tuple[list[TableLine], dict[str, Media]]:
    """Return the ``lines`` that are not media headers, and by location the media of those that follow one.

    Each annotation file's lines may start with its name and a header for each media file, the master first.
    """
    body: list[TableLine] = []
    media_by_location: dict[str, Media] = {}
    media, follows_header = None, False
    for line in lines:
        text = ",".join(filter(None, line.cells))
        if match := _MEDIA_HEADER.match(text):
            media = media if follows_header else Media(unquote(match[1]), int(match[2]) / 1000)
        elif text in line.cells and text.lower().endswith(".eaf"):
            media = media if follows_header else Media(unquote(text.removeprefix("#")))
        else:
            body.append(line)
            media_by_location |= {line.location: media} if media else {}
        follows_header = bool(match)
    return body, media_by_location


def apply_media_headers(
    rows: list[LabelRow], media_by_location: dict[str, Media], offset_mode: str | None
) -> list[LabelRow]:
    """Give the ``rows`` that name no file their media file, and convert their times to that file's.

    Args:
        rows: The rows of one table.
        media_by_location: From ``extract_media_headers``.
        offset_mode: 'add' or 'included'. An export does not record whether ELAN has added the offset to its times.
    """

    def apply_media(row: LabelRow, media: Media) -> LabelRow:
        if media.offset and offset_mode is None:
            raise InputError(
                f"{escape_control_characters(media.file)} has an offset of {media.offset:g} s in ELAN. Pass "
                "--elan-offset included if the export had 'Add master media time offset to annotation times' "
                "checked, and otherwise --elan-offset add."
            )
        offset = media.offset if offset_mode == "add" else 0.0
        file = media.file if row.file == NO_FILE else row.file
        return row._replace(file=file, start=row.start + offset, end=row.end + offset)

    return [apply_media(row, media) if (media := media_by_location.get(row.location)) else row for row in rows]


def parse_elan_lines(lines: list[TableLine], has_media_header: bool) -> list[LabelRow] | None:
    """Parse the ``lines`` of a table without a known header.

    Returns:
        The rows, or None unless the table is verifiably ELAN's. Any other may have another unit or column order.
    """
    body = [line for line in lines if any(line.cells[1:]) and not line.cells[0].startswith("#")]
    parses = list(map(_parse_line, body))
    has_header = bool(body) and not any(map(_ANY_TIME.fullmatch, body[0].cells))
    is_verified = any(parse and (parse.is_verified or has_media_header) for parse in parses)
    if lines and (has_header or not is_verified):
        return None
    return [
        parse.row if parse else LabelRow(location, _find_file(cells), problem="it lacks a begin time or an end time")
        for (location, cells), parse in zip(body, parses, strict=True)
    ]


def _find_file(cells: Sequence[str]) -> str:
    return next((cell for cell in cells if cell.lower().endswith(".eaf")), NO_FILE)


def _parse_line(line: TableLine) -> _Parse | None:
    """A tier or participant name may be numeric too, so the parse that leaves the fewest trailing cells is chosen."""
    offsets = range(min(len(line.cells), _MAX_LEADING_CELLS + 1))
    parses = (_parse_from_begin_time(line, offset) for offset in offsets)
    return min(filter(None, parses), key=lambda parse: parse.trailing_cell_count, default=None)


def _parse_from_begin_time(line: TableLine, offset: int) -> _Parse | None:
    """Parse ``line``, if the cell at ``offset`` is the begin time."""
    cells = line.cells[offset:]
    pattern = next((pattern for pattern in _TIME_FORMATS if re.fullmatch(pattern, cells[0])), None)
    if pattern is None:
        return None
    time_indices = [index for index, cell in enumerate(cells) if re.fullmatch(pattern, cell)][:3]
    if len(time_indices) < 2:
        return None
    format_count = time_indices[1]  # The end time follows all formats of the begin time.
    if format_count > _MAX_FORMAT_COUNT or not all(map(_ANY_TIME.fullmatch, cells[:format_count])):
        return None
    start, end, *duration = (parse_seconds(cells[index]) * _TIME_FORMATS[pattern] for index in time_indices)
    has_duration = time_indices[2:] == [2 * format_count] and abs(end - start - duration[0]) < 0.002
    label, *trailing_cells = cells[(3 if has_duration else 2) * format_count :] or [""]
    file = _find_file(trailing_cells)
    tier, participant, *_ = [*map(normalize_label, line.cells[:offset]), "", ""]
    has_tier_and_participant = offset >= 2 and (has_duration or not line.cells[offset - 1])
    # Seconds identify their unit, and the other features show that the second time is the end.
    is_in_seconds = _TIME_FORMATS[pattern] == 1 and (offset >= 2 or has_duration or ":" in cells[0])
    is_verified = has_tier_and_participant or is_in_seconds or format_count > 1 or file != NO_FILE
    row = LabelRow(
        line.location, file, normalize_label(label), start, end, in_seconds=True, tier=tier, actor=participant
    )
    if not label:  # Any parse with an annotation is preferred.
        return _Parse(row._replace(problem="it has no annotation"), len(line.cells), is_verified=False)
    return _Parse(row, len(trailing_cells), is_verified)
