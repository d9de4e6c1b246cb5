"""TRC marker files, as OpenSim, Pose2Sim, OpenCap and Cortex write them."""

import re
from pathlib import Path

from mmskel.data.clip import Clip
from mmskel.errors import InputError
from mmskel.io.formats.mocap.text_tables import MocapHeader, parse_frame_rate, read_header_rows, read_mocap_rows
from mmskel.io.options import ReadOptions
from mmskel.io.registry import file_format
from mmskel.io.tables.dialect import TableSpec
from mmskel.io.tables.named_points import list_joint_names, parse_marker_label

_KEY_COLUMN_COUNT = 2  # Frame# and Time.


def _is_axis_row(cells: list[str]) -> bool:
    return bool(re.fullmatch(r"x\d* y\d* z\d*", " ".join([cell for cell in cells if cell][:3])))


def _read_header(path: Path) -> MocapHeader:
    rows, delimiter = read_header_rows(path, _is_axis_row, "the axes X1, Y1, Z1")
    filled_rows = [cells for row in rows if (cells := [cell for cell in row if cell])]
    if len(filled_rows) < 4 or not filled_rows[-2][0].casefold().startswith("frame"):
        raise InputError("expected a header with DataRate, its value, and the marker names after Frame# and Time.")
    field_names, field_values, names, axes = filled_rows[-4:]
    fields = dict(zip(map(str.casefold, field_names), field_values, strict=False))
    names = names[_KEY_COLUMN_COUNT:]
    if len(axes) != 3 * len(names):
        raise InputError(f"the header names {len(names)} markers, but has {len(axes)} coordinates. Name each marker.")
    width = _KEY_COLUMN_COUNT + len(axes)
    starts = range(_KEY_COLUMN_COUNT, width, 3)
    points = [parse_marker_label(name, range(start, start + 3)) for name, start in zip(names, starts, strict=True)]
    fps = parse_frame_rate("DataRate", fields.get("datarate", ""))
    return MocapHeader(TableSpec(delimiter, len(rows), width, None), points, fps)


@file_format("TRC", ".trc", read_joint_names=lambda path: (list_joint_names(_read_header(path).points), "xyz"))
def read_trc(path: Path, options: ReadOptions) -> Clip:
    """Read the markers. ``NumFrames`` is ignored, since it is often stale in trimmed files."""
    return read_mocap_rows(path, _read_header(path), options)
