import csv
import json
import pickle
import shutil

import numpy as np
import pytest
from helpers import SMALL_BATCH_OPTIONS, format_cfg_options, have_equal_weights, write_edited_pickle
from hypothesis import given
from hypothesis import strategies as st

from mmskel import load_model
from mmskel.data.clip import Clip, Recording
from mmskel.data.intervals import Interval
from mmskel.io.annotations.storage import save_annotations
from mmskel.tasks.detection.settings import derive_event_settings
from mmskel_ext.apis.options import configure
from mmskel_ext.apis.train import train
from mmskel_ext.datasets.folds import assign_folds
from mmskel_ext.datasets.synthetic import LAYOUT, SOLO_CLASSES, generate_recording, write_synthetic_set


def add_subjects(data):
    for record in data["annotations"]:
        split, *_, index = record["frame_dir"].split("_")
        record["subject"] = split + index


@pytest.fixture(scope="module")
def cross_validation(ann_file, tmp_path_factory):
    """An annotation file of five subjects, and a work dir with two folds trained on it."""
    directory = tmp_path_factory.mktemp("folds")
    subject_file = write_edited_pickle(ann_file, directory / "subjects.pkl", add_subjects)
    train(configure("tacnn", subject_file, directory / "runs", cfg_options=SMALL_BATCH_OPTIONS), epochs=2, folds=2)
    return subject_file, directory / "runs"


@given(
    st.lists(st.tuples(*[st.integers(0, maximum) for maximum in (30, 3, 5)]), min_size=3, max_size=60), st.booleans()
)
def test_folds_keep_duplicates_and_subjects_together(rows, by_subject):
    clips = [
        Clip(str(index), np.full((1, 1, 2, 3), content + 1.0), label=label, subject=f"s{content % 7}" * by_subject)
        for index, (content, label, _) in enumerate(rows)
    ]
    groups = [content % 7 if by_subject else content for content, _, _ in rows]
    count = min(len(set(groups)), 2 + rows[0][2])
    if count > 1:
        folds = assign_folds(clips, count).tolist()
        assert len(set(zip(groups, folds, strict=True))) == len(set(groups)) and set(folds) == set(range(count))


def test_folds_without_subjects_are_stratified_by_class():
    labels = np.repeat([0, 1, 2], [30, 9, 3])
    clips = [Clip(str(index), np.full((1, 1, 2, 3), index + 1.0), label=label) for index, label in enumerate(labels)]
    folds = assign_folds(clips, 3)
    assert [np.bincount(labels[folds == fold]).tolist() for fold in range(3)] == [[10, 3, 1]] * 3
    assert assign_folds(clips[::-1], 3).tolist() == folds[::-1].tolist()


def test_folds_of_recordings_are_stratified_by_action_class():
    actions = [[Interval(index % 3, 0, 1)] * (index < 18) for index in range(21)]  # the last three have no action
    recordings = [
        Recording(str(index), np.full((1, 1, 2, 3), index + 1.0), intervals=rows) for index, rows in enumerate(actions)
    ]
    folds = assign_folds(recordings, 3)
    for fold in range(3):
        tested = [recordings[index].labels for index in np.flatnonzero(folds == fold)]
        assert sorted(tested) == [[], [0], [0], [1], [1], [2], [2]]


def test_every_clip_is_tested_once_by_a_run_without_its_subject(mmskel, cross_validation, tmp_path):
    subject_file, runs = cross_validation
    output = mmskel("test", "tacnn", "--work-dir", runs, "--json", "r.json", "--dump", "d.pkl", "--show-dir", "s")
    fused = json.loads((tmp_path / "r.json").read_text())["fused"]
    top1 = [fold["top1"] for fold in fused["folds"]]
    assert (fused["top1"], fused["std"]["top1"]) == pytest.approx((np.mean(top1), abs(top1[0] - top1[1]) / 2**0.5))
    assert (
        "mean of 2 folds" in output
        and "standard deviation" in output
        and "optimistic" not in output
        and "leakage" not in output
    )
    tested = [record["frame_dir"] for record in pickle.loads((tmp_path / "d.pkl").read_bytes())]
    assert sorted(tested) == sorted(
        record["frame_dir"] for record in pickle.loads(subject_file.read_bytes())["annotations"]
    )
    mmskel("test", runs / "fold2of2_joint/config.py", "--json", "one.json", "--show-dir", "s")
    assert json.loads((tmp_path / "one.json").read_text())["fused"] == fused["folds"][1]
    assert "was trained on" in mmskel("test", "tacnn", "--work-dir", runs, "--split", "train", status=1)


