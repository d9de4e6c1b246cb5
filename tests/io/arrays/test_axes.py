import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from raw_files import make_motion, make_pixel_keypoints

from mmskel.data.clip import build_raw_array
from mmskel.errors import InputError
from mmskel.io.arrays.axes import array_clip
from mmskel.io.files import find_clips, read_clip, read_clips
from mmskel.io.options import ReadOptions
from mmskel.layouts import get_layout
from mmskel.prepare.prepare import prepare

COCO, NTU = get_layout("coco"), get_layout("nturgb+d")


def make_scene(person_count, frame_count):
    return np.float32(
        [make_pixel_keypoints(frame_count, 17, person, (200 * person + 100, 240)) for person in range(person_count)]
    )


def transpose_to(values, axes):
    if "M" not in axes:
        return values[0].transpose(["TVC".index(axis) for axis in axes])
    return values.transpose(["MTVC".index(axis) for axis in axes])


def read_values(array, layout=COCO, **options):
    clip = array_clip(array, ReadOptions(layout, **options))
    return build_raw_array(clip.keypoint, clip.score)


@given(
    st.sampled_from(["TVC", "MTVC", "TMVC", "CTV", "CTVM", "MCTV", "VCT", "VCTM", "MVCT", "TCV", "CVT", "TVCM"]),
    st.integers(1, 6),
    st.integers(7, 40),
)
def test_inferred_order_is_correct_or_error_names_axes_option(axes, person_count, frame_count):
    values = make_scene(person_count if "M" in axes else 1, frame_count)
    try:
        np.testing.assert_array_equal(read_values(transpose_to(values, axes)), values)
    except InputError as error:
        assert "--axes" in str(error) and (frame_count == 17 or person_count > 1)
        assert axes not in ("TVC", "MTVC", "TMVC", "CTVM")


@given(st.permutations("MTVC"), st.integers(1, 3), st.sampled_from([1, 2, 3, 17]), st.permutations("xyc"))
def test_any_stated_order_is_read(axes, person_count, frame_count, channels):
    values = make_scene(person_count, frame_count)
    stored = transpose_to(values[..., ["xyc".index(channel) for channel in channels]], axes)
    np.testing.assert_array_equal(read_values(stored, axes="".join(axes), channels="".join(channels)), values)


@pytest.mark.parametrize("axes", [None, "TMVC"])
def test_flat_rows_of_one_person_or_two(axes):
    values = make_scene(2, 9)
    np.testing.assert_array_equal(read_values(values[0].reshape(9, 51), axes=axes), values[:1])
    np.testing.assert_array_equal(read_values(values.swapaxes(0, 1).reshape(9, 102), axes=axes), values)
    np.testing.assert_array_equal(read_values(values.swapaxes(0, 1).reshape(9, 2, 51), axes=axes), values)
    np.testing.assert_array_equal(read_values(values[0].swapaxes(1, 2).reshape(9, 51), axes="TCV"), values[:1])


