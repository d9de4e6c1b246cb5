"""Inputs and a dense oracle for the tests of the sparse engines."""

import itertools
import os
import subprocess
import sys
from importlib.util import find_spec

import pytest
import torch
from hypothesis import strategies as st
from torch.nn import functional as F

from mmskel_ext.ops.sparse import MAX_CELL, level_type, read_voxels
from mmskel_ext.ops.sparse.keys import unpack_cells, unpack_clip_indices

GPU = "cuda" if torch.cuda.is_available() else "cpu"
ENTRY_COUNT = 5
CUBE_SIZE = 6

needs_cuda = pytest.mark.skipif(GPU == "cpu", reason="needs a CUDA device")
needs_triton = pytest.mark.skipif(not find_spec("triton"), reason="Triton is not installed: pip install triton")
needs_minkowski = pytest.mark.skipif(
    not find_spec("MinkowskiEngine"), reason="MinkowskiEngine is not installed: python tools/build_minkowski.py"
)


@pytest.fixture(autouse=True)
def one_thread():
    """Small tensors do not benefit from threads, which stall under load. A module opts in by importing this."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(thread_count)


def make_voxels(counts, corner=0, seed=0, cube_size=CUBE_SIZE):
    """Return (N, P, 10): ``counts[n]`` voxels in a cube that starts at ``corner``, shuffled among padding rows."""
    generator = torch.Generator().manual_seed(seed)
    voxels = torch.zeros(len(counts), max(counts) + 2, 10)
    for clip, count in zip(voxels, counts, strict=True):
        cells = torch.randperm(cube_size**4, generator=generator)[:count]
        clip[:count, :4] = torch.stack(torch.unravel_index(cells, [cube_size] * 4), 1) + corner
        clip[:count, 4:7] = torch.randint(ENTRY_COUNT, (count, 3), generator=generator)
        clip[:count, 7:] = torch.rand(count, 3, generator=generator) + 0.1
        clip[:count, 8:] *= torch.rand(count, 2, generator=generator) < 0.5
        clip[:] = clip[torch.randperm(len(clip), generator=generator)]
    return voxels


def voxel_batches(max_count=300):
    """Generate clips in the same cube, to expose pairs across clips. Some are empty or have actual_tensor voxel."""
    return st.builds(
        make_voxels,
        st.lists(st.sampled_from([max_count, max_count // 5, 1, 0]), min_size=1, max_size=3),
        st.sampled_from([-3, 0, -CUBE_SIZE - 1, 31, -MAX_CELL, MAX_CELL - CUBE_SIZE + 1]),
        st.integers(0, 1000),
    )


def make_level(engine, voxels, dtype=torch.float32):
    return level_type(engine, voxels.device, dtype)(read_voxels(voxels, ENTRY_COUNT).keys, len(voxels))


def _densify(keys, features, fill):
    """Return a grid (N, t, z, y, x, C) with even sizes, each voxel's index in it, and its even origin."""
    cells = unpack_cells(keys)
    corner = cells.amin(0) // 2 * 2
    indices = (unpack_clip_indices(keys), *(cells - corner).T)
    shape = [int(indices[0].max()) + 1, *(int(axis.max()) // 2 * 2 + 2 for axis in indices[1:]), features.shape[1]]
    return features.new_full(shape, fill).index_put(indices, features), indices, corner


def convolve_dense(keys, features, weight, kernel_size):
    """Compute a dense 4D convolution as a sum of ``conv3d`` calls, and return it at the occupied voxels."""
    if not len(keys):
        return features @ weight.sum(0)
    grid, indices, _ = _densify(keys, features, 0)
    padding = [(size // 2, size // 2) if size % 2 else (0, size - 1) for size in kernel_size]
    padded = F.pad(grid, [0, 0, *itertools.chain(*padding[::-1])]).movedim(-1, 2)
    filters = weight.unflatten(0, kernel_size).permute(0, 5, 4, 1, 2, 3)
    clips, frames = grid.shape[:2]
    output = sum(F.conv3d(padded[:, t : t + frames].flatten(0, 1), filters[t]) for t in range(kernel_size[0]))
    return output.unflatten(0, (clips, frames)).movedim(2, -1)[indices]


def pool_dense(keys, features):
    """Return the sorted rows of clip index and cell (R', 5), and their maxima (R', C)."""
    grid, _, corner = _densify(keys, features, -torch.inf)
    for axis in range(1, 5):
        grid = grid.unflatten(axis, (-1, 2)).amax(axis + 1)
    occupied = grid[..., 0].isfinite()
    return occupied.nonzero() + F.pad(corner // 2, [1, 0]), grid[occupied]


def compute_output_and_gradients(function, *operands):
    """Return the result and each operand's gradient under a fixed random projection, in float64 on the CPU."""
    operands = [tensor.detach().requires_grad_() for tensor in operands]
    output = function(*operands)
    grad_output = torch.randn(output.shape, generator=torch.Generator().manual_seed(0)).to(output)
    return [tensor.detach().cpu().double() for tensor in (output, *torch.autograd.grad(output, operands, grad_output))]


def assert_all_close(actual, expected, tolerance):
    """Compare each pair of tensors, with ``tolerance`` relative to the maximum expected magnitude."""
    for actual_tensor, expected_tensor in zip(actual, expected, strict=True):
        scale = float(expected_tensor.abs().max()) if expected_tensor.numel() else 0
        torch.testing.assert_close(actual_tensor, expected_tensor, rtol=0, atol=tolerance * max(scale, 1e-3))


def check_convolution(engine, voxels, kernel_size, in_channels, out_channels, dtype=torch.float32, tolerance=1e-5):
    level = make_level(engine, voxels, dtype)
    generator = torch.Generator().manual_seed(1)
    features = torch.randn(len(level.keys), in_channels, generator=generator).to(dtype)
    weight = torch.randn(*kernel_size, in_channels, out_channels, generator=generator).flatten(0, 3).to(dtype)
    keys, device = level.keys.cpu(), voxels.device
    expected = compute_output_and_gradients(
        lambda x, w: convolve_dense(keys, x, w, kernel_size), features.double(), weight.double()
    )
    actual = compute_output_and_gradients(
        lambda x, w: level.convolve(x, w, kernel_size), features.to(device), weight.to(device)
    )
    assert_all_close(actual, expected, tolerance)


def run_python(code, **variables):
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(sys.path), **variables}
    result = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()
