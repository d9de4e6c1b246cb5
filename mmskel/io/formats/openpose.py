"""OpenPose's ``--write_json`` output: one file per frame, each with the list ``people``."""

from pathlib import Path
from typing import Any

import numpy as np

from mmskel.data.clip import Clip
from mmskel.errors import InputError
from mmskel.io.formats.containers import load_contents, peek_contents
from mmskel.io.formats.poses import Pose, gather, is_dict_list, parse_joint_list, parse_track_id
from mmskel.io.options import ReadOptions
from mmskel.io.registry import contents_format, frame_format
from mmskel.layouts.subsets import find_subset_indices

_PART_JOINT_COUNTS = {"face": 70, "hand_left": 21, "hand_right": 21}
_HANDS = ("hand_left", "hand_right")
_BODY, _BODY_AND_HANDS = ("pose",), ("pose", *_HANDS)
_PART_COMBINATIONS = (_BODY, _BODY_AND_HANDS, ("pose", "face", *_HANDS), ("pose", "face"), _HANDS)
_LAYOUT_BY_JOINT_COUNT = {18: "openpose18", 25: "openpose25", 67: "openpose_body_hands"}


def _is_frame(data: Any) -> bool:
    return isinstance(data, dict) and "people" in data


@contents_format("OpenPose", lambda data: _is_frame(data) or (is_dict_list(data) and data and _is_frame(data[0])))
def read_frames(data: Any, options: ReadOptions) -> Clip:
    """Read one frame, or a list of frames."""
    frames = [_parse_frame(frame, options) for frame in (data if isinstance(data, list) else [data])]
    return gather(frames, range(len(frames)), options)


@frame_format("OpenPose", ".json", accepts=lambda paths, _: _is_frame(next(peek_contents(paths), None)))
def read_frame(path: Path, options: ReadOptions) -> list[Pose]:
    """Read the poses in one frame's file."""
    return _parse_frame(load_contents(path), options)


def _parse_frame(frame: Any, options: ReadOptions) -> list[Pose]:
    if not _is_frame(frame) or not is_dict_list(frame["people"]):
        raise InputError("expected an OpenPose frame, with a list of persons under 'people'.")
    return [pose for person in frame["people"] for pose in _parse_person(person, options)]


def _parse_person(person: dict[str, Any], options: ReadOptions) -> list[Pose]:
    """Concatenate the parts that make up the layout. Use 3D keypoints if the layout is 3D and the file has them."""
    joint_count = len(options.layout.joints)
    is_3d = options.layout.dims == 3 and _is_non_empty(person.get("pose_keypoints_3d"))
    channels, suffix = ("xyzc", "_3d") if is_3d else ("xyc", "" if "pose_keypoints" in person else "_2d")
    body = parse_joint_list(person, f"pose_keypoints{suffix}", len(channels))

    def parse_part(name: str) -> np.ndarray:
        if name == "pose":
            return body
        if not _is_non_empty(person.get(key := f"{name}_keypoints{suffix}")):
            return np.zeros((_PART_JOINT_COUNTS[name], len(channels)), np.float32)
        return parse_joint_list(person, key, len(channels))

    detected_hands = [name for name in _HANDS if _is_non_empty(person.get(f"{name}_keypoints{suffix}"))]
    if joint_count == _PART_JOINT_COUNTS["hand_left"] and any("thumb" in joint for joint in options.layout.joints):
        return [Pose(parse_part(name), channels, None) for name in detected_hands]
    part_sizes = _PART_JOINT_COUNTS | {"pose": len(body)}
    exact_matches = (parts for parts in _PART_COMBINATIONS if sum(part_sizes[name] for name in parts) == joint_count)
    parts = next(exact_matches, _BODY_AND_HANDS if len(body) == 25 else _BODY)
    values = np.concatenate([parse_part(name) for name in parts])
    source_layout = _LAYOUT_BY_JOINT_COUNT.get(len(values))
    if len(values) != joint_count and not find_subset_indices(len(values), options.layout, source_layout):
        values = body
    pose = Pose(values, channels, parse_track_id(person.get("person_id")), _LAYOUT_BY_JOINT_COUNT.get(len(values)))
    return [pose] if len(body) or parts == _HANDS else []


def _is_non_empty(values: Any) -> bool:
    """OpenPose writes an empty list for a disabled part. A pickle may hold arrays instead of lists."""
    if isinstance(values, np.ndarray):
        return values.size > 0
    return bool(values)
