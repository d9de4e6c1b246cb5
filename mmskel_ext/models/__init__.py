"""The classes in MMAction2's ``MODELS`` registry, and the API for registering third-party networks."""

from mmskel.utils.validation import between
from mmskel_ext.models.adapters import BackboneAdapter, HeadAdapter
from mmskel_ext.models.backbones.c4d import C4D
from mmskel_ext.models.backbones.hcn import HCN
from mmskel_ext.models.backbones.sc4d import SC4D
from mmskel_ext.models.backbones.tacnn import TaCNN
from mmskel_ext.models.blending import SkeletonMixBlending
from mmskel_ext.models.data_preprocessor import SkeletonPreprocessor
from mmskel_ext.models.heads.linear import SparseVoxelHead, TaCNNHead
from mmskel_ext.models.layers.grouping import CAG, VAG
from mmskel_ext.models.recognizer import SkeletonRecognizer

__all__ = [
    "C4D",
    "CAG",
    "HCN",
    "SC4D",
    "VAG",
    "BackboneAdapter",
    "HeadAdapter",
    "SkeletonMixBlending",
    "SkeletonPreprocessor",
    "SkeletonRecognizer",
    "SparseVoxelHead",
    "TaCNN",
    "TaCNNHead",
    "between",
]
