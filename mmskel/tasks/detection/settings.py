"""Deriving a detection model's ``EventSettings`` from its training recordings, and merging those of an ensemble."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from statistics import median_high

import msgspec
import numpy as np

from mmskel.data.clip import Clip
from mmskel.data.intervals import build_frame_mask
from mmskel.data.metadata.events import (
    BINS_PER_WINDOW,
    DEFAULT_BACKGROUND_WEIGHT,
    EventSettings,
    Role,
    ScoreCalibration,
    round_bin_length,
)
from mmskel.errors import InputError
from mmskel.tasks.detection.channels import derive_ground_truth

REPEAT_GAP_BINS = 2  # the background bins that training inserts between two adjacent actions of one class

# Labels overlap if some class shares this fraction of its frames with others. Less is taken for imprecise boundaries.
_MIN_SHARED_FRACTION = 0.1
_WINDOW_TO_DURATION_RATIO = 1.75  # relative to the geometric mean, over all actions, of their class's median duration
_MIN_BINS_PER_ACTION = 3
_EVIDENCE_FRACTION, _PENALTY_FRACTION = 0.15, 0.2  # of a class's median duration
# With this many adjacent repeats of one class the background keeps its full weight, or the repeats would merge.
_MIN_REPEAT_COUNT = 3


def merge_event_settings(members: Sequence[EventSettings]) -> EventSettings:
    """Average the thresholds of an ensemble's ``members``, such as several folds, which must share a window."""
    first = members[0]
    converted = [member.convert_to_rate(first.fps) for member in members]
    if len({settings.bin_length for settings in (*members, *converted)}) > 1:
        raise InputError(
            "These models of recordings have windows of different lengths, so they cannot be fused. "
            f"Select one, or train all with --cfg-options model.events.cell={first.bin_length}."
        )
    if len({(member.overlapping, member.roles) for member in members}) > 1:
        raise InputError(
            "These models of recordings differ in whether their labels overlap or name actors, so they cannot be "
            "fused. Select one."
        )
    if len(set(members)) == 1:
        return first
    means = np.mean(
        [(member.min_evidence, member.transition_penalties, member.long_durations) for member in members], 0
    )
    min_evidence, penalties, durations = map(tuple, means.tolist())
    background_weight = float(np.mean([member.background_weight for member in members]))
    repeat_gaps = np.max([member.max_repeat_gaps or np.zeros(first.class_count) for member in members], 0)
    factors = np.mean([member.background_factors or np.ones(first.class_count) for member in members], 0)
    return msgspec.structs.replace(
        first,
        min_evidence=min_evidence,
        transition_penalties=penalties,
        long_durations=durations,
        background_weight=background_weight,
        background_factors=tuple(factors.tolist()) if first.overlapping else None,
        max_repeat_gaps=tuple(repeat_gaps.tolist()) if repeat_gaps.any() else None,
        calibration=_average_calibrations([member.calibration for member in members if member.calibration]),
    )


def _average_calibrations(calibrations: Sequence[ScoreCalibration]) -> ScoreCalibration | None:
    if not calibrations:
        return None
    rows = [(row.score_slope, row.duration_slope, *row.intercepts) for row in calibrations]
    score_slope, duration_slope, *intercepts = np.mean(rows, 0).tolist()
    return ScoreCalibration(score_slope, duration_slope, tuple(intercepts))


def derive_roles(recordings: Sequence[Clip], class_count: int) -> tuple[Role, ...] | None:
    """Return the persons that most labels of each class name, or None if no class names one of several persons."""
    counts: list[Counter[Role]] = [Counter() for _ in range(class_count)]
    for recording in recordings:
        for action in recording.intervals or () if len(recording.keypoint) > 1 else ():
            role: Role = "scene" if action.actor is None else "actor" if action.recipient is None else "pair"
            counts[action.label][role] += 1
    roles = tuple(counter.most_common(1)[0][0] if counter else "scene" for counter in counts)
    return roles if set(roles) != {"scene"} else None


def has_overlapping_labels(recordings: Sequence[Clip], class_count: int) -> bool:
    """Return whether some class shares a substantial fraction of its frames with other classes."""
    shared_counts, frame_counts = np.zeros((2, class_count), int)
    for recording in recordings:
        actions = recording.intervals or []
        end = max((action.end for action in actions), default=0)
        masks = {
            label: build_frame_mask((action for action in actions if action.label == label), end)
            for label in set(recording.labels)
        }
        is_shared = sum(masks.values(), np.zeros(end, int)) > 1
        for label, mask in masks.items():
            shared_counts[label] += is_shared[mask].sum()
            frame_counts[label] += mask.sum()
    return bool((shared_counts > _MIN_SHARED_FRACTION * frame_counts).any())


