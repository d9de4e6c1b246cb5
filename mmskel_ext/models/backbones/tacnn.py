"""Ta-CNN (Xu et al., AAAI 2022), as in the paper's Table 14.

Deviations: VAG has 6 groups by default, the paper's best setting, where the table prints 10. The motion branch
takes frame differences of the input stream. Absent persons are not computed and enter no statistic.

These layers define the network. ``layers/engine_selection.py`` runs a fast path only while it matches them.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmaction.registry import MODELS
from mmengine.model import BaseModule
from torch import Tensor, nn

from mmskel import limits
from mmskel.errors import InputError
from mmskel_ext.models.layers.conv import Conv
from mmskel_ext.models.layers.engine_selection import EngineSelector, EngineStatus
from mmskel_ext.models.layers.grouping import CAG, VAG, MapAttendGroupMap
from mmskel_ext.models.layers.persons import compute_person_maximum
from mmskel_ext.models.layers.stem import FoldedStem, apply_stem
from mmskel_ext.ops.parity import isolate_rng

MIN_FRAMES = 16  # four pools halve the time axis
_BASELINE_OPTIONS = {"attention": False, "mapping": False, "grouping": "none"}


def validate_input_sizes(num_joints: int, in_channels: int) -> None:
    """Raise ``InputError`` if a backbone's ``num_joints`` or ``in_channels`` is outside the limits."""
    limits.validate_integer_range("num_joints", num_joints, 1, limits.MAX_JOINTS * (1 + limits.MAX_BONE_POINTS))
    limits.validate_integer_range("in_channels", in_channels, 1, limits.MAX_WIDTH)


def compute_motion(poses: Tensor) -> Tensor:
    """Return the frame differences of ``poses`` (P, T, V, C), zero in the first frame."""
    return F.pad(poses[:, 1:] - poses[:, :-1], (0, 0, 0, 0, 1, 0))


def build_trunk(dropout: float) -> nn.Sequential:
    """Return the last two convolutions, each after a ``dropout``: (P, 128, H, W) -> (P, 256, H / 4, W / 4)."""
    convs = (Conv(128, width, (3, 3), bias=True, relu=False) for width in (128, 256))
    return nn.Sequential(
        *(layer for conv in convs for layer in (nn.Dropout(dropout), conv, nn.MaxPool2d(2), nn.ReLU()))
    )


def _swap_joints_and_channels(x: Tensor, branch_count: int) -> Tensor:
    """(P, branch_count * C, T, V) -> (P, branch_count * V, T, C), channels last. It is its own inverse."""
    return x.unflatten(1, (branch_count, -1)).permute(0, 3, 2, 1, 4).contiguous().flatten(3).permute(0, 3, 1, 2)


class JointsAsChannels(torch.autograd.Function):
    """Swaps joints and channels. Unlike a transpose, it also returns a channels-last gradient."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, branch_count: int) -> Tensor:
        ctx.branch_count = branch_count
        return _swap_joints_and_channels(x, branch_count)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return _swap_joints_and_channels(grad, ctx.branch_count), None


class Branch(nn.Module):
    """(P, T, V, C) -> (P, 64, T / 4, 8); a merged branch has both branches' channels."""

    def __init__(
        self, num_joints: int, in_channels: int, cag_options: dict[str, Any], vag_options: dict[str, Any]
    ) -> None:
        super().__init__()
        self.stem = FoldedStem(in_channels, 64)
        self.cag: MapAttendGroupMap = CAG(64, **cag_options)
        self.vag: MapAttendGroupMap = VAG(num_joints, **vag_options)
        self.conv = Conv(32, 64, (3, 3), bias=True, relu=False)

    def forward(self, x: Tensor, stem_matrix: Tensor) -> Tensor:
        x = self.vag(JointsAsChannels.apply(self.cag(apply_stem(x, stem_matrix)), self.conv.groups))
        return F.max_pool2d(self.conv(F.max_pool2d(x, 2)), 2)


