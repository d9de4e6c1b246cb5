"""Files whose axes, columns or joint order are not obvious. Each is read as written, or the error names an option."""

import json
import lzma
import os
import re
import shlex
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from raw_files import make_motion, make_pixel_keypoints, write_text

from mmskel import load_model
from mmskel.cli import main
from mmskel.errors import InputError
from mmskel.io.annotations.storage import load_annotations
from mmskel.io.files import read_clip, read_clips
from mmskel.io.options import parse_read_options
from mmskel.layouts import get_layout
from mmskel.prepare.prepare import prepare

TESTS = Path(__file__).parents[1]
CASES = TESTS / "cases"
MOUSE_FILE = CASES / "two_animals_in_joint_names/mouse.json"
COCO, HAND, MOUSE = get_layout("coco"), get_layout("mediapipe_hand"), get_layout(MOUSE_FILE)
MOUSE_CLIP = np.float32(make_pixel_keypoints(12, 5))
MOUSE_ROWS = MOUSE_CLIP.reshape(12, -1).tolist()
MOUSE_HEADER = [f"{joint}_{axis}" for joint in MOUSE.joints for axis in "xyc"]
STILLS = np.float32([make_pixel_keypoints(1, 5, seed)[0] for seed in range(12)])


def load_csv(path, header_rows=1):
    return np.genfromtxt(path, np.float32, delimiter=",", skip_header=header_rows)


def read(path, layout, **options):
    return read_clips("a", path, parse_read_options(layout, **options))


def get_suggested_values(error, option):
    return [value.rstrip(".,") for value in re.findall(rf"--{option} (\S+)", str(error.value))]


@pytest.fixture
def write_table(tmp_path):
    return lambda *rows: write_text(tmp_path / "a.csv", "".join(",".join(map(str, row)) + "\n" for row in rows))


@pytest.fixture
def prepare_files(tmp_path):
    return lambda path, **options: prepare("files", path, tmp_path / "out.pkl", **options).annotations


@pytest.fixture
def model_path(tmp_path):
    (tmp_path / "model.onnx").write_bytes(lzma.decompress((TESTS / "fixtures/export_v2.onnx.xz").read_bytes()))
    return tmp_path / "model.onnx"


def test_each_photograph_is_a_clip(prepare_files):
    path = CASES / "stills_joined_into_one_clip/poses.csv"
    clips = prepare_files(path, layout="coco").clips
    np.testing.assert_array_equal([clip.keypoint.ravel() for clip in clips], load_csv(path)[:, 2:])
    assert (len(clips), clips[0].name) == (40, "poses.csv#85062.jpg")


@pytest.mark.parametrize("header", ["image", "filename", "source", ""])
def test_sorted_image_names_are_frames_only_if_the_motion_is_continuous(write_table, header):
    def write(poses):
        return write_table([header, *MOUSE_HEADER], *([f"{t}.jpg", *pose.ravel()] for t, pose in enumerate(poses)))

    np.testing.assert_array_equal(read_clip(write(MOUSE_CLIP), MOUSE).keypoint[0], MOUSE_CLIP[..., :2])
    with pytest.raises(InputError, match="unrelated") as error:
        read(path := write(STILLS), MOUSE)
    clip_counts = [len(read(path, MOUSE, columns=value)) for value in get_suggested_values(error, "columns")]
    assert clip_counts == [12, 1, 1]


def test_labeled_rows_without_continuous_motion_require_axes_option(write_table):
    path = write_table([*MOUSE_HEADER, "label"], *([*pose.ravel(), "A"] for pose in STILLS))
    with pytest.raises(InputError, match=r"--axes NVC .* --axes TVC"):
        read(path, MOUSE)
    np.testing.assert_array_equal([clip.keypoint[0, 0] for clip in read(path, MOUSE, axes="NVC")], STILLS[..., :2])
    np.testing.assert_array_equal(read(path, MOUSE, axes="TVC")[0].keypoint[0], STILLS[..., :2])


