"""Every kind of edit to Ta-CNN takes effect. The oracle is the same network on its PyTorch layers."""

import copy
import inspect
import random
import sys
import textwrap

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parametrizations, prune
from torch.utils.checkpoint import checkpoint

from mmskel_ext.models.backbones import tacnn
from mmskel_ext.models.backbones.tacnn import Branch, JointsAsChannels, TaCNN, probe_cpu_engine
from mmskel_ext.models.layers import engine_selection, probe
from mmskel_ext.models.layers.conv import Conv
from mmskel_ext.models.layers.grouping import CAG, VAG, MapAttendGroupMap
from mmskel_ext.models.layers.stem import FoldedStem
from mmskel_ext.ops.kernels.dense.branches import pack_branches, run_branches
from mmskel_ext.ops.kernels.dense.trunk import pack_layers
from mmskel_ext.ops.parity import force_reference_layers

KERNELS, MERGED, LAYERS = "fused CPU kernels", "merged layers", "PyTorch layers"
JOINT_COUNT = 5


@pytest.fixture(autouse=True)
def seed_generator():
    torch.manual_seed(0)


def make_clips(dtype=torch.float32):
    return torch.randn(2, 1, 16, JOINT_COUNT, 3, dtype=dtype)


def run_network(network, clips):
    """Return the features and, in training, every gradient."""
    torch.manual_seed(1)
    random.seed(1)
    with torch.set_grad_enabled(network.training):
        features = network(clips)
    weights = list(network.parameters())
    gradients = torch.autograd.grad(features.sum(), weights, materialize_grads=True) if network.training else ()
    return [features, *gradients]


def check_engine(network, expected_engine, dtype=torch.float32):
    clips = make_clips(dtype)
    actual = run_network(network, clips)
    assert network.selector.status.engine == expected_engine, network.selector.status
    with force_reference_layers():
        expected = run_network(network, clips)
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-4)


def edit_source(monkeypatch, owner, name, old, new):
    """Replace ``old`` with ``new`` in the source of the function ``owner.name``."""
    function = getattr(owner, name)
    source = textwrap.dedent(inspect.getsource(function))
    assert old in source
    definitions = {}
    source = source.replace(old, new).replace("super()", f"super({owner.__name__}, self)")
    exec(source, vars(sys.modules[function.__module__]), definitions)
    monkeypatch.setattr(owner, name, definitions[name])


GROUPING, BRANCH = (MapAttendGroupMap, "forward"), (Branch, "forward")
GROUPED_SUM, LAST_CONV = "self.fine(x) + self.coarse(x)", "self.conv(F.max_pool2d(x, 2))"
SOURCE_EDITS = {
    "pool_and_activation": (tacnn, "build_trunk", "nn.MaxPool2d(2), nn.ReLU()", "nn.AvgPool2d(2), nn.GELU()"),
    "trunk_width": (tacnn, "build_trunk", "Conv(128, width, (3, 3), bias=True, relu=False) for width in (128, 256)",
                    "Conv(*widths, (3, 3), bias=True, relu=False) for widths in ((128, 72), (72, 256))"),
    "residual": (*GROUPING, GROUPED_SUM, f"x + {GROUPED_SUM}"),
    "residual_with_zero_scalar": (*GROUPING, GROUPED_SUM, f"{GROUPED_SUM} + 0.0 * x"),
    "clamp": (*BRANCH, LAST_CONV, f"{LAST_CONV}.clamp(max=1e6)"),
    "branch_on_batch_size": (*BRANCH, LAST_CONV, f"({LAST_CONV} if len(x) < 99 else None)"),
    "slice": (*BRANCH, LAST_CONV, f"{LAST_CONV}[:, :, :999]"),
    "rare_torch_event": (*BRANCH, LAST_CONV, f"({LAST_CONV} if torch.rand(()) > 1e-9 else None)"),
    "rare_python_event": (*BRANCH, LAST_CONV, f"({LAST_CONV} if __import__('random').random() > 1e-9 else None)"),
    "stored_activation": (*BRANCH, LAST_CONV, f"(setattr(self, 'activation', x) or {LAST_CONV})"),
    "ceil_mode": (*BRANCH, "F.max_pool2d(x, 2)", "F.max_pool2d(x, 2, ceil_mode=True)"),
    "stem_activation": (tacnn, "apply_stem", ".relu_()", ""),
    "swapped_inputs": (TaCNN, "compute_maps", "self.motion.stem(motion,", "self.pose.stem(motion,"),
}  # fmt: skip


