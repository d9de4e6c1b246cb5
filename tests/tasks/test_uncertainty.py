import numpy as np
import pytest

from mmskel.data.clip import Clip
from mmskel.data.intervals import ScoredInterval
from mmskel.tasks import ClassificationTask
from mmskel.tasks.uncertainty import BatchPrediction, Uncertainty, compute_uncertainty, crop_interval_center


def test_low_score_threshold_is_relative_to_chance():
    assert compute_uncertainty(0, np.array([0.0, 0.7, 0.75]), 2).tolist() == [
        Uncertainty.NO_PERSON,
        Uncertainty.LOW_SCORE,
        Uncertainty.NONE,
    ]
    assert compute_uncertainty(np.array([0, 0, 3]), np.array([0.45, 0.47, 0.3]), 50).tolist() == [1, 0, 3]


@pytest.mark.parametrize(("track_length", "frames"), [(1000, 256), (2, 64)])
def test_center_crop_shrinks_until_each_track_has_a_row(track_length, frames):
    tracks = np.arange(1000)[None] // track_length  # consecutive tracks share one row
    keypoint = np.broadcast_to(1.0 + tracks[..., None, None], (1, 1000, 2, 3))
    crop = crop_interval_center(Clip("crowd", keypoint, track_indices=tracks), 100, 900)
    assert (crop.timebase.first_frame, crop.keypoint.shape[1]) == (500 - frames // 2, frames)
    assert all(len(np.unique(row[row > 0])) == 1 for row in crop.keypoint)


def test_interval_uncertainty_combines_scores_with_the_input_codes_of_all_members():
    def make_predictor(codes_by_frame):
        def predict_batch(clips):
            codes = [codes_by_frame.get(int(clip[0, 0, 0, 0]), Uncertainty.NONE) for clip in clips]
            return BatchPrediction(np.zeros((len(clips), 2)), np.array(codes))

        return predict_batch

    frame_count = 150  # three batches
    recording = Clip("ramp", np.broadcast_to(np.arange(frame_count)[None, :, None, None], (1, frame_count, 2, 3)))
    intervals = (ScoredInterval(0, index, index + 1, 0.6 if index in (3, 70) else 0.9) for index in range(frame_count))
    first = make_predictor(
        {70: Uncertainty.OUT_OF_DISTRIBUTION, 100: Uncertainty.LOW_SCORE, 149: Uncertainty.NO_PERSON}
    )
    second = make_predictor({70: Uncertainty.FEW_JOINTS, 149: Uncertainty.ROTATED_AXES})
    codes = ClassificationTask(2).estimate_uncertainty([first, second], recording, intervals)
    expected = {3: Uncertainty.LOW_SCORE, 70: Uncertainty.FEW_JOINTS, 149: Uncertainty.ROTATED_AXES}
    assert {index: code for index, code in enumerate(codes) if code} == expected
