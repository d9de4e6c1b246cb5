"""``tests/cases`` holds a small synthetic sample of each commonly published file format.

The expected values are computed here from the files, with only numpy, json and pickle.
"""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

from mmskel.cli import main
from mmskel.data.clip import build_raw_array
from mmskel.errors import InputError
from mmskel.io.annotations.storage import load_annotations

CASES = Path(__file__).parents[1] / "cases"


def load_csv(path, header_rows=1, skipped_columns=0):
    return np.genfromtxt(CASES / path, delimiter=",", skip_header=header_rows)[:, skipped_columns:]


def load_npy(path):
    return np.load(CASES / path)


def load_json(path):
    return json.loads((CASES / path).read_text())


def set_unit_confidence(values, start=0):
    values = values.copy()
    values[..., start:, -1] = 1
    return values


def load_frame_files(directory, frame_count):
    return np.stack([load_npy(f"file_per_frame/{directory}/take0/{frame}.npy") for frame in range(frame_count)])


def load_holistic():
    rows = load_npy("flat_npy/holistic258/wave/a.npy")
    hands = np.concatenate([rows[:, 132:].reshape(6, 42, 3), np.ones((6, 42, 1))], -1)
    return np.concatenate([rows[:, :132].reshape(6, 33, 4), hands], 1)


def load_wholebody():
    persons = [frame["instances"][0] for frame in load_json("wholebody/clips/sign/a.json")]
    return np.array([np.c_[person["keypoints"], person["keypoint_scores"]] for person in persons])


def load_openpose():
    persons = [load_json(path)["people"][0] for path in sorted(CASES.glob("openpose_hands/clips/sign/a/*"))]
    parts = ("pose", "hand_left", "hand_right")
    return np.reshape(
        [np.concatenate([person[f"{part}_keypoints_2d"] for part in parts]) for person in persons], (-1, 67, 3)
    )


def load_kinetics():
    persons = [frame["skeleton"][0] for frame in load_json("kinetics_json/clips/wave/a.json")["data"]]
    return np.array([np.c_[np.reshape(person["pose"], (18, 2)), person["score"]] for person in persons])


def load_mmpose_pickle():
    videos = pickle.loads((CASES / "mmpose_pickle/clips/wave/a.pkl").read_bytes())
    return np.array(
        [[np.c_[frame["keypoints"][0], frame["keypoint_scores"][0]] for frame in video] for video in videos]
    )


def load_yolo():
    return np.array([np.loadtxt(path)[5:] for path in sorted(CASES.glob("yolo_txt/*/*/*/*.txt"))]).reshape(3, 17, 3)


EXPECTED_BY_COMMAND = {
    "frames_first/clips coco": lambda: [load_npy("frames_first/clips/wave/a.npy")[:, 0]],
    "channels_first/clips coco": lambda: [load_npy("channels_first/clips/wave/a.npy").transpose(3, 1, 2, 0)],
    "stacked_clips/clips coco --axes NTVC": lambda: load_npy("stacked_clips/clips/wave/all.npy"),
    "file_per_frame/yolo coco": lambda: [load_frame_files(f"yolo/{name}", 5)[:, 0] for name in ("kick", "wave")],
    "file_per_frame/mediapipe mediapipe_pose": lambda: [load_frame_files("mediapipe/wave", 3).reshape(3, 33, 4)],
    "zero_visibility/holistic zero_visibility/layout75.json": lambda: [
        np.nan_to_num(load_csv("zero_visibility/holistic/sign/a.csv").reshape(-1, 75, 4))
    ],
    "zero_visibility/hand mediapipe_hand": lambda: [
        np.nan_to_num(load_csv("zero_visibility/hand/sign/a.csv").reshape(-1, 21, 4))
    ],
    "zero_visibility/sleap zero_visibility/mouse.json": lambda: [
        set_unit_confidence(load_csv("zero_visibility/sleap/groom/a.csv", skipped_columns=3).reshape(4, 2, 3))
    ],
    "hand_column/wide mediapipe_hand": lambda: [
        load_csv("hand_column/wide/clap/a.csv", skipped_columns=2).reshape(4, 2, 21, 3).swapaxes(0, 1)
    ],
    "other_types/clips coco": lambda: [
        load_csv(f"other_types/clips/{name}").reshape(-1, 17, 2) for name in ("kick/a.txt", "wave/a.csv")
    ],
    "flat_npy/pose132 mediapipe_pose": lambda: [load_npy("flat_npy/pose132/wave/a.npy").reshape(6, 33, 4)],
    "flat_npy/holistic258 mediapipe_body_hands": lambda: [load_holistic()],
    "flat_npy/holistic258 mediapipe_pose": lambda: [load_holistic()[:, :33]],
    "flat_npy/movenet coco --channels yxc": lambda: [load_npy("flat_npy/movenet/wave/a.npy")[:, 0, 0][..., [1, 0, 2]]],
    "pandas_index/clips mediapipe_pose": lambda: [load_csv("pandas_index/clips/wave/a.csv", 1, 1).reshape(-1, 33, 4)],
    "deeplabcut/clips deeplabcut/mouse.json": lambda: [load_csv("deeplabcut/clips/groom/a.csv", 3, 1).reshape(6, 3, 3)],
    "joint_spellings/clips openpose18": lambda: [load_csv("joint_spellings/clips/fall/a.csv").reshape(-1, 18, 2)],
    "alphapose/clips coco": lambda: [
        np.reshape([entry["keypoints"] for entry in load_json("alphapose/clips/wave/a.json")], (6, 17, 3))
    ],
    "kinetics_json/clips openpose18": lambda: [load_kinetics()],
    "yolo_txt/clips coco": lambda: [load_yolo()],
    "wholebody/clips coco": lambda: [load_wholebody()[:, :17]],
    "wholebody/clips coco_wholebody": lambda: [load_wholebody()],
    "openpose_hands/clips openpose_hands/body_and_hands.json": lambda: [load_openpose()],
    "openpose_hands/clips openpose_body_hands": lambda: [load_openpose()],
    "openpose_hands/clips openpose25": lambda: [load_openpose()[:, :25]],
    "mmpose_pickle/clips coco": load_mmpose_pickle,
}


