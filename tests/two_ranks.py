"""What each of two ``torchrun`` processes does in the test of DDP."""

import json
import os
from pathlib import Path

import torch
from helpers import NARROW_SC4D_OPTIONS, SMALL_BATCH_OPTIONS, format_cfg_options

from mmskel.cli import main
from mmskel_ext.datasets import BatchedPoseDataset
from mmskel_ext.models.layers.stem import FoldedStem, apply_stem

visited_indices, get_items = set(), BatchedPoseDataset.__getitems__


def record_indices(dataset, indices):
    visited_indices.update(
        indices if torch.is_grad_enabled() and not dataset.test_mode else ()
    )  # calibration has no gradients
    return get_items(dataset, indices)


def check_synchronized_stem():
    """Converted to SyncBN, the stem of each half of a batch equals a convolution and batch norm of the whole."""
    torch.manual_seed(0)
    stem, x, output_grad = FoldedStem(3, 4), torch.randn(6, 5, 7, 3).requires_grad_(), torch.randn(6, 4, 5, 7)
    present, local_rows = torch.arange(6) > 0, slice(int(os.environ["RANK"]), None, 2)
    norm = torch.nn.BatchNorm2d(4)
    expected = norm((x[1:] @ stem.weight.T).permute(0, 3, 1, 2)).relu()
    expected_gradients = torch.autograd.grad((expected * output_grad[1:]).sum(), [stem.weight, x])
    stem = torch.nn.SyncBatchNorm.convert_sync_batchnorm(stem)
    actual = apply_stem(x[local_rows], stem(x[local_rows], present[local_rows])) * present[local_rows, None, None, None]
    gradients = [
        part.contiguous() for part in torch.autograd.grad((actual * output_grad[local_rows]).sum(), [stem.weight, x])
    ]
    for gradient in gradients:
        torch.distributed.all_reduce(gradient)
    torch.testing.assert_close(gradients, expected_gradients, atol=1e-3, rtol=1e-3)
    torch.testing.assert_close([stem.running_mean, stem.running_var], [norm.running_mean, norm.running_var])


BatchedPoseDataset.__getitems__ = record_indices
for name, more in (
    ("tacnn", {"model_wrapper_cfg.find_unused_parameters": True, "optim_wrapper.accumulative_counts": 2}),
    ("sc4d", NARROW_SC4D_OPTIONS),
):
    common = [name, "--ann-file", "data.pkl", "--work-dir", name, *format_cfg_options(SMALL_BATCH_OPTIONS, more)]
    assert main(["train", *common, "--epochs", "1"]) == 0
    assert main(["test", *common, "--json", f"{name}.json"]) == 0
check_synchronized_stem()
assert main(["train", "tacnn", "--ann-file", "data.pkl", *format_cfg_options({"sync_bn": "torch"})]) == 1
Path(f"rank{os.environ['RANK']}.json").write_text(json.dumps(sorted(visited_indices)))
