"""Tables without frame numbers, whose rows are either the frames of a video or unrelated still images."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from mmskel.errors import InputError
from mmskel.io.arrays.flat_rows import MAX_TYPICAL_PERSONS
from mmskel.io.arrays.smoothness import MAX_FRAME_ROUGHNESS, compute_roughness, is_continuous_motion
from mmskel.io.options import ReadOptions
from mmskel.io.tables.columns import Columns, format_columns_option
from mmskel.io.tables.dialect import TableSpec
from mmskel.io.tables.pivot import pivot_to_clips
from mmskel.io.tables.rows import Rows
from mmskel.limits import MAX_RECORDING_FRAMES
from mmskel.utils.shell import quote_argument
from mmskel.utils.text import get_natural_sort_key

_MIN_IMAGE_COUNT = 3  # Fewer names and poses are no evidence.
_MIN_SORTED_FRACTION = 0.9


def resolve_image_column(rows: Rows, table: TableSpec, columns: Columns, options: ReadOptions) -> None:
    """Reassign the column of image names in ``rows``, if there is one: to 'clip' for still images, else to none.

    Raises:
        InputError: The order of the names and the continuity of the poses disagree.
    """
    pose_count = len(rows.line_numbers) / (len(options.layout.joints) if columns.is_long_format else 1)
    max_poses_per_name = {"image": MAX_TYPICAL_PERSONS, "clip": 2, "name": 2}
    roles = [
        role
        for role, max_count in max_poses_per_name.items()
        if role in rows.keys.keys() - columns.stated_roles and max_count * len(rows.categories[role]) > pose_count
    ]
    codes = {role: rows.keys.pop(role) for role in roles}
    if {"frame", "time", "clip"} & {*rows.keys} or "T" in (options.axes or ""):
        return
    if not roles:
        _resolve_unnamed_rows(rows, columns, options)
        return
    role = roles[0]
    labels = rows.keys.get("label", np.zeros_like(codes[role]))
    _, first_rows, images = np.unique(labels * len(labels) + codes[role], return_index=True, return_inverse=True)
    is_stated = "N" in (options.axes or "")
    if len(first_rows) < _MIN_IMAGE_COUNT and not is_stated:
        return
    frames, first_rows = first_rows.argsort().argsort()[images], np.sort(first_rows)
    poses = _pivot_poses(rows, frames, columns, options)
    sort_keys = [get_natural_sort_key(rows.categories[role][code]) for code in codes[role][first_rows]]
    is_rising = np.array([before < after for before, after in pairwise(sort_keys)])
    is_rising = is_rising[np.diff(labels[first_rows]) == 0]
    is_sorted = is_rising.size > 0 and is_rising.mean() >= _MIN_SORTED_FRACTION
    if not is_stated and is_sorted and is_continuous_motion(poses):
        if len(first_rows) < len(frames):
            rows.keys["frame"] = frames
    elif is_stated or (not is_sorted and compute_roughness(poses) >= MAX_FRAME_ROUGHNESS):
        rows.keys["clip"], rows.categories["clip"] = codes[role], rows.categories[role]
        if len(first_rows) < len(frames):
            rows.keys["frame"] = np.zeros_like(frames)
    else:
        still_option, numbered_option, ordered_option = (
            quote_argument(format_columns_option(table, columns, role, new_role))
            for new_role in ("clip", "frame", "skip")
        )
        raise InputError(
            f"the rows name different images, such as {rows.categories[role][0]!r}. If those are unrelated, pass "
            f"--columns {still_option}. If they are a video's frames, pass --columns {numbered_option} to order them "
            f"by their numbers, or --columns {ordered_option} to keep the order of the rows."
        )


def _resolve_unnamed_rows(rows: Rows, columns: Columns, options: ReadOptions) -> None:
    """Make each row a clip if ``options.axes`` has an N. Otherwise verify that labeled rows form a motion."""
    if columns.is_long_format:
        return
    row_indices = np.arange(len(rows.line_numbers))
    if "N" in (options.axes or ""):
        rows.keys["clip"], rows.categories["clip"] = row_indices, [f"line {line}" for line in rows.line_numbers]
        return
    is_checked = "label" in rows.keys and not {"person", "hand"} & {*rows.keys} and len(row_indices) >= _MIN_IMAGE_COUNT
    if is_checked and not is_continuous_motion(_pivot_poses(rows, row_indices, columns, options)):
        raise InputError(
            "the table has labels but no frame or time column, and consecutive rows do not form a continuous motion. "
            "Pass --axes NVC if each row is a still image, or --axes TVC if the rows are a video's frames."
        )


def _pivot_poses(rows: Rows, frames: np.ndarray, columns: Columns, options: ReadOptions) -> np.ndarray:
    """Return the (T, M, V, C) poses of ``rows`` as one recording, given each row's index in ``frames``."""
    keys = {key: column for key, column in rows.keys.items() if key != "label"} | {"frame": frames}
    (clip,) = pivot_to_clips(replace(rows, keys=keys), columns, replace(options, max_frames=MAX_RECORDING_FRAMES))
    return clip.keypoint.swapaxes(0, 1)
