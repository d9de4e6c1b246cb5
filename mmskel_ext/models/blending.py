"""SkeletonMix within a batch, for MMAction2's ``data_preprocessor.blending``."""

from typing import Any

import torch
from mmaction.models.utils import BaseMiniBatchBlending
from mmaction.registry import MODELS
from torch import Tensor

from mmskel.errors import InputError
from mmskel.utils.validation import Probability, convert_option
from mmskel_ext.datasets.layout_option import get_optional_layout, resolve_layout
from mmskel_ext.ops import mix
from mmskel_ext.ops.clips import Clips, mask_raw_clips


@MODELS.register_module()
class SkeletonMixBlending(BaseMiniBatchBlending):
    """With probability ``ratio``, replaces a clip's lower body with that of another clip in the batch.

    Its input is ``FormatGCNInput``'s output, (N, clips, M, T, V, C). With a 2D layout, a third channel is confidence.

    Args:
        num_classes: The length of a soft label.
        layout: A layout's name, file or contents. Without it, 25 joints are NTU's, 17 COCO's and 18 OpenPose's.
        ratio: The probability that a clip is mixed.
        upper_weight: The upper body's weight in the label. The lower body has the remainder.
    """

    def __init__(self, num_classes: int, layout: Any = None, ratio: float = 1 / 16, upper_weight: float = 0.6) -> None:
        super().__init__(num_classes)
        convert_option("ratio", ratio, Probability)
        convert_option("upper_weight", upper_weight, Probability)
        self.layout, self.ratio, self.upper_weight = get_optional_layout(layout), ratio, upper_weight
        if self.layout is not None:
            mix.split_body(self.layout)

    def do_blending(self, imgs: Tensor, label: Tensor, **kwargs: Any) -> tuple[Tensor, Tensor]:
        if imgs.ndim not in (5, 6):
            raise InputError(
                f"SkeletonMixBlending takes keypoints (N, clips, M, T, V, C), but got {tuple(imgs.shape)}. "
                "Before heatmaps or voxels, use the SkeletonMix transform."
            )
        layout = resolve_layout("SkeletonMixBlending", self.layout, imgs.shape[-2])
        halves = mix.BodyHalves(*(part.to(imgs.device) for part in mix.split_body(layout)))
        raw = imgs.flatten(1, -4)
        dims = 2 if layout.channels in ("xy", "xyc") and raw.shape[-1] == 3 else raw.shape[-1]
        points, mask = mask_raw_clips(raw, dims)
        if dims == raw.shape[-1]:
            mask = mix.unmask_hips(mask, halves)
        mix_samples, partner_samples = torch.rand(2, len(raw), device=raw.device)
        partner = mix.select_partners(partner_samples)
        mixed, replaced = mix.apply_skeleton_mix(
            Clips(points, mask), Clips(points[partner], mask[partner]), halves, mix_samples < self.ratio
        )
        mixed_raw = torch.cat([mixed.zero_missing(), raw[partner, ..., dims:]], -1)
        labels = mix.mix_labels(label.float(), label[partner].float(), replaced, self.upper_weight)
        return torch.where(replaced.unsqueeze(-1), mixed_raw, raw).view_as(imgs), labels
