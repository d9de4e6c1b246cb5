"""The interface for all behavior that differs between classifying clips and detecting events in recordings."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import tee
from math import prod
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from mmskel.data.clip import Clip
from mmskel.data.intervals import ScoredInterval
from mmskel.data.metadata import NO_CLEANING, CleaningConfig, ModelMetadata
from mmskel.data.task_name import TaskName
from mmskel.data.timebase import Timebase
from mmskel.tasks.uncertainty import (
    BatchPredictor,
    Uncertainty,
    compute_uncertainty,
    crop_interval_center,
    predict_in_batches,
)

if TYPE_CHECKING:
    from mmskel.tasks.detection.detect import DetectionResult

NO_LABEL = -1  # the label of an interval without a person


class StreamUpdate(NamedTuple):
    """The state of a live stream after one window.

    Attributes:
        scores: The class probabilities (classes,) of the latest frames.
        uncertainty: The code for the current label or, without a label, for the input.
        label: The current class index, or ``NO_LABEL``.
        score: That label's probability, or 0.
        start: The frame index at which the ongoing event started, if the task has events.
        ended: The events that ended with this window, each with its uncertainty code.
    """

    scores: NDArray
    uncertainty: Uncertainty
    label: int = NO_LABEL
    score: float = 0.0
    start: int | None = None
    ended: Sequence[tuple[ScoredInterval, Uncertainty]] = ()


class StreamDecoder(ABC):
    """Decodes one live stream from its latest ``window`` frames, every ``stride`` frames."""

    window: int
    stride: int

    @abstractmethod
    def is_update_due(self, frame_count: int) -> bool:
        """Return whether to call ``update`` when the stream has ``frame_count`` frames."""

    @abstractmethod
    def update(self, predict_batch: BatchPredictor, frames: Clip) -> StreamUpdate:
        """Score and decode the latest ``frames``, at most ``window`` of them."""

    @abstractmethod
    def finish(self) -> Sequence[tuple[ScoredInterval, Uncertainty]]:
        """End the stream, and return the events that were still ongoing."""


class Task(ABC):
    """A model's output shape and decoding. Class-level members also apply to the task's data, without a model.

    Attributes:
        name: The key for per-task tables in higher layers.
        input_noun: What messages call one input of the task.
        sample_noun: What they call one labeled sample.
        interval_noun: What they call one predicted interval.
        prepare_command: The command that writes an annotation file for the task.
        class_count: The number of class names.
        cleaning: The model's rules, whose confidence thresholds decide which frames are empty.
    """

    name: ClassVar[TaskName]
    input_noun: ClassVar[str]
    sample_noun: ClassVar[str]
    interval_noun: ClassVar[str]
    prepare_command: ClassVar[str]
    class_count: int
    cleaning: CleaningConfig

    @classmethod
    @abstractmethod
    def validate_training_labels(cls, clips: Sequence[Clip]) -> None:
        """Raise ``InputError`` if the labels of ``clips`` give a model nothing to discriminate."""

    @classmethod
    @abstractmethod
    def from_metadata(cls, metadata: ModelMetadata) -> Self:
        """Build the task of a model whose ``metadata.task_name`` is ``cls.name``."""

    @classmethod
    @abstractmethod
    def fuse(cls, tasks: Sequence[Self]) -> Self:
        """Return the task of an ensemble whose members have these ``tasks``, all of this type."""

    @staticmethod
    def fuse_cleaning(tasks: Sequence["Task"]) -> CleaningConfig:
        """Return the rules that all ``tasks`` have, or none if they differ."""
        return tasks[0].cleaning if all(task.cleaning == tasks[0].cleaning for task in tasks) else NO_CLEANING

    @property
    @abstractmethod
    def output_shape(self) -> tuple[int, ...]:
        """The shape of the scores for one network input. The last axis is a probability distribution."""

    @property
    def output_size(self) -> int:
        """The length of the flattened scores, which is what heads, backends and exported graphs return."""
        return prod(self.output_shape)

    @property
    def label_count(self) -> int:
        """The number of labels in one distribution: the classes, and the background class if there is one."""
        return self.output_shape[-1]

    @abstractmethod
    def get_center_scores(self, scores: NDArray) -> NDArray:
        """Reduce flattened ``scores`` (N, output_size) to (N, label_count) at the temporal center of each input."""

    @abstractmethod
    def get_input_frames(self, recording: Clip, start: int, end: int) -> NDArray:
        """Return the frame indices of the network input that represents ``recording`` from ``start`` to ``end``."""

    @abstractmethod
    def adapt_to(self, timebase: Timebase) -> Self:
        """Return this task with its durations converted to the frame rate of ``timebase``."""

    @abstractmethod
    def get_assumed_fps(self, frame_step: int = 1) -> float | None:
        """Return the frame rate assumed for frames that have no rate and are numbered in steps of ``frame_step``."""

    @abstractmethod
    def validate_clip_length(self, clip: Clip) -> None:
        """Raise ``InputError`` if ``clip`` is too long for a single label."""

    @abstractmethod
    def predict_clips(
        self, predict_batch: BatchPredictor, clips: Iterable[Clip]
    ) -> Iterator[tuple[NDArray, Uncertainty]]:
        """Yield class probabilities (classes,), all zero for no label, and an uncertainty code for each clip."""

    @abstractmethod
    def predicts_intervals(self, window: int | None) -> bool:
        """Return whether a file gets a list of intervals rather than one label, given the ``--window`` option."""

    @abstractmethod
    def resolve_window(self, window: int | None, stride: int | None, fps: float | None = None) -> tuple[int, int]:
        """Validate the ``--window`` and ``--stride`` options, and return both in frames at the rate ``fps``."""

    @abstractmethod
    def predict_intervals(
        self, predict_batch: BatchPredictor, recording: Clip, window: int, stride: int
    ) -> Iterable[ScoredInterval]:
        """Return the labeled intervals of ``recording`` in order. ``resolve_window`` gives the two sizes."""

    @abstractmethod
    def detect_events(self, predict_batch: BatchPredictor, recording: Clip) -> "DetectionResult":
        """Return the scores over time and the events of ``recording``; raise ``InputError`` if the task has none."""

    @abstractmethod
    def create_stream_decoder(self, window: int | None, stride: int | None, fps: float | None) -> StreamDecoder:
        """Return the decoder for one live stream. The arguments are those of ``resolve_window``."""

    def combine_uncertainty(self, input_code: Uncertainty, score: float | np.floating) -> Uncertainty:
        """Return the code of a label with probability ``score``, whose input frames got ``input_code``."""
        return Uncertainty(compute_uncertainty(input_code.input_code, score, self.label_count))

    def estimate_uncertainty(
        self, predictors: Sequence[BatchPredictor], recording: Clip, intervals: Iterable[ScoredInterval]
    ) -> Iterator[Uncertainty]:
        """Yield the uncertainty code of each predicted interval, from its score and its center frames.

        Args:
            predictors: One for each ensemble member. The highest of their input codes applies.
            recording: The recording that the intervals index.
            intervals: The predictions, which are consumed one batch at a time.
        """
        intervals, cropped = tee(intervals)
        crops = (crop_interval_center(recording, interval.start, interval.end) for interval in cropped)
        outputs = map(predict_in_batches, predictors, tee(crops, len(predictors)))
        for interval, *predictions in zip(intervals, *outputs, strict=True):
            yield self.combine_uncertainty(max(code.input_code for _, code in predictions), interval.score)
