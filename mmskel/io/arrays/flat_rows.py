"""Unflattening of rows that hold all values of a frame, and detection of a wrong value order in them."""

from collections.abc import Iterator

import numpy as np

from mmskel.data.array_conversion import convert_to_floats
from mmskel.data.channels import has_confidence_channel
from mmskel.errors import InputError
from mmskel.io.arrays.smoothness import subsample
from mmskel.io.options import ReadOptions
from mmskel.io.tables.column_spec import KEYPOINTS, SKIP
from mmskel.layouts import Layout
from mmskel.layouts.subsets import find_subset_indices

# MediaPipe Holistic's conventional rows: 33 body joints with a visibility, then the other joints without one.
HOLISTIC_LAYOUT_BY_WIDTH = {258: "mediapipe_body_hands", 1662: "mediapipe_holistic"}
MAX_TYPICAL_PERSONS = 4
_BODY_JOINTS = 33
_MAX_EXTRA_COLUMNS = 3  # An index, a time and a label.
_BONE_LENGTH_RATIO, _SPARSE_BONE_LENGTH_RATIO = 0.8, 0.5
_MIN_VALID_FRACTION = 0.6  # Below it the remaining bones are weak evidence, so the stricter ratio applies.


def unflatten_rows(rows: np.ndarray, options: ReadOptions, order: str = "MVC") -> tuple[np.ndarray, str | None] | None:
    """Split the last axis of ``rows`` into persons, joints and channels.

    Args:
        rows: (..., M x V x C).
        options: The layout and channels that the width must match.
        order: The order of the flattened axes. Without an M, a row holds one person.

    Returns:
        (..., M, V, C) values and their built-in layout if the width implies one, or None if the width does not fit.
    """
    layout, (*leading, width) = options.layout, rows.shape
    if not options.joint_order and (source_layout := HOLISTIC_LAYOUT_BY_WIDTH.get(width)):
        other_count = (width - 4 * _BODY_JOINTS) // 3
        joint_count = _BODY_JOINTS + other_count
        if joint_count == len(layout.joints) or find_subset_indices(joint_count, layout, source_layout):
            values, rows = np.ones((*leading, 1, joint_count, 4), np.float32), convert_to_floats(rows)
            values[..., :_BODY_JOINTS, :] = rows[..., : 4 * _BODY_JOINTS].reshape(*leading, 1, _BODY_JOINTS, 4)
            values[..., _BODY_JOINTS:, :3] = rows[..., 4 * _BODY_JOINTS :].reshape(*leading, 1, other_count, 3)
            return values, source_layout
    for person_count, joint_count, channel_count in _generate_row_shapes(width, options):
        fits_width = 2 <= channel_count <= 4 and person_count * joint_count * channel_count == width
        if fits_width and (person_count == 1 or "M" in order):
            order = order if "M" in order else f"M{order}"
            sizes = {"M": person_count, "V": joint_count, "C": channel_count}
            values = rows.reshape(*leading, *(sizes[axis] for axis in order))
            return np.moveaxis(values, [order.index(axis) - 3 for axis in "MVC"], [-3, -2, -1]), None
    return None


def remove_skipped_columns(array: np.ndarray, options: ReadOptions) -> np.ndarray:
    """Apply a positional ``options.columns`` to an ``array`` of flat rows. Return any other array as it is."""
    spec = options.columns
    if spec is None or spec.named or not array.ndim or array.shape[-1] <= 4:
        return array
    if roles := sorted({*spec.assign_roles(array.shape[-1]).values()} - {SKIP}):
        raise InputError(
            f"--columns can only skip an array's columns, got {roles[0]!r}. Use {SKIP}, or save a CSV file."
        )
    return array[..., len(spec.leading) : array.shape[-1] - len(spec.trailing)]


def format_extra_columns_hint(width: int, options: ReadOptions) -> str:
    """Return how to drop the surplus of a file's ``width`` columns, or '' if they are too few for the layout."""
    layout = options.layout
    channel_counts = [len(options.channels)] if options.channels else [layout.dims or 2, (layout.dims or 2) + 1]
    widths = [count * len(layout.joints) for count in channel_counts if count * len(layout.joints) < width]
    return f" {_format_column_candidates(widths[-1], width - widths[-1])}" if widths else ""


def _format_column_candidates(keypoint_count: int, extra_count: int) -> str:
    """List the ``--columns`` values for a row of ``keypoint_count`` keypoint values and ``extra_count`` others."""
    skipped = f"{SKIP}:{extra_count}"
    both_sides = f", or divide them as in {SKIP}:{extra_count - 1},{KEYPOINTS},{SKIP}:1" if extra_count > 1 else ""
    return (
        f"If {keypoint_count} columns are the keypoints, state the position of the other {extra_count}: "
        f"--columns {skipped},{KEYPOINTS} if first, --columns {KEYPOINTS},{skipped} if last{both_sides}. "
        f"In a table, list a frame, time or person column by that role instead of {SKIP}."
    )


