"""A table with an irregular clock is read like the regular one, so every model gives it the same events."""

from pathlib import Path

import numpy as np
import pytest

from mmskel.data.frame_grid import MAX_GAP_STEPS
from mmskel.io.files import read_clip
from mmskel.layouts import get_layout

CASE = Path(__file__).parents[2] / "cases" / "irregular_clock"


@pytest.mark.parametrize(("name", "regular_name"), [("one_tick_off", "ticks"), ("5fps_one_time_falls", "5fps")])
def test_one_irregular_value_changes_neither_frames_nor_rate(name, regular_name):
    actual, expected = (read_clip(CASE / f"{stem}.csv", get_layout("coco")) for stem in (name, regular_name))
    np.testing.assert_array_equal(actual.keypoint, expected.keypoint)
    assert actual.timebase.frame_step == expected.timebase.frame_step
    assert actual.timebase.frame_rate == pytest.approx(expected.timebase.frame_rate)


def test_a_stray_frame_number_is_a_bounded_gap():
    clip = read_clip(CASE / "stray_frame.csv", get_layout("coco"))
    assert clip.keypoint.shape[1] == 23 + MAX_GAP_STEPS
    assert clip.timebase.warnings == ("a gap between frames 22 and 300000",)
