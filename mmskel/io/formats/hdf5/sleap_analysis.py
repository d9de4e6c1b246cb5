"""SLEAP's analysis HDF5 export: dense arrays of every track in every frame."""

import json
import math
from typing import Any

import numpy as np

from mmskel.data.clip import Clip
from mmskel.data.shape_validation import validate_clip_shape, validate_value_count
from mmskel.errors import InputError
from mmskel.io.formats.hdf5.datasets import decode_string, get_member, read_strings
from mmskel.io.options import ReadOptions
from mmskel.io.tables.named_points import convert_named_poses, list_pose_points
from mmskel.limits import MAX_VALUES

_AXES = ("frame", "track", "node", "xy")
_DEFAULT_AXES, _UNTRANSPOSED_AXES = ("track", "xy", "node", "frame"), ("frame", "node", "xy", "track")
_BLOCK_VALUES = 1 << 20
_MAX_DENSE_VALUES = 10 * MAX_VALUES  # Short tracks leave most of the array empty, and only poses are kept.


def read_joint_names(file: Any) -> tuple[list[str], str]:
    """Return the node names in the HDF5 ``file``, and their channels."""
    return read_strings(file, "node_names"), "xyc" if "point_scores" in file else "xy"


def read_analysis(file: Any, options: ReadOptions) -> Clip:
    """Read the HDF5 ``file`` with the layout of ``options``, in blocks of frames."""
    (names, channels), locations = read_joint_names(file), get_member(file, "tracks")
    axes = _DEFAULT_AXES if file.attrs.get("transpose", True) else _UNTRANSPOSED_AXES
    axes = tuple(json.loads(decode_string(locations.attrs["dims"]))) if "dims" in locations.attrs else axes
    sizes = dict(zip(axes, locations.shape, strict=False))
    if locations.ndim != len(_AXES) or (sizes["node"], sizes["xy"]) != (len(names), 2):
        raise InputError(f"expected 'tracks' with the axes {axes} and {len(names)} nodes, got {locations.shape}.")
    frame_count, track_count = sizes["frame"], sizes["track"]
    validate_clip_shape((1, frame_count, len(names), 2), options.max_frames)
    if locations.size > _MAX_DENSE_VALUES:
        raise InputError(f"'tracks' has {locations.size:,} values, for {track_count:,} tracks. Use the .slp file.")
    chunk_length = locations.chunks[axes.index("frame")] if locations.chunks else 1
    frame_size = max(track_count * len(names) * 2, 1)
    block_length = chunk_length * math.ceil(_BLOCK_VALUES / (chunk_length * frame_size))
    validate_value_count(min(block_length, frame_count) * frame_size)
    scores = get_member(file, "point_scores") if channels == "xyc" else None
    score_axes = tuple(axis for axis in axes if axis != "xy")
    if scores is not None and scores.shape != tuple(sizes[axis] for axis in score_axes):
        raise InputError(f"'point_scores' has the shape {scores.shape}, but 'tracks' has {locations.shape}.")
    poses, detections, value_count = [np.empty((0, len(names) * len(channels)), np.float32)], [np.empty((0, 2), int)], 0
    for start in range(0, frame_count if track_count else 0, block_length):
        frames = slice(start, start + block_length)
        block = _read_block(locations, axes, frames)
        if scores is not None:
            block = np.concatenate([block, _read_block(scores, score_axes, frames)[..., None]], -1)
        is_present = ~np.isnan(block[..., 0]).all(-1)
        is_present[:, 0] |= ~is_present.any(1)  # A frame without a pose keeps its row.
        poses.append(block[is_present].reshape(-1, poses[0].shape[1]))
        detections.append(np.argwhere(is_present) + np.array([start, 0]))
        validate_value_count(value_count := value_count + poses[-1].size)
    numbers, tracks = np.concatenate(detections).T
    points, track_names = list_pose_points(names, len(channels)), _read_track_names(file, track_count)
    return convert_named_poses(np.concatenate(poses), points, channels, numbers, options, (tracks, track_names))


def _read_block(dataset: Any, axes: tuple[str, ...], frames: slice) -> np.ndarray:
    """Read ``frames`` of a dataset with these ``axes``, in the order of ``_AXES``."""
    block = dataset.astype(np.float32)[tuple(frames if axis == "frame" else slice(None) for axis in axes)]
    return block.transpose([axes.index(axis) for axis in _AXES if axis in axes])


def _read_track_names(file: Any, track_count: int) -> list[str]:
    """An untracked project has no names. Its instances are then tracked by position."""
    names = read_strings(file, "track_names") if "track_names" in file else []
    return names if len(names) == track_count else [""] * track_count
