"""The JSON file of the offline processor in Azure Kinect's body tracking SDK."""

from typing import Any

import msgspec
import numpy as np

from mmskel.data.array_conversion import convert_to_numeric_array
from mmskel.data.clip import Clip
from mmskel.errors import InputError
from mmskel.io.formats.poses import is_dict_list_with
from mmskel.io.options import ReadOptions
from mmskel.io.registry import contents_format
from mmskel.io.tables.named_points import convert_named_poses, list_pose_points
from mmskel.layouts import get_layout
from mmskel.layouts.joint_names import find_joints
from mmskel.utils.text import escape_control_characters


class _Body(msgspec.Struct):
    body_id: int
    joint_positions: list[Any]


class _Frame(msgspec.Struct):
    frame_id: int
    timestamp_usec: float
    bodies: list[_Body] | None = None


def _is_azure_kinect(data: Any) -> bool:
    return isinstance(data, dict) and (
        "k4abt_sdk_version" in data or is_dict_list_with(data.get("frames"), "timestamp_usec", "bodies")
    )


def _list_joint_names(data: dict[str, Any]) -> list[str]:
    """Return the SDK's joint order in the layout's spelling, unless the file names another set or order."""
    sdk_joints, names = get_layout("azure_kinect").joints, data.get("joint_names")
    names = list(map(str, names)) if isinstance(names, list) else list(sdk_joints)
    is_sdk_order = all(joint == index for joint, index in find_joints(names, sdk_joints).items())
    return list(sdk_joints) if len(names) == len(sdk_joints) and is_sdk_order else names


@contents_format("Azure Kinect", _is_azure_kinect, read_joint_names=lambda data: (_list_joint_names(data), "xyz"))
def read_azure_kinect(data: dict[str, Any], options: ReadOptions) -> Clip:
    """Read each body's joint positions. The timestamps are the device's clock, so the first frame is at time 0."""
    try:
        frames = msgspec.convert(data.get("frames"), list[_Frame], strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"'frames' is invalid ({escape_control_characters(error)}).") from None
    names = _list_joint_names(data)
    first_id = next((body.body_id for frame in frames for body in frame.bodies or ()), 0)
    absent = [_Body(first_id, [[None] * 3] * len(names))]  # A frame without a body keeps its number and time.
    detections = [(frame, body) for frame in frames for body in frame.bodies or absent]
    values = convert_to_numeric_array([body.joint_positions for _, body in detections])
    if detections and values.shape[1:] != (len(names), 3):
        raise InputError(f"expected 'joint_positions' of shape ({len(names)}, 3), got {values.shape[1:]}.")
    body_ids, tracks = np.unique([body.body_id for _, body in detections], return_inverse=True)
    microseconds = np.array([frame.timestamp_usec for frame, _ in detections])
    return convert_named_poses(
        values.reshape(-1, 3 * len(names)),
        list_pose_points(names, 3),
        "xyz",
        np.array([frame.frame_id for frame, _ in detections]),
        options,
        (tracks, list(map(str, body_ids))),
        (microseconds - microseconds.min(initial=np.inf)) / 1e6,
    )
