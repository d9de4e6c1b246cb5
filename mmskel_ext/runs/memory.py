"""Measuring the peak memory of this process and the memory that is available to others."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil
import torch

_CGROUP_DIRECTORY = Path("/sys/fs/cgroup")
_CGROUP_MEMBERSHIP_FILE = Path("/proc/self/cgroup")
_CUDA_CONTEXT_BYTES = 1 << 30
_GPU_SAFETY_FACTOR = 2  # a run later adds its validation clips and other batch shapes


def get_available_memory() -> int:
    """Return the number of bytes that can be allocated without swapping, and within a container's or job's limit."""
    return max(min([psutil.virtual_memory().available, *_iter_cgroup_headrooms()]), 0)


def _iter_cgroup_headrooms() -> Iterator[int]:
    """Yield the bytes that remain below the limit of this process's cgroup, and of each ancestor that has one.

    Slurm limits the job, which is an ancestor of the task. The page cache can be reclaimed, so it does not count.
    """
    lines = _CGROUP_MEMBERSHIP_FILE.read_text().splitlines() if _CGROUP_MEMBERSHIP_FILE.exists() else []
    for _, controllers, name in (line.split(":", 2) for line in lines):
        if not controllers:  # cgroup v2
            root, limit_file, usage_key = _CGROUP_DIRECTORY, "memory.max", "anon"
        elif "memory" in controllers.split(","):
            root, limit_file, usage_key = _CGROUP_DIRECTORY / "memory", "memory.limit_in_bytes", "total_rss"
        else:
            continue
        group = PurePosixPath(name.lstrip("/"))
        for directory in (root / path for path in (group, *group.parents)):
            with suppress(OSError, ValueError):  # a container hides the directory, or its limit is "max"
                usage = dict(line.split() for line in (directory / "memory.stat").read_text().splitlines())
                yield int((directory / limit_file).read_text()) - int(usage.get(usage_key, 0))


def get_peak_memory() -> int:
    """Return the peak resident set size of this process, in bytes."""
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def estimate_runs_per_gpu() -> int:
    """Return how many runs like this process's, itself included, fit in the memory of its current GPU."""
    run_bytes = _GPU_SAFETY_FACTOR * torch.cuda.max_memory_reserved() + _CUDA_CONTEXT_BYTES
    return 1 + torch.cuda.mem_get_info()[0] // run_bytes
