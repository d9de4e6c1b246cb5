"""Viterbi decoding, and deriving and merging event settings."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmskel import InputError
from mmskel.data.clip import Recording
from mmskel.data.intervals import Interval, ScoredRange
from mmskel.data.metadata.events import EventSettings
from mmskel.data.timebase import Timebase
from mmskel.tasks import ClassificationTask, DetectionTask, fuse_tasks
from mmskel.tasks.detection.channels import Channel, derive_ground_truth
from mmskel.tasks.detection.decoding import decode_viterbi
from mmskel.tasks.detection.settings import derive_event_settings, derive_roles, has_overlapping_labels


@given(st.integers(0, 10_000))
def test_viterbi_matches_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    evidence, penalties = rng.normal(size=(6, 3)) * (1, 1, 0), rng.uniform(0, 1.5, 2)

    def compute_total(path):
        return evidence[range(6), path].sum() - sum(
            penalties[label] for label, _ in itertools.groupby(path) if label < 2
        )

    decoded = [2] * 6
    for label, start, end in decode_viterbi(evidence, penalties):
        decoded[start:end] = [label] * (end - start)
    assert compute_total(decoded) == pytest.approx(max(map(compute_total, itertools.product(range(3), repeat=6))))


def test_rate_ratio_is_relative_to_the_training_frame_step():
    subsampled = Recording(
        "r", np.empty((1, 1600, 0, 2)), timebase=Timebase(frame_step=3), intervals=[Interval(0, 0, 90)]
    )
    settings = derive_event_settings([subsampled], 1)
    assert [settings.get_rate_ratio(None, step) for step in (1, 3, 6)] == [1, 1, 0.5]


def test_settings_scale_with_action_durations():
    def derive_settings(*rate_ratios):
        rows = [(0, 0, 30), (0, 31, 61), (1, 100, 400)]
        intervals_and_rates = [
            ([Interval(c, a * ratio, b * ratio) for c, a, b in rows], 30 * ratio) for ratio in rate_ratios
        ]
        return derive_event_settings(
            [
                Recording("r", np.empty((1, 1600, 0, 2)), timebase=Timebase(fps=fps), intervals=intervals)
                for intervals, fps in intervals_and_rates
            ],
            2,
        )

    reference, fast = derive_settings(1), derive_settings(4)
    assert derive_settings(1, 1, 4) == derive_settings(1, 1, 1)
    assert reference.background_weight == 0.5  # one repeat
    assert derive_settings(1, 1, 1).background_weight == 1  # three repeats
    assert fast.window == pytest.approx(4 * reference.window, rel=0.15)
    assert reference.min_evidence[1] == pytest.approx(10 * reference.min_evidence[0])
    assert reference.transition_penalties[0] < reference.bin_length  # the first class repeats without a gap


def test_fusion_averages_thresholds_and_requires_one_task_and_window():
    first, second = EventSettings(2, (4,), (2,), (20,)), EventSettings(2, (6,), (4,), (30,), background_weight=1)
    fused = fuse_tasks([DetectionTask(1, first), DetectionTask(1, second)])
    assert fused.settings == EventSettings(2, (5,), (3,), (25,), background_weight=0.75)
    for other in (
        ClassificationTask(1),
        DetectionTask(1, EventSettings(3, (4,), (2,), (20,))),
        DetectionTask(1, EventSettings(2, (4,), (2,), (20,), overlapping=True)),
    ):
        with pytest.raises(InputError, match="cannot be fused"):
            fuse_tasks([DetectionTask(1, first), other])


def make_labeled_recording(rows, person_count=1, scored_ranges=None):
    intervals = [Interval(*row) for row in rows]
    return Recording("r", np.ones((person_count, 200, 1, 2)), intervals=intervals, scored_ranges=scored_ranges)


@pytest.mark.parametrize(("second", "expected"), [((1, 99, 150), False), ((1, 40, 50), True), ((0, 40, 150), False)])
def test_only_a_substantial_overlap_of_different_classes_gives_separate_outputs(second, expected):
    assert has_overlapping_labels([make_labeled_recording([(0, 0, 100), second])], 2) == expected


def test_roles_follow_the_majority_of_a_class_and_need_several_persons():
    rows = [(0, 0, 9), (1, 0, 9, 0), (1, 20, 29, 1), (1, 40, 49), (2, 0, 9, 1, 0)]
    assert derive_roles([make_labeled_recording(rows, 2)], 4) == ("scene", "actor", "pair", "scene")
    assert derive_roles([make_labeled_recording(rows[:2], 1)], 4) is None


def test_ground_truth_excludes_unscored_frames_and_labels_that_lack_their_actor():
    settings = EventSettings(1, (0, 0), (0, 0), (9, 9), overlapping=True, roles=("scene", "actor"))
    rows = [(0, 0, 150, 2), (1, 10, 30, 1, 0), (1, 20, 40, 1), (1, 50, 60)]
    truth = derive_ground_truth(make_labeled_recording(rows, 3, [ScoredRange(5, 100)]), settings)
    assert truth.actions == {
        Channel(0): [Interval(0, 5, 50), Interval(0, 60, 100)],
        Channel(1, 1): [Interval(1, 10, 40, 1)],
    }
    assert np.flatnonzero(truth.scored_mask).tolist() == [*range(5, 50), *range(60, 100)]


def test_only_a_class_that_mostly_occurs_back_to_back_has_its_gaps_closed():
    rows = [(0, start, start + 18) for start in range(0, 90, 18)] + [
        (1, start, start + 18) for start in (100, 140, 180)
    ]
    settings = derive_event_settings([make_labeled_recording(rows)], 2)
    assert settings.max_repeat_gaps == (4 * settings.bin_length, 0)
    assert derive_event_settings([make_labeled_recording(rows[5:])], 2).max_repeat_gaps is None
