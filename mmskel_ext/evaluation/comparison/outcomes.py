"""What a comparison needs from the test result of each task: the contribution of each item to its main metric."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmskel.data.clip import Clip
from mmskel.data.splits import normalize_subject
from mmskel.tasks import TaskName
from mmskel_ext.datasets.folds import has_subjects
from mmskel_ext.evaluation.sample_results import ConfusionMatrix, build_clip_results
from mmskel_ext.tasks.metrics import EventResult, Result
from mmskel_ext.tasks.metrics.base import EvaluationResult
from mmskel_ext.tasks.metrics.events import compute_event_metrics


class Outcomes(NamedTuple):
    """The outcomes of one seed. On one fold, the main metric is the ratio of the sums of two counts.

    Attributes:
        items: The clips or recordings of all folds, in fold order.
        numerators: (N,) such as 1 for a correct clip.
        denominators: (N,) such as 1 for every clip.
        class_values: The main metric of each class that has one, by name.
    """

    items: list[Clip]
    numerators: NDArray
    denominators: NDArray
    class_values: dict[str, float]


class TaskComparison(NamedTuple):
    """The titles of a task's metrics by key, the main one first, and the function that extracts its outcomes."""

    metric_titles: dict[str, str]
    extract_outcomes: Callable[[Any], Outcomes]


def _extract_clip_outcomes(result: Result) -> Outcomes:
    samples = build_clip_results(result.clips, result.scores)
    class_counts = ConfusionMatrix(samples).classes
    recalls = {result.classes[counts.label]: counts.recall for counts in class_counts if counts.recall is not None}
    is_correct = np.array([sample.is_correct for sample in samples], float)
    return Outcomes(result.clips, is_correct, np.ones(len(samples)), recalls)


def _extract_event_outcomes(result: EventResult) -> Outcomes:
    denominators = np.array([len(tested.ground_truth) + len(tested.events) for tested in result.recordings], float)
    scores = [compute_event_metrics([tested], result.classes)["f1_50"] or 0 for tested in result.recordings]
    numerators = denominators * scores
    class_values = {name: values["f1_50"] for name, values in result.fused["by_class"].items() if values["actions"]}
    return Outcomes([tested.recording for tested in result.recordings], numerators, denominators, class_values)


TASK_COMPARISONS = {
    TaskName.CLASSIFICATION: TaskComparison({"top1": "Top-1", "mean_class": "Mean class"}, _extract_clip_outcomes),
    TaskName.DETECTION: TaskComparison(
        {"f1_50": "F1 at 0.5", "f1_10": "F1 at 0.1", "detection_rate": "Detected"}, _extract_event_outcomes
    ),
}


def extract_seed_outcomes(result: EvaluationResult) -> list[Outcomes]:
    """Return the outcomes of each seed of ``result``."""
    extract_outcomes = TASK_COMPARISONS[result.task.name].extract_outcomes
    return [extract_outcomes(seed_result) for seed_result in result.seed_results.values() or [result]]


def assign_units(items: Sequence[Clip]) -> dict[str, int]:
    """Return the index of each item's sampling unit, by name: its subject if there are several, or else the item."""
    subjects = [normalize_subject(item.subject or "") for item in items]
    keys = subjects if has_subjects(items) and len(set(subjects)) > 1 else [item.name for item in items]
    indices = {key: index for index, key in enumerate(dict.fromkeys(keys))}
    return {item.name: indices[key] for item, key in zip(items, keys, strict=True)}


def compute_unit_values(outcomes: Outcomes, fold_sizes: Sequence[int], units: dict[str, int]) -> NDArray:
    """Linearize the main metric: return values (units,) whose mean is the metric, with the same standard error.

    Args:
        outcomes: The outcomes of one seed.
        fold_sizes: The number of items in each fold. The metric is the mean of the folds' ratios.
        units: The result of ``assign_units``.
    """
    folds = np.repeat(np.arange(len(fold_sizes)), fold_sizes)
    fold_totals = np.bincount(folds, outcomes.denominators)
    weights = 1 / np.where(fold_totals, fold_totals * np.count_nonzero(fold_totals), np.inf)[folds]
    metric = weights @ outcomes.numerators
    residuals = weights * (outcomes.numerators - metric * outcomes.denominators)
    unit_sums = np.bincount([units[item.name] for item in outcomes.items], residuals)
    return metric + len(unit_sums) * unit_sums
