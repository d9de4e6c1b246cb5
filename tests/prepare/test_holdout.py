import pickle
import re
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmskel.data.clip import Clip
from mmskel.errors import InputError
from mmskel.io.annotations.storage import load_annotations
from mmskel.prepare.prepare import prepare
from mmskel.prepare.splits.holdout import Holdout
from mmskel.prepare.splits.settings import SplitSettings, parse_split_settings


def make_keypoint(number):
    return np.random.default_rng(number).uniform(1, 400, (1, 3, 17, 2)).astype(np.float32)


def make_clips(numbers):
    return [Clip(str(number), make_keypoint(number), label=number % 2) for number in numbers]


@pytest.fixture
def add_clips(tmp_path):
    def write_clips(numbers):
        for number in numbers:
            path = tmp_path / "clips" / ("sit", "wave")[number % 2] / f"s{number // 4}_{number}.npy"
            path.parent.mkdir(parents=True, exist_ok=True)
            np.save(path, make_keypoint(number))

    return write_clips


@pytest.fixture
def prepare_splits(tmp_path):
    def run_prepare(output="set.pkl", **options):
        prepare("files", tmp_path / "clips", tmp_path / output, layout="coco", **options)
        return {name: set(ids) for name, ids in load_annotations(tmp_path / output).splits.items()}

    return run_prepare


@given(st.sets(st.integers(40, 400), max_size=60), st.integers(0, 99))
def test_no_clip_changes_split_when_others_are_added(others, seed):
    base_names = {str(number) for number in range(40)}
    holdout = Holdout(0.3, seed)
    assert holdout.draw_val(make_clips([*others, *range(40)])) & base_names == holdout.draw_val(make_clips(range(40)))


def test_val_fraction_is_met_on_average():
    assert len(Holdout(0.2, 0).draw_val(make_clips(range(2000)))) == pytest.approx(
        400, abs=3 * (2000 * 0.2 * 0.8) ** 0.5
    )


@given(st.integers(3, 8), st.integers(0, 999), st.sampled_from([0.01, 0.2, 0.99]))
def test_a_tiny_dataset_trains_every_class_and_has_a_nonempty_val(count, seed, fraction):
    val_names = Holdout(fraction, seed).draw_val(make_clips(range(count)))
    assert val_names and {clip.label for clip in make_clips(range(count)) if clip.name not in val_names} == {0, 1}


@pytest.mark.parametrize("subject", [None, r"/s(\d+)_"])
def test_a_dataset_that_grows_clip_by_clip_keeps_its_splits(add_clips, prepare_splits, subject):
    before = {}
    for number in range(24):
        add_clips([number])
        after = prepare_splits(subject=subject)
        assert all(names <= after[split] for split, names in before.items())
        before = after
    assert before["dev_train"] | before["dev_val"] == before["train"] and before["val"] and before["dev_val"]


def test_duplicates_and_subjects_share_a_split(add_clips, prepare_splits, tmp_path):
    add_clips(range(40))
    by_subject = prepare_splits("subjects.pkl", subject=r"/s(\d+)_")
    subjects = [{name.split("/")[1].split("_")[0] for name in by_subject[s]} for s in ("dev_train", "dev_val", "val")]
    assert all(subjects) and sum(map(len, subjects)) == 10
    shutil.copytree(tmp_path / "clips/sit", tmp_path / "clips/wave/copies")
    val = prepare_splits()["val"]
    assert (
        {name[4:] for name in val if name.startswith("sit")} == {name[12:] for name in val if "copies" in name} != set()
    )


def test_another_seed_redraws_unless_the_file_has_no_split_settings(add_clips, prepare_splits, tmp_path):
    add_clips(range(40))
    first, second = prepare_splits(seed=0), prepare_splits(seed=1)
    assert first["val"] != second["val"]
    data = pickle.loads((tmp_path / "set.pkl").read_bytes())
    del data["mmskel"]["drawn"], data["checksum"]
    (tmp_path / "set.pkl").write_bytes(pickle.dumps(data, 5))
    assert prepare_splits(seed=0) == second


def test_an_input_is_not_replaced_by_default(add_clips, tmp_path):
    add_clips(range(4))
    prepare("files", tmp_path / "clips", clip := tmp_path / "clips/sit/own.pkl", layout="coco")
    contents = clip.read_bytes()
    with pytest.raises(InputError, match="is an input"):
        prepare("files", tmp_path / "clips", clip, layout="coco")
    assert clip.read_bytes() == contents


@pytest.mark.parametrize(("count", "fraction", "is_reassigned"), [(4, 0.001, True), (4, 0.999, True), (40, 0.3, False)])
def test_prepare_reports_reassigned_clips(add_clips, tmp_path, count, fraction, is_reassigned):
    add_clips(range(count))
    messages = prepare("files", tmp_path / "clips", tmp_path / "set.pkl", layout="coco", val_fraction=fraction).messages
    assert any("only while -o names the same file" in message for message in messages) == is_reassigned


def test_a_val_fraction_of_zero_trains_on_every_clip(add_clips, prepare_splits):
    add_clips(range(4))
    splits = prepare_splits(val_fraction=0)
    assert (len(splits["train"]), len(splits["val"])) == (4, 0)


@pytest.mark.slow
def test_an_empty_val_split_trains_and_is_rejected_by_test(add_clips, prepare_splits, mmskel):
    add_clips(range(4))
    prepare_splits(val_fraction=0)
    options = "tacnn", "--ann-file", "set.pkl", "--work-dir", "run"
    assert "Training is done" in mmskel("train", *options, "--epochs", 1)
    assert "has no clips in its split 'val'" in mmskel("test", *options, status=1)


def test_a_class_missing_from_val_is_reported_with_a_seed_that_covers_it(add_clips, prepare_splits, tmp_path):
    add_clips(range(8))
    bad_seed = next(
        seed for seed in range(99) if Holdout(0.2, seed).draw_val(make_clips(range(8))) <= {"0", "2", "4", "6"}
    )
    messages = " ".join(prepare("files", tmp_path / "clips", tmp_path / "a.pkl", layout="coco", seed=bad_seed).messages)
    assert "no test measures them: wave." in messages
    drawn = prepare_splits(seed=int(re.search(r"--seed (\d+)", messages)[1]))
    assert all({name.split("/")[0] for name in drawn[split]} == {"sit", "wave"} for split in ("train", "val"))


def test_split_directory_aliases_and_unicode_forms_are_normalized(tmp_path):
    for index, directory in enumerate(
        ["Training/cafe\u0301", "Training/sit", "Validation/caf\u00e9", "Validation/sit"]
    ):
        (tmp_path / "clips" / directory).mkdir(parents=True)
        np.save(tmp_path / "clips" / directory / "a.npy", make_keypoint(index))
    data = prepare("files", tmp_path / "clips", tmp_path / "a.pkl", layout="coco").annotations
    assert data.classes == ["caf\u00e9", "sit"]
    assert [name.split("/")[0] for name in data.splits["val"]] == ["Validation"] * 2


def test_split_settings_parse_from_the_released_strings():
    assert parse_split_settings("0.2 of the clips, seed 0") == SplitSettings(0.2, by_subject=False, seed=0)
    assert parse_split_settings("1e-05 of the subjects, seed -3") == SplitSettings(1e-5, by_subject=True, seed=-3)
    assert parse_split_settings("half of the clips, seed 0") is parse_split_settings("") is None
