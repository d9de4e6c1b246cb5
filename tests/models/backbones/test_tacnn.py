import copy

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from mmaction.registry import MODELS
from torch.utils.flop_counter import FlopCounterMode

from mmskel_ext import InputError
from mmskel_ext.models import CAG, VAG, TaCNN, TaCNNHead
from mmskel_ext.tasks.loss import compute_head_loss


def compute_table_14(network, clips, present):
    """The paper's Table 14 in functional operations, with the network's weights and an ordinary batch norm."""

    def apply_grouping(module, x, kernel, groups):
        x = F.conv2d(x, module.lift.weight).relu()
        squeeze, excite = module.attention.gate[0].weight, module.attention.gate[2].weight
        x = x * ((x.mean((2, 3)) @ squeeze.T).relu() @ excite.T).sigmoid()[..., None, None]
        assert module.fine.weight.shape == (30, 30 // groups, *kernel)
        fine = F.conv2d(x, module.fine.weight, padding="same", groups=groups)
        return F.conv2d(
            fine.relu() + F.conv2d(x, module.coarse.weight, groups=groups // 2).relu(), module.project.weight
        ).relu()

    def apply_branch(module, x):
        stem = module.stem
        x = F.conv2d(x, stem.weight[..., None, None])
        x = F.batch_norm(x, stem.running_mean, stem.running_var, stem.gain, stem.bias, network.training).relu()
        x = apply_grouping(module.vag, apply_grouping(module.cag, x, (3, 1), 10).transpose(1, 3), (3, 3), 6)
        return F.max_pool2d(F.conv2d(F.max_pool2d(x, 2), module.conv.weight, module.conv.bias, padding=1), 2)

    x = clips[present].permute(0, 3, 1, 2)
    x = torch.cat([apply_branch(network.pose, x), apply_branch(network.motion, x.diff(dim=2, prepend=x[:, :, :1]))], 1)
    for conv in (network.trunk[1], network.trunk[5]):
        x = F.max_pool2d(F.conv2d(x, conv.weight, conv.bias, padding=1), 2).relu()
    return torch.stack([rows.amax(0) for rows in x.mean(2).flatten(1).split(present.sum(1).tolist())])


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(("clip_count", "frames", "slots"), [(3, 19, None), (3, 16, 8)])
def test_outputs_gradients_and_statistics_match_the_table(training, clip_count, frames, slots):
    torch.manual_seed(0)
    network = TaCNN(dropout=0).double().train(training)
    reference, present = copy.deepcopy(network), torch.ones(clip_count, 3, dtype=torch.bool)
    present[0, 0] = present[1:, 2] = False
    clips = ((torch.randn(clip_count, 3, frames, 25, 3).double() + 2) * present[..., None, None, None]).requires_grad_()
    actual, expected = network(clips, slots=slots), compute_table_14(reference, clips, present)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(network.state_dict(), reference.state_dict())
    direction = torch.randn_like(actual)
    torch.testing.assert_close(
        torch.autograd.grad(actual, [clips, *network.parameters()], direction),
        torch.autograd.grad(expected, [clips, *reference.parameters()], direction),
    )


@pytest.mark.parametrize(
    ("options", "millions"),
    [
        ({}, 0.53),
        ({"cag_groups": None, "vag_groups": None}, 0.54),
        ({"cag_groups": None, "vag_groups": 10}, 0.53),
        ({"cag_groups": 8, "vag_groups": 8}, 0.53),
        ({"mapping": False, "grouping": "none"}, 0.56),
        ({"grouping": "none"}, 0.55),
        ({"grouping": "single"}, 0.53),
    ],
)
def test_parameters_of_the_ablations(options, millions):
    network = torch.nn.Sequential(TaCNN(**options, engine="reference"), TaCNNHead(60))
    assert sum(weight.numel() for weight in network.parameters()) / 1e6 == pytest.approx(millions, abs=0.006)
    network(torch.randn(2, 1, 16, 25, 3)).sum().backward()
    assert all(weight.grad is not None for weight in network.parameters())
    clips = 30 * torch.randn(2, 1, 16, 25, 3)
    with torch.inference_mode():
        expected = network.eval()(clips)
        network[0].engine = "native"
        network[0].double().freeze()
        actual = network[1](network[0](clips.double()).float())
        assert network[0].selector.status.engine == "merged layers"
        torch.testing.assert_close(actual, expected, atol=1e-5 * float(expected.abs().max()), rtol=0)


def test_absent_person_costs_no_multiply_adds():
    clips = F.pad(torch.randn(1, 1, 64, 25, 3), (0, 0) * 3 + (0, 3))
    with FlopCounterMode(display=False) as counter:
        TaCNN().eval()(clips)
    assert counter.get_total_flops() / 2e9 == pytest.approx(0.074, abs=0.002)


@given(st.integers(1, 40), st.integers(16, 50), st.integers(1, 3), st.sampled_from([2, 3]))
def test_any_shape_with_an_empty_clip(joints, frames, persons, coords):
    clips = torch.randn(2, persons, frames, joints, coords) * torch.tensor([1, 0]).view(2, 1, 1, 1, 1)
    network = TaCNN(joints, coords)
    actual = network(clips)
    assert actual.shape == (2, 512) and actual[0].any() and not actual[1].any()
    before = copy.deepcopy(network.state_dict())
    assert not network(0 * clips).any()
    torch.testing.assert_close(network.state_dict(), before)


@pytest.mark.parametrize("shape", [(1, 1, 15, 25, 3), (1, 1, 16, 21, 3), (1, 1, 16, 25, 2)])
def test_invalid_input_shape_is_rejected(shape):
    with pytest.raises(InputError):
        TaCNN()(torch.ones(shape))


@pytest.mark.parametrize("name", ["CAG", "VAG"])
def test_grouping_modules_work_standalone(name):
    assert MODELS.build(dict(type=name, in_channels=7, out_channels=5))(torch.randn(2, 7, 9, 4)).shape == (2, 5, 9, 4)


@pytest.mark.parametrize(
    ("options", "expected_shape"),
    [
        ({}, (30, 5, 3, 3)),
        ({"out_channels": 256}, (252, 42, 3, 3)),
        ({"width": 12, "kernel_size": (5, 1)}, (12, 2, 5, 1)),
        ({"width": 7, "kernel_size": 1, "grouping": "none"}, (7, 7, 1, 1)),
    ],
)
def test_inner_width_and_kernel_size(options, expected_shape):
    module = VAG(25, **options)
    assert module.fine.weight.shape == expected_shape
    assert module(torch.randn(2, 25, 9, 4)).shape == (2, options.get("out_channels", 32), 9, 4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"width": 32}, "multiple of groups=10, such as 40"),
        ({"width": 10**6}, "width"),
        ({"groups": 34}, "groups"),
        ({"width": 30, "mapping": False, "grouping": "none"}, "no mapping"),
        ({"kernel_size": (3, 2)}, "odd"),
        ({"kernel_size": (3, 3, 3)}, "kernel_size"),
    ],
)
def test_invalid_width_or_kernel_size_is_rejected(options, message):
    with pytest.raises(InputError, match=message):
        CAG(64, **options)