def test_on_other_data_the_folds_are_fused(mmskel, cross_validation, tmp_path):
    write_synthetic_set(tmp_path / "new.pkl", train=1, val=1, seed=9)
    output = mmskel("test", "tacnn", cross_validation[1], "--ann-file", "new.pkl")
    assert "joint, fold2of2" in output and "95% confidence interval" in output and "names no subjects" in output


def test_work_dir_rejects_other_folds_and_resumes_its_own(mmskel, cross_validation, ann_file, tmp_path):
    subject_file, runs = cross_validation
    shutil.copytree(runs, tmp_path / "runs")
    command = [
        "train",
        "tacnn",
        "--work-dir",
        "runs",
        "--jobs",
        1,
        *format_cfg_options(SMALL_BATCH_OPTIONS),
        "--ann-file",
    ]
    assert "number of folds" in mmskel(*command, subject_file, "--folds", 3, status=1)
    assert "training data" in mmskel(*command, ann_file, "--folds", 2, status=1)
    assert "at least 6 subjects, but there are 5" in mmskel(*command, subject_file, "--folds", 6, status=1)
    for name in ("final.pth", "epoch_2.pth"):
        (tmp_path / "runs/fold2of2_joint" / name).unlink()
    assert "no finished run for joint in fold2of2" in mmskel("test", "tacnn", "runs")
    mmskel(*command, subject_file, "--resume")
    assert have_equal_weights(*(directory / "fold2of2_joint/final.pth" for directory in (runs, tmp_path / "runs")))


def test_recordings_are_cross_validated_and_their_folds_can_be_fused(mmskel, tmp_path):
    recordings = [generate_recording(np.random.default_rng(seed), str(seed)) for seed in range(2)]
    recordings[1].intervals = [Interval(label, start, start + 16) for label, start, *_ in recordings[1].intervals]
    assert len({derive_event_settings([recording], 7).bin_length for recording in recordings}) == 2
    save_annotations("long.pkl", recordings, {"train": ["0"], "val": ["1"]}, LAYOUT, SOLO_CLASSES)
    quick = format_cfg_options({"train_dataloader.dataset.windows": 32})
    mmskel("train", "tacnn", "--ann-file", "long.pkl", "--folds", 2, "--epochs", 1, "--jobs", 1, *quick)
    assert "2 recordings" in mmskel("test", "tacnn", "--json", "r.json")
    fused = json.loads((tmp_path / "r.json").read_text())["fused"]
    assert sum(fold["actions"] for fold in fused["folds"]) == sum(
        metrics["actions"] for metrics in fused["by_class"].values()
    )
    assert fused["std"]["frame_accuracy"] == pytest.approx(
        np.std([f["frame_accuracy"] for f in fused["folds"]], ddof=1)
    )
    assert load_model("work_dirs/tacnn").task.settings.bin_length == derive_event_settings(recordings, 7).bin_length
    with open("work_dirs/tacnn/report/events.csv", encoding="utf-8-sig") as file:
        ranked = sorted(csv.DictReader(file), key=lambda row: int(row["suspect_rank"]))
    label_scores = [float(row["label_score"]) for row in ranked]
    assert len(ranked) >= 14 and label_scores == sorted(label_scores)


def test_class_missing_from_the_split_is_reported(mmskel, ann_file, tacnn_dir, tmp_path):
    def drop_the_last_class(data):
        dropped = {record["frame_dir"] for record in data["annotations"] if record["label"] == 7}
        data["split"]["val"] = [name for name in data["split"]["val"] if name not in dropped]

    caveat = f"which the tested split lacks: {load_model(tacnn_dir).classes[7]}."
    incomplete_file = write_edited_pickle(ann_file, tmp_path / "incomplete.pkl", drop_the_last_class)
    for data, is_reported in ((ann_file, False), (incomplete_file, True)):
        assert (caveat in mmskel("test", "tacnn", tacnn_dir, "--ann-file", data, "--show-dir", "s")) == is_reported
        assert ("not in the test split" in (tmp_path / "s/report.html").read_text("utf-8")) == is_reported
