"""The batched engine: chunks, padding, and the cost of a training step on a simulated GPU."""

import json
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from ops.sparse.sparse_cases import check_convolution, make_level, make_voxels, run_python, voxel_batches

from mmskel_ext.ops.sparse import batched


@pytest.mark.parametrize("max_elements", [1, 3000])
def test_chunked_convolution_matches_dense(max_elements, monkeypatch):
    monkeypatch.setattr(batched, "MAX_CHUNK_ELEMENTS", max_elements)
    check_convolution("batched", make_voxels([300, 0, 200], -3), (3, 2, 3, 3), 3, 5, torch.float64, 1e-13)


@given(voxel_batches(), st.tuples(*[st.integers(1, 5)] * 4))
def test_padding_adds_at_most_half(voxels, kernel_size):
    level = make_level("batched", voxels)
    assert level._get_blocks(kernel_size).source.numel() <= 1.5 * len(level._get_kernel_map(kernel_size).source)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the simulated GPU needs Linux")
def test_paper_model_step_cost_on_simulated_gpu(tmp_path):
    script = Path(__file__).with_name("count_step.py")
    code = f"import pathlib, runpy; runpy.run_path({str(script)!r})['main'](pathlib.Path({str(tmp_path)!r}))"
    run_python(code, CUDA_VISIBLE_DEVICES="")
    counts = json.loads((tmp_path / "counts.json").read_text())
    assert counts["voxels"] > 100_000 and counts["weight_bytes"] > 1.5e9
    assert counts["operations"] <= 3000
    assert counts["synchronizations"] <= 10, counts["synchronizing_calls"]
    assert 1 <= counts["multiply_adds"] / counts["useful_multiply_adds"] <= 1.5
    assert 3 * counts["weight_bytes"] < counts["peak_bytes"] < 16e9
