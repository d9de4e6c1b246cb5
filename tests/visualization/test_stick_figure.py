from dataclasses import replace

import numpy as np
import pytest
from helpers import make_clip

from mmskel.layouts import get_layout, list_layout_names
from mmskel.visualization.projection import compute_view_matrix
from mmskel.visualization.stick_figure import LEFT, RIGHT, build_stick_figure

BODY_LAYOUT_NAMES = [name for name in list_layout_names() if "left_shoulder" in get_layout(name).joints]


def anonymize_joints(layout):
    return replace(layout, joints=tuple(f"j{index}" for index in range(len(layout.joints))))


def respell_joints(layout):
    """Return the layout as a user might write it: other spellings, and no flip pairs."""
    joints = tuple(name.title().replace("Left_", "L").replace("Right_", "R") for name in layout.joints)
    return replace(layout, joints=joints, flip=(), lower_body=())


@pytest.mark.parametrize("transform_layout", [lambda layout: layout, anonymize_joints, respell_joints])
@pytest.mark.parametrize("name", BODY_LAYOUT_NAMES)
def test_body_has_girdle_lines_and_side_colors(name, transform_layout):
    get_index = get_layout(name).joints.index
    figure = build_stick_figure(transform_layout(get_layout(name)))
    lines = set(map(frozenset, figure.lines))
    assert {get_index("left_hip"), get_index("right_hip")} in lines
    if not (transform_layout is anonymize_joints and "left_clavicle" in get_layout(name).joints):
        assert {get_index("left_shoulder"), get_index("right_shoulder")} in lines
    assert {get_index("left_knee"), get_index("right_knee")} not in lines
    assert [figure.joint_colors[get_index(f"{side}_knee")] for side in ("left", "right")] == [LEFT, RIGHT]


@pytest.mark.parametrize("name", ["mediapipe_hand", "shrec"])
def test_each_finger_has_a_distinct_color(name):
    layout = get_layout(name)
    colors = build_stick_figure(anonymize_joints(layout)).joint_colors
    fingers = {(joint.split("_")[0], color) for joint, color in zip(layout.joints, colors, strict=True) if "_" in joint}
    assert len(fingers) == len({color for _, color in fingers}) == 5


def test_two_hands_differ_in_palm_color_and_share_finger_colors():
    hand, sides = get_layout("mediapipe_hand").to_dict(), ("left_", "right_")
    joints = [side + joint for side in sides for joint in hand["joints"]]
    bones = [[side + joint for joint in bone] for side in sides for bone in hand["bones"]]
    colors = build_stick_figure(get_layout({"joints": joints, "bones": bones})).joint_colors
    assert (colors[5], colors[21 + 5]) == (LEFT, RIGHT)
    assert len(set(colors[4:21:4])) == 5
    assert colors[4:21:4] == colors[25::4]


@pytest.mark.parametrize("transform_layout", [lambda layout: layout, respell_joints])
@pytest.mark.parametrize(
    "rotation", [np.eye(3), np.eye(3)[[0, 2, 1]], -np.eye(3)[[1, 0, 2]], np.eye(3, 2), -np.eye(3, 2)]
)
def test_head_is_drawn_above_the_feet(rotation, transform_layout):
    points = make_clip() @ rotation
    projected = points[0, 0] @ compute_view_matrix(
        points, np.ones(points.shape[:3], bool), transform_layout(get_layout("nturgb+d"))
    )
    assert projected[3, 1] - projected[15, 1] > 1


def test_swapped_image_axes_stay_visible():
    points = make_clip()[..., [1, 0]]
    projected = points[0, 0] @ compute_view_matrix(points, np.ones(points.shape[:3], bool), get_layout("nturgb+d"))
    assert abs(projected[3, 0] - projected[15, 0]) > 1
