"""Device selection, with mocked accelerators."""

import mmengine.device.utils
import numpy as np
import pytest
import torch
from helpers import NARROW_SC4D_OPTIONS, SMALL_BATCH_OPTIONS, format_cfg_options, make_clip

from mmskel import InputError, load_model
from mmskel.cli import main
from mmskel.cli.arguments import build_parser
from mmskel_ext.apis.options import configure
from mmskel_ext.engine import SkeletonRunner
from mmskel_ext.engine.devices import choose_device
from mmskel_ext.ops.sparse import level_type


@pytest.fixture
def mock_devices(monkeypatch):
    def patch_devices(default_type, gpu_count=0):
        monkeypatch.setattr(mmengine.device.utils, "DEVICE", default_type)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: gpu_count > 0)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: gpu_count)

    return patch_devices


@pytest.mark.parametrize(
    ("default_type", "requested", "expected"),
    [
        ("cpu", None, "cpu"),
        ("cuda", "auto", "cuda"),
        ("cuda", "CPU", "cpu"),
        ("cuda", torch.device("cuda", 1), "cuda:1"),
        ("mps", None, "cpu"),
        ("mps", "mps", "mps"),
    ],
)
def test_device_selection(mock_devices, default_type, requested, expected):
    mock_devices(default_type, gpu_count=2 * (default_type == "cuda"))
    assert choose_device(requested) == torch.device(expected)


@pytest.mark.parametrize("requested", ["cuda:2", "mps", "gpu", "0", "meta"])
def test_missing_device_error_lists_the_available_ones(mock_devices, requested):
    mock_devices("cuda", gpu_count=2)
    with pytest.raises(InputError, match="auto, cpu, cuda, cuda:0, cuda:1"):
        choose_device(requested)


@pytest.mark.parametrize(("cuda_version", "reason"), [(None, "built without CUDA"), ("13.0", "check its driver")])
def test_missing_cuda_error_gives_the_reason(mock_devices, monkeypatch, cuda_version, reason):
    mock_devices("cpu")
    monkeypatch.setattr(torch.version, "cuda", cuda_version)
    with pytest.raises(InputError, match=reason):
        choose_device("cuda")


def test_launcher_rejects_a_gpu_index(mock_devices):
    mock_devices("cuda", gpu_count=2)
    with pytest.raises(InputError, match="its own GPU"):
        choose_device("cuda:1", "pytorch")


def test_sc4d_defaults_to_the_cpu_on_a_mac_and_rejects_mps(mock_devices, ann_file, tmp_path):
    mock_devices("mps")
    cfg = configure("sc4d", ann_file, tmp_path, cfg_options=NARROW_SC4D_OPTIONS)
    cfg.pop("device")  # as under MMAction2's tools
    assert next(SkeletonRunner.from_cfg(cfg).model.parameters()).is_cpu
    assert mmengine.device.get_device() == "mps"
    with pytest.raises(InputError, match="--device cpu"):
        SkeletonRunner.from_cfg(configure("sc4d", ann_file, tmp_path, cfg_options=NARROW_SC4D_OPTIONS, device="mps"))
    with pytest.raises(InputError, match="--device cpu"):
        level_type("native", torch.device("mps"), torch.float32)


@pytest.mark.parametrize(
    "command",
    ["demo", "train c", "test c", "predict m f", "live m 0", "export m -o f", "show clip f", "show attention m f"],
)
def test_commands_accept_a_device(command):
    assert build_parser().parse_args([*command.split(), "--device", "cpu"]).device == "cpu"


def test_commands_log_the_device_once_and_do_not_store_it(ann_file, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("clip.npy", make_clip())
    arguments = ["tacnn", "--ann-file", str(ann_file), "--work-dir", "runs"]
    for command in (
        [
            "train",
            *arguments,
            "--epochs",
            "1",
            "--stream",
            "joint",
            "bone",
            "--jobs",
            "1",
            *format_cfg_options(SMALL_BATCH_OPTIONS),
        ],
        ["test", *arguments],
        ["predict", "runs", "clip.npy"],
    ):
        assert main([*command, "--device", "cpu"]) == 0
        stdout, stderr = capsys.readouterr()
        assert "Running on" not in stdout and stderr.count("Running on cpu") == stderr.count("Running on cpu.\n") == 1
        assert main([*command, "--device", "cuda:99"]) == 1
        assert "no device 'cuda:99'" in capsys.readouterr().err
    assert "device =" not in (tmp_path / "runs/joint/config.py").read_text()
    load_model("runs", "cpu")
    assert capsys.readouterr().err == ""


def test_exported_model_rejects_a_gpu(tmp_path):
    (tmp_path / "model.onnx").touch()
    with pytest.raises(InputError, match="runs on the CPU"):
        load_model(tmp_path / "model.onnx", "cuda")
