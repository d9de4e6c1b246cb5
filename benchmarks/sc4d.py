"""Compare SC4D with MinkowskiEngine and spconv on the CPU, and with spconv-triton on a GPU.

The engines run sequentially in separate processes, so that none inherits another's threads or memory.
All get the same voxels and a new batch at each step. The times include building the kernel maps.
"""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path

DIRECTORY = Path(__file__).parent
PAPER_FLAGS = "--kernel 3 5 5 5 --width 64 --grid 64 --points-per-bone 4"
SETTINGS = {
    "small": "--repeats 5",
    "small_bones": "--repeats 5 --points-per-bone 4",
    "one_clip": "--repeats 31 --batch 1",
    "one_clip_bones": "--repeats 31 --batch 1 --points-per-bone 4",
    "paper": f"--repeats 2 --batch 8 {PAPER_FLAGS}",
    "gpu_small": "--repeats 9 --device cuda",
    "gpu_paper": f"--repeats 7 --device cuda {PAPER_FLAGS}",
}
SMALL_SETTINGS = ("small", "small_bones")
METRICS = {
    "train": ("train_ms_per_clip", "ms/clip"),
    "infer": ("infer_ms_per_clip", "ms/clip"),
    "memory": ("working_memory_mb", "MB"),
}
# A child inherits its parent's peak resident set size. A small intermediate process resets it.
LAUNCHER = [sys.executable, "-c", "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:]))"]


@cache
def run_worker(ann_file: Path, engine: str, setting: str) -> dict:
    script = [DIRECTORY / "sc4d_worker.py", "--engine", engine]
    if engine == "MinkowskiEngine":
        script = [DIRECTORY / "baselines" / "sc4d_minkowski.py"]
    # These two variables would restrict the peer's OpenBLAS to an older instruction set.
    environment = {
        name: value for name, value in os.environ.items() if name not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    }
    command = [*LAUNCHER, sys.executable, *script, ann_file, *SETTINGS[setting].split()]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"SC4D on {engine} failed in the {setting} setting:\n{result.stderr[-3000:]}")
    return json.loads(result.stdout.splitlines()[-1])


def compare_engines(metric: str, settings: tuple[str, ...], engine: str, peer: str, ann_file: Path) -> dict:
    """Return ``metric`` for ``engine`` and ``peer`` in the setting that has the lowest ratio."""
    if find_spec(peer) is None:
        raise ModuleNotFoundError(f"No module named {peer!r}", name=peer)
    key, unit = METRICS[metric]
    results = []
    for setting in settings:
        peer_metrics, engine_metrics = run_worker(ann_file, peer, setting), run_worker(ann_file, engine, setting)
        value, peer_value = engine_metrics[key], peer_metrics[key]
        results.append({"ours": value, "peer": peer_value, "ratio": peer_value / value, "unit": unit})
        if (floor := (engine_metrics | peer_metrics).get(f"{metric}_floor_ms")) is not None:
            results[-1]["floor"] = floor
    return min(results, key=lambda result: result["ratio"])


def create_cpu_case(metric: str, *settings: str, peer: str = "MinkowskiEngine") -> Callable[[Path], dict]:
    return partial(compare_engines, metric, settings, "native", peer)


CASES: dict[str, Callable[[Path], dict]] = {
    "sc4d_small_train": create_cpu_case("train", *SMALL_SETTINGS),
    "sc4d_small_infer": create_cpu_case("infer", *SMALL_SETTINGS),
    "sc4d_small_one_clip": create_cpu_case("infer", "one_clip", "one_clip_bones"),
    "sc4d_small_memory": create_cpu_case("memory", *SMALL_SETTINGS),
    "sc4d_small_spconv": create_cpu_case("infer", *SMALL_SETTINGS, peer="spconv"),
    "sc4d_paper_train": create_cpu_case("train", "paper"),
    "sc4d_paper_infer": create_cpu_case("infer", "paper"),
    "sc4d_paper_memory": create_cpu_case("memory", "paper"),
}

GPU_CASES: dict[str, Callable[[Path], dict]] = {
    f"sc4d_gpu_{size}_{metric}_{engine}": partial(compare_engines, metric, (f"gpu_{size}",), engine, "spconv_triton")
    for size in ("small", "paper")
    for engine in ("triton", "batched")
    for metric in METRICS
}
