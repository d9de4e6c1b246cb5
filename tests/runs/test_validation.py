"""A work directory contains one experiment, and has one writer at a time."""

import os
import shutil
import signal
import subprocess
import sys

import pytest
from helpers import NARROW_SC4D_OPTIONS, format_cfg_options, have_equal_weights, write_edited_pickle

from mmskel import InputError, load_model
from mmskel.utils.locks import lock_directory
from mmskel_ext.apis.options import configure
from mmskel_ext.apis.train import train
from mmskel_ext.engine import SkeletonRunner


@pytest.fixture
def work_dir(tacnn_dir, tmp_path):
    return shutil.copytree(tacnn_dir, tmp_path / "runs")


@pytest.fixture
def other_file(ann_file, tmp_path):
    """The same file name, split names and counts, with one label changed."""
    return write_edited_pickle(ann_file, tmp_path / ann_file.name, lambda data: data["annotations"][0].update(label=1))


def list_finished_runs(work_dir):
    return sorted(path.parent.name for path in work_dir.glob("*/final.pth"))


def interrupt_before(stream, monkeypatch):
    train_runner = SkeletonRunner.train

    def train_or_interrupt(runner):
        if runner.work_dir.endswith(stream):
            raise KeyboardInterrupt
        return train_runner(runner)

    monkeypatch.setattr(SkeletonRunner, "train", train_or_interrupt)


@pytest.mark.parametrize("extra_arguments", [["--resume"], ["--stream", "bone_motion"]])
@pytest.mark.parametrize("difference", ["training data", "network", "preprocessing"])
def test_other_experiment_can_neither_add_nor_resume_runs(
    difference, extra_arguments, work_dir, ann_file, other_file, mmskel
):
    command = {
        "training data": ["tacnn", "--ann-file", other_file],
        "network": ["sc4d", "--ann-file", ann_file, *format_cfg_options(NARROW_SC4D_OPTIONS)],
        "preprocessing": [
            "tacnn",
            "--ann-file",
            ann_file,
            *format_cfg_options({"model.data_preprocessor.clip_len": 48}),
        ],
    }[difference]
    assert f"in its {difference}" in mmskel("train", *command, "--work-dir", work_dir, *extra_arguments, status=1)
    assert list_finished_runs(work_dir) == ["bone", "joint", "joint_motion"]


def test_other_test_clips_and_file_name_are_the_same_experiment(work_dir, ann_file, tmp_path):
    moved_file = write_edited_pickle(ann_file, tmp_path / "moved.pkl", lambda data: data["split"]["val"].pop())
    train(configure("tacnn", moved_file, work_dir), ["bone"], epochs=1, overwrite=True)
    assert list_finished_runs(work_dir) == ["bone", "joint", "joint_motion"]


def test_overwrite_with_other_data_deletes_all_stored_runs(work_dir, other_file):
    (work_dir / "bone/notes.txt").write_text("user notes")
    train(configure("tacnn", other_file, work_dir), epochs=1, overwrite=True)
    assert list_finished_runs(work_dir) == ["joint"] and not list(work_dir.glob("bone/*.pth"))
    assert (work_dir / "bone/notes.txt").read_text() == "user notes"


@pytest.mark.parametrize("stream", ["joint", "bone"])
def test_interrupted_overwrite_resumes_to_the_same_weights(stream, work_dir, ann_file, tmp_path, monkeypatch):
    cfg, arguments = configure("tacnn", ann_file, work_dir), {"streams": ["joint", "bone"], "epochs": 1, "seed": 3}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_before(stream, patch)
        train(cfg, overwrite=True, **arguments)
    assert ("bone" in list_finished_runs(work_dir)) == (stream == "joint")
    resumed = train(cfg, overwrite=True, resume=True, **arguments)
    assert all(map(have_equal_weights, resumed, train(configure("tacnn", ann_file, tmp_path / "new"), **arguments)))


def test_mixed_work_directory_is_fused_only_if_its_runs_are_named(work_dir, sc4d_dir, mmskel):
    shutil.copytree(sc4d_dir / "joint", work_dir / "sparse")
    with pytest.raises(InputError, match="differ in their network"):
        load_model(work_dir)
    assert "differ in their network" in mmskel("test", "tacnn", work_dir, status=1)
    mmskel("test", "tacnn", work_dir / "bone", work_dir / "sparse")


def test_second_training_is_rejected_until_the_lock_holder_is_killed(ann_file, mmskel, tmp_path):
    lock_script = (
        f"from {lock_directory.__module__} import *\nwith {lock_directory.__name__}(Path('runs')): "
        "print(flush=True); input()"
    )
    command = ["train", "tacnn", "--ann-file", ann_file, "--work-dir", "runs", "--epochs", 1]
    with subprocess.Popen(
        [sys.executable, "-c", lock_script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as lock_holder:
        lock_holder.stdout.readline()
        assert "Another command is writing" in mmskel(*command, status=1)
        os.kill(lock_holder.pid, signal.SIGKILL)
    mmskel(*command)
    assert list_finished_runs(tmp_path / "runs") == ["joint"]


def test_dump_cannot_replace_a_member(tacnn_dir, mmskel, ann_file, tmp_path):
    mmskel("test", "tacnn", tacnn_dir / "joint", "--dump", "a.pkl")
    expected, command = (tmp_path / "a.pkl").read_bytes(), ["test", "tacnn", "a.pkl", tacnn_dir / "bone"]
    assert "is an input" in mmskel(*command, "--dump", tmp_path / "a.pkl", status=1)
    assert (tmp_path / "a.pkl").read_bytes() == expected


def test_overwrite_keeps_checkpoints_that_the_user_has_renamed(ann_file, work_dir):
    copies = [work_dir / "joint" / name for name in ("epoch_3_keep.pth", "best_model.pth", "iter_old.pth")]
    for path in copies:
        shutil.copy(work_dir / "joint/final.pth", path)
    train(configure("tacnn", ann_file, work_dir), epochs=1, overwrite=True)
    assert all(path.exists() for path in copies) and not (work_dir / "joint/epoch_30.pth").exists()