def test_holistic_rows_map_to_each_mediapipe_layout():
    body, face, hands = make_motion(5, 33 * 4 // 3).reshape(5, 33, 4), make_motion(5, 468, 1), make_motion(5, 42, 2)
    rows = np.float32(np.hstack([part.reshape(5, -1) for part in (body, face, hands)]))
    for layout, parts in [("holistic", (face, hands)), ("body_hands", (hands,)), ("pose", ())]:
        expected = np.hstack([body[..., :3], *parts])
        np.testing.assert_array_equal(
            read_values(rows, get_layout(f"mediapipe_{layout}"))[0, ..., :3], np.float32(expected)
        )


def test_joint_subset_is_selected_only_if_unambiguous():
    arm = {"joints": ["left_wrist", "left_elbow"], "bones": [], "channels": "xyz"}
    values = np.float32(make_motion(5, 33))
    np.testing.assert_array_equal(read_values(values, get_layout(arm))[0], values[:, [15, 13]])
    np.testing.assert_array_equal(read_values(values.reshape(5, 99), get_layout(arm))[0], values[:, [15, 13]])
    with pytest.raises(InputError, match="found 17"):  # COCO and Human3.6M both have 17, in other orders.
        read_values(values[:, :17], get_layout(arm))
    np.testing.assert_array_equal(
        read_values(values[:, :17], get_layout(arm | {"subset_of": "h36m"}))[0], values[:, [13, 12]]
    )
    with pytest.raises(InputError, match="found 25"):
        read_values(make_pixel_keypoints(5, 25))


def test_majority_axis_order_resolves_ambiguous_array(tmp_path):
    (tmp_path / "clips/wave").mkdir(parents=True)
    for frame_count in (12, 17, 20):
        np.save(tmp_path / f"clips/wave/{frame_count}.npy", transpose_to(make_scene(1, frame_count), "VCT"))
    with pytest.raises(InputError, match=r"VCT or TCV.*--axes"):
        read_clip(tmp_path / "clips/wave/17.npy", COCO)
    clip = prepare("files", tmp_path / "clips", tmp_path / "a.pkl", layout="coco").annotations.clips[1]
    np.testing.assert_array_equal(build_raw_array(clip.keypoint, clip.score), make_scene(1, 17))


def test_stacked_clips_are_not_read_as_frames():
    with pytest.raises(InputError, match=r"150 persons.*NTVC"):
        read_values(np.float32([make_pixel_keypoints(12, 17, seed) for seed in range(150)]))


@pytest.mark.parametrize("style", ["ST-GCN", "CTR-GCN", "X and y"])
def test_labeled_stack_keeps_classes_and_splits_and_drops_padding(tmp_path, style):
    clips = [
        np.float32([make_motion(8 + index, 25, index + 9 * row) for row in range(1 + index % 2)]) for index in range(6)
    ]
    labels, stack = np.array([10, 2, 10, 2, 2, 10]), np.zeros((6, 2, 20, 25, 3), np.float32)
    for padded, clip in zip(stack, clips, strict=True):
        padded[: len(clip), : clip.shape[1]] = clip
    splits = {"train": slice(4), "test": slice(4, 6)}
    if style == "CTR-GCN":
        rows, one_hot = stack.swapaxes(1, 2).reshape(6, 20, 150), np.eye(11)[labels]
        arrays = {
            f"{key}_{split}": array[subset]
            for key, array in (("x", rows), ("y", one_hot))
            for split, subset in splits.items()
        }
        np.savez(tmp_path / "NTU.npz", **arrays)
    for split, subset in splits.items():
        if style == "ST-GCN":
            for stream in ("joint", "bone"):
                np.save(tmp_path / f"{split}_data_{stream}.npy", stack[subset].transpose(0, 4, 2, 3, 1))
            (tmp_path / f"{split}_label.pkl").write_bytes(
                pickle.dumps((["name"] * len(labels[subset]), list(labels[subset])))
            )
        elif style == "X and y":
            np.save(tmp_path / f"X_{split}.npy", stack[subset])
            np.save(tmp_path / f"y_{split}.npy", labels[subset])
    for _ in range(2):  # The second run finds the first one's output among the files.
        result = prepare("files", tmp_path, tmp_path / "out.pkl", layout="nturgb+d")
    annotations = result.annotations
    assert annotations.classes == ["2", "10"] and not result.read_errors
    actual_clips = [
        annotations.clips[index] for split in ("train", "val") for index in annotations.get_split_indices(split)
    ]
    assert [int(annotations.classes[clip.label]) for clip in actual_clips] == labels.tolist() and len(
        annotations.splits["val"]
    ) == 2
    for clip, expected in zip(actual_clips, clips, strict=True):
        np.testing.assert_array_equal(clip.keypoint, expected)


def test_numbered_arrays_are_classified_as_frames_or_clips_by_size(tmp_path):
    values = make_scene(2, 12)
    values[1, :3] = 0
    for directory in ("frames", "clips"):
        (tmp_path / directory).mkdir()
    for frame in range(12):
        np.save(tmp_path / f"frames/{500 + 5 * frame}.npy", values[: 1 + (frame > 2), frame][:: (-1) ** frame])
        np.save(tmp_path / f"clips/{frame}.npy", values[0])
    assert [path.is_dir() for path in find_clips(tmp_path)] == [False] * 12 + [True]
    clip = read_clip(tmp_path / "frames", COCO)
    np.testing.assert_array_equal(build_raw_array(clip.keypoint, clip.score), values)
    assert (clip.timebase.first_frame, clip.timebase.frame_step) == (500, 5)


def test_three_2d_persons_are_not_read_as_channels():
    flat = make_scene(3, 9)[..., :2]
    np.testing.assert_array_equal(read_values(flat), flat)
    with pytest.raises(InputError, match="MTVC or CTVM"):
        read_values(flat / 1000)
    assert read_values(flat / 1000, replace(COCO, channels="xy")).shape == flat.shape


def test_uncommon_order_is_not_read_as_many_persons():
    with pytest.raises(InputError, match=r"40 persons in 3 frames.*--axes"):
        read_values(transpose_to(make_scene(2, 40), "VMCT"))


def test_stated_confidence_may_exceed_one():
    values = make_scene(1, 9) * np.float32([1, 1, 6])
    with pytest.raises(InputError, match="pass --channels xyc"):
        read_values(values)
    np.testing.assert_array_equal(read_values(values, channels="xyc"), values)


@pytest.mark.parametrize(
    ("axes", "shape", "read_as", "stack_axes"),
    [
        ("TVC", (9, 17, 3), "axes TVC", None),
        ("TVC", (9, 51), "axes T(V x C)", None),
        ("MTVC", (2, 9, 17, 3), "axes MTVC", "NTVC"),
        ("MTVC", (2, 9, 51), "axes MT(V x C)", "NTVC"),
        ("TMVC", (9, 102), "axes T(M x V x C)", None),
        ("CTVM", (3, 9, 17, 2), "axes CTVM", "CTVN"),
    ],
)
def test_clip_reports_inferred_order_and_stack_hint(axes, shape, read_as, stack_axes):
    clip = array_clip(transpose_to(make_scene(2, 9), axes).reshape(shape), ReadOptions(COCO))
    assert (clip.format_description, clip.stack_axes) == (read_as, stack_axes)


def test_clips_of_a_stack_report_its_order_and_no_stack_hint(tmp_path):
    np.save(tmp_path / "a.npy", np.stack([make_scene(2, 9)] * 3))
    clips = read_clips("a", tmp_path / "a.npy", ReadOptions(COCO, "NMTVC"))
    assert [(clip.format_description, clip.stack_axes) for clip in clips] == [
        ("array, a stack with axes NMTVC", None)
    ] * 3
