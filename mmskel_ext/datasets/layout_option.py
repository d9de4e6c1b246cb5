"""The ``layout`` option of the classes that can be used in MMAction2's own configs."""

from typing import Any

from mmskel.errors import InputError
from mmskel.layouts import Layout, get_layout

_LAYOUT_BY_JOINT_COUNT = {25: "nturgb+d", 17: "coco", 18: "openpose18"}  # the layouts of MMAction2's datasets


def resolve_layout(caller_name: str, layout: Layout | None, joint_count: int) -> Layout:
    """Validate ``layout`` against the data or, if it is None, infer MMAction2's layout from the joint count.

    Args:
        caller_name: The subject of an error message.
        layout: The configured layout.
        joint_count: V, the number of joints in the data.
    """
    if layout is None and joint_count not in _LAYOUT_BY_JOINT_COUNT:
        raise InputError(
            f"{caller_name} cannot infer the layout of clips with {joint_count} joints. Set layout=NAME_OR_JSON."
        )
    layout = layout or get_layout(_LAYOUT_BY_JOINT_COUNT[joint_count])
    if len(layout.joints) != joint_count:
        raise InputError(
            f"{caller_name} has the layout '{layout.name}' of {len(layout.joints)} joints, "
            f"but the clips have {joint_count}."
        )
    return layout


def get_optional_layout(layout: Any) -> Layout | None:
    """Return ``get_layout(layout)``, or None if ``layout`` is None."""
    return None if layout is None else get_layout(layout)
