"""Tables beyond plain coordinates: keys, other tools' headers, several persons in a row."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from raw_files import make_motion, write_text

from mmskel.errors import InputError
from mmskel.io.files import find_clips, read_clip, read_clips
from mmskel.io.options import ReadOptions
from mmskel.layouts import get_layout, list_layout_names
from mmskel.layouts.joint_names import find_joints
from mmskel.prepare.prepare import prepare

JOINTS = ["head", "left_hand", "right_hand"]
LAYOUT, HAND = get_layout({"joints": JOINTS, "bones": [], "channels": "xyz"}), get_layout("mediapipe_hand")
CLIP, OTHER = np.float32(make_motion(4, 3)), np.float32(make_motion(4, 3, 1, (5, 0, 3)))
FLAT_ROWS = CLIP.reshape(4, 9).tolist()


def make_header(joints=JOINTS, template="{joint}_{axis}"):
    return [template.format(joint=joint, axis=axis) for joint in joints for axis in "xyz"]


def format_csv(*rows):
    return "".join(",".join(f'"{cell}"' if "," in str(cell) else str(cell) for cell in row) + "\n" for row in rows)


def map_frames(make_row):
    return [make_row(frame, row) for frame, row in enumerate(FLAT_ROWS)]


@pytest.fixture
def read_table(tmp_path):
    return lambda *rows, layout=LAYOUT: read_clip(write_text(tmp_path / "a.csv", format_csv(*rows)), layout)


SINGLE_PERSON_TABLES = {
    "units": [make_header(), ["mm"] * 9, *FLAT_ROWS],
    "box corners": [["x1", "y1", "x2", "y2", *make_header()], *map_frames(lambda _, row: [1, 2, 3, 4, *row])],
    "box": [["x", "y", "w", "h", "score", *make_header()], *map_frames(lambda _, row: [1, 2, 3, 4, 1, *row])],
    "box and numbers": [
        ["bbox_x", "bbox_y", "x_min", *make_header(range(3), "kp{joint}_{axis}")],
        *map_frames(lambda _, row: [1, 2, 3, *row]),
    ],
    "more joints": [make_header([*JOINTS, "tail"]), *map_frames(lambda _, row: [*row, 1, 2, 3])],
    "spellings": [make_header(["HEAD", "LHand", "HandRight"], "{joint}.position.{axis}"), *FLAT_ROWS],
    "prefix": [make_header(template="pose_{joint}_{axis}"), *FLAT_ROWS],
    "axis inside": [make_header(range(3), "pose_{axis}{joint}"), *FLAT_ROWS],
    "two header rows": [
        ["", "head", "", "", "left_hand", "", "", "right_hand", "", ""],
        ["frame", *"xyz" * 3],
        *map_frames(lambda frame, row: [frame, *row]),
    ],
    "features": [[f"f{column}" for column in range(1, 10)], *FLAT_ROWS],
    "shuffled index": [["", *make_header()], *map_frames(lambda frame, row: [9 - frame, *row])],
    "headerless index": map_frames(lambda frame, row: [frame, *row]),
    "headerless time": map_frames(lambda frame, row: [frame, frame / 30, *row]),
    "image names": [["file", *make_header()], *map_frames(lambda frame, row: [f"{frame}.jpg", *row])],
    "row ids": [["id", "frame", *make_header()], *map_frames(lambda frame, row: [frame, f"frame_{frame}.jpg", *row])],
    "one list per joint": [JOINTS[::-1], *(pose[::-1] for pose in CLIP.tolist())],
    "one list per frame": [["bbox", "keypoints"], *([[1, 2, 3, 4], pose] for pose in CLIP.tolist())],
    "joints under label": [["frame", "label", *"xyz"], *([t, JOINTS[v], *CLIP[t, v]] for t, v in np.ndindex(4, 3))],
    "prefixed joints": [
        ["landmark", *"xyz"],
        *([f"Pose.{JOINTS[v].upper()}", *CLIP[t, v]] for t, v in np.ndindex(4, 3)),
    ],
    "joints by time": [["time", "id", *"xyz"], *([t / 30, v, *CLIP[t, v]] for v, t in np.ndindex(3, 4))],
}


@pytest.mark.parametrize("variant", SINGLE_PERSON_TABLES)
def test_other_columns_and_headers_give_the_same_clip(read_table, variant):
    clip = read_table(*SINGLE_PERSON_TABLES[variant])
    np.testing.assert_array_equal(clip.keypoint, CLIP[None])
    assert clip.frame_labels is None


PAIR_ROWS = np.stack([CLIP, OTHER], 1).reshape(4, 18).tolist()
TWO_PERSON_TABLES = {
    "DeepLabCut": [
        ["scorer", *["net"] * 21],
        ["individuals", *["ann"] * 9, *["bo"] * 9, *["single"] * 3],
        ["bodyparts", *np.repeat([*JOINTS, *JOINTS, "corner"], 3)],
        ["coords", *"xyz" * 7],
        *([frame, *row, 1, 2, 3] for frame, row in enumerate(PAIR_ROWS)),
    ],
    "SLEAP, untracked": [
        ["track", "frame_idx", "instance.score", *make_header(template="{joint}.{axis}")],
        *(["", t, 0.9, *pose.ravel()] for t in range(4) for pose in (CLIP[t], OTHER[t])[:: (-1) ** t]),
    ],
    "prefixes": [make_header(template="p1_{joint}_{axis}") + make_header(template="p2_{joint}_{axis}"), *PAIR_ROWS],
    "numbered sides": [
        make_header(range(3), "left_{axis}{joint}") + make_header(range(3), "right_{axis}{joint}"),
        *PAIR_ROWS,
    ],
    "no header": PAIR_ROWS,
    "ids": [["frame", "id", *make_header()], *([t, 7 + m, *(CLIP, OTHER)[m][t].ravel()] for t, m in np.ndindex(4, 2))],
    "alternating hands": [
        ["hand", *make_header()],
        *([("Left", "Right")[m], *(CLIP, OTHER)[m][t].ravel()] for t, m in np.ndindex(4, 2)),
    ],
    "hands with separate timestamps": [
        ["timestamp", "handedness", *make_header()],
        *([t / 30 + m / 1000, ("Right", "Left")[m], *(OTHER, CLIP)[m][t].ravel()] for t, m in np.ndindex(4, 2)),
    ],
}


@pytest.mark.parametrize("variant", TWO_PERSON_TABLES)
def test_two_persons_or_hands(read_table, variant):
    np.testing.assert_array_equal(read_table(*TWO_PERSON_TABLES[variant]).keypoint, [CLIP, OTHER])


def test_named_body_joints_with_numbered_hand_joints_without_visibility(read_table):
    layout, values = get_layout("mediapipe_body_hands"), np.float32(make_motion(2, 75))
    body = [f"{joint.upper()}_{axis}" for joint in layout.joints[:33] for axis in "xyzv"]
    header = make_header(range(21), "rh_{joint}_{axis}") + body + make_header(range(21), "lh_{joint}_{axis}")
    rows = [[*pose[54:].ravel(), *np.c_[pose[:33], [0.75] * 33].ravel(), *pose[33:54].ravel()] for pose in values]
    clip = read_table(header, *rows, layout=layout)
    np.testing.assert_array_equal(clip.keypoint[0], values)
    assert clip.score[0, 0].tolist() == [0.75] * 33 + [1] * 42


@pytest.mark.parametrize(
    ("header", "timestamps", "seconds"),
    [
        ("time", [2, 2.04, 2.08, 2.13], [2, 2.04, 2.08, 2.13]),
        ("Time (ms)", [0, 1000, 2000, 3000], [0, 1, 2, 3]),
        ("timestamp", [1_700_000_000_000 + 40 * frame for frame in range(4)], [0, 0.04, 0.08, 0.12]),
        ("time", [f"0:01:00.{frame}" for frame in range(4)], [60, 60.1, 60.2, 60.3]),
        ("timestamp", [f"2024-05-01 10:00:00.{frame}" for frame in range(4)], [0, 0.1, 0.2, 0.3]),
        ("time", [1, 2, 3, 4], None),
        ("time", ["early"] * 4, None),
    ],
)
def test_time_column_gives_seconds_if_its_unit_is_unambiguous(read_table, header, timestamps, seconds):
    clip = read_table([header, *make_header()], *map_frames(lambda frame, row: [timestamps[frame], *row]))
    np.testing.assert_array_equal(clip.keypoint[0], CLIP)
    assert clip.timebase.times is None if seconds is None else clip.timebase.times == pytest.approx(seconds, abs=1e-5)


@pytest.mark.parametrize(
    "rows",
    [
        [["class_id", "Action", *make_header()], *map_frames(lambda frame, row: [0, "aabb"[frame], *row])],
        [[*range(9), "label"], *map_frames(lambda frame, row: [*row, "aabb"[frame]])],
        map_frames(lambda frame, row: [*row, "aabb"[frame]]),
        map_frames(lambda frame, row: ["aabb"[frame], *row]),
        map_frames(lambda frame, row: [frame, *row, "aabb"[frame]]),
    ],
    ids=range(5),
)
def test_label_column_is_detected(read_table, rows):
    clip = read_table(*rows)
    np.testing.assert_array_equal(clip.keypoint[0], CLIP)
    assert clip.frame_labels.tolist() == list("aabb")


def test_equivalent_labels_are_merged_and_total_row_is_rejected(read_table):
    rows = [["label", *make_header()], *map_frames(lambda frame, row: [["café", "CAFE\u0301."][frame % 2], *row])]
    assert read_table(*rows).frame_labels.tolist() == ["café"] * 4
    with pytest.raises(InputError, match=r"line 6 .*'Total' row"):
        read_table(*rows, ["Total", *CLIP.sum(0).ravel()])


def test_ignored_columns_are_reported(read_table):
    assert read_table(["mood", *make_header()], *map_frames(lambda _, row: ["glad", *row])).format_description.endswith(
        "columns ignored: mood"
    )


def test_mediapipe_body_is_selected_from_body_and_face_row(read_table):
    values = np.float32(make_motion(2, 501))
    clip = read_table(
        make_header(range(1, 502), "{axis}{joint}"), *values.reshape(2, -1), layout=get_layout("mediapipe_pose")
    )
    np.testing.assert_array_equal(clip.keypoint[0], values[:, :33])


def test_prose_text_files_are_not_clips(tmp_path):
    write_text(tmp_path / "README.txt", "The x and y values\nare in pixels of camera 2\n")
    path = write_text(tmp_path / "a.txt", format_csv(make_header(), *FLAT_ROWS))
    assert find_clips(tmp_path) == [path]


def test_background_label_is_empty_and_dropped_frame_inherits_surrounding_label(read_table):
    rows = [[frame, label, *FLAT_ROWS[0]] for frame, label in [(5, "a"), (7, "a"), (8, ""), (9, "b"), (11, "a")]]
    clip = read_table(["frame", "label", *make_header()], *rows)
    assert (clip.timebase.first_frame, clip.frame_labels.tolist()) == (5, ["a", "a", "a", "", "b", "", "a"])


def test_label_column_is_handedness_only_if_it_alternates(read_table):
    pose, header = make_motion(1, 21).ravel(), ["label", *make_header(range(21))]
    assert read_table(header, *([side, *pose] for side in ["Left", "Right"] * 6), layout=HAND).keypoint.shape[:2] == (
        2,
        6,
    )
    assert (
        read_table(header, *([side, *pose] for side in ["left"] * 6 + ["right"] * 6), layout=HAND).frame_labels[6]
        == "right"
    )


@pytest.mark.parametrize(
    "rows",
    [
        [
            ["video", "label", *make_header()],
            *([video, "ab"[video // 2], *row] for video in range(3) for row in FLAT_ROWS),
        ],
        [["frame", "label", *make_header()], *([t, "ab"[video // 2], *FLAT_ROWS[t]] for video, t in np.ndindex(3, 4))],
        [
            ["frame", "person", "label", *make_header()],
            *([t, m, "ab"[m // 2], *FLAT_ROWS[t]] for t, m in np.ndindex(4, 3)),
        ],
    ],
    ids=["a video column", "frame numbers that reset", "one label per person"],
)
def test_one_table_may_hold_a_complete_dataset(tmp_path, rows):
    annotations = prepare(
        "files", write_text(tmp_path / "all.csv", format_csv(*rows)), tmp_path / "a.pkl", layout=LAYOUT
    ).annotations
    assert [annotations.classes[clip.label] for clip in annotations.clips] == list("aab")
    assert all((clip.keypoint == CLIP).all() for clip in annotations.clips)


def test_constant_detector_class_does_not_override_directory_labels(tmp_path):
    for name, values in (("sit", CLIP), ("wave", OTHER)):
        write_text(
            tmp_path / f"raw/{name}/a.csv",
            format_csv(["class", *make_header()], *([0, *pose.ravel()] for pose in values)),
        )
    assert prepare("files", tmp_path / "raw", tmp_path / "a.pkl", layout=LAYOUT).annotations.classes == [
        "sit",
        "wave",
    ]


def test_long_labeled_table_is_split_by_prepare_but_rejected_as_one_clip(tmp_path):
    path = write_text(
        tmp_path / "a.csv",
        format_csv(["label", *make_header()], *(["ab"[t // 6000], *FLAT_ROWS[0]] for t in range(12_000))),
    )
    assert len(prepare("files", path, tmp_path / "a.pkl", layout=LAYOUT).annotations.clips) == 2
    with pytest.raises(InputError, match="12,000 frames is over the limit"):
        read_clip(path, LAYOUT)


@pytest.mark.parametrize("name", list_layout_names())
def test_joint_aliases_are_unambiguous(name):
    joints = get_layout(name).joints
    for transform in (str.upper, lambda joint: joint.replace("left_", "L_").replace("right_", "R_")):
        matches = find_joints([transform(joint) for joint in joints], joints)
        assert all(joint == index for joint, index in matches.items())
        assert len(matches) == len(joints)


@given(
    st.sampled_from(
        [(format_csv(*rows), [CLIP]) for rows in SINGLE_PERSON_TABLES.values()]
        + [(format_csv(*rows), [CLIP, OTHER]) for rows in TWO_PERSON_TABLES.values()]
    ),
    st.integers(0, 400),
    st.integers(0, 60),
    st.sampled_from(["", ",", "\n", '"', "label", "[", "x", "-1", "nan", "frame,", "1e99"]),
)
def test_any_edit_gives_valid_clips_or_an_input_error(tmp_path, case, start, length, replacement):
    def read_text(contents):
        return read_clips("a", write_text(tmp_path / "a.csv", contents), ReadOptions(LAYOUT))

    table, expected = case
    line_end = table.index("\n", start % len(table))
    for equivalent in (table, f"{table[:line_end]}\r{table[line_end:]}\n"):  # One CRLF, and a trailing blank line.
        (clip,) = read_text(equivalent)
        np.testing.assert_array_equal(clip.keypoint, expected)
    try:
        clips = read_text(table[:start] + replacement + table[start + length :])
    except InputError:
        return
    assert len({clip.name for clip in clips}) == len(clips) > 0
    for clip in clips:
        assert clip.keypoint.shape[2:] == (3, 3) and clip.keypoint.dtype == np.float32
        assert clip.frame_labels is None or len(clip.frame_labels) == clip.keypoint.shape[1]


def test_person_order_is_independent_of_row_order(read_table):
    rows = [
        [index, person, *clip[index].ravel()] for index in range(4) for person, clip in (("p2", CLIP), ("p10", OTHER))
    ]
    clip = read_table(["frame", "person", *make_header()], *rows[::-1])
    np.testing.assert_array_equal(clip.keypoint, [CLIP, OTHER])
    assert clip.track_names == ["p2", "p10"]


def test_labels_are_nfc_normalized(read_table):
    assert set(
        read_table(["label", *make_header()], *map_frames(lambda _, row: ["cafe\u0301", *row])).frame_labels
    ) == {"caf\u00e9"}


@pytest.mark.parametrize(
    "timestamps",
    [
        ["15.03.2024 09:59:59,5", "15.03.2024 09:59:59,75", "15.03.2024 10:00:00", "15.03.2024 10:00:00,25"],
        ["3/15/24 11:59:59.5 AM", "3/15/24 11:59:59.75 AM", "3/15/24 12:00:00 PM", "3/15/24 12:00:00.25 PM"],
        ["2024-03-31T01:59:59.5+01", "2024-03-31T01:59:59.75+01", "2024-03-31T03:00+02", "2024-03-31T01:00:00.25Z"],
    ],
)
def test_timestamps_in_locale_formats(read_table, timestamps):
    clip = read_table(["timestamp", *make_header()], *map_frames(lambda frame, row: [timestamps[frame], *row]))
    np.testing.assert_allclose(clip.timebase.times, [0, 0.25, 0.5, 0.75])


def test_per_joint_column_blocks_with_rotations(read_table):
    block = ["Joint", "Status", "PositionX", "PositionY", "PositionZ", "RotationW", "RotationX", "RotationY"]
    rows = [
        [cell for index, point in enumerate(pose) for cell in (JOINTS[index], "OK", *point, 1, 0, 0)] for pose in CLIP
    ]
    np.testing.assert_array_equal(read_table(block * 3, *rows).keypoint[0], CLIP)


def test_decimal_commas_with_comma_delimiter_are_reported(tmp_path):
    with pytest.raises(InputError, match=r"line 2: .*decimal commas"):
        read_clip(write_text(tmp_path / "a.csv", format_csv(make_header(), *FLAT_ROWS).replace(".", ",")), LAYOUT)
