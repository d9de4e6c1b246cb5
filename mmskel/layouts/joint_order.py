"""The value of ``--joint-order``: the joints of a file that does not name them."""

from pathlib import Path

from mmskel.errors import InputError
from mmskel.layouts.joint_names import find_joints
from mmskel.layouts.layout import Layout, get_layout
from mmskel.utils.text import format_name_list

# The index ranges of MediaPipe Holistic's parts in the layout mediapipe_holistic.
HOLISTIC_PARTS = {
    "body": range(33),
    "face": range(33, 501),
    "left_hand": range(501, 522),
    "right_hand": range(522, 543),
}


def parse_joint_order(value: str | Path | Layout) -> Layout:
    """Resolve ``value``: a layout, its name or file, or a comma-separated list of ``HOLISTIC_PARTS``."""
    if not isinstance(value, str) or "," not in value or Path(value).is_file():
        return get_layout(value)
    parts = [part.strip() for part in value.lower().split(",")]
    if len({*parts} & {*HOLISTIC_PARTS}) < len(parts):
        raise InputError(
            f"--joint-order must be a layout, or list each of MediaPipe's parts ({', '.join(HOLISTIC_PARTS)}) "
            f"at most once, got {value!r}."
        )
    joints = get_layout("mediapipe_holistic").joints
    return Layout(",".join(parts), tuple(joints[index] for part in parts for index in HOLISTIC_PARTS[part]), ())


def find_joint_indices(joint_order: Layout, layout: Layout) -> list[int]:
    """Return the index in ``joint_order`` of each joint of ``layout``, matched by name."""
    matches = find_joints(joint_order.joints, layout.joints)
    if missing := [joint for index, joint in enumerate(layout.joints) if index not in matches]:
        raise InputError(
            f"--joint-order {joint_order.name!r} lacks these joints of layout {layout.name!r}: "
            f"{format_name_list(missing, 4)}."
        )
    return [matches[index] for index in range(len(layout.joints))]
