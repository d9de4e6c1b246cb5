"""The results and gradients of every engine's operations, against a dense float64 oracle."""

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from ops.sparse.sparse_cases import (
    ENTRY_COUNT,
    assert_all_close,
    check_convolution,
    compute_output_and_gradients,
    make_level,
    make_voxels,
    needs_cuda,
    needs_minkowski,
    one_thread,  # noqa: F401
    pool_dense,
    voxel_batches,
)

from mmskel.errors import InputError
from mmskel_ext.ops.sparse import kernel_map, read_voxels
from mmskel_ext.ops.sparse.keys import unpack_cells, unpack_clip_indices

BUILTIN_ENGINES = [
    ("native", "cpu"),
    ("batched", "cpu"),
    ("reference", "cpu"),
    pytest.param("native", "cuda", marks=needs_cuda),
]
for_builtin_engines = pytest.mark.parametrize(("engine", "device"), BUILTIN_ENGINES)
for_all_engines = pytest.mark.parametrize(
    ("engine", "device"), [*BUILTIN_ENGINES, pytest.param("minkowski", "cpu", marks=needs_minkowski)]
)


@for_all_engines
@settings(max_examples=20)
@given(voxel_batches(), st.tuples(*[st.integers(1, 4)] * 4), st.integers(1, 9), st.integers(1, 19))
@example(make_voxels([0]), (3, 3, 3, 3), 2, 3)
@example(make_voxels([1], -1), (2, 2, 2, 2), 1, 1)
@example(make_voxels([200, 0, 200], -3), (3, 5, 5, 5), 2, 3)
@example(make_voxels([200], 1995), (7, 1, 6, 7), 1, 2)
def test_convolution(engine, device, voxels, kernel_size, in_channels, out_channels):
    check_convolution(engine, voxels.to(device), kernel_size, in_channels, out_channels)


def test_reference_is_exact_in_float64():
    check_convolution("native", make_voxels([200, 30], -2), (3, 2, 3, 4), 3, 5, torch.float64, 1e-13)


def test_chunked_kernel_map_matches_dense(monkeypatch):
    monkeypatch.setattr(kernel_map, "_MAX_QUERIES", 1000)
    check_convolution("reference", make_voxels([200, 30]), (3, 3, 3, 3), 2, 2)


@for_all_engines
@given(voxel_batches().filter(torch.any), st.integers(1, 70))
def test_pooling(engine, device, voxels, channels):
    level = make_level(engine, voxels.to(device))
    features = torch.randn(len(level.keys), channels, generator=torch.Generator().manual_seed(0))
    keys, order = level.pool(features.to(device))[0].keys.sort()
    cells, _ = pool_dense(level.keys.cpu(), features)
    assert torch.equal(torch.column_stack([unpack_clip_indices(keys), unpack_cells(keys)]).cpu(), cells)
    actual = compute_output_and_gradients(lambda x: level.pool(x)[1][order], features.to(device))
    assert_all_close(actual, compute_output_and_gradients(lambda x: pool_dense(level.keys.cpu(), x)[1], features), 0)


@for_builtin_engines
def test_pooling_breaks_ties_by_row_order_and_propagates_nan(engine, device):
    features = torch.ones(16, 2, device=device)
    features[5, 1] = torch.nan
    _, output = make_level(engine, make_voxels([16], cube_size=2).to(device)).pool(features.requires_grad_())
    output.sum().backward()
    assert output[0, 0] == 1 and output[0, 1].isnan()
    assert features.grad.nonzero().tolist() == [[0, 0], [5, 1]]


@for_builtin_engines
@given(voxel_batches(), st.integers(1, 40))
def test_embedding_and_average_equal_the_one_hot_product(engine, device, voxels, channels):
    level, occupied = make_level(engine, voxels.to(device)), read_voxels(voxels.to(device), ENTRY_COUNT)
    table = torch.randn(ENTRY_COUNT, channels, generator=torch.Generator().manual_seed(0))
    sums = (torch.eye(ENTRY_COUNT)[voxels[..., 4:7].long()] * voxels[..., 7:, None]).sum((1, 2))
    means = sums / voxels[..., 7:].any(2).sum(1, keepdim=True).clamp(min=1)
    expected = compute_output_and_gradients(lambda t: means @ t, table)
    for embed in (lambda t: level.embed(occupied.index, occupied.weight, t), lambda t: occupied.dense(ENTRY_COUNT) @ t):
        assert_all_close(
            compute_output_and_gradients(lambda t, embed=embed: level.average(embed(t)), table.to(device)),
            expected,
            1e-5,
        )


@for_builtin_engines
def test_mismatched_shapes_are_rejected(engine, device):
    level = make_level(engine, make_voxels([10]).to(device))
    features, weight = torch.zeros(10, 4, device=device), torch.zeros(3, 4, 2, device=device)
    for call in (
        lambda: level.convolve(features[1:], weight, (1, 1, 1, 3)),
        lambda: level.convolve(features[:, 1:], weight, (1, 1, 1, 3)),
        lambda: level.convolve(features, weight, (1, 1, 3, 3)),
        lambda: level.pool(features[1:]),
        lambda: level.average(features[:, 0]),
    ):
        with pytest.raises(InputError, match="shape"):
            call()
