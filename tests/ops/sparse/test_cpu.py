"""The Numba engine: blocking, threads, forks, the compilation cache and other instruction sets."""

import platform
import sys
import threading

import pytest
import torch
from ops.sparse.sparse_cases import (
    assert_all_close,
    check_convolution,
    compute_output_and_gradients,
    make_level,
    make_voxels,
    one_thread,  # noqa: F401
    run_python,
)

from mmskel.errors import InputError
from mmskel_ext.ops.kernels.cpu import threads, vectors, versions
from mmskel_ext.ops.sparse import Level, engines, read_voxels
from mmskel_ext.ops.sparse.cpu import level as cpu_level


def run_large_step(engine="native"):
    """Run all kernels on several tiles and tasks."""
    voxels = make_voxels([9000, 0, 11000], -9, cube_size=16)
    level, occupied = make_level(engine, voxels), read_voxels(voxels, 5)
    generator = torch.Generator().manual_seed(0)

    def apply_layers(table, weight):
        features = level.embed(occupied.index, occupied.weight, table)
        return level.pool(level.convolve(features, weight, (2, 1, 3, 3)))[1]

    return compute_output_and_gradients(
        apply_layers, torch.randn(5, 6, generator=generator), torch.randn(18, 6, 7, generator=generator)
    )


@pytest.mark.parametrize(
    ("in_channels", "out_channels"), [(16, 32), (48, 64), (65, 113), (257, 31), (33, 300), (272, 260)]
)
def test_channels_across_vector_panel_and_block_boundaries(in_channels, out_channels):
    check_convolution("native", make_voxels([70, 75], cube_size=3), (1, 2, 1, 3), in_channels, out_channels)


@pytest.mark.parametrize(("in_channels", "out_channels"), [(32, 32), (64, 96), (544, 32), (32, 544), (32, 48)])
def test_bfloat16_autocast(in_channels, out_channels):
    voxels = make_voxels([81, 80, 79, 61], cube_size=3)
    with torch.autocast("cpu", torch.bfloat16):
        check_convolution("native", voxels, (1, 2, 1, 3), in_channels, out_channels, tolerance=1e-2)


@pytest.mark.parametrize("channels", [32, 48])
def test_bfloat16_is_used_only_where_it_is_fast(channels):
    with torch.autocast("cpu", torch.bfloat16):
        level = make_level("native", make_voxels([2]))
        output = level.convolve(torch.full((2, channels), 1 + 2**-10), torch.eye(channels)[None], (1, 1, 1, 1))
    assert output.dtype == torch.float32
    assert (output == (1 if vectors.HAS_BFLOAT16 and channels == 32 else 1 + 2**-10)).all()


@pytest.mark.parametrize("count", [1, 2, 5])
def test_any_thread_count_is_correct_and_deterministic(count, monkeypatch):
    monkeypatch.setattr(cpu_level, "GRADIENT_TASK_BYTES", 1000)
    expected = run_large_step("reference")
    torch.set_num_threads(count)
    actual = run_large_step()
    assert_all_close(actual, expected, 1e-5)
    assert_all_close(run_large_step(), actual, 0)


@pytest.mark.parametrize("team", [threads._OPENMP_PARALLEL, None], ids=["openmp", "plain"])
def test_tasks_use_torch_thread_count(team, monkeypatch):
    monkeypatch.setattr(threads, "_OPENMP_PARALLEL", team)
    torch.set_num_threads(2)
    barrier = threading.Barrier(2, timeout=20)
    actual = threads.run_tasks(lambda task: (barrier.wait(), task, threading.get_ident())[1:], [(n,) for n in range(6)])
    assert [task for task, _ in actual] == list(range(6)) and len({thread for _, thread in actual}) == 2
    with pytest.raises(ZeroDivisionError):
        threads.run_tasks(lambda task: 1 / task, [(1,), (0,), (2,)])
    torch.set_num_threads(1)
    assert set(threads.run_tasks(threading.get_ident, [()] * 6)) == {threading.get_ident()}


@pytest.mark.skipif(sys.platform != "linux", reason="dataloader workers fork only on Linux")
def test_kernels_run_in_forked_workers_and_parent():
    torch.set_num_threads(2)
    expected = run_large_step()[0]

    def forward(_):
        level = make_level("native", make_voxels([3000], cube_size=8))
        return level.convolve(torch.ones(3000, 2), torch.ones(81, 2, 2), (3, 3, 3, 3))

    loader = torch.utils.data.DataLoader(
        range(4), num_workers=2, collate_fn=forward, multiprocessing_context="fork", timeout=60
    )
    for actual in loader:
        assert torch.equal(actual, forward(None)) and torch.equal(run_large_step()[0], expected)


def test_indices_and_dtypes_are_validated():
    level, ones = make_level("native", make_voxels([2])), torch.ones(2, 3)
    for index in (-1, 4):
        with pytest.raises(InputError, match="from 0 to 3"):
            level.embed(torch.full((2, 3), index), ones, torch.ones(4, 2))
    with pytest.raises(InputError, match="int64 indices"):
        level.embed(torch.zeros(3, 3).long(), ones, torch.ones(4, 2))
    for keys in ([5, 4], [4, 4], [-1, 4], [4, 2**63 - 1], [4.0, 5.0]):
        with pytest.raises(InputError, match="ascending"):
            cpu_level.NumbaLevel(torch.tensor(keys), 1)
    with pytest.raises(InputError, match="float32"):
        level.convolve(ones.half(), torch.ones(1, 3, 2), (1, 1, 1, 1))


def test_untested_numba_version_falls_back_with_warning(monkeypatch):
    monkeypatch.setattr(versions, "TESTED_NUMBA_VERSIONS", ("0.1",))
    monkeypatch.setattr(engines, "is_numba_supported", versions.is_numba_supported.__wrapped__)
    with pytest.warns(UserWarning, match=r"numba==0\.1\.\*"):
        assert type(make_level("native", make_voxels([2]))) is Level


CHECK_SCRIPT = """
from ops.sparse.sparse_cases import check_convolution, make_voxels
from mmskel_ext.ops.kernels.cpu import vectors
from mmskel_ext.ops.sparse.cpu import convolution
for channels in (3, 5), (37, 45):
    check_convolution("native", make_voxels([70, 75], cube_size=3), (1, 2, 1, 3), *channels)
print(vectors.LANES, len(convolution.convolve_tile.stats.cache_misses))
"""


def test_second_process_uses_compilation_cache():
    run_large_step()
    assert run_python(CHECK_SCRIPT)[1] == "0"


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="compiles for older x86 processors")
@pytest.mark.parametrize(("name", "features", "lanes"), [("x86-64", "", "4"), ("haswell", "+avx,+avx2,+fma", "8")])
def test_narrower_vector_units(name, features, lanes):
    if features and torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        pytest.skip("this processor lacks AVX2")
    assert run_python(CHECK_SCRIPT, NUMBA_CPU_NAME=name, NUMBA_CPU_FEATURES=features)[0] == lanes
