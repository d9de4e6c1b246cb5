"""SkeletonMix (Xu et al., AAAI 2022, section 3.6): the upper body of one clip with the lower body of another.

Deviations: the lower body is translated to meet the upper body, and a person is mixed only in the frames where the
hips are valid in both clips. Plain mixup (Zhang et al., ICLR 2018), which the paper's Table 5 compares, is here too.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mmskel.errors import InputError
from mmskel.layouts import Layout
from mmskel_ext.ops.clips import Clips

_BETA_QUANTILE_COUNT = 1024


class BodyHalves(NamedTuple):
    """Joint masks (V,) of the ``lower`` body, and of its ``hips``: the joints that share a bone with the upper body."""

    lower: Tensor
    hips: Tensor


def split_body(layout: Layout) -> BodyHalves:
    """Split ``layout`` at the waist. Raise ``InputError`` if it has no lower body."""
    lower_joints = set(layout.lower_body)
    hips = {a if a in lower_joints else b for a, b in layout.bones if (a in lower_joints) != (b in lower_joints)}
    if not hips:
        raise InputError(
            f"SkeletonMix needs a lower body that a bone joins to the upper body, and the layout '{layout.name}' "
            "has none. List its joints under 'lower_body' in the layout, or leave SkeletonMix out."
        )
    return BodyHalves(
        *(torch.tensor([joint in part for joint in range(len(layout.joints))]) for part in (lower_joints, hips))
    )


def apply_skeleton_mix(upper: Clips, lower: Clips, halves: BodyHalves, selected: Tensor) -> tuple[Clips, Tensor]:
    """Replace the lower body of the selected clips.

    Args:
        upper: The clips that supply the upper body.
        lower: The clips, of the same shape, that supply the lower body.
        halves: The joint masks from ``split_body``.
        selected: A mask (N,) of the clips to mix.

    Returns:
        The mixed clips, and a mask (N, M, T, V) of the joints that were replaced.
    """
    hips = upper.mask & lower.mask & halves.hips
    count = hips.sum(3, keepdim=True)
    offset = torch.where(hips.unsqueeze(-1), upper.points - lower.points, 0.0).sum(3, keepdim=True)
    aligned_lower = lower.points + offset / count.clamp(min=1).unsqueeze(-1)
    replaced_mask = (count > 0) & halves.lower & selected[:, None, None, None]
    points = torch.where(replaced_mask.unsqueeze(-1), aligned_lower, upper.points)
    return Clips(points, torch.where(replaced_mask, lower.mask, upper.mask)), replaced_mask


def mix_labels(upper: Tensor, lower: Tensor, replaced_mask: Tensor, upper_weight: float) -> Tensor:
    """Blend the soft labels of the clips in which any joint was replaced.

    Args:
        upper: The labels (N, classes) of the upper bodies.
        lower: The labels (N, classes) of the lower bodies.
        replaced_mask: The mask (N, M, T, V) from ``apply_skeleton_mix``.
        upper_weight: The weight of ``upper``.
    """
    return torch.where(
        replaced_mask.flatten(1).any(1, keepdim=True), upper_weight * upper + (1 - upper_weight) * lower, upper
    )


def blend_clips(clips: Clips, partners: Clips, partner_weights: Tensor) -> Clips:
    """Apply plain mixup to the joints that are valid in both clips, so that an absent person stays absent.

    Args:
        clips: A batch of N clips.
        partners: A batch of the same shape.
        partner_weights: The weight (N,) of each partner.
    """
    weights = partner_weights.view(-1, 1, 1, 1) * (clips.mask & partners.mask)
    return Clips(clips.points.lerp(partners.points, weights.unsqueeze(4)), clips.mask)


def compute_beta_quantiles(alpha: float) -> Tensor:
    """Return evenly spaced quantiles of Beta(``alpha``, ``alpha``), which a uniform sample indexes on any device."""
    from scipy.special import betaincinv

    levels = (np.arange(_BETA_QUANTILE_COUNT) + 0.5) / _BETA_QUANTILE_COUNT
    return torch.tensor(betaincinv(alpha, alpha, levels), dtype=torch.float32)


def select_partners(uniform: Tensor) -> Tensor:
    """Return, for each clip of a batch, the index (N,) of another clip, chosen by its ``uniform`` sample (N,)."""
    count = len(uniform)
    return (torch.arange(count, device=uniform.device) + 1 + (uniform * (count - 1)).long()) % count


def make_soft_labels(labels: Tensor, num_classes: int) -> Tensor:
    """Convert class indices ``labels`` (N,) to one-hot rows (N, ``num_classes``). Soft labels are unchanged."""
    if labels.is_floating_point():
        return labels
    return (labels.reshape(-1, 1) == torch.arange(num_classes, device=labels.device)).float()


def unmask_hips(mask: Tensor, halves: BodyHalves) -> Tensor:
    """Mark the hips of each present person as valid in ``mask``: stock centering or bone transforms zero them."""
    return mask | (halves.hips & mask.any(-1, keepdim=True))