@pytest.fixture
def prepare(tmp_path, monkeypatch):
    monkeypatch.chdir(CASES)

    def prepare(directory, layout=None, *options):
        output_path = tmp_path / "out.pkl"
        assert (
            main(
                [
                    "prepare",
                    "files",
                    str(directory),
                    "-o",
                    str(output_path),
                    *["--layout", layout][: 2 * bool(layout)],
                    *options,
                ]
            )
            == 0
        )
        return load_annotations(output_path)

    return prepare


@pytest.mark.parametrize("command", EXPECTED_BY_COMMAND)
def test_each_format_gives_the_values_in_its_file(prepare, command):
    for clip, expected in zip(prepare(*command.split()).clips, EXPECTED_BY_COMMAND[command](), strict=True):
        expected = np.float32(expected if expected.ndim == 4 else expected[None])
        np.testing.assert_array_equal(build_raw_array(clip.keypoint, clip.score), expected, strict=True)


def test_label_column_gives_classes_and_splits_clips(prepare, capsys):
    annotations = prepare("label_column/clips", "mediapipe_pose")
    assert [annotations.classes[clip.label] for clip in annotations.clips] == ["reach", "rest", "reach"]
    joined = np.concatenate([build_raw_array(clip.keypoint, clip.score)[0] for clip in annotations.clips])
    np.testing.assert_array_equal(
        joined.reshape(-1, 132), np.float32(load_csv("label_column/clips/session/day1.csv", 1, 1))
    )
    output = capsys.readouterr().out
    assert "Read 3 clips as: table, one row per frame, label column" in output
    table = [line.split() for line in output.splitlines() if line.endswith(("class", "reach", "rest"))]
    counts = [
        [
            sum(annotations.clips[index].label == label for index in annotations.get_split_indices(split))
            for split in (None, "train")
        ]
        for label in (0, 1)
    ]
    assert [row[:2] for row in table] == [["all", "train"], *([str(count) for count in row] for row in counts)]


def test_stack_read_as_persons_prints_axes_hint(prepare, capsys):
    prepare("stacked_clips/clips", "coco")
    output = capsys.readouterr().out
    assert "one clip of 5 persons" in output and "--axes NTVC" in output


@pytest.mark.parametrize(("name", "contents"), [("a.xlsx", b"PK"), ("a.csv", b"nose_x,nose_y\n1,2\n"), ("a.csv", b"")])
def test_class_directory_without_clips_is_an_error(tmp_path, capsys, name, contents):
    shutil.copytree(CASES / "other_types/clips", tmp_path / "clips")
    (tmp_path / "clips/jump").mkdir()
    (tmp_path / "clips/jump" / name).write_bytes(contents)
    assert main(["prepare", "files", str(tmp_path / "clips"), "--layout", "coco", "-o", str(tmp_path / "a.pkl")]) == 1
    assert "jump" in capsys.readouterr().err and not (tmp_path / "a.pkl").exists()


def test_pyskl_list_gets_splits_from_the_suggested_command(prepare):
    original = load_annotations("pyskl_list/list.pkl")
    with pytest.raises(InputError, match=r"mmskel prepare files pyskl_list/list\.pkl --layout"):
        original.get_split_indices("train")
    annotations = prepare("pyskl_list/list.pkl", "coco")
    assert sorted(annotations.get_split_indices("train") + annotations.get_split_indices("val")) == list(range(6))
    for actual, expected in zip(annotations.clips, original.clips, strict=True):
        assert (actual.name, actual.label) == (f"list.pkl#{expected.name}", expected.label)
        np.testing.assert_array_equal(actual.keypoint, expected.keypoint)


def test_named_joints_select_a_builtin_layout(prepare):
    layout = prepare("joint_spellings/clips").layout
    assert (layout.name, layout.channels) == ("openpose18", "xy")


def test_unknown_joints_get_a_draft_layout_that_is_usable(prepare, tmp_path, capsys):
    assert main(["prepare", "files", "deeplabcut/clips", "-o", str(tmp_path / "out.pkl")]) == 1
    draft = tmp_path / "out.layout.json"
    assert f"--layout {draft}" in capsys.readouterr().err and not (tmp_path / "out.pkl").exists()
    layout = prepare("deeplabcut/clips", str(draft)).layout
    assert (layout.joints, layout.channels) == (("snout", "neck", "tail"), "xyc")
    assert set(layout.bones) == {(2, 0), (2, 1)}  # In this file the tail is nearest to both.
