"""Spatial normalization of clips: centering, alignment, scale and rotation."""

import torch
from torch import Tensor

from mmskel_ext.ops.clips import Clips, find_frames_by_rank

_EPSILON = 1e-12


def transform_points(points: Tensor, matrix: Tensor) -> Tensor:
    """Multiply each clip's ``points`` (N, ..., C), as column vectors, by its ``matrix`` (N, C, C)."""
    return (points.flatten(1, -2) @ matrix.transpose(1, 2)).view_as(points)


def center_clips(clips: Clips, joint: int, every_frame: bool, all_persons: bool = False) -> Clips:
    """Translate clips so that a reference joint is at the origin.

    Where that joint is missing, its last valid position is used, or else its first. If it is never valid, the mean
    of all joints is used.

    Args:
        clips: A batch whose missing joints are zero.
        joint: The index of the reference joint.
        every_frame: Center each frame separately, and not only by the first frame.
        all_persons: Average the reference joint over all persons, and not only use the first person's.
    """
    persons = slice(None if all_persons else 1)
    track, valid_mask = clips.points[:, persons, :, joint], clips.mask[:, persons, :, joint]
    frame_counts = valid_mask.cumsum(2)
    if every_frame:
        frames = find_frames_by_rank(frame_counts.flatten(0, 1), (frame_counts.flatten(0, 1) - 1).clamp(min=0))
        joint_position = track.gather(2, frames.view(*valid_mask.shape, 1).expand_as(track)).sum(1)
    else:
        joint_position = (track * (frame_counts == 1).unsqueeze(3)).sum((1, 2)).unsqueeze(1)
    count = valid_mask.any(2).sum(1).view(-1, 1, 1)
    mean = clips.points.sum((1, 2)).sum(1, keepdim=True) / clips.mask.sum((1, 2, 3)).clamp(min=1).view(-1, 1, 1)
    origin = torch.where(count > 0, joint_position / count, mean)
    return Clips(clips.points - origin[:, None, :, None], clips.mask)


def limit_travel(clips: Clips, max_travel: float) -> Clips:
    """Shrink the translation that all joints of a clip share, so that it does not hide the motion within a body.

    A path with a root mean square radius r is scaled about its start by 1 / sqrt(1 + (r / max_travel) ** 2). A short
    path hardly changes, and the radius of a long one approaches ``max_travel``.
    """
    points, weights = clips.points, clips.mask.unsqueeze(4).to(clips.points.dtype)
    displacement = points - compute_masked_mean(points * weights, weights, 2)
    path = compute_masked_mean(displacement * weights, weights, 1, 3)
    factor = (1 + path.square().sum(4, keepdim=True).mean(2, keepdim=True) / max_travel**2).rsqrt()
    return Clips(points - (1 - factor) * (path - path[:, :, :1]), clips.mask)


def compute_masked_mean(values: Tensor, weights: Tensor, *axes: int) -> Tensor:
    """Average ``values`` over ``axes``, keeping them. ``weights`` is 1, or 0 where ``values`` is zero and missing."""
    return values.sum(axes, keepdim=True) / weights.sum(axes, keepdim=True).clamp(min=1)


def compute_bone_vectors(clips: Clips, bones: Tensor) -> Clips:
    """Return the vectors (..., B, C) of ``bones`` (B, 2) in ``clips``, zero and masked where an end is missing."""
    starts, ends = bones.unbind(1)
    valid_mask = clips.mask.index_select(-1, starts) & clips.mask.index_select(-1, ends)
    return Clips(
        (clips.points.index_select(-2, ends) - clips.points.index_select(-2, starts)) * valid_mask[..., None],
        valid_mask,
    )


def _normalize_vectors(vectors: Tensor) -> tuple[Tensor, Tensor]:
    """Return the directions (..., C) and lengths (..., 1) of ``vectors``."""
    lengths = torch.linalg.vector_norm(vectors, dim=-1, keepdim=True)
    return vectors / lengths.clamp(min=_EPSILON), lengths


def align_clips(clips: Clips, lines: Tensor, up: int) -> Clips:
    """Rotate 3D clips into a canonical orientation.

    Each reference line is the first person's, in the first frame where it is valid. A clip without one is not rotated.

    Args:
        clips: A batch with C = 3.
        lines: Joint pairs (2, 2): the first is aligned with x, and the second with the up axis. With one pair (1, 2),
            the rotation is about the up axis only.
        up: The index of the up axis, 1 or 2.
    """
    eye = torch.eye(3, device=clips.points.device)
    vectors, valid_mask = compute_bone_vectors(Clips(clips.points[:, 0], clips.mask[:, 0]), lines)
    directions, _ = _normalize_vectors((vectors * (valid_mask.cumsum(1) == 1)[..., None]).sum(1))
    across = directions[:, 0]
    vertical = directions[:, 1] if lines.shape[0] == 2 else eye[up].expand_as(across)
    across, width = _normalize_vectors(across - (across * vertical).sum(1, keepdim=True) * vertical)
    is_alignable = width * torch.linalg.vector_norm(vertical, dim=1, keepdim=True) > 1e-3
    depth = torch.linalg.cross(across, vertical)
    matrix = torch.stack([across, vertical, depth] if up == 1 else [across, -depth, vertical], 1)
    return Clips(transform_points(clips.points, torch.where(is_alignable[..., None], matrix, eye)), clips.mask)


