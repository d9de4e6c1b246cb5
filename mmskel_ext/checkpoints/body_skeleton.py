"""The skeleton of the shipped body weights, and how the joints of another layout are matched to it."""

from mmskel.layouts import Layout
from mmskel.layouts.joint_names import find_joints

_SIDES = ("left", "right")
# Each joint's parent. The left hip is the root, since many estimators have no joint on the spine.
_PARENTS = {"head": "left_shoulder", "right_hip": "left_hip"} | {
    f"{side}_{child}": f"{side}_{parent}"
    for side in _SIDES
    for parent, child in [
        ("hip", "shoulder"),
        ("shoulder", "elbow"),
        ("elbow", "wrist"),
        ("hip", "knee"),
        ("knee", "ankle"),
    ]
}
BODY_JOINTS = ("head", "left_hip", *list(_PARENTS)[1:])
_OPTIONAL_PARTS = ("head", "knee", "ankle")
_SUBSTITUTES = {"head": "nose", "wrist": "hand", "ankle": "foot"}  # for a layout that lacks the part


def match_body_joints(layout: Layout) -> dict[str, int] | None:
    """Return the index in ``layout`` of each body joint that it has, or None if it lacks the hips or an arm's joint."""
    matches: dict[str, int] = {}
    for substitutes in (_SUBSTITUTES, {}):  # an exact match takes precedence
        parts = (joint.rpartition("_") for joint in BODY_JOINTS)
        names = tuple(side + separator + substitutes.get(part, part) for side, separator, part in parts)
        matches |= {BODY_JOINTS[joint]: index for joint, index in find_joints(layout.joints, names).items()}
    return matches if all(joint in matches or joint.endswith(_OPTIONAL_PARTS) for joint in BODY_JOINTS) else None


def get_body_bones(indices: dict[str, int]) -> list[tuple[int, int]]:
    """Return the (parent, child) pairs among the ``indices`` of ``match_body_joints``."""
    return [
        (indices[parent], indices[child]) for child, parent in _PARENTS.items() if {child, parent} <= indices.keys()
    ]


def get_body_options(layout: Layout, indices: dict[str, int]) -> dict[str, object]:
    """Return the preprocessing options with which the matched joints of ``layout`` look as they did in pretraining."""
    along, across = ([0.0] * len(layout.joints) for _ in range(2))
    for side, across_weight in zip(_SIDES, (0.5, -0.5), strict=True):
        for part, along_weight in (("shoulder", 0.5), ("hip", -0.5)):
            along[indices[f"{side}_{part}"]], across[indices[f"{side}_{part}"]] = along_weight, across_weight
    body_axes = [along, across] if layout.dims == 3 else None
    return {"center_joint": indices["left_hip"], "core_bones": get_body_bones(indices), "body_axes": body_axes}


def build_body_layout(dims: int) -> Layout:
    """Return the layout that the weights for ``dims`` coordinates were trained on."""
    indices = {joint: index for index, joint in enumerate(BODY_JOINTS)}
    flip = [(index, indices[joint.replace("left", "right")]) for joint, index in indices.items() if "left" in joint]
    return Layout("body", BODY_JOINTS, tuple(get_body_bones(indices)), flip=tuple(flip), channels="xyz"[:dims])
