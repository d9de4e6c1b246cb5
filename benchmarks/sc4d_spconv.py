"""SC4D on spconv's interface, which spconv-triton shares."""

from types import ModuleType

from torch import Tensor, nn

from mmskel_ext.models.backbones.sc4d import SC4D


class SpconvSC4D(nn.Module):
    """The layers and weights of ``model``, with the library's convolution and pooling. Cells must lie in the grid."""

    def __init__(self, model: SC4D, grid: int, library: ModuleType) -> None:
        super().__init__()
        self.library, self.grid, self.model = library, grid, model
        self.pool = library.SparseMaxPool4d(2, 2)
        for index, block in enumerate(model.blocks):
            weight, kernel_size = block.conv.weight.detach(), block.conv.kernel_size
            level = f"level{sum(index > pool for pool in model.pool_after)}"
            block.conv = library.SubMConv4d(
                *weight.shape[1:], list(kernel_size), bias=False, indice_key=level, large_kernel_fast_algo=True
            )
            block.conv.weight.data = weight.unflatten(0, kernel_size).movedim(-1, 0).contiguous()

    def forward(self, coordinates: Tensor, one_hot: Tensor, clip_count: int) -> Tensor:
        """Rows of clip, t, z, y, x (R, 5) and their features (R, in_channels) -> (clip_count, out_channels)."""
        stem = self.model.stem
        features = stem.norm(one_hot.to(stem.embed.weight.dtype) @ stem.embed.weight).relu_()
        tensor = self.library.SparseConvTensor(features, coordinates, [self.grid] * 4, clip_count)
        for index, block in enumerate(self.model.blocks):
            convolved = block.conv(tensor)
            tensor = convolved.replace_feature((block.norm(convolved.features) + block.skip(tensor.features)).relu_())
            if index in self.model.pool_after:
                tensor = self.pool(tensor)
        clip_indices, features = tensor.indices[:, 0].long(), tensor.features.float()
        sums = features.new_zeros(clip_count, features.shape[1]).index_add(0, clip_indices, features)
        return sums / clip_indices.bincount(minlength=clip_count)[:, None]
