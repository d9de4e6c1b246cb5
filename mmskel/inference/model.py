"""Loading a trained or exported model, and predicting labels from keypoints."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from itertools import starmap, tee
from pathlib import Path
from typing import Any, Protocol

from numpy.typing import NDArray

from mmskel import limits
from mmskel.cleaning.pipeline import Cleaner
from mmskel.data.array_conversion import convert_to_numeric_array
from mmskel.data.clip import Clip, build_raw_array
from mmskel.data.intervals import ScoredInterval
from mmskel.data.timebase import Timebase
from mmskel.errors import InputError
from mmskel.inference.onnx_backend import ExportedModel
from mmskel.inference.windows import Segment
from mmskel.io.arrays.axes import array_clip
from mmskel.io.arrays.layout_mapping import apply_joint_order
from mmskel.io.options import ReadOptions, parse_read_options
from mmskel.layouts import Layout
from mmskel.tasks import Task
from mmskel.tasks.base import NO_LABEL
from mmskel.tasks.detection.detect import DetectionResult
from mmskel.tasks.uncertainty import BatchPrediction, Uncertainty
from mmskel.utils.logging import logger
from mmskel.utils.optional_dependencies import explain_missing_package
from mmskel.utils.text import error_context


@dataclass(frozen=True)
class Prediction:
    """The result for one clip.

    Args:
        label: The most probable class name, or None if the clip has no person.
        score: Its probability.
        scores: The probabilities in the order of the model's ``classes``; all zero if ``label`` is None.
        uncertain: Whether the label should not be relied on.
        reason: The cause, if ``uncertain`` is true.
    """

    label: str | None
    score: float
    scores: NDArray
    uncertain: bool = False
    reason: str | None = None


class Backend(Protocol):
    """Runs a model on raw clips: an exported file in onnxruntime, or checkpoints in PyTorch."""

    classes: list[str]
    cleaner: Cleaner
    layout: Layout
    task: Task

    def predict_batch(self, clips: Sequence[NDArray]) -> BatchPrediction:
        """Return the probabilities (N, task.output_size) and the uncertainty codes for raw arrays (M, T, V, C)."""


class Model:
    """What ``load_model`` returns. A clip is an array (T, V, C) or (M, T, V, C), or the path of a keypoint file."""

    def __init__(self, backend: Backend) -> None:
        self.backend, self.classes, self.layout, self.task = backend, backend.classes, backend.layout, backend.task
        self.read_options = ReadOptions(self.layout)

    def reading(
        self,
        axes: str | None = None,
        channels: str | None = None,
        pose_model: Path | None = None,
        columns: str | None = None,
        joint_order: str | Path | Layout | None = None,
    ) -> "Model":
        """Return a copy of this model that reads its input with these options.

        Args:
            axes: As ``--axes``: the axis order of arrays, such as ``TMVC``.
            channels: As ``--channels``: the values of a joint, such as ``xyc``.
            pose_model: As ``--pose-model``: the pose estimator's weights, for videos.
            columns: As ``--columns``: the roles of a table's columns, such as ``frame,person,keypoints``.
            joint_order: As ``--joint-order``: the input's joints, as a layout or a list of MediaPipe's parts.
        """
        model = copy(self)
        model.read_options = parse_read_options(self.layout, axes, channels, pose_model, columns, joint_order)
        return model

    def adapt_to(self, timebase: Timebase) -> "Model":
        """Return a copy of this model for frames of ``timebase`` that arrive without their rate and numbers."""
        model = copy(self)
        model.task = self.task.adapt_to(timebase)
        return model

    def apply_default_fps(self, recording: Clip, fps: float | None, name: str | None = None) -> Clip:
        """Return ``recording`` with the rate ``fps`` unless it has its own, and log its gaps and an assumed rate.

        Args:
            recording: The result of ``read_clip``.
            fps: As ``--fps``: frame numbers per second.
            name: The file's name in the messages, by default that of ``recording``.
        """
        timebase = recording.timebase.with_default_fps(fps)
        for message in timebase.format_warnings(name or recording.name):
            logger.warning(message)
        if not timebase.frame_rate and self.task.predicts_intervals(None):
            logger.info(self._describe_assumed_rate(timebase.frame_step))
        return replace(recording, timebase=timebase)

    def _describe_assumed_rate(self, frame_step: int) -> str:
        numbering = f" and with frame numbers in steps of {frame_step:,}" if frame_step > 1 else ""
        if not (assumed_fps := self.task.get_assumed_fps(frame_step)):
            return f"Files without timestamps{numbering} are assumed to come from a source of the training data's rate."
        return (
            f"Files without timestamps{numbering} are assumed to have {assumed_fps:.4g} frames per second. "
            "To override that, pass --fps: frame numbers per second."
        )

    def read_clip(self, source: Any, max_frames: int = limits.MAX_CLIP_FRAMES) -> Clip:
        """Convert an array or a file to a clip of at most ``max_frames``, validated against the model's layout."""
        if isinstance(source, Clip):
            return source
        if isinstance(source, str | Path):
            # The file readers are slow to import, and a caller that passes arrays never needs them.
            from mmskel.io.files import read_clip
            from mmskel.io.video.estimator import validate_training_estimator
            from mmskel.io.video.frames import is_video

            if is_video(Path(source)) and Path(source).is_file():
                with error_context(source):
                    validate_training_estimator(self.read_options)
            return read_clip(source, self.read_options, max_frames)
        with error_context("clip"):
            options = replace(self.read_options, max_frames=max_frames)
            clip = array_clip(convert_to_numeric_array(source), options.with_file_layout())
        return replace(apply_joint_order(clip, options), name="clip")

    def predict(self, clip: Any) -> Prediction:
        """Predict the label of one clip."""
        return next(self.predict_many([clip]))

    def predict_many(self, clips: Iterable[Any]) -> Iterator[Prediction]:
        """Predict the label of each of any number of clips, one batch at a time."""
        return self.classify_clips(map(self._read_single_label_clip, clips))

    def predict_each(self, clip: Any) -> list[Prediction]:
        """Predict a separate label for each tracked person of a clip."""
        return list(self.predict_many(self.read_clip(clip).split_by_track()))

    def clean_batch(self, clips: Iterable[Any]) -> NDArray:
        """Return ``clips`` as an exported file's input ``mended_clips``: cleaned, zero-padded (N, M, T, V, C)."""
        raw_arrays = [build_raw_array(clip.keypoint, clip.score) for clip in map(self.read_clip, clips)]
        if not raw_arrays:  # the graph would take an empty batch as absent, and score ``keypoints`` instead
            raise InputError("clean_batch needs at least one clip, got none.")
        return self.backend.cleaner.clean_batch(raw_arrays, len(self.layout.joints))

    def classify_clips(self, clips: Iterable[Clip]) -> Iterator[Prediction]:
        """Like ``predict_many``, for clips that are already read, and without validating their length."""
        return starmap(self._create_prediction, self.task.predict_clips(self.backend.predict_batch, clips))

    def scan(self, recording: Any) -> DetectionResult:
        """Return the scores over time and the events, by class index and frame index. It needs a detection model."""
        return self.task.detect_events(
            self.backend.predict_batch, self.read_clip(recording, limits.MAX_RECORDING_FRAMES)
        )

    def events(self, recording: Any) -> list[Segment]:
        """Detect the actions in a long recording, in order and without the background. It needs a detection model."""
        clip = self.read_clip(recording, limits.MAX_RECORDING_FRAMES)
        return list(self._create_segments(self.scan(clip).events, clip))

    def segments(self, recording: Any, window: int | None = None, stride: int | None = None) -> Iterator[Segment]:
        """Split a long recording into labeled segments that cover it, with a sliding window.

        A model trained on recordings takes no window, and returns its ``events``.

        Args:
            recording: An array or a path, like a clip.
            window: The window's length in frames: about that of one action.
            stride: The frames between two windows; by default an eighth of ``window``.
        """
        window, stride = self.task.resolve_window(window, stride)
        clip = self.read_clip(recording, limits.MAX_RECORDING_FRAMES)
        return self._create_segments(
            self.task.predict_intervals(self.backend.predict_batch, clip, window, stride), clip
        )

    def create_segment(self, interval: ScoredInterval, uncertainty: Uncertainty = Uncertainty.NONE) -> Segment:
        """Convert a predicted ``interval`` and its ``uncertainty`` to a segment, which keeps the frame indices."""
        label = self.get_class_name(interval.label)
        segment = Segment(interval.start, interval.end, label, interval.score, **uncertainty.fields)
        return replace(segment, actor=interval.actor, recipient=interval.recipient)

    def get_class_name(self, label: int) -> str | None:
        """Return the name of a class index, or None for ``NO_LABEL``."""
        return None if label == NO_LABEL else self.classes[label]

    def _read_single_label_clip(self, source: Any) -> Clip:
        clip = self.read_clip(source)
        self.task.validate_clip_length(clip)
        return clip

    def _create_prediction(self, scores: NDArray, uncertainty: Uncertainty) -> Prediction:
        label = int(scores.argmax())
        name = self.classes[label] if scores[label] > 0 else None
        return Prediction(name, float(scores[label]), scores, **uncertainty.fields)

    def _create_segments(self, intervals: Iterable[ScoredInterval], recording: Clip) -> Iterator[Segment]:
        intervals, batched_intervals = tee(intervals)
        codes = self.task.estimate_uncertainty([self.backend.predict_batch], recording, batched_intervals)
        for interval, code in zip(intervals, codes, strict=True):
            yield self.create_segment(interval, code).apply_timebase(recording.timebase)


def load_model(model: str | Path, device: Any = None) -> Model:
    """Load a model for inference.

    Args:
        model: A checkpoint, a work directory (whose runs are fused) or an exported ``.onnx`` file.
        device: As ``--device``. An exported file runs on the CPU.
    """
    path = Path(model)
    if not path.exists():
        raise InputError(f"There is no model {path}. Pass a checkpoint, a work directory or an exported .onnx file.")
    if path.suffix.lower() == ".onnx" and path.is_file():
        with error_context(path):
            if str(device).lower() not in ("none", "auto", "cpu"):
                raise InputError(
                    f"an exported file runs on the CPU. For device {device}, pass the checkpoint or work directory."
                )
            exported = ExportedModel(path.read_bytes())
        logger.info("Running on cpu.")
        return Model(exported)
    with explain_missing_package(f"The checkpoint or work directory {path}"):
        from mmskel_ext.evaluation.checkpoint_backend import load_fused_model
    return Model(load_fused_model(path, device))
