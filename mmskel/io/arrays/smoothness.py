"""Smoothness measures that identify the frame axis: values change little between frames, and much between persons."""

import math
import statistics

import numpy as np

_NEUTRAL_ROUGHNESS = 0.5  # For an axis of length one: between the roughness of frames and that of persons.
MAX_FRAME_ROUGHNESS = _NEUTRAL_ROUGHNESS / 2
_STATIC_ROUGHNESS = 0.1  # An estimator's jitter on a body at rest.
_LAG, _LAG_RATIO = 5, 0.7
_SAMPLE_COUNT = 32


def subsample(values: np.ndarray) -> np.ndarray:
    """Return up to 32 evenly spaced entries along each of the first two axes of ``values``."""
    return values[:: len(values) // _SAMPLE_COUNT + 1, :: values.shape[1] // _SAMPLE_COUNT + 1]


def compute_roughness(values: np.ndarray) -> float:
    """Return the median first difference along axis 0 of (A, B, V, C) ``values``, relative to the pose size."""
    if len(values) == 1:
        return _NEUTRAL_ROUGHNESS
    starts = np.arange(0, len(values) - 1, len(values) // _SAMPLE_COUNT + 1)
    columns = slice(None, None, values.shape[1] // _SAMPLE_COUNT + 1)
    with np.errstate(all="ignore"):
        before = np.nan_to_num(values[starts, columns, :, :2].astype(np.float32))
        after = np.nan_to_num(values[starts + 1, columns, :, :2].astype(np.float32))
        valid_mask = before.any((2, 3)) & after.any((2, 3))
        differences = np.abs(after - before).mean((2, 3)) / before.std(2).mean(2)
    differences = differences[valid_mask & np.isfinite(differences)]
    return float(np.median(differences)) if differences.size else math.inf


def is_smooth_sequence(poses: np.ndarray) -> bool:
    """Return whether (A, V, C) ``poses`` are consecutive frames of one person, rather than several persons."""
    return len(poses) > 2 and poses.size > 0 and compute_roughness(poses[:, None]) < MAX_FRAME_ROUGHNESS


def is_continuous_motion(poses: np.ndarray) -> bool:
    """Return whether (T, M, V, C) ``poses`` barely change, or change less in one frame than in several."""
    roughness = compute_roughness(poses)
    if not _STATIC_ROUGHNESS < roughness < math.inf:
        return True
    lag = min(_LAG, len(poses) - 1)
    lagged = statistics.median(compute_roughness(poses[start::lag]) for start in range(min(lag, len(poses) - lag)))
    return roughness < min(_NEUTRAL_ROUGHNESS, _LAG_RATIO * lagged)


def compute_bone_ratio(values: np.ndarray, bones: tuple[tuple[int, int], ...]) -> float:
    """Return the mean length of ``bones`` in (M, T, V, C) ``values`` relative to the pose size, or NaN if unknown."""
    parents, children = np.array(bones, int).reshape(-1, 2).T
    with np.errstate(all="ignore"):
        points = subsample(values)[..., :2].astype(np.float64)
        points[(points == 0).all(-1) | (points == -1).all(-1)] = np.nan
        lengths = np.linalg.norm(points[:, :, parents] - points[:, :, children], axis=-1)
        centers = np.nansum(points, 2, keepdims=True) / np.isfinite(points).sum(2, keepdims=True)
        radii = np.linalg.norm(points - centers, axis=-1)
        mean_length, mean_radius = (np.nansum(array) / np.isfinite(array).sum() for array in (lengths, radii))
        return float(mean_length / mean_radius)


def compute_median_second_difference(values: np.ndarray, axis: int) -> float:
    """Return the median second difference of x and y along ``axis`` of (M, T, V, C) ``values``, or NaN if all are 0.

    Along the frame axis it is small even for fast motion, as long as the motion is smooth.
    """
    with np.errstate(all="ignore"):
        points = np.moveaxis(values[..., :2], axis, 0).astype(np.float32)
        points[(points == 0).all(-1) | (points == -1).all(-1)] = np.nan
        points = points[np.isfinite(points).any((1, 2, 3))]
        differences = np.linalg.norm(np.diff(points, 2, axis=0), axis=-1)
    differences = differences[np.isfinite(differences) & (differences > 0)]
    return float(np.median(differences)) if differences.size else math.nan
