"""Sparse 4D tensors, their layers and the engines that compute them. See ``docs/reference/engines.md``.

Shapes: N clips, R occupied voxels (rows) in the whole batch, K kernel offsets, C channels.
"""

from mmskel_ext.ops.sparse.engines import (
    ENGINES,
    level_type,
    select_level_type,
    validate_engine,
    validate_sparse_device,
)
from mmskel_ext.ops.sparse.keys import MAX_CELL, Shape, parse_axis_sizes
from mmskel_ext.ops.sparse.layers import SparseBatchNorm, SparseConv, SparseEmbedding
from mmskel_ext.ops.sparse.level import Level
from mmskel_ext.ops.sparse.voxels import KeyedVoxels, read_voxels

__all__ = [
    "ENGINES",
    "MAX_CELL",
    "KeyedVoxels",
    "Level",
    "Shape",
    "SparseBatchNorm",
    "SparseConv",
    "SparseEmbedding",
    "level_type",
    "parse_axis_sizes",
    "read_voxels",
    "select_level_type",
    "validate_engine",
    "validate_sparse_device",
]
