"""Differences of Windows, macOS and older environments, simulated on this system."""

import io
import logging
import multiprocessing
import pkgutil
import re
import subprocess
import sys
import tempfile
import tomllib
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest
import raw_files
from helpers import ROOT, SMALL_BATCH_OPTIONS, have_equal_weights, make_clip

from mmskel import InputError
from mmskel.cli import main
from mmskel.io.annotations.storage import load_annotations
from mmskel.prepare import conversion
from mmskel.utils import versions
from mmskel.utils.shell import format_command_line
from mmskel_ext.apis.options import configure
from mmskel_ext.apis.test import evaluate
from mmskel_ext.apis.train import train
from mmskel_ext.compat.logs import close_log_on_exit, set_log_encoding


def list_open_files():
    return {file.path for file in psutil.Process().open_files()}


def test_training_and_testing_leave_no_file_open_and_delete_none_that_is(ann_file, tmp_path, monkeypatch):
    """Windows deletes no open file. A hook makes the test go through MMAction2's runner, which writes a log."""
    before, cleanup = list_open_files(), tempfile.TemporaryDirectory.cleanup
    open_at_cleanup = []

    def record_cleanup(directory):
        open_at_cleanup.append([path for path in list_open_files() if path.startswith(directory.name)])
        cleanup(directory)

    monkeypatch.setattr("tempfile.TemporaryDirectory.cleanup", record_cleanup)
    cfg = configure("tacnn", ann_file, tmp_path, cfg_options=SMALL_BATCH_OPTIONS)
    train(cfg, epochs=1)
    cfg.test_dataloader.dataset.update(type="PoseDataset", pipeline=[dict(type="PackSkeleton")])
    open_at_cleanup.clear()
    evaluate(cfg)
    assert open_at_cleanup and not any(open_at_cleanup) and list_open_files() <= before


def test_a_checkpoint_that_is_being_read_does_not_stop_training(ann_file, tmp_path, monkeypatch):
    unlink, locked_names = Path.unlink, ["epoch_1.pth"]

    def fail_once(path, **options):
        if path.name in locked_names:
            raise PermissionError(locked_names.pop())
        unlink(path, **options)

    monkeypatch.setattr(Path, "unlink", fail_once)
    (final,) = train(configure("tacnn", ann_file, tmp_path, cfg_options=SMALL_BATCH_OPTIONS), epochs=4)
    assert not locked_names and {path.name for path in final.parent.glob("epoch_*")} == {"epoch_3.pth", "epoch_4.pth"}


def test_non_ascii_names_survive_a_legacy_console_and_log_encoding(tacnn_dir, tmp_path, monkeypatch):
    np.save(tmp_path / "挥手.npy", make_clip())
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    assert main(["predict", str(tacnn_dir), str(tmp_path / "挥手.npy")]) == 0
    assert rb"\u6325\u624b.npy" in sys.stdout.buffer.getvalue()
    logger = logging.Logger("test")
    logger.addHandler(logging.FileHandler(tmp_path / "log", encoding="cp1252"))
    set_log_encoding(logger)
    with close_log_on_exit(logger):
        logger.warning("挥手")
    assert (tmp_path / "log").read_text("utf-8") == "挥手\n"


def test_suggested_commands_are_quoted_for_the_systems_shell(monkeypatch):
    words = "predict", r"runs\joint", r"D:\my clips\a&b.npy"
    monkeypatch.setattr(sys, "platform", "win32")
    assert format_command_line(*words) == r'mmskel predict runs\joint "D:\my clips\a&b.npy"'
    monkeypatch.setattr(sys, "platform", "linux")
    assert format_command_line(*words) == r"mmskel predict 'runs\joint' 'D:\my clips\a&b.npy'"


