"""The sparse interface and its reference implementation in PyTorch, which defines every operation.

The other engines are subclasses. ``parity.py`` verifies at run time that they compute the same functions.
"""

from collections.abc import Callable, Hashable, Iterator
from math import prod
from typing import Any, ClassVar, Self

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional as F

from mmskel.errors import InputError
from mmskel.limits import MAX_KERNEL_SIZE
from mmskel_ext.ops.sparse.kernel_map import KernelMap, build_kernel_map
from mmskel_ext.ops.sparse.keys import Shape, downsample_keys, parse_axis_sizes, unpack_clip_indices


class Level:
    """The occupied voxels of a batch at one resolution. A sparse tensor is a level and its features (R, C).

    Args:
        keys: (R,) ascending and unique, from :func:`read_voxels`.
        clips: The batch size N, including clips that have no voxels.
    """

    engine_name: ClassVar[str] = "reference"

    def __init__(self, keys: Tensor, clips: int) -> None:
        self.keys, self.clip_count = keys, clips
        self._cache: dict[Hashable, Any] = {}

    def embed(self, index: Tensor, weight: Tensor, table: Tensor) -> Tensor:
        """Compute weighted sums of the rows of an embedding table.

        Args:
            index: (R, 3) int64 row indices.
            weight: (R, 3) the weight of each index.
            table: (entries, C).

        Returns:
            (R, C).
        """
        return F.embedding_bag(index, table, per_sample_weights=weight, mode="sum")

    def convolve(self, features: Tensor, weight: Tensor, kernel_size: Shape) -> Tensor:
        """Convolve at the occupied voxels.

        Args:
            features: (R, C).
            weight: (K, C, C'), where K is the product of ``kernel_size``.
            kernel_size: The kernel's size along t, z, y and x.

        Returns:
            (R, C').
        """
        self._validate_features(features)
        kernel_size = parse_axis_sizes("kernel_size", kernel_size, MAX_KERNEL_SIZE)
        if weight.shape[:-1] != (prod(kernel_size), features.shape[1]):
            raise InputError(
                f"kernel_size={kernel_size} with {features.shape[1]} input channels needs a weight of shape "
                f"({prod(kernel_size)}, {features.shape[1]}, C), got {tuple(weight.shape)}."
            )
        return self._convolve(features, weight, kernel_size)

    def pool(self, features: Tensor) -> tuple[Self, Tensor]:
        """Max-pool ``features`` (R, C) with kernel size and stride 2. Return the coarser level and (R', C)."""
        self._validate_features(features)
        return self._pool(features)

    def average(self, features: Tensor) -> Tensor:
        """Average ``features`` (R, C) over each clip. Return (N, C), with zeros for a clip that has no voxels."""
        self._validate_features(features)
        clip_indices = unpack_clip_indices(self.keys)
        features = features.to(torch.promote_types(features.dtype, torch.float32))
        sums = features.new_zeros(self.clip_count, features.shape[1]).index_add(0, clip_indices, features)
        counts = clip_indices.new_zeros(self.clip_count).index_add_(0, clip_indices, torch.ones_like(clip_indices))
        return sums / counts.clamp(min=1)[:, None]

    def _validate_features(self, features: Tensor) -> None:
        if features.shape[:-1] != self.keys.shape or features.device != self.keys.device:
            raise InputError(
                f"features must have shape ({len(self.keys)}, C) and be on {self.keys.device}, "
                f"got {tuple(features.shape)} on {features.device}."
            )

    def _get_cached[T](self, key: Hashable, build: Callable[[], T]) -> T:
        if key not in self._cache:
            self._cache[key] = build()
        return self._cache[key]

    def _convolve(self, features: Tensor, weight: Tensor, kernel_size: Shape) -> Tensor:
        device_type, compute_dtype = features.device.type, weight.dtype
        if torch.is_autocast_enabled(device_type) and features.dtype != torch.float64:
            compute_dtype = torch.get_autocast_dtype(device_type)
            features = features.to(compute_dtype)
        if torch.jit.is_tracing():  # a trace hides the operators inside an autograd function from a FLOP counter
            return self._compute_convolution(features, weight.to(compute_dtype), kernel_size, False)
        return _Convolution.apply(features, weight, self, kernel_size, compute_dtype)

    def _pool(self, features: Tensor) -> tuple[Self, Tensor]:
        """Among equal maxima, the first row receives the gradient."""
        keys, parents = self._find_parents()
        parents, shape = parents[:, None].expand_as(features), (len(keys), features.shape[1])
        with torch.no_grad():
            maxima = features.new_empty(shape).scatter_reduce_(0, parents, features, "amax", include_self=False)
            is_maximum = (features == maxima.gather(0, parents)) | features.isnan()
            rows = torch.arange(len(features), device=features.device)[:, None].where(is_maximum, len(features))
            argmax = rows.new_empty(shape).scatter_reduce_(0, parents, rows, "amin", include_self=False)
        return type(self)(keys, self.clip_count), features.gather(0, argmax)

    def _find_parents(self) -> tuple[Tensor, Tensor]:
        """Return the coarser level's keys (R',), and each voxel's row index (R,) into them."""
        return downsample_keys(self.keys).unique(return_inverse=True)

    def _read_counts(self, counts: Tensor) -> list[int]:
        """Copy a kernel map's pair counts to the CPU, which synchronizes with the device."""
        return counts.tolist()

    def _get_kernel_map(self, kernel_size: Shape) -> KernelMap:
        return self._get_cached(
            ("kernel_map", kernel_size), lambda: build_kernel_map(self.keys, kernel_size, self._read_counts)
        )

    def _iterate_pairs(self, kernel_size: Shape) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the source rows and the target rows of each kernel offset."""
        source, target, _, pair_counts = self._get_kernel_map(kernel_size)
        return zip(source.split(pair_counts), target.split(pair_counts), strict=True)

    def _compute_convolution(self, features: Tensor, weight: Tensor, kernel_size: Shape, transposed: bool) -> Tensor:
        """Compute the convolution, or its transpose, which maps the output gradient to the input gradient."""
        matrices = weight.mT if transposed else weight
        accumulator_dtype = torch.promote_types(features.dtype, torch.float32)
        output = features.new_zeros(len(features), matrices.shape[2], dtype=accumulator_dtype)
        for matrix, pairs in zip(matrices, self._iterate_pairs(kernel_size), strict=True):
            source, target = pairs[::-1] if transposed else pairs
            if len(source):
                output.index_add_(0, target, (features.index_select(0, source) @ matrix).to(accumulator_dtype))
        return output.to(features.dtype)

    def _compute_weight_gradient(self, features: Tensor, grad_output: Tensor, kernel_size: Shape) -> Tensor:
        """Compute the weight gradient (K, C, C') from ``features`` (R, C) and ``grad_output`` (R, C')."""
        grad_weight = features.new_zeros(prod(kernel_size), features.shape[1], grad_output.shape[1])
        for matrix, (source, target) in zip(grad_weight, self._iterate_pairs(kernel_size), strict=True):
            if len(source):
                torch.mm(features.index_select(0, source).T, grad_output.index_select(0, target), out=matrix)
        return grad_weight


class _Convolution(torch.autograd.Function):
    """Saves only its inputs for the backward pass, not the rows that are gathered for each offset."""

    @staticmethod
    def forward(
        ctx: Any, features: Tensor, weight: Tensor, level: Level, kernel_size: Shape, dtype: torch.dtype
    ) -> Tensor:
        weight = weight.to(dtype)  # cast here, so that an engine can return a float32 gradient with no round trip
        ctx.save_for_backward(features, weight)
        ctx.level, ctx.kernel_size = level, kernel_size
        return level._compute_convolution(features, weight, kernel_size, False)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        features, weight = ctx.saved_tensors
        grad_output, grad_features, grad_weight = grad_output.contiguous(), None, None
        if ctx.needs_input_grad[0]:
            grad_features = ctx.level._compute_convolution(grad_output, weight, ctx.kernel_size, True)
        if ctx.needs_input_grad[1]:
            grad_weight = ctx.level._compute_weight_gradient(features, grad_output, ctx.kernel_size)
        return grad_features, grad_weight, None, None, None
