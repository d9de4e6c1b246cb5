"""The sparse interface in few PyTorch calls, for GPUs, where each launch and each synchronization has a fixed cost.

Every offset's pairs are split into blocks of one size, so that one gather, one batched matrix product and one scatter
process many offsets. The block size is at most half of the mean number of pairs of an offset. Only an offset's last
block is padded, so padding adds less than half of the useful multiply-adds for any input.
"""

from collections.abc import Iterator
from functools import cached_property
from math import prod
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from mmskel_ext.ops.sparse.keys import Shape, downsample_keys
from mmskel_ext.ops.sparse.level import Level

MAX_CHUNK_ELEMENTS = 1 << 27  # read and written by one batched product, which bounds the scratch memory
_MAX_BLOCK_SIZE = 2048  # larger blocks would leave the weight gradient too few products to fill a GPU
_BLOCK_ALIGNMENT = 16  # tensor cores need multiples of this


class PairBlocks(NamedTuple):
    """B blocks of H pairs. Padding pair h maps row R + h to itself, so that its atomic additions do not contend."""

    offset: Tensor  # (B,)
    source: Tensor  # (B, H)
    target: Tensor  # (B, H)

    def iterate_chunks(self, in_channels: int, out_channels: int) -> Iterator["PairBlocks"]:
        """Yield as many blocks at a time as fit in ``MAX_CHUNK_ELEMENTS`` for these channel counts."""
        block_elements = self.source.shape[1] * (in_channels + out_channels) + in_channels * out_channels
        step = max(1, MAX_CHUNK_ELEMENTS // block_elements)
        for start in range(0, len(self.offset), step):
            yield PairBlocks(*(field[start : start + step] for field in self))

    def pad_features(self, features: Tensor) -> Tensor:
        """Append the zero rows that padding pairs read: (R, C) -> (R + H, C)."""
        return F.pad(features, (0, 0, 0, self.source.shape[1]))


def _gather_rows(features: Tensor, rows: Tensor) -> Tensor:
    return features.index_select(0, rows.flatten()).unflatten(0, rows.shape)


class BatchedLevel(Level):
    """Synchronizes once per level: the coarser level's row count is copied together with the pair counts."""

    engine_name = "batched"
    _parent_count: int | None = None

    @cached_property
    def _sorted_parents(self) -> tuple[Tensor, Tensor, Tensor]:
        """The downsampled keys in ascending order, the row of each, and whether each is the first of its value."""
        parent_keys, rows = downsample_keys(self.keys).sort()
        return parent_keys, rows, parent_keys != F.pad(parent_keys, (1, 0), value=-1)[:-1]

    def _read_counts(self, counts: Tensor) -> list[int]:
        *_, is_first = self._sorted_parents
        *pair_counts, self._parent_count = torch.cat([counts, is_first.sum(0, keepdim=True)]).tolist()
        return pair_counts

    def _find_parents(self) -> tuple[Tensor, Tensor]:
        parent_keys, rows, is_first = self._sorted_parents
        parent_count = int(is_first.sum()) if self._parent_count is None else self._parent_count
        parents = is_first.cumsum(0) - 1
        unique_keys = parent_keys.new_empty(parent_count).scatter_(0, parents, parent_keys)
        return unique_keys, torch.empty_like(rows).scatter_(0, rows, parents)

    def _get_blocks(self, kernel_size: Shape) -> PairBlocks:
        def build_blocks() -> PairBlocks:
            kernel_map = self._get_kernel_map(kernel_size)
            used_offset_count = max(1, sum(count > 0 for count in kernel_map.pair_counts))
            block_size = min(max(1, len(kernel_map.source) // (2 * used_offset_count)), _MAX_BLOCK_SIZE)
            if block_size > _BLOCK_ALIGNMENT:
                block_size -= block_size % _BLOCK_ALIGNMENT
            offsets, starts, stops = kernel_map.split_into_spans(block_size).unbind(1)
            positions = torch.arange(block_size, device=starts.device)
            pairs = starts[:, None] + positions
            is_valid, padding_rows = pairs < stops[:, None], (len(self.keys) + positions).int()
            pairs = pairs.where(is_valid, 0)
            return PairBlocks(offsets, *(rows[pairs].where(is_valid, padding_rows) for rows in kernel_map[:2]))

        return self._get_cached(("blocks", kernel_size), build_blocks)

    def _compute_convolution(self, features: Tensor, weight: Tensor, kernel_size: Shape, transposed: bool) -> Tensor:
        blocks, accumulator_dtype = self._get_blocks(kernel_size), torch.promote_types(features.dtype, torch.float32)
        padded = blocks.pad_features(features)
        output = padded.new_zeros(len(padded), weight.shape[1 if transposed else 2], dtype=accumulator_dtype)
        for offset, source, target in blocks.iterate_chunks(*weight.shape[1:]):
            matrices = weight.index_select(0, offset)
            if transposed:
                source, target, matrices = target, source, matrices.mT
            output.index_add_(
                0, target.flatten(), _gather_rows(padded, source).bmm(matrices).flatten(0, 1).to(accumulator_dtype)
            )
        return output[: len(features)].to(features.dtype)

    def _compute_weight_gradient(self, features: Tensor, grad_output: Tensor, kernel_size: Shape) -> Tensor:
        blocks, accumulator_dtype = self._get_blocks(kernel_size), torch.promote_types(features.dtype, torch.float32)
        features, grad_output = blocks.pad_features(features), blocks.pad_features(grad_output)
        shape = prod(kernel_size), features.shape[1], grad_output.shape[1]
        grad_weight = features.new_zeros(shape, dtype=accumulator_dtype)
        for offset, source, target in blocks.iterate_chunks(*shape[1:]):
            grad_weight.index_add_(
                0,
                offset,
                _gather_rows(features, source).mT.bmm(_gather_rows(grad_output, target)).to(accumulator_dtype),
            )
        return grad_weight.to(features.dtype)
