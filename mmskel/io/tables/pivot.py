"""Pivoting of one recording's rows to a clip, by each row's frame, person and joint."""

import numpy as np

from mmskel.data.clip import Clip
from mmskel.data.frame_grid import build_frame_grid
from mmskel.data.shape_validation import validate_clip_shape, validate_value_count
from mmskel.errors import InputError
from mmskel.io.arrays.flat_rows import unflatten_rows, validate_flat_order
from mmskel.io.arrays.layout_mapping import select_layout_joints
from mmskel.io.formats.poses import infer_frames_from_track_ids, scatter_poses
from mmskel.io.options import ReadOptions
from mmskel.io.tables.column_names import HEADER_HINT, map_joint_labels
from mmskel.io.tables.columns import Columns
from mmskel.io.tables.rows import Rows
from mmskel.io.tables.timestamps import cluster_frames_by_time, convert_to_seconds, number_rows_by_time
from mmskel.layouts import Layout
from mmskel.tracking.handedness import vote_hand_sides
from mmskel.utils.text import get_natural_sort_key


def pivot_to_clips(rows: Rows, columns: Columns, options: ReadOptions) -> list[Clip]:
    """Pivot the rows of one recording.

    Args:
        rows: The parsed rows.
        columns: The meaning of the table's columns.
        options: The layout, channels and frame limit.

    Returns:
        One clip, or one per person if persons have different labels in the same frame.
    """
    persons, names = _index_tracks(rows)
    joints = _index_joints(rows, columns, options)
    numbers = _infer_frame_numbers(rows, columns, persons, joints)
    times = convert_to_seconds(rows.keys["time"], numbers, rows.time_unit) if "time" in rows.keys else None
    frames, frame_count, timebase = build_frame_grid(numbers, times)
    validate_clip_shape((1, frame_count, len(options.layout.joints), 2), options.max_frames)
    labels = _infer_frame_labels(rows, frames) if "label" in rows.keys else None
    if labels is None and "label" in rows.keys:
        if len(names) == 1:
            raise InputError("rows of one frame have different labels. Add a clip or person column.")
        rows.keys["frame"] = numbers
        clips = {names[code]: pivot_to_clips(group, columns, options)[0] for code, group in rows.group_by(persons)}
        for name, clip in clips.items():
            clip.name = f"person {name}"
        return list(clips.values())
    clip = _build_clip(rows, columns, frames * len(names) + persons, names, joints, options)
    clip.timebase, clip.frame_labels = timebase, labels
    return [clip]


def _index_tracks(rows: Rows) -> tuple[np.ndarray, list[str]]:
    """Return each row's track index and the track names, sorted so that the row order has no effect.

    An 'id' column is a track id only if frames repeat. Otherwise it is a row number.
    """
    row_count = len(rows.line_numbers)
    keys: list[str] = [key for key in ("person", "hand") if key in rows.keys]
    if not keys and {"id", "frame"} <= {*rows.keys}:
        rows_per_frame = len(rows.categories["joint"]) if "joint" in rows.keys else 1
        frames_repeat = np.unique(rows.keys["frame"], return_counts=True)[1].max() > rows_per_frame
        ids_repeat = len(rows.categories["id"]) < row_count
        keys = ["id"] if frames_repeat and (ids_repeat or row_count == 2) else []
    if not keys:
        return np.zeros(row_count, np.int64), [""]
    codes, tracks = np.unique(np.stack([rows.keys[key] for key in keys], 1), axis=0, return_inverse=True)
    names = [" ".join(rows.categories[key][code] for key, code in zip(keys, row, strict=True)) for row in codes]
    order = sorted(range(len(names)), key=lambda track: get_natural_sort_key(names[track]))
    return np.argsort(order)[tracks.ravel()], [names[track] for track in order]


def _index_joints(rows: Rows, columns: Columns, options: ReadOptions) -> np.ndarray | None:
    """Return each row's joint index, as ``map_joint_labels`` does, or None for a wide-format table."""
    joint_count, row_count = len(options.layout.joints), len(rows.line_numbers)
    if not columns.is_long_format:
        return None
    if "joint" in rows.keys:
        return np.array(map_joint_labels(rows.categories["joint"], options.layout))[rows.keys["joint"]]
    pose_keys = [rows.keys[key] for key in ("frame", "person", "hand") if key in rows.keys]
    if row_count % joint_count or any(np.ptp(key.reshape(-1, joint_count), axis=1).any() for key in pose_keys):
        raise InputError(
            f"without a joint column, layout {options.layout.name!r} requires {joint_count} rows per frame, but the "
            f"{row_count:,} rows do not split into such groups. {HEADER_HINT}."
        )
    return np.arange(row_count) % joint_count


