"""The dense C4D of Shi et al., 2020 (section 4.2, Tables 1 and 2): C3D with 4D kernels, over every cell of the grid.

It has the layers of "Sparse C4D", ``SC4D(residual=False, embedding=False)``, with biases. Voxels that augmentation or
dilation moves out of the grid are dropped. Feature maps are (N, T, C, Z, Y, X).
"""

from collections.abc import Sequence
from itertools import pairwise
from math import prod

import torch
import torch.nn.functional as F
from mmaction.registry import MODELS
from mmengine.model import BaseModule
from torch import Tensor, nn

from mmskel.data.metadata.preprocessing import get_grid_shape
from mmskel.errors import InputError
from mmskel.limits import MAX_JOINTS, MAX_PERSONS, MAX_WIDTH, validate_integer_range
from mmskel_ext.models.backbones.sc4d import WIDTH_MULTIPLIERS, select_pooled_blocks
from mmskel_ext.ops.sparse import read_voxels
from mmskel_ext.ops.sparse.keys import unpack_cells, unpack_clip_indices

MAX_MAP_VALUES = 1 << 26  # in the first feature maps of one clip


class DenseBlock(nn.Module):
    """A 3x3x3x3 convolution, batch normalization and ReLU. The convolution is 3D, over three stacked frames."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.conv = nn.Conv3d(3 * in_channels, out_channels, 3, padding=1)  # ONNX export needs the bias
        self.norm = nn.BatchNorm3d(out_channels)

    def forward(self, maps: Tensor) -> Tensor:
        padded = F.pad(maps, (0, 0) * 4 + (1, 1))
        stacked = torch.cat([padded[:, :-2], maps, padded[:, 2:]], 2)
        return self.norm(self.conv(stacked.flatten(0, 1))).relu().unflatten(0, (-1, maps.shape[1]))


def _pool_maps(maps: Tensor) -> Tensor:
    """Halve t, z, y and x of non-negative ``maps`` by max pooling. An odd size is rounded up."""
    frames = F.max_pool3d(maps.flatten(0, 1), 2, ceil_mode=True).unflatten(0, (-1, maps.shape[1]))
    return F.pad(frames, (0, 0) * 4 + (0, maps.shape[1] % 2)).unflatten(1, (-1, 2)).amax(2)


@MODELS.register_module()
class C4D(BaseModule):
    """The dense C4D backbone: voxel rows (N, P, 10) -> (N, 8 * base_channels).

    Args:
        in_channels: The length of a voxel's feature vector.
        base_channels: The width of the first convolution. The output has eight times as many channels.
        grid: The grid of ``Voxelize``, one size or four (t, z, y, x). Time and memory grow with its cell count.
        init_cfg: MMEngine's initialization config.
    """

    def __init__(
        self,
        in_channels: int,
        base_channels: int = 16,
        grid: int | Sequence[int] = 16,
        init_cfg: dict | list[dict] | None = None,
    ) -> None:
        super().__init__(init_cfg)
        validate_integer_range("in_channels", in_channels, 1, MAX_PERSONS * MAX_JOINTS)
        validate_integer_range("base_channels", base_channels, 1, MAX_WIDTH)
        self.grid, self.pool_after = get_grid_shape(grid), select_pooled_blocks(grid)
        if (value_count := prod(self.grid) * max(in_channels, base_channels)) > MAX_MAP_VALUES:
            raise InputError(
                f"With grid={grid!r}, a feature map of C4D has {value_count:,} values for each clip, above the limit "
                f"of {MAX_MAP_VALUES:,}. Reduce the grid, or use SC4D."
            )
        widths = [in_channels, *(multiplier * base_channels for multiplier in WIDTH_MULTIPLIERS)]
        self.in_channels, self.out_channels = widths[0], widths[-1]
        self.blocks = nn.ModuleList(DenseBlock(*pair) for pair in pairwise(widths))

    def forward(self, voxels: Tensor) -> Tensor:
        """Return the mean (N, out_channels) of the last features over all cells. ``voxels`` are as in ``SC4D``."""
        maps = self._fill_grid(voxels)
        for index, block in enumerate(self.blocks):
            maps = _pool_maps(block(maps)) if index in self.pool_after else block(maps)
        return maps.mean((1, 3, 4, 5))

    def _fill_grid(self, voxels: Tensor) -> Tensor:
        occupied = read_voxels(voxels, self.in_channels)
        rows, features = unpack_clip_indices(occupied.keys), occupied.dense(self.in_channels)
        for cells, size in zip(unpack_cells(occupied.keys).unbind(1), self.grid, strict=True):
            rows = rows * size + cells.clamp(0, size - 1)
            features = features * ((cells >= 0) & (cells < size)).unsqueeze(1)
        maps = features.new_zeros(voxels.shape[0] * prod(self.grid), self.in_channels)
        maps = maps.scatter_add(0, rows.unsqueeze(1).expand_as(features), features)
        return maps.view(-1, *self.grid, self.in_channels).movedim(5, 2)
