import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmskel.data.frame_grid import MAX_GAP_STEPS, build_frame_grid

FRAMES = np.arange(300)
KEPT_FRAMES = np.delete(FRAMES, [5, 6, 40, 42, 44, *range(100, 160), 298])


def replace_value(values, index, value):
    values = values.copy()
    values[index] = value
    return values


@pytest.mark.parametrize("step", [1, 2, 3, 5, 33, 100 / 3, 1001 / 24])
@pytest.mark.parametrize("first_frame", [0, 1, 500])
def test_dropped_frames_keep_their_indices_and_numbers(step, first_frame):
    numbers = first_frame + np.rint(step * KEPT_FRAMES).astype(int)
    indices, frame_count, timebase = build_frame_grid(numbers[::-1])
    assert (indices[::-1].tolist(), frame_count, timebase.frame_step) == (KEPT_FRAMES.tolist(), 300, round(step))
    assert timebase.get_frame_number(KEPT_FRAMES).tolist() == numbers.tolist()
    assert timebase.warnings == (f"a gap between frames {numbers[94]} and {numbers[95]}",)


@pytest.mark.parametrize("step", [2, 3, 5, 33])
@pytest.mark.parametrize("index", [0, 20, 299])
def test_one_number_off_the_step_adds_no_frame(step, index):
    numbers = replace_value(step * FRAMES, index, step * index + 1)
    indices, _, timebase = build_frame_grid(numbers)
    assert (indices.tolist(), timebase.frame_step) == (FRAMES.tolist(), step)
    assert timebase.get_frame_number(index) == step * index + 1


def test_uneven_small_steps_are_frame_numbers():
    numbers = np.rint(2.5 * FRAMES).astype(int)
    assert build_frame_grid(numbers).indices.tolist() == numbers.tolist()


@pytest.mark.parametrize("stray_number", [300_000, 2**52])
def test_a_long_gap_is_shortened_in_its_middle(stray_number):
    indices, frame_count, timebase = build_frame_grid([*range(23), stray_number])
    assert frame_count == 23 + MAX_GAP_STEPS
    expected = {25: 25, indices[-1] - 2: stray_number - 2, frame_count: stray_number + 1}
    assert {index: timebase.get_frame_number(index) for index in expected} == expected
    assert [timebase.find_index_at_frame(number) for number in expected.values()] == list(expected)


@pytest.mark.parametrize("fps", [5, 30, 120])
@pytest.mark.parametrize("has_numbers", [False, True])
@pytest.mark.parametrize("jitter", [0, 0.25])
def test_timestamps_restore_dropped_frames(fps, has_numbers, jitter):
    times = np.round((KEPT_FRAMES + np.random.default_rng(0).uniform(-jitter, jitter, len(KEPT_FRAMES))) / fps, 3)
    indices, _, timebase = build_frame_grid(KEPT_FRAMES if has_numbers else np.arange(len(times)), times)
    np.testing.assert_allclose(indices, KEPT_FRAMES, atol=2 if jitter and not has_numbers else 0)
    assert timebase.frame_rate == pytest.approx(fps, rel=0.01)
    assert [timebase.get_seconds(index) for index in indices] == times.tolist()


@pytest.mark.parametrize(
    ("index", "seconds"), [(3, 0.399), (3, 0), (3, 9e8), (0, 7), (299, 0), (0, np.nan), (299, np.nan)]
)
def test_one_wrong_timestamp_is_repaired(index, seconds):
    indices, _, timebase = build_frame_grid(FRAMES, replace_value(FRAMES / 5, index, seconds))
    assert (indices.tolist(), timebase.frame_rate, timebase.warnings) == (FRAMES.tolist(), pytest.approx(5), ())
    np.testing.assert_allclose(timebase.times, FRAMES / 5, atol=1e-9)


def test_a_clock_that_restarts_is_continued_and_reported():
    indices, _, timebase = build_frame_grid(FRAMES, FRAMES % 200 / 25)
    assert indices.tolist() == FRAMES.tolist() and "jumps back 8.0 s at frame 200" in timebase.warnings[0]
    np.testing.assert_allclose(timebase.times, FRAMES / 25)


@pytest.mark.parametrize("pause", [20, 86_400])
def test_intervals_next_to_a_pause_exclude_it(pause):
    indices, _, timebase = build_frame_grid(FRAMES, FRAMES / 30 + pause * (FRAMES >= 60))
    assert timebase.frame_rate == pytest.approx(30)
    assert (timebase.find_index_at_frame(60, is_end=True), timebase.find_index_at_frame(60)) == (60, indices[60])
    assert [timebase.find_index_at_seconds(seconds) for seconds in (2, pause + 3)] == [60, indices[90]]
    assert (timebase.get_frame_number(60), timebase.get_seconds(60)) == (60, pytest.approx(2))


def test_frame_1_is_at_0_seconds_if_it_is_the_first():
    timebase = build_frame_grid(FRAMES + 1).timebase.with_default_fps(25)
    assert (timebase.get_seconds(0), timebase.find_index_at_seconds(2)) == (0, 50)
    assert timebase.slice_frames(slice(50, 60), 300).get_seconds(0) == 2


@given(st.lists(st.tuples(st.integers(0, 10**12), st.floats(-1e15, 1e15) | st.just(np.nan)), max_size=12))
def test_any_clock_gives_a_bounded_monotonic_grid(rows):
    numbers, times = np.array([number for number, _ in rows], int), np.array([seconds for _, seconds in rows])
    indices, frame_count, timebase = build_frame_grid(numbers, times)
    assert frame_count <= MAX_GAP_STEPS * len(rows)
    assert timebase.get_frame_number(indices).tolist() == numbers.tolist()
    assert timebase.times is None or (np.isfinite(timebase.times).all() and (np.diff(timebase.times) >= 0).all())