def _infer_frame_numbers(rows: Rows, columns: Columns, persons: np.ndarray, joints: np.ndarray | None) -> np.ndarray:
    """Use the frame column, or else the index column, the row order or the time column."""
    if "frame" in rows.keys:
        return rows.keys["frame"]
    order = np.arange(len(persons))
    if not persons.any() and joints is None:
        if "time" in rows.keys and "index" not in rows.keys:
            return number_rows_by_time(rows.keys["time"])
        steps = np.diff(index := rows.keys.get("index", order))
        if not steps.size or not (steps > 0).all():
            return order
        if steps.min() == 1 or not np.ptp(steps):
            return index
        rows.keys.setdefault("time", index)  # Uneven steps, such as 0, 33, 67, are timestamps.
        return order
    joint_codes = rows.keys.get("joint", joints)
    joint_count = 1 if joint_codes is None else int(joint_codes.max()) + 1
    is_complete = joint_codes is None or _has_complete_blocks(joint_codes)
    if is_complete and not persons.any():
        return order // joint_count
    if "time" in rows.keys and (np.abs(rows.keys["time"]) < 1e19).all():
        return cluster_frames_by_time(rows.keys["time"], persons)
    if is_complete and ("hand" in rows.keys or "person" in columns.stated_roles):
        return np.repeat(infer_frames_from_track_ids(persons[::joint_count].tolist()), joint_count)
    raise InputError("the table has several persons or omits joints, so it needs a column named frame.")


def _has_complete_blocks(joint_codes: np.ndarray) -> bool:
    """Return whether the (R,) ``joint_codes`` form consecutive blocks that each hold every code once."""
    count = int(joint_codes.max()) + 1
    return not len(joint_codes) % count and bool((np.sort(joint_codes.reshape(-1, count)) == np.arange(count)).all())


def _infer_frame_labels(rows: Rows, frames: np.ndarray) -> np.ndarray | None:
    """Return (T,) labels, or None if a frame has two. A frame without rows gets the label on both sides of it."""
    categories = np.array([*rows.categories["label"], ""], object)
    is_labeled = categories[rows.keys["label"]] != ""
    codes = np.full(frames.max() + 1, -1)
    codes[frames[is_labeled]] = rows.keys["label"][is_labeled]
    if (codes[frames[is_labeled]] != rows.keys["label"][is_labeled]).any():
        return None
    present_frames, all_frames = np.unique(frames), np.arange(len(codes))
    before = present_frames[present_frames.searchsorted(all_frames, "right") - 1]
    after = present_frames[present_frames.searchsorted(all_frames)]
    return categories[np.where(codes[before] == codes[after], codes[before], -1)]


def _has_unique_tracks(rows: Rows, detection_ids: np.ndarray, joints: np.ndarray | None) -> bool:
    """Return whether each track occurs at most once per frame.

    Duplicates raise, except those that estimators write: two hands with the same side, or an empty track id.
    In long format, each of those poses must be a block of consecutive rows with every joint.
    """
    joint_codes = np.zeros_like(detection_ids) if joints is None else rows.keys.get("joint", joints)
    order = np.lexsort((joint_codes, detection_ids))
    repeats = np.flatnonzero((np.diff(detection_ids[order]) == 0) & (np.diff(joint_codes[order]) == 0))
    if not repeats.size:
        return True
    first_row, second_row = order[repeats[0] : repeats[0] + 2]
    person = rows.categories["person"][rows.keys["person"][first_row]] if "person" in rows.keys else None
    is_untracked = person in ("", "-1", "None")
    if is_untracked or "hand" in rows.keys:
        joint_count = int(joint_codes.max()) + 1
        if _has_complete_blocks(joint_codes) and not np.ptp(detection_ids.reshape(-1, joint_count), axis=1).any():
            return False
    raise InputError(
        f"lines {rows.line_numbers[first_row]} and {rows.line_numbers[second_row]} are for the same frame"
        f"{'' if joints is None else ' and joint'}. Remove one, or add a column named person."
    )


def _pivot_long_rows(
    rows: Rows, detection_ids: np.ndarray, joints: np.ndarray, layout: Layout
) -> tuple[np.ndarray, np.ndarray]:
    """Return the D distinct detection ids of long-format rows, and their poses (D, 1, V, C)."""
    detection_ids, detection_indices = np.unique(detection_ids, return_inverse=True)
    joint_count = max(len(layout.joints), int(joints.max()) + 1)
    validate_value_count(len(detection_ids) * joint_count * rows.values.shape[1])
    poses = np.zeros((len(detection_ids), 1, joint_count, rows.values.shape[1]), np.float32)
    poses[detection_indices[joints >= 0], 0, joints[joints >= 0]] = rows.values[joints >= 0]
    if (joints < 0).any():
        _validate_ignored_joints(rows, detection_indices, joints, layout)
    return detection_ids, poses


