"""Comparisons of the dense kernels with PyTorch layers in float64. Child processes run them too."""

import copy
import math

import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode

from mmskel_ext.models import TaCNN
from mmskel_ext.ops.orthogonal import orthogonalize_matrices

MIN_DECISION_MARGIN = 7e-7


def compute_features_and_gradients(network, clips):
    clips = clips.detach().requires_grad_()
    features = network(clips)
    direction = torch.linspace(-1, 2, features.numel(), dtype=clips.dtype).view_as(features).sin()
    return [features.detach(), *torch.autograd.grad(features, [clips, *network.parameters()], direction)]


def compute_relative_errors(actual, expected):
    return torch.stack([(x - y).norm() / (y.norm() + 1e-12) for x, y in zip(actual, expected, strict=True)])


class DecisionMargin(TorchFunctionMode):
    """Records how close any ReLU input comes to zero, and any pool to a tie, relative to the channel's RMS.

    Exact zeros and ties are excluded: they come from earlier ReLUs, and are the same in every precision.
    """

    minimum = math.inf

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func in (F.relu, torch.Tensor.relu_, F.max_pool2d):
            x = gaps = args[0]
            scale = (x.square().mean((2, 3), keepdim=True) if x.ndim == 4 else x.square().mean()).sqrt()
            if func is F.max_pool2d:
                gaps = x.unfold(2, 2, 2).unfold(3, 2, 2).flatten(4).topk(2).values.diff()[..., 0]
            self.minimum = min(self.minimum, float((gaps.abs() / scale).masked_fill(gaps == 0, math.inf).min()))
        return func(*args, **kwargs or {})


def make_well_conditioned_network(clips, options):
    """Draw weights for which float32 rounding flips no ReLU or pool. The kernels have no part in this choice."""
    for _ in range(500):
        network = TaCNN(*clips.shape[3:], dropout=0, engine="reference", **options)
        for name, parameter in network.named_parameters():
            if name.endswith("bias"):
                torch.nn.init.normal_(parameter, std=0.1)
        with torch.no_grad(), DecisionMargin() as margin:
            network(clips)
        if margin.minimum > MIN_DECISION_MARGIN:
            return network
    raise AssertionError(f"No well-conditioned weights for clips of shape {tuple(clips.shape)}.")


def check_network(clips, **options):
    """Compare the kernels' features and gradients, once, with those of the PyTorch layers in float64."""
    network = make_well_conditioned_network(clips, options)
    expected = compute_features_and_gradients(copy.deepcopy(network).double(), clips.double())
    network.engine = "native"
    errors = compute_relative_errors(compute_features_and_gradients(network, clips), expected)
    assert network.selector.status.engine == "fused CPU kernels", network.selector.status
    assert errors[0] < 1e-5 and errors.max() < 1e-4, errors


def check_orthogonalization(*shapes):
    matrices = [torch.randn(shape) for shape in shapes]
    expected = orthogonalize_matrices(
        [matrix.double() for matrix in matrices], torch.float64
    )  # float64 bypasses the kernel
    assert compute_relative_errors(orthogonalize_matrices(matrices, torch.bfloat16), expected).max() < 1e-3