def test_deeplabcut_annotated_images_are_stills(write_table):
    header = [["bodyparts", "", "", *np.repeat(MOUSE.joints, 2)], ["coords", "", "", *"xy" * 5]]
    rows = [["labeled-data", "day1", f"img{400 * t}.png", *MOUSE_CLIP[t, :, :2].ravel()] for t in range(2)]
    assert [clip.name for clip in read(write_table(*header, *rows), MOUSE)] == ["a#img0.png", "a#img400.png"]


def test_movenet_output_has_y_before_x(tmp_path):
    path = CASES / "movenet_y_before_x/clips/stand/0.npy"
    array = np.load(path)
    for index, frame in enumerate(array):
        np.save(tmp_path / f"{index}.npy", frame)
    for source in (path, tmp_path):
        np.testing.assert_array_equal(read_clip(source, COCO).keypoint[0], array[:, 0, 0, :, 1::-1])
    assert read_clip(path, COCO).keypoint[0, 0, 0] == pytest.approx([0.62, 0.22], abs=0.005)
    np.testing.assert_array_equal(read(path, COCO, channels="xyc")[0].keypoint[0], array[:, 0, 0, :, :2])
    np.save(tmp_path / "scaled.npy", array * [480, 480, 1])
    with pytest.raises(InputError, match="--channels yxc"):
        read_clip(tmp_path / "scaled.npy", COCO)


def test_numbered_joint_names_are_two_animals(tmp_path, prepare_files):
    directory = CASES / "two_animals_in_joint_names/clips"
    with pytest.raises(InputError, match="draft"):
        prepare_files(directory)
    annotations = prepare_files(directory, layout=tmp_path / "out.layout.json")
    expected = load_csv(directory / "sniff/a.csv")[:, 1:].reshape(-1, 2, 5, 3).swapaxes(0, 1)
    assert annotations.layout.joints == MOUSE.joints
    np.testing.assert_array_equal(annotations.clips[0].keypoint, expected[..., :2])
    np.testing.assert_array_equal(annotations.clips[0].score, expected[..., 2])


def test_numbered_finger_joints_are_one_body(tmp_path, write_table, prepare_files):
    joints = ("thumb_1", "thumb_2", "index_1", "index_2", "index_3")
    with pytest.raises(InputError, match="draft"):
        prepare_files(write_table([f"{joint}_{axis}" for joint in joints for axis in "xyc"], *MOUSE_ROWS))
    assert get_layout(tmp_path / "out.layout.json").joints == joints


def test_headerless_ids_that_contradict_the_directories_require_columns_option(prepare_files):
    directory = CASES / "track_id_read_as_class/clips"
    with pytest.raises(InputError, match="track id") as error:
        prepare_files(directory, layout="coco")
    values = get_suggested_values(error, "columns")
    classes = [prepare_files(directory, layout="coco", columns=value).classes for value in values]
    assert classes == [["kick", "wave"], ["0", "1", "2"], ["kick", "wave"]]


def test_alternating_headerless_ids_require_columns_option(write_table):
    persons = np.stack([MOUSE_CLIP, np.float32(make_pixel_keypoints(12, 5, 1, (900, 240)))])
    path = write_table(*([m, *persons[m, t].ravel()] for t, m in np.ndindex(12, 2)))
    with pytest.raises(InputError, match="--columns person,keypoints"):
        read(path, MOUSE)
    np.testing.assert_array_equal(read(path, MOUSE, columns="person,keypoints")[0].keypoint, persons[..., :2])


def test_headerless_long_table_with_key_columns(write_table):
    indices = list(np.ndindex(12, 5))
    with pytest.raises(InputError, match="--columns frame,keypoints"):
        read(write_table(*([t, *MOUSE_CLIP[t, v]] for t, v in indices)), replace(MOUSE, channels="xyz"))
    path = write_table(*([t, MOUSE.joints[v], *MOUSE_CLIP[t, v]] for t, v in indices[::-1]))
    np.testing.assert_array_equal(
        read(path, MOUSE, columns="frame,joint,keypoints")[0].keypoint[0], MOUSE_CLIP[..., :2]
    )