@MODELS.register_module()
class TaCNN(BaseModule):
    """(N, M, T, V, C) -> (N, 512), the maximum over the persons present; zeros for an empty clip.

    Args:
        num_joints: V, including any interpolated bone points.
        in_channels: C, the number of values for each joint. T may be any length from 16.
        cag_groups: CAG's groups (Table 11). ``None`` replaces CAG with the strong baseline's convolution.
        vag_groups: The same for VAG.
        attention: As in ``CAG``, for both modules (Table 2).
        mapping: As in ``CAG``, for both modules.
        grouping: As in ``CAG``, for both modules.
        dropout: The rate before each of the last two convolutions.
        init_cfg: MMEngine's initialization config.
        engine: ``native`` uses a fast path while it matches the layers, and ``reference`` always runs the layers.
        cag_width: CAG's inner width; by default the largest multiple of its groups up to 32.
        vag_width: The same for VAG.
        cag_kernel_size: CAG's kernel along frames and joints; by default (3, 1).
        vag_kernel_size: VAG's kernel along frames and channels; by default (3, 3). The fused CPU kernels support every
            width, and kernel sizes up to these defaults.
    """

    out_channels = 512

    def __init__(
        self,
        num_joints: int = 25,
        in_channels: int = 3,
        cag_groups: int | None = 10,
        vag_groups: int | None = 6,
        attention: bool = True,
        mapping: bool = True,
        grouping: str = "dual",
        dropout: float = 0.5,
        init_cfg: dict[str, Any] | None = None,
        engine: str = "native",
        cag_width: int | None = None,
        vag_width: int | None = None,
        cag_kernel_size: int | Sequence[int] | None = None,
        vag_kernel_size: int | Sequence[int] | None = None,
    ) -> None:
        super().__init__(init_cfg)
        validate_input_sizes(num_joints, in_channels)
        if engine not in ("native", "reference"):
            raise InputError(f"TaCNN's engine must be native or reference, got {engine!r}.")
        self.num_joints, self.in_channels, self.engine = num_joints, in_channels, engine
        ablations = {"attention": attention, "mapping": mapping, "grouping": grouping}
        cag, vag = (
            _BASELINE_OPTIONS if groups is None else {**ablations, "groups": groups}
            for groups in (cag_groups, vag_groups)
        )
        cag = {**cag, "width": cag_width, "kernel_size": cag_kernel_size}
        vag = {**vag, "width": vag_width, "kernel_size": vag_kernel_size}
        self.pose = Branch(num_joints, in_channels, cag, vag)
        self.motion = Branch(num_joints, in_channels, cag, vag)
        self.trunk = build_trunk(dropout)
        self.selector = EngineSelector()
        self.to(memory_format=torch.channels_last)

    def freeze(self) -> None:
        """Switch to eval mode, and cache rewritten weights for inference. A later change rebuilds the cache."""
        self.selector.freeze(self.eval())

    def forward(self, clips: Tensor, present: Tensor | None = None, slots: int | None = None) -> Tensor:
        """Return the features (N, 512).

        Args:
            clips: (N, M, T, V, C).
            present: (N, M), true for each person who is present. By default, all-zero persons are absent.
            slots: The number of persons to compute, at least the number present. With it no shape depends on the
                data, so a GPU does not synchronize.
        """
        if clips.ndim != 5 or clips.shape[3:] != (self.num_joints, self.in_channels):
            raise InputError(
                f"TaCNN takes (N, M, T, {self.num_joints}, {self.in_channels}), but got {tuple(clips.shape)}. "
                "Set num_joints and in_channels to what the pipeline gives; FormatGCNInput appends the confidence."
            )
        if clips.shape[2] < MIN_FRAMES:
            raise InputError(f"TaCNN needs a clip_len of {MIN_FRAMES} or more, but got {clips.shape[2]} frames.")
        return compute_person_maximum(self._compute_features, clips, present, slots)

    def _compute_features(self, poses: Tensor, present: Tensor) -> Tensor:
        """(P, T, V, C) -> (P, 512)."""
        return self.selector.compute_maps(self, poses, compute_motion(poses), present).mean(2).flatten(1)

    def compute_maps(self, poses: Tensor, motion: Tensor, present: Tensor) -> Tensor:
        """Run the PyTorch layers. This is the function that a fast path must match.

        Args:
            poses: (P, T, V, C), one row for each person.
            motion: (P, T, V, C), the frame differences.
            present: (P,), true for the rows that enter the batch statistics.

        Returns:
            The trunk's feature maps (P, 256, T / 16, 2).
        """
        stems = self.pose.stem(poses, present), self.motion.stem(motion, present)
        return self.trunk(torch.cat([self.pose(poses, stems[0]), self.motion(motion, stems[1])], 1))


def probe_cpu_engine() -> EngineStatus:
    """Return the engine on which a default ``TaCNN`` trains on this machine's CPU, and the reason."""
    with isolate_rng(0):
        network = TaCNN()
        network(torch.randn(2, 1, MIN_FRAMES, network.num_joints, network.in_channels))
    assert network.selector.status is not None
    return network.selector.status
