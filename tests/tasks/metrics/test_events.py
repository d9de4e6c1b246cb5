"""The event metrics, against cases computed by hand from their definitions and against sets of frames."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, f1_score

from mmskel.data.clip import Recording
from mmskel.data.intervals import Interval, ScoredInterval
from mmskel.data.metadata import EventSettings
from mmskel.tasks.detection.channels import derive_ground_truth
from mmskel_ext.tasks.metrics.events import RecordingResult, compute_event_metrics


def make_result(truth, predicted, frames=100, emitted_at=None):
    recording = Recording("r", np.ones((1, frames, 1, 3)), intervals=[Interval(*row) for row in truth])
    events = [ScoredInterval(*row, 1.0) for row in predicted]
    emitted_at = emitted_at or [event.end for event in events]
    return RecordingResult(recording, np.empty(0), np.array([0, frames]), events, events, emitted_at)


def test_metrics_match_a_hand_computed_case():
    truth = [(0, 10, 20), (1, 30, 50), (0, 60, 70), (1, 80, 90)]
    predicted = [
        (0, 10, 20),  # exact
        (1, 30, 40),  # exactly half: no detection, but an IoU of 0.5
        (1, 42, 48),  # the same action again, at an IoU of 0.3
        (0, 52, 78),  # covers its action, at an IoU of 10 / 26
        (0, 80, 90),  # the wrong class
    ]
    metrics = compute_event_metrics(
        [make_result(truth, predicted, emitted_at=[24, 44, 52, 82, 94])], ["a", "b", "absent"]
    )
    by_class = metrics.pop("by_class")
    assert metrics == pytest.approx(
        {
            "actions": 4,
            "events": 5,
            "frame_f1": (2 * 20 / (20 + 46) + 2 * 16 / (30 + 16)) / 2,
            "count_error": (1 + 0) / 4,
            "duration_error": (26 + 14) / 50,
            "exact_counts": 0,
            "calibration_error": 3 / 5,  # every score is 1
            "detection_rate": 2 / 4,
            "false_events": 3 / 4,
            "f1_10": 2 / 3,  # precision 3 / 5, recall 3 / 4
            "f1_25": 2 / 3,
            "f1_50": 4 / 9,  # precision 2 / 5, recall 2 / 4
            "frame_accuracy": (100 - 4 - 16 - 10) / 100,
            "live_detection_rate": 2 / 4,
            "live_false_events": 3 / 4,
            "live_delay": (4 + 12) / 2,
        }
    )
    assert (by_class["a"]["detection_rate"], by_class["a"]["false_events"], by_class["a"]["f1_50"]) == (1, 0.5, 0.4)
    assert (by_class["b"]["frame_accuracy"], by_class["b"]["live_delay"]) == (16 / 30, None)
    assert set(by_class["absent"].values()) == {0, None}


def test_one_event_detects_one_action_and_counts_are_pooled():
    results = [
        make_result([(0, 0, 10), (0, 10, 20)], [(0, 0, 20)]),
        make_result([], [(0, 5, 9)]),
        make_result([(0, 1, 5)], []),
    ]
    metrics = compute_event_metrics(results, ["a"])
    assert (metrics["detection_rate"], metrics["false_events"], metrics["f1_50"]) == (1 / 3, 1 / 3, 2 / 5)


@st.composite
def draw_intervals(draw):
    edges = sorted(draw(st.sets(st.integers(0, 40), max_size=12)))
    rows = [(draw(st.integers(-1, 1)), *pair) for pair in zip(edges, edges[1:], strict=False)]  # noqa: RUF007
    return [row for row in rows if row[0] >= 0]


@given(draw_intervals(), draw_intervals())
def test_f1_equals_a_count_on_sets_of_frames(truth, predicted):
    true_frames, predicted_frames = ([{(c, t) for t in range(a, b)} for c, a, b in rows] for rows in (truth, predicted))
    metrics = compute_event_metrics([make_result(truth, predicted)], ["a", "b"])
    for name, min_iou in (("f1_10", 0.1), ("f1_25", 0.25), ("f1_50", 0.5)):
        ious = [[len(event & action) / len(event | action) for action in true_frames] for event in predicted_frames]
        hits = len({np.argmax(row) for row in ious if row and max(row) >= min_iou})
        assert metrics[name] == (2 * hits / (len(truth) + len(predicted)) if truth or predicted else None)


def test_count_errors_of_recordings_do_not_cancel():
    too_many, too_few = (
        make_result([(0, 0, 9)], [(0, 0, 4), (0, 5, 9)]),
        make_result([(0, 0, 4), (0, 5, 9)], [(0, 0, 9)]),
    )
    metrics = compute_event_metrics([too_many, too_few, make_result([(0, 0, 9)], [(0, 0, 9)])], ["a"])
    assert (metrics["count_error"], metrics["duration_error"], metrics["exact_counts"]) == (2 / 4, 2 / 26, 1 / 3)


@given(st.lists(draw_intervals(), min_size=8, max_size=8))
def test_frame_metrics_of_overlapping_labels_and_actors_match_scikit_learn(rows):
    masks, intervals = np.zeros((2, 2, 40, 2), bool), ([], [])  # truth or prediction, actor, frame, class
    for (side, actor, label), spans in zip(np.ndindex(2, 2, 2), rows, strict=True):
        for _, start, end in spans:
            masks[side, actor, start:end, label] = True
            intervals[side].append(
                ScoredInterval(label, start, end, 1, actor) if side else Interval(label, start, end, actor)
            )
    recording = Recording("r", np.ones((2, 40, 1, 3)), intervals=intervals[0])
    settings = EventSettings(1, (0, 0), (0, 0), (9, 9), overlapping=True, roles=("actor", "actor"))
    truth = derive_ground_truth(recording, settings)
    result = RecordingResult(recording, np.empty(0), np.array([0, 40]), intervals[1], [], [], truth=truth)
    metrics = compute_event_metrics([result], ["a", "b"])
    actual = np.array([row["frame_f1"] for row in metrics["by_class"].values()], float)
    np.testing.assert_allclose(actual, f1_score(*masks.reshape(2, 80, 2), average=None, zero_division=np.nan))
    assert metrics["frame_accuracy"] == pytest.approx(accuracy_score(*masks.swapaxes(1, 2).reshape(2, 40, 4)))
