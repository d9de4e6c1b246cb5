"""Concurrent runs in worker processes."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
import torch
from helpers import have_equal_weights

from mmskel import InputError
from mmskel_ext.apis.options import configure
from mmskel_ext.apis.train import train
from mmskel_ext.runs import memory, parallel

STREAMS = ["joint", "bone", "joint_motion"]


@pytest.fixture
def single_thread():
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(thread_count)


def has_exited(process):
    """Without an init process that reaps orphans, an exited process remains a zombie."""
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.slow
def test_sigint_terminates_all_workers_and_the_runs_resume_exactly(ann_file, tmp_path, single_thread):
    command = [
        "train",
        "tacnn",
        "--ann-file",
        ann_file,
        "--work-dir",
        tmp_path,
        "--epochs",
        "150",
        "--stream",
        *STREAMS,
    ]
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    with subprocess.Popen(
        [sys.executable, "-m", "mmskel", *command], stderr=subprocess.PIPE, env=environment, start_new_session=True
    ) as parent:
        while not list(tmp_path.glob("bone/epoch_*")) and parent.poll() is None:
            time.sleep(0.01)
        ran_concurrently, workers = not (tmp_path / "joint/final.pth").exists(), psutil.Process(parent.pid).children()
        os.killpg(parent.pid, signal.SIGINT)
        stderr = parent.communicate()[1].decode()
    assert ran_concurrently and "--resume" in stderr and "Traceback" not in stderr
    _, remaining = psutil.wait_procs(
        workers, timeout=3
    )  # multiprocessing's resource tracker exits just after its parent
    assert len(workers) >= 2 and all(map(has_exited, remaining))
    resumed = train(configure("tacnn", ann_file, tmp_path), STREAMS[:2], resume=True)
    assert have_equal_weights(
        resumed[1], *train(configure("tacnn", ann_file, tmp_path / "serial"), ["bone"], epochs=150)
    )


@pytest.mark.slow
def test_memory_limits_concurrency_and_a_worker_error_is_raised_in_the_parent(ann_file, tmp_path, monkeypatch, capfd):
    available_bytes = iter([8 << 30, 0])
    monkeypatch.setattr(parallel, "get_available_memory", lambda: next(available_bytes))
    cfg = configure("tacnn", ann_file, tmp_path)
    cfg.variants = {"valid": {}, "invalid": {"optim_wrapper.optimizer.type": "Unknown"}}
    with pytest.raises(InputError, match="optim_wrapper cannot be built"):
        train(cfg, ["joint"], epochs=4, jobs=2)
    stderr = capfd.readouterr().err  # includes the workers' output
    assert (
        (tmp_path / "valid_joint/final.pth").is_file()
        and "concurrent runs to 1" in stderr
        and "start method" not in stderr
    )


@pytest.mark.parametrize(
    ("device", "gpu_count", "thread_count", "expected"),
    [("cuda", 1, 16, 4), ("cuda", 2, 16, 8), ("cuda", 1, 2, 2), ("cuda", 4, 2, 4), ("cpu", 1, 6, 6), ("mps", 1, 6, 1)],
)
def test_default_job_count_shares_each_gpu(device, gpu_count, thread_count, expected):
    assert parallel.get_default_job_count(torch.device(device), gpu_count, thread_count) == expected


@pytest.mark.parametrize(("free_gib", "expected"), [(4, 1), (5, 2), (76, 16)])
def test_gpu_memory_limits_the_runs_that_share_it(free_gib, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "max_memory_reserved", lambda: 2 << 30)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (free_gib << 30, 80 << 30))
    assert memory.estimate_runs_per_gpu() == expected
