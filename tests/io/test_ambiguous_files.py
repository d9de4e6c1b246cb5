"""Files with a plausible but wrong interpretation. Each must give the correct joints, or an error with a hint."""

import json
import re

import numpy as np
import pytest

from mmskel.errors import InputError
from mmskel.io.files import read_clip, read_clips
from mmskel.io.formats.arrays import infer_default_axis_order
from mmskel.io.options import ReadOptions, parse_read_options
from mmskel.layouts import get_layout
from mmskel.prepare.prepare import prepare

COCO, FRAME_COUNT = get_layout("coco"), 12
BODY = np.array(
    [[0, 5, -5, 12, -12, 25, -25, 32, -32, 35, -35, 15, -15, 17, -17, 18, -18],
     [160, 165, 165, 162, 162, 135, 135, 105, 105, 78, 78, 80, 80, 42, 42, 0, 0]]
).T  # fmt: skip
RNG = np.random.default_rng(0)
POINTS = [300, 420] + BODY * [1, -1] + RNG.normal(0, 1, (FRAME_COUNT, 17, 2))
CLIP = np.dstack([POINTS, RNG.uniform(0.6, 0.99, (FRAME_COUNT, 17))]).round(2)
FLAT_ROWS = CLIP.reshape(FRAME_COUNT, -1).tolist()
HEADER = [f"{joint}_{axis}" for joint in COCO.joints for axis in ("x", "y", "score")]


