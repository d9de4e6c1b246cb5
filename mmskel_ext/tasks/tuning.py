"""Choosing a detection model's thresholds, and calibrating its event scores, on held-out recordings.

Every choice is regularized towards its initial value, so that a few held-out actions move it little.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from mmskel.data.intervals import ScoredInterval
from mmskel.data.metadata.events import EventSettings, ScoreCalibration
from mmskel.data.timebase import Timebase
from mmskel.tasks.detection.channels import Channel, GroundTruth, crop_to_mask
from mmskel.tasks.detection.decoding import compute_calibration_inputs
from mmskel.tasks.detection.detect import decode_channel
from mmskel_ext.tasks.metrics.events import compute_frame_f1, count_matches, match_detections, sum_counts

TUNABLE_KEYS = "evidence", "pause", "idle_weight"

# For each key, the candidate factors on the initial value, as powers of 2.
_EXPONENTS = {"evidence": np.arange(-6, 2), "pause": np.arange(-6, 3), "idle_weight": np.arange(-3, 2.5, 0.5)}
_MAX_SWEEPS = 3
_DOUBLING_COST = 0.5  # in held-out actions: what a factor of 2 on a threshold must gain
# The objective's terms, relative to the F1 at an IoU of 0.5. Overlapping labels are mostly states with vague ends,
# whose event F1 is noisy, so their frame F1 counts more and their ``idle_weight`` has a quadratic cost.
_COUNT_ERROR_WEIGHT = 0.5
_FRAME_F1_WEIGHTS, _IDLE_WEIGHT_COSTS = {False: 2, True: 4}, {False: 0, True: 0.15}  # by ``overlapping``
_MIXTURE_WEIGHTS = np.linspace(0.25, 0.75, 5)  # an average generalizes better than either network
DEFAULT_MIXTURE_WEIGHT = 0.5
_MIXTURE_PRIOR_ACTIONS = 20  # the held-out actions at which the data and the default count equally
_MIN_PROBABILITY = 1e-4
# The precisions of the Gaussian priors of calibration: score slope, duration slope, shared intercept, class offsets.
_PRIOR_PRECISIONS = 1, 1, 0.25, 2


class HeldOutScores(NamedTuple):
    """A model's output on one held-out recording.

    Attributes:
        channel_scores: The probabilities (bins, labels) of each channel.
        edges: The frame indices (bins + 1,) of the bin boundaries.
        timebase: The recording's.
        truth: Its labels.
    """

    channel_scores: Mapping[Channel, NDArray]
    edges: NDArray
    timebase: Timebase
    truth: GroundTruth

    def decode_events(self, settings: EventSettings, labels: Collection[int]) -> list[ScoredInterval]:
        """Return the uncalibrated events of the classes ``labels`` in the scored frames."""
        settings = settings.adapt_to(self.timebase)
        events = [
            event
            for channel, scores in self.channel_scores.items()
            if channel.label is None or channel.label in labels
            for event in decode_channel(channel, scores, self.edges, settings)
        ]
        return crop_to_mask(events, self.truth.scored_mask)


def select_mixture_weight(
    backbone_scores: NDArray, context_scores: NDArray, targets: NDArray, overlapping: bool, action_count: int
) -> float:
    """Return the context network's weight, by the likelihood of the ``targets``. All arrays are (bins, classes + 1).

    Args:
        backbone_scores: The backbone's probabilities.
        context_scores: The context network's.
        targets: Each label's fraction of each bin; all zero if the bin is unscored.
        overlapping: Whether each label is a separate binary variable.
        action_count: The number of actions in these bins.
    """

    def compute_likelihood(weight: float) -> float:
        scores = (backbone_scores + weight * (context_scores - backbone_scores)).clip(0, 1)
        likelihood = targets * np.log(scores + _MIN_PROBABILITY)
        if overlapping:
            likelihood += (1 - targets) * np.log(1 - scores + _MIN_PROBABILITY) * targets.any(1, keepdims=True)
        return float(likelihood.sum())

    candidates = max(_MIXTURE_WEIGHTS, key=compute_likelihood), DEFAULT_MIXTURE_WEIGHT
    return round(float(np.average(candidates, weights=(action_count, _MIXTURE_PRIOR_ACTIONS))), 2)


def count_held_out_matches(
    results: Sequence[HeldOutScores], settings: EventSettings, labels: Collection[int]
) -> Counter[tuple[str, int]]:
    """Return ``count_matches`` of the classes ``labels``, summed over ``results``."""
    counts: Counter[tuple[str, int]] = Counter()
    for result in results:
        channels = result.truth.actions.items()
        truth = [action for channel, actions in channels if channel.label in (None, *labels) for action in actions]
        counts.update(count_matches(result.decode_events(settings, labels), truth))
    return counts


def tune_thresholds(results: Sequence[HeldOutScores], settings: EventSettings, keys: Collection[str]) -> EventSettings:
    """Scale the thresholds named in ``keys``, for a high frame F1 and event F1 and for the right number of events.

    Overlapping classes are decoded separately, so each gets its own factors. Exclusive classes share theirs.
    """
    labels = range(settings.class_count)
    for group in [[label] for label in labels] if settings.overlapping else [list(labels)]:
        settings = _tune_group(results, settings, group, keys)
    return settings


def _tune_group(
    results: Sequence[HeldOutScores], settings: EventSettings, labels: list[int], keys: Collection[str]
) -> EventSettings:
    """Search the factors for the classes ``labels``."""

    @cache
    def compute_objective(exponents: tuple[float, ...]) -> float:
        counts = count_held_out_matches(results, _scale_thresholds(settings, labels, exponents), labels)
        total = sum_counts(counts, labels)
        penalty = _DOUBLING_COST * sum(map(abs, exponents)) / max(total["true"], 1)
        penalty += _IDLE_WEIGHT_COSTS[settings.overlapping] * exponents[-1] ** 2
        if not total["true"]:
            return -penalty
        event_f1 = 2 * total["f1_50"] / (total["true"] + total["predicted"])
        count_error = abs(total["predicted"] - total["true"]) / max(total["predicted"], total["true"])
        frame_f1 = compute_frame_f1(counts, labels) or 0
        return (
            event_f1 + _FRAME_F1_WEIGHTS[settings.overlapping] * frame_f1 - _COUNT_ERROR_WEIGHT * count_error - penalty
        )

    best: tuple[float, ...] = (0.0,) * len(TUNABLE_KEYS)
    if settings.overlapping:
        # Events merge as the weight falls, so a search of one factor at a time would stop at a local optimum.
        grid = product(*(_EXPONENTS[key][_EXPONENTS[key] <= 1] if key in keys else [0] for key in TUNABLE_KEYS))
        best = max([best, *(point for point in grid if -1 <= point[0] - point[1] <= 2)], key=compute_objective)
    for _ in range(_MAX_SWEEPS):
        # The first two thresholds both reject short events, so lowering only one of them may have no effect.
        for sweep_keys in (("evidence", "pause"), *((key,) for key in TUNABLE_KEYS)):
            is_swept = [key in sweep_keys and key in keys for key in TUNABLE_KEYS]
            candidates = (tuple(np.where(is_swept, value, best).tolist()) for value in _EXPONENTS[sweep_keys[0]])
            best = max([best, *candidates], key=compute_objective)
    return _scale_thresholds(settings, labels, best)


def _scale_thresholds(settings: EventSettings, labels: Sequence[int], exponents: Sequence[float]) -> EventSettings:
    """Multiply the values of ``TUNABLE_KEYS`` for the classes ``labels`` by 2 to the power of ``exponents``."""

    def scale_values(values: Sequence[float], exponent: float) -> tuple[float, ...]:
        return tuple(
            round(value * 2 ** float(exponent), 3) if exponent and label in labels else value
            for label, value in enumerate(values)
        )

    evidence_exponent, penalty_exponent, weight_exponent = exponents
    settings = replace(
        settings,
        min_evidence=scale_values(settings.min_evidence, evidence_exponent),
        transition_penalties=scale_values(settings.transition_penalties, penalty_exponent),
    )
    if not settings.overlapping:
        return replace(settings, background_weight=round(settings.background_weight * 2**weight_exponent, 3))
    factors = settings.background_factors or (1.0,) * settings.class_count
    return replace(settings, background_factors=scale_values(factors, weight_exponent))


def fit_calibration(results: Sequence[HeldOutScores], settings: EventSettings) -> ScoreCalibration | None:
    """Fit the probability that an event detects an action, as ``match_detections`` defines it. None without events."""
    from scipy.optimize import minimize
    from scipy.special import expit

    class_count, inputs, labels, outcomes = settings.class_count, [], [], []
    for result in results:
        if events := result.decode_events(settings, range(class_count)):
            matches = match_detections(events, result.truth.list_actions())
            inputs.append(compute_calibration_inputs(events, settings.adapt_to(result.timebase)))
            labels += [event.label for event in events]
            outcomes += [index in matches for index in range(len(events))]
    if not outcomes:
        return None
    design = np.column_stack([np.concatenate(inputs), np.ones(len(labels)), np.eye(class_count)[labels]])
    prior = np.eye(design.shape[1])[0]  # which leaves the scores unchanged
    precisions = np.repeat(_PRIOR_PRECISIONS, (1, 1, 1, class_count))

    def compute_loss(weights: NDArray) -> tuple[float, NDArray]:
        logits, offsets = design @ weights, weights - prior
        loss = (np.logaddexp(0, logits) - outcomes * logits).sum() + precisions @ offsets**2 / 2
        return loss, (expit(logits) - outcomes) @ design + precisions * offsets

    weights = minimize(compute_loss, prior, jac=True, method="L-BFGS-B").x
    score_slope, duration_slope, *intercepts = np.append(weights[:2], weights[2] + weights[3:]).round(3).tolist()
    return ScoreCalibration(score_slope, duration_slope, tuple(intercepts))