def _validate_ignored_joints(rows: Rows, detection_indices: np.ndarray, joints: np.ndarray, layout: Layout) -> None:
    """Reject a rare joint name outside ``layout`` that occurs only where a usually present joint is absent."""
    is_absent = np.ones((detection_indices.max() + 1, len(layout.joints)), bool)
    is_absent[detection_indices[joints >= 0], joints[joints >= 0]] = False
    is_usually_present = is_absent.mean(0) <= 0.5
    ignored_rows = np.flatnonzero((joints < 0) & np.isfinite(rows.values[:, 0]))
    codes = rows.keys["joint"][ignored_rows]
    for code in np.flatnonzero(np.bincount(codes)):
        name_rows = ignored_rows[codes == code]
        if (is_replaced := is_usually_present & is_absent[detection_indices[name_rows]].all(0)).any():
            raise InputError(
                f"line {rows.line_numbers[name_rows[0]]}: layout {layout.name!r} has no joint named "
                f"{rows.categories['joint'][code][:40]!r}, and that pose lacks "
                f"{layout.joints[is_replaced.argmax()]!r}. Correct the name, or remove the row."
            )


def _unflatten_wide_rows(rows: Rows, columns: Columns, options: ReadOptions) -> tuple[np.ndarray, str | None]:
    """Return the poses (rows, M, V, C) of wide-format rows, and their built-in layout if the width implies one."""
    layout = options.layout
    if columns.person_names:
        return rows.values.reshape(len(rows.values), len(columns.person_names), -1, len(columns.channels or "")), None
    order = options.axes[1:] if options.axes in ("TCV", "NCV", "TMCV", "TVCM") else "MVC"
    if result := unflatten_rows(rows.values, options, order):
        if result[1] is None:
            validate_flat_order(result[0], options, "TM" if result[0].shape[1] > 1 else "T", columns.other_count)
        return result
    raise InputError(
        f"a row holds {rows.values.shape[1]} numbers, but layout {layout.name!r} has {len(layout.joints)} joints. "
        "Use the layout of the estimator that produced the file."
    )


def _build_clip(
    rows: Rows,
    columns: Columns,
    detection_ids: np.ndarray,
    names: list[str],
    joints: np.ndarray | None,
    options: ReadOptions,
) -> Clip:
    """A row's detection id is ``frame_index * len(names) + track_index``."""
    is_tracked, source_layout = _has_unique_tracks(rows, detection_ids, joints), None
    if joints is None:
        poses, source_layout = _unflatten_wide_rows(rows, columns, options)
    elif is_tracked:
        detection_ids, poses = _pivot_long_rows(rows, detection_ids, joints, options.layout)
    else:
        block_size = int(rows.keys.get("joint", joints).max()) + 1
        poses = _pivot_long_rows(rows, np.arange(len(joints)) // block_size, joints, options.layout)[1]
        detection_ids = detection_ids[::block_size]
    if poses.shape[1] > 1:
        present = np.flatnonzero(~np.isnan(poses[..., 0]).all((0, 2))).tolist() or [0]
        column_names = [columns.person_names[person] if columns.person_names else person for person in present]
        poses, persons_per_row = poses[:, present], len(present)
        detection_ids = (detection_ids[:, None] * persons_per_row + np.arange(persons_per_row)).ravel()
        names = [f"{name} {suffix}".strip() for name in names for suffix in column_names]
    frames, tracks = np.divmod(detection_ids, len(names))
    file_channels = "xyzc" if source_layout else columns.channels
    poses = poses.reshape(1, -1, *poses.shape[2:])
    poses, channels = select_layout_joints(poses, file_channels, options, source_layout)
    if channels.endswith("c"):  # A manually annotated joint has no confidence.
        poses[..., -1][np.isnan(poses[..., -1]) & ~np.isnan(poses[..., 0])] = 1
    poses, frame_count, corrected_count = poses[0], int(frames.max()) + 1, 0
    if is_tracked and len(names) > 1 and "hand" in rows.keys and "person" not in rows.keys:
        sides = vote_hand_sides(frames, tracks, poses, channels)
        if (is_valid := sides >= 0).any():
            corrected_count = int(np.count_nonzero((sides != tracks)[is_valid]))
            present_sides, tracks = np.unique(sides[is_valid], return_inverse=True)
            poses, frames, names = poses[is_valid], frames[is_valid], [names[side] for side in present_sides]
    clip = scatter_poses(poses, channels, frames, frame_count, (tracks, names) if is_tracked else None, options)
    clip.format_description = "a hand's changing side replaced by its majority" if corrected_count else ""
    clip.track_names = clip.track_names if any(names) else None
    return clip