@pytest.mark.parametrize(
    ("options", "training_engine", "inference_engine"),
    [
        ({"cag_width": 70, "vag_width": 6, "vag_kernel_size": (1, 3)}, "fused CPU kernels", "fused CPU kernels"),
        ({"cag_width": 70, "cag_kernel_size": 3, "vag_kernel_size": 5}, "PyTorch layers", "merged layers"),
    ],
)
def test_fast_paths_match_or_decline_other_widths_and_kernel_sizes(options, training_engine, inference_engine):
    torch.manual_seed(0)
    network, reference = TaCNN(dropout=0, **options), TaCNN(dropout=0, engine="reference", **options)
    reference.load_state_dict(network.state_dict())
    clips = torch.randn(2, 1, 16, 25, 3)
    actual, expected = (torch.autograd.grad(each(clips).sum(), [*each.parameters()]) for each in (network, reference))
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=1e-3)
    assert network.selector.status.engine == training_engine
    network.freeze()
    with torch.inference_mode():
        torch.testing.assert_close(network(clips), reference.eval()(clips))
    assert network.selector.status.engine == inference_engine


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["kernels", "merged"])
@pytest.mark.parametrize("clip_count", [1, 2, 11])
def test_frozen_network_gives_the_same_features(clip_count, dtype):
    network, clips = TaCNN().to(dtype).eval(), torch.randn(clip_count, 1, 32, 25, 3, dtype=dtype)
    expected = compute_table_14(network, clips, torch.ones(clip_count, 1, dtype=torch.bool))
    network.freeze()
    with torch.inference_mode():
        torch.testing.assert_close([network(clips), network(clips)], [expected] * 2)


def test_the_heads_loss_is_smoothed_cross_entropy():
    logits, labels = torch.randn(6, 4), torch.tensor([0, 1, 2, 3, 0, 1])
    actual = compute_head_loss(TaCNNHead(4, label_smooth_eps=0.1), logits, F.one_hot(labels).float())
    torch.testing.assert_close(actual["loss_cls"], F.cross_entropy(logits, labels, label_smoothing=0.1))
