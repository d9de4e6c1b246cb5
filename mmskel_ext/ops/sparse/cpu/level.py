"""The sparse interface on the Numba kernels, for float32 on the CPU. Every index is computed or validated here."""

from itertools import pairwise
from math import ceil, prod
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor
from torch.autograd.function import once_differentiable

from mmskel.errors import InputError
from mmskel_ext.ops.kernels.cpu.threads import run_tasks, split_range
from mmskel_ext.ops.kernels.cpu.vectors import HAS_BFLOAT16, LANES, LINE, PANEL
from mmskel_ext.ops.sparse.cpu import convolution, row_kernels
from mmskel_ext.ops.sparse.cpu.kernel_map import build_tile_map
from mmskel_ext.ops.sparse.keys import (
    MAX_CLIPS,
    SENTINEL_KEY,
    Shape,
    compute_key_offsets,
    downsample_keys,
    unpack_clip_indices,
)
from mmskel_ext.ops.sparse.level import Level

TILE_ROWS = 2048  # output rows that share a packed weight block
TASK_ROWS = 8192  # rows in one task of a single-pass kernel
GRADIENT_TASK_BYTES = 1 << 22  # of weight gradient, which a task keeps in cache while it iterates over the tiles
_MAX_CHILDREN = 256  # of a pooled voxel, because the argmax is stored as uint8


class Tile(NamedTuple):
    """A range of output rows and their part of a kernel map, as ``build_tile_map`` returns it."""

    row_start: int
    row_stop: int
    pair_starts: ndarray
    pairs: ndarray


def _to_array(tensor: Tensor) -> ndarray:
    if tensor.dtype != torch.float32 or not tensor.is_cpu:
        raise InputError(f"The CPU kernels need float32 on the CPU, got {tensor.dtype} on {tensor.device}.")
    return tensor.detach().contiguous().numpy()


def _allocate_aligned(*shape: int) -> ndarray:
    """Allocate a float32 array aligned to a cache line. numpy requests huge pages, which fault in much faster."""
    memory = np.empty(prod(shape) + LINE, np.float32)
    start = -memory.ctypes.data // 4 % LINE
    return memory[start : start + prod(shape)].reshape(shape)


def _allocate_padded(*shape: int) -> ndarray:
    return _allocate_aligned(*shape[:-1], shape[-1] + -shape[-1] % LANES)


def _remove_padding(array: ndarray, column_count: int) -> Tensor:
    return torch.from_numpy(array[..., :column_count]).contiguous()