def _generate_row_shapes(width: int, options: ReadOptions) -> Iterator[tuple[int, int, int]]:
    """Yield the candidate (M, V, C) of a row, most likely first."""
    layout, joint_count = options.layout, len(options.layout.joints)
    stated_count, default_counts = len(options.channels or ""), (len(layout.channels or ""), layout.dims)
    if stated_count:
        yield from ((person_count, joint_count, stated_count) for person_count in range(1, MAX_TYPICAL_PERSONS + 1))
    yield 1, joint_count, width // joint_count
    for channel_count in filter(None, (stated_count, *default_counts, 4 if layout.dims == 3 else 3)):
        if find_subset_indices(width // channel_count, layout):
            yield 1, width // channel_count, channel_count
    for channel_count in default_counts:
        yield from ((person_count, joint_count, channel_count) for person_count in range(2, MAX_TYPICAL_PERSONS + 1))


def validate_flat_order(poses: np.ndarray, options: ReadOptions, leading_axes: str, other_column_count: int) -> None:
    """Reject poses that were unflattened joint by joint if their values suggest another order.

    Args:
        poses: (M, T, V, C) or (T, M, V, C).
        options: Nothing is checked if ``options.axes`` is set.
        leading_axes: The file's axes before V and C, for the ``--axes`` hint.
        other_column_count: The number of the file's columns that are not in ``poses``, for the ``--columns`` hint.
    """
    if options.axes or not poses.size:
        return
    with np.errstate(all="ignore"):
        poses = subsample(poses).astype(np.float32).reshape(-1, *poses.shape[2:])
    file_joint_count, joint_count = poses.shape[1], len(options.layout.joints)
    if file_joint_count > joint_count and _has_extra_columns(poses.reshape(len(poses), -1), joint_count):
        extra_count = poses[0].size + other_column_count - 3 * joint_count
        raise InputError(
            f"the rows appear to hold {joint_count} joints as x, y, confidence, plus extra columns. "
            f"{_format_column_candidates(3 * joint_count, extra_count)} "
            f"If a row is {file_joint_count} joints, pass --axes {leading_axes}VC."
        )
    if file_joint_count == joint_count and _is_planar(poses, options.layout):
        raise InputError(
            f"the rows appear to hold all x values and then all y values. If so, pass --axes {leading_axes}CV. "
            f"If they are ordered joint by joint, pass --axes {leading_axes}VC."
        )


def _has_extra_columns(rows: np.ndarray, joint_count: int) -> bool:
    """Return whether each row is ``joint_count`` joints with a confidence, plus a few other values."""
    width = 3 * joint_count
    extra_count = rows.shape[1] - width
    starts = range(extra_count + 1) if 0 < extra_count <= _MAX_EXTRA_COLUMNS else ()
    return any(has_confidence_channel(rows[:, start : start + width].reshape(1, len(rows), -1, 3)) for start in starts)


def _is_planar(interleaved: np.ndarray, layout: Layout) -> bool:
    """Return whether (T, V, C) poses are more plausible in planar order: all x values, then all y values.

    The wrong order separates a missing joint's x from its y, and lengthens the bones.
    """
    interleaved = np.where((interleaved == 0) | (interleaved == -1), np.nan, interleaved)
    pose_count, joint_count, channel_count = interleaved.shape
    planar = interleaved.reshape(pose_count, channel_count, joint_count).swapaxes(1, 2)
    if _has_partial_joint(interleaved) and not _has_partial_joint(planar) and _has_partial_pose(planar):
        return True
    if not layout.bones:
        return False
    valid_mask = np.isfinite(interleaved)
    is_dense = valid_mask.sum() >= _MIN_VALID_FRACTION * valid_mask[valid_mask.any((1, 2))].size
    ratio = _BONE_LENGTH_RATIO if is_dense else _SPARSE_BONE_LENGTH_RATIO
    return _compute_bone_rms(planar, layout.bones) < ratio * _compute_bone_rms(interleaved, layout.bones)


def _has_partial_joint(poses: np.ndarray) -> bool:
    """Return whether a joint of (T, V, C) has an x but no y, or the reverse."""
    return bool((np.isnan(poses[..., 0]) != np.isnan(poses[..., 1])).any())


def _has_partial_pose(poses: np.ndarray) -> bool:
    """Return whether a pose of (T, V, C) lacks some of its joints, but not all."""
    missing_mask = np.isnan(poses[..., 0])
    return bool((missing_mask.any(1) & ~missing_mask.all(1)).any())


def _compute_bone_rms(poses: np.ndarray, bones: tuple[tuple[int, int], ...]) -> float:
    """Return the root mean square of the bone vectors' components in (T, V, C)."""
    parents, children = np.array(bones).T
    with np.errstate(all="ignore"):
        squares = (poses[:, parents] - poses[:, children]) ** 2
        return float(np.sqrt(squares[np.isfinite(squares)].sum() / np.isfinite(squares).sum()))