@pytest.mark.parametrize("name", SOURCE_EDITS)
def test_source_edit_takes_effect_in_training_and_after_freeze(name, monkeypatch):
    edit_source(monkeypatch, *SOURCE_EDITS[name])
    check_engine(TaCNN(JOINT_COUNT), LAYERS)
    network = TaCNN(JOINT_COUNT)
    network.freeze()
    check_engine(network, MERGED if name in ("trunk_width", "residual", "ceil_mode", "stem_activation") else LAYERS)


@pytest.mark.parametrize(("module", "kernel"), [(VAG, (5, 5)), (CAG, (3, 3)), (CAG, (5, 1))])
def test_larger_kernel_is_rejected_by_its_shape(module, kernel, monkeypatch):
    monkeypatch.setattr(module, "kernel", kernel)
    network = TaCNN(JOINT_COUNT)
    check_engine(network, LAYERS)
    assert "do not support" in network.selector.status.reason
    network.freeze()
    check_engine(network, MERGED)


def test_kernel_entry_points_reject_unsupported_shapes():
    weights = {"stem": (8, 4), "cag.fine.weight": (32, 8, 3, 1), "vag.fine.weight": (32, JOINT_COUNT, 3, 3)}

    def run_with(shapes, frame_count=16):
        packed = pack_branches(list(shapes), [torch.ones(shape) for shape in shapes.values()])
        return run_branches(np.ones((1, 1, frame_count, JOINT_COUNT, 3), np.float32), packed)

    assert run_with(weights).any()
    for name, shape in [("stem", (8, 5)), ("cag.fine.weight", (48, 8, 3, 1)), ("vag.fine.weight", (32, 4, 3, 3))]:
        with pytest.raises(ValueError, match="do not support"):
            run_with(weights | {name: shape})
    with pytest.raises(ValueError, match="an input"):
        run_with(weights, frame_count=15)
    with pytest.raises(ValueError, match="convolution parameter"):
        pack_layers([torch.ones(64, 32, 5, 5), torch.ones(64)] * 4)


def test_edit_that_the_kernels_follow_keeps_them(monkeypatch):
    edit_source(monkeypatch, FoldedStem, "compute_matrix", "self.gain *", "self.gain.tanh() *")
    edit_source(
        monkeypatch, Branch, "__init__", "64)\n    self.cag: MapAttendGroupMap = CAG(64", "40)\n    self.cag = CAG(40"
    )
    network = TaCNN(JOINT_COUNT, dropout=0)
    check_engine(network, KERNELS)
    network.freeze()
    check_engine(network, KERNELS)


def test_edit_of_gradients_alone_takes_effect(monkeypatch):
    backward = JointsAsChannels.backward
    monkeypatch.setattr(JointsAsChannels, "backward", staticmethod(lambda ctx, grad: backward(ctx, 0.98 * grad)))
    network = TaCNN(JOINT_COUNT)
    check_engine(network, LAYERS)
    assert "gradient" in network.selector.status.reason


class GatedTaCNN(TaCNN):
    def __init__(self):
        super().__init__(JOINT_COUNT, dropout=0)
        self.gate = nn.Parameter(torch.zeros(256, 1, 1))

    def compute_maps(self, poses, motion, present):
        maps = super().compute_maps(poses, motion, present)
        return maps + self.gate * maps


