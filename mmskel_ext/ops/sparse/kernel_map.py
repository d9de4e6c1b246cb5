"""Kernel maps (rulebooks) from PyTorch operations, on any device. Building one synchronizes with the device once."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from mmskel_ext.ops.sparse.keys import Shape, compute_key_offsets

_MAX_QUERIES = 1 << 25  # keys searched for at once, which bounds the scratch memory


class KernelMap(NamedTuple):
    """Pair p adds ``features[source[p]] @ weight[k]`` to row ``target[p]``. Pairs are grouped by their offset k."""

    source: Tensor  # (pairs,) int32
    target: Tensor  # (pairs,) int32
    device_pair_counts: Tensor  # (K,) int64, the number of pairs of each offset
    pair_counts: list[int]  # the same on the CPU

    def split_into_spans(self, max_length: int) -> Tensor:
        """Split each offset's pairs into spans of at most ``max_length``. Return (spans, 3): offset, start, stop."""
        counts, span_count = self.device_pair_counts, sum(-(-count // max_length) for count in self.pair_counts)
        span_counts = (counts + max_length - 1) // max_length
        spans, span_stops = torch.arange(span_count, device=counts.device), span_counts.cumsum(0)
        offsets = torch.searchsorted(span_stops, spans, right=True)
        pair_stops = counts.cumsum(0)
        starts = (pair_stops - counts)[offsets] + (spans - (span_stops - span_counts)[offsets]) * max_length
        return torch.stack([offsets, starts, pair_stops[offsets].minimum(starts + max_length)], 1)


def find_true_indices(mask: Tensor, true_count: int) -> Tensor:
    """Return the indices at which ``mask`` (P,) is true. ``true_count`` avoids the synchronization of ``nonzero``."""
    if mask.is_cpu:
        return mask.nonzero().squeeze(1)
    return torch.searchsorted(mask.cumsum(0), torch.arange(true_count, device=mask.device), right=True)


def build_kernel_map(keys: Tensor, kernel_size: Shape, read_counts: Callable[[Tensor], list[int]]) -> KernelMap:
    """Find every voxel's neighbors by binary search.

    Args:
        keys: (R,) ascending.
        kernel_size: The kernel's size along t, z, y and x.
        read_counts: Copies the pair counts (K,) to the CPU.
    """
    row_count = max(len(keys), 1)
    offset_chunks = compute_key_offsets(kernel_size, keys.device).split(max(_MAX_QUERIES // row_count, 1))
    neighbor_masks = [_contains_keys(keys, key_offsets[:, None] + keys) for key_offsets in offset_chunks]
    device_pair_counts = torch.cat([mask.sum(1) for mask in neighbor_masks])
    pair_counts, sources, targets, start = read_counts(device_pair_counts), [], [], 0
    for key_offsets, mask in zip(offset_chunks, neighbor_masks, strict=True):
        indices = find_true_indices(mask.flatten(), sum(pair_counts[start : start + len(key_offsets)]))
        offset, target = indices // row_count, indices % row_count
        sources.append(torch.searchsorted(keys, keys[target] + key_offsets[offset], out_int32=True))
        targets.append(target.int())
        start += len(key_offsets)
    return KernelMap(torch.cat(sources), torch.cat(targets), device_pair_counts, pair_counts)


def _contains_keys(keys: Tensor, queries: Tensor) -> Tensor:
    return keys[torch.searchsorted(keys, queries, out_int32=True).clamp_(max=len(keys) - 1)] == queries
