"""The event detection task."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mmskel.cleaning.confidence import zero_low_confidence
from mmskel.data.clip import Clip
from mmskel.data.intervals import ScoredInterval
from mmskel.data.metadata import NO_CLEANING, CleaningConfig, ModelMetadata
from mmskel.data.metadata.events import BINS_PER_WINDOW, EventSettings
from mmskel.data.task_name import TaskName
from mmskel.data.timebase import Timebase
from mmskel.errors import InputError
from mmskel.tasks.base import StreamDecoder, StreamUpdate, Task
from mmskel.tasks.detection.channels import View, list_views, select_view
from mmskel.tasks.detection.context import BinEncoder, ContextNetwork
from mmskel.tasks.detection.detect import DetectionResult, find_events
from mmskel.tasks.detection.online import BinInput, OnlineDetector
from mmskel.tasks.detection.scores import score_windows
from mmskel.tasks.detection.settings import merge_event_settings
from mmskel.tasks.uncertainty import BatchPredictor, Uncertainty, crop_interval_center, predict_in_batches


@dataclass(frozen=True)
class DetectionTask(Task):
    """For each time bin of a window, the probabilities of the classes and of the background, which is last.

    They are one distribution, unless the labels overlap.

    Args:
        class_count: The number of classes, without the background.
        settings: The window size and the decoding thresholds.
        cleaning: The model's cleaning rules.
        contexts: The context network of each fused model that has one.
    """

    class_count: int
    settings: EventSettings
    cleaning: CleaningConfig = NO_CLEANING
    contexts: tuple[ContextNetwork, ...] = ()

    name = TaskName.DETECTION
    input_noun, sample_noun, interval_noun = "recording", "action", "event"
    prepare_command = "mmskel prepare recordings"

    @classmethod
    def validate_training_labels(cls, clips: Sequence[Clip]) -> None:
        """One class is enough, since the background is a second one."""

    @classmethod
    def from_metadata(cls, metadata: ModelMetadata) -> Self:
        class_count = len(metadata.classes)
        settings = EventSettings.parse_options(metadata.events, class_count)
        contexts = (ContextNetwork.from_metadata(metadata),) if metadata.context else ()
        return cls(class_count, settings, metadata.preprocessing.cleaning, contexts)

    @classmethod
    def fuse(cls, tasks: Sequence[Self]) -> Self:
        settings = merge_event_settings([task.settings for task in tasks])
        contexts = dict.fromkeys(context for task in tasks for context in task.contexts)
        return cls(tasks[0].class_count, settings, cls.fuse_cleaning(tasks), tuple(contexts))

    @property
    def output_shape(self) -> tuple[int, ...]:
        return BINS_PER_WINDOW, self.class_count + 1

    def get_center_scores(self, scores: NDArray) -> NDArray:
        return scores.reshape(len(scores), BINS_PER_WINDOW, -1)[:, BINS_PER_WINDOW // 2]

    def get_input_frames(self, recording: Clip, start: int, end: int) -> NDArray:
        window = self.settings.adapt_to(recording.timebase).window
        return (start + end - window) // 2 + np.arange(window)

    def adapt_to(self, timebase: Timebase) -> Self:
        return replace(self, settings=self.settings.adapt_to(timebase))

    def get_assumed_fps(self, frame_step: int = 1) -> float | None:
        return self.settings.fps and self.settings.fps * self.settings.get_rate_ratio(None, frame_step)

    def validate_clip_length(self, clip: Clip) -> None:
        """Any length is valid, since the clip is scanned window by window."""

    def predict_clips(
        self, predict_batch: BatchPredictor, clips: Iterable[Clip]
    ) -> Iterator[tuple[NDArray, Uncertainty]]:
        return (self._pool_events(predict_batch, clip) for clip in clips)

    def _pool_events(self, predict_batch: BatchPredictor, clip: Clip) -> tuple[NDArray, Uncertainty]:
        """Average the class probabilities over all events of ``clip``. Without events they are zero."""
        scores, edges, events = self.detect_events(predict_batch, clip)
        totals = np.zeros(self.class_count, np.float32)
        for event in events:
            totals += scores[slice(*edges.searchsorted([event.start, event.end])), :-1].sum(0)
        ((_, input_code),) = predict_in_batches(predict_batch, [crop_interval_center(clip, 0, clip.keypoint.shape[1])])
        if not events:
            return totals, Uncertainty.NO_PERSON if zero_low_confidence(
                clip, self.cleaning
            ).is_empty else input_code.input_code
        return totals / totals.sum(), self.combine_uncertainty(input_code, totals.max() / totals.sum())

    def predicts_intervals(self, window: int | None) -> bool:
        return True

    def resolve_window(self, window: int | None, stride: int | None, fps: float | None = None) -> tuple[int, int]:
        if window is not None or stride is not None:
            raise InputError("This model was trained on recordings and has its own window. Omit --window and --stride.")
        settings = self.settings.convert_to_rate(fps)
        return settings.window, settings.bin_length

    def predict_intervals(
        self, predict_batch: BatchPredictor, recording: Clip, window: int, stride: int
    ) -> Iterable[ScoredInterval]:
        return self.detect_events(predict_batch, recording).events

    def detect_events(self, predict_batch: BatchPredictor, recording: Clip) -> DetectionResult:
        recording = zero_low_confidence(recording, self.cleaning)
        return find_events(lambda windows: predict_batch(windows).scores, recording, self.settings, self.contexts)

    def create_stream_decoder(self, window: int | None, stride: int | None, fps: float | None) -> StreamDecoder:
        return _DetectionStreamDecoder(
            self, *self.resolve_window(window, stride, fps), self.settings.convert_to_rate(fps)
        )


class _DetectionStreamDecoder(StreamDecoder):
    """Scores one window of each view for each complete time bin, and passes the result to an ``OnlineDetector``."""

    def __init__(self, task: DetectionTask, window: int, stride: int, settings: EventSettings) -> None:
        self.task, self.window, self.stride = task, window, stride
        self.detector = OnlineDetector(settings, task.contexts)
        self._encoders: dict[View, list[BinEncoder]] = {}
        self._input_code = Uncertainty.NONE  # of the latest window

    def is_update_due(self, frame_count: int) -> bool:
        return frame_count % self.stride == 0

    def update(self, predict_batch: BatchPredictor, frames: Clip) -> StreamUpdate:
        def score_batch(windows: Sequence[NDArray]) -> NDArray:
            scores, codes = predict_batch(windows)
            self._input_code = Uncertainty(codes[-1]).input_code
            return scores

        frames, inputs = zero_low_confidence(frames, self.task.cleaning), {}
        end_bin = frames.keypoint.shape[1] // self.stride
        for view in list_views(self.detector.settings, len(frames.keypoint)):
            if view not in self._encoders:
                self._encoders[view] = [BinEncoder(context, self.stride) for context in self.task.contexts]
            clip = select_view(frames, view)
            (window_scores,) = score_windows(score_batch, clip, self.stride, [end_bin])
            embeddings = [encoder.encode_bins(clip, end_bin - 1, end_bin) for encoder in self._encoders[view]]
            inputs[view] = BinInput(window_scores, embeddings)
        ended, scores = self._add_uncertainty(self.detector.push(inputs)), self.detector.latest_scores[:-1]
        if not (ongoing := max(self.detector.list_ongoing(), key=lambda event: event.score, default=None)):
            return StreamUpdate(scores, self._input_code, ended=ended)
        uncertainty = self.task.combine_uncertainty(self._input_code, ongoing.score)
        return StreamUpdate(scores, uncertainty, ongoing.label, ongoing.score, ongoing.start, ended)

    def finish(self) -> Sequence[tuple[ScoredInterval, Uncertainty]]:
        return self._add_uncertainty(self.detector.finish())

    def _add_uncertainty(self, events: Iterable[ScoredInterval]) -> list[tuple[ScoredInterval, Uncertainty]]:
        return [(event, self.task.combine_uncertainty(self._input_code, event.score)) for event in events]
