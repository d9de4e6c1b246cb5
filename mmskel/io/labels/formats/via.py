"""The VGG Image Annotator's export of temporal segments, whose file and label cells are JSON."""

import msgspec

from mmskel.io.labels.formats.plain import parse_interval_lines
from mmskel.io.labels.rows import LabelRow, TableLine

VIA_COLUMNS = ("filelist", "temporalsegmentstart", "temporalsegmentend", "metadata")
_PLAIN_HEADER = ["file", "start_seconds", "end_seconds", "label", "tier"]


def parse_via_lines(header: list[str], lines: list[TableLine]) -> list[LabelRow]:
    """Return a row for each attribute of each segment, given the normalized ``header`` and the ``lines`` below it."""
    plain_lines, problems = [], {}
    for location, cells in lines:
        record = dict(zip(header, cells, strict=False))
        files, start, end, metadata = (record.get(column, "") for column in VIA_COLUMNS)
        file, labels = "", {}
        try:
            (file,) = msgspec.json.decode(files, type=tuple[str])
            labels = msgspec.json.decode(metadata, type=dict[str, str])
        except msgspec.DecodeError as error:
            problems[location] = f"expected VIA's JSON with one file and text attributes ({error})"
        for tier, label in labels.items() or [("", "")]:
            plain_lines.append(TableLine(location, [file, start, end, label, tier]))
    rows = parse_interval_lines(_PLAIN_HEADER, plain_lines)
    return [row._replace(problem=problems.get(row.location, row.problem)) for row in rows]
