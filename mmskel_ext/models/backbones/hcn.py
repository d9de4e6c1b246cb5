"""HCN, the hierarchical co-occurrence network of Li et al., IJCAI 2018: the first row of Ta-CNN's Table 1.

Deviation: absent persons are not computed and do not enter the maximum, as in ``TaCNN``.
"""

from typing import Any

import torch
from mmaction.registry import MODELS
from mmengine.model import BaseModule
from torch import Tensor, nn

from mmskel import limits
from mmskel.errors import InputError
from mmskel_ext.models.backbones.tacnn import MIN_FRAMES, build_trunk, compute_motion, validate_input_sizes
from mmskel_ext.models.layers.conv import Conv
from mmskel_ext.models.layers.persons import compute_person_maximum


class CooccurrenceBranch(nn.Module):
    """(P, T, V, C) -> (P, 64, T / 4, 8): two convolutions of each joint, then two with the joints as channels."""

    def __init__(self, num_joints: int, in_channels: int) -> None:
        super().__init__()
        self.point_level = nn.Sequential(
            Conv(in_channels, 64, (1, 1), bias=True), Conv(64, 32, (3, 1), bias=True, relu=False)
        )
        self.cooccurrence = nn.Sequential(
            Conv(num_joints, 32, (3, 3), bias=True, relu=False),
            nn.MaxPool2d(2),
            Conv(32, 64, (3, 3), bias=True, relu=False),
            nn.MaxPool2d(2),
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.cooccurrence(self.point_level(x.permute(0, 3, 1, 2)).transpose(1, 3))


@MODELS.register_module()
class HCN(BaseModule):
    """(N, M, T, V, C) -> (N, 256). With ``TaCNNHead``, 25 joints, 32 frames and 60 classes it has 0.78 M parameters.

    Args:
        num_joints: V, including any interpolated bone points.
        in_channels: C, the number of values for each joint.
        clip_len: T, at least 16. The linear layer's size depends on it.
        dropout: The rate before each of the last two convolutions and before the linear layer.
        init_cfg: MMEngine's initialization config.
    """

    out_channels = 256

    def __init__(
        self,
        num_joints: int = 25,
        in_channels: int = 3,
        clip_len: int = 32,
        dropout: float = 0.5,
        init_cfg: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(init_cfg)
        validate_input_sizes(num_joints, in_channels)
        limits.validate_integer_range("HCN's clip_len", clip_len, MIN_FRAMES, limits.MAX_CLIP_LEN)
        self.clip_shape = clip_len, num_joints, in_channels
        self.pose, self.motion = (CooccurrenceBranch(num_joints, in_channels) for _ in range(2))
        self.trunk = build_trunk(dropout)
        self.dropout = nn.Dropout(dropout)
        self.fc = nn.Linear(256 * (clip_len // MIN_FRAMES) * 2, self.out_channels)
        nn.init.normal_(self.fc.weight, std=0.01)
        nn.init.zeros_(self.fc.bias)

    def forward(self, clips: Tensor, present: Tensor | None = None, slots: int | None = None) -> Tensor:
        """Return the features (N, 256) of ``clips``. ``present`` and ``slots`` are as in ``TaCNN.forward``."""
        if clips.shape[2:] != self.clip_shape:
            raise InputError(
                f"HCN takes (N, M, {', '.join(map(str, self.clip_shape))}), but got {tuple(clips.shape)}. "
                "Set clip_len, num_joints and in_channels to what the pipeline gives."
            )
        return self.fc(self.dropout(compute_person_maximum(self._compute_features, clips, present, slots))).relu()

    def _compute_features(self, poses: Tensor, present: Tensor) -> Tensor:
        return self.trunk(torch.cat([self.pose(poses), self.motion(compute_motion(poses))], 1)).flatten(1)
