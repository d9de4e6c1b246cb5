"""SLEAP's .slp files: tables of frames, instances and points. The videos that they refer to are never opened."""

import json
from pathlib import PureWindowsPath
from typing import Any

import numpy as np

from mmskel.data.clip import Clip
from mmskel.data.shape_validation import validate_value_count
from mmskel.errors import InputError
from mmskel.io.formats.hdf5.datasets import decode_string, get_member, read_dataset, read_strings
from mmskel.io.formats.poses import create_empty_clip
from mmskel.io.options import ReadOptions
from mmskel.io.tables.named_points import convert_named_poses, list_pose_points
from mmskel.limits import validate_fps

_FIRST_PIXEL_CENTER_FORMAT = 1.1  # Before this version, (0, 0) was the corner of a pixel.
_FIRST_UNKNOWN_FORMAT = 3
_USER_INSTANCE = 0


def read_joint_names(file: Any) -> tuple[list[str], str]:
    """Return the node names of the skeleton that the instances in the HDF5 ``file`` use, and their channels."""
    attributes = get_member(file, "metadata").attrs
    if (version := float(attributes["format_id"])) >= _FIRST_UNKNOWN_FORMAT:
        raise InputError(f"the .slp format version {version:g} is not supported. Export an analysis HDF5 file.")
    metadata = json.loads(decode_string(attributes["json"]))
    indices = np.unique(_read_table(file, "instances")["skeleton"]).astype(int).tolist() or [0]
    if len(indices) > 1:
        raise InputError(f"the instances use {len(indices)} skeletons. Keep one skeleton in each file.")
    skeleton = metadata["skeletons"][indices[0]]
    return [metadata["nodes"][node["id"]]["name"] for node in skeleton.get("nx_graph", skeleton)["nodes"]], "xyc"


def read_project(file: Any, options: ReadOptions) -> list[Clip]:
    """Read a clip for each video that has instances in the HDF5 ``file``, with the layout of ``options``."""
    names, channels = read_joint_names(file)
    frames, instances = _read_table(file, "frames"), _read_table(file, "instances")
    if not len(instances):
        return [create_empty_clip(0, options)]
    starts, ends = (frames[f"instance_id_{bound}"].astype(np.int64) for bound in ("start", "end"))
    if (np.r_[starts, len(instances)] != np.r_[0, ends]).any() or (ends < starts).any():
        raise InputError("the frames do not list the instances in order. Save the project again.")
    frame_rows = np.repeat(np.arange(len(frames)), ends - starts)
    is_kept = ~_find_corrected_predictions(instances, frame_rows)
    instances, frames = instances[is_kept], frames[frame_rows[is_kept]]
    poses = _read_poses(file, instances, len(names))
    track_names = ["", *(str(json.loads(track)[1]) for track in read_strings(file, "tracks_json"))]
    tracks = np.arange(len(track_names))[instances["track"].astype(np.int64) + 1]
    videos = [json.loads(video).get("backend", {}) for video in read_strings(file, "videos_json")]
    order = frames["video"].argsort(kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(frames["video"][order])) + 1)
    points, clips = list_pose_points(names, len(channels)), []
    for rows in groups:
        numbers, index = frames["frame_idx"][rows].astype(np.int64), int(frames["video"][rows[0]])
        clip = convert_named_poses(poses[rows], points, channels, numbers, options, (tracks[rows], track_names))
        video = videos[index] if index < len(videos) else {}
        validate_fps("the video's fps", fps := video.get("fps") or None)
        clip.timebase = clip.timebase.with_default_fps(fps)
        clip.name = f"{index} {PureWindowsPath(str(video.get('filename', ''))).name}" if len(groups) > 1 else ""
        clips.append(clip)
    return clips


def _read_table(file: Any, name: str) -> np.ndarray:
    """Read a structured array. SLEAP's JavaScript writer stores a matrix and its column names instead."""
    dataset = get_member(file, name)
    values = read_dataset(dataset)
    if values.dtype.names:
        return values
    fields = json.loads(decode_string(dataset.attrs["field_names"]))
    return np.rec.fromarrays(values.reshape(-1, len(fields)).T, names=fields)


def _find_corrected_predictions(instances: np.ndarray, frame_rows: np.ndarray) -> np.ndarray:
    """Mark the predictions that a user's instance replaces: it was made from one, or has its frame and track."""
    is_user, tracks = instances["instance_type"] == _USER_INSTANCE, instances["track"].astype(np.int64)
    slots = frame_rows * (tracks.max() + 2) + tracks + 1
    is_source = np.isin(instances["instance_id"], instances["from_predicted"][is_user])
    return ~is_user & (is_source | np.isin(slots, slots[is_user & (tracks >= 0)]))


def _read_poses(file: Any, instances: np.ndarray, joint_count: int) -> np.ndarray:
    """Return (instances, V x 3) values of x, y and score. A user's points have the score 1."""
    validate_value_count(len(instances) * joint_count * 3)
    starts = instances["point_id_start"].astype(np.int64)
    if (instances["point_id_end"].astype(np.int64) - starts != joint_count).any():
        raise InputError(f"an instance does not have the skeleton's {joint_count} nodes. Save the project again.")
    poses = np.ones((len(instances), joint_count, 3), np.float32)
    is_user = instances["instance_type"] == _USER_INSTANCE
    for name, selected in (("points", is_user), ("pred_points", ~is_user)):
        if selected.any():
            points, indices = _read_table(file, name), starts[selected, None] + np.arange(joint_count)
            for channel, field in enumerate(("x", "y") if name == "points" else ("x", "y", "score")):
                poses[selected, :, channel] = np.where(points["visible"], points[field], np.nan)[indices]
    if get_member(file, "metadata").attrs["format_id"] < _FIRST_PIXEL_CENTER_FORMAT:
        poses[..., :2] -= 0.5
    return poses.reshape(len(poses), -1)
