"""The classes that are registered in MMAction2's ``DATASETS`` and ``TRANSFORMS`` registries."""

from mmskel_ext.datasets.batched import BatchedPoseDataset
from mmskel_ext.datasets.checked import CheckedPoseDataset
from mmskel_ext.datasets.transforms.formatting import PackSkeleton
from mmskel_ext.datasets.transforms.skeleton_mix import SkeletonMix
from mmskel_ext.datasets.transforms.voxels import BoneInterpolate, Dilate, Voxelize
from mmskel_ext.datasets.windows import WindowDataset

__all__ = [
    "BatchedPoseDataset",
    "BoneInterpolate",
    "CheckedPoseDataset",
    "Dilate",
    "PackSkeleton",
    "SkeletonMix",
    "Voxelize",
    "WindowDataset",
]
