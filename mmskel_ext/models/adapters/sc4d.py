"""SC4D and the dense C4D as backbones of ``SkeletonRecognizer``."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from mmskel.data.metadata.preprocessing import get_grid_shape
from mmskel_ext.models.adapters.base import BackboneAdapter
from mmskel_ext.models.backbones.c4d import C4D
from mmskel_ext.models.backbones.sc4d import SC4D
from mmskel_ext.models.data_preprocessor import Inputs
from mmskel_ext.ops.preprocess import Preprocessor
from mmskel_ext.ops.voxels import count_features


class _VoxelAdapter(BackboneAdapter):
    """The options of its subclasses have no bounds, because the networks validate them."""

    takes = "voxels"

    def sizes(self, steps: Preprocessor) -> dict[str, Any]:
        settings = steps.settings
        assert settings.grid is not None
        channels = count_features(settings.features, settings.max_persons, len(steps.layout.joints))
        return {"in_channels": channels, "grid": get_grid_shape(settings.grid)}

    def features(self, network: SC4D | C4D, inputs: Inputs) -> Tensor:
        return network(inputs.data)


class C4DAdapter(_VoxelAdapter):
    network = C4D
    options = {"in_channels": int, "base_channels": int, "grid": int | tuple[int, ...]}


class SC4DAdapter(_VoxelAdapter):
    network = SC4D
    options = {
        "in_channels": int,
        "base_channels": int,
        "kernel_size": int | tuple[int, ...],
        "grid": int | tuple[int, ...],
        "residual": bool,
        "embedding": bool,
    }
    unstored = ("init_cfg", "engine")

    def speed_up(self, network: SC4D, dtype: torch.dtype, is_proven: Callable[[str], bool]) -> None:
        is_deterministic = torch.are_deterministic_algorithms_enabled()  # the kernels' atomic additions are not
        if network.engine == "native" and not is_deterministic and is_proven("triton"):
            network.triton_types.add(dtype)
