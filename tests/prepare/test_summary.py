import argparse
import pickle

import numpy as np
import pytest
from raw_files import make_motion

from mmskel.cli.check import run_command
from mmskel.data.clip import Clip
from mmskel.io.annotations.storage import save_annotations
from mmskel.layouts import get_layout
from mmskel.prepare.summary import (
    compute_frame_count_statistics,
    compute_person_count_histogram,
    count_labels_per_split,
    summarize_annotation_file,
)


@pytest.fixture
def ann_file(tmp_path):
    one, two = np.float32([make_motion(4, 15)]), np.float32([make_motion(6, 15, 1), make_motion(6, 15, 2)])
    two[:, 0] = 0
    two[0, :, 0] = np.nan
    nearly = one.copy()
    nearly[0, 0, 0, 0] += 0.001
    arrays = {"one": one, "two": two, "copy": one, "nearly": nearly, "nobody": one[:, :2] * 0}
    clips = [Clip(name, array, None, int(name == "two")) for name, array in arrays.items()]
    splits = {"train": ["one", "two"], "val": ["copy", "nearly", "nobody", "two", "gone"]}
    save_annotations(tmp_path / "set.pkl", clips, splits, get_layout("sbu"), ["sit", "hug\x1b[2J", "unused"])
    return tmp_path / "set.pkl"


def test_summary_counts_clips_missing_joints_and_data_leakage(ann_file):
    summary = summarize_annotation_file(ann_file)
    label_counts = count_labels_per_split(summary.annotations)
    assert [(split, counts.total()) for split, counts in label_counts] == [("all", 5), ("train", 2), ("val", 4)]
    assert label_counts[0][1] == {0: 4, 1: 1}
    assert (
        compute_frame_count_statistics(summary.annotations),
        compute_person_count_histogram(summary.annotations),
        summary.empty_frame_count,
    ) == (
        (2, 4, 6),
        {0: 1, 1: 3, 2: 1},
        3,
    )
    assert summary.missing_joint_fractions == pytest.approx([5 / 22] + [0] * 14)
    assert (summary.empty_clip_names, summary.unknown_ids) == (["nobody"], {"val": ["gone"]})
    assert summary.leaked_clips == {"val": [("copy", "one"), ("nearly", "one"), ("two", "two")]}


def test_check_prints_the_summary_with_escaped_names(ann_file, capsys):
    assert run_command(argparse.Namespace(ann_file=ann_file, write_labels=None)) == 0
    printed = capsys.readouterr().out
    assert all(
        text in printed for text in (r"hug\x1b[2J", "head 22.7%", "(3): copy = one, nearly = one, two", "(1): nobody")
    )


def test_check_accepts_an_mmaction2_file_without_a_layout(tmp_path, capsys):
    (tmp_path / "set.pkl").write_bytes(pickle.dumps([{"frame_dir": "a", "label": 0, "keypoint": make_motion()}]))
    assert run_command(argparse.Namespace(ann_file=tmp_path / "set.pkl", write_labels=None)) == 0
    assert "Joints: 25 (xyz), no stored layout" in capsys.readouterr().out
