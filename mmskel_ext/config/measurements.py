"""The statistics of a split that replace the ``auto`` values of the preprocessing options."""

import functools
import heapq
from collections.abc import Callable, Hashable
from typing import Any

import torch
from msgspec.structs import replace
from numpy.typing import NDArray

from mmskel import limits
from mmskel.cleaning.pipeline import Cleaner
from mmskel.cleaning.thresholds import resolve_cleaning
from mmskel.data.annotations import Annotations
from mmskel.data.clip import Clip
from mmskel.data.metadata import CleaningConfig
from mmskel.layouts import Layout
from mmskel_ext.ops import geometry, voxels
from mmskel_ext.ops.batching import pad_clips
from mmskel_ext.ops.clips import Clips, mask_cleaned_clips
from mmskel_ext.ops.derived_features import estimate_body_axes

_BONE_LENGTH_CLIP_COUNT = 1000
_BODY_AXES_CLIP_COUNT, _BODY_AXES_POSES_PER_CLIP = 100, 4
_PERSON_COUNT_QUANTILE = 0.99  # so that a bystander in a few clips does not add a person to every batch


def measure_split(measure: Callable[..., Any], annotations: Annotations, split: str | None, *args: Hashable) -> Any:
    """Return ``measure(samples, *args)`` for the labeled samples of a split, computed once for all streams.

    Args:
        measure: One of this module's functions.
        annotations: The annotation file.
        split: The split's name, or None for the whole file.
        *args: Further arguments for ``measure``.
    """
    cache, key = _get_cache(annotations), (measure, split, args)
    if key not in cache:
        samples = [
            sample
            for index in annotations.get_split_indices(split)
            for sample in annotations.clips[index].get_action_clips()
        ]
        cache[key] = measure(samples, *args)
    return cache[key]


@functools.lru_cache(maxsize=1)
def _get_cache(annotations: Annotations) -> dict[Hashable, Any]:
    return {}


def measure_cleaning(clips: list[Clip], options: tuple[tuple[str, Any], ...]) -> CleaningConfig:
    """Return the cleaning rules with the items ``options``, and with thresholds from ``clips`` for each ``auto``."""
    return resolve_cleaning(clips, dict(options))


def _clean_clip(clip: Clip, cleaning: CleaningConfig) -> NDArray:
    return Cleaner(cleaning, clip.keypoint.shape[-1]).clean_clip(clip)


def measure_max_persons(clips: list[Clip], cleaning: CleaningConfig) -> int:
    """Return the number of persons that suffices for nearly all ``clips``."""
    cleaning = replace(cleaning, sort_persons=False)
    rank = len(clips) - int(_PERSON_COUNT_QUANTILE * (len(clips) - 1) + 0.5)
    largest_counts = [1] * rank  # a min-heap, whose root is the result
    for clip in sorted(clips, key=lambda clip: -len(clip.keypoint)):
        if len(clip.keypoint) <= largest_counts[0]:  # cleaning adds no row, so the other clips cannot raise it
            break
        heapq.heappushpop(largest_counts, int(_clean_clip(clip, cleaning).any((1, 2, 3)).sum()))
    return largest_counts[0]


def measure_bone_points(clips: list[Clip], layout: Layout, cleaning: CleaningConfig) -> list[int]:
    """Return SC4D's number of points for each bone of ``layout``, from its mean length in a sample of ``clips``."""
    bones = torch.tensor(layout.bones)
    length_sums, valid_counts = torch.zeros(2, len(bones), dtype=torch.float64)
    for clip in clips[:: len(clips) // _BONE_LENGTH_CLIP_COUNT + 1]:
        lengths, valid_mask = geometry.compute_bone_lengths(
            mask_cleaned_clips(pad_clips([_clean_clip(clip, cleaning)])), bones
        )
        length_sums += lengths.flatten(0, 2).sum(0)
        valid_counts += valid_mask.flatten(0, 2).sum(0)
    return voxels.count_points_per_bone(length_sums / valid_counts.clamp(min=1), limits.MAX_BONE_POINTS // 2)


def measure_body_axes(clips: list[Clip], cleaning: CleaningConfig) -> list[list[float]] | None:
    """Return the ``body_axes`` option from a sample of the poses in ``clips``, or None if there are no clips."""
    if not clips:
        return None
    arrays = (_clean_clip(clip, cleaning) for clip in clips[:: len(clips) // _BODY_AXES_CLIP_COUNT + 1])
    poses = (mask_cleaned_clips(pad_clips([x[:, :: x.shape[1] // _BODY_AXES_POSES_PER_CLIP + 1]])) for x in arrays)
    axes = estimate_body_axes(Clips(points.flatten(0, 2), mask.flatten(0, 2)) for points, mask in poses)
    return axes.round(decimals=3).tolist()
