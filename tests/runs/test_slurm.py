"""Slurm jobs, with mocked variables, commands and cgroup files."""

import os
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from helpers import ROOT, SMALL_BATCH_OPTIONS, format_cfg_options

from mmskel_ext import InputError
from mmskel_ext.checkpoints.files import Checkpoint
from mmskel_ext.compat.runner import init_cpu_process_group, split_train_batch
from mmskel_ext.runs import memory

SYSTEM_BYTES, UNLIMITED_V1 = 10_000, 2**63 - 4096
ECHO_SRUN = 'echo "$MASTER_ADDR:$MASTER_PORT"; printf "%s\\n" "$@"'
LOCAL_SRUN = """while [[ $1 == --* ]]; do shift; done
SLURM_PROCID=1 SLURM_LOCALID=1 "$@" &
SLURM_PROCID=0 SLURM_LOCALID=0 "$@" && wait $!"""


@pytest.mark.parametrize(
    ("membership", "groups", "expected"),
    [
        ("0::/", {".": (4000, 1000)}, 3000),
        ("0::/slurm/job/task", {"slurm": ("max", 9000), "slurm/job": (2000, 500), "slurm/job/task": ("max", 1)}, 1500),
        ("0::/user/job", {"user": (5000, 4800), "user/job": (2000, 500)}, 200),
        ("0::/job", {"job": ("max", 500), "other_job": (100, 0)}, SYSTEM_BYTES),
        ("0::/job", {"job": (100, 500)}, 0),
        ("5:cpu:/x\n4:memory:/job/task\n0::/", {"memory/job": (2000, 500), "memory/job/task": (UNLIMITED_V1, 1)}, 1500),
        ("4:memory:/docker/hidden", {"memory": (4000, 1000)}, 3000),
        (None, {}, SYSTEM_BYTES),
    ],
)
def test_available_memory_is_limited_by_own_cgroup_and_ancestors(membership, groups, expected, tmp_path, monkeypatch):
    for name, (limit, usage) in groups.items():
        is_v1 = name.startswith("memory")
        (tmp_path / name).mkdir(parents=True, exist_ok=True)
        (tmp_path / name / ("memory.limit_in_bytes" if is_v1 else "memory.max")).write_text(f"{limit}\n")
        (tmp_path / name / "memory.stat").write_text(f"file 777\nrss 0\n{'total_rss' if is_v1 else 'anon'} {usage}\n")
    if membership:
        (tmp_path / "cgroup").write_text(f"{membership}\n")
    monkeypatch.setattr(memory, "_CGROUP_DIRECTORY", tmp_path)
    monkeypatch.setattr(memory, "_CGROUP_MEMBERSHIP_FILE", tmp_path / "cgroup")
    monkeypatch.setattr(memory.psutil, "virtual_memory", lambda: SimpleNamespace(available=SYSTEM_BYTES))
    assert memory.get_available_memory() == expected


def submit_job(directory, srun_source, arguments, **variables):
    """Run the launch script with mocks of ``srun`` and ``scontrol``, and return its output lines."""
    for name, source in (("srun", srun_source), ("scontrol", 'tr , "\\n" <<< "$3"')):
        (directory / name).write_text(f"#!/usr/bin/env bash\n{source}\n")
        (directory / name).chmod(0o755)
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("SLURM_", "MASTER_"))}
    environment["PATH"] = os.pathsep.join([str(directory), str(Path(sys.executable).parent), os.environ["PATH"]])
    environment |= {"SLURM_JOB_ID": "123456", "SLURM_JOB_NODELIST": "127.0.0.1,unused", **variables}
    command = ["bash", ROOT / "tools/slurm.sh", *map(str, arguments)]
    result = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stderr[-3000:]
    return result.stdout.splitlines()


@pytest.mark.parametrize(
    ("command", "variables", "address", "extra_arguments"),
    [
        ("train", {}, ":", []),
        ("train", {"SLURM_NTASKS": "8"}, "127.0.0.1:23456", ["--launcher", "slurm"]),
        ("train", {"SLURM_RESTART_COUNT": "1"}, ":", ["--resume"]),
        ("test", {"SLURM_RESTART_COUNT": "1"}, ":", []),
    ],
)
def test_launch_script_builds_the_command(command, variables, address, extra_arguments, tmp_path):
    lines = submit_job(tmp_path, ECHO_SRUN, [command, "my config.py"], **variables)
    assert lines[0] == address and lines[lines.index("mmskel") + 1 :] == [command, "my config.py", *extra_arguments]


def test_slurm_launcher_outside_a_job_names_the_missing_variable(monkeypatch):
    monkeypatch.delenv("SLURM_PROCID", raising=False)
    with pytest.raises(InputError, match="SLURM_PROCID"):
        init_cpu_process_group("slurm", torch.device("cpu"))


def test_split_batch_rejects_an_indivisible_size():
    with pytest.raises(InputError, match="size 8 is not a multiple of the 3 processes"):
        split_train_batch(SimpleNamespace(_train_dataloader={"batch_size": 8}, world_size=3))


@pytest.mark.slow
def test_two_tasks_train_with_the_total_batch_size_of_the_config(ann_file, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = str(server.getsockname()[1])
    options = format_cfg_options(SMALL_BATCH_OPTIONS, {"split_batch": True, "calibrate": False})
    arguments = ["train", "tacnn", "--ann-file", ann_file, "--epochs", 1, "--device", "cpu", *options]
    lines = submit_job(tmp_path, LOCAL_SRUN, arguments, SLURM_NTASKS="2", MASTER_PORT=port)
    assert sum(line.startswith("Training is done") for line in lines) == 1
    run_directory = tmp_path / "work_dirs/tacnn/joint"
    assert any("GPU number: 2" in path.read_text() for path in run_directory.glob("*/*.log"))
    assert Checkpoint.read(run_directory / "final.pth").get_meta("iter", int) == 24 // 8
