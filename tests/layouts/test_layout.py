import json

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from mmskel.errors import InputError
from mmskel.layouts import get_layout, list_layout_names

# Joint joint_count, center, and one joint's index and name from the estimator's documentation.
BUILTIN_LAYOUTS = {
    "nturgb+d": (25, "spine_mid", 20, "spine_shoulder"),
    "kinect_v1": (20, "spine", 8, "right_shoulder"),
    "sbu": (15, "torso", 9, "left_hip"),
    "coco": (17, "left_hip", 10, "right_wrist"),
    "shrec": (22, "wrist", 9, "index_tip"),
    "mediapipe_pose": (33, "left_hip", 23, "left_hip"),
    "mediapipe_hand": (21, "wrist", 8, "index_finger_tip"),
    "openpose18": (18, "neck", 14, "right_eye"),
    "openpose25": (25, "mid_hip", 19, "left_big_toe"),
    "openpose_body_hands": (67, "mid_hip", 46, "right_hand_wrist"),
    "coco_wholebody": (133, "left_hip", 91, "left_hand_root"),
    "halpe26": (26, "hip", 21, "right_big_toe"),
    "h36m": (17, "root", 11, "left_shoulder"),
    "azure_kinect": (32, "pelvis", 26, "head"),
    "mediapipe_body_hands": (75, "left_hip", 33, "left_hand_wrist"),
    "mediapipe_holistic": (543, "left_hip", 501, "left_hand_wrist"),
}
ARM = {"joints": ["hand", "elbow", "shoulder"], "bones": [["shoulder", "elbow"], ["elbow", "hand"]]}


def test_every_builtin_layout_is_tested():
    assert list_layout_names() == sorted(BUILTIN_LAYOUTS)


@pytest.mark.parametrize("name", BUILTIN_LAYOUTS)
def test_builtin_layout_is_a_symmetric_tree(name):
    layout = get_layout(name)
    joint_count, center, index, joint = BUILTIN_LAYOUTS[name]
    assert (len(layout.joints), layout.joints[layout.center], layout.joints[index]) == (joint_count, center, joint)
    assert sum(parent == child for child, parent in enumerate(layout.parents)) == 1
    assert {(layout.flip_indices[a], layout.flip_indices[b]) for a, b in layout.bones} == set(layout.bones)
    hips = {index for index, joint in enumerate(layout.joints) if "hip" in joint}
    assert hips <= set(layout.lower_body) and bool(hips) == bool(layout.lower_body)
    assert get_layout(layout.to_dict()) == layout


def test_layout_file_requires_only_joints_and_bones(tmp_path):
    path = tmp_path / "arm.json"
    path.write_text(json.dumps(ARM | {"comment": "mine"}), "utf-8-sig")
    layout = get_layout(path)
    assert (layout.name, layout.parents, layout.center, layout.channels) == ("arm", (1, 2, 2), 2, None)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ({"joints": ["hand", "elbow", "shoulder", "hand"]}, "'hand' 2 times"),
        ({"joints": 3}, "'joints' must be a list .* got 3"),
        ({"joints": []}, "'joints' must be a list of 1 to"),
        ({"joints": [*ARM["joints"], " "]}, r"non-blank names, got .*' '.*\[3\]"),
        ({"joints": set(ARM["joints"])}, "'joints' must be a list"),
        ({"flip": [["hand", "elbow"]] * 1001}, "'flip' must be a list of at most 1,000"),
        ({"lower_body": ["hand"] * 1001}, "'lower_body' must be a list of at most 1,000"),
        ({"lower_body": ["hand"] * 2}, "'lower_body' contains 'hand' 2 times"),
        ({"bones": [["hand", "hip"]]}, "'bones' contains 'hip', which is not in 'joints'"),
        ({"estimator": 3}, "'estimator' must be a string, got 3"),
        ({"subset_of": ["coco"]}, "'subset_of' must be a string"),
        ({"joints": [f"j{index}" for index in range(1001)]}, "1,000"),
        ({"bones": None}, "'bones' is missing"),
        ({"bones": [[0, 1]]}, r"pairs of joint names, got \[\[0, 1\]\]"),
        ({"bones": [["hand", "elbow", "shoulder"]]}, "pairs"),
        ({"bones": [["hand", "elbow"], ["shoulder", "elbow"]]}, "second parent"),
        ({"bones": [*ARM["bones"], ["hand", "shoulder"]]}, "cycle"),
        ({"bones": [["hand", "hand"]]}, "cycle"),
        ({"flip": [["hand", "elbow"], ["hand", "shoulder"]]}, "'flip' contains 'hand'"),
        ({"lower_body": ARM["joints"]}, "every joint"),
        ({"center": "hip"}, "'center' contains 'hip'"),
        ({"centre": "hand"}, "Did you mean 'center'"),
        ({"name": np.zeros(2)}, "'name' must be a string"),
        ({"channels": "xz"}, "'channels' must be one of xy, xyc, xyz, xyzc, got 'xz'"),
    ],
)
def test_invalid_layout_error_names_the_cause(override, message):
    with pytest.raises(InputError, match=message):
        get_layout(ARM | override)


@pytest.mark.parametrize(("text", "message"), [('{"joints": [', "not valid JSON"), ('{"a": 1, "a": 2}', "2 times")])
def test_invalid_json_error_names_the_file(tmp_path, text, message):
    (tmp_path / "bad.json").write_text(text)
    with pytest.raises(InputError, match=rf"bad\.json.*{message}"):
        get_layout(tmp_path / "bad.json")


def test_unknown_name_error_lists_builtin_layouts():
    with pytest.raises(InputError, match="coco, coco_wholebody"):
        get_layout("cocoa")


NON_DEFAULT_VALUES = {
    "name": "arm",
    "joints": ["shoulder", "elbow", "hand", "thumb"],
    "bones": [["hand", "elbow"]],
    "lower_body": ["hand"],
    "flip": [["hand", "elbow"]],
    "center": "elbow",
    "channels": "xyc",
}


@pytest.mark.parametrize("key", NON_DEFAULT_VALUES)
def test_valid_value_is_preserved(key):
    assert get_layout(ARM | {key: NON_DEFAULT_VALUES[key]}).to_dict()[key] == NON_DEFAULT_VALUES[key]


@given(
    st.sampled_from(list(NON_DEFAULT_VALUES)),
    st.recursive(st.none() | st.integers() | st.sampled_from(ARM["joints"]), st.lists, max_leaves=6),
)
@example("center", None)
@example("center", "hand")
@example("flip", [])
@example("lower_body", [["hand"]])
def test_arbitrary_value_is_preserved_or_rejected(key, value):
    is_default = value is None and key not in ARM
    is_name = key in ("name", "center") and isinstance(value, str)
    is_empty_list = key in ("bones", "lower_body", "flip") and value == []
    try:
        layout = get_layout(ARM | {key: value})
    except InputError:
        assert not (is_default or is_name or is_empty_list)
        return
    assert layout.to_dict()[key] == (get_layout(ARM).to_dict()[key] if is_default else value)
    assert get_layout(layout.to_dict()) == layout
