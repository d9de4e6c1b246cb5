"""The window size and the decoding thresholds of a detection model."""

from typing import Annotated, Any, Literal

import msgspec

from mmskel.data.metadata.base import serialize_struct
from mmskel.data.timebase import Timebase
from mmskel.errors import InputError
from mmskel.limits import MAX_CLASSES, MAX_CLIP_FRAMES, MAX_RECORDING_FRAMES, validate_integer_range
from mmskel.utils.validation import between

BINS_PER_WINDOW = 16  # time bins per window
DEFAULT_BACKGROUND_WEIGHT = 0.5

_MAX_BIN_LENGTH = MAX_CLIP_FRAMES // BINS_PER_WINDOW // 2
_MAX_STEP_RATIO = 10  # frame numbers whose step differs more from that of training are probably timestamps

_FramesByClass = tuple[Annotated[float, between(0, MAX_RECORDING_FRAMES)], ...]
_Weight = Annotated[float, between(0.01, 100)]
_Coefficient = Annotated[float, between(-100, 100)]

Role = Literal["scene", "actor", "pair"]  # what a class's events name: no person, an actor, or also a recipient


class ScoreCalibration(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A logistic regression that gives the probability that an event detects an action.

    Args:
        score_slope: The coefficient of the logit of the event's mean class probability.
        duration_slope: The coefficient of the logarithm of its duration, relative to the class's long duration.
        intercepts: The intercept of each class.
    """

    score_slope: _Coefficient
    duration_slope: _Coefficient
    intercepts: tuple[_Coefficient, ...]


class EventSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Durations are in frames. A frame's evidence for a class is its probability minus that of the background.

    Args:
        bin_length: The length of a time bin, which is also the stride of live windows.
        min_evidence: For each class, the total evidence that an event must exceed.
        transition_penalties: For each class, the cost of starting an event: the negative evidence that splits one.
        long_durations: For each class, the 90th percentile of its durations. A live event this long ends sooner.
        fps: The frame rate of the training recordings, if they had one.
        background_weight: The factor on the background's probability. A lower one gives more and longer events.
        frame_step: The difference between consecutive frame numbers in the training recordings.
        overlapping: Whether each class has its own sigmoid and is decoded separately, so that events may overlap.
        roles: For each class, the persons that its events name. None if no class names any. It needs ``overlapping``.
        background_factors: For each class, a further factor on ``background_weight``. It needs ``overlapping``.
        calibration: The map to calibrated event scores. Without it, a score is the class's mean probability.
        max_repeat_gaps: For each class, the longest gap between two repetitions that is divided between them. Training
            inserts such gaps to keep repetitions apart. None if no class is repeated back to back.
    """

    bin_length: Annotated[int, between(1, _MAX_BIN_LENGTH)] = msgspec.field(name="cell")
    min_evidence: _FramesByClass = msgspec.field(name="evidence")
    transition_penalties: _FramesByClass = msgspec.field(name="pause")
    long_durations: _FramesByClass = msgspec.field(name="length")
    fps: Annotated[float, between(1e-6, 1e6)] | None = None
    background_weight: _Weight = msgspec.field(default=DEFAULT_BACKGROUND_WEIGHT, name="idle_weight")
    frame_step: Annotated[int, msgspec.Meta(ge=1)] = 1
    overlapping: bool = False
    roles: tuple[Role, ...] | None = None
    background_factors: tuple[_Weight, ...] | None = msgspec.field(default=None, name="idle_factors")
    calibration: ScoreCalibration | None = None
    max_repeat_gaps: _FramesByClass | None = msgspec.field(default=None, name="repeat_gap")

    def to_dict(self) -> dict[str, Any]:
        """Serialize to the stored JSON object."""
        return serialize_struct(self, "overlapping")

    @property
    def class_count(self) -> int:
        """The number of classes, without the background."""
        return len(self.min_evidence)

    @property
    def window(self) -> int:
        """The length of the network's input in frames."""
        return BINS_PER_WINDOW * self.bin_length

    @classmethod
    def parse_options(cls, options: Any, class_count: int) -> "EventSettings":
        """Validate ``options``, a dict or an instance, for a model with ``class_count`` classes."""
        try:
            settings = msgspec.convert(msgspec.to_builtins(options), cls)
        except msgspec.ValidationError as error:
            raise InputError(f"The model's event settings are invalid: {error}.") from None
        by_class = settings.min_evidence, settings.transition_penalties, settings.long_durations
        if any(len(values) != class_count for values in by_class):
            raise InputError(
                f"The model's event settings need an evidence, a pause and a length for each of {class_count} classes."
            )
        intercepts = settings.calibration.intercepts if settings.calibration else None
        optional = settings.roles, settings.background_factors, settings.max_repeat_gaps, intercepts
        if any(values is not None and len(values) != class_count for values in optional):
            raise InputError(f"The model's roles, idle_factors, repeat_gap and intercepts need {class_count} values.")
        if (settings.roles or settings.background_factors) and not settings.overlapping:
            raise InputError("The event settings roles and idle_factors need overlapping=True. Set them to None.")
        validate_integer_range(
            "The number of classes in recordings", class_count, 1, MAX_CLASSES // BINS_PER_WINDOW - 1
        )
        return settings

    def select_class(self, label: int | None) -> "EventSettings":
        """Return the thresholds of the class ``label`` as those of a model with one class. None selects all."""
        if label is None:
            return self
        by_class = self.min_evidence, self.transition_penalties, self.long_durations
        min_evidence, penalties, durations = (values[label : label + 1] for values in by_class)
        weight = self.background_weight * (self.background_factors[label] if self.background_factors else 1)
        gaps = self.max_repeat_gaps and self.max_repeat_gaps[label : label + 1]
        return EventSettings(
            self.bin_length, min_evidence, penalties, durations, background_weight=weight, max_repeat_gaps=gaps
        )

    def get_rate_ratio(self, fps: float | None, frame_step: int = 1) -> float:
        """Return the number of frames, at rate ``fps`` and numbered in ``frame_step``, per training frame."""
        return compute_rate_ratio(fps, frame_step, self.fps, self.frame_step)

    def adapt_to(self, timebase: Timebase) -> "EventSettings":
        """Return the same durations in the frames of ``timebase``."""
        return self.convert_to_rate(timebase.frame_rate, timebase.frame_step)

    def convert_to_rate(self, fps: float | None, frame_step: int = 1) -> "EventSettings":
        """Return the same durations in frames that have the rate ``fps`` and are numbered in ``frame_step``."""
        ratio = self.get_rate_ratio(fps, frame_step)
        min_evidence, penalties, durations = (
            tuple(ratio * frames for frames in by_class)
            for by_class in (self.min_evidence, self.transition_penalties, self.long_durations)
        )
        return msgspec.structs.replace(
            self,
            bin_length=round_bin_length(ratio * self.bin_length),
            min_evidence=min_evidence,
            transition_penalties=penalties,
            long_durations=durations,
            max_repeat_gaps=self.max_repeat_gaps and tuple(ratio * frames for frames in self.max_repeat_gaps),
            fps=fps or self.fps,
            frame_step=frame_step,
        )


def compute_rate_ratio(fps: float | None, frame_step: int, reference_fps: float | None, reference_step: int) -> float:
    """Return the frame rate of a recording divided by a reference rate.

    Unless both rates are known, frames numbered 0, 3, 6... are assumed to be every third frame of the reference's
    source. A step of 1 carries no information, since any frames may be numbered 0, 1, 2...

    Args:
        fps: The recording's frame rate, if known.
        frame_step: The difference between its consecutive frame numbers.
        reference_fps: The reference's frame rate, if known.
        reference_step: The difference between its consecutive frame numbers.
    """
    if fps and reference_fps:
        return fps / reference_fps
    ratio = reference_step / frame_step
    return ratio if frame_step > 1 and 1 / _MAX_STEP_RATIO <= ratio <= _MAX_STEP_RATIO else 1.0


def round_bin_length(frame_count: float) -> int:
    """Round ``frame_count`` to the nearest valid length of a time bin."""
    return min(max(round(frame_count), 1), _MAX_BIN_LENGTH)
