"""The sparse interface on MinkowskiEngine, with that library's kernel maps, convolution and pooling."""

from typing import Any, Self

import MinkowskiEngine as ME
import torch
from MinkowskiEngineBackend._C import ConvolutionMode
from torch import Tensor

from mmskel_ext.ops.sparse.keys import Shape, pack_keys, unpack_cells, unpack_clip_indices
from mmskel_ext.ops.sparse.level import Level


class MinkowskiLevel(Level):
    """Rows keep MinkowskiEngine's order, so the keys of a pooled level are not sorted.

    The axes are passed as x, y, z, t. MinkowskiEngine enumerates kernel offsets with the first axis fastest, so it
    then reads the weights without a permutation.
    """

    engine_name = "minkowski"

    def __init__(self, keys: Tensor, clips: int, sparse_tensor: Any = None) -> None:
        super().__init__(keys, clips)
        if sparse_tensor is None and len(keys):
            coordinates = torch.column_stack([unpack_clip_indices(keys), unpack_cells(keys).flip(1)]).int()
            sparse_tensor = ME.SparseTensor(coordinates.new_empty(len(keys), 1, dtype=torch.float32), coordinates)
        self.is_empty = sparse_tensor is None  # MinkowskiEngine rejects empty tensors
        if not self.is_empty:
            self.map_key, self.manager = sparse_tensor.coordinate_map_key, sparse_tensor.coordinate_manager

    def _convolve(self, features: Tensor, weight: Tensor, kernel_size: Shape) -> Tensor:
        if self.is_empty:
            return super()._convolve(features, weight, kernel_size)
        kernel_generator = ME.KernelGenerator(kernel_size=list(kernel_size[::-1]), stride=1, dilation=1, dimension=4)
        return ME.MinkowskiConvolutionFunction.apply(
            features.to(weight.dtype),
            weight,
            kernel_generator,
            ConvolutionMode.DEFAULT,
            self.map_key,
            self.map_key,
            self.manager,
        )

    def _pool(self, features: Tensor) -> tuple[Self, Tensor]:
        if self.is_empty:
            return self, features
        fine = ME.SparseTensor(features, coordinate_map_key=self.map_key, coordinate_manager=self.manager)
        coarse = ME.MinkowskiMaxPooling(kernel_size=2, stride=2, dimension=4)(fine)
        coordinates = coarse.C.long()
        keys = pack_keys(coordinates[:, 0], coordinates[:, 1:].flip(1) // coarse.tensor_stride[0])
        return type(self)(keys, self.clip_count, coarse), coarse.F
