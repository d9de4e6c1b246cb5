"""HCN and the dense C4D, the networks that the two papers start from."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import make_clip

from mmskel_ext import InputError, load_model
from mmskel_ext.apis.export import export
from mmskel_ext.apis.options import configure
from mmskel_ext.apis.test import evaluate
from mmskel_ext.apis.train import train
from mmskel_ext.models import C4D, HCN, SC4D, TaCNNHead


def compute_hcn(network, clip):
    """HCN in functional operations, for the persons (M, T, V, C) of one clip."""

    def convolve(layer, x):
        return F.conv2d(x, layer.weight, layer.bias, padding="same")

    def apply_branch(branch, x):
        x = convolve(branch.point_level[1], convolve(branch.point_level[0], x).relu()).permute(0, 3, 2, 1)
        return F.max_pool2d(convolve(branch.cooccurrence[2], F.max_pool2d(convolve(branch.cooccurrence[0], x), 2)), 2)

    x = clip.permute(0, 3, 1, 2)
    x = torch.cat([apply_branch(network.pose, x), apply_branch(network.motion, x.diff(dim=2, prepend=x[:, :, :1]))], 1)
    for layer in (network.trunk[1], network.trunk[5]):
        x = F.max_pool2d(convolve(layer, x), 2).relu()
    return F.linear(x.amax(0).flatten(), network.fc.weight, network.fc.bias).relu()


@pytest.mark.parametrize("slots", [None, 4])
def test_hcn_matches_its_definition_and_ignores_absent_persons(slots):
    torch.manual_seed(0)
    network, clips = HCN(5, 2, clip_len=35, dropout=0).double(), torch.randn(2, 3, 35, 5, 2).double()
    clips[0, 1:] = clips[1, 0] = 0
    weights = [torch.nn.init.normal_(weight, std=0.1) for weight in network.parameters()]
    actual = network(clips, slots=slots)
    expected = torch.stack([compute_hcn(network, clips[0, :1]), compute_hcn(network, clips[1, 1:])])
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(output.sum(), weights) for output in (actual, expected)))


def test_hcn_has_the_parameter_count_of_table_1():
    parameters = [*HCN().parameters(), *TaCNNHead(60, HCN.out_channels).parameters()]
    assert sum(weight.numel() for weight in parameters) / 1e6 == pytest.approx(0.78, abs=0.01)
    with pytest.raises(InputError, match="clip_len"):
        HCN()(torch.ones(1, 1, 64, 25, 3))


def make_voxel_rows(cells, channel_count):
    """Return voxel rows (2, P, 10) with random features at ``cells`` (P, 4)."""
    shape = 2, len(cells), 3
    return torch.cat([cells.expand(2, -1, -1), torch.randint(channel_count, shape), torch.rand(shape)], 2).double()


def test_c4d_equals_sparse_c4d_on_a_fully_occupied_grid():
    torch.manual_seed(0)
    grid = 5, 4, 7, 4
    dense = C4D(3, 1, grid).double()
    sparse = SC4D(3, 1, grid=grid, residual=False, embedding=False, engine="reference").double()

    def convert_weight(weight):
        """(out, t * in, z, y, x) -> (kernel offsets, in, out)."""
        return weight.unflatten(1, (3, -1)).permute(1, 3, 4, 5, 2, 0).flatten(0, 3)

    for dense_block, sparse_block in zip(dense.blocks, sparse.blocks, strict=True):
        sparse_block.conv.weight.data = convert_weight(dense_block.conv.weight.data).contiguous()
    voxels = make_voxel_rows(torch.cartesian_prod(*map(torch.arange, grid)), 3)
    actual, expected = dense(voxels), sparse(voxels)
    torch.testing.assert_close(actual, expected)
    direction = torch.randn_like(actual)
    (actual_gradient,) = torch.autograd.grad(actual, dense.blocks[0].conv.weight, direction)
    (expected_gradient,) = torch.autograd.grad(expected, sparse.blocks[0].conv.weight, direction)
    torch.testing.assert_close(convert_weight(actual_gradient), expected_gradient)


def test_c4d_drops_voxels_outside_its_grid_and_rejects_a_large_grid():
    network = C4D(3, 1, 4).double()
    voxels = make_voxel_rows(torch.tensor([[0, 0, 1, 3], [3, 2, 0, 0], [0, -1, 1, 3], [3, 2, 0, 4]]), 3)
    torch.testing.assert_close(network(voxels), network(voxels[:, :2]))
    with pytest.raises(InputError, match="Reduce the grid"):
        C4D(50, grid=64)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "backbone", "grid"),
    [
        ("tacnn", {"type": "HCN"}, None),
        ("tacnn", {"type": "TaCNN", "cag_width": 40, "vag_kernel_size": (5, 3)}, None),
        ("sc4d", {"type": "C4D", "base_channels": 2}, (5, 4, 6, 4)),
    ],
)
def test_backbone_trains_tests_predicts_and_exports(name, backbone, grid, ann_file, tmp_path):
    options = {"model.backbone": {"_delete_": True, **backbone}, "model.data_preprocessor.grid": grid}
    cfg = configure(name, ann_file, tmp_path / "run", cfg_options=options)
    (final,) = train(cfg, epochs=2)
    export(final, tmp_path / "model.onnx")
    np.testing.assert_allclose(evaluate(cfg, [tmp_path / "model.onnx"]).scores, evaluate(cfg, []).scores, atol=1e-4)
    predictions = [load_model(path).predict(make_clip("shake hands")) for path in (final, tmp_path / "model.onnx")]
    np.testing.assert_allclose(*(prediction.scores for prediction in predictions), atol=1e-4)
