"""``--rater`` selects the labels that ``train`` and ``test`` use."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import format_cfg_options, have_equal_weights

from mmskel.data.intervals import ScoredRange
from mmskel.io.annotations.storage import save_annotations
from mmskel_ext.datasets.synthetic import LAYOUT, SOLO_CLASSES, generate_recording

TINY = format_cfg_options({"train_dataloader.dataset.windows": 8, "train_dataloader.batch_size": 4})


def write_recordings(path, raters):
    """Ann labels all seven actions of each recording, and Ben only the first three."""
    recordings = [generate_recording(np.random.default_rng(seed), str(seed)) for seed in range(3)]
    for recording in recordings:
        recording.scored_ranges = [ScoredRange(0, recording.keypoint.shape[1], rater) for rater in raters]
        recording.intervals = [
            interval._replace(rater=rater)
            for index, interval in enumerate(recording.intervals)
            for rater in raters
            if rater == "ann" or index < 3
        ]
    save_annotations(path, recordings, {"train": ["0", "1"], "val": ["2"]}, LAYOUT, SOLO_CLASSES)


def test_training_asks_for_a_rater_before_it_writes_a_run(mmskel):
    write_recordings("both.pkl", ["ann", "ben"])
    assert "ann, ben. Select one with --rater" in mmskel("train", "tacnn", "--ann-file", "both.pkl", status=1)
    assert "none of its raters: ann, ben" in mmskel(
        "train", "tacnn", "--ann-file", "both.pkl", "--rater", "x", status=1
    )
    assert not list(Path().glob("work_dirs/**/config.py"))


@pytest.mark.slow
def test_a_rater_gives_the_results_of_a_file_with_only_their_labels(mmskel):
    for name, raters in {"both": ["ann", "ben"], "ben": ["ben"]}.items():
        write_recordings(f"{name}.pkl", raters)
        options = "--ann-file", f"{name}.pkl", "--work-dir", name, *(["--rater", "ben"] if name == "both" else [])
        output = mmskel("train", "tacnn", *options, "--epochs", 1, *TINY)
        assert ("--rater ben" in output) == (name == "both")
    assert have_equal_weights(Path("both/joint/final.pth"), Path("ben/joint/final.pth"))
    assert "--rater" in mmskel("test", "tacnn", "--work-dir", "both", status=1)
    for rater, action_count in {"ann": 7, "ben": 3}.items():
        mmskel("test", "tacnn", "--work-dir", "both", "--rater", rater, "--json", "metrics.json")
        assert json.loads(Path("metrics.json").read_text())["fused"]["actions"] == action_count
