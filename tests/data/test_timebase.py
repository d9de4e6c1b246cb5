import numpy as np
import pytest

from mmskel.data.timebase import Timebase


def test_frame_numbers_and_seconds_follow_the_first_frame_and_the_step():
    timebase = Timebase(first_frame=500, frame_step=5, fps=100)
    assert timebase.get_frame_number(np.array([0, 4])).tolist() == [500, 520]
    assert (timebase.get_seconds(4), timebase.frame_rate) == (5.2, 20)
    assert (timebase.find_index_at_frame(521), timebase.find_index_at_seconds(4.9)) == (4, -2)
    assert timebase.slice_frames(slice(-2, None), frame_count=10).first_frame == 540


def test_timestamps_take_precedence_over_a_default_fps_and_are_extrapolated():
    timebase = Timebase(times=np.array([1.0, 1.1, 1.5, 1.6])).with_default_fps(30)
    assert [timebase.get_seconds(index) for index in (2, 4)] == pytest.approx([1.5, 1.8])
    assert timebase.frame_rate == pytest.approx(5)
    assert [timebase.find_index_at_seconds(seconds) for seconds in (0, 1.4, 2)] == [-5, 2, 5]
    assert timebase.slice_frames(slice(2, 4), frame_count=4).get_seconds(0) == 1.5


def test_a_default_fps_applies_only_if_the_rate_is_unknown():
    assert Timebase().get_seconds(1) is Timebase().find_index_at_seconds(1) is Timebase().frame_rate is None
    assert (Timebase().with_default_fps(25).fps, Timebase(fps=30).with_default_fps(25).fps) == (25, 30)
