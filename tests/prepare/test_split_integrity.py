"""Near-duplicates, the spellings of a subject and test files without a person, in ``prepare`` and ``check``."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

from mmskel.data.intervals import Interval
from mmskel.data.splits import normalize_subject
from mmskel.io.annotations.storage import load_annotations
from mmskel.prepare.prepare import prepare

CASES = Path(__file__).parents[1] / "cases"
SUBJECT_PATTERN = "/([^_/]+)_"


def make_keypoint(seed):
    return np.random.default_rng(seed).uniform(1, 400, (12, 17, 2)).astype(np.float32)


def save_array(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, array)


def prepare_files(directory, output, **options):
    return prepare("files", directory, output, layout="coco", **options)


def get_split_by_name(annotations):
    return {name: split for split in ("dev_train", "dev_val", "val") for name in annotations.splits[split]}


def edit_file(path, edit):
    contents = pickle.loads(path.read_bytes())
    del contents["checksum"]
    edit(contents)
    path.write_bytes(pickle.dumps(contents, 5))


def test_prepare_and_check_report_near_duplicates(mmskel):
    output = mmskel("prepare", "files", CASES / "near_duplicates/clips", "--layout", "coco", "-o", "set.pkl")
    for text in (output, mmskel("check", "set.pkl")):
        assert "(3): val/kick/b.npy = train/kick/a.npy, val/reach/b.npy = train/reach/a.npy, val/wave/b.csv =" in text


def test_added_copies_follow_their_originals_and_move_none(tmp_path):
    for index in range(30):
        save_array(tmp_path / f"clips/c{index % 2}/{index}.npy", make_keypoint(index))
    expected = get_split_by_name(prepare_files(tmp_path / "clips", tmp_path / "a.pkl").annotations)
    for index in range(30):
        keypoint = make_keypoint(index)
        copy = (keypoint[1:], keypoint.astype(np.float16), keypoint.round(2))[index % 3]
        save_array(tmp_path / f"clips/c{index % 2}/{index}.copy.npy", copy)
    expected |= {name.replace(".npy", ".copy.npy"): split for name, split in expected.items()}
    for output in ("a.pkl", "b.pkl"):
        assert get_split_by_name(prepare_files(tmp_path / "clips", tmp_path / output).annotations) == expected
    for name in [name for name in expected if "copy" not in name]:
        (tmp_path / "clips" / name).unlink()
        del expected[name]
    assert get_split_by_name(prepare_files(tmp_path / "clips", tmp_path / "a.pkl").annotations) == expected


@pytest.mark.parametrize("seed", range(4))
def test_the_spellings_of_a_subject_share_a_split(tmp_path, seed):
    result = prepare_files(CASES / "subject_spellings/clips", tmp_path / "a.pkl", subject=SUBJECT_PATTERN, seed=seed)
    splits = get_split_by_name(result.annotations)
    pairs = {(clip.subject, splits[clip.name]) for clip in result.annotations.clips}
    assert sorted(subject for subject, _ in pairs) == ["04", "Anna", "Ben", "Carl"]


def test_subject_keys_ignore_only_case_leading_zeros_and_unicode_forms():
    groups = [
        ["S04", "s4", "\uff53\uff14", "s\u0664"],
        ["s40"],
        ["Zo\u00eb", "ZOE\u0308"],
        ["Zoe"],
        ["0", "00"],
        ["100"],
    ]
    keys = [set(map(normalize_subject, group)) for group in groups]
    assert all(len(group) == 1 for group in keys) and len(set().union(*keys)) == len(groups)


def test_predefined_splits_that_share_a_subject_are_reported(tmp_path):
    for index, name in enumerate(["train/a/S1_0", "train/b/s2_0", "val/a/s01_1", "test/a/S02_1"]):
        save_array(tmp_path / f"clips/{name}.npy", make_keypoint(index))
    text = " ".join(prepare_files(tmp_path / "clips", tmp_path / "a.pkl", subject=SUBJECT_PATTERN).messages)
    assert "train and val (data leakage): S1." in text and "train and test (data leakage): S02." in text


def test_a_previous_file_that_divides_a_subject_keeps_its_splits_with_a_warning(tmp_path):
    directory, output = CASES / "subject_spellings/clips", tmp_path / "a.pkl"
    names = [clip.name for clip in prepare_files(directory, output, subject=SUBJECT_PATTERN).annotations.clips]
    splits = {"val": [name for name in names if "/04_" in name], "train": [n for n in names if "/04_" not in n]}
    edit_file(output, lambda contents: contents.update(split=splits))
    result = prepare_files(directory, output, subject=SUBJECT_PATTERN)
    assert result.annotations.splits["val"] == splits["val"]
    assert "Delete that file to draw new splits" in " ".join(result.messages)


def test_files_with_labels_store_that_subjects_were_drawn(tmp_path):
    records = [{"frame_dir": f"s{i // 2}_{i}", "label": i % 2, "keypoint": make_keypoint(i)[None]} for i in range(20)]
    (source := tmp_path / "list.pkl").write_bytes(pickle.dumps(records))
    splits = prepare_files(source, output := tmp_path / "a.pkl", subject=r"s(\d+)_").annotations.splits
    assert load_annotations(output).stored_split_settings == "0.2 of the subjects, seed 0"

    def imitate_release(contents):
        contents["mmskel"]["drawn"] = "0.2 of the clips, seed 0"
        contents["split"] = {"train": splits["val"], "val": splits["train"]}

    edit_file(output, imitate_release)
    assert prepare_files(source, output, subject=r"s(\d+)_").annotations.splits["val"] == splits["train"]


def test_empty_test_clips_are_stored_and_named(tmp_path):
    shutil.copytree(CASES / "empty_test_clips/clips", tmp_path / "clips")
    for split in ("train", "val"):
        save_array(tmp_path / f"clips/{split}/kick/frameless.npy", np.zeros((0, 17, 3), np.float32))
    result = prepare_files(tmp_path / "clips", tmp_path / "a.pkl")
    annotations = load_annotations(tmp_path / "a.pkl")
    empty_names = [clip.name for clip in annotations.clips if clip.is_empty]
    assert len(annotations.splits["val"]) == 7 and len(empty_names) == 4 and not result.leaked_clips
    assert f"count as errors (4): {', '.join(empty_names)}." in " ".join(result.messages)
    assert result.empty_clip_names == ["train/kick/frameless.npy"]


@pytest.mark.parametrize("subject", [None, SUBJECT_PATTERN])
def test_empty_clips_are_drawn_like_others_and_move_none(tmp_path, subject):
    for index in range(30):
        save_array(tmp_path / f"clips/c{index % 2}/s{index // 2}_{index}.npy", make_keypoint(index))
    before = get_split_by_name(prepare_files(tmp_path / "clips", tmp_path / "a.pkl", subject=subject).annotations)
    for name in before:
        save_array(tmp_path / "clips" / f"{name}.empty.npy", 0 * make_keypoint(0))
    result = prepare_files(tmp_path / "clips", tmp_path / "b.pkl", subject=subject)
    after = get_split_by_name(result.annotations)
    added = {name.removesuffix(".empty.npy"): split for name, split in after.items() - before.items()}
    assert before.items() < after.items() and set(added.values()) == {"val"}
    assert len(added) + len(result.empty_clip_names) == 30 and len(added) < 15
    assert not subject or added.keys() == {name for name, split in before.items() if split == "val"}


@pytest.mark.parametrize("frame_count", [0, 12])
def test_an_empty_test_recording_keeps_its_actions(tmp_path, frame_count):
    save_array(tmp_path / "raw/train/a.npy", make_keypoint(0))
    save_array(tmp_path / "raw/val/b.npy", np.zeros((frame_count, 17, 2), np.float32))
    (tmp_path / "labels.csv").write_text("file,label,start,end\ntrain/a.npy,wave,2,6\nval/b.npy,wave,3,9\n")
    prepare("recordings", tmp_path / "raw", tmp_path / "a.pkl", layout="coco", labels=tmp_path / "labels.csv")
    recording = load_annotations(tmp_path / "a.pkl").clips[1]
    assert recording.is_empty and recording.intervals == [Interval(0, 3, 9)]


def test_subjects_that_differ_only_in_separators_are_reported_but_not_merged(tmp_path):
    subjects = ["Bob-2", "bob 2", "1-12", "11-2", "S04", "s4"]
    for index, subject in enumerate(2 * subjects):
        save_array(tmp_path / f"clips/c{index // 6}/{subject}_{index}.npy", make_keypoint(index))
    result = prepare_files(tmp_path / "clips", tmp_path / "a.pkl", subject=SUBJECT_PATTERN)
    assert "count as different persons: 'Bob-2' and 'bob 2'. " in " ".join(result.messages)
    assert {clip.subject for clip in result.annotations.clips} == {*subjects[:5]}


def test_prepare_and_check_count_no_person_in_an_empty_clip(mmskel):
    output = mmskel("prepare", "files", CASES / "empty_test_clips/clips", "--layout", "coco", "-o", "set.pkl")
    for text in (output, mmskel("check", "set.pkl")):
        assert "Persons: 0 in 3 clips, 1 in " in text
