"""The evaluation of clip classification."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mmskel.data.annotations import Annotations
from mmskel.data.clip import Clip
from mmskel.tasks import ClassificationTask
from mmskel_ext.tasks.metrics.accuracy import compute_accuracy
from mmskel_ext.tasks.metrics.base import (
    ClipScores,
    EvaluationResult,
    LoopConfig,
    Metrics,
    ScoreFusion,
    SplitScorer,
    TaskMetrics,
    TrainTestOverlap,
)


@dataclass(frozen=True)
class ClipPredictions:
    """The probabilities ``scores`` (N, classes) of ``clips``, and their ``uncertainty_codes`` (N,)."""

    clips: list[Clip]
    scores: NDArray
    uncertainty_codes: NDArray

    def __len__(self) -> int:
        return len(self.clips)


@dataclass
class Result(EvaluationResult):
    """The result of a test on clips.

    Attributes:
        clips: The test clips of all folds, in fold order.
        scores: Their fused probabilities (N, classes).
        uncertainty_codes: The code (N,) of each predicted label.
        overlap: The clips that a member was trained on.
        metrics_without_overlap: The fused metrics of the other clips; None unless there are clips of both kinds.
        custom_metrics: The output of the config's ``test_evaluator``, if it computes more than accuracy.
    """

    task = ClassificationTask
    fused_metric_fields = ("fused", "metrics_without_overlap", "custom_metrics")
    clips: list[Clip]
    scores: NDArray
    uncertainty_codes: NDArray
    overlap: TrainTestOverlap
    metrics_without_overlap: Metrics | None
    custom_metrics: Metrics

    def get_clip_scores(self) -> ClipScores:
        return ClipScores(self.clips, self.scores, self.classes, self.overlap.fingerprints)


class ClassificationMetrics(TaskMetrics[ClipPredictions]):
    """Accuracy and calibration error, from one score vector for each clip."""

    def validate_options(self, annotations: Annotations, num_clips: int | None, loop: LoopConfig) -> None:
        """Every option takes effect."""

    def predict_split(self, scorer: SplitScorer, fusion: ScoreFusion) -> tuple[list[ClipPredictions], ClipPredictions]:
        scores, input_codes = scorer.score_split()
        members = [ClipPredictions(scorer.clips, member_scores, input_codes) for member_scores in scores.swapaxes(0, 1)]
        # In float32, sharpening would underflow for the low-ranked classes that top-5 accuracy depends on.
        return members, ClipPredictions(scorer.clips, *fusion.fuse_predictions(scores.astype(float), input_codes))

    def compute_metrics(self, predictions: ClipPredictions, classes: Sequence[str]) -> Metrics:
        return _compute_clip_metrics(predictions.clips, predictions.scores)

    def build_result(
        self, summary: EvaluationResult, folds: Sequence[ClipPredictions], overlap: TrainTestOverlap, loop: LoopConfig
    ) -> Result:
        clips = [clip for fold in folds for clip in fold.clips]
        scores, leaked = np.concatenate([fold.scores for fold in folds]), set(overlap.clips)
        rows = [row for row, clip in enumerate(clips) if clip not in leaked] if leaked else []
        classes = [*summary.classes, *map(str, range(len(summary.classes), scores.shape[1]))]
        return Result(
            **vars(replace(summary, classes=classes)),
            clips=clips,
            scores=scores,
            uncertainty_codes=np.concatenate([fold.uncertainty_codes for fold in folds]),
            overlap=overlap,
            metrics_without_overlap=_compute_clip_metrics([clips[row] for row in rows], scores[rows]) if rows else None,
            custom_metrics=loop.compute_custom_metrics(clips, scores),
        )


def _compute_clip_metrics(clips: Sequence[Clip], scores: NDArray) -> Metrics:
    return compute_accuracy(
        scores, np.array([clip.label for clip in clips]), np.array([clip.is_empty for clip in clips]) | ~scores.any(1)
    )
