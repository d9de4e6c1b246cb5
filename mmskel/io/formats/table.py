"""Text tables in wide (one row per frame) or long (one row per joint) format, including DeepLabCut's and SLEAP's."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from mmskel.data.clip import Clip
from mmskel.errors import InputError
from mmskel.io.formats.poses import create_empty_clip
from mmskel.io.formats.ultralytics import is_multi_frame_file, read_multi_frame_file
from mmskel.io.options import ReadOptions
from mmskel.io.registry import file_format, tag_clips
from mmskel.io.tables.column_names import strip_individual_numbers
from mmskel.io.tables.columns import (
    Columns,
    find_columns,
    find_joint_columns,
    find_key_columns,
    format_columns_option,
    is_long_format_header,
)
from mmskel.io.tables.dialect import TableSpec, detect_table, iter_rows
from mmskel.io.tables.images import resolve_image_column
from mmskel.io.tables.numbers import is_number_list, parse_number
from mmskel.io.tables.pivot import pivot_to_clips
from mmskel.io.tables.rows import Rows, read_rows
from mmskel.layouts import get_layout
from mmskel.layouts.joint_names import find_joints
from mmskel.layouts.joint_order import HOLISTIC_PARTS
from mmskel.limits import MAX_RECORDING_FRAMES
from mmskel.utils.text import format_name_list

_HAND_JOINT_COUNT = 21
_MAX_SEARCHED_ROWS = 10_000
_REPORTED_KEYS = ("frame", "time", "clip", "subject", "person", "hand", "label")


def _contains_table(path: Path) -> bool:
    """Distinguish a table from the notes and README files that share its suffix."""
    try:
        table = detect_table(path)
    except (InputError, UnicodeDecodeError, OSError):
        return False
    rows = table.sample_rows[:3] if table else ()
    return any(any(map(is_number_list, row)) or sum(parse_number(cell) is not None for cell in row) > 1 for row in rows)


@file_format("table", ".csv", ".tsv")
@file_format("table", ".txt", accepts=_contains_table)
def read_table(path: Path, options: ReadOptions) -> list[Clip]:
    """Read one clip per recording in the table, with frame labels and timestamps if it has such columns."""
    if path.suffix.lower() == ".txt" and is_multi_frame_file(path, options):
        return tag_clips(read_multi_frame_file(path, options), "Ultralytics lines")
    table = detect_table(path, len(options.columns.leading + options.columns.trailing) if options.columns else 0)
    if table is None:
        raise InputError("the file is empty. Export it again, or remove it.")
    return convert_table(table, iter_rows(path, table), options)


def convert_table(table: TableSpec, lines: Iterable[tuple[int, list[str]]], options: ReadOptions) -> list[Clip]:
    """Build the clips of ``table`` with ``options``, given the line number and cells of each row in ``lines``."""
    columns = find_columns(table, options)
    if {"label", "clip", "image"} & {*columns.key_indices}:  # The limit applies to each of its clips.
        options = replace(options, max_frames=MAX_RECORDING_FRAMES)
    rows = read_rows(lines, table, columns, options)
    if not len(rows.line_numbers):
        return [create_empty_clip(0, options)]
    _qualify_holistic_joints(rows)
    if "label" in rows.keys.keys() - columns.stated_roles:
        _disambiguate_label_column(rows, columns, options)
    if "subject" in rows.keys.keys() - columns.stated_roles:
        _disambiguate_subject_column(rows, columns, options)
    label_columns = None
    if table.header is None and "label" in rows.keys.keys() - columns.stated_roles:
        label_columns = format_columns_option(table, columns, "label", "label")
        _validate_unnamed_labels(rows, label_columns)
    resolve_image_column(rows, table, columns, options)
    clips = []
    recordings = _split_recordings(rows)
    for name, recording in recordings:
        for clip in pivot_to_clips(recording, columns, options):
            clip.name = f"{name} {clip.name}".strip() if len(recordings) > 1 else clip.name
            clip.label_columns = label_columns
            clips.append(clip)
    return tag_clips(clips, _describe_table(table, columns, rows))


def _describe_table(table: TableSpec, columns: Columns, rows: Rows) -> str:
    """Describe how the table was interpreted, for the summary of ``prepare``."""
    keys = [f"{key} column" for key in _REPORTED_KEYS if key in rows.keys]
    used = {*columns.value_indices, *columns.key_indices.values()}
    ignored = [cell for column, cell in enumerate(table.header or ()) if column not in used and cell]
    parts = [f"one row per {'joint' if columns.is_long_format else 'frame'}", *keys]
    return ", ".join(parts) + (f"; columns ignored: {format_name_list(ignored, 5)}" if ignored else "")


def read_table_joint_names(path: Path) -> tuple[list[str], str]:
    """Return the joint names in the table at ``path`` (none if they are only numbered) and their channels."""
    table = detect_table(path)
    return find_table_joint_names(table, iter_rows(path, table)) if table else ([], "")


def find_table_joint_names(table: TableSpec, lines: Iterable[tuple[int, list[str]]]) -> tuple[list[str], str]:
    """Like ``read_table_joint_names``, for the arguments of ``convert_table``."""
    if not table.header or not (persons := find_joint_columns(table)):
        return [], ""
    joints, keys = next(iter(persons.values())), find_key_columns(table.header)
    names = strip_individual_numbers([name.replace(" ", "_") for name in joints if name])
    if is_long_format_header(joints, keys):
        if (column := keys.get("joint", keys.get("name"))) is None:
            return [], ""
        cells = (row[column].strip() for _, row in islice(lines, _MAX_SEARCHED_ROWS))
        names = list(dict.fromkeys(filter(None, cells)))
    channels = "".join(
        channel for channel in "xyzc" if any(channel in column_by_channel for column_by_channel in joints.values())
    )
    is_only_numbered = len({name.rstrip("0123456789.") for name in names}) <= 1
    return [] if is_only_numbered else names, channels


def _qualify_holistic_joints(rows: Rows) -> None:
    """Name the joints that are numbered within the MediaPipe part in a column named type, as in Google's ASL Signs."""
    if not {"type", "joint"} <= {*rows.keys}:
        return
    parts = [HOLISTIC_PARTS.get(name.lower().replace("pose", "body")) for name in rows.categories["type"]]
    numbers = rows.categories["joint"]
    if not all(parts) or len(parts) == 1 or not all(number.isdecimal() for number in numbers):
        return
    joints, names = get_layout("mediapipe_holistic").joints, []
    pairs, codes = np.unique(rows.keys["type"] * len(numbers) + rows.keys["joint"], return_inverse=True)
    for part_code, joint_code in zip(*np.divmod(pairs, len(numbers)), strict=True):
        indices, number = parts[part_code] or range(0), int(numbers[joint_code][:9])
        names.append(
            joints[indices[number]] if number < len(indices) else f"{rows.categories['type'][part_code]}_{number}"
        )
    rows.keys["joint"], rows.categories["joint"] = codes, names
    del rows.keys["type"]