@pytest.fixture
def write_table(tmp_path):
    def write(rows):
        (tmp_path / "a.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
        return tmp_path / "a.csv"

    return write


def assert_keypoints_equal(clip, expected=CLIP[..., :2]):
    np.testing.assert_allclose(clip.keypoint, expected[None], atol=1e-3)


@pytest.mark.parametrize("channels", [None, "xyc"])
@pytest.mark.parametrize("column_pattern", ["i*", "t*", "l*", "*l", "it*", "i*l", "it*l"])
def test_unnamed_key_columns_are_not_read_as_a_larger_skeleton(write_table, column_pattern, channels):
    parts = [{"i": [index], "t": [f"{index / 30:.3f}"], "l": [2], "*": row} for index, row in enumerate(FLAT_ROWS)]
    clip = read_clip(
        write_table([[cell for key in column_pattern for cell in part[key]] for part in parts]),
        ReadOptions(COCO, channels=channels),
    )
    assert_keypoints_equal(clip)
    assert (clip.frame_labels is not None) == ("l" in column_pattern)


def test_channels_option_resolves_ambiguous_width(write_table):
    normalized = CLIP / [640, 480, 1]
    path = write_table([[index / 30, *pose.ravel()] for index, pose in enumerate(normalized)])
    with pytest.raises(InputError, match="--channels xyc"):
        read_clip(path, COCO)
    assert_keypoints_equal(read_clip(path, ReadOptions(COCO, channels="xyc")), normalized[..., :2])
    halpe = np.hstack([POINTS, POINTS[:, :9]]) + np.arange(FRAME_COUNT)[:, None, None] * 9
    assert_keypoints_equal(
        read_clip(write_table(halpe.reshape(FRAME_COUNT, -1)), ReadOptions(COCO, channels="xy")), halpe[:, :17]
    )


def test_array_with_index_column_is_rejected(tmp_path):
    np.save(tmp_path / "a.npy", np.c_[np.arange(FRAME_COUNT), FLAT_ROWS])
    with pytest.raises(InputError, match="plus extra columns"):
        read_clip(tmp_path / "a.npy", COCO)


@pytest.mark.parametrize(("channel_count", "channels"), [(2, None), (3, None), (3, "xyc")])
def test_planar_rows_require_axes_option(tmp_path, write_table, channel_count, channels):
    rows = CLIP[..., :channel_count].swapaxes(1, 2).reshape(FRAME_COUNT, -1)
    np.save(tmp_path / "a.npy", rows)
    for path in (tmp_path / "a.npy", write_table(rows)):
        with pytest.raises(InputError, match="--axes TCV"):
            read_clip(path, ReadOptions(COCO, channels=channels))
        assert_keypoints_equal(read_clip(path, ReadOptions(COCO, "TCV", channels)))


def test_joint_axis_before_frame_axis_requires_axes_option(tmp_path):
    np.save(tmp_path / "a.npy", CLIP.swapaxes(0, 1))
    with pytest.raises(InputError, match="--axes VTC"):
        read_clip(tmp_path / "a.npy", COCO)
    assert_keypoints_equal(read_clip(tmp_path / "a.npy", ReadOptions(COCO, "VTC")))


@pytest.mark.parametrize("keys", [("subject", "time"), ("subject", "note"), ("note", "time")])
def test_new_subject_or_time_reset_starts_a_new_clip(write_table, keys):
    rows = [[subject, index / 30, *row, "wave"] for subject in range(3) for index, row in enumerate(FLAT_ROWS)]
    clips = read_clips("a", write_table([[*keys, *HEADER, "action"], *rows]), ReadOptions(COCO))
    assert len({clip.name for clip in clips}) == 3
    for clip in clips:
        assert_keypoints_equal(clip)


def test_alternating_subjects_are_persons(write_table):
    rows = [[subject, index, *row] for index, row in enumerate(FLAT_ROWS) for subject in "ab"]
    assert read_clip(write_table([["subject", "frame", *HEADER], *rows]), COCO).track_names == ["a", "b"]


def test_manually_placed_joints_without_confidence_are_valid(write_table):
    manual_row = ["" if column % 3 == 2 else value for column, value in enumerate(FLAT_ROWS[0])]
    assert read_clip(write_table([HEADER, manual_row, *FLAT_ROWS[1:]]), COCO).get_valid_mask().all()


def test_empty_individual_is_dropped(write_table):
    joints = [joint for joint in COCO.joints for _ in range(3)]
    header = [["individuals", *["ann"] * 51, *["bob"] * 51], ["bodyparts", *joints * 2]]
    header.append(["coords", *["x", "y", "likelihood"] * 34])
    clip = read_clip(write_table(header + [[index, *[""] * 51, *row] for index, row in enumerate(FLAT_ROWS)]), COCO)
    assert_keypoints_equal(clip)
    assert clip.track_names == ["bob"]


@pytest.mark.parametrize("header_separator", [" ", ",", ", "])
@pytest.mark.parametrize("delimiter", [" ", ",", "\t"])
def test_savetxt_header(tmp_path, header_separator, delimiter):
    np.savetxt(tmp_path / "a.txt", FLAT_ROWS, delimiter=delimiter, header=header_separator.join(HEADER))
    assert_keypoints_equal(read_clip(tmp_path / "a.txt", COCO))


def test_ultralytics_json(tmp_path):
    frames = [[{"keypoints": dict(zip(("x", "y", "visible"), pose.T.tolist(), strict=True))}] for pose in CLIP]
    (tmp_path / "a.json").write_text(json.dumps(frames))
    (tmp_path / "frames").mkdir()
    for index, frame in enumerate(frames):
        (tmp_path / f"frames/{index}.json").write_text(json.dumps(frame))
    assert_keypoints_equal(read_clip(tmp_path / "a.json", COCO))
    assert_keypoints_equal(read_clip(tmp_path / "frames", COCO))


def test_mmpose_metadata_selects_the_layout(tmp_path):
    instances = [{"keypoints": pose[:, :2].tolist(), "keypoint_scores": pose[:, 2].tolist()} for pose in CLIP]
    frames = [{"frame_id": index, "instances": [instance]} for index, instance in enumerate(instances)]
    result = {"meta_info": {"keypoint_id2name": dict(enumerate(COCO.joints))}, "instance_info": frames}
    (tmp_path / "clips/wave").mkdir(parents=True)
    (tmp_path / "clips/wave/a.json").write_text(json.dumps(result))
    annotations = prepare("files", tmp_path / "clips", tmp_path / "a.pkl").annotations
    assert annotations.layout.name == "coco"
    assert_keypoints_equal(annotations.clips[0])


@pytest.mark.parametrize("frames", [17, 26, 133])
def test_swapped_axes_are_detected_when_frame_count_equals_a_joint_count(tmp_path, frames):
    clip = np.float32(CLIP[np.arange(frames) % FRAME_COUNT] + np.arange(frames)[:, None, None] * [3, 0, 0])
    clip[..., :2] = (clip[..., :2] + clip[:1, :, :2] * 3) / 4  # Reduce the jitter.
    np.save(tmp_path / "a.npy", clip.swapaxes(0, 1))
    with pytest.raises(InputError, match="--axes VTC"):
        read_clip(tmp_path / "a.npy", COCO)
    assert_keypoints_equal(read_clip(tmp_path / "a.npy", ReadOptions(COCO, "VTC")), clip[..., :2])


@pytest.mark.parametrize("joints", [17, 26])
def test_fast_motion_is_not_mistaken_for_swapped_axes(tmp_path, joints):
    clip = CLIP[np.arange(17) % FRAME_COUNT][:, np.arange(joints) % 17] + np.arange(17)[:, None, None] * [150, 0, 0]
    np.save(tmp_path / "a.npy", clip)
    assert_keypoints_equal(read_clip(tmp_path / "a.npy", COCO), clip[:, :17, :2])


def test_planar_rows_are_detected_with_most_joints_missing(tmp_path):
    points = np.where(np.isin(np.arange(17), [0, 6, 10, 13])[:, None], CLIP[..., :2], 0)
    np.save(tmp_path / "a.npy", points.swapaxes(1, 2).reshape(FRAME_COUNT, -1))
    with pytest.raises(InputError, match="--axes TCV"):
        read_clip(tmp_path / "a.npy", COCO)
    np.save(tmp_path / "a.npy", points.reshape(FRAME_COUNT, -1))
    assert_keypoints_equal(read_clip(tmp_path / "a.npy", COCO), points)


@pytest.mark.parametrize("file_channels", ["cxy", "xcy"])
@pytest.mark.parametrize("stated_channels", [None, "xyc", "yxc"])
def test_misplaced_confidence_is_rejected_with_the_correct_candidate(tmp_path, file_channels, stated_channels):
    np.save(tmp_path / "a.npy", CLIP[..., ["xyc".index(channel) for channel in file_channels]])
    with pytest.raises(InputError, match=f"--channels {file_channels}"):
        read_clip(tmp_path / "a.npy", ReadOptions(COCO, channels=stated_channels))
    assert_keypoints_equal(read_clip(tmp_path / "a.npy", ReadOptions(COCO, channels=file_channels)))


def test_stated_percent_confidence_is_accepted_with_normalized_coordinates(tmp_path):
    np.save(tmp_path / "a.npy", values := CLIP / [640, 480, 0.01])
    assert_keypoints_equal(read_clip(tmp_path / "a.npy", ReadOptions(COCO, channels="xyc")), values[..., :2])


@pytest.mark.parametrize("suffix", [".csv", ".npy"])
@pytest.mark.parametrize("stated_columns", [None, "skip,keypoints"])
@pytest.mark.parametrize(("leading_count", "trailing_count"), [(2, 0), (3, 0), (0, 3), (2, 1), (6, 0)])
def test_column_candidates_include_the_correct_one(tmp_path, suffix, stated_columns, leading_count, trailing_count):
    extra = np.arange(FRAME_COUNT)[:, None] / np.arange(1, 7) + 0.5
    rows, path = np.c_[extra[:, :leading_count], FLAT_ROWS, extra[:, :trailing_count]], tmp_path / f"a{suffix}"
    np.save(path, rows) if suffix == ".npy" else np.savetxt(path, rows, "%.3f", ",")
    with pytest.raises(InputError) as error:
        read_clip(path, parse_read_options(COCO, columns=stated_columns))
    expected = f"skip:{leading_count},keypoints,skip:{trailing_count}".removeprefix("skip:0,").removesuffix(",skip:0")
    assert expected in re.findall(r"(?:skip:\d+,)?keypoints(?:,skip:\d+)?", str(error.value))
    assert_keypoints_equal(read_clip(path, parse_read_options(COCO, columns=expected)))


def read_with_neighbor(directory, array, neighbor):
    paths = [directory / "a.npy", directory / "b.npy"]
    np.save(paths[0], array)
    np.save(paths[1], neighbor)
    return read_clip(paths[0], infer_default_axis_order(ReadOptions(COCO), paths[1:]))


def test_square_array_that_contradicts_the_other_files_is_rejected(tmp_path):
    square = CLIP[np.arange(17) % FRAME_COUNT]
    assert_keypoints_equal(read_with_neighbor(tmp_path, square, CLIP), square[..., :2])
    with pytest.raises(InputError, match="--axes VTC"):
        read_with_neighbor(tmp_path, square.swapaxes(0, 1), CLIP)


def test_short_time_major_array_that_contradicts_the_other_files_is_rejected(tmp_path):
    scene = np.stack([CLIP, CLIP + np.array([200, 0, 0]), CLIP + np.array([400, 0, 0])])
    assert read_with_neighbor(tmp_path, scene[:, :6], scene).keypoint.shape[:2] == (3, 6)
    with pytest.raises(InputError, match="--axes MTVC or --axes TMVC"):
        read_with_neighbor(tmp_path, scene[:, :6].swapaxes(0, 1), scene)
