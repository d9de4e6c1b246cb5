"""SC4D's input (Shi et al., 2020, sections 3.2 to 3.4): bone points, voxels and dilation.

Deviations: Eq. 1 scales by S - 1, so that there are S cells; Eq. 2 works on continuous coordinates and weighs
features by j / (J + 1); Eq. 3 divides the feature at distance s by s + 1.

The same code is exported to ONNX, so it reads sizes through ``shape``, which stays symbolic, and not ``len``.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import wrap_torch_function

from mmskel import limits
from mmskel.data.metadata.preprocessing import VOXEL_FEATURES
from mmskel.errors import InputError
from mmskel_ext.ops.clips import Clips
from mmskel_ext.ops.geometry import compute_bounding_box, compute_bounds
from mmskel_ext.ops.sparse.keys import MAX_CELL

_AXIS_SPAN = 4096  # a key's capacity in cells along z, y and x, centered on zero


class PointSources(NamedTuple):
    """Each point lies at the fraction ``share`` of the way from joint ``start`` to joint ``end``; (V,) each."""

    start: Tensor
    end: Tensor
    share: Tensor


class Voxels(NamedTuple):
    """P voxels: their ``clip`` (P,), ``cells`` (P, 4) as t, z, y, x, and ``feature`` indices and ``weight`` (P, 3)."""

    clip: Tensor
    cells: Tensor
    feature: Tensor
    weight: Tensor


def count_features(features: str, persons: int, joints: int) -> int:
    """Return the length of a voxel's feature vector, which is SC4D's ``in_channels``.

    Args:
        features: One of ``VOXEL_FEATURES``.
        persons: The maximum person count.
        joints: The joint count.
    """
    if features not in VOXEL_FEATURES:
        raise InputError(f"features must be one of {', '.join(VOXEL_FEATURES)}, but is {features!r}.")
    return (1, persons + joints, persons * joints)[VOXEL_FEATURES.index(features)]


def count_points_per_bone(lengths: Tensor, max_points: int) -> list[int]:
    """Return a point count proportional to each of ``lengths`` (B,): 1 for the shortest, at most ``max_points``."""
    shortest = lengths[lengths > 0].min() if (lengths > 0).any() else 1.0
    return (lengths / shortest).round().clamp(1, max_points).long().tolist()


def build_point_sources(
    joints: int, bones: Sequence[tuple[int, int]] = (), points: int | Sequence[int] = 0
) -> PointSources:
    """List the joints, followed by evenly spaced points on each bone.

    Args:
        joints: The joint count.
        bones: Joint index pairs.
        points: One point count for all bones, or one for each.
    """
    counts = list(points) if isinstance(points, Sequence) else [points] * len(bones)
    if len(counts) != len(bones):
        raise InputError(f"The layout has {len(bones)} bones, but point counts are given for {len(counts)}.")
    rows = [(joint, joint, 0.0) for joint in range(joints)]
    for (start, end), count in zip(bones, counts, strict=True):
        limits.validate_integer_range("The number of points on a bone", count, 0, limits.MAX_BONE_POINTS)
        rows += [(start, end, step / (count + 1)) for step in range(1, count + 1)]
    return PointSources(*(torch.tensor(column) for column in zip(*rows, strict=True)))


def interpolate_bones(clips: Clips, sources: PointSources) -> Clips:
    """Return ``clips`` with one point for each of ``sources``. A point is missing if either end is."""
    # A product with a selection matrix is much faster than indexing a short axis.
    joints = torch.arange(clips.mask.shape[3], device=sources.start.device).unsqueeze(1)
    ends = [(joints == end).to(clips.points.dtype) for end in sources[:2]]
    by_axis, valid_mask = clips.zero_missing().movedim(-1, 0).contiguous(), clips.mask.to(clips.points.dtype)
    points = torch.lerp(by_axis @ ends[0], by_axis @ ends[1], sources.share)
    return Clips(points.movedim(0, -1), valid_mask @ (ends[0] + ends[1]) == 2)


@wrap_torch_function(lambda position: (position,))
def round_to_cell(position: Tensor) -> Tensor:
    """Round ``position`` to a cell index: the only step where a rounding error can change a voxel.

    A ``TorchFunctionMode`` intercepts it as one call. A cell far outside the grid is clamped to just outside the
    engines' range, so that they reject it.
    """
    return (position + 0.5).floor_().clamp_(-MAX_CELL - 1, MAX_CELL + 1).int()


def _compute_cell_keys(clip: Tensor, cells: Sequence[Tensor]) -> Tensor:
    """Pack a clip index and four cell indices, which broadcast, into one ordered key with one spare bit."""
    time, *space = cells
    key = clip * limits.MAX_GRID_SIZE + time
    for axis in space:
        key = key * _AXIS_SPAN + (axis + _AXIS_SPAN // 2)
    return key


def _select_first_per_cell(
    clip: Tensor, cells: Sequence[Tensor], valid_mask: Tensor, is_secondary: Tensor, clip_axis: int
) -> Tensor:
    """Return the flat index of the first valid point in each occupied cell, sorted by clip.

    Args:
        clip: The clip indices. They and the next three arguments broadcast to one matrix of points.
        cells: The cell indices along t, z, y and x.
        valid_mask: The points to consider.
        is_secondary: The points that are selected only if their cell has no other.
        clip_axis: The axis of the matrix along which ``clip`` ascends.
    """
    if torch.compiler.is_exporting():  # a lookup table replaces the sort
        from mmskel_ext.ops.sparse.onnx.level import mark_first_per_cell

        *fields, ranks = torch.broadcast_tensors(clip.int(), *cells[1:], cells[0], is_secondary + 2 * ~valid_mask)
        is_first = mark_first_per_cell(torch.stack(fields).flatten(1), ranks.flatten().int()).view_as(ranks)
        indices = torch.arange(ranks.numel()).view_as(ranks).movedim(clip_axis, 0).flatten()
        return indices.index_select(0, (is_first & valid_mask).movedim(clip_axis, 0).flatten().nonzero().squeeze(1))
    keys = torch.where(valid_mask, _compute_cell_keys(clip, cells), -1)
    order = (2 * keys + is_secondary).flatten().sort(stable=True).indices
    keys = F.pad(keys.flatten().index_select(0, order), (1, 0), value=-1)
    return order.index_select(0, (keys[1:] != keys[:-1]).nonzero().squeeze(1))


def voxelize_clips(
    clips: Clips,
    sources: PointSources,
    grid: Sequence[int],
    features: str,
    max_persons: int,
    jitter: Tensor | None = None,
) -> Voxels:
    """Convert clips to voxels (Eq. 1 and section 3.3).

    Of the points in one cell the first is kept: joints before bone points, then by frame.

    Args:
        clips: All points of ``sources``, or only the joints, in which case the bone points are added here.
        sources: The joints and bone points.
        grid: The cell counts along t, z, y and x.
        features: One of ``VOXEL_FEATURES``.
        max_persons: The person count of the feature encoding.
        jitter: Matrices (N, C, C) that rotate and scale about the grid's center, after the min-max scaling.
    """
    present, point_count = clips.mask.any(3), len(sources.share)
    _, persons, frames = present.shape
    # From here on, one row for each person in each frame, so that padding costs nothing.
    clip, frame, person = present.transpose(1, 2).nonzero().unbind(1)
    poses = (clip * persons + person) * frames + frame
    rows = Clips(*(x.flatten(0, 2).index_select(0, poses)[None, None] for x in clips))
    if rows.mask.shape[3] < point_count:
        rows = interpolate_bones(rows, sources)
    points, valid_mask = rows.points[0, 0].movedim(-1, 0).contiguous(), rows.mask[0, 0]

    low, extent = (x.index_select(0, clip).T.unsqueeze(2) for x in compute_bounding_box(clips))
    space = torch.where(valid_mask, (points - low) / extent, 0.0)
    if jitter is not None:
        space = _transform_about_center(space, jitter.index_select(0, clip))
    times = torch.arange(frames, device=frame.device).float()
    start, length = (x.index_select(0, clip) for x in compute_bounds(times[None, None], present.any(1)))
    time = (frame.unsqueeze(1) - start) / length
    flat_axes = [torch.zeros_like(time)] * (3 - len(space))
    axes = [time, *flat_axes, *space.unbind()[::-1]]
    cells = [round_to_cell(axis * (size - 1)) for axis, size in zip(axes, grid, strict=True)]

    kept = _select_first_per_cell(clip.unsqueeze(1), cells, valid_mask, sources.share > 0, clip_axis=0)
    point = kept % point_count
    row = kept // point_count
    table_index = person.index_select(0, row) * point_count + point
    return Voxels(
        clip.index_select(0, row),
        torch.stack([axis.flatten().index_select(0, row if axis.shape[1] == 1 else kept) for axis in cells], 1),
        *(table.index_select(0, table_index) for table in _build_feature_table(sources, features, max_persons)),
    )


def _transform_about_center(points: Tensor, matrices: Tensor) -> Tensor:
    """Multiply each row of ``points`` (C, rows, V) in the unit box by its own matrix (rows, C, C)."""
    transformed = torch.full_like(points, 0.5)
    for column, axis in zip(matrices.permute(2, 1, 0).unsqueeze(3), points - 0.5, strict=True):
        transformed.addcmul_(column, axis)
    return transformed


def _build_feature_table(sources: PointSources, features: str, persons: int) -> tuple[Tensor, Tensor]:
    """Return the indices and weights (persons * points, 3) of the one-hot terms of each point's feature."""
    start, end, share = (x.repeat(persons) for x in sources)
    person = torch.arange(len(start), device=start.device) // len(sources.start)
    zero_index, one = torch.zeros_like(start), torch.ones_like(share)
    if features == "occupancy":
        index, weight = [zero_index] * 3, [one, 0 * one, 0 * one]
    elif features == "person_and_joint":
        index, weight = [persons + start, persons + end, person], [1 - share, share, one]
    else:
        first_joint = person * (sources.share == 0).sum()
        index, weight = [first_joint + start, first_joint + end, zero_index], [1 - share, share, 0 * one]
    return torch.stack(index, 1).int(), torch.stack(weight, 1)