class ScaledTaCNN(TaCNN):
    def forward(self, clips):
        return 2 * super().forward(clips)


def test_subclass_keeps_the_kernels_only_if_it_leaves_the_layers_unchanged():
    network = GatedTaCNN()
    check_engine(network, LAYERS)
    with torch.no_grad():  # the gate is zero, so only random weights reveal it
        network.eval()(make_clips())
    assert network.selector.status.engine == LAYERS
    check_engine(ScaledTaCNN(JOINT_COUNT, dropout=0), KERNELS)


class SquaredConv(Conv):
    def forward(self, x):
        return super().forward(x).square()


MODEL_EDITS = {
    "replaced_layer": lambda network, _: network.trunk.__setitem__(7, nn.Tanh()),
    "appended_layer": lambda network, _: network.trunk.append(nn.Sigmoid()),
    "removed_relu": lambda network, _: network.trunk.__setitem__(3, nn.Identity()),
    "relu_attribute": lambda network, _: setattr(network.motion.vag.lift, "relu", False),
    "padding_mode": lambda network, _: setattr(network.trunk[1], "padding_mode", "replicate"),
    "dilation": lambda network, _: vars(network.motion.conv).update(padding=(2, 2), dilation=(2, 2)),
    "instance_forward": lambda network, _: setattr(network.motion.cag.attention, "forward", lambda x: x),
    "instance_class": lambda network, _: setattr(network.motion.conv, "__class__", SquaredConv),
    "class_forward": lambda _, monkeypatch: monkeypatch.setattr(nn.ReLU, "forward", lambda _, x: x.abs()),
    "new_override": lambda _, patch: patch.setattr(VAG, "forward", lambda self, x: self.project(self.lift(x))),
    "global_function": lambda _, patch: patch.setattr(tacnn, "apply_stem", lambda *x, f=tacnn.apply_stem: f(*x).sin()),
    "torch_function": lambda _, monkeypatch: monkeypatch.setattr(
        F, "max_pool2d", lambda x, *_, **__: F.avg_pool2d(x, 2)
    ),
    "parametrization": lambda network, _: parametrizations.weight_norm(network.motion.cag.lift),
    "pruning_hook": lambda network, _: prune.l1_unstructured(network.trunk[5], "bias", 0.5),
    "pruned_weight": lambda network, _: prune.l1_unstructured(
        network.trunk[5].to(memory_format=torch.contiguous_format), "weight", 0.5
    ),
    "forward_hook": lambda network, _: network.motion.register_forward_hook(lambda _, __, output: -output),
}


@pytest.mark.parametrize("is_frozen", [False, True])
@pytest.mark.parametrize("name", MODEL_EDITS)
def test_change_to_a_running_model_takes_effect(name, is_frozen, monkeypatch):
    network = TaCNN(JOINT_COUNT, dropout=0)
    if is_frozen:
        network.freeze()
    check_engine(network, KERNELS)
    MODEL_EDITS[name](network, monkeypatch)
    network.train(not is_frozen)
    is_mergeable = name in ("appended_layer", "removed_relu", "padding_mode", "new_override")
    check_engine(network, MERGED if is_frozen and is_mergeable else LAYERS)


DROPOUT_EDITS = {
    "type": lambda trunk: trunk.__setitem__(0, nn.Dropout2d(0.5)),
    "placement": lambda trunk: trunk._modules.update({"2": trunk[3], "3": trunk[4], "4": trunk[2]}),
    "count": lambda trunk: trunk.append(nn.Dropout(0.5)),
    "functional": lambda trunk: trunk.__setitem__(3, nn.Sequential(nn.ReLU(), nn.Dropout(0.01))),
    "missing_relu": lambda trunk: trunk.__setitem__(3, nn.Identity()),
}


@pytest.mark.parametrize("name", DROPOUT_EDITS)
def test_dropout_edit_takes_effect(name):
    network = TaCNN(JOINT_COUNT)
    network(make_clips())
    assert network.selector.status.engine == KERNELS
    DROPOUT_EDITS[name](network.trunk)
    check_engine(network, LAYERS)


