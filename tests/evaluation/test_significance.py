"""The test of ``compare``, against SciPy, exact enumeration and simulation."""

import numpy as np
import pytest
from scipy import stats

from mmskel.data.clip import Clip
from mmskel_ext.evaluation.comparison.outcomes import Outcomes, assign_units, compute_unit_values
from mmskel_ext.evaluation.comparison.significance import adjust_p_values, compute_difference


def assert_equal_tests(actual, expected):
    assert actual.p_value == pytest.approx(expected.pvalue)
    assert actual.interval == pytest.approx(tuple(expected.confidence_interval()))


@pytest.mark.parametrize("seed_counts", [(1, 1), (3, 2)])
def test_identical_seeds_give_the_paired_t_test(seed_counts):
    rows = np.random.default_rng(0).random((2, 40)) < [[0.8], [0.6]]
    matrices = [np.tile(row.astype(float), (count, 1)) for row, count in zip(rows, seed_counts, strict=True)]
    assert_equal_tests(compute_difference(*matrices), stats.ttest_rel(*rows.astype(float)))


def test_shared_unit_effects_give_welchs_test():
    generator = np.random.default_rng(0)
    unit_effects, first, second = generator.random(30), generator.normal(1, 1, 5), generator.normal(0, 3, 3)
    actual = compute_difference(first[:, None] + unit_effects, second[:, None] + unit_effects)
    assert_equal_tests(actual, stats.ttest_ind(first, second, equal_var=False))


@pytest.mark.parametrize("disagreement", [0.05, 0.2, 0.6])
def test_exact_false_positive_rate_of_single_seeds(disagreement):
    """Enumerate all counts of the clips that only one of two equally accurate models classifies correctly."""
    clip_count, rate = 50, 0.0
    for wins, losses in np.ndindex(clip_count + 1, clip_count + 1):
        if (ties := clip_count - wins - losses) >= 0:
            rows = np.repeat([[1.0, 0, 1], [0, 1, 1]], [wins, losses, ties], 1)
            p_value = compute_difference(rows[:1], rows[1:]).p_value
            if p_value is not None and p_value < 0.05:
                probabilities = [disagreement / 2, disagreement / 2, 1 - disagreement]
                rate += stats.multinomial.pmf([wins, losses, ties], clip_count, probabilities)
    assert 0 < rate < 0.06


@pytest.mark.parametrize(("seed_deviation", "unit_deviation"), [(0, 0), (0.5, 0), (0, 1.5), (0.3, 1.5)])
def test_simulated_false_positive_rate_of_three_seeds(seed_deviation, unit_deviation):
    generator, shape = np.random.default_rng(0), (2000, 2, 3, 200)  # trials, methods, seeds, clips
    logits = 1 + generator.normal(size=(shape[0], 1, 1, shape[3])) + generator.logistic(size=shape)
    logits += seed_deviation * generator.normal(size=(*shape[:3], 1))
    logits += unit_deviation * generator.normal(size=(*shape[:2], 1, shape[3]))
    rate = np.mean([compute_difference(*trial).p_value < 0.05 for trial in (logits > 0).astype(float)])
    assert 0.02 < rate < 0.065


def test_degenerate_variance_gives_no_significance():
    ones = np.ones((1, 5))
    assert compute_difference(ones, ones) == (0, None, 1)
    assert compute_difference(ones, 0 * ones) == compute_difference(ones[:, :1], 0 * ones[:, :1]) == (1, None, None)


def test_holm_correction():
    assert adjust_p_values([0.04, 0.01, None, 0.03, 0.6]) == pytest.approx([0.12, 0.05, None, 0.12, 1])


def test_one_fold_for_each_subject_gives_the_paired_t_test_over_folds():
    fold_sizes = [4, 9, 6, 12]
    subjects = np.repeat(["s1", "s2", "s3", "s4"], fold_sizes)
    clips = [Clip(str(index), np.ones((1, 1, 2, 3)), subject=str(name)) for index, name in enumerate(subjects)]
    rows, units = (np.random.default_rng(0).random((2, len(clips))) < 0.7).astype(float), assign_units(clips)
    values = [compute_unit_values(Outcomes(clips, row, np.ones(len(row)), {}), fold_sizes, units) for row in rows]
    accuracies = [[row[subjects == name].mean() for name in np.unique(subjects)] for row in rows]
    assert_equal_tests(compute_difference(values[0][None], values[1][None]), stats.ttest_rel(*accuracies))
