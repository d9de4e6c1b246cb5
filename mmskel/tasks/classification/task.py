"""The classification task."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NoReturn, Self

import numpy as np
from numpy.typing import NDArray

from mmskel import limits
from mmskel.cleaning.confidence import zero_low_confidence
from mmskel.data.clip import Clip
from mmskel.data.intervals import ScoredInterval
from mmskel.data.metadata import NO_CLEANING, CleaningConfig, ModelMetadata
from mmskel.data.task_name import TaskName
from mmskel.data.timebase import Timebase
from mmskel.errors import FrameCountError, InputError
from mmskel.tasks.base import NO_LABEL, StreamDecoder, StreamUpdate, Task
from mmskel.tasks.classification.sliding_window import find_segments
from mmskel.tasks.uncertainty import BatchPredictor, Uncertainty, predict_in_batches

_MAX_LENGTH_RATIO = 4  # of an input clip to the longest training clip
_DEFAULT_STRIDES_PER_WINDOW = 8


@dataclass(frozen=True)
class ClassificationTask(Task):
    """One probability distribution over the classes for each clip.

    Args:
        class_count: The number of classes.
        max_training_frames: The length of the longest training clip, if it is known.
        cleaning: The model's cleaning rules.
    """

    class_count: int
    max_training_frames: int | None = None
    cleaning: CleaningConfig = NO_CLEANING

    name = TaskName.CLASSIFICATION
    input_noun, sample_noun, interval_noun = "clip", "clip", "segment"
    prepare_command = "mmskel prepare files"

    @classmethod
    def validate_training_labels(cls, clips: Sequence[Clip]) -> None:
        if len({clip.label for clip in clips}) == 1:
            raise InputError(
                "every training clip is of one class, so the model would predict it for any input. "
                "Add clips of a second class, such as one for everything else."
            )

    @classmethod
    def from_metadata(cls, metadata: ModelMetadata) -> Self:
        return cls(len(metadata.classes), metadata.max_training_frames, metadata.preprocessing.cleaning)

    @classmethod
    def fuse(cls, tasks: Sequence[Self]) -> Self:
        lengths = [task.max_training_frames or 0 for task in tasks]
        return cls(tasks[0].class_count, max(lengths) if all(lengths) else None, cls.fuse_cleaning(tasks))

    @property
    def output_shape(self) -> tuple[int, ...]:
        return (self.class_count,)

    def get_center_scores(self, scores: NDArray) -> NDArray:
        return scores

    def get_input_frames(self, recording: Clip, start: int, end: int) -> NDArray:
        return np.arange(start, min(end, start + limits.MAX_CLIP_FRAMES))

    def adapt_to(self, timebase: Timebase) -> Self:
        return self

    def get_assumed_fps(self, frame_step: int = 1) -> None:
        return None

    def validate_clip_length(self, clip: Clip) -> None:
        training_frames = self.max_training_frames
        if not training_frames or clip.keypoint.shape[1] <= _MAX_LENGTH_RATIO * training_frames:
            return
        frame_count = int(zero_low_confidence(clip, self.cleaning).get_valid_mask().any((0, 2)).sum())
        if frame_count > _MAX_LENGTH_RATIO * training_frames:
            raise FrameCountError(
                f"{frame_count:,} frames are far more than the {training_frames:,} of the model's longest training "
                f"clip, so a single label is unreliable. Segment it with `mmskel predict --window {training_frames}`, "
                "or detect its events with a model trained on `mmskel prepare recordings`."
            )

    def predict_clips(
        self, predict_batch: BatchPredictor, clips: Iterable[Clip]
    ) -> Iterator[tuple[NDArray, Uncertainty]]:
        return predict_in_batches(predict_batch, clips)

    def predicts_intervals(self, window: int | None) -> bool:
        return window is not None

    def resolve_window(self, window: int | None, stride: int | None, fps: float | None = None) -> tuple[int, int]:
        if window is None:
            raise InputError("This model was trained on clips, so it needs a --window: about one action's frames.")
        limits.validate_integer_range("The window", window, 1, limits.MAX_CLIP_FRAMES)
        stride = max(1, window // _DEFAULT_STRIDES_PER_WINDOW) if stride is None else stride
        limits.validate_integer_range("The stride", stride, 1, window)
        return window, stride

    def predict_intervals(
        self, predict_batch: BatchPredictor, recording: Clip, window: int, stride: int
    ) -> Iterable[ScoredInterval]:
        recording = zero_low_confidence(recording, self.cleaning)

        def score_windows(spans: Iterable[slice]) -> Iterator[NDArray]:
            return (scores for scores, _ in predict_in_batches(predict_batch, map(recording.slice_frames, spans)))

        frame_count = recording.keypoint.shape[1]
        return find_segments(
            frame_count, window, stride, score_windows, lambda span: recording.slice_frames(span).is_empty
        )

    def detect_events(self, predict_batch: BatchPredictor, recording: Clip) -> NoReturn:
        raise InputError(
            "This model was trained on clips, so it has no background class and cannot detect events. "
            "Slide a --window over the recording, or train on a file from `mmskel prepare recordings`."
        )

    def create_stream_decoder(self, window: int | None, stride: int | None, fps: float | None) -> StreamDecoder:
        return _ClassificationStreamDecoder(*self.resolve_window(window, stride))


@dataclass
class _ClassificationStreamDecoder(StreamDecoder):
    """Classifies the latest window, starting with the first frame."""

    window: int
    stride: int

    def is_update_due(self, frame_count: int) -> bool:
        return (frame_count - 1) % self.stride == 0

    def update(self, predict_batch: BatchPredictor, frames: Clip) -> StreamUpdate:
        ((scores, uncertainty),) = predict_in_batches(predict_batch, [frames])
        label = int(scores.argmax())
        return StreamUpdate(scores, uncertainty, label if scores[label] > 0 else NO_LABEL, float(scores[label]))

    def finish(self) -> tuple[()]:
        return ()
