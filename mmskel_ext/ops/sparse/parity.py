"""Runtime comparison of an engine with the reference ``Level``, so that no engine ignores a change to the latter."""

from collections.abc import Callable, Hashable, Iterator
from functools import cache, partial
from math import prod

import torch
from torch import Tensor

from mmskel_ext.ops.parity import find_mismatch
from mmskel_ext.ops.sparse.keys import Shape, pack_keys, unpack_cells, unpack_clip_indices
from mmskel_ext.ops.sparse.level import Level

# Together they have each axis size from 1 to 7, and an odd and an even size on each axis.
_KERNEL_SIZES = ((3, 3, 3, 3), (2, 1, 4, 5), (1, 6, 1, 2), (7, 1, 1, 1))
_CLIP_COUNT, _GRID_SIZE, _OCCUPANCY, _CHANNELS = 3, 4, 0.3, 4
_VALUE_SCALE = 8  # large enough to reach the usual clamping thresholds
_TOLERANCE = 1e-4  # relative to a tensor's norm


def find_mismatched_operation(level_class: type[Level], device: torch.device) -> str | None:
    """Return the name of the first operation in which an engine differs from ``Level``, or None.

    Outputs are compared on a small random input, and so are gradients if they are enabled. The result is cached
    until a method of ``Level`` is replaced. No global random state is consumed.

    Args:
        level_class: The engine's subclass of ``Level``.
        device: The device on which both run.
    """
    methods = filter(callable, vars(Level).values())
    return _compare_operations(level_class, device, torch.is_grad_enabled(), *methods)  # type: ignore[arg-type]


@cache
def _compare_operations(
    level_class: type[Level], device: torch.device, with_gradients: bool, *_cache_key: Hashable
) -> str | None:
    # The identity hooks hide this autograd graph from an enclosing activation checkpoint.
    with (
        torch.autocast(device.type, enabled=False),
        torch.autograd.graph.saved_tensors_hooks(Tensor.detach, Tensor.detach),
    ):
        results = [list(_run_operations(cls, device, with_gradients)) for cls in (level_class, Level)]
    for (operation, actual), (_, expected) in zip(*results, strict=True):
        if find_mismatch(actual, expected, _TOLERANCE):
            return operation
    return None


def _run_operations(
    level_class: type[Level], device: torch.device, with_gradients: bool
) -> Iterator[tuple[str, dict[str, Tensor]]]:
    """Yield each operation's name with its results. The inputs are the same for every ``level_class``."""
    generator = torch.Generator().manual_seed(0)
    sample_uniform = partial(torch.rand, generator=generator, dtype=torch.float32, device="cpu")

    def sample_operand(*shape: int) -> Tensor:
        """Sample values that bfloat16 represents exactly, so that TF32 products are exact too."""
        return ((2 * sample_uniform(shape) - 1) * _VALUE_SCALE).bfloat16().float().to(device)

    def evaluate(operation: Callable[..., Tensor], *operands: Tensor) -> dict[str, Tensor]:
        output = operation(*(operand.requires_grad_(with_gradients) for operand in operands))
        gradients = torch.autograd.grad(output, operands, sample_operand(*output.shape)) if with_gradients else ()
        return {str(index): result.detach() for index, result in enumerate((output, *gradients))}

    # The last clip is empty, and half of the cell coordinates are negative.
    coordinates = (sample_uniform(_CLIP_COUNT - 1, *[_GRID_SIZE] * 4) < _OCCUPANCY).nonzero()
    keys = pack_keys(coordinates[:, 0], coordinates[:, 1:] - _GRID_SIZE // 2).to(device)
    level, row_count = level_class(keys, _CLIP_COUNT), len(keys)

    def convolve(kernel_size: Shape, features: Tensor, weight: Tensor) -> Tensor:
        return level.convolve(features, weight, kernel_size)

    for kernel_size in _KERNEL_SIZES:
        operands = sample_operand(row_count, _CHANNELS), sample_operand(prod(kernel_size), _CHANNELS, _CHANNELS)
        yield "convolve", evaluate(partial(convolve, kernel_size), *operands)

    indices = (sample_uniform(row_count, 3) * _CHANNELS).long().to(device)
    embed = partial(level.embed, indices, sample_operand(row_count, 3))
    yield "embed", evaluate(embed, sample_operand(_CHANNELS, _CHANNELS))
    yield "average", evaluate(level.average, sample_operand(row_count, _CHANNELS))

    # MinkowskiEngine has its own row order and tie-breaking rule, so rows are sorted and values are not rounded.
    features = ((2 * sample_uniform(row_count, _CHANNELS) - 1) * _VALUE_SCALE).to(device)
    pooled_keys, order = level.pool(features)[0].keys.sort()
    yield "pool", evaluate(lambda operand: level.pool(operand)[1][order], features)
    yield "pool", {"clips": unpack_clip_indices(pooled_keys), "cells": unpack_cells(pooled_keys)}
