"""No engine may ignore a modification of the reference ``Level``, of a layer or of a built model."""

import logging
from contextlib import contextmanager

import onnxruntime
import pytest
import torch
from helpers import NARROW_SC4D_OPTIONS, SMALL_BATCH_OPTIONS
from ops.sparse.sparse_cases import (
    ENTRY_COUNT,
    GPU,
    assert_all_close,
    compute_output_and_gradients,
    make_level,
    make_voxels,
    needs_minkowski,
    needs_triton,
    one_thread,  # noqa: F401
)
from torch import nn
from torch.utils.checkpoint import checkpoint

from mmskel.errors import InputError
from mmskel_ext.apis.export import export
from mmskel_ext.apis.options import configure
from mmskel_ext.apis.train import train
from mmskel_ext.models.backbones.sc4d import SC4D
from mmskel_ext.ops.sparse import (
    Level,
    SparseBatchNorm,
    SparseConv,
    engines,
    keys,
    level,
    level_type,
    parity,
    read_voxels,
)
from mmskel_ext.ops.sparse.cpu import level as cpu_level

CPU = torch.device("cpu")
VOXELS = make_voxels([300, 0, 200], -3)


@pytest.fixture
def empty_parity_cache():
    """Start as a new process does after a source edit, and keep that result from later tests."""
    parity._compare_operations.cache_clear()
    yield
    parity._compare_operations.cache_clear()


def build_model(engine, modify=lambda model: None):
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        model = SC4D(ENTRY_COUNT, 2, (1, 2, 1, 3), grid=8, engine=engine)
        modify(model)
    return model


def run_model(model):
    output = model(VOXELS)
    return [output.detach(), *torch.autograd.grad(output.square().sum(), list(model.parameters()))]


def modify_method(monkeypatch, name, transform):
    original = getattr(Level, name)
    monkeypatch.setattr(Level, name, lambda *args: transform(original(*args)))


@pytest.mark.parametrize(
    ("method", "transform", "operation"),
    [
        ("embed", torch.tanh, "embed"),
        ("_compute_convolution", lambda output: output.clamp(max=6), "convolve"),
        ("_compute_weight_gradient", lambda gradient: gradient * 1.001, "convolve"),
        ("_pool", lambda result: (result[0], result[1] / 2), "pool"),
        ("_find_parents", lambda result: (result[0] + 1, result[1]), "pool"),
    ],
)
def test_native_falls_back_when_reference_is_modified(monkeypatch, method, transform, operation):
    assert level_type("native", CPU, torch.float32) is cpu_level.NumbaLevel
    modify_method(monkeypatch, method, transform)
    with pytest.warns(UserWarning, match=rf"numba engine does not match Level\.{operation} "):
        actual = run_model(build_model("native"))
    assert_all_close(actual, run_model(build_model("reference")), 0)


def test_native_falls_back_when_kernel_is_dilated(monkeypatch, empty_parity_cache):
    monkeypatch.setattr(keys, "get_axis_offsets", lambda size: range(1 - size, size, 2))
    with pytest.warns(UserWarning, match=r"Level\.convolve"):
        assert level_type("native", CPU, torch.float32) is Level


@pytest.mark.parametrize(
    ("engine", "device"),
    [
        ("batched", "cpu"),
        pytest.param("minkowski", "cpu", marks=needs_minkowski),
        pytest.param("triton", GPU, marks=[needs_triton, pytest.mark.slow]),
    ],
)
def test_explicit_engine_raises_when_reference_is_modified(monkeypatch, engine, device):
    assert level_type(engine, torch.device(device), torch.float32).engine_name == engine
    modify_method(monkeypatch, "_compute_convolution", torch.neg)
    with pytest.raises(InputError, match=rf"{engine} engine does not match Level\.convolve .*engine='reference'"):
        level_type(engine, torch.device(device), torch.float32)


def test_engine_is_kept_when_it_inherits_the_modification(monkeypatch):
    modify_method(monkeypatch, "_convolve", torch.relu)
    assert level_type("native", CPU, torch.float32) is cpu_level.NumbaLevel
    assert_all_close(run_model(build_model("native")), run_model(build_model("reference")), 1e-4)


class GatedConv(SparseConv):
    def forward(self, level, features):
        return super().forward(level, features) * features.mean(1, keepdim=True).sigmoid()