def test_columns_option_overrides_header_names(write_table):
    path = write_table(["Class", "Step", *MOUSE_HEADER], *([7, 100 + t, *row] for t, row in enumerate(MOUSE_ROWS)))
    (clip,) = read(path, MOUSE, columns="class=skip,step=frame")
    assert (clip.frame_labels, clip.timebase.first_frame) == (None, 100)


@pytest.mark.parametrize("value", ["frame", "frame,frame,keypoints", "a=b", "a=frame,keypoints", "absent=skip", ""])
def test_invalid_columns_option_is_rejected(write_table, value):
    with pytest.raises(InputError, match="--columns"):
        read(write_table(MOUSE_HEADER, *MOUSE_ROWS), MOUSE, columns=value)


def test_predict_suggests_axes_for_a_stack(tmp_path, model_path, capsys):
    layout = load_model(model_path).layout
    np.save(tmp_path / "a.npy", [make_motion(12, len(layout.joints), seed)[..., : layout.dims] for seed in range(3)])
    assert main(["predict", str(model_path), str(tmp_path / "a.npy"), "--channels", "xyz"[: layout.dims]]) == 0
    assert "--axes NTVC" in capsys.readouterr().err


def test_model_selects_joints_by_stated_order(model_path):
    model = load_model(model_path)
    clip = np.float32(make_motion(12, len(model.layout.joints))[..., : model.layout.dims])
    reversed_layout = get_layout({"joints": model.layout.joints[::-1], "bones": []})
    actual = model.reading(joint_order=reversed_layout).read_clip(clip[:, ::-1])
    np.testing.assert_array_equal(actual.keypoint[0], clip)


def make_holistic_parts():
    rng = np.random.default_rng(0)
    boxes = {
        "body": (33, 0.5, 0.4),
        "face": (468, 0.2, 0.05),
        "left_hand": (21, 0.7, 0.04),
        "right_hand": (21, 0.4, 0.04),
    }
    return {
        part: np.float32(center + rng.uniform(-radius, radius, (1, count, 3)) + np.arange(4)[:, None, None] / 100)
        for part, (count, center, radius) in boxes.items()
    }


@pytest.mark.parametrize("suffix", [".npy", ".csv"])
@pytest.mark.parametrize("layout_name", ["mediapipe_pose", "mediapipe_holistic"])
@pytest.mark.parametrize("order", ["face,left_hand,body,right_hand", "body,left_hand,right_hand,face"])
def test_other_holistic_order_requires_joint_order_option(tmp_path, write_table, suffix, layout_name, order):
    parts, layout = make_holistic_parts(), get_layout(layout_name)
    expected = np.hstack(list(parts.values()))

    def write(values):
        np.save(tmp_path / "a.npy", values)
        header = [f"{axis}{joint}" for joint in range(543) for axis in "xyz"]
        return write_table(header, *values.reshape(4, -1)).with_suffix(suffix)

    np.testing.assert_array_equal(read_clip(write(expected), layout).keypoint[0], expected[:, : len(layout.joints)])
    path = write(np.hstack([parts[part] for part in order.split(",")]))
    with pytest.raises(InputError, match="--joint-order face,left_hand,body,right_hand"):
        read(path, layout)
    (clip,) = read(path, layout, joint_order=order)
    np.testing.assert_array_equal(clip.keypoint[0], expected[:, : len(layout.joints)])


