"""Adapters for this package's heads, and for those of MMAction2 that classify one feature vector per clip."""

from typing import Literal

from mmaction.models.heads import GCNHead, I3DHead, TimeSformerHead, X3DHead

from mmskel_ext.models.adapters.base import HeadAdapter
from mmskel_ext.models.heads.linear import SparseVoxelHead, TaCNNHead


class TaCNNHeadAdapter(HeadAdapter):
    network = TaCNNHead
    unstored = (*HeadAdapter.unstored, "dropout")
    replayable = True


class SparseVoxelHeadAdapter(TaCNNHeadAdapter):
    network = SparseVoxelHead  # type: ignore[assignment]


class GCNHeadAdapter(HeadAdapter):
    network, shape = GCNHead, (1, -1, 1, 1)
    unstored = (*HeadAdapter.unstored, "dropout")


class TimeSformerHeadAdapter(HeadAdapter):
    network = TimeSformerHead
    unstored = (*HeadAdapter.unstored, "dropout_ratio", "init_std")


class I3DHeadAdapter(HeadAdapter):
    network, shape = I3DHead, (-1, 1, 1, 1)
    options = HeadAdapter.options | {"spatial_type": Literal["avg"]}
    unstored = TimeSformerHeadAdapter.unstored


class X3DHeadAdapter(HeadAdapter):
    network, shape = X3DHead, (-1, 1, 1, 1)
    options = I3DHeadAdapter.options | {"fc1_bias": bool}
    unstored = TimeSformerHeadAdapter.unstored
