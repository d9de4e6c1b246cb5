"""Detection metrics: how well predicted events match the ground-truth actions of recordings.

The detection rate and the false positives are those of the SHREC'21 track on gestures in the wild (Caputo et al.,
2021), and segmental F1 is that of Lea et al. (2017). Counts are summed over the recordings before any ratio is taken.
"""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import mean, median
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmskel.data.clip import Clip
from mmskel.data.intervals import Interval, ScoredInterval, build_frame_mask
from mmskel.tasks.detection.channels import Channel, GroundTruth
from mmskel.tasks.uncertainty import Uncertainty
from mmskel_ext.tasks.metrics.accuracy import compute_calibration_error

_IOU_THRESHOLDS = {"f1_10": 0.1, "f1_25": 0.25, "f1_50": 0.5}


@dataclass
class RecordingResult:
    """A model's predictions on one labeled recording.

    Attributes:
        recording: The recording, with its ground truth.
        scores: Probabilities (time bins, classes + 1), with the background class last.
        edges: The frame indices (time bins + 1,) of the bin boundaries.
        events: The events that offline decoding of the entire recording gives.
        live_events: The events that live decoding gives.
        emitted_at: For each live event, the number of frames that had been received when it was emitted.
        uncertainty_codes: The code of each of the ``events``.
        truth: The labels in the form that the model predicts; by default exclusive. All events lie in scored frames.
    """

    recording: Clip
    scores: NDArray
    edges: NDArray
    events: list[ScoredInterval]
    live_events: list[ScoredInterval]
    emitted_at: list[int]
    uncertainty_codes: dict[ScoredInterval, Uncertainty] = field(default_factory=dict)
    truth: GroundTruth | None = None

    @cached_property
    def ground_truth(self) -> list[Interval]:
        """The ground-truth actions, in order of their start."""
        return self.truth.list_actions() if self.truth else self.recording.exclusive_intervals


def match_detections(events: Sequence[ScoredInterval], truth: Sequence[Interval]) -> dict[int, Interval]:
    """Map the index of each of ``events`` to the action in ``truth`` that it detects, if any.

    An event detects an action if it has the same label and persons, and covers more than half of it. Among several
    such actions it detects the one with the largest intersection.
    """
    matches = {}
    for index, (_, intersections) in enumerate(_find_intersections(events, truth)):
        if covered := [(size, action) for size, action in intersections if 2 * size > action.frame_count]:
            matches[index] = max(covered)[1]
    return matches


def count_matches(events: Sequence[ScoredInterval], truth: Sequence[Interval]) -> Counter[tuple[str, int]]:
    """Count, for each kind of quantity and each class, what F1 scores need: intervals, frames and matches by IoU."""
    counts: Counter[tuple[str, int]] = Counter()
    for kind, intervals in (("true", truth), ("predicted", events)):
        for interval in intervals:
            counts[kind, interval.label] += 1
            counts[f"{kind}_frames", interval.label] += interval.end - interval.start
    best_ious: dict[Interval, float] = {}  # for each action that is some event's best match
    for event, intersections in _find_intersections(events, truth):
        counts["shared_frames", event.label] += sum(size for size, _ in intersections)
        ious = {action: size / (action.frame_count + event.end - event.start - size) for size, action in intersections}
        if ious:
            best = max(ious, key=ious.__getitem__)
            best_ious[best] = max(ious[best], best_ious.get(best, 0))
    for name, min_iou in _IOU_THRESHOLDS.items():
        counts.update((name, action.label) for action, iou in best_ious.items() if iou >= min_iou)
    return counts


def sum_counts(counts: Counter[tuple[str, int]], labels: Sequence[int]) -> Counter[str]:
    """Sum each kind of quantity in ``counts`` over the classes ``labels``."""
    return Counter({kind: sum(counts[kind, label] for label in labels) for kind in {kind for kind, _ in counts}})


def compute_frame_f1(counts: Counter[tuple[str, int]], labels: Sequence[int]) -> float | None:
    """Return the mean F1 over frames of those classes among ``labels`` that have an action or an event."""
    totals = ((label, counts["true_frames", label] + counts["predicted_frames", label]) for label in labels)
    scores = [2 * counts["shared_frames", label] / total for label, total in totals if total]
    return mean(scores) if scores else None


