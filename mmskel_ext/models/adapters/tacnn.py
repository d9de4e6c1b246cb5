"""Ta-CNN and HCN as backbones of ``SkeletonRecognizer``."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from torch import Tensor

from mmskel.limits import MAX_WIDTH
from mmskel.utils.validation import between
from mmskel_ext.models.adapters.base import BackboneAdapter
from mmskel_ext.models.backbones.hcn import HCN
from mmskel_ext.models.backbones.tacnn import TaCNN
from mmskel_ext.models.data_preprocessor import Inputs
from mmskel_ext.ops.preprocess import Preprocessor

_Groups = Annotated[int, between(1, MAX_WIDTH)] | None
_KernelSize = int | tuple[int, int] | None
# These are stored only if they are set, so that earlier releases can load a network that has none of them.
_SHAPE_OPTIONS = {
    "cag_width": int | None,
    "vag_width": int | None,
    "cag_kernel_size": _KernelSize,
    "vag_kernel_size": _KernelSize,
}


class TaCNNAdapter(BackboneAdapter):
    """The network validates its own size arguments."""

    network = TaCNN
    options = {
        "num_joints": int,
        "in_channels": int,
        "cag_groups": _Groups,
        "vag_groups": _Groups,
        "attention": bool,
        "mapping": bool,
        "grouping": Literal["dual", "single", "none"],
        **_SHAPE_OPTIONS,
    }
    unstored = ("init_cfg", "dropout", "engine")
    replayable = True

    def describe(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        stored = super().describe(arguments)
        return {key: value for key, value in stored.items() if value is not None or key not in _SHAPE_OPTIONS}

    def sizes(self, steps: Preprocessor) -> dict[str, Any]:
        return {"num_joints": steps.num_points, "in_channels": steps.num_channels}

    def features(self, network: TaCNN, inputs: Inputs) -> Tensor:
        return network(inputs.data, inputs.present, inputs.slots)

    def freeze(self, network: TaCNN) -> None:
        network.freeze()


class HCNAdapter(BackboneAdapter):
    """The network validates its own size arguments."""

    network = HCN
    options = {"num_joints": int, "in_channels": int, "clip_len": int}
    unstored = ("init_cfg", "dropout")
    replayable = True

    def sizes(self, steps: Preprocessor) -> dict[str, Any]:
        return {"num_joints": steps.num_points, "in_channels": steps.num_channels, "clip_len": steps.settings.clip_len}

    def features(self, network: HCN, inputs: Inputs) -> Tensor:
        return network(inputs.data, inputs.present, inputs.slots)