class NumbaLevel(Level):
    """Tasks write to disjoint memory, so results do not depend on the order in which they run."""

    engine_name = "numba"

    def __init__(self, keys: Tensor, clips: int) -> None:
        is_valid = keys.dtype == torch.int64 and keys.ndim == 1 and len(keys) < 2**31
        if is_valid and len(keys):
            array = keys.numpy()
            is_ascending = array[0] >= 0 and (array[1:] > array[:-1]).all()
            is_valid = bool(is_ascending and unpack_clip_indices(keys[-1]) < MAX_CLIPS)
        if not is_valid:
            raise InputError("keys must be ascending, unique int64 voxel keys. Take them from read_voxels.")
        super().__init__(keys, clips)

    def _uses_bfloat16(self, *channels: int) -> bool:
        """Return whether a layer with these channel counts multiplies in bfloat16."""
        return False

    def embed(self, index: Tensor, weight: Tensor, table: Tensor) -> Tensor:
        if weight.requires_grad:  # the kernel computes only the gradient of `table`
            return super().embed(index, weight, table)
        if index.dtype != torch.int64 or index.ndim != 2 or index.shape != weight.shape or table.ndim != 2:
            raise InputError(
                f"embed needs int64 indices (R, 3), weights (R, 3) and a table (entries, C), got {index.dtype} "
                f"{tuple(index.shape)}, {tuple(weight.shape)} and {tuple(table.shape)}."
            )
        if index.numel() and not 0 <= index.min() <= index.max() < len(table):
            raise InputError(f"index must be from 0 to {len(table) - 1}, got {index.min()} to {index.max()}.")
        return _Embedding.apply(table, index.contiguous().numpy(), _to_array(weight))

    def _convolve(self, features: Tensor, weight: Tensor, kernel_size: Shape) -> Tensor:
        with torch.autocast("cpu", enabled=False):
            return super()._convolve(features, weight, kernel_size)

    def _pool(self, features: Tensor) -> tuple[Self, Tensor]:
        parent_keys = downsample_keys(self.keys).numpy()
        children = parent_keys.argsort(kind="stable")
        parent_keys = parent_keys[children]
        child_starts = np.flatnonzero(np.diff(parent_keys, prepend=-1, append=SENTINEL_KEY))[: len(parent_keys) + 1]
        if np.diff(child_starts).max(initial=0) > _MAX_CHILDREN:
            return super()._pool(features)
        coarse = type(self)(torch.from_numpy(parent_keys[child_starts[:-1]]), self.clip_count)
        return coarse, _MaxPooling.apply(features, child_starts, children)

    def _get_tiles(self, kernel_size: Shape, mirrored: bool) -> list[Tile]:
        """Return the kernel map, or that of the mirrored kernel, which is the same if every axis size is odd."""
        mirrored = mirrored and prod(kernel_size) % 2 == 0

        def build_tiles() -> list[Tile]:
            key_offsets = compute_key_offsets(kernel_size, self.keys.device).numpy()
            keys, spans = np.append(self.keys.numpy(), SENTINEL_KEY), split_range(len(self.keys), TILE_ROWS)
            tile_maps = run_tasks(
                build_tile_map, spans, keys, -key_offsets[::-1] if mirrored else key_offsets, kernel_size[3]
            )
            return [Tile(*span, *tile_map) for span, tile_map in zip(spans, tile_maps, strict=True)]

        return self._get_cached(("tiles", kernel_size, mirrored), build_tiles)

    def _compute_convolution(self, features: Tensor, weight: Tensor, kernel_size: Shape, transposed: bool) -> Tensor:
        tiles, column_count = self._get_tiles(kernel_size, transposed), weight.shape[1 if transposed else 2]
        threads_per_tile = ceil(torch.get_num_threads() / max(len(tiles), 1))
        panels_per_task = ceil(column_count / (threads_per_tile * PANEL))
        task_width = min(panels_per_task * PANEL, convolution.BLOCK_SIZE)
        tasks = [
            (*tile, start, min(start + task_width, column_count))
            for start in range(0, column_count, task_width)
            for tile in tiles
        ]
        output, bfloat16 = _allocate_padded(len(features), column_count), self._uses_bfloat16(*weight.shape[1:])
        if bfloat16:
            features = features.detach().bfloat16().contiguous().view(torch.float32)
        run_tasks(
            convolution.convolve_tile, tasks, _to_array(features), _to_array(weight), transposed, bfloat16, output
        )
        return _remove_padding(output, column_count)

    def _compute_weight_gradient(self, features: Tensor, grad_output: Tensor, kernel_size: Shape) -> Tensor:
        tiles = self._get_tiles(kernel_size, False)
        offset_count, in_channels, out_channels = prod(kernel_size), features.shape[1], grad_output.shape[1]
        if not tiles:
            return features.new_zeros(offset_count, in_channels, out_channels)
        operands = _to_array(features), _to_array(grad_output), self._uses_bfloat16(in_channels, out_channels)
        grad_weight = _allocate_padded(offset_count, in_channels, out_channels)

        def accumulate_offsets(start: int, stop: int) -> None:
            for index, tile in enumerate(tiles):
                convolution.accumulate_weight_gradient(
                    start, stop, tile.pair_starts, tile.pairs, *operands, grad_weight, index == 0
                )

        # Each task takes a range of offsets with about the same number of pairs.
        pair_starts = np.sum([tile.pair_starts for tile in tiles], axis=0)
        task_count = max(torch.get_num_threads(), grad_weight.nbytes // GRADIENT_TASK_BYTES)
        boundaries = pair_starts.searchsorted(np.linspace(0, pair_starts[-1], task_count + 1)[1:-1])
        run_tasks(accumulate_offsets, pairwise([0, *boundaries.tolist(), offset_count]))
        return _remove_padding(grad_weight, out_channels)


class Bfloat16Level(NumbaLevel):
    """For autocast: rounds the operands to bfloat16 where the CPU and the channel counts allow. Sums stay float32."""

    def _uses_bfloat16(self, *channels: int) -> bool:
        return HAS_BFLOAT16 and all(count % (2 * LANES) == 0 for count in channels)


class _Embedding(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, index: ndarray, weight: ndarray) -> Tensor:
        ctx.index, ctx.weight, ctx.entry_count = index, weight, len(table)
        output = _allocate_aligned(len(index), table.shape[1])
        run_tasks(row_kernels.embed_rows, split_range(len(output), TASK_ROWS), index, weight, _to_array(table), output)
        return torch.from_numpy(output)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, None, None]:
        spans = split_range(len(grad_output), max(TASK_ROWS, 8 * ctx.entry_count)) or [(0, 0)]
        operands = ctx.index, ctx.weight, _to_array(grad_output), ctx.entry_count
        return torch.from_numpy(sum(run_tasks(row_kernels.compute_embedding_gradient, spans, *operands))), None, None


class _MaxPooling(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, child_starts: ndarray, children: ndarray) -> Tensor:
        output = _allocate_aligned(len(child_starts) - 1, features.shape[1])
        argmax = np.empty(output.shape, np.uint8)
        spans = split_range(len(output), TASK_ROWS)
        run_tasks(row_kernels.pool_rows, spans, child_starts, children, _to_array(features), output, argmax)
        ctx.child_starts, ctx.children, ctx.argmax = child_starts, children, argmax
        return torch.from_numpy(output)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, None, None]:
        grad_features = _allocate_aligned(len(ctx.children), grad_output.shape[1])
        operands = ctx.child_starts, ctx.children, _to_array(grad_output), ctx.argmax, grad_features
        run_tasks(row_kernels.compute_pooling_gradient, split_range(len(grad_output), TASK_ROWS), *operands)
        return torch.from_numpy(grad_features), None, None