def replace_layers(model):
    model.blocks[0].conv = GatedConv(2, 2, (7, 1, 2, 6))
    model.blocks[1].norm = nn.LayerNorm(4)
    model.blocks[2].conv.kernel_size = (3, 1, 2, 1)
    model.blocks[3].conv.register_forward_hook(lambda module, args, output: output.tanh())
    nn.utils.parametrizations.weight_norm(model.blocks[4].conv, dim=2)
    model.pool_after = (0, 4)


@pytest.mark.parametrize("engine", ["native", "batched", pytest.param("minkowski", marks=needs_minkowski)])
def test_engines_follow_changes_to_a_built_model(engine):
    expected = run_model(build_model("reference", replace_layers).eval())
    assert_all_close(run_model(build_model(engine, replace_layers).eval()), expected, 1e-4)
    assert not torch.allclose(expected[0], run_model(build_model("reference").eval())[0], rtol=0.1)


def test_embedding_weights_receive_gradients():
    voxels, table = read_voxels(VOXELS, ENTRY_COUNT), torch.arange(2.0 * ENTRY_COUNT).view(-1, 2)
    native_level = make_level("native", VOXELS)
    actual = compute_output_and_gradients(lambda weight: native_level.embed(voxels.index, weight, table), voxels.weight)
    expected = compute_output_and_gradients(
        lambda weight: (table[voxels.index] * weight[..., None]).sum(1), voxels.weight
    )
    assert_all_close(actual, expected, 1e-6)


def test_pooling_window_above_256_voxels_has_correct_gradient(monkeypatch):
    native_level, features = make_level("native", make_voxels([300])), torch.arange(300.0)[:, None].requires_grad_()
    for module in (level, cpu_level):
        monkeypatch.setattr(module, "downsample_keys", torch.zeros_like)
    native_level.pool(features)[1].sum().backward()
    assert features.grad.nonzero().tolist() == [[299, 0]]


def test_unsupported_kernel_size_is_rejected():
    with pytest.raises(InputError, match="kernel_size"):
        make_level("native", make_voxels([2])).convolve(torch.ones(2, 1), torch.ones(99, 1, 1), (1, 1, 1, 99))


@contextmanager
def use_default_float64():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(
    "context", [torch.inference_mode, use_default_float64, lambda: torch.autocast("cpu", torch.bfloat16)]
)
def test_comparison_ignores_context_and_keeps_random_state(empty_parity_cache, context):
    random_state = torch.get_rng_state()
    with context():
        assert level_type("native", CPU, torch.float32).engine_name == "numba"
    assert torch.equal(torch.get_rng_state(), random_state)


def test_first_comparison_may_run_inside_activation_checkpoint(empty_parity_cache):
    model = build_model("native")
    checkpoint(model, VOXELS, use_reentrant=False).square().sum().backward()
    assert_all_close([parameter.grad for parameter in model.parameters()], run_model(model)[1:], 0)


def test_engine_is_logged_once(caplog):
    engines._log_engine.cache_clear()
    model = build_model("native")
    with caplog.at_level(logging.INFO, "mmskel"):
        model(VOXELS)
        with torch.no_grad():
            model(VOXELS)
    assert caplog.messages == ["Running on the numba engine for sparse convolutions."]


@pytest.mark.slow
def test_batch_norm_options_are_exported():
    model = nn.Sequential(
        SparseBatchNorm(3, eps=0.5), SparseBatchNorm(3, track_running_stats=False), SparseBatchNorm(3, affine=False)
    )
    features = torch.randn(9, 3, generator=torch.Generator().manual_seed(0))
    model(features + 5)
    program = torch.onnx.export(model.eval(), (features,), input_names=["features"], verbose=False)
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    (actual,) = session.run(None, {"features": features.numpy()})
    assert_all_close([torch.from_numpy(actual)], [model(features).detach()], 1e-5)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The numba engine does not match")
def test_export_raises_when_reference_is_modified(monkeypatch, ann_file, tmp_path):
    modify_method(monkeypatch, "_pool", lambda result: (result[0], result[1] / 2))
    checkpoints = train(
        configure("sc4d", ann_file, tmp_path, cfg_options=SMALL_BATCH_OPTIONS | NARROW_SC4D_OPTIONS), epochs=4
    )
    with pytest.raises(InputError, match="differ"):
        export(checkpoints, tmp_path / "model.onnx")
    assert not (tmp_path / "model.onnx").exists()