@pytest.mark.parametrize("source", ["files", "ntu60"])
def test_prepare_gives_the_same_clips_from_spawned_workers(source, mmskel, tmp_path, monkeypatch):
    if source == "ntu60":
        raw_files.write_ntu_set(tmp_path / "raw")
    for index, name in enumerate(["sit", "wave"] * 3) if source == "files" else ():
        (tmp_path / "raw" / name).mkdir(parents=True, exist_ok=True)
        np.save(tmp_path / "raw" / name / f"{index}.npy", raw_files.make_pixel_keypoints(9, seed=index))
    command, pools = ["prepare", source, "raw", *(["--layout", "coco"] if source == "files" else [])], []
    spawning = partial(ProcessPoolExecutor, mp_context=multiprocessing.get_context("spawn"))
    monkeypatch.setattr(conversion, "_CHUNK_SIZE", 1)
    monkeypatch.setattr(conversion, "ProcessPoolExecutor", lambda *a, **k: pools.append(1) or spawning(*a, **k))
    for workers in (1, 2):
        mmskel(*command, "--workers", workers, "-o", f"{workers}.pkl")
    serial, spawned = (load_annotations(tmp_path / f"{workers}.pkl").clips for workers in (1, 2))
    assert pools == [1]
    for first, second in zip(serial, spawned, strict=True):
        np.testing.assert_array_equal(first.keypoint, second.keypoint)


@pytest.mark.slow
def test_spawned_dataloader_workers_train_the_same_weights(ann_file, tmp_path):
    def run(name, **overrides):
        return train(
            configure("tacnn", ann_file, tmp_path / name, cfg_options=SMALL_BATCH_OPTIONS | overrides), epochs=1
        )[0]

    spawned = {"train_dataloader.num_workers": 1, "train_dataloader.multiprocessing_context": "spawn"}
    assert have_equal_weights(run("spawned", **spawned), run("alone"))


@pytest.mark.parametrize(
    ("torch", "numpy", "named"),
    [
        ("2.1.2+cu118", "1.24.3", "torch 2.1.2[+]cu118 and numpy 1.24.3"),
        ("2.9.1", "2.0.0", "has torch 2.9.1[.] "),
        ("2.11.0a0+git", "2.0.0rc1", None),
        ("3.0", "10.0", None),
    ],
)
def test_old_libraries_are_rejected_in_one_message(monkeypatch, torch, numpy, named):
    monkeypatch.setattr(versions, "get_installed_version", {"torch": torch, "numpy": numpy}.get)
    if named is None:
        versions.validate_library_versions()
    else:
        with pytest.raises(InputError, match=named):
            versions.validate_library_versions()


def test_requirements_match_the_minimum_versions():
    requirements = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    for name, min_version in versions.MIN_VERSIONS.items():
        assert any(line.startswith(f"{name}>={min_version}") for line in requirements)


def test_the_recipe_beside_full_mmcv_installs_every_other_requirement():
    requirements = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    (recipe,) = re.findall(r"pip install -c keep.txt (.*)", (ROOT / "docs/tasks/install.md").read_text())
    required, listed = ({re.search(r"[\w-]+", word)[0] for word in words} for words in (requirements, recipe.split()))
    assert required - listed == {"mmaction2", "mmcv-lite", "numpy", "torch"}


def test_with_an_old_torch_commands_stop_before_importing_it_and_doctor_still_reports(tmp_path):
    (tmp_path / "torch-2.1.2.dist-info").mkdir()
    (tmp_path / "torch-2.1.2.dist-info/METADATA").write_text("Name: torch\nVersion: 2.1.2\n")
    (tmp_path / "torch.py").write_text("raise SystemExit('torch was imported')")
    for command in (["demo"], ["doctor"]):
        result = subprocess.run(
            [sys.executable, "-m", "mmskel", *command], cwd=tmp_path, capture_output=True, text=True
        )
        output = result.stdout + result.stderr
        assert result.returncode == 1 and "needs torch 2.11" in output and "Traceback" not in output
    assert "torch==2.1.2" in output


def test_doctor_fails_if_training_fails(mmskel, monkeypatch):
    monkeypatch.delattr(pkgutil, "find_loader")  # as on Python 3.14 without the workaround
    assert "does not work. AttributeError" in mmskel("doctor", status=1)


def test_doctor_reports_versions_fast_paths_and_training(mmskel):
    output = mmskel("doctor")
    assert f"numpy=={np.__version__}" in output and "\nDefault " in output
    for fast_path in ("SC4D kernels", "Muon kernels", "OpenMP threads"):
        assert f"{fast_path}: on" in output
    assert "Ta-CNN engine: fused CPU kernels" in output
    assert output.count("one step and its checkpoint succeeded") == 2
