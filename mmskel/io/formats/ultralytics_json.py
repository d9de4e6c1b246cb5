"""The output of Ultralytics' ``to_json`` and ``summary`` for pose models: a list of persons per frame."""

from pathlib import Path
from typing import Any

from mmskel.data.array_conversion import convert_to_floats, convert_to_numeric_array
from mmskel.data.clip import Clip
from mmskel.errors import InputError
from mmskel.io.formats.containers import load_contents, peek_contents
from mmskel.io.formats.poses import Pose, gather, is_dict_list, is_dict_list_with, parse_track_id
from mmskel.io.options import ReadOptions
from mmskel.io.registry import contents_format, frame_format


def _is_frame(data: Any) -> bool:
    return is_dict_list_with(data, "keypoints") and isinstance(data[0]["keypoints"], dict)


def is_ultralytics_summary(data: Any) -> bool:
    """Return whether ``data`` is one frame's persons, or a list of such frames."""
    return _is_frame(data) or (isinstance(data, list) and any(map(_is_frame, data)))


@contents_format("Ultralytics", is_ultralytics_summary)
def read_frames(data: list[Any], options: ReadOptions) -> Clip:
    """Read one frame, or a list of frames."""
    frames = [data] if _is_frame(data) else data
    return gather(list(map(_parse_frame, frames)), range(len(frames)), options)


@frame_format("Ultralytics", ".json", accepts=lambda paths, _: _is_frame(next(peek_contents(paths), None)))
def read_frame(path: Path, options: ReadOptions) -> list[Pose]:
    """Read the poses in one frame's file."""
    return _parse_frame(load_contents(path))


def _parse_frame(persons: Any) -> list[Pose]:
    if not is_dict_list(persons):
        raise InputError("expected a list of persons for each frame.")
    poses = []
    for person in persons:
        keypoints = person.get("keypoints")
        if not isinstance(keypoints, dict) or not all(isinstance(keypoints.get(axis), list) for axis in "xy"):
            raise InputError("expected each person to have the lists 'x' and 'y' under 'keypoints'.")
        values = convert_to_floats(
            convert_to_numeric_array([keypoints[key] for key in ("x", "y", "visible") if key in keypoints])
        )
        if values.ndim != 2:
            raise InputError(f"expected one number per joint under 'x' and 'y', got shape {values.shape}.")
        poses.append(Pose(values.T, "xyc"[: len(values)], parse_track_id(person.get("track_id"))))
    return poses
