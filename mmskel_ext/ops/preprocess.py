"""The pipeline from raw keypoints to a network's input, shared by training, testing, prediction and export."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from mmskel import limits
from mmskel.cleaning.pipeline import Cleaner
from mmskel.data.metadata import AugmentConfig, PreprocessConfig
from mmskel.data.metadata.preprocessing import get_grid_shape
from mmskel.errors import InputError
from mmskel.layouts import Layout
from mmskel_ext.ops import geometry, mix, voxels
from mmskel_ext.ops.augmentation_samples import AugmentationSamples
from mmskel_ext.ops.batching import copy_to_device, pad_clips
from mmskel_ext.ops.clips import (
    Clips,
    count_valid_frames,
    derive_stream,
    gather_frames,
    mask_cleaned_clips,
    resample_clips,
    select_persons,
)
from mmskel_ext.ops.derived_features import compute_derived_features, get_feature_names
from mmskel_ext.ops.temporal_sampling import sample_times
from mmskel_ext.ops.tracking_errors import TrackingErrors

_MAX_CUT_OFFSET = 4.0  # along each axis, in mean bone lengths


def build_jitter_matrix(augment: AugmentConfig, samples: AugmentationSamples, dims: int, up: str = "y") -> Tensor:
    """Return each clip's random stretch, rotation and scale as one matrix (N, dims, dims).

    Args:
        augment: The ranges of the three.
        samples: The random samples of the batch.
        dims: The number of coordinates, 2 or 3.
        up: The vertical axis. With ``augment.vertical_first``, a body is turned about it while it is still upright.
    """
    angles = torch.stack(
        [
            math.radians(max_degrees) * (2 * uniform - 1)
            for max_degrees, uniform in zip(augment.rotate, samples.rotate.T, strict=True)
        ],
        1,
    )
    low, high = augment.scale
    factors = (low + (high - low) * samples.scale.unsqueeze(1)) * (1 + augment.stretch * (2 * samples.stretch - 1))
    rotation = geometry.build_rotation_matrix(angles, dims, up if augment.vertical_first else "x")
    return rotation * factors[:, None, :dims]


def _append_channel(clips: Clips, channel: Tensor | None) -> Clips:
    return clips if channel is None else Clips(torch.cat([clips.points, channel], 4), clips.mask)


class Preprocessor(nn.Module):
    """Convert zero-padded raw batches (N, M, T, V, C) to dense clips or, with a ``grid``, to voxel rows.

    Methods that receive ``samples`` augment with them. Without them, each clip yields ``num_clips`` consecutive rows.
    With a ``confidence_scale``, the points of sampled clips end with a channel for each joint's uncertainty.

    Args:
        layout: The joints, bones and channels of the raw clips.
        settings: The preprocessing options.
        augment: The augmentation options.
    """

    parents: Tensor
    bones: Tensor
    lines: Tensor
    mirror_index: Tensor
    lower: Tensor
    hips: Tensor
    start: Tensor
    end: Tensor
    share: Tensor
    body_axes: Tensor | None
    size_bones: Tensor
    cue_parents: Tensor
    core_mask: Tensor | None
    mixup_weights: Tensor

    def __init__(self, layout: Layout, settings: PreprocessConfig, augment: AugmentConfig) -> None:
        super().__init__()
        if layout.channels is None:
            raise InputError(f"The layout '{layout.name}' has no 'channels'. Set it to xy, xyc, xyz or xyzc.")
        self.layout, self.settings, self.augment = layout, settings, augment
        self.dims = layout.dims
        joints = len(layout.joints)
        self.center_joint = layout.center if settings.center_joint is None else settings.center_joint
        core_joints = {joint for bone in settings.core_bones or () for joint in bone}
        for joint in (self.center_joint, *(settings.facing or ()), *(settings.upright or ()), *core_joints):
            limits.validate_integer_range(
                "A joint in center_joint, facing, upright or core_bones", joint, 0, joints - 1
            )
        if settings.facing and self.dims == 2:
            raise InputError("facing and upright rotate 3D clips, but this data is 2D. Set them to None.")
        if settings.stream.startswith("bone") and not layout.bones:
            raise InputError(f"The stream {settings.stream} needs bones, and the layout '{layout.name}' has none.")
        if augment.mirror and not layout.flip:
            raise InputError(f"mirror needs left-right pairs under 'flip', and the layout '{layout.name}' has none.")
        if settings.body_axes and (self.dims != 3 or any(len(weights) != joints for weights in settings.body_axes)):
            raise InputError(f"body_axes needs 3D data and two rows of {joints} weights. Correct it or set it to None.")
        thresholds = settings.cleaning.min_joint_confidence
        if isinstance(thresholds, tuple) and len(thresholds) != joints:
            raise InputError(f"min_joint_confidence needs one value or {joints}, got {len(thresholds)}.")
        self.cleaner = Cleaner.from_preprocessing([settings], self.dims)
        self.tracking_errors = (
            TrackingErrors(layout, augment, settings.max_persons) if augment.has_tracking_errors else None
        )
        # A dense network's width is the same for every stream; SC4D has bone points in the joint stream alone.
        bone_points = settings.bone_points if settings.grid is None or settings.stream == "joint" else 0
        bones = layout.bones or [(self.center_joint, joint) for joint in range(joints)]
        cue_parents = dict(enumerate(layout.parents)) | {joint: joint for joint in core_joints}
        cue_parents |= {child: parent for parent, child in settings.core_bones or ()}
        tables = {
            "parents": torch.tensor(layout.parents),
            "bones": torch.tensor(bones),
            "size_bones": torch.tensor(settings.core_bones or bones),
            "cue_parents": torch.tensor(list(cue_parents.values())),
            "core_mask": torch.tensor([[float(joint in core_joints)] for joint in range(joints)])
            if core_joints
            else None,
            "lines": torch.tensor([line for line in (settings.facing, settings.upright) if line], dtype=torch.int64),
            "mirror_index": torch.tensor(layout.flip_indices),
            "body_axes": torch.tensor(settings.body_axes) if settings.body_axes else None,
            **voxels.build_point_sources(joints, layout.bones, bone_points)._asdict(),
            **(mix.split_body(layout)._asdict() if augment.has_skeleton_mix else {}),
            "mixup_weights": mix.compute_beta_quantiles(augment.mixup_alpha) if augment.mixup_alpha else None,
        }
        for name, table in tables.items():
            self.register_buffer(name, table, persistent=False)

    def _validate_shape(self, shape: Sequence[int]) -> None:
        joints, values = shape[-2:]
        if joints != len(self.layout.joints) or not self.dims <= values <= self.dims + 1:
            raise InputError(
                f"The model takes {len(self.layout.joints)} joints with {self.layout.channels} (layout "
                f"'{self.layout.name}'), but the clips have {joints} joints with {values} values each."
            )

    def clean_clips(self, clips: Sequence[NDArray], cleaner: Cleaner | None = None) -> list[NDArray]:
        """Clean raw ``clips`` (M, T, V, C) in numpy, which skips needless steps, with ``cleaner`` or this model's."""
        for clip in clips:
            self._validate_shape(clip.shape)
        return (cleaner or self.cleaner).clean_arrays(clips)

    @property
    def num_points(self) -> int:
        """V of the network's input: the joints and the bone points."""
        return len(self.start)

    @property
    def channel_names(self) -> list[str]:
        """The channels of the network's input: the stream's coordinates, the derived features, the uncertainty."""
        return [
            *"xyz"[: self.dims],
            *(get_feature_names(self.dims, self.body_axes is not None) if self.settings.cues else ()),
            *(["uncertainty"] if self.settings.confidence_scale else ()),
        ]

    @property
    def num_channels(self) -> int:
        """C of the network's input."""
        return len(self.channel_names)

    def sample_frames(self, raw: Tensor, samples: AugmentationSamples | None = None, is_cleaned: bool = False) -> Clips:
        """Select persons and frames, then center, align and scale the joints.

        Args:
            raw: A zero-padded batch (N, M, T, V, C).
            samples: Random samples for a training crop, or None for the test crops.
            is_cleaned: Whether tracking errors have been cleaned already.
        """
        self._validate_shape(raw.shape)
        cleaned = raw if is_cleaned else self.cleaner.clean(raw)
        clips = mask_cleaned_clips(cleaned[..., : self.dims] if cleaned.shape[-1] > self.dims else cleaned)
        persons = select_persons(clips, self.settings.max_persons, self.settings.cleaning.sort_persons)
        if self.settings.confidence_scale:
            clips = Clips(cleaned, clips.mask)
        if samples is not None and self.augment.swap and persons.shape[1] > 1:
            has_second_person = clips.get_person_mask().gather(1, persons[:, 1:2])
            swapped = torch.cat([persons[:, :2].flip(1), persons[:, 2:]], 1)
            persons = torch.where(has_second_person & (samples.swap < self.augment.swap).unsqueeze(1), swapped, persons)
        frame_counts = count_valid_frames(clips.mask, persons)
        if samples is None and (crops := self.settings.num_clips) > 1:
            persons, frame_counts = (
                x.unsqueeze(1).expand(-1, crops, -1).flatten(0, 1) for x in (persons, frame_counts)
            )
        times, crop_mask = sample_times(frame_counts, self.settings, self.augment, samples)
        source = clips
        # The clip's first frame is prepended, because it defines the origin and the heading for every crop.
        clips = resample_clips(clips, persons, frame_counts, nn.functional.pad(times, (1, 0)))
        if scale := self.settings.confidence_scale:
            coordinates, confidence = self.split_uncertainty(clips)
            is_set = confidence > 0
            if samples is not None:
                is_set = is_set & (samples.confidence >= self.augment.dropped_confidence).view(-1, 1, 1, 1, 1)
            clips = _append_channel(coordinates, (1 - confidence / scale).clamp(min=0) * is_set)
        if samples is not None and self.tracking_errors is not None:
            size = geometry.compute_body_size(self.split_uncertainty(clips)[0], self.size_bones)
            clips = self.tracking_errors(clips, size, samples)
        clips, uncertainty = self.split_uncertainty(clips)
        if self.settings.scale == "clip_box":
            frames = torch.arange(frame_counts.shape[1], device=persons.device).expand_as(frame_counts)
            all_frames = gather_frames(self.split_uncertainty(source)[0], persons, frames)
            clips = self._normalize_to_clip_box(clips, all_frames, samples)
        else:
            clips = self._normalize_clips(clips)
        clips = _append_channel(clips, uncertainty)
        mask = clips.mask[:, :, 1:]
        return Clips(clips.points[:, :, 1:], mask if crop_mask is None else mask & crop_mask[:, None, :, None])

    def sample_frames_per_clip(
        self, clips: Sequence[NDArray], samples: AugmentationSamples | None = None, is_cleaned: bool = False
    ) -> Clips:
        """Sample each clip separately, for sizes so unequal that one batch would be mostly padding.

        Args:
            clips: Raw arrays (M, T, V, C).
            samples: Random samples for a training crop, or None for the test crops.
            is_cleaned: Whether tracking errors have been cleaned already.
        """
        batches = (copy_to_device(pad_clips([clip]), self.parents.device) for clip in clips)
        parts = [
            self.sample_frames(batch, samples and AugmentationSamples(*(x[index, None] for x in samples)), is_cleaned)
            for index, batch in enumerate(batches)
        ]
        persons, frames = (max(part.mask.shape[axis] for part in parts) for axis in (1, 2))

        def pad_persons_and_frames(x: Tensor) -> Tensor:
            return nn.functional.pad(x, (0, 0) * (x.ndim - 3) + (0, frames - x.shape[2], 0, persons - x.shape[1]))

        return Clips(*(torch.cat([pad_persons_and_frames(x) for x in field]) for field in zip(*parts, strict=True)))

    def split_uncertainty(self, clips: Clips) -> tuple[Clips, Any]:
        """Return the coordinates of sampled ``clips``, and their last channel (N, M, T, V, 1) or None without one."""
        if clips.points.shape[-1] == self.dims:
            return clips, None
        return Clips(clips.points[..., : self.dims], clips.mask), clips.points[..., self.dims :]

    def _normalize_clips(self, clips: Clips) -> Clips:
        settings = self.settings
        clips = geometry.center_clips(clips, self.center_joint, settings.center == "frame", settings.center_on == "all")
        size = geometry.compute_body_size(clips, self.size_bones)
        size = geometry.estimate_units_per_meter(size) if settings.scale == "metres" else size
        clips = Clips(clips.points / size.view(-1, 1, 1, 1, 1), clips.mask)
        if settings.max_travel:
            clips = geometry.limit_travel(clips, settings.max_travel)
        if settings.facing:
            clips = geometry.align_clips(clips, self.lines, "xyz".index(settings.up))
        return clips

    def _normalize_to_clip_box(self, clips: Clips, all_frames: Clips, samples: AugmentationSamples | None) -> Clips:
        """Rotate the sampled ``clips`` by ``samples``, then map each axis's range over ``all_frames`` to [-1, 1]."""
        points, mask = self._normalize_clips(Clips(*(torch.cat(x, 2) for x in zip(clips, all_frames, strict=True))))
        if samples is not None and not self.augment.after_voxel_scaling:
            points = geometry.transform_points(points, self._build_jitter_matrix(samples))
        return Clips(2 * geometry.scale_to_unit_box(Clips(points, mask))[:, :, : clips.mask.shape[2]] - 1, clips.mask)

    def _build_jitter_matrix(self, samples: AugmentationSamples) -> Tensor:
        return build_jitter_matrix(self.augment, samples, self.dims, self.settings.up)

    def augment_clips(self, clips: Clips, samples: AugmentationSamples) -> Clips:
        """Mirror, stretch, rotate, scale, shift and cut each of ``clips`` by its row of ``samples``."""
        augment, ((points, mask), uncertainty) = self.augment, self.split_uncertainty(clips)
        if augment.mirror:
            mirrored = (samples.mirror < augment.mirror)[:, None, None, None]
            flipped = points.index_select(3, self.mirror_index)
            flipped[..., 0].neg_()
            points = torch.where(mirrored.unsqueeze(-1), flipped, points)
            mask = torch.where(mirrored, mask.index_select(3, self.mirror_index), mask)
            if uncertainty is not None:
                uncertainty = uncertainty.index_select(3, self.mirror_index).where(mirrored.unsqueeze(-1), uncertainty)
        if not augment.after_voxel_scaling and self.settings.scale != "clip_box":  # those two rotate elsewhere
            points = geometry.transform_points(points, self._build_jitter_matrix(samples))
        if augment.shift:
            points = points + augment.shift * (2 * samples.shift[:, None, None, None, : self.dims] - 1)
        if augment.cut:
            frames = torch.arange(points.shape[2], device=points.device)
            after_cut = (frames >= points.shape[2] * samples.cut_time[:, None]) & (samples.cut < augment.cut)[:, None]
            cut_offset = _MAX_CUT_OFFSET * (2 * samples.cut_shift[:, None, : self.dims] - 1) * after_cut.unsqueeze(2)
            points = points + cut_offset[:, None, :, None]
        return _append_channel(Clips(points, mask), uncertainty)

    def mix_clips(self, clips: Clips, labels: Tensor, samples: AugmentationSamples) -> tuple[Clips, Tensor]:
        """Apply SkeletonMix or, with ``mixup_alpha``, plain mixup within the batch. Return the clips and labels.

        Args:
            clips: Normalized joint positions.
            labels: Soft labels (N, classes).
            samples: The random samples that select the clips and their partners.
        """
        partner = mix.select_partners(samples.partner)
        partner_clips = Clips(*(x.index_select(0, partner) for x in clips))
        selected = samples.mix < self.augment.mix_ratio
        if self.augment.mixup_alpha:
            weights = self.mixup_weights[(samples.mixup_weight * len(self.mixup_weights)).long()] * selected
            return mix.blend_clips(clips, partner_clips, weights), labels.lerp(labels[partner], weights.unsqueeze(1))
        halves = mix.BodyHalves(self.lower, self.hips)
        clips, replaced_mask = mix.apply_skeleton_mix(clips, partner_clips, halves, selected)
        return clips, mix.mix_labels(labels, labels[partner], replaced_mask, self.augment.mix_weight)

    def derive_stream(self, clips: Clips) -> Clips:
        """Derive the configured stream from the joint positions ``clips``."""
        if self.settings.scale == "box":
            clips = Clips(2 * geometry.scale_to_unit_box(clips) - 1, clips.mask)
        return derive_stream(clips, self.settings.stream, self.parents, self.settings.root_bone)

    def build_dense_input(self, clips: Clips) -> Tensor:
        """Return the channels (N, M, T, V, C) of each point, from the normalized joint positions ``clips``."""
        joints, uncertainty = self.split_uncertainty(clips)
        parts = [self.derive_stream(joints)]
        if self.settings.cues:
            body_relative = self.settings.stream.startswith("bone")
            cues = compute_derived_features(joints, self.cue_parents, self.body_axes, body_relative, self.core_mask)
            parts.append(Clips(cues, joints.mask))
        if uncertainty is not None:
            parts.append(Clips(uncertainty, joints.mask))
        if self.settings.bone_points:
            sources = voxels.PointSources(self.start, self.end, self.share)
            parts = [voxels.interpolate_bones(part, sources) for part in parts]
        return torch.cat([part.zero_missing() for part in parts], 4)

    def build_network_input(self, clips: Clips, samples: AugmentationSamples | None = None) -> Tensor:
        """Return the network's input: dense clips (N, M, T, V, C), or voxel rows (N, P, 10).

        Args:
            clips: Normalized joint positions.
            samples: Random samples for the augmentation that follows voxel scaling, or None.
        """
        settings, sources = self.settings, voxels.PointSources(self.start, self.end, self.share)
        if settings.grid is None:
            return self.build_dense_input(clips)
        clips = self.derive_stream(clips)
        jitter = self._build_jitter_matrix(samples) if samples and self.augment.after_voxel_scaling else None
        grid = get_grid_shape(settings.grid)
        cells = voxels.voxelize_clips(clips, sources, grid, settings.features, settings.max_persons, jitter)
        cells = voxels.dilate_voxels(cells, settings.dilation) if settings.dilation else cells
        return voxels.pack_voxel_rows(cells, clips.mask.shape[0])

    def forward(self, raw: Tensor) -> tuple[Tensor, Tensor]:
        """Preprocess ``raw`` without augmentation. Return the network's input and the person mask (N, M)."""
        clips = self.sample_frames(raw)
        return self.build_network_input(clips), clips.get_person_mask()
