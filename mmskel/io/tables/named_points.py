"""Formats that list their points by name, such as motion capture and HDF5 files, as wide-format tables."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from typing import NamedTuple

import numpy as np

from mmskel.data.array_conversion import convert_to_floats
from mmskel.data.clip import Clip
from mmskel.errors import InputError
from mmskel.io.formats.poses import create_empty_clip
from mmskel.io.options import ReadOptions
from mmskel.io.tables.column_names import match_joints
from mmskel.io.tables.columns import Columns
from mmskel.io.tables.pivot import pivot_to_clips
from mmskel.io.tables.rows import Rows
from mmskel.layouts import Layout
from mmskel.layouts.joint_names import find_joints, split_words
from mmskel.utils.text import error_context, format_name_list


class NamedPoint(NamedTuple):
    """A joint or marker of a file.

    Args:
        owner: The individual, subject or object that it belongs to, or ''.
        name: Its name within the owner.
        columns: The column index of each channel.
    """

    owner: str
    name: str
    columns: Sequence[int]


def parse_marker_label(label: str, columns: Sequence[int]) -> NamedPoint:
    """Return the point for a motion capture ``label``, such as 'LASI' or 'Anna:LASI', with its ``columns``."""
    owner, _, name = label.rpartition(":")
    return NamedPoint(owner.strip(), name.strip(), columns)


def list_pose_points(joint_names: Sequence[str], channel_count: int) -> list[NamedPoint]:
    """Return the points of rows that each hold one flattened pose of ``joint_names`` x ``channel_count`` values."""
    return [
        NamedPoint("", name, range(index * channel_count, (index + 1) * channel_count))
        for index, name in enumerate(joint_names)
    ]


def list_joint_names(points: Sequence[NamedPoint]) -> list[str]:
    """Return the names of the owner with the most ``points``. An owner with fewer is typically a prop."""
    return [point.name for point in max(_group_by_owner(points).values(), key=len, default=[])]


def select_columns(points: Sequence[NamedPoint], channels: str, layout: Layout) -> tuple[Columns, str]:
    """Find the persons among a file's points. Each owner that has the layout's joints is one.

    Args:
        points: The file's points.
        channels: The meaning of each point's columns, such as 'xyz'.
        layout: The joints to find.

    Returns:
        The columns, without keys, and a description of the unused points for the summary of ``prepare``.
    """
    if not points:
        raise InputError("the file contains no joints or markers. Export it again with their positions.")
    persons = _match_persons(points, layout)
    indices = [column for person in persons.values() for point in person for column in point.columns]
    used = set(indices)
    unused = [_format_label(point) for point in points if point.columns[0] not in used]
    description = f"points ignored: {format_name_list(unused, 5)}" if unused else ""
    return Columns(indices, {}, channels, list(persons)), description


def convert_named_poses(
    values: np.ndarray,
    points: Sequence[NamedPoint],
    channels: str,
    frame_numbers: np.ndarray,
    options: ReadOptions,
    tracks: tuple[np.ndarray, list[str]] | None = None,
    seconds: np.ndarray | None = None,
) -> Clip:
    """Build a clip from R rows of numbers.

    Args:
        values: (R, columns). NaN marks a missing value.
        points: The points in the columns.
        channels: The meaning of each point's columns.
        frame_numbers: (R,) the file's frame numbers.
        options: The layout and frame limit.
        tracks: The (R,) track indices and the track names, if a row is one detection. '' names untracked ones.
        seconds: (R,) timestamps, if the file has them.
    """
    columns, description = select_columns(points, channels, options.layout)
    if not len(values):
        return create_empty_clip(0, options)
    values = convert_to_floats(values).astype(np.float32, copy=False)[:, columns.value_indices]
    rows = Rows(values, np.arange(len(values)) + 1, {"frame": frame_numbers}, {}, "seconds")
    if tracks:
        rows.keys["person"], rows.categories["person"] = tracks
    if seconds is not None:
        rows.keys["time"] = seconds
    (clip,) = pivot_to_clips(rows, columns, options)
    clip.format_description = description
    return clip


def _group_by_owner(points: Sequence[NamedPoint]) -> dict[str, list[NamedPoint]]:
    groups: dict[str, list[NamedPoint]] = defaultdict(list)
    for point in points:
        groups[point.owner].append(point)
    return groups


def _format_label(point: NamedPoint) -> str:
    return f"{point.owner}:{point.name}" if point.owner else point.name


def _match_persons(points: Sequence[NamedPoint], layout: Layout) -> dict[str, list[NamedPoint]]:
    """Return each person's points, in the layout's order. Matches by name take precedence over those by number."""
    groups, joint_count = _group_by_owner(points), len(layout.joints)
    match_counts = {
        owner: len(find_joints([point.name for point in group], layout.joints)) for owner, group in groups.items()
    }
    # An owner with most of the joints is a person. If it lacks the others, that is an error, not a prop.
    owners = [owner for owner, count in match_counts.items() if count > joint_count / 2]
    if len(labeled := find_joints(list(map(_format_label, points)), layout.joints)) == joint_count and not owners:
        return {"": [points[labeled[joint]] for joint in range(joint_count)]}
    persons: dict[str, list[NamedPoint]] = {}
    for owner in owners:
        persons |= _match_owner(owner, groups[owner], layout)
    for owner in () if owners else groups:
        with suppress(InputError):
            persons |= _match_owner(owner, groups[owner], layout)
    largest = max(groups, key=lambda owner: len(groups[owner]))
    return persons or _match_owner(largest, groups[largest], layout)


def _match_owner(owner: str, points: list[NamedPoint], layout: Layout) -> dict[str, list[NamedPoint]]:
    with error_context(owner) if owner else nullcontext():
        skeletons = match_joints([" ".join(split_words(point.name)) for point in points], layout)
    return {f"{owner} {prefix}".strip(): [points[index] for index in indices] for prefix, indices in skeletons.items()}
