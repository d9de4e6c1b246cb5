"""The child process of ``backend_selection``: compares a fast path with its reference, and prints the result."""

import copy
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from itertools import cycle, islice
from math import prod
from typing import Any

import msgspec
import numpy as np
import torch
from mmaction.registry import OPTIM_WRAPPERS
from mmengine.registry import init_default_scope
from numpy.typing import NDArray
from torch import Tensor

from mmskel_ext.datasets.synthetic import CLASSES, LAYOUT, synthetic_clip
from mmskel_ext.engine.cuda.backend_selection import ProbeResult
from mmskel_ext.engine.cuda.graphs import GraphedStep
from mmskel_ext.models.data_preprocessor import SkeletonPreprocessor
from mmskel_ext.models.recognizer import SkeletonRecognizer
from mmskel_ext.ops.augmentation_samples import draw_uniform_table
from mmskel_ext.ops.batching import PackedClips
from mmskel_ext.ops.parity import find_mismatch
from mmskel_ext.ops.sparse import read_voxels, select_level_type

CLIP_COUNT, FRAME_COUNT, ROUND_COUNT = 32, 64, 7
# SC4D's kernels, with their input and output channels: the default's narrowest layer, a middle one, and the paper's.
LAYERS = (((3, 3, 3, 3), 16, 32), ((3, 3, 3, 3), 64, 128), ((3, 5, 5, 5), 256, 256))
_TOLERANCES = {torch.float32: 1e-3, torch.float16: 1e-2, torch.bfloat16: 3e-2}  # relative to a tensor's norm

Workload = Callable[[], list[Tensor]]  # returns its outputs and gradients


def _compare_workloads(reference: Workload, fast: Workload, device: torch.device, tolerance: float) -> ProbeResult:
    """Alternate both workloads. Every round is compared; the first, which compiles and captures, is not timed."""
    ratios = []
    for _ in range(ROUND_COUNT):
        expected, reference_seconds = _time_workload(reference, device)
        actual, fast_seconds = _time_workload(fast, device)
        if mismatch := find_mismatch(actual, expected, tolerance):
            return ProbeResult(f"wrong values: {mismatch}")
        ratios.append(reference_seconds / fast_seconds)
    return ProbeResult(ratio=statistics.median(ratios[1:]))


def _time_workload(workload: Workload, device: torch.device) -> tuple[dict[str, Tensor], float]:
    synchronize = torch.get_device_module(device).synchronize
    synchronize()
    start = time.perf_counter()
    tensors = workload()
    synchronize()
    seconds = time.perf_counter() - start
    return {f"tensor {index}": tensor for index, tensor in enumerate(tensors)}, seconds


def _make_clips() -> list[NDArray]:
    rng = np.random.default_rng(0)
    return [synthetic_clip(action, rng, FRAME_COUNT) for action in islice(cycle(CLASSES[::-1]), CLIP_COUNT)]


