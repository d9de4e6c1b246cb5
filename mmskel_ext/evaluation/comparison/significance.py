"""A t-test for the difference between two methods, each trained with several seeds and tested on the same units.

The units (clips, recordings or subjects) are paired between the methods. The seeds are independent replicates: an equal
seed does not make the runs of two networks alike. Both are random effects, so the variance of the difference is that of
Welch's test over the seeds, plus the part of the paired test's variance over the units that the seeds do not explain.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_CONFIDENCE_LEVEL = 0.95
_ROUNDING_TOLERANCE = 1e-12


class Difference(NamedTuple):
    """The difference of a metric from the baseline's.

    Attributes:
        estimate: The difference of the means over seeds.
        interval: Its 95% confidence interval; None if the variance cannot be estimated.
        p_value: The two-sided p-value for a true difference of zero; None likewise.
    """

    estimate: float
    interval: tuple[float, float] | None
    p_value: float | None


def compute_difference(values: NDArray, baseline_values: NDArray) -> Difference:
    """Test the difference between two methods.

    With one seed each this is the paired t-test over the units. If the units add no variance, it is Welch's test.

    Args:
        values: (seeds, units), such that the mean of a row is the metric of that seed.
        baseline_values: The same for the baseline. It has the same units, and any number of seeds.
    """
    from scipy.special import stdtr, stdtrit  # scipy.stats takes far longer to import

    unit_differences = values.mean(0) - baseline_values.mean(0)
    estimate, unit_count = float(unit_differences.mean()), len(unit_differences)
    if unit_count < 2:
        return Difference(estimate, None, None)
    replicated = [matrix for matrix in (values, baseline_values) if len(matrix) > 1]
    components = [(float(matrix.mean(1).var(ddof=1)) / len(matrix), len(matrix) - 1) for matrix in replicated]
    paired_variance = unit_differences.var(ddof=1) / unit_count
    unit_variance = max(paired_variance - sum(map(_estimate_interaction_variance, replicated)), 0)
    variance = unit_variance + sum(component for component, _ in components)
    if (standard_error := variance**0.5) < _ROUNDING_TOLERANCE:
        return Difference(estimate, None, 1.0 if abs(estimate) < _ROUNDING_TOLERANCE else None)
    components.append((unit_variance, unit_count - 1))
    degrees = variance**2 / sum(component**2 / count for component, count in components)  # Satterthwaite's
    margin = float(stdtrit(degrees, (1 + _CONFIDENCE_LEVEL) / 2) * standard_error)
    p_value = float(2 * stdtr(degrees, -abs(estimate) / standard_error))
    return Difference(estimate, (estimate - margin, estimate + margin), p_value)


def _estimate_interaction_variance(matrix: NDArray) -> float:
    """Return the variance that the seed-by-unit interaction adds to the mean of ``matrix`` (seeds, units)."""
    residuals = matrix - matrix.mean(0) - matrix.mean(1, keepdims=True) + matrix.mean()
    return float((residuals**2).sum() / ((matrix.shape[0] - 1) * (matrix.shape[1] - 1)) / matrix.size)


def adjust_p_values(p_values: Sequence[float | None]) -> list[float | None]:
    """Apply Holm's correction for testing all of ``p_values``. None counts as a test, and stays None."""
    values = np.array([1.0 if value is None else value for value in p_values])
    order = values.argsort()
    values[order] = np.maximum.accumulate(values[order] * np.arange(len(values), 0, -1)).clip(max=1)
    return [None if value is None else float(adjusted) for value, adjusted in zip(p_values, values, strict=True)]
