"""Augmentation with the errors of pose trackers, so that a network learns to ignore them.

It runs on resampled clips before they are normalized, so an error disturbs the origin and the scale as a real one does.
No shape depends on the data. Lengths are in mean bone lengths.
"""

import torch
from torch import Tensor, nn

from mmskel.data.metadata import AugmentConfig
from mmskel.layouts import Layout
from mmskel_ext.ops.augmentation_samples import AugmentationSamples, draw_uniform_table
from mmskel_ext.ops.clips import Clips

_NOISE_ROWS = 1 << 13
_PERSON_STRIDE = 2_731  # between the noise rows of two persons
_MAX_HIDDEN_FRACTION = 0.4  # of the joints, which are missing throughout one time span
_MAX_DROPPED_FRACTION = 0.1  # of all joints, each in a single frame
_MAX_MISPLACED_FRACTION = 0.15
_MAX_JOINT_OFFSET = 4.0
_JUMP_PROBABILITY, _MAX_JUMP = 0.04, 8.0  # of a whole body in a single frame
_MAX_SWAPPED_FRACTION = 0.45  # of the frames; in more than half of them, the swapped sides would be the true ones
_ONLOOKER_DISTANCE = 6.0, 14.0
_MAX_SWAY = 0.5


class TrackingErrors(nn.Module):
    """Adds onlookers, id swaps, left-right swaps, and misplaced and dropped joints to random clips of a batch.

    Args:
        layout: The joints and their left-right pairs.
        augment: The probability of each error.
        max_persons: The number of persons that the network takes.
    """

    noise: Tensor
    swapped_joints: Tensor

    def __init__(self, layout: Layout, augment: AugmentConfig, max_persons: int) -> None:
        super().__init__()
        self.augment, self.max_persons, self.dims, self.has_sides = augment, max_persons, layout.dims, bool(layout.flip)
        # A clip's values for each joint and frame are a range of this fixed table, at an offset from its samples.
        self.register_buffer(
            "noise", draw_uniform_table(0, 0, range(_NOISE_ROWS))[:, :8].contiguous(), persistent=False
        )
        # The permutations that swap all pairs, those of the lower body, and the others.
        joints, flipped = torch.arange(len(layout.joints)), torch.tensor(layout.flip_indices)
        is_lower = torch.tensor([joint in layout.lower_body for joint in range(len(joints))])
        halves = [flipped.where(is_lower, joints), joints.where(is_lower, flipped)] if layout.lower_body else []
        self.register_buffer("swapped_joints", torch.stack([flipped, flipped, *halves]), persistent=False)

    def forward(self, clips: Clips, size: Tensor, samples: AugmentationSamples) -> Clips:
        """Return ``clips`` with errors, and with zeros for the missing joints.

        Args:
            clips: Points (N, M, T, V, C), which may end with a channel of uncertainty from 0 to 1.
            size: The mean bone length (N,).
            samples: The random samples of the batch.
        """
        augment, size = self.augment, size.view(-1, 1, 1, 1, 1)
        if augment.onlookers and self.max_persons > 1:
            clips = self._add_onlooker(clips, size, samples.onlooker)
        if augment.id_swaps and clips.mask.shape[1] > 1:
            clips = self._swap_ids(clips, samples.id_swap)
        if augment.side_swaps and self.has_sides:
            clips = self._swap_sides(clips, samples.side_swap)
        noise = self._sample_noise(clips.mask, samples.noise_offset)
        if augment.misplaced_joints:
            clips = self._misplace_joints(clips, size, samples.misplacement, noise)
        if augment.dropped_joints:
            clips = self._drop_joints(clips, samples.drop, noise)
        return Clips(clips.zero_missing(), clips.mask)

    def _sample_noise(self, mask: Tensor, offset: Tensor) -> Tensor:
        """Return uniform samples (N, M, T, V, 8) that do not depend on the padding of the batch."""
        _, person_count, frame_count, joint_count = mask.shape
        rows = _PERSON_STRIDE * torch.arange(person_count, device=mask.device).unsqueeze(1)
        rows = rows + torch.arange(frame_count * joint_count, device=mask.device)
        rows = ((offset * _NOISE_ROWS).long().view(-1, 1, 1) + rows) & (_NOISE_ROWS - 1)
        return self.noise.index_select(0, rows.flatten()).view(*mask.shape, -1)

    def _add_onlooker(self, clips: Clips, size: Tensor, samples: Tensor) -> Clips:
        """Put a swaying copy of the first person's first pose into the first empty slot."""
        extra_slots = min(1, self.max_persons - clips.mask.shape[1])
        points, mask = (nn.functional.pad(x, (0, 0) * (x.ndim - 2) + (0, extra_slots)) for x in clips)
        chance, side, distance, amplitude, phase = samples.view(-1, 1, 1, 1, 1, 5).unbind(-1)
        is_empty = ~mask.flatten(2).any(2)
        is_onlooker = (is_empty & (is_empty.cumsum(1) == 1))[..., None, None] & (
            chance[..., 0] < self.augment.onlookers
        )
        sway = _MAX_SWAY * amplitude * torch.sin(2 * torch.pi * (phase + _get_times(mask).unsqueeze(-1)))
        near, far = _ONLOOKER_DISTANCE
        offset = size * ((side - 0.5).sign() * (near + (far - near) * distance) + sway)
        onlooker = points[:, :1, :1] + nn.functional.pad(offset, (0, points.shape[-1] - 1))
        return Clips(onlooker.where(is_onlooker.unsqueeze(-1), points), mask | (is_onlooker & mask[:, :1, :1]))

    def _swap_ids(self, clips: Clips, samples: Tensor) -> Clips:
        """Exchange the first two persons from a random time on, in the clips that have both."""
        chance, time = samples.view(-1, 1, 1, 1, 2).unbind(-1)
        has_both = clips.get_person_mask()[:, :2].all(1).view(-1, 1, 1, 1)
        is_swapped = has_both & (chance < self.augment.id_swaps) & (_get_times(clips.mask) > time)
        points, mask = (torch.cat([x[:, :2].flip(1), x[:, 2:]], 1) for x in clips)
        return Clips(points.where(is_swapped.unsqueeze(-1), clips.points), mask.where(is_swapped, clips.mask))

    def _swap_sides(self, clips: Clips, samples: Tensor) -> Clips:
        """Exchange left and right, in the whole body or in one half of it, for a time span."""
        chance, center, length, part = samples.view(-1, 1, 1, 1, 4).unbind(-1)
        is_swapped = (chance < self.augment.side_swaps) & _is_in_span(
            clips.mask, center, _MAX_SWAPPED_FRACTION * length
        )
        swapped = self.swapped_joints.index_select(0, (part.flatten() * len(self.swapped_joints)).long())
        joints = swapped[:, None, None].where(is_swapped, torch.arange(swapped.shape[1], device=swapped.device))
        joints = joints.expand_as(clips.mask)
        return Clips(clips.points.gather(3, joints.unsqueeze(-1).expand_as(clips.points)), clips.mask.gather(3, joints))

    def _misplace_joints(self, clips: Clips, size: Tensor, samples: Tensor, noise: Tensor) -> Clips:
        """Move single joints, and sometimes a whole body, in single frames. Half of such joints become uncertain."""
        chance, amount = samples.view(-1, 1, 1, 1, 1, 2).unbind(-1)
        is_selected, direction = chance < self.augment.misplaced_joints, 2 * noise[..., 2 : 2 + self.dims] - 1
        is_misplaced = is_selected & (noise[..., :1] < _MAX_MISPLACED_FRACTION * amount)
        is_jump = is_selected & (noise[..., :1, 1:2] < _JUMP_PROBABILITY)
        offset = direction * (_MAX_JOINT_OFFSET * is_misplaced) + direction[..., -1:, :] * (_MAX_JUMP * is_jump)
        points = clips.points[..., : self.dims] + size * offset
        if clips.points.shape[-1] > self.dims:
            uncertainty = clips.points[..., self.dims :].maximum((2 * noise[..., 5:6] - 1) * is_misplaced)
            points = torch.cat([points, uncertainty], -1)
        return Clips(points, clips.mask)

    def _drop_joints(self, clips: Clips, samples: Tensor, noise: Tensor) -> Clips:
        """Mask some joints for a time span, which may be the whole clip, and others in single frames."""
        chance, center, length, amount = samples.view(-1, 1, 1, 1, 4).unbind(-1)
        is_hidden = (noise[:, :, :1, :, 6] < _MAX_HIDDEN_FRACTION * amount) & _is_in_span(
            clips.mask, center, 2 * length
        )
        is_dropped = is_hidden | (noise[..., 7] < _MAX_DROPPED_FRACTION * (1 - amount))
        return Clips(clips.points, clips.mask & ~(is_dropped & (chance < self.augment.dropped_joints)))


def _get_times(mask: Tensor) -> Tensor:
    """Return the time (T, 1) of each frame of ``mask`` (N, M, T, V), from 0 to 1."""
    return torch.linspace(0, 1, mask.shape[2], device=mask.device).unsqueeze(1)


def _is_in_span(mask: Tensor, center: Tensor, length: Tensor) -> Tensor:
    """Return a mask (N, 1, T, 1) of the frames in a span. Its ``center`` and ``length`` are fractions (N, 1, 1, 1)."""
    return (_get_times(mask) - center).abs() < length / 2
