"""Frame-by-frame inference for a camera loop, in constant memory."""

from collections import deque
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmskel.data.array_conversion import convert_to_numeric_array
from mmskel.data.clip import Clip, build_raw_array
from mmskel.data.intervals import ScoredInterval
from mmskel.data.timebase import Timebase
from mmskel.data.valid_mask import mark_zero_scores_missing
from mmskel.errors import InputError
from mmskel.inference.model import Model, Prediction
from mmskel.inference.windows import Segment
from mmskel.limits import validate_fps
from mmskel.tasks.uncertainty import Uncertainty


@dataclass(frozen=True)
class LivePrediction(Prediction):
    """A ``Prediction`` for the latest frames. With a detection model, ``label`` is the ongoing event's, or None.

    Args:
        start: The frame at which the ongoing event started. It and the label may change until the event has ended.
        events: The events whose end was detected with this frame. Each is reported once.
    """

    start: int | None = None
    events: tuple[Segment, ...] = ()


def _create_empty_prediction(model: Model) -> LivePrediction:
    return LivePrediction(None, 0.0, np.zeros(len(model.classes), np.float32))


class LiveRecognizer:
    """Predicts labels for one stream, from past frames only.

    Args:
        model: The result of ``load_model``.
        window: The number of latest frames that a model trained on clips labels. One trained on recordings has its own.
        stride: The frames between two such predictions; by default an eighth of ``window``.
        fps: The stream's frame rate. Events then have times in seconds, and windows last as long as in training.
        first_frame: The frame number of the first frame that is pushed.
    """

    def __init__(
        self,
        model: Model,
        window: int | None = None,
        stride: int | None = None,
        fps: float | None = None,
        first_frame: int = 0,
    ) -> None:
        validate_fps("fps", fps)
        self.model, self.timebase = model, Timebase(first_frame=first_frame, fps=fps)
        self.decoder = model.task.create_stream_decoder(window, stride, fps)
        self.window, self.stride = self.decoder.window, self.decoder.stride
        self.frames: deque[NDArray | None] = deque(maxlen=self.window)
        self.frame_count = 0
        options = model.read_options
        self._frame_reader = model.reading("MTVC", options.channels, joint_order=options.joint_order)
        self._has_had_confidence = np.zeros(len(model.layout.joints), bool)
        self._empty_prediction = _create_empty_prediction(model)
        self.latest = self._empty_prediction

    def push(self, frame: Any) -> LivePrediction:
        """Add a frame, and return the current prediction.

        Args:
            frame: (V, C), or (M, V, C) with each person always in the same row, or None if there is no person.
        """
        self.frames.append(self._read_frame(frame))
        self.frame_count += 1
        if not self.decoder.is_update_due(self.frame_count):
            return self.latest
        update = self.decoder.update(self.model.backend.predict_batch, self._stack_window())
        label = self.model.get_class_name(update.label)
        start = None if update.start is None else self.timebase.get_frame_number(update.start)
        self.latest = LivePrediction(label, update.score, update.scores, **update.uncertainty.fields, start=start)
        return replace(self.latest, events=self._create_segments(update.ended)) if update.ended else self.latest

    def finish(self) -> tuple[Segment, ...]:
        """End the stream, and return the event that was still ongoing, if there is one."""
        self.latest = self._empty_prediction
        return self._create_segments(self.decoder.finish())

    def _create_segments(self, events: Iterable[tuple[ScoredInterval, Uncertainty]]) -> tuple[Segment, ...]:
        return tuple(self.model.create_segment(event, code).apply_timebase(self.timebase) for event, code in events)

    def _read_frame(self, frame: Any) -> NDArray | None:
        """Return (M, V, coordinates + 1) with the confidence last. It is a copy, as the caller may reuse its buffer."""
        if frame is None or not (values := convert_to_numeric_array(frame)).size:
            return None
        if values.ndim not in (2, 3):
            raise InputError(f"frame must have the shape (joints, C) or (persons, joints, C), got {values.shape}.")
        clip = self._frame_reader.read_clip(np.expand_dims(values, -3))
        confidence = np.ones(clip.keypoint.shape[:-1], np.float32) if clip.score is None else clip.score
        self._has_had_confidence |= (confidence > 0).any((0, 1))
        return build_raw_array(clip.keypoint, mark_zero_scores_missing(confidence, self._has_had_confidence))[:, 0]

    def _stack_window(self) -> Clip:
        nonempty_frames = {index: frame for index, frame in enumerate(self.frames) if frame is not None}
        default_shape = (1, len(self.model.layout.joints), self.model.layout.dims + 1)
        person_count, *pose_shape = max((frame.shape for frame in nonempty_frames.values()), default=default_shape)
        window = np.zeros((person_count, len(self.frames), *pose_shape), np.float32)
        for index, frame in nonempty_frames.items():
            window[: len(frame), index] = frame
        return Clip("live", window[..., :-1], window[..., -1])


class LiveTracks:
    """Runs a ``LiveRecognizer`` for each tracked person. A track that is absent for a whole window is removed.

    Args:
        model: The result of ``load_model``.
        window: The number of latest frames that a model trained on clips labels. One trained on recordings has its own.
        stride: The frames between two such predictions; by default an eighth of ``window``.
        fps: The stream's frame rate.
    """

    def __init__(
        self, model: Model, window: int | None = None, stride: int | None = None, fps: float | None = None
    ) -> None:
        validate_fps("fps", fps)
        model.task.resolve_window(window, stride)
        self.model, self._options = model, (window, stride, fps)
        self.tracks: dict[Hashable, LiveRecognizer] = {}
        self._empty_prediction = _create_empty_prediction(model)
        self.frame_count = 0

    def push(self, poses: Mapping[Hashable, Any]) -> dict[Hashable, LivePrediction]:
        """Add a frame.

        Args:
            poses: The joints (V, C) of each track id in this frame.

        Returns:
            The prediction for each of those ids, and for each absent track whose event ends with this frame.
        """
        for track in poses.keys() - self.tracks.keys():
            if poses[track] is not None:
                self.tracks[track] = LiveRecognizer(self.model, *self._options, first_frame=self.frame_count)
        self.frame_count += 1
        predictions = {track: recognizer.push(poses.get(track)) for track, recognizer in self.tracks.items()}
        for track, recognizer in list(self.tracks.items()):
            if all(frame is None for frame in recognizer.frames):
                del self.tracks[track]
                predictions[track] = replace(predictions[track], events=predictions[track].events + recognizer.finish())
        tracks_with_events = [track for track, prediction in predictions.items() if prediction.events]
        return {track: predictions.get(track, self._empty_prediction) for track in (*poses, *tracks_with_events)}

    def finish(self) -> dict[Hashable, tuple[Segment, ...]]:
        """End the stream, and return the events that were still ongoing, by track id."""
        return {track: events for track, recognizer in self.tracks.items() if (events := recognizer.finish())}
