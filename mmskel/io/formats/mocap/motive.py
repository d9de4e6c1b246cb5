"""The CSV export of OptiTrack's Motive, from format version 1.2."""

from pathlib import Path

from mmskel.data.clip import Clip
from mmskel.errors import InputError
from mmskel.io.formats.mocap.text_tables import (
    MocapHeader,
    has_signature,
    parse_frame_rate,
    read_header_rows,
    read_mocap_rows,
)
from mmskel.io.options import ReadOptions
from mmskel.io.registry import signature_format
from mmskel.io.tables.dialect import TableSpec
from mmskel.io.tables.named_points import NamedPoint, list_joint_names, parse_marker_label

# In descending precedence. A measured "marker" has a solved twin with the same name among the other markers.
_POINT_TYPES = ("bone", "marker", "bone marker", "rigid body marker", "rigid body", "unlabeled")


def _is_axis_row(cells: list[str]) -> bool:
    return len(cells) > 2 and cells[0] == "frame" and cells[1].startswith("time") and "x" in cells


def _is_type_row(cells: list[str]) -> bool:
    return len(cells) > 4 and cells[2].casefold() in _POINT_TYPES and cells[2] == cells[3]


def _read_header(path: Path) -> tuple[MocapHeader, list[NamedPoint]]:
    """Return the header, and the points of the type with the highest precedence."""
    rows, delimiter = read_header_rows(path, _is_axis_row, "Frame, Time, X, Y, Z")
    filled_rows = [row for row in rows if any(row)]
    settings = next((row for row in filled_rows if row[0].casefold() == "format version"), None)
    start = next((index for index, row in enumerate(filled_rows) if _is_type_row(row)), len(filled_rows))
    if settings is None or len(filled_rows) - start < 4:
        raise InputError("expected header rows with the settings, type, name and property. Export the take again.")
    types, names, *_, properties, axes = filled_rows[start:]
    value_by_setting = dict(zip(map(str.casefold, settings), settings[1:], strict=False))
    points_by_type: dict[str, list[NamedPoint]] = {point_type: [] for point_type in _POINT_TYPES}
    width = 0
    for column, (point_type, name, quantity) in enumerate(zip(types, names, properties, strict=False)):
        if quantity.casefold() == "position" and "".join(axes[column : column + 3]).casefold() == "xyz":
            point_type = "unlabeled" if name.startswith("Unlabeled") else point_type.casefold()
            points_by_type.setdefault(point_type, []).append(parse_marker_label(name, range(column, column + 3)))
        width = column + 1 if quantity else width
    if points_by_type["bone"] and value_by_setting.get("coordinate space", "").casefold() == "local":
        raise InputError("Coordinate Space is Local, so bones are relative to their parents. Export with Global.")
    point_by_label: dict[tuple[str, str], NamedPoint] = {}
    for points in points_by_type.values():
        for point in points:
            point_by_label.setdefault((point.owner, point.name), point)
    fps = parse_frame_rate("Export Frame Rate", value_by_setting.get("export frame rate", ""))
    header = MocapHeader(TableSpec(delimiter, len(rows), width, None), list(point_by_label.values()), fps)
    return header, next(filter(None, points_by_type.values()), [])


@signature_format(
    "Motive",
    ".csv",
    ".tsv",
    accepts=lambda path: has_signature(path, rb"Format Version\W+1\W\d+\W+Take Name"),
    read_joint_names=lambda path: (list_joint_names(_read_header(path)[1]), "xyz"),
)
def read_motive(path: Path, options: ReadOptions) -> Clip:
    """Read the positions of the bones, markers or rigid bodies that the layout names. Rotations are ignored."""
    return read_mocap_rows(path, _read_header(path)[0], options)
