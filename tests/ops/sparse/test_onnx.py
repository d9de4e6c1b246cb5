"""The exported engine's operations in onnxruntime, against a dense oracle."""

import onnxruntime
import pytest
import torch
from hypothesis import example, given
from ops.sparse.sparse_cases import (
    ENTRY_COUNT,
    assert_all_close,
    convolve_dense,
    make_voxels,
    pool_dense,
    voxel_batches,
)

from mmskel_ext.ops.sparse import level_type, read_voxels
from mmskel_ext.ops.sparse.keys import unpack_cells, unpack_clip_indices
from mmskel_ext.ops.sparse.onnx.level import TRANSLATIONS

KERNEL_SIZES = [(3, 3, 3, 3), (2, 1, 4, 5), (1, 2, 1, 1), (3, 2, 1, 3), (1, 1, 1, 1)]
WIDTHS = [4, 4, 4, 65, 65]  # a wide layer takes single neighbors instead of runs
WEIGHTS = [
    torch.randn(*kernel_size, 3, width, generator=torch.Generator().manual_seed(0)).flatten(0, 3)
    for kernel_size, width in zip(KERNEL_SIZES, WIDTHS, strict=True)
]


class Operations(torch.nn.Module):
    def forward(self, keys, features):
        level = level_type("native", keys.device, features.dtype)(keys, 3)
        coarse, maxima = level.pool(features)
        return coarse.keys, maxima, *map(level.convolve, [features] * len(KERNEL_SIZES), WEIGHTS, KERNEL_SIZES)


@pytest.fixture(scope="module")
def session():
    program = torch.onnx.export(
        Operations().eval(),
        (torch.arange(7), torch.ones(7, 3)),
        dynamic_shapes=[{0: "rows"}] * 2,
        custom_translation_table=TRANSLATIONS,
        optimize=False,
        verbose=False,
    )
    return onnxruntime.InferenceSession(program.model_proto.SerializeToString())


@given(voxels=voxel_batches().filter(lambda voxels: voxels[..., :4].abs().max() < 100))
@example(voxels=make_voxels([0, 0]))
@example(voxels=make_voxels([1], -1))
@example(voxels=make_voxels([1200, 0, 900], -3))
def test_convolution_and_pooling(session, voxels):
    keys, generator = read_voxels(voxels, ENTRY_COUNT).keys, torch.Generator().manual_seed(0)
    keys, features = (
        keys[torch.randperm(len(keys), generator=generator)],
        torch.randn(len(keys), 3, generator=generator),
    )
    outputs = session.run(None, {"keys": keys.numpy(), "features": features.numpy()})
    coarse, maxima, *convolved = map(torch.from_numpy, outputs)
    coarse, order = coarse.sort()
    maxima = maxima[order]
    expected = [convolve_dense(keys, features, *layer) for layer in zip(WEIGHTS, KERNEL_SIZES, strict=True)]
    assert_all_close(convolved, expected, 1e-5)
    cells, pooled = pool_dense(keys, features) if len(keys) else (torch.zeros(0, 5).long(), features)
    assert torch.equal(torch.column_stack([unpack_clip_indices(coarse), unpack_cells(coarse)]), cells) and torch.equal(
        maxima, pooled
    )
