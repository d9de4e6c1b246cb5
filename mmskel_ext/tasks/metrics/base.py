"""The interface between the evaluator and a task."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Protocol

from numpy.typing import NDArray

from mmskel.data.annotations import Annotations
from mmskel.data.clip import Clip
from mmskel.errors import InputError
from mmskel.layouts import Layout
from mmskel.tasks import Task
from mmskel.tasks.uncertainty import BatchPrediction

Metrics = dict[str, Any]


class Coverage(NamedTuple):
    """The data that a test's metrics were computed on.

    Attributes:
        folds: The tested folds; empty without cross-validation.
        missing_runs: Each member and fold that lacks a finished run.
        has_disjoint_subjects: Whether the test and training subjects are disjoint; None if the file has no subjects.
        untested_classes: The classes without a test sample.
        fold_sizes: The number of clips or recordings in each tested fold, or in the only split.
    """

    folds: list[str]
    missing_runs: list[str]
    has_disjoint_subjects: bool | None
    untested_classes: tuple[str, ...] = ()
    fold_sizes: tuple[int, ...] = ()


class TrainTestOverlap(NamedTuple):
    """The data leakage that a test allowed.

    Attributes:
        clips: The test clips that a member of their fold was trained on.
        fingerprints: Their serialized fingerprints, which a score dump stores.
    """

    clips: list[Clip]
    fingerprints: dict[str, str]


class ClipScores(NamedTuple):
    """The contents of a score dump: ``scores`` (N, classes), and the ``fingerprints`` of ``TrainTestOverlap``."""

    clips: Sequence[Clip]
    scores: NDArray
    classes: list[str]
    fingerprints: dict[str, str]


@dataclass
class EvaluationResult:
    """What the results of all tasks have in common.

    Attributes:
        members: The metrics of each member, by name.
        fused: The metrics of their fusion.
        weights: Each member's normalized fusion weight.
        classes: The class names.
        layout: The skeleton layout, if the data or a member stores one.
        coverage: The tested folds, subjects and classes.
        seed_results: The result of each seed, for a work directory with seed directories. All metrics are then means
            over the seeds, and the predictions are those of the lowest seed.
    """

    task: ClassVar[type[Task]]
    fused_metric_fields: ClassVar[tuple[str, ...]] = ("fused",)
    members: dict[str, Metrics]
    fused: Metrics
    weights: dict[str, float]
    classes: list[str]
    layout: Layout | None
    coverage: Coverage
    seed_results: dict[int, "EvaluationResult"] = field(default_factory=dict, kw_only=True)

    def get_clip_scores(self) -> ClipScores:
        """Return the fused scores for a score dump, or raise ``InputError`` if the task has none for each clip."""
        raise InputError(
            f"not written: --dump holds the scores of clips, not of {self.task.input_noun}s. Use `predict --json`."
        )


class SplitScorer(Protocol):
    """The members of one fold, ready to score the ``clips`` of its test split in ``annotations``."""

    annotations: Annotations
    clips: list[Clip]
    members: Sequence[Any]  # each has a ``task``

    def fuse_tasks(self) -> Any:
        """Return the ``Task`` of the fused members."""

    def score_split(self) -> BatchPrediction:
        """Return the scores (N, members, classes) of all ``clips``, and the uncertainty codes (N,) of the input."""

    def predict_batch(self, arrays: Sequence[NDArray]) -> BatchPrediction:
        """Return the scores (N, members, outputs) of raw ``arrays``, and the uncertainty codes (N,) of the input."""


class ScoreFusion(Protocol):
    """The fusion of one fold's members."""

    def fuse_scores(self, scores: NDArray) -> NDArray:
        """Fuse probabilities (N, members, outputs) to (N, outputs)."""

    def fuse_predictions(self, scores: NDArray, input_codes: NDArray) -> tuple[NDArray, NDArray]:
        """Return the fused probabilities and the uncertainty codes (N,) of the predicted labels."""


class LoopConfig(Protocol):
    """The parts of a config that only MMAction2's test loop and evaluator run."""

    def find_loop_options(self) -> list[str]:
        """Return the config keys that have no effect without that loop."""

    def compute_custom_metrics(self, clips: list[Clip], scores: NDArray) -> Metrics:
        """Run the config's ``test_evaluator`` on ``scores`` (N, classes)."""


class TaskMetrics[Predictions](ABC):
    """Evaluates one task. ``Predictions`` is its type for the output of one member, or of a fusion, on one split."""

    @abstractmethod
    def validate_options(self, annotations: Annotations, num_clips: int | None, loop: LoopConfig) -> None:
        """Raise ``InputError`` if ``--clips`` or an option of ``loop`` would have no effect on ``annotations``."""

    @abstractmethod
    def predict_split(self, scorer: SplitScorer, fusion: ScoreFusion) -> tuple[list[Predictions], Predictions]:
        """Return the predictions of each member of ``scorer`` and those of their ``fusion``, from a single pass."""

    @abstractmethod
    def compute_metrics(self, predictions: Predictions, classes: Sequence[str]) -> Metrics:
        """Compare ``predictions`` with their ground truth. ``classes`` are the class names."""

    @abstractmethod
    def build_result(
        self, summary: EvaluationResult, folds: Sequence[Predictions], overlap: TrainTestOverlap, loop: LoopConfig
    ) -> EvaluationResult:
        """Extend ``summary`` to the task's result type.

        Args:
            summary: The metrics, averaged over the folds.
            folds: The fused predictions of each fold.
            overlap: The test clips that are also training clips.
            loop: The config's own metrics.
        """
