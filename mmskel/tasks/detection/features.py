"""The input of the context network: poses, speeds and distances of each person in each time bin.

A bin's features depend only on its own frames and on earlier ones, so a stream and a whole recording give the same.
Lengths are in units of the recent mean body radius. NaN marks a value whose joints are missing.

Stored context networks depend on these definitions and their order, so a change needs a new key in ``ContextWeights``.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmskel.data.clip import Clip
from mmskel.data.metadata.events import BINS_PER_WINDOW

LOOKBACK_BINS = BINS_PER_WINDOW - 1  # the earlier bins that ``measure_bins`` needs. A live window has them.
RADIUS_BINS = 128  # the bins over which the body radius is averaged

# Larger skeletons are subsampled evenly: for all features, for distances within a person, and for those between two.
_MAX_JOINTS, _MAX_DISTANCE_JOINTS, _MAX_PARTNER_JOINTS = 32, 12, 5
_LENGTH_GAIN = 8  # lengths above the body radius divided by this are compressed logarithmically
_EPSILON = 1e-12


class FeatureConfig(NamedTuple):
    """What determines a model's features.

    Attributes:
        joint_count: V.
        dims: C, the number of coordinates.
        max_persons: The number of persons in the result. With more in a bin, those that moved most are selected.
        confidence_scale: The confidence of a certain joint, or None to have no feature for the confidence.
        has_actor: Whether the first person is the actor, who is always selected and stays first.
    """

    joint_count: int
    dims: int
    max_persons: int
    confidence_scale: float | None
    has_actor: bool

    def count_features(self) -> int:
        """Return F, the number of features of one person in one bin."""
        shape = (1, 1, self.joint_count, self.dims)
        points, confidence = gather_points(Clip("", np.ones(shape, np.float32)), np.arange(LOOKBACK_BINS + 1))
        measurements = measure_bins(points, confidence, 1, self)
        return measurements.lengths.shape[2] + measurements.ratios.shape[2]


class Measurements(NamedTuple):
    """The features of B bins before scaling.

    Attributes:
        lengths: (M, B, ...) values in the unit of the coordinates.
        ratios: (M, B, ...) values without a unit.
        radii: (B,), the mean distance of a joint from its person's centroid.
        person_mask: (M, B), true for a person with a valid joint in the bin.
    """

    lengths: NDArray
    ratios: NDArray
    radii: NDArray
    person_mask: NDArray


def _select_evenly(count: int, max_count: int) -> NDArray:
    return np.linspace(0, count - 1, min(count, max_count)).round().astype(int)


def _compute_norm(vectors: NDArray) -> NDArray:
    return np.sqrt(np.einsum("c...,c...->...", vectors, vectors))


def _compute_finite_mean(values: NDArray, axis: int) -> NDArray:
    """Like ``np.nanmean``, but faster and without a warning for an empty slice."""
    is_finite = np.isfinite(values)
    return np.where(is_finite, values, 0).sum(axis) / is_finite.sum(axis, dtype=np.float32)


def gather_points(recording: Clip, frames: NDArray) -> tuple[NDArray, NDArray]:
    """Return the coordinates (C, M, T, V) and confidences (M, T, V) of ascending ``frames`` (T,) in ``recording``.

    The coordinates are NaN for a missing joint, and for a frame outside the recording.
    """
    clamped = frames.clip(0, recording.keypoint.shape[1] - 1)
    crop = recording.slice_frames(slice(clamped[0], clamped[-1] + 1))
    indices, joints = clamped - clamped[0], _select_evenly(crop.keypoint.shape[2], _MAX_JOINTS)

    def gather_values(values: NDArray) -> NDArray:
        return values.take(indices, 1).take(joints, 2)

    valid_mask = gather_values(crop.get_valid_mask()) & (frames == clamped)[:, None]
    points = np.moveaxis(gather_values(crop.keypoint), 3, 0).astype(np.float32, order="C")
    confidence = 1 if crop.score is None else gather_values(crop.score)
    return np.where(valid_mask, points, np.float32(np.nan)), np.where(valid_mask, confidence, 0).astype(np.float32)


@np.errstate(all="ignore")
def measure_bins(points: NDArray, confidence: NDArray, bin_length: int, config: FeatureConfig) -> Measurements:
    """Measure all bins of the result of ``gather_points``, except for the first ``LOOKBACK_BINS``."""

    def split_bins(values: NDArray) -> NDArray:
        """(..., T, V) -> (bin_length, ..., B, V), since a reduction is fastest over the first axis."""
        return np.moveaxis(values.reshape(*values.shape[:-2], -1, bin_length, values.shape[-1]), -2, 0).copy()

    positions = _compute_finite_mean(split_bins(points), 0)
    displacements = np.diff(positions, axis=2, prepend=positions[:, :, :1])
    frame_steps = _compute_norm(np.diff(points, axis=2, prepend=points[:, :, :1]))
    path_lengths = _compute_finite_mean(split_bins(frame_steps), 0) * bin_length
    ratios: list[NDArray] = [split_bins(np.isfinite(points[0])).mean(0, dtype=np.float32)]
    if config.confidence_scale:
        ratios.append(split_bins(confidence).mean(0) / np.float32(config.confidence_scale))
    rows = _rank_persons(path_lengths, ratios[0].any(2), config)
    positions, displacements, path_lengths, *ratios = (
        _select_persons(values[..., LOOKBACK_BINS:, :], rows, config.max_persons)
        for values in (positions, displacements, path_lengths, *ratios)
    )
    centroids, travel = (_compute_finite_mean(values, 3)[..., None] for values in (positions, displacements))
    poses = positions - centroids
    joint_radii = _compute_norm(poses)
    joints = _select_evenly(positions.shape[3], _MAX_DISTANCE_JOINTS)
    first, second = (joints[indices] for indices in np.triu_indices(len(joints), 1))
    lengths = [
        *poses,
        *displacements,
        joint_radii,
        path_lengths,
        *map(_compute_norm, (positions[..., first] - positions[..., second], displacements, displacements - travel)),
        _compute_norm(travel),
        (displacements * poses).sum(0) / (joint_radii + _EPSILON),
        *(_measure_partners(positions, displacements, centroids, travel) if config.max_persons > 1 else ()),
    ]
    radii = _compute_finite_mean(_compute_finite_mean(joint_radii, 2), 0)
    return Measurements(np.concatenate(lengths, 2), np.concatenate(ratios, 2), radii, (ratios[0] > 0).any(2))


def _rank_persons(path_lengths: NDArray, person_mask: NDArray, config: FeatureConfig) -> NDArray | None:
    """Return the rows (max_persons, B) that moved most up to each measured bin, or None if all rows fit."""
    if len(person_mask) <= config.max_persons:
        return None
    totals = np.nan_to_num(_compute_finite_mean(path_lengths, 2)).cumsum(1, dtype=float)
    motion = np.where(person_mask[:, LOOKBACK_BINS:], totals[:, LOOKBACK_BINS:] - totals[:, :-LOOKBACK_BINS], -1)
    if config.has_actor:
        motion[0] = np.inf
    return np.argsort(-motion, 0)[: config.max_persons]


def _select_persons(values: NDArray, rows: NDArray | None, person_count: int) -> NDArray:
    """Reduce ``values`` (..., M, B, V) to ``rows`` or, without them, pad M to ``person_count``."""
    if rows is not None:
        return values[..., rows, np.arange(rows.shape[1]), :]
    padded = np.full((*values.shape[:-3], person_count, *values.shape[-2:]), np.nan, np.float32)
    padded[..., : values.shape[-3], :, :] = values
    return padded


def _measure_partners(positions: NDArray, displacements: NDArray, centroids: NDArray, travel: NDArray) -> list[NDArray]:
    """Relate each person to the nearest other one. The arguments are (C, M, B, V), with V of 1 for the last two."""
    distances = _compute_norm(centroids[:, :, None] - centroids[:, None])[..., 0]
    person_count, _, bin_count = distances.shape
    # A person without a partner selects an absent row, so that these features are NaN.
    distances = np.where(np.isnan(distances), np.finfo(np.float32).max, distances)
    distances[range(person_count), range(person_count)] = np.inf
    partners = slice(None), distances.argmin(1), np.arange(bin_count)
    joints = positions[..., _select_evenly(positions.shape[3], _MAX_PARTNER_JOINTS)]
    offsets = centroids[partners] - centroids
    return [
        _compute_norm(joints[..., None] - joints[partners][..., None, :]).reshape(person_count, bin_count, -1),
        _compute_norm(offsets),
        _compute_norm(travel[partners] - travel),
        (displacements * offsets).sum(0) / (_compute_norm(offsets) + _EPSILON),
    ]


@np.errstate(all="ignore")
def scale_measurements(measurements: Measurements, earlier_radii: NDArray) -> NDArray:
    """Return the features (M, B, F). ``earlier_radii`` are the ``radii`` of any number of directly preceding bins."""
    radii = np.concatenate([earlier_radii, measurements.radii], dtype=float)
    is_valid = radii > 0
    sums = np.stack([np.where(is_valid, radii, 0), is_valid]).cumsum(1)
    sums[:, RADIUS_BINS:] = sums[:, RADIUS_BINS:] - sums[:, :-RADIUS_BINS]
    gains = (_LENGTH_GAIN * sums[1] / sums[0])[len(earlier_radii) :, None].astype(np.float32)
    return np.concatenate([np.arcsinh(measurements.lengths * gains), measurements.ratios], 2)
