"""The trajectories in the CSV export of Vicon Nexus."""

from itertools import pairwise
from pathlib import Path

from mmskel.data.clip import Clip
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
from mmskel.io.tables.named_points import list_joint_names, parse_marker_label


def _is_axis_row(cells: list[str]) -> bool:
    return cells[:1] == ["frame"] and "x" in cells


def _read_header(path: Path) -> MocapHeader:
    """The row of units that follows the axes is left to the table reader, which skips it."""
    rows, delimiter = read_header_rows(path, _is_axis_row, "Frame, Sub Frame, X, Y, Z")
    *settings, axes = [row for row in rows if any(row)]
    names = next((row for row in reversed(settings) if any(row[2:])), [])
    rate = next((row[0] for title, row in pairwise(settings) if title[0].casefold() == "trajectories"), "")
    points = [
        parse_marker_label(name, range(column, column + 3))
        for column, name in enumerate(names)
        if name and "".join(axes[column : column + 3]).casefold() == "xyz"
    ]
    width = max(column for column, cell in enumerate(axes) if cell) + 1
    return MocapHeader(TableSpec(delimiter, len(rows), width, axes), points, parse_frame_rate("rate", rate), False)


@signature_format(
    "Vicon",
    ".csv",
    ".tsv",
    accepts=lambda path: has_signature(path, rb"Trajectories\W*[\r\n]\W*\d"),
    read_joint_names=lambda path: (list_joint_names(_read_header(path).points), "xyz"),
)
def read_vicon(path: Path, options: ReadOptions) -> Clip:
    """Read a file whose only section is Trajectories."""
    return read_mocap_rows(path, _read_header(path), options)
