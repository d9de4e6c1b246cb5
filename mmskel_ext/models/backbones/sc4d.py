"""SC4D, the sparse 4D convolutional network of Shi et al., 2020 (section 3.6).

The paper leaves three details unspecified. A residual connection that changes the channel count has a 1x1 projection,
and is added before the ReLU. Even kernel sizes use MinkowskiEngine's offsets. A grid size below 32 omits the first
pooling layers, so that the last level keeps at least two cells per axis.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from math import prod

import torch
from mmaction.registry import MODELS
from mmengine.model import BaseModule
from torch import Tensor, nn

from mmskel.errors import InputError
from mmskel.limits import MAX_GRID_SIZE, MAX_JOINTS, MAX_KERNEL_SIZE, MAX_PERSONS, MAX_WIDTH, validate_integer_range
from mmskel_ext.ops.sparse import (
    KeyedVoxels,
    Level,
    SparseBatchNorm,
    SparseConv,
    SparseEmbedding,
    level_type,
    parse_axis_sizes,
    read_voxels,
    validate_engine,
)

WIDTH_MULTIPLIERS = (1, 2, 4, 4, 8, 8, 8, 8)  # of the convolutions after the embedding, in base channels
POOL_AFTER = (0, 1, 3, 5)  # the indices of the blocks that max pooling follows
MAX_WEIGHTS = 2_000_000_000


def select_pooled_blocks(grid: int | Sequence[int]) -> tuple[int, ...]:
    """Return the indices of the blocks that max pooling follows on ``grid``, whose axes of size 1 are ignored."""
    min_grid_size = min((size for size in parse_axis_sizes("grid", grid, MAX_GRID_SIZE) if size > 1), default=2)
    pool_count = min_grid_size.bit_length() - 2
    return POOL_AFTER[max(len(POOL_AFTER) - pool_count, 0) :]


class Stem(nn.Module):
    """The convolution of kernel size 1, with batch normalization and ReLU."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.embed = SparseEmbedding(in_channels, out_channels)
        self.norm = SparseBatchNorm(out_channels)

    def forward(self, level: Level, voxels: KeyedVoxels) -> Tensor:
        return self.norm(self.embed(level, voxels)).relu_()


class Block(nn.Module):
    """Convolution, batch normalization, an optional residual connection, and ReLU."""

    def __init__(self, in_channels: int, out_channels: int, kernel_size: int | Sequence[int], residual: bool) -> None:
        super().__init__()
        self.conv = SparseConv(in_channels, out_channels, kernel_size)
        self.norm = SparseBatchNorm(out_channels)
        self.skip: nn.Module | None = None
        if residual:
            self.skip = nn.Identity() if in_channels == out_channels else nn.Linear(in_channels, out_channels, False)

    def forward(self, level: Level, features: Tensor) -> Tensor:
        output = self.norm(self.conv(level, features))
        if self.skip is not None:
            output += self.skip(features)
        return output.relu_()


@MODELS.register_module()
class SC4D(BaseModule):
    """The SC4D backbone: voxel rows (N, P, 10) -> (N, 8 * base_channels).

    Without ``residual`` and ``embedding`` it is the paper's "Sparse C4D".

    Args:
        in_channels: The length of a voxel's feature vector.
        base_channels: The paper's C. The output has 8C channels.
        kernel_size: The paper's K, one size or four (t, z, y, x).
        grid: The grid of ``Voxelize``, one size or four. It only determines the number of pooling layers; axes of
            size 1 are ignored.
        residual: Add a residual connection to each convolution after the embedding.
        embedding: Start with a convolution of kernel size 1.
        engine: ``native``, ``batched``, ``reference``, ``minkowski`` or ``triton``. All share one checkpoint format.
    """

    def __init__(
        self,
        in_channels: int,
        base_channels: int = 32,
        kernel_size: int | Sequence[int] = 3,
        grid: int | Sequence[int] = 32,
        residual: bool = True,
        embedding: bool = True,
        engine: str = "native",
        init_cfg: dict | list[dict] | None = None,
    ) -> None:
        super().__init__(init_cfg)
        validate_integer_range("in_channels", in_channels, 1, MAX_PERSONS * MAX_JOINTS)
        validate_integer_range("base_channels", base_channels, 1, MAX_WIDTH)
        validate_engine(engine)
        self.pool_after = select_pooled_blocks(grid)
        self.in_channels, self.out_channels, self.engine = in_channels, WIDTH_MULTIPLIERS[-1] * base_channels, engine
        self.triton_types: set[torch.dtype] = set()  # the compute dtypes in which Triton passed its probe on this GPU
        output_widths = [multiplier * base_channels for multiplier in WIDTH_MULTIPLIERS]
        input_widths = [base_channels if embedding else in_channels, *output_widths[:-1]]
        widths = list(zip(input_widths, output_widths, strict=True))
        weight_count = prod(parse_axis_sizes("kernel_size", kernel_size, MAX_KERNEL_SIZE)) * sum(map(prod, widths))
        if weight_count > MAX_WEIGHTS:
            raise InputError(
                f"kernel_size={kernel_size!r} and base_channels={base_channels} give {weight_count:,} weights, above "
                f"the limit of {MAX_WEIGHTS:,}. Reduce either."
            )
        self.stem = Stem(in_channels, base_channels) if embedding else None
        self.blocks = nn.ModuleList(Block(*pair, kernel_size, residual) for pair in widths)

    def forward(self, voxels: Tensor) -> Tensor:
        """Average the last features over each clip's voxels.

        Args:
            voxels: (N, P, 10), rows of ``t, z, y, x, index0..2, weight0..2``. Rows of zero weight are padding.

        Returns:
            (N, out_channels), zero for a clip with no voxels. On the CPU, its dtype ignores autocast.
        """
        occupied = read_voxels(voxels, self.in_channels)
        dtype = next(self.parameters()).dtype
        level = level_type(self.engine, voxels.device, dtype, self.triton_types)(occupied.keys, voxels.shape[0])
        # level_type has read the autocast state. The CPU engine applies it only to the convolutions that it speeds up.
        with torch.autocast("cpu", enabled=False) if torch.is_autocast_enabled("cpu") else nullcontext():
            features = occupied.dense(self.in_channels).to(dtype) if self.stem is None else self.stem(level, occupied)
            for index, block in enumerate(self.blocks):
                features = block(level, features)
                if index in self.pool_after:
                    level, features = level.pool(features)
            return level.average(features)
