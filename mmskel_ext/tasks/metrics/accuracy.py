"""Classification metrics: accuracy, its confidence interval, and the calibration error."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_CONFIDENCE_LEVEL = 0.95
_CALIBRATION_BIN_COUNT = 15


def compute_accuracy(scores: NDArray, labels: NDArray, is_empty: NDArray) -> dict[str, Any]:
    """Compute top-1, top-5 and mean class accuracy, the top-1 confidence interval and the calibration error.

    Args:
        scores: Probabilities (N, classes).
        labels: The ground-truth class indices (N,). The mean class accuracy is over the classes that occur in it.
        is_empty: (N,) whether a clip has no person. Such a clip counts as misclassified.
    """
    top5 = np.argsort(-scores, 1, kind="stable")[:, :5]
    hits = (top5 == labels[:, None]) & ~is_empty[:, None]
    counts = np.bincount(labels)
    class_accuracies = np.bincount(labels, hits[:, 0])[counts > 0] / counts[counts > 0]
    return {
        "top1": float(hits[:, 0].mean()),
        "top5": float(hits.any(1).mean()),
        "mean_class": float(class_accuracies.mean()),
        "top1_interval": compute_confidence_interval(int(hits[:, 0].sum()), len(labels)),
        "ece": compute_calibration_error(scores.max(1) * ~is_empty, hits[:, 0]),
    }


def compute_confidence_interval(correct_count: int, total_count: int) -> list[float]:
    """Return the exact 95% confidence interval of ``correct_count / total_count`` (Clopper and Pearson, 1934)."""
    from scipy.special import betaincinv  # scipy.stats has this interval, but takes far longer to import

    tail, error_count = (1 - _CONFIDENCE_LEVEL) / 2, total_count - correct_count
    low = betaincinv(correct_count, error_count + 1, tail) if correct_count else 0
    high = betaincinv(correct_count + 1, error_count, 1 - tail) if error_count else 1
    return [float(low), float(high)]


def compute_calibration_error(top_scores: NDArray, is_correct: NDArray) -> float:
    """Return the expected calibration error (ECE) of ``top_scores`` (N,), given ``is_correct`` (N,).

    It is the mean absolute difference between accuracy and score, in 15 bins of equal width.
    """
    bins = (top_scores * _CALIBRATION_BIN_COUNT).astype(int).clip(0, _CALIBRATION_BIN_COUNT - 1)
    return float(np.abs(np.bincount(bins, is_correct - top_scores.astype(float))).sum() / len(top_scores))