def derive_event_settings(
    recordings: Sequence[Clip], class_count: int, overlapping: bool = False, roles: tuple[Role, ...] | None = None
) -> EventSettings:
    """Derive the window from the typical action duration, and each class's initial thresholds from its durations.

    Args:
        recordings: The labeled training recordings.
        class_count: The number of classes, without the background.
        overlapping: Whether each class gets its own output.
        roles: The result of ``derive_roles``.
    """
    rates = [rate for recording in recordings if (rate := recording.timebase.frame_rate)]
    fps = median_high(rates) if rates else None
    frame_step = int(median_high([recording.timebase.frame_step for recording in recordings] or [1]))
    unset = (0.0,) * class_count
    initial = EventSettings(1, unset, unset, unset, fps, frame_step=frame_step, overlapping=overlapping, roles=roles)
    durations, repeat_gaps = _collect_durations_and_gaps(recordings, initial)
    medians = {label: float(np.median(values)) for label, values in enumerate(durations) if values}
    if not medians:
        raise InputError("The training recordings hold no labelled action. Prepare them with --labels.")
    mean_duration = float(
        np.exp(np.average(np.log([*medians.values()]), 0, [len(durations[label]) for label in medians]))
    )
    default_bin_length = _WINDOW_TO_DURATION_RATIO * mean_duration / BINS_PER_WINDOW
    shortest_class_bin_length = min(medians.values()) // _MIN_BINS_PER_ACTION
    bin_length = round_bin_length(np.clip(shortest_class_bin_length, default_bin_length / 2, default_bin_length))
    min_evidence, penalties = [], []
    for label, gaps in enumerate(repeat_gaps):
        duration = medians.get(label, mean_duration)
        short_gap = max(float(np.quantile(gaps, 0.25)), REPEAT_GAP_BINS * bin_length) if gaps else np.inf
        min_evidence.append(round(_EVIDENCE_FRACTION * duration, 2))
        penalties.append(round(min(_PENALTY_FRACTION * duration, short_gap / 4), 2))
    long_durations = tuple(round(float(np.quantile(values or [mean_duration], 0.9)), 2) for values in durations)
    repeat_count = max(sum(gap <= 2 * REPEAT_GAP_BINS * bin_length for gap in gaps) for gaps in repeat_gaps)
    background_weight = 1.0 if repeat_count >= _MIN_REPEAT_COUNT else DEFAULT_BACKGROUND_WEIGHT
    # A class is repeated back to back if most of its actions follow another one within the gap that training inserts.
    inserted_gap = REPEAT_GAP_BINS * bin_length
    max_repeat_gaps = tuple(
        2.0 * inserted_gap * (sum(gap < inserted_gap for gap in gaps) >= max(len(values) / 2, _MIN_REPEAT_COUNT))
        for gaps, values in zip(repeat_gaps, durations, strict=True)
    )
    if overlapping and not any(max_repeat_gaps):  # short pauses are normal in a state, and are no sign of repetitions
        background_weight = DEFAULT_BACKGROUND_WEIGHT
    return msgspec.structs.replace(
        initial,
        max_repeat_gaps=max_repeat_gaps if any(max_repeat_gaps) else None,
        bin_length=bin_length,
        min_evidence=tuple(min_evidence),
        transition_penalties=tuple(penalties),
        long_durations=long_durations,
        background_weight=background_weight,
    )


def _collect_durations_and_gaps(
    recordings: Sequence[Clip], settings: EventSettings
) -> tuple[list[list[float]], list[list[float]]]:
    """Return by class, at the frame rate of ``settings``, the action durations and the gaps between repeats."""
    durations: list[list[float]] = [[] for _ in range(settings.class_count)]
    repeat_gaps: list[list[float]] = [[] for _ in range(settings.class_count)]
    for recording in recordings:
        ratio = settings.get_rate_ratio(recording.timebase.frame_rate, recording.timebase.frame_step)
        for actions in derive_ground_truth(recording, settings).actions.values():
            for action in actions:
                durations[action.label].append(action.frame_count / ratio)
            for previous, action in pairwise(actions):
                if previous.label == action.label:
                    repeat_gaps[action.label].append((action.start - previous.end) / ratio)
    return durations, repeat_gaps