def test_kernels_follow_a_new_dropout_rate():
    network = TaCNN(JOINT_COUNT)
    network(make_clips())
    network.trunk[0].p = network.trunk[4].p = 0
    check_engine(network, KERNELS)


WEIGHT_EDITS = {
    "load_state_dict": lambda network: network.load_state_dict(TaCNN(JOINT_COUNT).state_dict()),
    "assignment": lambda network: network.load_state_dict(TaCNN(JOINT_COUNT).state_dict(), assign=True),
    "in_place": lambda network: network.pose.cag.lift.weight.detach().neg_(),
    "through_data": lambda network: network.motion.conv.weight.data[:8].zero_(),
    "through_numpy": lambda network: network.pose.conv.bias.data.numpy().fill(1),
    "new_data": lambda network: setattr(network.pose.conv.bias, "data", network.pose.conv.bias.data + 1),
    "running_statistics": lambda network: network.pose.stem.running_var.data.mul_(9),
}


@pytest.mark.parametrize(("dtype", "engine"), [(torch.float32, KERNELS), (torch.float64, MERGED)])
@pytest.mark.parametrize("name", WEIGHT_EDITS)
def test_weight_change_after_freeze_takes_effect(name, dtype, engine):
    network = TaCNN(JOINT_COUNT).to(dtype)
    network.freeze()
    check_engine(network, engine, dtype)
    WEIGHT_EDITS[name](network)
    check_engine(network.to(dtype), engine, dtype)


def test_frozen_network_can_be_copied_and_trained_again():
    network = TaCNN(JOINT_COUNT, dropout=0)
    network.freeze()
    check_engine(network, KERNELS)
    clone = copy.deepcopy(network)
    clone.pose.conv.bias.data += 1
    check_engine(clone, KERNELS)
    assert network(make_clips()).requires_grad
    check_engine(network.train(), KERNELS)


@pytest.mark.slow
def test_export_uses_merged_layers_only_while_they_are_current():
    network, clips = TaCNN(JOINT_COUNT), make_clips()
    network.freeze()
    for expected_conv_count in (12, 22):
        program = torch.export.export(network, (clips,), strict=False)
        assert sum("conv2d" in str(node.target) for node in program.graph.nodes) == expected_conv_count
        with force_reference_layers():
            torch.testing.assert_close(program.module()(clips), network(clips))
        network.pose.conv.bias.data += 1


def test_probe_runs_once_logs_once_and_has_no_side_effect(monkeypatch, caplog):
    results = []

    def record_probe(*args):
        results.append(probe.probe_fast_path(*args))

    monkeypatch.setattr(engine_selection, "_probe_results", {})
    monkeypatch.setattr(engine_selection, "probe_fast_path", record_probe)
    probed, clips = TaCNN(JOINT_COUNT), make_clips()
    unprobed = copy.deepcopy(probed)

    def run_epochs(network):
        torch.manual_seed(0)
        features = [network.train(is_training)(clips) for is_training in (True, True, False, True, False)]
        return features, network.state_dict(), torch.get_rng_state()

    with caplog.at_level("INFO", "mmskel"):
        actual = run_epochs(probed)
    assert caplog.messages == ["Running on Ta-CNN's fused CPU kernels: they match its PyTorch layers."]
    torch.testing.assert_close(actual, run_epochs(unprobed), rtol=0, atol=0)
    assert results == [None, None]  # one for each mode, shared by both networks


def test_probe_works_under_activation_checkpointing(monkeypatch):
    monkeypatch.setattr(engine_selection, "_probe_results", {})
    network = TaCNN(JOINT_COUNT)
    checkpoint(network, make_clips(), use_reentrant=False).sum().backward()
    assert network.selector.status.engine == KERNELS


def test_default_network_trains_on_the_kernels():
    assert probe_cpu_engine().engine == KERNELS
