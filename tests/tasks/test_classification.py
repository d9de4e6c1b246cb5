from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mmskel.tasks.classification.sliding_window import find_segments


@given(st.lists(st.integers(-1, 2), max_size=6), st.integers(1, 40), st.sampled_from([None, 1]))
def test_segments_cover_the_recording_and_match_its_labels(true_labels, window, stride):
    truth, stride = np.repeat(true_labels, 120).astype(int), stride or max(1, window // 8)

    def score_windows(spans):
        return (np.eye(4)[truth[span]].mean(0)[:3] for span in spans)

    segments = list(find_segments(len(truth), window, stride, score_windows, lambda span: (truth[span] < 0).all()))
    assert all(a.end == b.start and a.label != b.label for a, b in pairwise(segments))
    labels = [segment.label for segment in segments for _ in range(segment.start, segment.end)]
    error_count = sum(label != expected for label, expected in zip(labels, truth, strict=True))
    assert error_count <= stride * max(0, len(true_labels) - 1)
