from hypothesis import given
from hypothesis import strategies as st

from mmskel.data.intervals import Interval, build_frame_mask, find_runs, resolve_overlaps

ROWS = st.lists(st.tuples(st.integers(0, 2), st.integers(0, 30), st.integers(1, 20)))


def test_the_shorter_interval_keeps_shared_frames_and_adjacent_ones_are_not_merged():
    labeled = [
        Interval(0, 0, 50, actor=1),
        Interval(0, 0, 50),
        Interval(1, 10, 20),
        Interval(0, 40, 60),
        Interval(0, 60, 70),
    ]
    expected = [Interval(0, 0, 10), Interval(1, 10, 20), Interval(0, 20, 60), Interval(0, 60, 70)]
    assert resolve_overlaps(labeled) == resolve_overlaps(expected) == expected


@given(ROWS)
def test_every_labeled_frame_keeps_one_of_its_labels(rows):
    labeled = [Interval(label, start, start + length) for label, start, length in rows]
    before, after = (
        [(frame, interval.label) for interval in intervals for frame in range(interval.start, interval.end)]
        for intervals in (labeled, resolve_overlaps(labeled))
    )
    assert set(after) <= set(before)
    assert [frame for frame, _ in after] == sorted({frame for frame, _ in before})


@given(ROWS)
def test_runs_of_a_mask_are_the_maximal_ranges_of_its_frames(rows):
    frames = {frame for _, start, length in rows for frame in range(start, start + length)}
    runs = find_runs(build_frame_mask([Interval(label, start, start + length) for label, start, length in rows], 50))
    assert [frame for start, end in runs for frame in range(start, end)] == sorted(frames)
    assert all(start - 1 not in frames and end not in frames for start, end in runs)
