"""The labels of recordings in format version 3. Never regenerate the fixture."""

import pickle
from pathlib import Path

import numpy as np
import pytest

from mmskel.data.clip import Recording
from mmskel.data.intervals import Interval, ScoredRange
from mmskel.errors import InputError
from mmskel.io.annotations.storage import load_annotations, save_annotations
from mmskel.layouts import Layout

FIXTURE = Path(__file__).parents[2] / "fixtures" / "annotations_v3.pkl"
INTERVALS = [
    Interval(0, 0, 8, tier="state", rater="ann"),
    Interval(1, 2, 5, 1, 0, "contact", "ann", ("nose", "brief"), "intruder", "resident"),
    Interval(1, 2, 6, rater="ben", actor_name="stranger"),
]
SCORED_RANGES = [ScoredRange(0, 8, "ann"), ScoredRange(2, 10, "ben")]


def save_recordings(path):
    keypoint = np.arange(1, 97, dtype=np.float16).reshape(2, 12, 2, 2)
    recordings = [
        Recording(
            "partial", keypoint, track_names=["resident", "intruder"], intervals=INTERVALS, scored_ranges=SCORED_RANGES
        ),
        Recording("unscored", keypoint + 100, scored_ranges=[]),
        Recording("idle", keypoint + 200),
    ]
    layout = Layout.from_dict({"joints": ["head", "tail"], "bones": [["head", "tail"]], "channels": "xy"}, "rod")
    save_annotations(path, recordings, {"train": ["partial", "unscored"], "val": ["idle"]}, layout, ["social", "sniff"])
    return path


@pytest.mark.parametrize("is_stored", [True, False])
def test_labels_load_as_they_were_saved(is_stored, tmp_path):
    partial, unscored, idle = load_annotations(FIXTURE if is_stored else save_recordings(tmp_path / "a.pkl")).clips
    assert (partial.intervals, partial.scored_ranges) == (INTERVALS, SCORED_RANGES)
    assert (partial.track_names, idle.track_names) == (["resident", "intruder"], None)
    assert partial.get_scored_mask().tolist() == [True] * 10 + [False] * 2
    assert not unscored.get_scored_mask().any() and idle.get_scored_mask().all()


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("interval_attributes", [{}]),
        ("interval_attributes", [{}, {}, {"actor": 2}]),
        ("interval_attributes", [{}, {}, {"recipient": -1}]),
        ("scored_ranges", [(0, 13, "")]),
        ("scored_ranges", [(5, 5, "")]),
        ("track_names", ["resident"]),
    ],
)
def test_corrupt_labels_are_rejected(key, value, tmp_path):
    contents = pickle.loads(FIXTURE.read_bytes())
    contents["annotations"][0][key] = value
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(contents))
    with pytest.raises(InputError, match=f"partial.*{key}"):
        load_annotations(tmp_path / "a.pkl")