def compute_bone_lengths(clips: Clips, bones: Tensor) -> tuple[Tensor, Tensor]:
    """Return the lengths (N, M, T, B) of ``bones`` (B, 2) in ``clips``, zero where invalid, and their mask."""
    # With the joint axis first, both the gather and the sum over coordinates run on long contiguous rows.
    ends = bones.T.flatten()
    points = clips.points.permute(3, 4, 0, 1, 2).contiguous().index_select(0, ends).chunk(2)
    valid_mask = torch.logical_and(*clips.mask.permute(3, 0, 1, 2).contiguous().index_select(0, ends).chunk(2))
    vectors = points[1] - points[0]
    return ((vectors * vectors).sum(1).sqrt() * valid_mask).movedim(0, 3), valid_mask.movedim(0, 3)


def compute_body_size(clips: Clips, bones: Tensor) -> Tensor:
    """Return the mean length (N,) of ``bones`` (B, 2) in each of ``clips``, or 1 if no bone has a length."""
    lengths, valid_mask = compute_bone_lengths(clips, bones)
    size = lengths.sum(3).sum((1, 2)) / valid_mask.sum((1, 2, 3)).clamp(min=1)
    return torch.where(size > _EPSILON, size, 1.0)


def estimate_units_per_meter(size: Tensor) -> Tensor:
    """Return the power of ten (1 for meters, 1000 for mm) that brings the mean bone ``size`` nearest to 0.2."""
    return 10.0 ** (size / 0.2).log10().round()


def compute_bounds(values: Tensor, valid_mask: Tensor) -> tuple[Tensor, Tensor]:
    """Return the minimum and the extent, (N, C) each. A flat axis has an infinite extent, so that dividing gives 0.

    Args:
        values: Coordinates (N, C, P).
        valid_mask: The points (N, P) to include.
    """
    low = torch.where(valid_mask.unsqueeze(1), values, 1e30).amin(2)
    extent = torch.where(valid_mask.unsqueeze(1), values, -1e30).amax(2) - low
    # Rounding noise on a flat axis must not be scaled up to the full range.
    return low, torch.where(extent <= 1e-6 * extent.amax(1, keepdim=True).clamp(min=0), torch.inf, extent)


def compute_bounding_box(clips: Clips) -> tuple[Tensor, Tensor]:
    """Return the minimum and the extent, (N, C) each, of the valid joints of ``clips``."""
    return compute_bounds(clips.points.flatten(1, 3).transpose(1, 2).contiguous(), clips.mask.flatten(1))


def scale_to_unit_box(clips: Clips) -> Tensor:
    """Return the points of ``clips`` with each axis min-max scaled to [0, 1] over the valid joints."""
    low, extent = (x[:, None, None, None] for x in compute_bounding_box(clips))
    return (clips.points - low) / extent


def build_rotation_matrix(radians: Tensor, dims: int, first_axis: str = "x") -> Tensor:
    """Return matrices (N, dims, dims) that rotate about each fixed axis in turn.

    Args:
        radians: The three angles (N, 3). In 2D only the angle about z is used.
        dims: The number of coordinates, 2 or 3.
        first_axis: The axis of the first rotation. The other two follow in alphabetical order.
    """
    cos, sin, one, zero = radians.cos(), radians.sin(), torch.ones_like(radians[:, 0]), torch.zeros_like(radians[:, 0])
    (cx, cy, cz), (sx, sy, sz), (minus_sx, minus_sy, minus_sz) = cos.unbind(1), sin.unbind(1), (-sin).unbind(1)
    entries = [one, zero, zero, zero, cx, minus_sx, zero, sx, cx]
    entries += [cy, zero, sy, zero, one, zero, minus_sy, zero, cy]
    entries += [cz, minus_sz, zero, sz, cz, zero, zero, zero, one]
    matrices = dict(zip("xyz", torch.stack(entries, 1).view(-1, 3, 3, 3).unbind(1), strict=True))
    if dims == 2:
        return matrices["z"][:, :2, :2]
    first, (second, third) = matrices.pop(first_axis), matrices.values()
    return third @ second @ first
