import argparse
import pickle
import runpy
import zipfile

import numpy as np
import pytest
import raw_files as raw

from mmskel.cli import prepare as prepare_command
from mmskel.errors import InputError
from mmskel.io.annotations.storage import load_annotations
from mmskel.layouts import get_layout
from mmskel.prepare.datasets.ntu_missing import NTU_MISSING_CLIPS
from mmskel.prepare.prepare import prepare
from mmskel_ext.compat import MMACTION_DIRECTORY


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out/set.pkl"


@pytest.fixture
def directory(tmp_path):
    return tmp_path / "raw"


def prepare_and_load(dataset, directory, output, **options):
    prepare(dataset, directory, output, **options)
    return load_annotations(output)


def run_command(dataset, directory, output, **options):
    unset = dict.fromkeys(["layout", "axes", "channels", "pose_model", "missing", "subject", "workers", "overwrite"])
    unset |= dict.fromkeys(["labels", "fps", "idle", "columns", "joint_order", "keep_missing", "actors", "elan_offset"])
    return prepare_command.run_command(
        argparse.Namespace(dataset=dataset, raw=[directory], output=output, val_fraction=0.2, seed=0, **unset | options)
    )


def save_array(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, array)


def write_user_clips(directory, classes=("sit", "wave"), subjects=5):
    for label, name in enumerate(classes):
        for index in range(2 * subjects):
            save_array(
                directory / name / f"s{index // 2}_{index % 2}.npy",
                raw.make_pixel_keypoints(3, seed=100 * label + index),
            )


@pytest.mark.parametrize("dataset", ["ntu60", "ntu120"])
def test_ntu_equals_mmaction2s_converter(tmp_path, directory, output, dataset):
    raw.write_ntu_set(directory)
    for subject in range(1, 107 if dataset == "ntu120" else 41):
        name = raw.format_ntu_name(1 + subject % 17, 1 + subject % 3, subject, 2, int(dataset[3:]))
        raw.write_ntu(directory / f"{name}.skeleton", raw.make_motion(1, 25, subject)[None])
    runpy.run_path(str(MMACTION_DIRECTORY / ".mim/tools/data/skeleton/gen_ntu_rgbd_raw.py"))["gendata"](
        directory, tmp_path, None, dataset
    )
    expected, actual = (
        load_annotations(tmp_path / f"{dataset}_3d.pkl"),
        prepare_and_load(dataset, directory, output, workers=2),
    )
    for actual_clip, expected_clip in zip(
        actual.clips, sorted(expected.clips, key=lambda clip: clip.name), strict=True
    ):
        assert (actual_clip.name, actual_clip.label) == (expected_clip.name, expected_clip.label)
        np.testing.assert_array_equal(actual_clip.keypoint, expected_clip.keypoint, strict=True)
    assert len(expected.splits) == 4 and all(
        actual.splits[name] == sorted(ids) for name, ids in expected.splits.items()
    )
    assert (len(set(actual.classes)), actual.classes[59]) == (int(dataset[3:]), "walk apart")
    dev_train, dev_val = actual.splits["xsub_dev_train"], actual.splits["xsub_dev_val"]
    assert dev_val and sorted(dev_train + dev_val) == actual.splits["xsub_train"]
    assert not {name[8:12] for name in dev_train} & {name[8:12] for name in dev_val}


