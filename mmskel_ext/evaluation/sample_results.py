"""Per-sample results: the prediction for each clip or action, the confusion matrix, and error rankings."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmskel.data.clip import Clip
from mmskel.data.intervals import Interval, ScoredInterval
from mmskel_ext.tasks.metrics.events import RecordingResult, match_detections

NO_CLASS = -1  # the class index of the background in a recording, and of the prediction for an empty clip


class SampleResult(NamedTuple):
    """The result for one clip or, in a recording, for a ground-truth ``action``, a predicted ``event`` or a pair.

    ``score`` is the probability of the ``predicted`` class, and ``label_score`` that of the ground-truth ``label``.
    """

    clip: Clip
    label: int
    predicted: int
    score: float
    label_score: float
    action: Interval | None = None
    event: ScoredInterval | None = None

    @property
    def is_correct(self) -> bool:
        """Whether the prediction equals the label."""
        return self.label == self.predicted

    @property
    def frame_slice(self) -> slice:
        """The sample's frames in ``clip``: those of the action, else those of the event, else all."""
        interval = self.action or self.event
        return slice(interval.start, interval.end) if interval else slice(0, self.clip.keypoint.shape[1])


def build_clip_results(clips: Sequence[Clip], scores: NDArray) -> list[SampleResult]:
    """Return the result of each of ``clips``, from the probabilities ``scores`` (N, classes)."""
    labels = [clip.label for clip in clips]
    columns = scores.argmax(1), scores.max(1), scores[np.arange(len(clips)), labels]
    return [
        SampleResult(clip, clip.label, NO_CLASS, 0.0, 0.0)
        if clip.is_empty or not prediction[1]  # a model's cleaning may leave no person, and then all scores are zero
        else SampleResult(clip, clip.label, *prediction)
        for clip, *prediction in zip(clips, *(column.tolist() for column in columns), strict=True)
    ]


def build_event_results(result: RecordingResult) -> list[SampleResult]:
    """Return each action and each event of ``result`` once, in temporal order. The correct ones are the detections.

    An undetected action is paired with an unmatched event of another class that covers more than half of it.
    """
    events = result.events
    event_indices = {action: index for index, action in match_detections(events, result.ground_truth).items()}
    unmatched = set(range(len(events))) - set(event_indices.values())
    for action in result.ground_truth:
        index = bisect_right(events, (action.start + action.end) / 2, key=lambda event: event.start) - 1
        if action not in event_indices and index in unmatched and events[index].label != action.label:
            intersection = min(action.end, events[index].end) - max(action.start, events[index].start)
            if 2 * intersection > action.frame_count:
                event_indices[action] = index
                unmatched.remove(index)

    def build_sample(action: Interval | None, event: ScoredInterval | None) -> SampleResult:
        label, predicted = (NO_CLASS if interval is None else interval.label for interval in (action, event))
        sample = SampleResult(result.recording, label, predicted, 0.0, 0.0, action, event)
        first_bin = result.edges.searchsorted(sample.frame_slice.start, "right") - 1
        scores = result.scores[first_bin : result.edges.searchsorted(sample.frame_slice.stop)].mean(
            0
        )  # background is last
        return sample._replace(score=float(scores[predicted]), label_score=float(scores[label]))

    matched_events = {action: events[index] for action, index in event_indices.items()}
    samples = [build_sample(action, matched_events.get(action)) for action in result.ground_truth]
    samples += [build_sample(None, events[index]) for index in sorted(unmatched)]
    return sorted(samples, key=_get_start_frame)


def _get_start_frame(sample: SampleResult) -> int:
    return sample.frame_slice.start


def rank_misclassifications(samples: Sequence[SampleResult]) -> list[SampleResult]:
    """Return the misclassified ``samples``, in descending order of their score."""
    return sorted((sample for sample in samples if not sample.is_correct), key=lambda sample: -sample.score)


def rank_label_errors(samples: Sequence[SampleResult]) -> list[int]:
    """Rank likely label errors: return the indices of the non-empty ``samples``, by ascending ``label_score``.

    The ranking is valid only for scores of models that were not trained on these clips, as in cross-validation.
    """
    indices = [index for index, sample in enumerate(samples) if sample.score > 0]
    return sorted(indices, key=lambda index: samples[index].label_score)


class ClassCounts(NamedTuple):
    """The counts of the class ``label``.

    Attributes:
        labelled: The samples with this ground truth.
        predicted: The samples with this prediction.
        correct: The samples with both.
        most_confused_label: The class that its samples are most often misclassified as.
    """

    label: int
    support: int
    predicted: int
    correct: int
    most_confused_label: int | None

    @property
    def recall(self) -> float | None:
        """The fraction of its samples that are predicted correctly."""
        return self.correct / self.support if self.support else None

    @property
    def precision(self) -> float | None:
        """The fraction of its predictions that are correct."""
        return self.correct / self.predicted if self.predicted else None


class ConfusionMatrix:
    """The sparse confusion matrix of ``samples``.

    Attributes:
        pair_counts: The count of each (label, predicted).
        labelled: The count of each label.
        classes: The counts of each class that occurs, by ascending recall. Those without ground truth come last.
    """

    def __init__(self, samples: Sequence[SampleResult]) -> None:
        self.pair_counts = Counter((sample.label, sample.predicted) for sample in samples)
        self.label_counts = Counter(sample.label for sample in samples)
        predicted = Counter(sample.predicted for sample in samples)
        ascending_pairs = sorted(self.pair_counts, key=lambda pair: (self.pair_counts[pair], -pair[1]))
        confused = {label: other for label, other in ascending_pairs if other not in (label, NO_CLASS)}
        classes = [
            ClassCounts(
                label, self.label_counts[label], predicted[label], self.pair_counts[label, label], confused.get(label)
            )
            for label in sorted((self.label_counts.keys() | predicted.keys()) - {NO_CLASS})
        ]
        self.classes = sorted(classes, key=lambda counts: (counts.recall is None, counts.recall))

    def get_lowest_recall_labels(self, max_count: int) -> list[int]:
        """Return the labels of the ``max_count`` classes with the lowest recall, in ascending order of label."""
        return sorted(counts.label for counts in self.classes[:max_count])