def _validate_unnamed_labels(rows: Rows, label_columns: str) -> None:
    """Reject a headerless column of numbers that changes as often as the track ids of interleaved persons do."""
    change_count = np.count_nonzero(np.diff(rows.keys["label"]))
    is_alternating = change_count > max(len(rows.line_numbers) / 2, len(rows.categories["label"]))
    if is_alternating and all(parse_number(label) is not None for label in rows.categories["label"]):
        raise InputError(
            f"a column without a header alternates between {format_name_list(rows.categories['label'], 4)}. Pass "
            f"--columns {label_columns.replace('label', 'person')} if it is a track id, or --columns {label_columns} "
            "if it is the class."
        )


def _disambiguate_label_column(rows: Rows, columns: Columns, options: ReadOptions) -> None:
    """A column named label may hold the joint name or, as in MediaPipe's output, the handedness."""
    labels, joints = rows.categories["label"], options.layout.joints
    pose_count = len(rows.line_numbers) / (len(joints) if columns.is_long_format else 1)
    is_alternating = np.count_nonzero(np.diff(rows.keys["label"])) > pose_count / 4
    if columns.is_long_format and "joint" not in rows.keys and len(labels) > 1 and find_joints(labels[:999], joints):
        rows.rename_key("label", "joint")
    elif len(joints) == _HAND_JOINT_COUNT and is_alternating and {text.lower() for text in labels} == {"left", "right"}:
        rows.rename_key("label", "hand")
    elif not any(labels):
        del rows.keys["label"]


def _disambiguate_subject_column(rows: Rows, columns: Columns, options: ReadOptions) -> None:
    """Subjects that alternate between rows are persons in one scene."""
    pose_count = len(rows.line_numbers) / (len(options.layout.joints) if columns.is_long_format else 1)
    change_count = np.count_nonzero(np.diff(rows.keys["subject"]))
    if change_count > max(pose_count / 4, len(rows.categories["subject"])):
        if "person" in rows.keys:
            del rows.keys["subject"]
        else:
            rows.rename_key("subject", "person")


def _split_recordings(rows: Rows) -> list[tuple[str, Rows]]:
    """Group the rows by clip and subject. In a labeled table, a reset of the frame or time also starts a group."""
    codes = rows.keys.get("clip", np.zeros(len(rows.line_numbers), np.int64))
    if "subject" in rows.keys:
        codes = codes * len(rows.categories["subject"]) + rows.keys["subject"]
    if "label" in rows.keys and {"frame", "time"} & {*rows.keys}:
        codes = codes * len(codes) + _count_resets(rows)
    if not codes.any():
        return [("", rows)]
    groups = [group for _, group in rows.group_by(codes)]
    names = list(map(_format_recording_name, groups))
    if len(set(names)) < len(names):
        names = [f"{name} line {group.line_numbers[0]}" for name, group in zip(names, groups, strict=True)]
    return list(zip(names, groups, strict=True))


def _format_recording_name(rows: Rows) -> str:
    clip, subject = (rows.categories[key][rows.keys[key][0]] if key in rows.keys else "" for key in ("clip", "subject"))
    return f"subject {subject} {clip}".strip() if subject else clip


def _count_resets(rows: Rows) -> np.ndarray:
    """Count the frame or time resets before each row, except those that only start the next person or joint."""
    clock = rows.keys["frame" if "frame" in rows.keys else "time"]
    with np.errstate(all="ignore"):
        steps = np.diff(clock)
        step = 1 if "frame" in rows.keys or not (steps > 0).any() else np.median(steps[steps > 0])
        is_reset = (steps < 0) & (clock[1:] <= clock[0] + step)
    if {"person", "hand", "joint", "id"} & {*rows.keys}:
        is_reset &= np.diff(rows.keys["label"]) != 0
    return np.cumsum(np.r_[0, is_reset])
