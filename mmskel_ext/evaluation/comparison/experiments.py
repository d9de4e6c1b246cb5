"""The measurements of each compared work directory, and their differences from the baseline's."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mean
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmskel.errors import InputError
from mmskel.utils.text import format_name_list
from mmskel_ext.evaluation.comparison.curves import TrainingCurve
from mmskel_ext.evaluation.comparison.outcomes import (
    TASK_COMPARISONS,
    Outcomes,
    assign_units,
    compute_unit_values,
    extract_seed_outcomes,
)
from mmskel_ext.evaluation.comparison.significance import Difference, adjust_p_values, compute_difference
from mmskel_ext.tasks.metrics.base import EvaluationResult


class Experiment(NamedTuple):
    """The measurements of one work directory. The costs are sums over its streams and variants."""

    name: str
    result: EvaluationResult
    parameters: int
    multiply_adds: int
    curves: list[TrainingCurve]

    @property
    def seed_count(self) -> int:
        """The number of seeds that its metrics average."""
        return len(self.result.seed_results) or 1


class ComparisonRow(NamedTuple):
    """One work directory in a comparison.

    Attributes:
        experiment: Its measurements.
        class_values: The main metric of each class, as the mean over seeds.
        difference: The difference of its main metric from the baseline's; None for the baseline.
        adjusted_p_value: The p-value of that difference, after Holm's correction for all rows.
    """

    experiment: Experiment
    class_values: dict[str, float]
    difference: Difference | None
    adjusted_p_value: float | None


@dataclass(frozen=True)
class Comparison:
    """The result of ``compare``.

    Attributes:
        rows: One for each work directory. The first is the baseline.
        metric_titles: The display name of each tabulated metric, by key. The first is the main metric, which is tested.
        unit_noun: What the test pairs: 'subject', 'clip' or 'recording'.
        unit_count: The number of those units.
    """

    rows: list[ComparisonRow]
    metric_titles: dict[str, str]
    unit_noun: str
    unit_count: int

    @property
    def main_title(self) -> str:
        """The display name of the main metric."""
        return next(iter(self.metric_titles.values()))

    def list_classes(self) -> list[str]:
        """Return the names of the classes that every row has, by the baseline's ascending value."""
        names = [name for name in self.rows[0].class_values if all(name in row.class_values for row in self.rows)]
        return sorted(names, key=self.rows[0].class_values.__getitem__)

    def to_dict(self) -> dict[str, Any]:
        """Return the contents of ``mmskel compare --json``."""
        return {
            "baseline": self.rows[0].experiment.name,
            "metric": next(iter(self.metric_titles)),
            "unit": self.unit_noun,
            "unit_count": self.unit_count,
            "work_dirs": {row.experiment.name: self._describe_row(row) for row in self.rows},
        }

    def _describe_row(self, row: ComparisonRow) -> dict[str, Any]:
        experiment, baseline_values = row.experiment, self.rows[0].class_values
        return {
            "members": experiment.result.members,
            "fused": experiment.result.fused,
            "parameters": experiment.parameters,
            "multiply_adds": experiment.multiply_adds,
            "difference": row.difference and {**row.difference._asdict(), "adjusted_p_value": row.adjusted_p_value},
            "by_class": {
                name: {"value": row.class_values[name], "gain": row.class_values[name] - baseline_values[name]}
                for name in self.list_classes()
            },
            "curves": [curve._asdict() for curve in experiment.curves],
        }


def compare_experiments(experiments: Sequence[Experiment]) -> Comparison:
    """Test each of ``experiments`` against the first. All must have been tested on the same items."""
    seed_outcomes = [extract_seed_outcomes(experiment.result) for experiment in experiments]
    for experiment, outcomes in zip(experiments[1:], seed_outcomes[1:], strict=True):
        _validate_same_items(experiment, outcomes[0], experiments[0], seed_outcomes[0][0])
    units = assign_units(seed_outcomes[0][0].items)

    def stack_unit_values(experiment: Experiment, outcomes: list[Outcomes]) -> NDArray:
        return np.stack([compute_unit_values(seed, experiment.result.coverage.fold_sizes, units) for seed in outcomes])

    baseline_values, *other_values = map(stack_unit_values, experiments, seed_outcomes)
    differences = [compute_difference(values, baseline_values) for values in other_values]
    adjusted_p_values = adjust_p_values([difference.p_value for difference in differences])
    class_values = map(_average_class_values, seed_outcomes)
    task, unit_count = experiments[0].result.task, baseline_values.shape[1]
    return Comparison(
        rows=list(map(ComparisonRow, experiments, class_values, [None, *differences], [None, *adjusted_p_values])),
        metric_titles=TASK_COMPARISONS[task.name].metric_titles,
        unit_noun="subject" if unit_count < len(units) else task.input_noun,
        unit_count=unit_count,
    )


def _average_class_values(outcomes: Sequence[Outcomes]) -> dict[str, float]:
    return {name: mean(seed.class_values[name] for seed in outcomes) for name in outcomes[0].class_values}


def _validate_same_items(
    experiment: Experiment, outcomes: Outcomes, baseline: Experiment, baseline_outcomes: Outcomes
) -> None:
    """Items are matched by name and labels. Their keypoints may differ, as those of two pose estimators do."""

    def list_item_keys(classes: Sequence[str], tested: Outcomes) -> set[tuple[str, ...]]:
        return {(item.name, *(classes[label] for label in item.labels)) for item in tested.items}

    actual = list_item_keys(experiment.result.classes, outcomes)
    if mismatches := actual ^ list_item_keys(baseline.result.classes, baseline_outcomes):
        raise InputError(
            f"{experiment.name} and {baseline.name} are tested on different data or labels, so they cannot be paired: "
            f"{format_name_list(sorted({name for name, *_ in mismatches}))}. "
            "Train them on the same splits, or select common test data with --ann-file and --split."
        )
