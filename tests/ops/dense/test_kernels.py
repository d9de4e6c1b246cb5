import platform

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from ops.dense.dense_cases import (
    check_network,
    check_orthogonalization,
    compute_features_and_gradients,
    compute_relative_errors,
)
from ops.sparse.sparse_cases import one_thread, run_python  # noqa: F401

from mmskel_ext import InputError
from mmskel_ext.models import TaCNN
from mmskel_ext.ops.kernels.dense.trunk import Trunk, get_gradient_masks

GROUPS = st.sampled_from([None, 2, 6, 8, 10, 32])
ABLATIONS = st.sampled_from([{}, {"grouping": "single"}, {"grouping": "none"}, {"mapping": False, "grouping": "none"}])


@pytest.fixture(autouse=True)
def seed_generator():
    torch.manual_seed(0)


@given(st.integers(16, 37), st.integers(1, 45), st.integers(2, 13), GROUPS, GROUPS, st.booleans(), ABLATIONS)
def test_any_shape_and_ablation(frames, joints, coords, cag_groups, vag_groups, attention, ablations):
    clips = torch.randn(2, 1, frames, joints, coords)
    check_network(clips, cag_groups=cag_groups, vag_groups=vag_groups, attention=attention, **ablations)


def test_several_tasks_with_absent_persons():
    check_network(torch.randn(6, 2, 16, 9, 3) * (torch.arange(12).view(6, 2, 1, 1, 1) % 3 > 0))


def test_check_network_detects_a_small_gradient_error(monkeypatch):
    backward = Trunk.backward
    monkeypatch.setattr(Trunk, "backward", staticmethod(lambda ctx, grad: backward(ctx, 1.001 * grad)))
    with pytest.raises(AssertionError, match="tensor"):
        check_network(torch.randn(2, 1, 16, 5, 3))


def test_pool_tie_passes_the_gradient_once():
    network, clips = TaCNN(dropout=0).eval(), torch.randn(2, 1, 2, 25, 3).repeat_interleave(16, 2)
    actual = compute_features_and_gradients(network, clips)[2:]
    assert (
        compute_relative_errors(actual, compute_features_and_gradients(network.double(), clips.double())[2:]).max()
        < 1e-2
    )


def test_results_depend_on_the_seed_and_not_on_threads_or_autocast():
    network, clips = TaCNN(dropout=0.3).eval(), torch.randn(9, 1, 16, 25, 3)
    network.trunk.train()

    def run_network(seed, threads, autocast=False):
        torch.manual_seed(seed)
        torch.set_num_threads(threads)
        with torch.autocast("cpu", enabled=autocast):
            return compute_features_and_gradients(network, clips)

    expected = run_network(0, 1)
    torch.testing.assert_close([run_network(0, 3), run_network(0, 1, autocast=True)], [expected] * 2, atol=0, rtol=0)
    assert not torch.equal(run_network(1, 1)[0], expected[0])


def test_dropout_masks_are_independent_have_the_rate_and_apply_to_gradients():
    network, rates = TaCNN(), (0.2, 0.5)
    convs = network.pose.conv, network.motion.conv, network.trunk[1], network.trunk[5]
    parameters, x = [p for conv in convs for p in conv.parameters()], torch.randn(2, 6, 16, 16, 32).requires_grad_()
    out = Trunk.apply(F.pad(x, (0, 0, 1, 1, 1, 1)), rates, *parameters)
    actual = out[:, 1:-1, 1:-1].permute(0, 3, 1, 2)
    first_mask, second_mask, _ = get_gradient_masks(out)
    branch_maps = torch.cat([F.max_pool2d(convs[branch](x[branch].permute(0, 3, 1, 2)), 2) for branch in range(2)], 1)
    hidden = network.trunk[1:4](branch_maps * first_mask / (1 - rates[0]))
    expected = network.trunk[5:](hidden * second_mask / (1 - rates[1]))
    assert first_mask.float().mean() == pytest.approx(0.8, abs=0.01)
    assert second_mask[hidden > 0].float().mean() == pytest.approx(0.5, abs=0.02)
    for axis in range(4):
        assert (first_mask & first_mask.roll(1, axis)).float().mean() == pytest.approx(0.64, abs=0.015)
    results = ([y.detach(), *torch.autograd.grad(y.square().sum(), [x, *parameters])] for y in (actual, expected))
    assert compute_relative_errors(*results).max() < 1e-4


def test_nan_propagates_to_its_clip_only():
    network, clips = TaCNN().eval(), torch.randn(2, 1, 17, 25, 3)
    expected, corrupt_clips = compute_features_and_gradients(network, clips), clips.clone()
    corrupt_clips[0, 0, 5, 5] = torch.nan
    features = compute_features_and_gradients(network, corrupt_clips)[0]
    assert features[0].isnan().all() and torch.equal(features[1], expected[0][1])
    torch.testing.assert_close(compute_features_and_gradients(network, clips), expected, atol=0, rtol=0)


def test_unknown_engine_is_rejected():
    with pytest.raises(InputError, match="native or reference"):
        TaCNN(engine="triton")


@given(st.integers(1, 150), st.integers(1, 150))
def test_orthogonalization_of_any_shape(rows, columns):
    check_orthogonalization((rows, columns), (columns, rows), (rows, columns))


CHECK = """
import torch
from ops.dense.dense_cases import check_network, check_orthogonalization
from mmskel_ext.ops.kernels.cpu.vectors import LANES
torch.manual_seed(0)
check_network(torch.randn(2, 1, 19, 21, 3))
check_orthogonalization((70, 90))
print(LANES)
"""


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="compiles for older x86 processors")
@pytest.mark.parametrize(("name", "features", "lanes"), [("x86-64", "", "4"), ("haswell", "+avx,+avx2,+fma", "8")])
def test_narrower_vector_units(name, features, lanes):
    if features and torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        pytest.skip("this processor lacks AVX2")
    assert run_python(CHECK, NUMBA_CPU_NAME=name, NUMBA_CPU_FEATURES=features) == [lanes]
