"""PYSKL's compressed records: a ``keypoint`` row per detection, and its frame index in ``frame_inds``."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mmskel.data.array_conversion import convert_to_floats, convert_to_numeric_array
from mmskel.data.shape_validation import validate_clip_shape
from mmskel.data.tracks import assign_track_rows
from mmskel.errors import InputError
from mmskel.limits import MAX_PERSONS
from mmskel.tracking.association import assign_track_ids


def decompress_poses(record: Mapping[str, Any], max_frames: int) -> tuple[np.ndarray, str] | None:
    """Track the D detections of a compressed record by position, since it has no track ids.

    Args:
        record: Has ``keypoint`` (D, V, C) and ``frame_inds`` (D,). Without ``keypoint_score`` (D, V), a third value
            is the confidence. The optional mask ``anno_inds`` (D,) selects the detections.
        max_frames: The limit on T.

    Returns:
        The (M, T, V, C) values, confidences included, and their channels. None if the record is not compressed.
    """
    if record.get("frame_inds") is None or (poses := convert_to_numeric_array(record.get("keypoint"))).ndim != 3:
        return None
    frames = convert_to_numeric_array(record["frame_inds"])
    if frames.shape != poses.shape[:1] or not ((frames >= 0) & (frames < np.inf) & (frames == frames.round())).all():
        raise InputError(
            f"expected 'frame_inds' to hold an integer >= 0 for each of the {len(poses):,} poses in 'keypoint', "
            f"got shape {frames.shape} with the minimum {frames.min(initial=0)}."
        )
    poses, channels = _append_scores(convert_to_floats(poses), record.get("keypoint_score"))
    frame_count = int(frames.max()) + 1 if frames.size else 0
    if isinstance(total_frames := record.get("total_frames"), int | np.integer):
        frame_count = max(frame_count, int(total_frames))
    validate_clip_shape((1, frame_count, *poses.shape[1:]), max_frames)
    is_selected = np.asarray(record.get("anno_inds", np.ones(len(frames), bool)))
    if is_selected.dtype != bool or is_selected.shape != frames.shape:
        raise InputError(f"expected 'anno_inds' as {len(frames):,} booleans, got shape {is_selected.shape}.")
    order = np.flatnonzero(is_selected)[frames[is_selected].argsort(kind="stable")]
    poses, frames = poses[order], frames[order].astype(np.int64)
    validate_clip_shape((int(np.bincount(frames).max(initial=1)), frame_count, *poses.shape[1:]), max_frames)
    tracks = assign_track_ids(frames, poses.astype(np.float32), channels)
    poses, frames, tracks = poses[tracks >= 0], frames[tracks >= 0], tracks[tracks >= 0]
    rows = assign_track_rows(frames, tracks) if tracks.max(initial=0) >= MAX_PERSONS else tracks
    shape = (int(rows.max(initial=0)) + 1, frame_count, *poses.shape[1:])
    validate_clip_shape(shape, max_frames)
    values = np.zeros(shape, poses.dtype)
    values[rows, frames] = poses
    return values, channels


def _append_scores(poses: np.ndarray, scores: Any) -> tuple[np.ndarray, str]:
    """Return ``poses`` (D, V, C) with ``scores`` (D, V), if there are any, as the last channel, and the channels."""
    if scores is not None:
        if (scores := convert_to_floats(convert_to_numeric_array(scores))).shape != poses.shape[:2]:
            raise InputError(f"expected 'keypoint_score' of shape {poses.shape[:2]}, got {scores.shape}.")
        poses = np.concatenate([poses, scores[..., None]], -1)
    if not 2 + (scores is not None) <= poses.shape[2] <= 4:
        raise InputError(f"expected 2 to 4 values per joint, the confidence included, got {poses.shape[2]}.")
    return poses, ("xy", "xyc", "xyzc")[poses.shape[2] - 2]
