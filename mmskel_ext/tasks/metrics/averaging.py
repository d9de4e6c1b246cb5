"""The mean and the standard deviation of metrics over cross-validation folds and over seeds."""

from collections.abc import Mapping, Sequence
from numbers import Real

import numpy as np

from mmskel_ext.tasks.metrics.base import Metrics


def average_folds(metrics_by_fold: Mapping[str | None, Metrics]) -> Metrics:
    """Return the mean of each scalar metric, with the standard deviations under ``std`` and each fold under ``folds``.

    The metrics of the fold None, a test without folds, are returned unchanged. A single fold has no standard deviation.
    """
    if None in metrics_by_fold:
        return metrics_by_fold[None]
    folds = list(metrics_by_fold.values())
    return {**_compute_mean(folds), "std": _compute_std(folds), "folds": folds}


def average_seeds(metrics_by_seed: Mapping[int, Metrics]) -> Metrics:
    """Return the mean of each metric, with the standard deviations under ``std`` and each seed under ``seeds``.

    Nested metrics, such as those of each class or fold, are averaged too. Each entry of ``seeds`` adds its ``seed``.
    """
    replicates = list(metrics_by_seed.values())
    seeds = [{"seed": seed, **metrics} for seed, metrics in metrics_by_seed.items()]
    return {**_compute_nested_mean(replicates), "std": _compute_std(replicates), "seeds": seeds}


def _compute_nested_mean(replicates: Sequence[Metrics]) -> Metrics:
    mean = _compute_mean(replicates)
    for name, value in replicates[0].items():
        if isinstance(value, dict):
            mean[name] = _compute_nested_mean([metrics[name] for metrics in replicates])
        elif name == "folds" and isinstance(value, list):
            mean[name] = list(map(_compute_nested_mean, zip(*(metrics[name] for metrics in replicates), strict=True)))
    return mean


def _collect_scalars(replicates: Sequence[Metrics]) -> dict[str, list[float]]:
    """Return the defined values of each scalar metric."""
    names = [name for name, value in replicates[0].items() if value is None or isinstance(value, Real)]
    return {name: [metrics[name] for metrics in replicates if metrics[name] is not None] for name in names}


def _compute_mean(replicates: Sequence[Metrics]) -> Metrics:
    return {name: float(np.mean(values)) if values else None for name, values in _collect_scalars(replicates).items()}


def _compute_std(replicates: Sequence[Metrics]) -> Metrics:
    samples = _collect_scalars(replicates)
    return {name: float(np.std(values, ddof=1)) if len(values) > 1 else None for name, values in samples.items()}
