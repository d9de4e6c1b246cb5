"""What the benchmark cases share."""

import multiprocessing
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import torch

_SCRATCH = tempfile.TemporaryDirectory()
SCRATCH_DIRECTORY = Path(_SCRATCH.name)


def measure_seconds(job: Callable[[], object], repeats: int = 3, warm_up: int = 1) -> float:
    """The median wall time of ``job``."""
    times = []
    for _ in range(warm_up + repeats):
        start = time.perf_counter()
        job()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[warm_up:])


@cache
def measure_multiply_add_rate() -> float:
    """Multiply-adds a second of the faster of a large float32 matrix product and a large convolution."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    square, weight = torch.randn(2048, 2048, device=device), torch.randn(256, 256, 3, 3, device=device)
    maps = torch.randn(16, 256, 34, 34, device=device).contiguous(memory_format=torch.channels_last)
    product = 2048**3 / measure_seconds(lambda: square @ square)
    return max(product, weight.numel() * 16 * 32 * 32 / measure_seconds(lambda: torch.conv2d(maps, weight)))


def run_python(*arguments: object) -> str:
    """Run Python in a new process, and return what it printed."""
    result = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, check=False)
    if result.returncode:
        raise RuntimeError(result.stderr[-2000:])
    return result.stdout


def call_in_subprocess(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call ``function`` as a user's program would: without the allocator's setting that training leaves behind."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def make_comparison(ours: float, peer: float, unit: str, **extra_fields: Any) -> dict[str, Any]:
    """A case's result. In a rate (a unit that ends in /s) more is better; in any other unit, less."""
    return {
        "ours": ours,
        "peer": peer,
        "ratio": ours / peer if unit.endswith("/s") else peer / ours,
        "unit": unit,
        **extra_fields,
    }
