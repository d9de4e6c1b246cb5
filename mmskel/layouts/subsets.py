"""Selection of a layout's joints from a file that has a larger skeleton."""

from functools import cache, lru_cache

from mmskel.layouts.joint_names import find_joints
from mmskel.layouts.layout import Layout, get_layout, list_layout_names

_TRUNCATED_JOINT_COUNTS = {"mediapipe_holistic": 501}  # Files often have the body and face without the hands.


@cache
def load_builtin_layouts() -> list[Layout]:
    """Load every built-in layout."""
    return [get_layout(name) for name in list_layout_names()]


def find_subset_indices(joint_count: int, layout: Layout, source_layout: str | None = None) -> list[int] | None:
    """Locate a layout's joints in a larger skeleton whose joints are unnamed.

    Args:
        joint_count: The number of joints in the file.
        layout: The joints to select.
        source_layout: The name of the file's built-in layout, if its format determines one.

    Returns:
        The file's index of each joint of ``layout``, or None unless there is exactly one match.
    """
    if joint_count <= len(layout.joints):
        return None
    return _find_subset_indices(joint_count, layout.joints, source_layout or layout.subset_of)


@lru_cache(maxsize=256)
def _find_subset_indices(joint_count: int, joints: tuple[str, ...], source_layout: str | None) -> list[int] | None:
    # A built-in layout matches another only as a prefix, as COCO does in COCO-WholeBody.
    # Otherwise a joint count such as 25 more likely means that the user passed the wrong layout or model.
    requires_prefix = source_layout is None and any(layout.joints == joints for layout in load_builtin_layouts())
    candidates = set()
    for superset in load_builtin_layouts():
        joint_counts = (len(superset.joints), _TRUNCATED_JOINT_COUNTS.get(superset.name))
        if joint_count in joint_counts and source_layout in (None, superset.name):
            matches = find_joints(superset.joints[:joint_count], joints)
            indices = tuple(matches[joint] for joint in sorted(matches))
            if len(indices) == len(joints) and (not requires_prefix or indices == tuple(range(len(joints)))):
                candidates.add(indices)
    return list(candidates.pop()) if len(candidates) == 1 else None
