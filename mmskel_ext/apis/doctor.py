"""The diagnostics of ``mmskel doctor``: devices, their fast paths, and one real training step of each model."""

import io
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import torch

from mmskel_ext.apis.options import configure
from mmskel_ext.apis.train import train
from mmskel_ext.datasets.synthetic import CLASSES, write_synthetic_set
from mmskel_ext.engine.cuda.backend_selection import FAST_PATH_TITLES, get_dtype_name, get_probe_result
from mmskel_ext.engine.devices import choose_device, describe_device, list_available_devices
from mmskel_ext.engine.optim.precision import has_bfloat16
from mmskel_ext.models.backbones.tacnn import probe_cpu_engine
from mmskel_ext.ops.kernels.cpu.threads import has_openmp_team
from mmskel_ext.ops.kernels.cpu.versions import is_numba_supported

Row = tuple[str, str]  # a label, which is empty on a continuation row, and its text


def run_diagnostics(recheck: bool = False) -> Iterator[Row]:
    """Yield the rows of the report. A failing training step raises its exception.

    Args:
        recheck: Probe every GPU fast path again. By default only those without a stored result are probed.
    """
    yield "PyTorch", f"built for CUDA {torch.version.cuda}" if torch.version.cuda else "built without CUDA"
    yield "Default", describe_device(choose_device())
    for device in (torch.device(name) for name in list_available_devices() if name != "cuda"):
        if device.type == "cpu":
            yield from _describe_cpu()
        elif device.type == "cuda":
            yield from _describe_gpu(device, recheck)
        else:
            yield str(device), "present; mmskel_ext has not been tested on it"
    for config_name in ("tacnn", "sc4d"):
        _train_one_step(config_name)
        yield "Training", f"{config_name}: one step and its checkpoint succeeded"


def _describe_cpu() -> Iterator[Row]:
    amp_dtype = "bfloat16" if has_bfloat16(torch.device("cpu")) else "float32"
    yield "cpu", f"{torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads; --amp is {amp_dtype}"
    numba_state = "on" if is_numba_supported() else "off (this version of Numba is untested)"
    with redirect_stderr(io.StringIO()):  # the engine's log message would repeat the row
        tacnn_status = probe_cpu_engine()
    yield "", f"Ta-CNN engine: {tacnn_status.engine} ({tacnn_status.reason})"
    for kernels in ("SC4D", "Muon"):
        yield "", f"{kernels} kernels: {numba_state}"
    team_state = "on" if has_openmp_team() else "off (this PyTorch build has no GNU OpenMP; Python threads are used)"
    yield "", f"Kernels on PyTorch's OpenMP threads: {team_state}"


def _describe_gpu(device: torch.device, recheck: bool) -> Iterator[Row]:
    torch.cuda.set_device(device)
    amp_dtype = torch.bfloat16 if has_bfloat16(device) else torch.float16
    free_gib, total_gib = (size / 2**30 for size in torch.cuda.mem_get_info(device))
    name = torch.cuda.get_device_name(device)
    yield str(device), f"{name}, {free_gib:.1f} of {total_gib:.1f} GiB free; --amp is {get_dtype_name(amp_dtype)}"
    for path, title in FAST_PATH_TITLES.items():
        for dtype in (torch.float32, amp_dtype):
            yield "", f"{title} in {get_dtype_name(dtype)}: {get_probe_result(path, device, dtype, recheck)}"


def _train_one_step(config_name: str) -> None:
    """Train a shipped config on one batch of synthetic clips, through the same code as ``mmskel train``."""
    with tempfile.TemporaryDirectory() as directory, redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        ann_file = Path(directory, "synthetic.pkl")
        write_synthetic_set(ann_file, train=1, val=1)
        options = {"train_dataloader.batch_size": len(CLASSES)}
        train(configure(config_name, ann_file, Path(directory, "work_dir"), cfg_options=options), epochs=1)