def dilate_voxels(voxels: Voxels, dilation: int) -> Voxels:
    """Add to ``voxels`` the cells up to ``dilation`` away along z, y and x. In a collision the nearest source wins."""
    device = voxels.cells.device
    spatial = torch.eye(4, device=device)[1:].to(voxels.cells.dtype)
    steps = torch.cat([0 * spatial[:1], *(sign * s * spatial for s in range(1, dilation + 1) for sign in (-1, 1))])
    cells = steps.unsqueeze(1) + voxels.cells
    sources, distances = torch.arange(cells.shape[1], device=device), steps.abs().sum(1, keepdim=True)
    kept = _select_first_per_cell(voxels.clip, cells.unbind(2), distances >= 0, distances > 0, clip_axis=1)
    source, distance = (x.expand(cells.shape[:2]).flatten().index_select(0, kept) for x in (sources, distances))
    clip, _, index, weight = (x.index_select(0, source) for x in voxels)
    return Voxels(clip, cells.flatten(0, 1).index_select(0, kept), index, weight / (distance.unsqueeze(1) + 1))


def pack_voxel_rows(voxels: Voxels, clip_count: int) -> Tensor:
    """Pack voxels into SC4D's input (N, P, 10): cell, feature indices and weights, padded with zero rows.

    Args:
        voxels: Voxels sorted by clip.
        clip_count: N.
    """
    counts = voxels.clip.new_zeros(clip_count).scatter_add_(0, voxels.clip, torch.ones_like(voxels.clip)).unsqueeze(1)
    slots = torch.arange(counts.max().clamp(min=1).item(), device=counts.device)
    values = torch.cat([voxels.cells.float(), voxels.feature.float(), voxels.weight], 1)
    row_indices = torch.where(slots < counts, counts.cumsum(0) - counts + slots + 1, 0)
    return F.embedding(row_indices, F.pad(values, (0, 0, 1, 0)))


def unpack_voxel_rows(rows: Tensor) -> Voxels:
    """Convert ``rows`` (N, P, 10) to voxels: the inverse of ``pack_voxel_rows``."""
    clip, slot = rows[..., 7:].ne(0).any(2).nonzero(as_tuple=True)
    cells, index, weight = rows[clip, slot].split([4, 3, 3], 1)
    return Voxels(clip, cells.int(), index.int(), weight)
