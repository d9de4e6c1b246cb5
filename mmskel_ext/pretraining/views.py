"""The distortions that make two views of one motion look like two performers. Lengths are in mean bone lengths."""

import torch
from torch import Tensor

from mmskel_ext.ops.clips import Clips, derive_stream

_MAX_BONE_STRETCH = 0.25
_JOINT_OFFSET, _MAX_JITTER = 0.08, 0.06  # standard deviations, for a whole clip and for a single frame


def distort_bodies(clips: Clips, parents: Tensor, ancestor_matrix: Tensor) -> Clips:
    """Scale each bone, offset each joint and add jitter, with random numbers from PyTorch's generator.

    Args:
        clips: Normalized joint positions.
        parents: The parent index (V,) of each joint.
        ancestor_matrix: ``build_ancestor_mask`` as floats. A joint moves with all the bones that lead to it.
    """
    points, first_frame = clips.points, clips.points[:, :, :1]
    stretch = _MAX_BONE_STRETCH * (2 * torch.rand_like(first_frame[..., :1]) - 1)
    points = points + ancestor_matrix @ (stretch * derive_stream(clips, "bone", parents).zero_missing())
    jitter = _MAX_JITTER * torch.rand_like(first_frame[..., :1, :1]) * torch.randn_like(points)
    return Clips(points + _JOINT_OFFSET * torch.randn_like(first_frame) + jitter, clips.mask)
