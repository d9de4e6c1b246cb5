"""The cleaning thresholds that are measured on the training clips, so that no rule removes what those clips contain."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from mmskel.cleaning.counts import CleaningCounts
from mmskel.cleaning.pipeline import Cleaner
from mmskel.data.clip import Clip, build_raw_array
from mmskel.data.metadata import CleaningConfig

# The rules of the default configs, whose effect ``prepare`` and ``check`` report.
DEFAULT_OPTIONS = {
    "min_joint_confidence": "auto",
    "min_pose_confidence": "auto",
    "placeholders": True,
    "outlier_threshold": "auto",
    "id_swaps": True,
    "sort_persons": True,
}

_MAX_SAMPLE_VALUES, _MAX_DESCRIBED_VALUES = 5_000_000, 2_000_000
_MAX_SAMPLE_CLIPS = 1_000
_HIGH_QUANTILE = 0.9  # a joint's confidence where it is visible
_JOINT_FRACTION = 0.05  # of that confidence
_POSE_FRACTION = 1 / 3  # of the median confidence of a pose
_LOW_QUANTILE, _LOW_POSE_FRACTION = 0.002, 0.6  # the pose threshold also stays below the faintest training poses
# For input with confidences from 0 to 1, if the training clips have none.
_FALLBACK_JOINT_CONFIDENCE, _FALLBACK_POSE_CONFIDENCE = 0.02, 0.25
_OUTLIER_THRESHOLDS = (4.0, 8.0, 16.0, 32.0)
_MAX_FILTERED_FRACTION = 0.005  # of the training clips


def sample_clips(clips: Sequence[Clip], max_values: int = _MAX_SAMPLE_VALUES) -> list[Clip]:
    """Return a fixed random sample of ``clips`` with about ``max_values`` coordinates, or all if they have fewer."""
    sample, value_count = [], 0
    for index in np.random.default_rng(0).permutation(len(clips))[:_MAX_SAMPLE_CLIPS]:
        sample.append(clips[index])
        if (value_count := value_count + clips[index].keypoint.size) > max_values:
            break
    return sample


def resolve_cleaning(clips: Sequence[Clip], options: Mapping[str, Any]) -> CleaningConfig:
    """Return the rules ``options``, with each ``auto`` measured on a sample of the training ``clips``."""
    config = CleaningConfig.from_dict(
        {key: value for key, value in options.items() if value != "auto" or key not in _MEASUREMENTS}
    )
    sample = sample_clips(clips)
    for key, measure in _MEASUREMENTS.items():
        if options.get(key) == "auto":
            config = replace(config, **{key: measure(sample, config)})
    return config


def measure_confidence_scale(clips: Sequence[Clip]) -> float | None:
    """Return the confidence of a visible joint in ``clips``, or None if their confidences carry no information."""
    scores = _collect_scores(sample_clips(clips))
    scores = scores[scores > 0]
    return _round_threshold(np.quantile(scores, _HIGH_QUANTILE)) if scores.size and np.ptp(scores) else None


def _collect_scores(clips: Sequence[Clip]) -> np.ndarray:
    """Return the confidences (poses, V) of the poses that have one, with zeros for missing joints."""
    parts = []
    for clip in clips:
        if clip.score is not None:
            is_set = clip.get_valid_mask(mask_placeholders=False) & (clip.score > 0) & np.isfinite(clip.score)
            parts.append(np.where(is_set, clip.score, 0)[is_set.any(-1)].astype(np.float32))
    return np.concatenate(parts) if any(map(len, parts)) else np.zeros((0, 0), np.float32)


def _round_threshold(value: float | np.floating) -> float:
    return float(f"{min(value, 1e6):.2g}")


def _measure_joint_confidence(clips: Sequence[Clip], config: CleaningConfig) -> float | tuple[float, ...]:
    scores = _collect_scores(clips)
    thresholds = tuple(
        _round_threshold(_JOINT_FRACTION * np.quantile(column[column > 0], _HIGH_QUANTILE)) if column.any() else 0.0
        for column in scores.T
    )
    return thresholds if len(set(thresholds)) > 1 else max(thresholds, default=_FALLBACK_JOINT_CONFIDENCE)


def _measure_pose_confidence(clips: Sequence[Clip], config: CleaningConfig) -> float:
    scores = _collect_scores(clips)
    if not scores.size:
        return _FALLBACK_POSE_CONFIDENCE
    low, median = np.quantile(scores.sum(1) / np.count_nonzero(scores, 1), [_LOW_QUANTILE, 0.5])
    return _round_threshold(min(_POSE_FRACTION * median, _LOW_POSE_FRACTION * low))


def _measure_outlier_threshold(clips: Sequence[Clip], config: CleaningConfig) -> float:
    """Return the smallest threshold at which the filter changes almost none of ``clips``."""
    if not clips:
        return _OUTLIER_THRESHOLDS[0]
    dims, config = clips[0].keypoint.shape[-1], replace(config, sort_persons=False)
    arrays = Cleaner(config, dims).clean_arrays([build_raw_array(clip.keypoint, clip.score) for clip in clips])
    for threshold in _OUTLIER_THRESHOLDS:
        filtered = Cleaner(CleaningConfig(outlier_threshold=threshold), dims).clean_arrays(arrays)
        arrays = [array for array, result in zip(arrays, filtered, strict=True) if not np.array_equal(array, result)]
        if len(arrays) <= _MAX_FILTERED_FRACTION * len(clips):
            break
    return threshold


_MEASUREMENTS: dict[str, Callable[[Sequence[Clip], CleaningConfig], Any]] = {
    "min_joint_confidence": _measure_joint_confidence,
    "min_pose_confidence": _measure_pose_confidence,
    "outlier_threshold": _measure_outlier_threshold,
}


def describe_default_cleaning(clips: Sequence[Clip]) -> str:
    """Return a sentence on what the default configs' rules change in a sample of ``clips``, which may be recordings."""
    sample, counts = sample_clips(clips, _MAX_DESCRIBED_VALUES), CleaningCounts()
    config = resolve_cleaning([action for clip in sample for action in clip.get_action_clips()], DEFAULT_OPTIONS)
    cleaner = Cleaner(replace(config, sort_persons=False), clips[0].keypoint.shape[-1], counts=counts)
    cleaner.count_clips(sample)
    scope = f" in a sample of {len(sample):,}" if len(sample) < len(clips) else ""
    return f"Default cleaning will change {counts.format_changes()}{scope}."