def _make_graph_workloads(device: torch.device, dtype: torch.dtype) -> tuple[Workload, Workload]:
    """Return Ta-CNN's eager and replayed training steps, on two batch shapes, with changing clips and weights."""
    augment = {"mix_ratio": 0.25, "rotate": (15, 15, 15), "warp": 0.5}
    model = SkeletonRecognizer(
        backbone={"type": "TaCNN", "dropout": 0},
        cls_head={"type": "TaCNNHead", "num_classes": len(CLASSES), "dropout": 0},
        data_preprocessor={
            "layout": LAYOUT.to_dict() | {"channels": "xyz"},
            "clip_len": FRAME_COUNT,
            "augment": augment,
        },
    )
    model.init_weights()
    clips = _make_clips()
    packed, persons = PackedClips(clips, device), np.array([len(clip) for clip in clips])

    def make_workload(graphed: bool) -> Workload:
        replica, rng = copy.deepcopy(model).to(device), np.random.default_rng(0)
        gradients: list[Tensor] = []
        weights = list(replica.parameters())
        wrapper = _build_zero_lr_optimizer(weights, dtype, lambda: gradients.extend(w.grad.clone() for w in weights))
        step = GraphedStep(replica) if graphed else replica.train_step

        def run_workload() -> list[Tensor]:
            gradients.clear()
            with torch.no_grad():
                torch._foreach_mul_(weights, 1.01)
            losses = []
            for size in (CLIP_COUNT, CLIP_COUNT // 2):
                index, seed = rng.permutation(size), int(rng.integers(2**31))
                data = {"inputs": packed.get_batch(index), "is_cleaned": True, "persons": persons[index]}
                data |= {
                    "labels": torch.from_numpy(index % len(CLASSES)),
                    "augmentation_samples": draw_uniform_table(seed, 0, index),
                }
                losses.append(step(data, wrapper)["loss"].detach().clone())
            return [*losses, *gradients, *(buffer.clone() for buffer in replica.backbone.buffers())]

        return run_workload

    return make_workload(graphed=False), make_workload(graphed=True)


def _build_zero_lr_optimizer(weights: Sequence[Any], dtype: torch.dtype, before_step: Callable[[], None]) -> Any:
    """Return an optimizer with lr=0, so that rounding differences do not accumulate in the weights."""
    optimizer = torch.optim.SGD(weights, lr=0)
    optimizer.register_step_pre_hook(lambda *_: before_step())
    wrappers: dict[torch.dtype, dict[str, Any]] = {
        torch.float32: {"type": "OptimWrapper"},
        torch.bfloat16: {"type": "BFloat16OptimWrapper", "emulate": True},
        torch.float16: {"type": "AmpOptimWrapper", "dtype": "float16", "loss_scale": {"init_scale": 1024.0}},
    }
    return OPTIM_WRAPPERS.build({**wrappers[dtype], "optimizer": optimizer})


def _make_triton_workloads(device: torch.device, dtype: torch.dtype) -> tuple[Workload, Workload]:
    """Return SC4D's convolutions with both gradients, on the batched and Triton engines, which differ only there."""
    layout = LAYOUT.to_dict() | {"channels": "xyz"}
    preprocessor = SkeletonPreprocessor(layout, len(CLASSES), clip_len=None, grid=32).to(device)
    keys = read_voxels(preprocessor({"inputs": _make_clips()})["inputs"].data, 2 * len(LAYOUT.joints)).keys

    def make_random(*shape: int) -> Tensor:
        return torch.randn(shape, device=device, dtype=dtype, requires_grad=True)

    layers = [
        (
            kernel,
            make_random(len(keys), inputs),
            make_random(prod(kernel), inputs, outputs),
            make_random(len(keys), outputs),
        )
        for kernel, inputs, outputs in LAYERS
    ]

    def make_workload(engine: str) -> Workload:
        def run_workload() -> list[Tensor]:
            level, results = select_level_type(engine, device, dtype)(keys, CLIP_COUNT), []
            for kernel, features, weight, output_gradient in layers:
                out = level.convolve(features, weight, kernel)
                results += [out.detach(), *torch.autograd.grad(out, (features, weight), output_gradient.detach())]
            return results

        return run_workload

    return make_workload("batched"), make_workload("triton")


def probe_backend(path: str, device: torch.device, dtype: torch.dtype) -> ProbeResult:
    """Probe the fast path named ``path`` in this process."""
    init_default_scope("mmaction")
    torch.manual_seed(0)
    reference, fast = {"cuda_graph": _make_graph_workloads, "triton": _make_triton_workloads}[path](device, dtype)
    return _compare_workloads(reference, fast, device, _TOLERANCES[dtype])


def main(path: str, device: str, dtype: str) -> None:
    if torch.device(device).type == "cuda":
        torch.cuda.set_device(torch.device(device).index or 0)
        torch.backends.cudnn.conv.fp32_precision = "ieee"  # type: ignore[attr-defined]
    print(msgspec.json.encode(probe_backend(path, torch.device(device), getattr(torch, dtype))).decode())


if __name__ == "__main__":
    main(*sys.argv[1:])
