"""Count a training step of the paper's SC4D at batch 32 on the simulated GPU, into counts.json in a given directory.

Clips, voxels, kernel maps and blocks are real. Features and weights are meta tensors of their full shape, which makes
the step fast enough on a CPU. The script patches torch, so it needs a separate process.
"""

import json
import sys
import weakref
from collections import Counter
from pathlib import Path

import numpy as np
import simcuda
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from mmskel.data.clip import Clip
from mmskel.io.annotations.storage import save_annotations
from mmskel_ext.apis.options import configure
from mmskel_ext.datasets.synthetic import CLASSES, LAYOUT, synthetic_clip
from mmskel_ext.engine import SkeletonRunner
from mmskel_ext.ops.sparse import engines, layers
from mmskel_ext.ops.sparse.batched import BatchedLevel

COUNTS = Counter()
LIVE_STORAGES = weakref.WeakSet()


def to_meta(tensor):
    return (
        tensor
        if tensor.is_meta
        else torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")
    )


class CountingOperator:
    """Wraps an operator: propagates meta tensors, and counts multiply-adds and the bytes of the results."""

    def __init__(self, func):
        self.func = func

    def __getattr__(self, name):
        return getattr(self.func, name)

    def __str__(self):
        return str(self.func)

    def __call__(self, *args, **kwargs):
        if any(torch.is_tensor(x) and x.is_meta for x in tree_leaves((args, kwargs))):
            if "device" in kwargs:
                kwargs["device"] = torch.device("meta")
            args, kwargs = tree_map_only(torch.Tensor, to_meta, (args, kwargs))
        if self.func is torch.ops.aten.bmm.default and args[0].is_meta:
            COUNTS["multiply_adds"] += args[0].numel() * args[1].shape[2]
        output = None if self.func is torch.ops.aten._fused_sgd_.default else self.func(*args, **kwargs)
        for tensor in filter(torch.is_tensor, tree_leaves(output)):
            self.track_storage(tensor.untyped_storage())
        return output

    @staticmethod
    def track_storage(storage):
        if storage not in LIVE_STORAGES:
            LIVE_STORAGES.add(storage)
            COUNTS["bytes"] += storage.nbytes()
            COUNTS["peak_bytes"] = max(COUNTS["peak_bytes"], COUNTS["bytes"])
            weakref.finalize(storage, COUNTS.subtract, {"bytes": storage.nbytes()})


def count_useful_work(convolve):
    def convolve_and_count(level, features, weight, kernel_size):
        # Each pair is multiplied for the output, for the input's gradient and for the weight's.
        COUNTS["useful_multiply_adds"] += (
            3 * len(level._get_kernel_map(kernel_size).source) * weight.shape[1] * weight.shape[2]
        )
        COUNTS["voxels"] = max(COUNTS["voxels"], len(features))
        return convolve(level, features, weight, kernel_size)

    return convolve_and_count


def write_clips(path):
    """32 synthetic clips of NTU RGB+D's mean length. A quarter of them show two persons."""
    rng = np.random.default_rng(0)
    actions = [*CLASSES[:-1], *CLASSES[:-1], *CLASSES[:-1], *CLASSES[:3], *CLASSES[-1:] * 8]
    clips = [Clip(str(index), synthetic_clip(action, rng, 85), label=index) for index, action in enumerate(actions)]
    splits = {split: [clip.name for clip in clips] for split in ("xsub_train", "xsub_val")}
    save_annotations(path, clips, splits, LAYOUT, list(map(str, range(60))))
    return path


def main(directory):
    run = simcuda.run
    simcuda.run = lambda func, *rest: run(func if func.namespace == "prim" else CountingOperator(func), *rest)
    layers._create_weight = lambda *shape: torch.nn.Parameter(torch.empty(shape, device="meta"))
    BatchedLevel._convolve = count_useful_work(BatchedLevel._convolve)
    simcuda.install()
    engines.find_mismatched_operation = lambda *_: None  # it runs once per process, not in each step
    options = {"val_cfg": None, "val_dataloader": None, "val_evaluator": None, "log_level": "ERROR"}
    options["model.backbone.engine"] = "batched"
    cfg = configure("sc4d_ntu60_xsub", write_clips(directory / "clips.pkl"), directory / "run", cfg_options=options)
    runner = SkeletonRunner.from_cfg(cfg)
    model, wrapper = runner.model.train(), runner.build_optim_wrapper(runner.optim_wrapper)
    for parameter in model.parameters():  # as from the second step on
        wrapper.optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    next(iter(runner.train_dataloader))  # the first batch brings the whole data set to the device
    simcuda.LOG.clear()
    model.train_step(next(iter(runner.train_dataloader)), wrapper)
    COUNTS["weight_bytes"] = sum(parameter.nbytes for parameter in model.parameters())
    COUNTS["operations"], COUNTS["synchronizations"] = simcuda.LOG["op"].total(), simcuda.LOG["sync"].total()
    (directory / "counts.json").write_text(json.dumps({**COUNTS, "synchronizing_calls": simcuda.LOG["sync"]}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