def compute_event_metrics(results: Sequence[RecordingResult], classes: Sequence[str]) -> dict[str, Any]:
    """Compute all metrics of ``results``, and under ``by_class`` those of each of ``classes``. None is undefined."""
    counts: Counter[tuple[str, int]] = Counter()
    delays: dict[int, list[int]] = defaultdict(list)
    outcomes: dict[int, list[tuple[float, bool]]] = defaultdict(list)  # each event's score, and whether it detects
    correct_frame_count = scored_frame_count = exact_recording_count = 0
    for result in results:
        truth, events = result.ground_truth, result.events
        matches, live_matches = match_detections(events, truth), match_detections(result.live_events, truth)
        recording_counts = count_matches(events, truth)
        errors = _count_recording_errors(recording_counts, len(classes))
        counts.update(recording_counts + errors)
        counts.update(("detected", action.label) for action in matches.values())
        counts.update(("live", event.label) for event in result.live_events)
        counts.update(("live_detected", action.label) for action in live_matches.values())
        for index, action in live_matches.items():
            delays[action.label].append(result.emitted_at[index] - action.end)
        for index, event in enumerate(events):
            outcomes[event.label].append((event.score, index in matches))
        scored_mask = result.truth.scored_mask if result.truth else np.ones(result.edges[-1], bool)
        scored_frame_count += int(scored_mask.sum())
        correct_frame_count += int((scored_mask & ~_find_wrong_frames(events, truth, len(scored_mask))).sum())
        exact_recording_count += not any(kind == "count_error" for kind, _ in errors)

    def summarize_classes(labels: Sequence[int]) -> dict[str, Any]:
        total = sum_counts(counts, labels)
        selected_delays = [delay for label in labels for delay in delays[label]]
        selected_outcomes = np.array([outcome for label in labels for outcome in outcomes[label]])
        return {
            "actions": total["true"],
            "events": total["predicted"],
            "detection_rate": _compute_ratio(total["detected"], total["true"]),
            "false_events": _compute_ratio(total["predicted"] - total["detected"], total["true"]),
            **{name: _compute_ratio(2 * total[name], total["predicted"] + total["true"]) for name in _IOU_THRESHOLDS},
            "frame_accuracy": _compute_ratio(total["shared_frames"], total["true_frames"]),
            "frame_f1": compute_frame_f1(counts, labels),
            "count_error": _compute_ratio(total["count_error"], total["true"]),
            "duration_error": _compute_ratio(total["duration_error"], total["true_frames"]),
            "exact_counts": _compute_ratio(total["exact_count"], total["has_count"]),
            "calibration_error": compute_calibration_error(*selected_outcomes.T) if len(selected_outcomes) else None,
            "live_detection_rate": _compute_ratio(total["live_detected"], total["true"]),
            "live_false_events": _compute_ratio(total["live"] - total["live_detected"], total["true"]),
            "live_delay": float(median(selected_delays)) if selected_delays else None,
        }

    return {
        **summarize_classes(range(len(classes))),
        "frame_accuracy": _compute_ratio(correct_frame_count, scored_frame_count),
        "exact_counts": _compute_ratio(exact_recording_count, len(results)),
        "by_class": {name: summarize_classes([label]) for label, name in enumerate(classes)},
    }


def _count_recording_errors(counts: Counter[tuple[str, int]], class_count: int) -> Counter[tuple[str, int]]:
    """Return the absolute errors in each class's count and total duration, from one recording's ``count_matches``."""
    errors: Counter[tuple[str, int]] = Counter()
    for label in range(class_count):
        if counts["true", label] or counts["predicted", label]:
            errors["count_error", label] = abs(counts["predicted", label] - counts["true", label])
            errors["duration_error", label] = abs(counts["predicted_frames", label] - counts["true_frames", label])
            errors["exact_count", label], errors["has_count", label] = int(not errors["count_error", label]), 1
    return +errors


def _group_by_channel[Row: (Interval, ScoredInterval)](intervals: Sequence[Row]) -> dict[Channel, list[Row]]:
    groups = defaultdict(list)
    for interval in intervals:
        groups[Channel(interval.label, interval.actor, interval.recipient)].append(interval)
    return groups


def _find_wrong_frames(events: Sequence[ScoredInterval], truth: Sequence[Interval], frame_count: int) -> NDArray:
    """Return the mask (T,) of the frames whose predicted labels and persons are not exactly the true ones."""
    predicted, expected = _group_by_channel(events), _group_by_channel(truth)
    is_wrong = np.zeros(frame_count, bool)
    for channel in predicted.keys() | expected.keys():
        predicted_mask = build_frame_mask(predicted[channel], frame_count)  # type: ignore[arg-type]
        is_wrong |= predicted_mask != build_frame_mask(expected[channel], frame_count)
    return is_wrong


def _find_intersections(
    events: Sequence[ScoredInterval], truth: Sequence[Interval]
) -> Iterator[tuple[ScoredInterval, list[tuple[int, Interval]]]]:
    """Yield each event with the actions of its label and persons that it overlaps, each after the shared frames."""
    by_channel = _group_by_channel(truth)
    for event in events:
        actions = by_channel[Channel(event.label, event.actor, event.recipient)]
        first = bisect_right(actions, event.start, key=lambda action: action.end)
        overlapped = actions[first : bisect_left(actions, event.end, key=lambda action: action.start)]
        yield event, [(min(action.end, event.end) - max(action.start, event.start), action) for action in overlapped]


def _compute_ratio(numerator: int, denominator: int) -> float | None:
    return float(numerator / denominator) if denominator else None
