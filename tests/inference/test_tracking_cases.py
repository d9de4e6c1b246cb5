"""Tracking errors through newly trained default models, and what the commands report about them."""

from pathlib import Path

import numpy as np
import pytest
import torch

from mmskel import load_model
from mmskel_ext.apis.options import configure
from mmskel_ext.config.resolve import resolve_config
from mmskel_ext.models.data_preprocessor import SkeletonPreprocessor

CASES = Path(__file__).parents[1] / "cases"


def test_commands_report_what_cleaning_changes(mmskel):
    case = CASES / "hidden_joint_low_likelihood"
    options = "--layout", case / "mouse.json", "-o", "data.pkl"
    assert "cleaning will change 0 of 288 frames" in mmskel("prepare", "files", case / "clips", *options)
    assert "0 of 1,440 joints and 0 of 6 persons" in mmskel("check", "data.pkl")
    assert "Cleaning changed 0 of" in mmskel("train", "tacnn", "--ann-file", "data.pkl", "--epochs", 1)
    hidden, blanked = (
        mmskel("predict", "work_dirs/tacnn", case / name / "rear_9.csv") for name in ("hidden", "blanked")
    )
    assert "Cleaning changed" in hidden and "Cleaning" not in blanked
    assert hidden.splitlines()[0].replace("/hidden/", "/blanked/") == blanked.splitlines()[0]


def test_a_still_partner_reaches_the_network(mmskel):
    directory = CASES / "still_partner_dropped/clips"
    mmskel("prepare", "files", directory, "--layout", "coco", "-o", "data.pkl")
    preprocessor = SkeletonPreprocessor(
        num_classes=2, **resolve_config(configure("tacnn", "data.pkl")).model.data_preprocessor
    )
    inputs = preprocessor({"inputs": [torch.from_numpy(np.load(path)) for path in directory.glob("*/*.npy")]})["inputs"]
    assert inputs.present.tolist() == [[True, True]] * 6 and inputs.data.flatten(2).any(2).all()


@pytest.mark.slow
def test_events_survive_an_onlooker_and_an_id_swap(mmskel):
    onlooker, ids = CASES / "onlooker_listed_first", CASES / "ids_swap_during_action"
    Path("rec/train").mkdir(parents=True), Path("rec/val").mkdir()
    actor, reach = np.load(onlooker / "actor_first.npy")[:1], np.load(ids / "steady.npy")[:1]
    for name, array in (("train/a", actor), ("train/b", reach), ("val/c", reach[:, ::-1])):
        np.save(f"rec/{name}.npy", array)
    rows = ["train/a.npy,wave,40,77", "train/a.npy,kick,143,182", "train/b.npy,reach,35,68", "val/c.npy,reach,30,63"]
    Path("labels.csv").write_text("\n".join(["file,label,start,end", *rows]))
    mmskel("prepare", "recordings", "rec", "--labels", "labels.csv", "--layout", "coco", "-o", "data.pkl")
    mmskel("train", "tacnn", "--ann-file", "data.pkl", "--epochs", 4)
    model = load_model("work_dirs/tacnn")
    for paths, expected in (
        (onlooker.iterdir(), {"wave": (40, 77), "kick": (143, 182)}),
        (ids.iterdir(), {"reach": (35, 68)}),
    ):
        first, second = map(model.events, paths)
        assert [(x.label, x.start, x.end) for x in first] == [(x.label, x.start, x.end) for x in second]
        np.testing.assert_allclose([x.score for x in first], [x.score for x in second], atol=0.02)
        assert [event.label for event in first] == list(expected)
        np.testing.assert_allclose([(event.start, event.end) for event in first], list(expected.values()), atol=8)


@pytest.mark.slow
def test_swapped_sides_keep_the_label(mmskel):
    case = CASES / "sides_swapped_for_some_frames"
    for path in (case / "clean").iterdir():
        for split in ("train", "val"):
            (directory := Path("clips", split, path.name.partition("_")[0])).mkdir(parents=True, exist_ok=True)
            np.save(directory / path.name, np.load(path)[:: 1 if split == "train" else -1])
    mmskel("prepare", "files", "clips", "--layout", "coco", "-o", "data.pkl")
    mmskel("train", "tacnn", "--ann-file", "data.pkl", "--no-validate")
    model, paths = load_model("work_dirs/tacnn"), list((case / "swapped").iterdir())
    assert [model.predict(path).label for path in paths] == [path.name.partition("_")[0] for path in paths]
