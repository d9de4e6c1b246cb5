"""The sparse interface during export. Its custom operators have shape functions and ONNX translations, but no kernels.

Joints move little between time indices, so a voxel's neighbors form runs along t. In a narrow layer one product
processes a whole run, which saves scatters. A wide layer takes single neighbors, since a third of a run is empty.

Shapes: S offsets, which are spatial for runs; L cells in a run, or 1; and P non-empty runs or single neighbors.
"""

from math import prod
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional as F

from mmskel_ext.ops.sparse.keys import Shape, downsample_keys, unpack_clip_indices
from mmskel_ext.ops.sparse.level import Level
from mmskel_ext.ops.sparse.onnx import translations

_MAX_RUN_CHANNELS = 64
_OPERATORS = torch.ops.mmskel
TRANSLATIONS = {}  # for the exporter's custom_translation_table


def _mark_first_per_cell(cells: Tensor, ranks: Tensor) -> Tensor:
    """Return a mask (R,) of the first point of lowest rank in each of ``cells`` (5, R): clip, z, y, x and t."""
    return torch.empty_like(ranks, dtype=torch.bool)


def _find_neighbors(keys: Tensor, kernel_size: list[int], as_runs: bool) -> tuple[Tensor, Tensor, Tensor]:
    """Return the source rows (P, L) or (P,) and the target rows (P, 1) by offset, and each offset's count (S,)."""
    count = torch.library.get_ctx().new_dynamic_size()
    sources = keys.new_empty((count, kernel_size[0]) if as_runs else (count,), dtype=torch.int32)
    return sources, keys.new_empty(count, 1), keys.new_empty(prod(kernel_size[1:] if as_runs else kernel_size))


def _convolve(features: Tensor, weight: Tensor, sources: Tensor, targets: Tensor, counts: Tensor) -> Tensor:
    """Return (R, C') from ``features`` (R, C), ``weight`` (S * L * C, C') and the results of ``find_neighbors``."""
    return features.new_empty(features.shape[0], weight.shape[1])


def _pool(keys: Tensor, parent_keys: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
    """Return the unique ``parent_keys`` (R',), and the maximum (R', C) of the features that share each."""
    parent_count = torch.library.get_ctx().new_dynamic_size()
    return keys.new_empty(parent_count), features.new_empty(parent_count, features.shape[1])


for _shape_function in (_mark_first_per_cell, _find_neighbors, _convolve, _pool):
    _name = _shape_function.__name__.removeprefix("_")
    torch.library.define(f"mmskel::{_name}", torch.library.infer_schema(_shape_function, mutates_args=()))
    torch.library.register_fake(f"mmskel::{_name}", _shape_function)
    TRANSLATIONS[getattr(_OPERATORS, _name).default] = getattr(translations, _name)

mark_first_per_cell = _OPERATORS.mark_first_per_cell


class OnnxLevel(Level):
    """The keys may be in any order."""

    engine_name = "onnx"

    def embed(self, index: Tensor, weight: Tensor, table: Tensor) -> Tensor:
        first, second, third = (F.embedding(index[:, term], table) * weight[:, term, None] for term in range(3))
        return first + second + third

    def average(self, features: Tensor) -> Tensor:
        clip_masks = (torch.arange(self.clip_count).unsqueeze(1) == unpack_clip_indices(self.keys)).to(features.dtype)
        return clip_masks @ features / clip_masks.sum(1, keepdim=True).clamp(min=1)

    def _convolve(self, features: Tensor, weight: Tensor, kernel_size: Shape) -> Tensor:
        as_runs = weight.shape[2] <= _MAX_RUN_CHANNELS
        neighbors = self._get_cached(
            ("neighbors", kernel_size, as_runs), lambda: _OPERATORS.find_neighbors(self.keys, kernel_size, as_runs)
        )
        if as_runs:
            weight = weight.unflatten(0, (kernel_size[0], -1)).transpose(0, 1)
        return _OPERATORS.convolve(features, weight.flatten(0, -2), *neighbors)

    def _pool(self, features: Tensor) -> tuple[Self, Tensor]:
        keys, maxima = _OPERATORS.pool(self.keys, downsample_keys(self.keys), features)
        return type(self)(keys, self.clip_count), maxima
