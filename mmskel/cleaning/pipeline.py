"""The cleaning pipeline, which applies a ``CleaningConfig``. ``docs/reference/cleaning.md`` describes the rules.

The result depends only on the clip, so training cleans each clip once. The same code takes arrays, which is fastest,
and tensors, which is how it is traced into an exported file.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched, groupby
from typing import Self

import numpy as np

from mmskel.cleaning.bystanders import find_bystanders
from mmskel.cleaning.confidence import apply_confidence_thresholds
from mmskel.cleaning.counts import CleaningCounts
from mmskel.cleaning.outliers import apply_hampel_filter
from mmskel.cleaning.persons import find_track_rows, gather_poses, rank_persons
from mmskel.data.clip import Clip, build_raw_array, split_raw_array
from mmskel.data.metadata import NO_CLEANING, CleaningConfig, PreprocessConfig
from mmskel.data.valid_mask import are_all_joints_present, compute_present_mask, remove_placeholders
from mmskel.limits import MAX_PERSONS
from mmskel.utils.array_namespace import (
    Array,
    arange_last_axis,
    compute_masked_mean,
    compute_norm,
    get_array_namespace,
    move_channels_first,
    move_channels_last,
    sort_last_axis,
    take_along_axis,
    to_float32,
)

_MAX_BATCH_VALUES = 50_000
_CHUNK_CLIPS = 512  # bounds the float32 copies that exist at one time
_COUNTED_CHUNK_FRAMES = 256


@dataclass
class Cleaner:
    """Cleans raw arrays (..., M, T, V, C), or (..., M, T, V, C + 1) with the confidence last.

    Attributes:
        config: The rules.
        dims: C, the number of coordinates.
        keeps_confidence: Whether the result ends with a confidence channel, which is 0 where the input has none.
        max_persons: The number of persons that the model takes. Further ones count as changed.
        counts: The totals that each cleaned array is added to, or None to count nothing.
    """

    config: CleaningConfig
    dims: int
    keeps_confidence: bool = False
    max_persons: int = MAX_PERSONS
    counts: CleaningCounts | None = None

    @classmethod
    def from_preprocessing(cls, members: Sequence[PreprocessConfig], dims: int) -> Self:
        """Return the cleaner that the ``members`` of an ensemble share.

        If their rules differ, it only masks missing joints, and each member applies its own rules to the result.
        """
        is_shared = has_shared_cleaning(members)
        keeps_confidence = not is_shared or any(member.confidence_scale for member in members)
        config = members[0].cleaning if is_shared else NO_CLEANING
        return cls(config, dims, keeps_confidence, max(member.max_persons for member in members))

    def clean(self, raw: Array) -> Array:
        """Return the cleaned ``raw`` array or tensor in float32, with zeros for the missing joints."""
        xp, config, (keypoint, score) = get_array_namespace(raw), self.config, split_raw_array(raw, self.dims)
        if xp is np and not raw.size:
            return np.zeros((*raw.shape[:-1], self.dims + self.keeps_confidence), np.float32)
        points, score = move_channels_first(keypoint), None if score is None else to_float32(score)
        valid_mask = present_mask = compute_present_mask(points, score)
        if score is not None:
            valid_mask = apply_confidence_thresholds(score, valid_mask, config)
        if config.placeholders:
            valid_mask = remove_placeholders(points, valid_mask)
        points = xp.where(valid_mask, points, 0.0)
        # The confidence (1, ..., M, T, V), if it is kept, follows the persons through each reordering.
        extra = []
        if self.keeps_confidence:
            confidence = xp.zeros_like(points[0]) if score is None else xp.where(valid_mask & (score > 0), score, 0.0)
            extra = [confidence[None]]

        has_several = xp is not np or valid_mask.shape[-3] > 1
        if config.outlier_threshold or (has_several and (config.id_swaps or config.bystanders or config.sort_persons)):
            radius = compute_body_radius(points, valid_mask)
        masked, rows = valid_mask, None
        if config.id_swaps and has_several:
            rows = find_track_rows(points, valid_mask, radius)
            if xp is not np or (rows[..., 1:] != rows[..., :-1]).any():
                points, *extra = (gather_poses(values, rows) for values in (points, *extra))
                valid_mask = (points != 0).any(0)
                radius = compute_body_radius(points, valid_mask)
        unfiltered = points
        if config.outlier_threshold:
            points = apply_hampel_filter(points, valid_mask, config.outlier_threshold * radius)
        if config.bystanders and has_several:
            points = xp.where(find_bystanders(points, valid_mask, radius)[..., None, None], 0.0, points)
            valid_mask = (points != 0).any(0) if config.sort_persons else valid_mask
        if self.counts is not None and xp is np:
            self._count_changes(self.counts, present_mask, masked, rows, unfiltered, points)
        values = xp.concatenate([points, *extra]) if extra else points
        if config.sort_persons and has_several:
            values = gather_poses(values, rank_persons(points, valid_mask, radius)[..., None])
        return move_channels_last(values)

    def _count_changes(
        self,
        counts: CleaningCounts,
        present_mask: np.ndarray,
        valid_mask: np.ndarray,
        rows: np.ndarray | None,
        unfiltered: np.ndarray,
        points: np.ndarray,
    ) -> None:
        """Add one call of ``clean`` to ``counts``.

        Args:
            counts: The totals.
            present_mask: (..., M, T, V) mask of the input's joints.
            valid_mask: The same after the rules that mask.
            rows: The result of ``find_track_rows``, if it has run.
            unfiltered: (C, ..., M, T, V) coordinates before the outlier and bystander rules.
            points: The same after them.
        """
        changed_mask, person_counts = present_mask & ~valid_mask, present_mask.any((-2, -1)).sum(-1)
        if points is unfiltered:
            kept_counts = valid_mask.any((-2, -1)).sum(-1)
        else:
            changed_mask |= (points != unfiltered).any(0)
            kept_counts = points.any((0, -2, -1)).sum(-1)
        changed_counts = person_counts - np.minimum(kept_counts, self.max_persons)
        if rows is not None:
            is_relinked = (rows != arange_last_axis(rows[..., 0])[:, None]).any(-1)
            changed_counts = np.minimum(np.maximum(changed_counts, is_relinked.sum(-1)), person_counts)
        counts.add(present_mask, changed_mask, int(changed_counts.sum()))

    def clean_arrays(self, raw_arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Clean many clips. Short ones are cleaned in padded batches, which is three times as fast as one by one."""
        if len(raw_arrays) == 1:
            return [self.clean(raw_arrays[0])]
        frame_counts = [raw.shape[1] for raw in raw_arrays]
        frame_shapes = [(len(raw), *raw.shape[2:]) for raw in raw_arrays]
        longest_first = sorted(range(len(raw_arrays)), key=lambda index: (frame_shapes[index], -frame_counts[index]))
        cleaned: dict[int, np.ndarray] = {}
        for _, same_shape in groupby(longest_first, frame_shapes.__getitem__):
            pending = list(same_shape)
            while pending:
                longest = raw_arrays[pending[0]]
                batch_size = max(1, _MAX_BATCH_VALUES // max(1, longest.size))
                indices, pending = pending[:batch_size], pending[batch_size:]
                batch = np.zeros((len(indices), *longest.shape), np.float32)
                for padded, index in zip(batch, indices, strict=True):
                    padded[:, : frame_counts[index]] = raw_arrays[index]
                for index, padded in zip(indices, self.clean(batch), strict=True):
                    cleaned[index] = padded[:, : frame_counts[index]]
        return [cleaned[index] for index in range(len(raw_arrays))]

    def clean_batch(self, raw_arrays: Sequence[np.ndarray], joint_count: int) -> np.ndarray:
        """Clean ``raw_arrays`` (M, T, ``joint_count``, C) into one zero-padded batch, with M and T of at least 1."""
        person_count, frame_count = (max([1, *(raw.shape[axis] for raw in raw_arrays)]) for axis in (0, 1))
        channel_count = self.dims + self.keeps_confidence
        batch = np.zeros((len(raw_arrays), person_count, frame_count, joint_count, channel_count), np.float32)
        for padded, cleaned in zip(batch, self.clean_arrays(raw_arrays), strict=True):
            padded[: cleaned.shape[0], : cleaned.shape[1]] = cleaned
        return batch

    def clean_clip(self, clip: Clip) -> np.ndarray:
        """Return the cleaned array of ``clip`` in its dtype, without a copy if cleaning changes nothing."""
        return self.clean_clips([clip])[0]

    def clean_clips(self, clips: Sequence[Clip]) -> list[np.ndarray]:
        """Return ``clean_clip`` of each of ``clips``, computed in batches."""
        arrays, pending = [clip.keypoint for clip in clips], []
        only_masks = self.config == NO_CLEANING and not self.keeps_confidence
        for index, clip in enumerate(clips):
            if not (only_masks and clip.score is None and are_all_joints_present(clip.keypoint)):
                pending.append(index)
            elif self.counts is not None:
                self.counts.add_complete_clip(clip.keypoint.shape, max(0, len(clip.keypoint) - self.max_persons))
        for indices in batched(sorted(pending, key=lambda index: arrays[index].shape), _CHUNK_CLIPS):
            raw_arrays = [build_raw_array(clips[index].keypoint, clips[index].score) for index in indices]
            for index, cleaned in zip(indices, self.clean_arrays(raw_arrays), strict=True):
                if not np.array_equal(cleaned, arrays[index]):
                    arrays[index] = cleaned.astype(arrays[index].dtype, "C")
        return arrays

    def count_clips(self, clips: Sequence[Clip]) -> None:
        """Call ``count_recording`` for each of ``clips``, or its faster equivalent for those that are one chunk."""
        raw_arrays = []
        for clip in clips:
            if clip.track_indices is None and clip.keypoint.shape[1] <= _COUNTED_CHUNK_FRAMES:
                raw_arrays.append(build_raw_array(clip.keypoint, clip.score))
            else:
                self.count_recording(clip)
        self.clean_arrays(raw_arrays)

    def count_recording(self, recording: Clip) -> None:
        """Add ``recording`` to ``counts``, with each frame once. A model's windows overlap, so they cannot be counted.

        The persons are those of the chunk of frames that has the most.
        """
        if (counts := self.counts) is None:
            return
        person_count, changed_person_count = counts.persons, counts.changed_persons
        maxima = np.zeros(2, int)
        for start in range(0, recording.keypoint.shape[1], _COUNTED_CHUNK_FRAMES):
            counts.persons = counts.changed_persons = 0
            chunk = recording.slice_frames(slice(start, start + _COUNTED_CHUNK_FRAMES))
            self.clean(build_raw_array(chunk.keypoint, chunk.score))
            maxima = np.maximum(maxima, (counts.persons, counts.changed_persons))
        counts.persons, counts.changed_persons = person_count + int(maxima[0]), changed_person_count + int(maxima[1])


def has_shared_cleaning(members: Sequence[PreprocessConfig]) -> bool:
    """Return whether all ``members`` of an ensemble have the same rules."""
    return all(member.cleaning == members[0].cleaning for member in members)


def compute_body_radius(points: Array, valid_mask: Array) -> Array:
    """Compute each person's size: the median over frames of the joints' mean distance from their centroid.

    Args:
        points: (C, ..., M, T, V) coordinates.
        valid_mask: (..., M, T, V).

    Returns:
        (..., M, 1).
    """
    radii = compute_masked_mean(compute_norm(points - compute_masked_mean(points, valid_mask)[..., None]), valid_mask)
    frame_count = (radii > 0).sum(-1)[..., None]
    return take_along_axis(sort_last_axis(radii), radii.shape[-1] - 1 - frame_count // 2)  # Empty frames sort first.
