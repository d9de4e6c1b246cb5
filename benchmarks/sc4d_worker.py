"""Time SC4D on one engine as ``baselines/sc4d_minkowski.py`` does, with the same flags and voxels. Print one JSON line.

On a GPU, training runs under float16 autocast and inference in float16, the only half precision of spconv-triton.
"""

import argparse
import importlib
import itertools
import json
import pickle
import resource
import runpy
import statistics
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

import numpy as np
import torch
from sc4d_spconv import SpconvSC4D
from torch import Tensor, nn

from mmskel_ext.models.backbones.sc4d import SC4D
from mmskel_ext.ops.sparse import ENGINES, select_level_type

PEERS = ("spconv", "spconv_triton")
CLASS_COUNT = 60


def load_baseline() -> dict:
    """Return the baseline's globals, for its voxelizer and timer, neither of which needs MinkowskiEngine."""
    sys.modules["MinkowskiEngine"] = ModuleType("MinkowskiEngine")
    try:
        return runpy.run_path(str(Path(__file__).parent / "baselines" / "sc4d_minkowski.py"))
    finally:
        del sys.modules["MinkowskiEngine"]


def pad_voxels(coordinates: Tensor, one_hot: Tensor) -> Tensor:
    """Convert the baseline's ``coordinates`` (R, 5) and ``one_hot`` (R, channels) to the backbone's (N, P, 10)."""
    rows = torch.zeros(len(coordinates), 10)
    rows[:, :4], rows[:, 4], rows[:, 7] = coordinates[:, 1:], one_hot.argmax(1), 1
    return nn.utils.rnn.pad_sequence(list(rows.split(coordinates[:, 0].bincount().tolist())), batch_first=True)


def import_engine(engine: str, device: torch.device) -> None:
    """Finish all imports, which working memory excludes, as in the baseline. Loading the kernels still counts."""
    select_level_type(engine, device, torch.float32)
    if "numba" in sys.modules:  # Numba defers about 55 MB of its imports to the first call
        importlib.import_module("numba.core.registry").cpu_target.target_context.refresh()


def count_multiply_adds(model: SC4D, voxels: Tensor) -> int:
    """Count the multiply-adds in one forward pass of ``model`` over ``voxels`` (N, P, 10)."""
    from mmskel_ext.ops.complexity import record_multiply_adds  # its imports would change the working memory

    with record_multiply_adds(model) as counts:
        model(voxels)
    return counts.total()


def measure_bfloat16_rate(device: torch.device) -> float:
    """Return the multiply-adds per second of a large dense bfloat16 matrix product."""
    from triton.testing import do_bench

    matrix = torch.randn(8192, 8192, device=device, dtype=torch.bfloat16)
    return len(matrix) ** 3 / do_bench(lambda: matrix @ matrix, 5, 20, return_mode="min") * 1e3


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ann_file", type=Path)
    parser.add_argument("--engine", choices=ENGINES + PEERS, default="native")
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--kernel", type=int, nargs=4, default=[3, 3, 3, 3])
    for name, default in (("width", 32), ("grid", 32), ("batch", 32), ("repeats", 3), ("points-per-bone", 0)):
        parser.add_argument(f"--{name}", type=int, default=default)
    return parser.parse_args()


def main() -> None:
    args, baseline = parse_arguments(), load_baseline()
    is_peer, on_gpu = args.engine in PEERS, args.device.type == "cuda"
    if is_peer:
        library = importlib.import_module(f"{args.engine}.pytorch")
    else:
        import_engine(args.engine, args.device)
    clips = pickle.loads(args.ann_file.read_bytes())["annotations"]
    batch_indices = np.random.default_rng(0).choice(len(clips), (args.repeats + 1, args.batch))
    voxels = [
        baseline["voxelize"]([clips[index] for index in indices], args.grid, args.points_per_bone)
        for indices in batch_indices
    ]
    batches = [
        (coordinates.to(args.device), one_hot.to(args.device), args.batch)
        if is_peer
        else (pad_voxels(coordinates, one_hot).to(args.device),)
        for coordinates, one_hot in voxels
    ]
    idle_kb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    torch.manual_seed(0)
    with args.device:
        model = SC4D(
            voxels[0][1].shape[1], args.width, args.kernel, args.grid, engine="native" if is_peer else args.engine
        )
        head = nn.Linear(model.out_channels, CLASS_COUNT)
        backbone = SpconvSC4D(model, args.grid, library) if is_peer else model
    batch_cycle = itertools.cycle(batches)

    def synchronize_device() -> None:
        if on_gpu:
            torch.cuda.synchronize()

    def run_inference() -> None:
        head(backbone(*next(batch_cycle)))
        synchronize_device()

    def run_training_step() -> None:
        backbone.zero_grad()
        with torch.autocast(args.device.type, torch.float16, enabled=on_gpu):
            loss = head(backbone(*next(batch_cycle))).logsumexp(1).mean()
        loss.backward()
        synchronize_device()

    def measure_ms_per_clip(step: Callable[[], None]) -> float:
        for _ in batches if on_gpu else ():  # Triton may compile or autotune again for a new size
            step()
        return baseline["seconds"](step, args.repeats) * 1e3 / args.batch

    result = {}
    if args.engine != "spconv":  # its backward pass needs CUDA
        result["train_ms_per_clip"] = measure_ms_per_clip(run_training_step)
    backbone.eval().to(torch.float16 if on_gpu else torch.float32)
    with torch.no_grad():
        result["infer_ms_per_clip"] = measure_ms_per_clip(run_inference)
    used_kb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - idle_kb
    result["working_memory_mb"] = torch.cuda.max_memory_allocated() >> 20 if on_gpu else used_kb >> 10
    if on_gpu and not is_peer:
        multiply_adds = statistics.median(count_multiply_adds(model, batch[0]) for batch in batches[1:])
        floor_ms = multiply_adds / measure_bfloat16_rate(args.device) * 1e3 / args.batch
        result |= {"train_floor_ms": 3 * floor_ms, "infer_floor_ms": floor_ms}
    print(json.dumps(result))


if __name__ == "__main__":
    main()