def test_type_column_names_the_holistic_parts(write_table):
    parts = make_holistic_parts()
    rows = [
        [t, part.replace("body", "pose"), index, *point]
        for t in range(2)
        for part in ("face", "left_hand", "body", "right_hand")
        for index, point in enumerate(parts[part][t])
    ]
    clip = read_clip(write_table(["frame", "type", "landmark_index", *"xyz"], *rows), get_layout("mediapipe_pose"))
    np.testing.assert_array_equal(clip.keypoint[0], parts["body"][:2])


def test_flickering_handedness_is_one_hand():
    path = CASES / "handedness_flickers/clips/swipe/a.csv"
    clip = read_clip(path, HAND)
    np.testing.assert_array_equal(clip.keypoint, load_csv(path)[:, 3:].reshape(1, 24, 21, 3))
    assert clip.track_names == ["Left"]


def test_two_hands_stay_apart(write_table):
    hands = np.float32([make_motion(8, 21), make_motion(8, 21, 1, (5, 0, 3))])

    def read_detections(detections):
        rows = [[t, side, v, *hands[m, t, v]] for t, m, side in detections for v in range(21)]
        return read_clip(write_table(["frame", "hand", "landmark", *"xyz"], *rows), HAND)

    in_turn = read_detections((t, t // 5, ("Left", "Right")[t // 5]) for t in range(8))
    assert in_turn.get_valid_mask().all(2).sum(1).tolist() == [5, 3]
    same_side = read_detections((t, m, "Right" if m and t != 3 else "Left") for t, m in np.ndindex(8, 2))
    np.testing.assert_array_equal(same_side.keypoint, hands)


def test_alphapose_images_named_by_time_are_consecutive_frames(tmp_path):
    entries = json.loads((CASES / "alphapose_pictures_named_by_time/clips/walk/results.json").read_text())
    expected = np.float32([entry["keypoints"] for entry in entries]).reshape(1, 6, 17, 3)[..., :2]

    def read_renamed(names):
        renamed = [entry | {"image_id": name} for entry, name in zip(entries, names, strict=True)]
        return read_clip(write_text(tmp_path / "a.json", json.dumps(renamed[::-1])), COCO)

    for names in ([entry["image_id"] for entry in entries], [f"{1577872805812 + t * t * 33}.png" for t in range(6)]):
        np.testing.assert_array_equal(read_renamed(names).keypoint, expected)
    assert read_renamed(f"VID_20200101_100005_{40 + t}.jpg" for t in range(6)).timebase.first_frame == 40
    with pytest.raises(InputError, match="several videos"):
        read_renamed(f"{'ab'[t // 3]}_{t}.jpg" for t in range(6))


def test_further_columns_of_each_joint_are_ignored():
    path = CASES / "exports_refused/eks/walk/a.csv"
    expected = load_csv(path, 3)[:, 1:].reshape(1, 30, 5, 9)[..., :2]
    np.testing.assert_array_equal(read_clip(path, MOUSE).keypoint, expected)


def test_extra_array_columns_are_skipped_with_the_suggested_option():
    path = CASES / "exports_refused/hand_angles/swipe/a.npy"
    with pytest.raises(InputError, match=r"84 columns .* the other 16") as error:
        read(path, HAND)
    (clip,) = read(path, HAND, columns=get_suggested_values(error, "columns")[1])
    np.testing.assert_array_equal(clip.keypoint, np.load(path)[:, :84].reshape(1, 12, 21, 4)[..., :3])


def test_garbled_joint_name_is_rejected_but_an_extra_joint_is_ignored(write_table):
    rows = [[t, MOUSE.joints[v], *MOUSE_CLIP[t, v]] for t, v in np.ndindex(12, 5)]
    clip = read_clip(write_table(["frame", "joint", *"xyc"], *rows, [3, "paw", 1, 2, 1]), MOUSE)
    np.testing.assert_array_equal(clip.keypoint[0], MOUSE_CLIP[..., :2])
    rows[8][1] = "spien"
    with pytest.raises(InputError, match=r"line 10: .*'spien'.* lacks 'spine'"):
        read_clip(write_table(["frame", "joint", *"xyc"], *rows), MOUSE)


@pytest.mark.parametrize("jitter_shape", [(17, 1, 2), (17, 17, 2)], ids=["body", "joints"])
@pytest.mark.parametrize("jitter", [0, 30, 100, 300, 3000])
def test_jerky_square_array_is_not_read_with_swapped_axes(tmp_path, jitter, jitter_shape):
    body = load_csv(CASES / "stills_joined_into_one_clip/poses.csv")[1, 2:].reshape(17, 2)
    for seed in range(5):
        clip = np.float32(body + np.random.default_rng(seed).normal(0, jitter, jitter_shape))
        np.save(tmp_path / "a.npy", clip.swapaxes(0, 1))
        with pytest.raises(InputError, match="--axes VTC"):
            read_clip(tmp_path / "a.npy", COCO)
        options = parse_read_options(COCO, "VTC")
        np.testing.assert_array_equal(read_clip(tmp_path / "a.npy", options).keypoint[0], clip)


def test_column_blocks_are_matched_by_joint_name(write_table):
    def make_row(pose, order):
        return [cell for v in order for cell in (MOUSE.joints[v], "OK", *pose[v, :2])]

    header, rows = ["Joint", "Status", "X", "Y"] * 5, [make_row(pose, [4, 2, 0, 1, 3]) for pose in MOUSE_CLIP]
    np.testing.assert_array_equal(read_clip(write_table(header, *rows), MOUSE).keypoint[0], MOUSE_CLIP[..., :2])
    with pytest.raises(InputError, match="line 14: expected the joint 'tail_base'"):
        read_clip(write_table(header, *rows, make_row(MOUSE_CLIP[0], range(5))), MOUSE)


def test_list_cells_with_a_misspelled_joint_are_not_read_by_position(write_table):
    path = write_table(["tale", *MOUSE.joints[:4]], ['"[1, 2]"'] * 5)
    with pytest.raises(InputError, match="no joints named 'tale'"):
        read_clip(path, MOUSE)


@pytest.mark.parametrize(
    "cell", ["1,120.5", "1.120,5", "1\xa0120,5", "1'120.5", "\uff11\uff11\uff12\uff10\uff0e\uff15"]
)
def test_unambiguous_number_formats(tmp_path, cell):
    path = write_text(tmp_path / "a.csv", f"{cell};7\n" * 5)
    assert read_clip(path, MOUSE).keypoint.tolist() == [[[[1120.5, 7]] * 5]]


def test_label_row_without_a_class_is_rejected(tmp_path):
    np.savez(tmp_path / "a.npz", x=[MOUSE_CLIP] * 2, y=[[0, 1], [0, 0]])
    with pytest.raises(InputError, match="row 1 is not one-hot"):
        read(tmp_path / "a.npz", MOUSE)


@pytest.mark.skipif(sys.platform == "win32", reason="parses a POSIX command line")
def test_suggested_command_quotes_the_file_name(tmp_path):
    path = tmp_path / "it's new.pkl"
    with pytest.raises(InputError) as error:
        load_annotations(path)
    assert shlex.split(str(error.value).split("`")[1])[-1] == str(path)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows reports a closed pipe as EINVAL")
@pytest.mark.parametrize("buffering", [1, -1])
def test_closed_pipe_ends_the_command_quietly(monkeypatch, capsys, buffering):
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    with open(write_descriptor, "w", buffering) as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        assert main(["check", str(CASES / "pyskl_list/with_split.pkl")]) == 141
    assert capsys.readouterr().err == ""


def test_filtered_pandas_index_is_not_read_as_timestamps(write_table):
    clip = read_clip(write_table(["", *MOUSE_HEADER], *([t, *MOUSE_ROWS[t]] for t in (0, 1, 3, 6, 8, 11))), MOUSE)
    assert (clip.keypoint.shape[1], clip.timebase.frame_rate) == (12, None)
