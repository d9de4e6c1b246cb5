import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from mmskel_ext.tasks.metrics.accuracy import compute_calibration_error, compute_confidence_interval


@given(st.integers(0, 500), st.integers(0, 500))
def test_confidence_interval_matches_scipy(correct_count, error_count):
    total = max(1, correct_count + error_count)
    assert compute_confidence_interval(correct_count, total) == pytest.approx(
        list(binomtest(correct_count, total).proportion_ci()), abs=1e-9
    )


def test_calibration_error_weights_each_bin_by_its_clip_count():
    scores, is_correct = np.array([1, 1, 1, 0.5, 0.5]), np.array([True, True, False, True, True])
    assert compute_calibration_error(scores, is_correct) == pytest.approx(3 / 5 * (1 / 3) + 2 / 5 * 0.5)
