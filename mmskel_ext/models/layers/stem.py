"""A 1x1 convolution and its batch norm folded into one convolution, in training too.

The convolution is linear, so the statistics of its 64 outputs follow from the mean and covariance of its two or
three inputs. That saves the passes over the widest feature map, excludes absent persons from the statistics, and
lets the rest of the network run on one person at a time.
"""

from typing import Any

import torch
from torch import Tensor, nn


def apply_stem(x: Tensor, matrix: Tensor) -> Tensor:
    """Apply a folded stem and its ReLU. The bias multiplies a channel of ones, which saves a pass over the output.

    Args:
        x: (P, T, V, C), one row for each person.
        matrix: (64, C + 1), the output of ``FoldedStem``.

    Returns:
        (P, 64, T, V).
    """
    if torch.compiler.is_exporting():  # onnxruntime adds a bias within the convolution, and pads slowly
        return nn.functional.conv2d(x.permute(0, 3, 1, 2), matrix[:, :-1, None, None], matrix[:, -1]).relu_()
    padded = nn.functional.pad(x, (0, 1), value=1.0)
    return nn.functional.conv2d(padded.permute(0, 3, 1, 2), matrix[..., None, None]).relu_()


@torch.no_grad()
def compute_inference_stems(network: Any) -> list[Tensor]:
    """Return the stem matrices of both branches of a ``TaCNN`` in eval mode, where no input affects them."""
    x = network.pose.conv.weight.new_zeros((1, 1, network.num_joints, network.in_channels))
    return [branch.stem(x, x.new_ones(1, dtype=torch.bool)) for branch in (network.pose, network.motion)]


class _AllReduceSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, group: Any) -> Tensor:
        ctx.group, total = group, x.clone(memory_format=torch.contiguous_format)
        torch.distributed.all_reduce(total, group=group)
        return total

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return _AllReduceSum.apply(grad, ctx.group), None


class FoldedStem(nn.Module):
    """Holds both layers' parameters. ``forward`` returns the equivalent matrix, for ``apply_stem``."""

    running_mean: Tensor
    running_var: Tensor
    momentum = 0.1
    eps = 1e-5

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(out_channels, in_channels)))
        self.gain = nn.Parameter(torch.ones(out_channels))
        self.bias = nn.Parameter(torch.zeros(out_channels))
        self.register_buffer("running_mean", torch.zeros(out_channels))
        self.register_buffer("running_var", torch.ones(out_channels))
        # A stateless marker. Conversion to SyncBN replaces it, and the stem then shares statistics.
        self.norm: nn.Module = nn.BatchNorm1d(out_channels, affine=False, track_running_stats=False)

    def forward(self, x: Tensor, present: Tensor) -> Tensor:
        """Return (64, C + 1) for ``x`` (P, T, V, C). Only ``present`` (P,) rows enter the statistics."""
        mean, var = self.running_mean, self.running_var
        if self.training:
            with torch.autocast(x.device.type, enabled=False):
                mean, var = self._compute_batch_statistics(x, present)
        return self.compute_matrix(mean, var)

    def compute_matrix(self, mean: Tensor, var: Tensor) -> Tensor:
        """Return (64, C + 1): the weights normalized by ``mean`` and ``var``, with the bias as the last column."""
        scale = self.gain * (var + self.eps).rsqrt()
        return torch.cat([self.weight * scale.unsqueeze(1), (self.bias - mean * scale).unsqueeze(1)], 1)

    def _sum_over_ranks(self, total: Tensor) -> Tensor:
        """Return ``total``, summed over all processes under SyncBN."""
        if isinstance(self.norm, nn.SyncBatchNorm) and torch.distributed.is_initialized():
            return _AllReduceSum.apply(total, self.norm.process_group)
        return total

    def _compute_batch_statistics(self, x: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        row_weights = present.to(x.dtype)[:, None, None]
        person_count = self._sum_over_ranks(row_weights.sum())
        point_count = (person_count * x.shape[1] * x.shape[2]).clamp(min=2)
        by_channel = x.flatten(1, 2).transpose(1, 2).contiguous()
        input_mean = self._sum_over_ranks((by_channel * row_weights).sum((0, 2))) / point_count
        offsets = (by_channel - input_mean.unsqueeze(1)) * row_weights
        covariance = self._sum_over_ranks((offsets @ offsets.transpose(1, 2)).sum(0)) / point_count
        mean, var = self.weight @ input_mean, (self.weight @ covariance * self.weight).sum(1).clamp(min=0)
        with torch.no_grad():
            momentum = self.momentum * person_count.clamp(max=1)  # an empty batch leaves the statistics unchanged
            self.running_mean.lerp_(mean, momentum)
            self.running_var.lerp_(var * point_count / (point_count - 1), momentum)
        return mean, var
