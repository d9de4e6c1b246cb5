"""Uncertainty codes: why a prediction should not be relied on. A model's graph outputs the integer codes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import IntEnum
from itertools import batched
from typing import Any, NamedTuple

from numpy.typing import NDArray

from mmskel.data.clip import Clip, build_raw_array

BATCH_SIZE = 64

_CENTER_CROP_LENGTHS = 256, 64, 16, 4, 1
# The fraction of the range from chance level to 1 that the top score must reach. With 0.5, over 5% of the correct
# predictions on some dev splits are flagged.
_MIN_MARGIN = 0.45


class Uncertainty(IntEnum):
    """An uncertainty code. Exported files contain these values, so they must never change."""

    NONE = 0
    LOW_SCORE = 1
    OUT_OF_DISTRIBUTION = 2
    ROTATED_AXES = 3
    FEW_JOINTS = 4
    NO_PERSON = 5

    @property
    def fields(self) -> dict[str, Any]:
        """The ``uncertain`` and ``reason`` fields of a ``Prediction`` or a ``Segment``."""
        return {"uncertain": bool(self), "reason": REASONS[self]}

    @property
    def input_code(self) -> "Uncertainty":
        """This code if it comes from out-of-distribution detection on the keypoints, and otherwise ``NONE``."""
        return Uncertainty.NONE if self in (Uncertainty.LOW_SCORE, Uncertainty.NO_PERSON) else self


# Indexed by code. Exported files and prediction files store these strings.
REASONS = (
    None,
    "no class fits well",
    "the poses are unlike those of training",
    "the axes seem turned: up is not where it was in training",
    "too few joints are seen",
    "nobody is in the clip",
)


class BatchPrediction(NamedTuple):
    """A model's output for a batch.

    Attributes:
        scores: Probabilities (N, outputs), all zero for an empty clip.
        uncertainty_codes: Uncertainty codes (N,).
    """

    scores: NDArray
    uncertainty_codes: NDArray


BatchPredictor = Callable[[Sequence[NDArray]], BatchPrediction]  # takes raw arrays (M, T, V, C)


def predict_in_batches(predict_batch: BatchPredictor, clips: Iterable[Clip]) -> Iterator[tuple[NDArray, Uncertainty]]:
    """Yield the scores and the uncertainty code of each clip, consuming ``clips`` one batch at a time."""
    for batch in batched((build_raw_array(clip.keypoint, clip.score) for clip in clips), BATCH_SIZE):
        scores, codes = predict_batch(batch)
        yield from zip(scores, map(Uncertainty, codes.tolist()), strict=True)


def crop_interval_center(recording: Clip, start: int, end: int) -> Clip:
    """Return the center frames of an interval, on which out-of-distribution detection runs.

    The crop shrinks until each track in it has its own row.

    Args:
        recording: The recording that contains the interval.
        start: The interval's first frame index.
        end: The index after its last frame.
    """
    for length in _CENTER_CROP_LENGTHS:
        crop_start = start + max(0, end - start - length) // 2
        crop = recording.slice_frames(slice(crop_start, min(crop_start + length, end)))
        if crop.track_indices is None:
            break
    return crop


def compute_uncertainty(input_code: Any, top_score: Any, label_count: int) -> Any:
    """Combine input and score uncertainty elementwise, for scalars, arrays or tensors.

    Args:
        input_code: The code from out-of-distribution detection. It takes precedence over a low score.
        top_score: The predicted label's probability; 0 for an empty clip.
        label_count: The number of labels in the softmax, which sets the chance level.

    Returns:
        The uncertainty codes.
    """
    is_low = (input_code == 0) & (top_score < 1 / label_count + _MIN_MARGIN * (1 - 1 / label_count))
    nonempty_code = input_code + is_low * int(Uncertainty.LOW_SCORE)
    return (top_score > 0) * nonempty_code + (top_score <= 0) * int(Uncertainty.NO_PERSON)
