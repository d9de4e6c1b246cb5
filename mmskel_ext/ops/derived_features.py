"""Derived per-joint features (the ``cues`` option), which a network would need much data to learn from positions.

They enlarge only a network's first layer. Lengths are in mean bone lengths, and the gains scale each feature to about
the magnitude of the positions.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

from mmskel_ext.ops.clips import Clips, derive_stream
from mmskel_ext.ops.geometry import compute_masked_mean

_DIRECTION_GAIN, _DISPLACEMENT_GAIN = 3.0, 2.0
# Squared lengths below which a vector is attenuated, because normalizing it would only amplify noise.
_BONE_EPSILON, _DISPLACEMENT_EPSILON, _AXIS_EPSILON = 1e-3, 0.1, 1e-2


def get_feature_names(dims: int, body_axes: bool) -> list[str]:
    """Return the feature channel names for ``dims`` coordinates, with or without those along the ``body_axes``."""
    axes = "xyz"[:dims]
    coordinate_frames = [axes, ("along", "across", "through")] if body_axes else [axes]
    person_names = [
        f"{feature} {axis}" for frame in coordinate_frames for feature in ("bone", "travel", "pose") for axis in frame
    ]
    return [*person_names, *(f"others {axis}" for axis in axes), "others' distance"]


def compute_derived_features(
    clips: Clips,
    parents: Tensor,
    body_axes: Tensor | None,
    body_relative: bool = False,
    core_mask: Tensor | None = None,
) -> Tensor:
    """Compute the derived features of each joint.

    They are the bone direction, the displacement from the joint's mean position, and the pose relative to its centroid;
    the same three in the viewpoint-invariant body frame; and the offset and distance to the other persons.

    Args:
        clips: Normalized joint positions.
        parents: The parent index (V,) of each joint.
        body_axes: The weights (2, V) from ``estimate_body_axes``, or None to omit the body-frame features.
        body_relative: Measure displacement relative to the centroid, so that a cut in a recording does not affect it.
        core_mask: (V, 1), 1 for the joints that define the centroid and 0 for the others. By default, all define it.

    Returns:
        (N, M, T, V, channels), zero for missing joints.
    """
    points, valid_mask = clips.zero_missing(), clips.mask.unsqueeze(-1).to(clips.points.dtype)
    direction = _DIRECTION_GAIN * _normalize_vectors(
        derive_stream(clips, "bone", parents).zero_missing(), _BONE_EPSILON
    )
    core = (points, valid_mask) if core_mask is None else (points * core_mask, valid_mask * core_mask)
    pose = (points - compute_masked_mean(*core, 3)) * valid_mask
    positions = pose if body_relative else points
    displacement = (positions - compute_masked_mean(positions, valid_mask, 2)) * valid_mask
    variance = compute_masked_mean(displacement.square().sum(4, keepdim=True), valid_mask, 2, 3)
    features = [direction, displacement * (_DISPLACEMENT_GAIN / (variance + _DISPLACEMENT_EPSILON).sqrt()), pose]
    if body_axes is not None:
        frame = _compute_body_frame(pose, body_axes)
        features += [(feature.flatten(2, 3) @ frame).view_as(feature) for feature in features]
    other_count = valid_mask.sum(1, keepdim=True) - valid_mask
    to_others = (points.sum(1, keepdim=True) - (other_count + 1) * points) * (valid_mask / other_count.clamp(min=1))
    return torch.cat([*features, to_others, to_others.square().sum(4, keepdim=True).sqrt()], 4)


def _normalize_vectors(vectors: Tensor, epsilon: float) -> Tensor:
    return vectors / (vectors.square().sum(-1, keepdim=True) + epsilon).sqrt()


def _compute_body_frame(pose: Tensor, body_axes: Tensor) -> Tensor:
    """Return rotations (N, M, 3, 3) whose columns point along, across and through each person's mean pose."""
    along, across = _normalize_vectors(body_axes @ pose.mean(2), _AXIS_EPSILON).unbind(2)
    across = _normalize_vectors(across - (across * along).sum(2, keepdim=True) * along, _AXIS_EPSILON)
    return torch.stack([along, across, torch.linalg.cross(along, across)], 3)


def estimate_body_axes(poses: Iterable[Clips]) -> Tensor:
    """Estimate the two principal axes of a body, hand or animal as weighted sums of its joints.

    Classical multidimensional scaling of the mean joint distances gives them, so the layout need not define left or up.

    Args:
        poses: Batches of points (P, V, 3) with masks (P, V).

    Returns:
        Joint weights (2, V) for the longitudinal and the lateral axis.
    """
    total = count = torch.zeros((), dtype=torch.float64)
    for points, mask in poses:
        pair_mask = mask.unsqueeze(1) & mask.unsqueeze(2)
        total = total + (torch.cdist(points.double(), points.double()) * pair_mask).sum(0)
        count = count + pair_mask.sum(0)
    mean_distance = total.sum() / count.sum().clamp(min=1)
    squares = torch.where(count > 0, total / count, mean_distance).square()
    squares = squares - squares.mean(0)
    axes = torch.linalg.eigh(squares - squares.mean(1, keepdim=True)).eigenvectors[:, :2].T
    return axes * axes.gather(1, axes.abs().argmax(1, keepdim=True)).sign()
