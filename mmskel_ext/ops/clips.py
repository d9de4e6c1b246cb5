"""Batched clips with validity masks: person selection, temporal resampling and stream derivation.

A batch is padded with zeros, which count as missing joints, so no function needs the clip lengths. No shape depends
on the values, so the same code runs on a GPU without synchronizing and exports to ONNX.
"""

import functools
from typing import NamedTuple

import torch
from torch import Tensor

from mmskel.cleaning.bystanders import classify_roles, compute_motion_magnitude
from mmskel.cleaning.pipeline import compute_body_radius
from mmskel.data.valid_mask import compute_valid_mask
from mmskel.utils.array_namespace import move_channels_first, run_if_any


class Clips(NamedTuple):
    """``points`` (N, M, T, V, C) and their validity ``mask`` (N, M, T, V), which is false for a missing joint."""

    points: Tensor
    mask: Tensor

    def zero_missing(self) -> Tensor:
        """Return the points (N, M, T, V, C) with the missing joints set to zero."""
        return torch.where(self.mask.unsqueeze(-1), self.points, 0.0)

    def get_person_mask(self) -> Tensor:
        """Return a mask (N, M) of the persons with at least one valid joint."""
        return self.mask.flatten(2).any(2)


def mask_raw_clips(raw: Tensor, dims: int) -> Clips:
    """Compute the validity mask of a raw batch.

    Args:
        raw: (N, M, T, V, C), with the coordinates first and an optional confidence channel last.
        dims: The number of coordinates, 2 or 3.
    """
    points = raw[..., :dims]
    return Clips(points, compute_valid_mask(points, raw[..., dims] if raw.shape[-1] > dims else None))


def mask_cleaned_clips(points: Tensor) -> Clips:
    """Compute the validity mask of cleaned ``points`` (N, M, T, V, C), in which only all-zero joints are missing."""
    return Clips(points, functools.reduce(torch.add, points.abs().unbind(-1)) > 0)


def select_persons(clips: Clips, max_persons: int, is_sorted: bool = False) -> Tensor:
    """Select the persons that the network receives.

    If a clip has too many, moving persons take priority over passive ones, and then those with more valid joints.

    Args:
        clips: A batch whose missing joints are zero.
        max_persons: The maximum number to select.
        is_sorted: Whether cleaning has sorted the persons by activity, so that the first ones are selected.

    Returns:
        Indices (N, min(M, max_persons)) in their input order, with absent persons last.
    """
    person_count = clips.mask.shape[1]
    order = torch.arange(person_count, device=clips.mask.device)
    if person_count == 1:
        return order.expand(clips.mask.shape[0], 1)
    present_first = torch.where(clips.get_person_mask(), order, order + person_count).argsort(1)[:, :max_persons]
    torch._check(present_first.shape[1] > 0)  # the tracer of torch 2.11 does not derive this
    if is_sorted or (not torch.compiler.is_exporting() and person_count <= max_persons):
        return present_first
    return run_if_any(order >= max_persons, lambda: _select_by_priority(clips, order, max_persons), present_first)


def _select_by_priority(clips: Clips, order: Tensor, max_persons: int) -> Tensor:
    person_count = clips.mask.shape[1]
    points, valid_counts = move_channels_first(clips.points), clips.mask.flatten(2).sum(2)
    _, passive = classify_roles(
        compute_motion_magnitude(points, clips.mask, compute_body_radius(points, clips.mask)), clips.mask
    )
    priority = torch.where(
        passive | (valid_counts == 0), valid_counts, valid_counts + valid_counts.amax(1, keepdim=True)
    )
    selected = (order - priority * person_count).argsort(1)[:, :max_persons]
    return selected.gather(
        1, torch.where(valid_counts.gather(1, selected) > 0, selected, selected + person_count).argsort(1)
    )