def test_ntu_is_read_from_zips_without_extracting_them(tmp_path, directory, output):
    clips = raw.write_ntu_set(directory, actions=(1, 61))
    zips = [tmp_path / "zips/a.zip", tmp_path / "zips/b.zip"]
    zips[0].parent.mkdir()
    for path, action in zip(zips, ("A001", "A061"), strict=True):
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(f"__MACOSX/._{raw.format_ntu_name()}.skeleton", "junk")
            for file in directory.glob(f"*{action}.skeleton"):
                archive.writestr(f"../{file.name}", file.read_bytes())
    before = set(tmp_path.rglob("*"))
    assert [clip.name for clip in prepare_and_load("ntu120", zips, output).clips] == sorted(clips)
    assert {clip.label for clip in prepare_and_load("ntu60", zips[0].parent, output).clips} == {0}
    assert set(tmp_path.rglob("*")) - before == {output, output.parent}
    with zipfile.ZipFile(zips[0], "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(f"{raw.format_ntu_name(9)}.skeleton", bytes(9_000_000))
    assert "decompressed size is over the limit" in prepare("ntu60", zips, output).read_errors[0]
    zips[0].write_bytes(zips[0].read_bytes()[:-99])
    with pytest.raises(InputError, match=r"a\.zip is not a valid zip"):
        prepare("ntu60", zips, output)


def test_ntu_skips_truncated_empty_and_listed_clips(tmp_path, directory, output, capsys):
    truncated, empty, listed, *valid_names = raw.write_ntu_set(directory, actions=(1,))
    (directory / f"{truncated}.skeleton").write_bytes((directory / f"{truncated}.skeleton").read_bytes()[:400])
    raw.write_text(directory / f"{empty}.skeleton", raw.format_ntu_text([[], []]))
    missing = raw.write_text(tmp_path / "missing.txt", f"Samples to ignore:\r\n\r\n{listed}\r\n")
    assert run_command("ntu60", directory, output, missing=missing) == 1
    printed = capsys.readouterr()
    assert f"{truncated}.skeleton: line 8: " in printed.err and "left out: 1" in printed.err
    assert "2 clips (the standard set has 56,578)" in printed.out and f"(1): {empty}" in printed.out
    assert [clip.name for clip in load_annotations(output).clips] == valid_names


@pytest.mark.parametrize(
    ("dataset", "all_count", "standard_count"), [("ntu60", 56_880, 56_578), ("ntu120", 114_480, 113_945)]
)
def test_ntu_leaves_out_the_authors_missing_skeletons_by_default(dataset, all_count, standard_count, directory, output):
    assert sum(int(name[-3:]) <= int(dataset[3:]) for name in NTU_MISSING_CLIPS) == all_count - standard_count
    names, listed = sorted(raw.write_ntu_set(directory, actions=(1,))), "S001C002P005R002A008"
    raw.write_ntu(directory / f"{listed}.skeleton", raw.make_motion(seed=99)[None])
    for keep_missing, expected in ((False, names), (True, sorted([*names, listed]))):
        result = prepare(dataset, directory, output, keep_missing=keep_missing, workers=1)
        assert [clip.name for clip in result.annotations.clips] == expected and result.messages[0].endswith(": 1.")
    with pytest.raises(InputError, match="only one"):
        prepare(dataset, directory, output, missing="list.txt", keep_missing=True)


def test_nucla_val_unique_excludes_duplicates_of_training_clips(directory, output, capsys):
    raw.write_nucla_set(directory / "deep/er", labels=(1, 10))
    raw.write_nucla(directory / "deep/er", raw.make_motion(12, 20, 0), 1, subject=2, view=3)
    assert run_command("nucla", directory, output) == 0
    assert "(1): a01_s02_e00_v03 = a01_s01_e00_v01" in capsys.readouterr().out
    data = load_annotations(output)
    sizes = {"train": 8, "val": 5, "val_unique": 4, "dev_train": 4, "dev_val": 4, "devview_train": 4, "devview_val": 4}
    assert {name: len(ids) for name, ids in data.splits.items()} == sizes
    assert "a01_s02_e00_v03" not in data.splits["val_unique"] and data.classes[data.clips[-1].label] == "carry"
    assert all(f"_{clip.subject}_e" in clip.name for clip in data.clips)


def test_sbu_is_stored_in_meters_with_five_folds(directory, output):
    raw.write_sbu_set(directory)
    raw.write_text(directory / "s01s02/01/001/skeleton_pos.txt", "7" + ",0.25,0.75,2" * 29 + ",0,0,0\r\n")
    corrupt_path = raw.write_text(directory / "s01s02/03/001/skeleton_pos.txt", "\n7,0.5,0.5\n")
    assert prepare("sbu", directory, output).read_errors == [f"{corrupt_path}: line 2: expected 91 numbers, got 3."]
    data = load_annotations(output)
    np.testing.assert_allclose(data.clips[0].keypoint[1, 0, -2:], [[0.64, -0.48, 2.56], [0, 0, 0]], rtol=1e-6)
    np.testing.assert_allclose(data.clips[1].keypoint[0], raw.make_motion(12, 15, 1, (-0.5, 0, 2)), atol=1e-5)
    assert {clip.subject for clip in data.clips} == set(raw.SBU_PAIRS)
    for fold, pair in enumerate(raw.SBU_PAIRS, 1):
        assert data.splits[f"fold{fold}_val"] == [f"{pair}_01_001", f"{pair}_02_001"]
        assert [len(data.splits[f"fold{fold}_{name}"]) for name in ("train", "dev_train", "dev_val")] == [8, 6, 2]


def test_shrec_has_both_label_sets(directory, output):
    clips = raw.write_shrec_set(directory / "HandGestureDataset_SHREC2017")
    coarse, fine = prepare_and_load("shrec", directory, output), load_annotations(output, "label28")
    last = coarse.clips[-1]
    np.testing.assert_allclose(last.keypoint[0], clips[last.name], rtol=1e-6)
    assert {clip.subject for clip in coarse.clips} == {"subject_1", "subject_2", "subject_10"}
    assert (coarse.num_classes, coarse.classes[last.label]) == (14, "tap")
    assert (fine.num_classes, fine.classes[fine.clips[-1].label]) == (28, "tap (whole hand)")
    for split, subject in (("val", "subject_1"), ("dev_train", "subject_2"), ("dev_val", "subject_10")):
        assert {name.split("/")[2] for name in coarse.splits[split]} == {subject}


def test_files_in_mixed_formats_with_special_characters_are_read(directory, output, capsys):
    names, clip = ["<b>é t", "=1+1", "bell\x1b[2J"], raw.make_pixel_keypoints(4)
    clip[0, 0] = np.nan
    save_array(directory / "train" / names[0] / "a.npy", clip)
    raw.write_text(
        directory / "train" / names[1] / "b.csv",
        raw.format_wide_csv(clip[..., :2] + 1, get_layout("coco").joints, "xy"),
    )
    raw.write_openpose(directory / "train" / names[2] / "c", [[pose] for pose in raw.make_pixel_keypoints(4, seed=1)])
    save_array(directory / "train" / names[2] / "nobody.npy", clip[:0])
    save_array(directory / "val" / names[1] / "d.npy", raw.make_pixel_keypoints(4, seed=2))
    for ignored_name in (".DS_Store", "train/.DS_Store", f"val/{names[1]}/Thumbs.db", "layout.json"):
        raw.write_text(directory / ignored_name, "junk")
    assert run_command("files", directory, output, layout="coco") == 0
    printed, data = capsys.readouterr().out, load_annotations(output)
    assert r"train/bell\x1b[2J/nobody.npy" in printed and "\x1b" not in printed
    assert (data.classes, data.splits["val"]) == (names, ["val/=1+1/d.npy"])
    assert [(clip.label, clip.channels) for clip in data.clips] == [(0, "xyc"), (1, "xyc"), (2, "xyc"), (1, "xyc")]
    assert all(clip.keypoint[0, 0, 0].tolist() == [0, 0] and clip.score[0, 0, 0] == 0 for clip in data.clips[:2])


def test_the_stored_layout_has_the_channels_of_the_data(directory, output):
    save_array(directory / "sit/a.npy", raw.make_pixel_keypoints()[..., :2])
    assert prepare_and_load("files", directory, output, layout="coco").layout.channels == "xy"
    save_array(directory / "sit/a.npy", raw.make_motion(4, 17))
    with pytest.raises(InputError, match=r"nothing was written.*a\.npy.*--channels xyz"):
        prepare("files", directory, output, layout="coco")
    assert prepare_and_load("files", directory, output, layout="coco", channels="xyz").layout.channels == "xyz"


@pytest.mark.parametrize(
    ("dataset", "options", "message"),
    [
        ("files", {}, "needs .*--layout"),
        ("files", {"layout": "coco", "val_fraction": 1}, "between 0 and 1"),
        ("files", {"layout": "coco", "subject": r"s\d"}, "one group"),
        ("files", {"layout": "coco", "subject": "(s1)"}, "no subject in 'sit/s0_0.npy'"),
        ("nucla", {"layout": "coco"}, "--layout is for"),
        ("nucla", {}, "not clips .*all_sqe"),
        ("shrec", {}, "train_gestures.txt"),
    ],
)
def test_invalid_options_are_rejected_and_nothing_is_written(directory, output, dataset, options, message):
    write_user_clips(directory, subjects=1)
    with pytest.raises(InputError, match=message):
        prepare(dataset, directory, output, **options)
    assert not output.parent.exists()


def test_a_class_that_is_only_in_val_is_rejected(directory, output):
    write_user_clips(directory / "train", ["sit"], 1)
    write_user_clips(directory / "val", ["Sit"], 1)
    with pytest.raises(InputError, match="no training example: Sit"):
        prepare("files", directory, output, layout="coco")


def test_a_foreign_file_is_replaced_only_with_overwrite(tmp_path, directory):
    write_user_clips(directory, subjects=1)
    output, contents = tmp_path / "set.pkl", pickle.dumps({"split": {}, "annotations": []}, 5)
    output.write_bytes(contents)
    with pytest.raises(InputError, match="--overwrite"):
        prepare("files", directory, output, layout="coco")
    assert output.read_bytes() == contents
    assert len(prepare_and_load("files", directory, output, layout="coco", overwrite=True).clips) == 4
