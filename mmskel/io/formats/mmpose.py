"""MMPose results as JSON or pickle, from its inferencer, its demos, or a loop over ``pred_instances``."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mmskel.data.array_conversion import convert_to_floats, convert_to_numeric_array
from mmskel.data.clip import Clip
from mmskel.errors import InputError
from mmskel.io.arrays.smoothness import is_smooth_sequence
from mmskel.io.formats.containers import load_contents, peek_contents
from mmskel.io.formats.poses import Pose, gather, gather_entries, is_dict_list, is_dict_list_with, parse_track_id
from mmskel.io.formats.ultralytics_json import is_ultralytics_summary
from mmskel.io.options import ReadOptions
from mmskel.io.registry import Clips, contents_format, frame_format
from mmskel.layouts import Layout
from mmskel.utils.text import error_context


def _is_video_result(data: Any) -> bool:
    return (isinstance(data, dict) and "instance_info" in data) or is_dict_list_with(data, "instances")


def _is_image_result(data: Any) -> bool:
    """Return whether ``data`` is one frame's persons (a dict of arrays or a list of dicts), not a person's frames."""
    if isinstance(data, dict) and "predictions" in data:
        return True
    try:
        if isinstance(data, dict) and "keypoint_scores" in data:
            poses = convert_to_numeric_array(data["keypoints"])
        elif is_dict_list_with(data, "keypoints") and "image_id" not in data[0]:
            poses = np.stack([convert_to_numeric_array(instance["keypoints"]) for instance in data])
            poses = poses[:, 0] if poses.ndim == 4 and poses.shape[1] == 1 else poses
        else:
            return False
    except (KeyError, ValueError):
        return False
    return poses.ndim <= 2 or (poses.ndim == 3 and not is_smooth_sequence(poses))


def _is_single_person_video(data: Any) -> bool:
    return is_dict_list_with(data, "keypoints") and not _is_image_result(data)


def _is_frame_list(data: Any) -> bool:
    if not isinstance(data, list) or is_ultralytics_summary(data):
        return False
    first_frame: Any = next((frame for frame in data if type(frame) is not list or frame), {})
    if isinstance(first_frame, dict):
        return not first_frame or (
            "image_id" not in first_frame and ("keypoints" in first_frame or "predictions" in first_frame)
        )
    return is_dict_list_with(first_frame, "keypoints")


@contents_format("MMPose", _is_video_result)
def read_video_result(data: Any, options: ReadOptions) -> Clip:
    """Read a list of dicts with ``frame_id`` and ``instances``, optionally nested under ``instance_info``."""
    if isinstance(data, dict):
        _validate_joint_order(_get_metadata_joint_names(data), options.layout)
        data = data["instance_info"]
    return gather_entries(
        data if isinstance(data, list) else [data], "frame_id", "instances", _parse_instances, options
    )


@contents_format("MMPose", lambda data: _is_image_result(data) or _is_frame_list(data))
def read_frames(data: Any, options: ReadOptions) -> Clips:
    """Read one frame, a list of unnumbered frames, or a list of such videos."""
    if isinstance(data, list) and data and all(map(_is_single_person_video, data)):
        videos = [_convert_video(video, options) for video in data]
        return (
            videos[0] if len(videos) == 1 else [replace(video, name=str(index)) for index, video in enumerate(videos)]
        )
    return _convert_video([data] if _is_image_result(data) else data, options)


def _convert_video(results: list[Any], options: ReadOptions) -> Clip:
    frames = []
    for number, frame in enumerate(results):
        with error_context(f"frame {number}"):
            frames.append(_parse_frame(frame))
    return gather(frames, range(len(frames)), options)


@frame_format("MMPose", ".json", ".pkl", accepts=lambda paths, _: _is_image_result(next(peek_contents(paths), None)))
def read_image_result(path: Path, options: ReadOptions) -> list[Pose]:
    """Read the poses in the result file of one image."""
    return _parse_frame(load_contents(path))


def _parse_frame(frame: Any) -> list[Pose]:
    if isinstance(frame, dict) and isinstance(batch := frame.get("predictions"), list) and len(batch) == 1:
        frame = batch[0]
    instances = [frame] if isinstance(frame, dict) else frame
    if not is_dict_list(instances):
        raise InputError("expected a list of instances, each with 'keypoints'.")
    return [pose for instance in instances if instance for pose in _parse_instances(instance)]


def _parse_instances(instances: dict[str, Any]) -> list[Pose]:
    """Parse a dict whose ``keypoints`` are (V, C) for one person or (M, V, C) for all."""
    if not isinstance(instances.get("keypoints"), list | np.ndarray):
        raise InputError("expected each instance to have the list 'keypoints'.")
    values, channels = convert_to_floats(convert_to_numeric_array(instances["keypoints"])), None
    if not values.size:
        return []
    if values.ndim not in (2, 3) or values.shape[-1] not in (2, 3):
        raise InputError(f"expected 'keypoints' as (joints, 2 or 3), got shape {values.shape}.")
    values = values.reshape(-1, *values.shape[-2:])
    if instances.get("keypoint_scores") is not None:
        scores = convert_to_floats(convert_to_numeric_array(instances["keypoint_scores"]))
        if scores.size != values[..., 0].size:
            raise InputError(f"expected {values[..., 0].size} 'keypoint_scores', got {scores.size}.")
        channels = "xyz"[: values.shape[2]] + "c"
        values = np.concatenate([values, scores.reshape(len(values), -1, 1)], -1)
    track_ids = instances.get("track_ids", [instances.get("track_id")])
    track_ids = track_ids.ravel().tolist() if isinstance(track_ids, np.ndarray) else track_ids
    if not isinstance(track_ids, list) or len(track_ids) != len(values):
        track_ids = [None] * len(values)
    return [Pose(pose, channels, parse_track_id(track_id)) for pose, track_id in zip(values, track_ids, strict=True)]


def read_metadata_joint_names(path: Path) -> tuple[list[str], str]:
    """Return the joint names under ``meta_info`` in the demo result at ``path`` and their channels, or ([], '')."""
    data = load_contents(path)
    if (names := _get_metadata_joint_names(data)) and is_dict_list_with(
        frames := data.get("instance_info"), "instances"
    ):
        for frame in frames:
            for pose in _parse_frame(frame.get("instances")):
                return list(names.values()), pose.channels or "xyz"[: pose.values.shape[1]]
    return [], ""


def _get_metadata_joint_names(data: Any) -> dict[str, str]:
    """Return ``keypoint_id2name`` with string keys. They are integers in a pickle and strings in JSON."""
    metadata = data.get("meta_info") if isinstance(data, dict) else None
    names = metadata.get("keypoint_id2name") if isinstance(metadata, dict) else None
    if not isinstance(names, dict):
        return {}
    return {str(index): name for index, name in names.items() if isinstance(name, str)}


def _validate_joint_order(names: dict[str, str], layout: Layout) -> None:
    """Skeletons with the same joint count can differ in order, as those of COCO and Human3.6M do."""
    for index, joint in enumerate(layout.joints):
        name = names.get(str(index), joint)
        if name != joint and name in layout.joints:
            raise InputError(
                f"joint {index} is {name!r} in the file, but {joint!r} in layout {layout.name!r}. "
                "Write a layout file with the joints in the order of 'keypoint_id2name'."
            )