def gather_frames(clips: Clips, persons: Tensor, frames: Tensor) -> Clips:
    """Gather persons and frames. Each clip yields R / N consecutive rows, one for each crop.

    Args:
        clips: A batch of N clips.
        persons: Person indices (R, K).
        frames: Frame indices (R, L).

    Returns:
        Clips with points (R, K, L, V, C).
    """
    n, m, t = clips.mask.shape[:3]
    tracks = torch.arange(n, device=persons.device).unsqueeze(1) * m + persons.reshape(n, -1)
    rows = tracks.view(*persons.shape, 1) * t + frames.unsqueeze(1)
    flat_rows = rows.flatten()
    return Clips(*(x.flatten(0, 2).index_select(0, flat_rows).view(*rows.shape, *x.shape[3:]) for x in clips))


def count_valid_frames(mask: Tensor, persons: Tensor) -> Tensor:
    """Return the cumulative count (N, T) of the frames that contain a selected person.

    Args:
        mask: The validity mask (N, M, T, V).
        persons: The selected person indices (N, K).
    """
    has_person = mask.any(3)
    if torch.compiler.is_exporting() or persons.shape[1] < has_person.shape[1]:
        has_person = has_person.gather(1, persons.unsqueeze(2).expand(-1, -1, has_person.shape[2]))
    return has_person.any(1).cumsum(1)


def find_frames_by_rank(frame_counts: Tensor, ranks: Tensor) -> Tensor:
    """Convert ranks among the non-empty frames into frame indices (N, L).

    Args:
        frame_counts: The cumulative counts (N, T) from ``count_valid_frames``.
        ranks: Zero-based ranks (N, L).
    """
    if torch.compiler.is_exporting():  # ONNX has no binary search, so count the frames up to each rank
        counts = frame_counts.new_zeros(frame_counts.shape[0], frame_counts.shape[1] + 1)
        frame_indices = counts.scatter_add(1, frame_counts, torch.ones_like(frame_counts)).cumsum(1).gather(1, ranks)
    else:
        frame_indices = torch.searchsorted(frame_counts.contiguous(), ranks.contiguous(), right=True)
    return frame_indices.clamp(max=frame_counts.shape[1] - 1)


def resample_clips(clips: Clips, persons: Tensor, frame_counts: Tensor, times: Tensor) -> Clips:
    """Interpolate clips linearly in time. A joint that is missing in one neighboring frame takes the other's value.

    Args:
        clips: A batch whose missing joints are zero.
        persons: The selected person indices (R, K).
        frame_counts: The cumulative counts (R, T) from ``count_valid_frames``.
        times: Fractional positions (R, L) among the non-empty frames.

    Returns:
        Clips with points (R, K, L, V, C).
    """
    floor, length = times.floor(), times.shape[1]
    points, mask = gather_frames(
        clips, persons, find_frames_by_rank(frame_counts, torch.cat([floor, times.ceil()], 1).long())
    )
    (before, after), (has_before, has_after) = (x.unflatten(2, (2, length)).unbind(2) for x in (points, mask))
    weight = torch.where(has_before & has_after, (times - floor)[:, None, :, None], has_after.to(times.dtype))
    return Clips(before.addcmul(weight.unsqueeze(-1), after - before), has_before | has_after)


def derive_stream(clips: Clips, stream: str, parents: Tensor, root_bone: bool = False) -> Clips:
    """Derive a stream from joint positions.

    A bone is a joint minus its parent. Motion is the next frame minus the current one; the last frame has none.

    Args:
        clips: Joint positions.
        stream: One of ``STREAMS``.
        parents: The parent index (V,) of each joint. A root is its own parent.
        root_bone: Give a root the bone from the origin, which encodes the person's position.
    """
    points, mask = clips
    if stream.startswith("bone"):
        has_parent = parents != torch.arange(len(parents), device=parents.device)
        starts, mask = points.index_select(3, parents), mask & mask.index_select(3, parents)
        if root_bone:
            points = points - starts * has_parent.unsqueeze(1)
        else:
            points, mask = points - starts, mask & has_parent
    if stream.endswith("motion"):
        next_mask = torch.cat([mask[:, :, 1:], torch.zeros_like(mask[:, :, :1])], 2)
        points, mask = torch.cat([points[:, :, 1:], points[:, :, -1:]], 2) - points, mask & next_mask
    return Clips(points, mask)
