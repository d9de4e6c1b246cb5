"""The evaluator: score and fuse the members of each fold, and average their metrics over the folds."""

from typing import Any, NamedTuple

from mmskel.data.splits import find_missing_classes
from mmskel.tasks import get_data_task
from mmskel_ext.evaluation.config import EvaluationConfig
from mmskel_ext.evaluation.folds import EvaluationPlan, FoldPlan
from mmskel_ext.evaluation.fusion import Fusion
from mmskel_ext.evaluation.leakage import find_train_test_overlap, has_disjoint_subjects
from mmskel_ext.evaluation.members import get_member_names
from mmskel_ext.evaluation.scoring import EnsembleScorer
from mmskel_ext.evaluation.splits import Fold
from mmskel_ext.tasks.metrics import TASK_METRICS, TaskMetrics
from mmskel_ext.tasks.metrics.averaging import average_folds
from mmskel_ext.tasks.metrics.base import Coverage, EvaluationResult, Metrics


class _FoldResult(NamedTuple):
    members: dict[str, Metrics]
    fused: Metrics
    weights: dict[str, float]
    predictions: Any


def run_evaluation(plan: EvaluationPlan, config: EvaluationConfig) -> EvaluationResult:
    """Evaluate every fold of ``plan`` that has members, and return the result type of the data's task."""
    annotations, task_metrics = plan.annotations, TASK_METRICS[get_data_task(plan.annotations).name]
    task_metrics.validate_options(annotations, config.num_clips, config.runner)
    classes = next(filter(None, [*(member.classes for member in plan.members), annotations.classes]), [])
    folds = {name: _evaluate_fold(fold, task_metrics, classes, config) for name, fold in plan.tested_folds.items()}
    summary = EvaluationResult(
        members=_average_members({name: fold.members for name, fold in folds.items()}),
        fused=average_folds({name: fold.fused for name, fold in folds.items()}),
        weights={name: weight for fold in reversed(folds.values()) for name, weight in fold.weights.items()},
        classes=classes,
        layout=next(filter(None, [annotations.layout, *(member.layout for member in plan.members)]), None),
        coverage=_compute_coverage(plan, classes, [len(fold.predictions) for fold in folds.values()]),
    )
    predictions = [fold.predictions for fold in folds.values()]
    return task_metrics.build_result(summary, predictions, find_train_test_overlap(plan), config.runner)


def _evaluate_fold(
    fold: FoldPlan, task_metrics: TaskMetrics, classes: list[str], config: EvaluationConfig
) -> _FoldResult:
    names, fusion = [member.name for member in fold.members], Fusion(fold.members)
    predictions, fused = task_metrics.predict_split(EnsembleScorer(fold.members, fold.split, config), fusion)
    member_metrics = [task_metrics.compute_metrics(member_predictions, classes) for member_predictions in predictions]
    return _FoldResult(
        members=dict(zip(names, member_metrics, strict=True)),
        fused=task_metrics.compute_metrics(fused, classes),
        weights=dict(zip(names, fusion.weights, strict=True)),
        predictions=fused,
    )


def _average_members(members_by_fold: dict[Fold, dict[str, Metrics]]) -> dict[str, Metrics]:
    """Average the metrics of each member over the folds that have it."""
    names = dict.fromkeys(name for members in members_by_fold.values() for name in members)
    return {
        name: average_folds({fold: members[name] for fold, members in members_by_fold.items() if name in members})
        for name in names
    }


def _compute_coverage(plan: EvaluationPlan, classes: list[str], fold_sizes: list[int]) -> Coverage:
    names = get_member_names(plan.members)
    finished = {(member.name, name) for name, fold in plan.folds.items() for member in fold.members}
    are_disjoint = (has_disjoint_subjects(fold.split) for fold in plan.folds.values())
    clips = [clip for fold in plan.tested_folds.values() for clip in fold.split.clips]
    return Coverage(
        folds=[name for name in plan.tested_folds if name],
        missing_runs=[f"{name} in {fold}" for fold in plan.folds for name in names if (name, fold) not in finished],
        has_disjoint_subjects=next((value for value in are_disjoint if not value), True),  # only if true for every fold
        untested_classes=tuple(find_missing_classes(clips, classes)),
        fold_sizes=tuple(fold_sizes),
    )
