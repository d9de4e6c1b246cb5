"""Work directories that an earlier release wrote can be resumed. Never regenerate a fixture: add one.

Each archive holds an annotation file, the config ``experiment.py`` of a narrow SC4D, a finished joint run, and a bone
run that was interrupted after the first of two epochs. Large tensors repeat a short pattern, so that they compress.

The archive of folds has one of four folds finished and the second interrupted. Each fold tests one of the subjects
Anna, anna, 4 and 04, which now count as two. Anna's clip0 and anna's clip4 differ by one trimmed frame.
"""

import re
import sys
import tarfile
from pathlib import Path

import pytest
import torch
from helpers import ROOT
from mmengine import Config

from mmskel_ext.apis.options import configure
from mmskel_ext.apis.train import train
from mmskel_ext.engine import SkeletonRunner

STREAMS = ["joint", "bone"]


def extract_archive(name, directory):
    with tarfile.open(ROOT / f"tests/fixtures/work_dir_{name}_v1.tar.xz") as archive:
        archive.extractall(directory, filter="data")


@pytest.fixture(params=["clips", "recordings"])
def annotation_name(request, tmp_path, monkeypatch):
    """Extract an archive into the current directory, and return the name of its annotation file."""
    extract_archive(request.param, tmp_path)
    monkeypatch.chdir(tmp_path)
    return f"{request.param}.pkl"


def assert_only_the_second_epoch_is_trained(cfg, **arguments):
    stored_files = {path: path.read_bytes() for path in Path("runs").glob("*/*.pth")}
    _, bone_path = train(cfg, STREAMS, resume=True, **arguments)
    assert len(stored_files) == 2 and all(path.read_bytes() == data for path, data in stored_files.items())
    meta = torch.load(bone_path, weights_only=True)["meta"]
    assert (meta["epoch"], meta["seed"]) == (2, 7)


def test_resume_finishes_an_interrupted_run(annotation_name):
    assert_only_the_second_epoch_is_trained(configure("experiment.py", annotation_name, "runs"))


@pytest.mark.skipif(sys.platform != "linux", reason="The hashed config names its files through /proc/self/cwd.")
def test_overwrite_recognizes_the_recipe_hash_and_writes_the_same_config(annotation_name):
    config_path = Path("runs/bone/config.py")
    expected = config_path.read_text()
    config_path.unlink()
    cfg = configure("experiment.py")
    cfg.train_dataloader.dataset.pop("tuned", None)  # the recipe for recordings has gained these two since then
    cfg.default_hooks.pop("events", None)
    assert_only_the_second_epoch_is_trained(cfg, overwrite=True, epochs=2, seed=7)
    assert re.sub(r"(?m)^#.*\n", "", config_path.read_text()) == expected  # a comment marks the file as ours


def load_meta(path):
    return torch.load(path, weights_only=True)["meta"]


def test_runs_resume_on_their_own_folds_and_test_reports_the_leakage(mmskel, tmp_path):
    extract_archive("folds", tmp_path)
    arguments = "experiment.py", "--ann-file", "clips.pkl", "--work-dir", "runs"
    finished = Path("runs/fold1of4_joint/final.pth").read_bytes()
    identity = load_meta("runs/fold2of4_joint/epoch_1.pth")["trained_on"]["identity"]
    assert "keep their folds of release 0.3" in mmskel("train", *arguments, "--resume", "--jobs", 1)
    meta = load_meta("runs/fold2of4_joint/final.pth")
    assert (meta["epoch"], meta["seed"], meta["trained_on"]["identity"]) == (2, 7, identity)
    assert Path("runs/fold1of4_joint/final.pth").read_bytes() == finished
    output = mmskel("test", *arguments)
    assert "fused, mean of 4 folds" in output and "the 14 clips not also in training" in output
    assert "Some test subjects are also in the training split" in output
    assert "at least 4 subjects, but there are 2" in mmskel("train", *arguments, "--folds", 4, "--overwrite", status=1)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="The stored config names its files through /proc/self/cwd.")
@pytest.mark.parametrize("tool", ["mmskel", "mmaction2"])
def test_the_stored_config_of_a_fold_resumes_on_that_fold(mmskel, tmp_path, tool):
    extract_archive("folds", tmp_path)
    config_path = "runs/fold2of4_joint/config.py"
    if tool == "mmskel":
        mmskel("train", config_path, "--resume", "runs/fold2of4_joint/epoch_1.pth")
    else:
        cfg = Config.fromfile(config_path)
        cfg.resume = True
        SkeletonRunner.from_cfg(cfg).train()
    assert load_meta("runs/fold2of4_joint/final.pth")["epoch"] == 2
    assert "4 clips" in mmskel("test", config_path, "runs/fold2of4_joint")
