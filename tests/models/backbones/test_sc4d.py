"""The SC4D network, on every engine."""

import runpy
from pathlib import Path

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from mmaction.registry import MODELS
from ops.sparse.sparse_cases import (
    ENTRY_COUNT,
    GPU,
    assert_all_close,
    compute_output_and_gradients,
    make_voxels,
    needs_cuda,
    needs_minkowski,
    needs_triton,
    one_thread,  # noqa: F401
    run_python,
    voxel_batches,
)

from mmskel.errors import InputError
from mmskel_ext.models.backbones.sc4d import SC4D
from mmskel_ext.ops.sparse import engines, read_voxels
from mmskel_ext.ops.sparse.keys import unpack_cells, unpack_clip_indices

CPU_ENGINES = ["native", "batched", "reference", pytest.param("minkowski", marks=needs_minkowski)]


def build_model(**options):
    """Build a small network whose normalization layers all differ. The weights are seeded."""
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        model = SC4D(**{"in_channels": ENTRY_COUNT, "base_channels": 3, **options})
        for name, tensor in model.state_dict().items():
            if "norm" in name and tensor.ndim:
                tensor.uniform_(*((0.5, 1.5) if name.endswith(("weight", "var")) else (-0.2, 0.2)))
    return model


def run_model(model, voxels):
    """Return the output and every parameter's gradient."""
    names, values = zip(*model.named_parameters(), strict=True)
    return compute_output_and_gradients(
        lambda *x: torch.func.functional_call(model, dict(zip(names, x, strict=True)), voxels), *values
    )


@pytest.mark.parametrize(
    ("options", "millions"), [({}, 20.9), ({"base_channels": 64, "kernel_size": (3, 5, 5, 5), "grid": 64}, 386)]
)
def test_size_with_a_60_class_head(options, millions):
    with torch.device("meta"):
        model = MODELS.build({"type": "SC4D", "in_channels": 50, **options})
    count = sum(parameter.numel() for parameter in model.parameters()) + 60 * (model.out_channels + 1)
    assert float(f"{count / 1e6:.3g}") == millions


@pytest.mark.parametrize(
    ("grid", "pools"),
    [
        (64, (0, 1, 3, 5)),
        (32, (0, 1, 3, 5)),
        (31, (1, 3, 5)),
        (16, (1, 3, 5)),
        ((32, 1, 8, 32), (3, 5)),
        (3, ()),
        (1, ()),
    ],
)
def test_small_grid_omits_first_pooling_layers(grid, pools):
    assert build_model(grid=grid).pool_after == pools


def test_sparse_c4d_has_only_convolutions_and_norms():
    names = [name for name, _ in build_model(residual=False, embedding=False).named_parameters()]
    assert names == [f"blocks.{n}.{part}" for n in range(8) for part in ("conv.weight", "norm.weight", "norm.bias")]


@pytest.mark.parametrize("other", CPU_ENGINES[1:])
@settings(max_examples=10)
@given(voxel_batches(), st.sampled_from([3, 2, (1, 3, 2, 4)]), st.sampled_from([32, 8]), st.booleans(), st.booleans())
@example(make_voxels([0, 1]), 3, 32, True, True)
def test_engines_agree_on_output_and_gradients(other, voxels, kernel_size, grid, residual, embedding):
    options = {"kernel_size": kernel_size, "grid": grid, "residual": residual, "embedding": embedding}
    model, other_model = build_model(**options).eval(), SC4D(ENTRY_COUNT, 3, engine=other, **options).double().eval()
    other_model.load_state_dict(model.state_dict())
    assert_all_close(run_model(model, voxels), run_model(other_model, voxels), 1e-4)


@pytest.mark.parametrize("other", CPU_ENGINES[1:])
def test_engines_agree_in_training(other):
    voxels = make_voxels([400, 0, 300, 1], -3, cube_size=7)
    model, other_model = build_model(), build_model(engine=other).double()
    assert_all_close(run_model(model, voxels), run_model(other_model, voxels), 1e-3)
    assert_all_close(
        [tensor.double() for tensor in model.buffers()], [tensor.double() for tensor in other_model.buffers()], 1e-5
    )


