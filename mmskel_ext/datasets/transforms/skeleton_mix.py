"""SkeletonMix as a pipeline transform."""

from collections import deque
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from mmaction.registry import TRANSFORMS
from mmcv.transforms import BaseTransform
from torch import Tensor

from mmskel.errors import InputError
from mmskel.utils.validation import Probability, convert_option
from mmskel_ext.datasets.layout_option import get_optional_layout, resolve_layout
from mmskel_ext.datasets.transforms.keypoints import pack_keypoints, unpack_keypoints, validate_pipeline_order
from mmskel_ext.ops import mix
from mmskel_ext.ops.clips import Clips, count_valid_frames, resample_clips

_CACHED_KEYS = ("keypoint", "keypoint_score", "img_shape", "body_center")


class _Partner(NamedTuple):
    results: dict[str, Any]
    label: Tensor


def _resize_partner(clips: Clips, scores: Tensor, person_count: int, frame_count: int) -> tuple[Clips, Tensor]:
    """Pad a partner to ``person_count`` and resample it to ``frame_count``, with its confidences ``scores``."""
    points_and_scores = torch.cat([clips.points, scores.unsqueeze(-1)], -1)
    padding = (0, max(0, 1 - scores.shape[2]), 0, max(0, person_count - scores.shape[1]))
    padded = Clips(F.pad(points_and_scores, (0, 0, 0, 0, *padding)), F.pad(clips.mask, (0, 0, *padding)))
    person_indices = torch.arange(person_count).unsqueeze(0)
    cumulative_frames = count_valid_frames(padded.mask, person_indices)
    times = torch.linspace(0, max(0, int(cumulative_frames[0, -1]) - 1), frame_count).unsqueeze(0)
    points, mask = resample_clips(padded, person_indices, cumulative_frames, times)
    return Clips(points[..., :-1], mask), points[..., -1]


@TRANSFORMS.register_module()
class SkeletonMix(BaseTransform):
    """With probability ``ratio``, gives a clip the lower body of one of the last ``cache_size`` clips.

    Put it first in the training pipeline. Every clip's label becomes a float tensor (num_classes,).

    Required keys: keypoint, label. Modified keys: keypoint, keypoint_score, label.

    Args:
        num_classes: The length of a label.
        layout: A layout's name, file or contents. Without it, 25 joints are NTU's, 17 COCO's and 18 OpenPose's.
        ratio: The fraction of clips that are mixed.
        upper_weight: The upper body's weight in the label. The lower body has the rest.
        cache_size: The number of recent clips that are cached as partners. Each is a ``keypoint`` (M, T, V, C).
    """

    def __init__(
        self,
        num_classes: int,
        layout: Any = None,
        ratio: float = 1 / 16,
        upper_weight: float = 0.6,
        cache_size: int = 16,
    ) -> None:
        convert_option("ratio", ratio, Probability)
        convert_option("upper_weight", upper_weight, Probability)
        self.num_classes, self.ratio, self.upper_weight = num_classes, ratio, upper_weight
        self.layout = get_optional_layout(layout)
        if self.layout is not None:
            mix.split_body(self.layout)
        self.cache: deque[_Partner] = deque(maxlen=cache_size)

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        validate_pipeline_order("SkeletonMix", results, "point_sources", "voxel_grid")
        if results["keypoint"].ndim != 4:
            raise InputError("SkeletonMix must precede FormatGCNInput: put it first in the pipeline.")
        layout = resolve_layout("SkeletonMix", self.layout, results["keypoint"].shape[2])
        label = mix.make_soft_labels(torch.as_tensor(results["label"]), self.num_classes).reshape(1, -1)
        if not label.any():
            raise InputError(
                f"SkeletonMix has num_classes={self.num_classes}, but a clip's label is {results['label']}."
            )
        # Later transforms work in place, so the cache needs copies.
        entry = _Partner({key: np.array(results[key]) for key in _CACHED_KEYS if key in results}, label)
        if self.cache and np.random.random() < self.ratio and results["keypoint"].size:
            label = self._mix_with_partner(
                results, label, self.cache[np.random.randint(len(self.cache))], mix.split_body(layout)
            )
        self.cache.append(entry)
        results["label"] = label[0]
        return results

    def _mix_with_partner(
        self, results: dict[str, Any], label: Tensor, partner: _Partner, halves: mix.BodyHalves
    ) -> Tensor:
        (upper, scores), (lower, partner_scores) = unpack_keypoints(results), unpack_keypoints(partner.results)
        if "body_center" in results:
            upper, lower = (Clips(clips.points, mix.unmask_hips(clips.mask, halves)) for clips in (upper, lower))
        partner_scores = lower.mask.float() if partner_scores is None else partner_scores
        lower, partner_scores = _resize_partner(lower, partner_scores, *upper.mask.shape[1:3])
        mixed, replaced_mask = mix.apply_skeleton_mix(upper, lower, halves, torch.tensor([True]))
        pack_keypoints(results, mixed, None if scores is None else torch.where(replaced_mask, partner_scores, scores))
        return mix.mix_labels(label, partner.label, replaced_mask, self.upper_weight)
