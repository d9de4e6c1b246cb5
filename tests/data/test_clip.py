from dataclasses import replace

import numpy as np
import pytest
import torch
from raw_files import make_motion, make_pixel_keypoints

from mmskel.data.array_conversion import convert_to_clip
from mmskel.data.clip import Clip, Recording
from mmskel.data.intervals import Interval
from mmskel.data.timebase import Timebase
from mmskel.errors import InputError
from mmskel.layouts import get_layout
from mmskel.limits import MAX_CLIP_FRAMES
from mmskel.utils.text import escape_control_characters

XYZ, XYC = make_motion(6, 17), make_pixel_keypoints(6)
XYZC = np.concatenate([XYZ, XYC[..., 2:]], -1)


def convert_array(array, layout):
    return convert_to_clip("clip", array, None, layout, MAX_CLIP_FRAMES)


def make_coco_layout(channels):
    return replace(get_layout("coco"), channels=channels)


@pytest.mark.parametrize(
    "convert", [np.float64, np.int32, np.ndarray.tolist, torch.tensor, lambda x: torch.tensor(x, requires_grad=True)]
)
def test_any_numeric_type_is_converted_to_float32(convert):
    millimeters = (XYZ * 1000).round()
    clip = convert_array(convert(millimeters), make_coco_layout("xyz"))
    assert clip.keypoint.dtype == np.float32
    np.testing.assert_array_equal(clip.keypoint, millimeters[None])


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_float16_and_float32_are_not_copied(dtype):
    array = XYZ.astype(dtype)
    assert np.shares_memory(convert_array(array, make_coco_layout("xyz")).keypoint, array)


@pytest.mark.parametrize(
    ("array", "layout_channels", "expected"),
    [
        (XYC, "xyc", "xyc"),
        (XYC[..., :2], "xyc", "xy"),
        (XYZ, "xyzc", "xyz"),
        (XYZC, "xyz", "xyzc"),
        (XYC * (1, 1, 0), "xyz", "xyz"),
        (XYZ / 4, "xyz", "xyz"),
    ],
)
def test_channels_are_resolved_against_the_layout(array, layout_channels, expected):
    clip = convert_array(array, make_coco_layout(layout_channels))
    assert clip.channels == expected
    actual = clip.keypoint if clip.score is None else np.concatenate([clip.keypoint, clip.score[..., None]], -1)
    np.testing.assert_allclose(actual[0], array, rtol=1e-6)


@pytest.mark.parametrize(
    ("array", "layout_channels", "message"),
    [
        (make_motion(6, 21), "xyz", "17 joints .* found 21"),
        (XYC[..., :2], "xyz", "expected 3D .* found 2D"),
        (XYZC, "xyc", "expected 2D .* found 3D"),
        (XYZ, "xy", "three values"),
        (XYZ, "xyc", "not a confidence"),
        (XYC, "xyz", "as a confidence does"),
        (XYC, None, "--channels"),
        (XYZ[0], "xyz", r"found \(17, 3\)"),
        ([[[1, 2, 3]], [[1, 2]]], "xyz", "regular array"),
        ("walk", "xyz", "array of numbers"),
        (np.broadcast_to(XYZ[:1], (10_001, 17, 3)), "xyz", "10,001 frames .*--window"),
        (np.broadcast_to(XYZ, (101, 6, 17, 3)), "xyz", "101 persons"),
        ([[[[0.0] * 3] * 1000] * 10_000] * 100, "xyz", "values is over the limit"),
    ],
)
def test_invalid_arrays_are_rejected(array, layout_channels, message):
    with pytest.raises(InputError, match=message):
        convert_array(array, make_coco_layout(layout_channels))


def test_clip_is_empty_without_a_valid_joint():
    zeros = np.zeros((2, 5000, 3, 3), np.float32)
    valid_in_last_frame = zeros.copy()
    valid_in_last_frame[1, -1, 2] = (1, -1, 0)
    assert not Clip("", valid_in_last_frame).is_empty and not Clip("", zeros + 1).is_empty
    assert Clip("", zeros).is_empty and Clip("", zeros[:, :0]).is_empty and Clip("", zeros[:0]).is_empty
    assert Clip("", zeros + np.float32([1, np.nan, 1])).is_empty and Clip("", zeros + np.inf).is_empty
    assert Clip("", zeros + 1, zeros[..., 0] - 1).is_empty and not Clip("", zeros + 1, zeros[..., 0] + 0.1).is_empty


def test_control_characters_in_names_are_escaped():
    assert escape_control_characters("=é <b>\x1b[2J\n\udcff") == r"=é <b>\x1b[2J\n\udcff"


def test_recording_actions_are_clips_with_the_files_frame_numbers():
    keypoint = XYZ[None].astype(np.float32)
    recording = Recording("r", keypoint, timebase=Timebase(100, 2), intervals=[Interval(1, 0, 2), Interval(0, 3, 6)])
    first, second = recording.get_action_clips()
    assert (recording.labels, first.labels, second.labels) == ([1, 0], [1], [0])
    assert second.timebase.first_frame == 106 and second.get_action_clips() == [second]
    np.testing.assert_array_equal(second.keypoint, keypoint[:, 3:])
