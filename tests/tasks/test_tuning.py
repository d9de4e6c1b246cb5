"""Choosing thresholds, the mixture weight and the calibration, on scores whose best choice is known."""

import numpy as np
import pytest

from mmskel.data.intervals import Interval
from mmskel.data.metadata import EventSettings
from mmskel.data.timebase import Timebase
from mmskel.tasks.detection.channels import Channel, GroundTruth
from mmskel.tasks.detection.decoding import calibrate_events
from mmskel_ext.tasks.tuning import TUNABLE_KEYS, HeldOutScores, fit_calibration, select_mixture_weight, tune_thresholds

SETTINGS = EventSettings(1, (3, 3), (3, 3), (10, 10), background_weight=1, overlapping=True)


def make_held_out(event_scores, is_true):
    """Give each class ten frames of each of its ``event_scores``, which are an action where ``is_true``."""
    channel_scores, actions = {}, {}
    for label, (scores, flags) in enumerate(zip(event_scores, is_true, strict=True)):
        frames = np.outer(scores, np.arange(20) < 10).ravel()
        channel_scores[Channel(label)] = np.stack([frames, 1 - frames], 1)
        actions[Channel(label)] = [
            Interval(label, start, start + 10) for start in (20 * np.flatnonzero(flags)).tolist()
        ]
    truth = GroundTruth(actions, np.ones(len(frames), bool))
    return HeldOutScores(channel_scores, np.arange(len(frames) + 1), Timebase(), truth)


def test_each_class_gets_thresholds_that_separate_its_actions_from_its_false_events():
    is_true = np.arange(40) % 2 == 0
    result = make_held_out([np.where(is_true, 0.4, 0.1), np.where(is_true, 0.99, 0.75)], [is_true] * 2)
    events = result.decode_events(tune_thresholds([result], SETTINGS, TUNABLE_KEYS), [0, 1])
    assert sorted(event[:3] for event in events) == sorted(action[:3] for action in result.truth.list_actions())
    restricted = tune_thresholds([result], SETTINGS, ["idle_weight"])
    assert restricted.min_evidence == restricted.transition_penalties == (3, 3)
    assert restricted.background_factors[0] < 1 < restricted.background_factors[1]


def test_calibration_recovers_each_class_true_probability():
    rng = np.random.default_rng(0)
    scores = rng.uniform(0.7, 0.98, (2, 1500))
    probabilities = 1 / (1 + ((1 - scores) / scores) ** 2 * [[40], [5]])
    result = make_held_out(scores, rng.random(scores.shape) < probabilities)
    calibrated = EventSettings(1, (3, 3), (3, 3), (10, 10), calibration=fit_calibration([result], SETTINGS))
    events = calibrate_events(result.decode_events(SETTINGS, [0, 1]), calibrated)
    np.testing.assert_allclose([event.score for event in events], probabilities.ravel(), atol=0.07)


@pytest.mark.parametrize("overlapping", [False, True])
def test_mixture_weight_favors_the_better_network_in_proportion_to_the_data(overlapping):
    targets = np.eye(2)[np.arange(50) % 2]
    few, many = (select_mixture_weight(0 * targets + 0.5, targets, targets, overlapping, count) for count in (2, 2000))
    assert 0.5 < few < 0.6 and many == pytest.approx(0.75)
