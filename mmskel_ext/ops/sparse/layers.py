"""Sparse layers with parameters. Their ``state_dict`` is the same on every engine."""

from collections.abc import Sequence
from math import prod

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmskel.limits import MAX_KERNEL_SIZE
from mmskel_ext.ops.sparse.keys import parse_axis_sizes
from mmskel_ext.ops.sparse.level import Level
from mmskel_ext.ops.sparse.voxels import KeyedVoxels


def _create_weight(*shape: int) -> nn.Parameter:
    """Apply PyTorch's default uniform initialization to a linear map whose last axis is its output."""
    bound = prod(shape[:-1]) ** -0.5
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))


class SparseEmbedding(nn.Module):
    """A convolution of kernel size 1 over one-hot features, computed from their indices.

    Args:
        in_channels: The length of the one-hot vectors.
        out_channels: The length of the embedding.
    """

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.weight = _create_weight(in_channels, out_channels)

    def forward(self, level: Level, voxels: KeyedVoxels) -> Tensor:
        """Return the embedding (R, out_channels) of ``voxels``, computed by the engine of ``level``."""
        return level.embed(voxels.index, voxels.weight.to(self.weight.dtype), self.weight)


class SparseConv(nn.Module):
    """A submanifold 4D convolution, with outputs only at occupied voxels and no bias. Its weight is (K, in, out).

    Args:
        in_channels: The number of input channels.
        out_channels: The number of output channels.
        kernel_size: One size for all axes, or four (t, z, y, x).
    """

    def __init__(self, in_channels: int, out_channels: int, kernel_size: int | Sequence[int]) -> None:
        super().__init__()
        self.kernel_size = parse_axis_sizes("kernel_size", kernel_size, MAX_KERNEL_SIZE)
        self.weight = _create_weight(prod(self.kernel_size), in_channels, out_channels)

    def forward(self, level: Level, features: Tensor) -> Tensor:
        """Convolve ``features`` (R, in_channels) at the voxels of ``level``, and return (R, out_channels)."""
        return level.convolve(features, self.weight, self.kernel_size)

    def extra_repr(self) -> str:
        return f"{self.weight.shape[1]}, {self.weight.shape[2]}, kernel_size={self.kernel_size}"


class SparseBatchNorm(nn.BatchNorm1d):
    """Batch normalization over voxels. Fewer than two have no variance, so they use the running statistics."""

    def forward(self, features: Tensor) -> Tensor:
        """Normalize ``features`` (R, C)."""
        mean, variance = self.running_mean, self.running_var
        if mean is None or variance is None:
            normalized = super().forward(features)
        elif torch.compiler.is_exporting() and not self.training and self.affine:
            scale = self.weight * (variance + self.eps).rsqrt()  # onnxruntime's BatchNormalization is slow on (R, C)
            normalized = features * scale + (self.bias - mean * scale)
        elif self.training and len(features) < 2:
            normalized = F.batch_norm(features, mean, variance, self.weight, self.bias, eps=self.eps)
        else:
            normalized = super().forward(features)
        return normalized
