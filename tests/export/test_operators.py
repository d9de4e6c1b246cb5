"""The translations and graph passes of export, on small functions, against eager PyTorch."""

import numpy as np
import onnxruntime
import pytest
import torch
from export.onnx_graphs import iter_nodes

from mmskel.utils.array_namespace import argsort_true_first, run_if_any, sort_last_axis
from mmskel_ext.export.sorting import MAX_BLOCK_SIZE
from mmskel_ext.export.tracing import _convert_to_onnx


class Operations(torch.nn.Module):
    def forward(self, values):
        shared = values.abs()
        selected = run_if_any(values > 100, lambda: shared.where(values <= 100, sort_last_axis(shared.sqrt())), shared)
        parts = [*values.chunk(2, 2), *values.split([2, 1], 2)]
        rows = values[..., 0]
        steps = values[:, 1:]  # empty for one column
        parts += [steps.flatten(1), steps[:, :, None].flatten(2)[..., None], values.flatten(0, 1).view_as(values)]
        return sort_last_axis(rows), argsort_true_first(rows > 0), selected, *parts


@pytest.fixture(scope="module")
def model():
    return _convert_to_onnx(Operations(), torch.ones(2, 7, 3), {"rows": 1 << 8, "columns": 1 << 16}, "values", [])


@pytest.mark.parametrize("length", [1, 2, 37, *(MAX_BLOCK_SIZE * count + 1 for count in (1, 2, 4, 20))])
def test_graph_matches_pytorch_and_numpy(model, length):
    values = np.random.default_rng(length).normal(0, 40, (3, length, 3)).round(1).astype(np.float32)
    values[0, ::5] = np.inf if length > 2 else 0
    actual = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"values": values})
    for output, expected in zip(actual, Operations()(torch.from_numpy(values)), strict=True):
        np.testing.assert_allclose(output, expected, rtol=1e-6)
    np.testing.assert_array_equal(actual[1], argsort_true_first(values[..., 0] > 0))


def test_branch_holds_only_the_nodes_that_nothing_else_needs(model):
    (branch,) = (node for node in model.graph.node if node.op_type == "If")
    in_branch = {node.op_type for attribute in branch.attribute for node in iter_nodes(attribute.g)}
    assert "Sqrt" in in_branch and "Abs" not in in_branch
    assert "Sqrt" not in {node.op_type for node in model.graph.node}