@needs_minkowski
def test_matches_the_network_written_on_minkowski_engine():
    baseline = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks/baselines/sc4d_minkowski.py"))
    model, other_model = build_model(kernel_size=(3, 2, 1, 3)), baseline["build"](ENTRY_COUNT, 3, [3, 2, 1, 3])[:-1]
    for (name, parameter), peer in zip(model.named_parameters(), other_model.parameters(), strict=True):
        if "conv" in name:  # MinkowskiEngine counts offsets with t fastest
            parameter = parameter.unflatten(0, (3, 2, 1, 3)).permute(3, 2, 1, 0, 4, 5).flatten(0, 3)
        peer.data = (parameter.T if "embed" in name else parameter).detach().contiguous()
    voxels = make_voxels([400, 300], -3, cube_size=7)
    occupied = read_voxels(voxels, ENTRY_COUNT)
    coordinates = torch.column_stack([unpack_clip_indices(occupied.keys), unpack_cells(occupied.keys)]).int()
    expected = other_model(baseline["ME"].SparseTensor(occupied.dense(ENTRY_COUNT), coordinates))
    assert_all_close([model(voxels).detach()], [expected.F[expected.C[:, 0].argsort()].detach()], 1e-4)


@needs_triton
def test_triton_agrees():
    voxels, options = make_voxels([40, 0, 30], -2, cube_size=4), {"kernel_size": (1, 1, 2, 3), "grid": 8}
    actual = run_model(build_model(engine="triton", **options).to(GPU), voxels.to(GPU))
    assert_all_close(actual, run_model(build_model(**options).double(), voxels), 1e-3)


@pytest.mark.parametrize("engine", CPU_ENGINES)
@pytest.mark.parametrize("voxels", [make_voxels([0, 0]), make_voxels([1, 0]), torch.zeros(2, 0, 10)])
def test_nearly_empty_batch_has_finite_gradients(engine, voxels):
    model = build_model(engine=engine)
    output = model(voxels)
    output.sum().backward()
    assert output.shape == (2, 24) and not output[1].any() and output[0].any() == voxels.any()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())
    assert all(buffer.isfinite().all() for buffer in model.buffers())


@settings(max_examples=10)
@given(voxel_batches())
def test_output_is_independent_of_batch_and_row_order(voxels):
    model = build_model().eval()
    with torch.no_grad():
        assert_all_close([torch.cat([model(clip.flip(0)[None]) for clip in voxels])], [model(voxels)], 1e-5)


@pytest.mark.parametrize("engine", CPU_ENGINES[:3])
def test_cpu_autocast_is_close_to_float32(engine):
    voxels, model = make_voxels([300, 200], -3), build_model(engine=engine, base_channels=8).eval()
    with torch.autocast("cpu", torch.bfloat16):
        actual = model(voxels)
    actual.sum().backward()
    assert_all_close([actual.detach()], [model(voxels).detach()], 1e-2)
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


def test_training_step_is_deterministic_on_two_threads():
    torch.set_num_threads(2)
    voxels, model = make_voxels([4000, 5000], cube_size=12), build_model(base_channels=4)
    assert_all_close(run_model(model, voxels), run_model(model, voxels), 0)


@needs_cuda
@pytest.mark.parametrize("engine", ["native", pytest.param("triton", marks=needs_triton)])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_cuda_autocast_is_close_to_float32(engine, dtype):
    voxels, model = make_voxels([300, 0, 200], -3).cuda(), build_model(engine=engine).cuda().eval()
    with torch.autocast("cuda", dtype):
        actual = model(voxels)
    actual.sum().backward()
    assert_all_close([actual.detach()], [model(voxels).detach()], 5e-2)
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


@pytest.mark.parametrize(
    "options",
    [
        {"kernel_size": 8},
        {"kernel_size": (3, 3, 3)},
        {"kernel_size": "3"},
        {"grid": 513},
        {"base_channels": 257},
        {"base_channels": 256, "kernel_size": 7},
        {"in_channels": 0},
        {"engine": "spconv"},
    ],
)
def test_invalid_option_error_names_the_option(options):
    with pytest.raises(InputError, match=next(iter(options))):
        build_model(**options)


def test_missing_engine_error_gives_install_command(monkeypatch):
    monkeypatch.setattr(engines, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"python tools/build_minkowski\.py"):
        build_model(engine="minkowski")


def test_building_the_model_imports_no_engine():
    code = """
import sys
from mmskel_ext.models.backbones.sc4d import SC4D
SC4D(5, 2)
print(*{"numba", "triton", "MinkowskiEngine"} & set(sys.modules))
"""
    assert run_python(code) == []
