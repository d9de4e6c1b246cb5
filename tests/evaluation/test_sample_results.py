import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

from mmskel.data.clip import Clip, Recording
from mmskel.data.intervals import Interval, ScoredInterval
from mmskel_ext.evaluation.sample_results import (
    NO_CLASS,
    ConfusionMatrix,
    build_clip_results,
    build_event_results,
    rank_label_errors,
    rank_misclassifications,
)
from mmskel_ext.tasks.metrics.events import RecordingResult, compute_event_metrics

POSE = np.arange(1.0, 7).reshape(1, 1, 2, 3)


def make_clips(labels):
    return [Clip(str(index), POSE, label=label) for index, label in enumerate(labels)]


def make_recording_result(actions, events, frames):
    clip = Recording("recording", POSE.repeat(frames, 1), intervals=[Interval(*action) for action in actions])
    scores = np.tile([0.1, 0.2, 0.3, 0.4], (frames, 1))
    return RecordingResult(
        clip, scores, np.arange(frames + 1), [ScoredInterval(*event, 0.5) for event in events], [], []
    )


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1, max_size=40))
def test_confusion_counts_match_scikit_learn(pairs):
    labels, predicted = np.array(pairs).T
    confusion = ConfusionMatrix(build_clip_results(make_clips(labels.tolist()), np.eye(5)[predicted]))
    matrix = [[confusion.pair_counts[label, column] for column in range(5)] for label in range(5)]
    assert matrix == confusion_matrix(labels, predicted, labels=range(5)).tolist()
    precision, recall, _, support = precision_recall_fscore_support(
        labels, predicted, labels=[counts.label for counts in confusion.classes], average=None, zero_division=np.nan
    )
    actual = np.array([(counts.precision, counts.recall, counts.support) for counts in confusion.classes], float)
    np.testing.assert_allclose(actual.T, [precision, recall, support])


def test_errors_are_ranked_by_score_and_label_errors_by_label_score():
    clips = [*make_clips([0, 0, 0, 0]), Clip("empty", 0 * POSE, label=0)]
    scores = np.array([[0.2, 0.8, 0], [0.01, 0.5, 0.49], [0.9, 0.1, 0], [0.4, 0.3, 0.3], [1 / 3] * 3])
    samples = build_clip_results(clips, scores)
    assert [sample.clip.name for sample in rank_misclassifications(samples)] == ["0", "1", "empty"]
    assert rank_label_errors(samples) == [1, 0, 3, 2]


def test_each_action_is_paired_with_its_event():
    actions = [(0, 0, 10), (1, 20, 30), (2, 40, 50)]
    samples = build_event_results(make_recording_result(actions, [(0, 2, 11), (2, 19, 28), (2, 47, 60)], 60))
    pairs = [(sample.label, sample.predicted, sample.frame_slice.start) for sample in samples]
    assert pairs == [(0, 0, 0), (1, 2, 20), (2, NO_CLASS, 40), (NO_CLASS, 2, 47)]
    assert (samples[2].label_score, samples[2].score) == pytest.approx((0.3, 0.4))


def test_an_event_of_another_actor_does_not_detect_an_action():
    result = make_recording_result([(0, 0, 10)], [(0, 0, 10)], 20)
    result.events = [result.events[0]._replace(actor=1)]
    assert [sample.is_correct for sample in build_event_results(result)] == [False, False]


def concatenate_intervals(rows):
    ends = np.cumsum([gap + length for _, gap, length in rows]).tolist()
    return [(label, end - length, end) for (label, _, length), end in zip(rows, ends, strict=True)]


INTERVALS = st.lists(st.tuples(st.integers(0, 2), st.integers(0, 3), st.integers(1, 9)), max_size=8).map(
    concatenate_intervals
)


@given(INTERVALS, INTERVALS)
def test_event_counts_agree_with_the_event_metrics(actions, events):
    result = make_recording_result(actions, events, 100)
    samples, metrics = build_event_results(result), compute_event_metrics([result], "abc")["by_class"]
    assert sorted(sample.event[:3] for sample in samples if sample.event) == sorted(events)
    for counts in ConfusionMatrix(samples).classes:
        expected = metrics["abc"[counts.label]]
        assert (counts.support, counts.recall) == (expected["actions"], expected["detection_rate"])
        assert not counts.support or (counts.predicted - counts.correct) / counts.support == expected["false_events"]
