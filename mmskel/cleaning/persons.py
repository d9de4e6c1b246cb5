"""Reordering of persons: undoing id swaps between tracks, and sorting by activity.

Throughout, ``points`` is (C, ..., M, T, V) with zeros for missing joints, ``valid_mask`` is (..., M, T, V), and
``radius`` is each person's body radius, (..., M, 1).
"""

import numpy as np

from mmskel.limits import MAX_CLIP_FRAMES
from mmskel.utils.array_namespace import (
    Array,
    arange_last_axis,
    clamp_min,
    compute_masked_mean,
    compute_norm,
    get_array_namespace,
    merge_last_axes,
    reduce_max,
    run_if_any,
    take_along_axis,
    take_rows,
    to_float32,
)

_APPEARANCE_COST = 2.0  # in body radii: the step that a pose counts as when it appears or disappears
_MIN_SWAP_GAIN = 1.0  # in body radii
_SWAPPED_STEP_WEIGHT = 3.0  # a swap must shorten the steps by at least this factor
_MAX_PAIRS = 1 << 20  # of the persons in one chunk of frames

_TRANSLATION_WEIGHT = 0.2  # onlookers sway and drift, so moving as a whole counts less than moving a limb
_JITTER_WEIGHT = 0.5  # of the squared step between frames, which cancels the variance of independent noise
_MIN_VARIANCE_FRACTION = 0.05  # motion at a low frame rate resembles noise, and must not be cancelled entirely
_MIN_FRAME_FRACTION = 0.25  # of the longest track; a shorter track ranks below all longer ones
_DISTANCE_WEIGHT = 0.3  # per body radius, against the fourth root of the activity
_SIZE_WEIGHT = 0.01  # of static persons, the largest is first


def find_track_rows(points: Array, valid_mask: Array, radius: Array) -> Array:
    """Follow each person through id swaps. Return the row (..., M, T) that holds each person in each frame."""
    xp = get_array_namespace(points)
    centers, is_present = compute_masked_mean(points, valid_mask).swapaxes(-1, -2), valid_mask.any(-1).swapaxes(-1, -2)
    frames, rows = arange_last_axis(valid_mask[..., 0]), arange_last_axis(is_present)
    previous = clamp_min(frames - 1, 0)
    operands = centers[..., previous, :], centers, is_present[..., previous, :], is_present
    scale = reduce_max(radius[..., 0])[..., None, None]
    if xp is np:  # in chunks of frames, since the memory is quadratic in M
        size = max(1, _MAX_PAIRS // (is_present[..., 0, :].size * len(rows)))
        chunks = ([x[..., start : start + size, :] for x in operands] for start in range(0, len(frames), size))
        successors = np.concatenate([_match_rows(scale, *chunk) for chunk in chunks], -2)
    else:
        successors = _match_rows(scale, *operands)

    def compose_permutations() -> Array:
        """Compute the prefix products by doubling. The first frame's permutation is the identity."""
        result = successors
        for level in range((len(frames) if xp is np else MAX_CLIP_FRAMES).bit_length()):
            result = take_along_axis(result, result[..., clamp_min(frames - 2**level, 0), :])
        return result

    return run_if_any(successors != rows, compose_permutations, successors).swapaxes(-1, -2)


def _match_rows(scale: Array, before: Array, after: Array, was_present: Array, is_present: Array) -> Array:
    """Return the row (..., T, M) in which each row continues: its own, or one that it is exchanged with.

    Args:
        scale: (..., 1, 1, 1) body radius.
        before: (C, ..., T, M) centroids in the previous frame.
        after: The same in the current frame.
        was_present: (..., T, M) mask of the rows that had a person in the previous frame.
        is_present: The same in the current frame.
    """
    xp, rows = get_array_namespace(before), arange_last_axis(is_present)
    steps = xp.where(
        was_present[..., None] & is_present[..., None, :],
        compute_norm(before[..., None] - after[..., None, :]),
        to_float32(was_present[..., None] ^ is_present[..., None, :]) * _APPEARANCE_COST * scale,
    )
    own_steps = (steps * to_float32(rows[:, None] == rows)).sum(-1)
    gains = own_steps[..., None] + own_steps[..., None, :] - _SWAPPED_STEP_WEIGHT * (steps + steps.swapaxes(-1, -2))
    partners = gains.argmax(-1)
    is_swap = (xp.amax(gains, -1) > _MIN_SWAP_GAIN * scale[..., 0]) & (take_along_axis(partners, partners) == rows)
    return xp.where(is_swap, partners, rows)


def rank_persons(points: Array, valid_mask: Array, radius: Array) -> Array:
    """Return the rows (..., M) by descending activity, with short tracks and then absent persons last."""
    xp = get_array_namespace(points)
    displacement = points - compute_masked_mean(points, valid_mask, -2)[..., None, :]
    translation = compute_masked_mean(displacement, valid_mask)[..., None]
    is_present = valid_mask.any(-1)
    deviation = _compute_deviation(displacement - translation, valid_mask)
    deviation = deviation + _TRANSLATION_WEIGHT * _compute_deviation(translation, is_present[..., None])
    radius, frame_counts = radius[..., 0], to_float32(is_present).sum(-1)
    coverage = frame_counts / clamp_min(reduce_max(frame_counts), 1)
    relative_size = radius / clamp_min(reduce_max(radius), 1e-20)
    activity = (
        xp.where(radius > 0, deviation / clamp_min(radius, 1e-20), 0.0) + _SIZE_WEIGHT * relative_size
    ) * coverage**0.5
    tier = to_float32(coverage > 0) + to_float32(coverage >= _MIN_FRAME_FRACTION)
    # The other persons count less the farther they are from the most active one, whose partner may be static.
    is_first = arange_last_axis(tier) == (tier + activity / (1 + activity)).argmax(-1)[..., None]
    centers = compute_masked_mean(merge_last_axes(points), merge_last_axes(valid_mask))
    distance = compute_norm(centers - compute_masked_mean(centers, is_first)[..., None])
    activity = activity**0.25 / (1 + _DISTANCE_WEIGHT * distance / clamp_min(reduce_max(radius), 1e-20))
    return xp.argsort(-(tier + activity / (1 + activity)))


def _compute_deviation(displacement: Array, valid_mask: Array) -> Array:
    """Return the largest standard deviation (..., M) of a joint, without jitter, from its offsets from its mean."""
    xp = get_array_namespace(displacement)
    variance = compute_masked_mean((displacement * displacement).sum(0), valid_mask, -2)
    steps = displacement[..., 1:, :] - displacement[..., :-1, :]
    jitter = compute_masked_mean((steps * steps).sum(0), valid_mask[..., 1:, :] & valid_mask[..., :-1, :], -2)
    return xp.sqrt(xp.amax(xp.maximum(variance - _JITTER_WEIGHT * jitter, _MIN_VARIANCE_FRACTION * variance), -1))


def gather_poses(values: Array, rows: Array) -> Array:
    """Reorder the persons of ``values`` (C, ..., M, T, V) by the source ``rows``, (..., M, T) or (..., M, 1)."""
    person_count, frame_count, joint_count = values.shape[-3:]
    clips = arange_last_axis(rows[..., 0, 0].reshape(-1)).reshape(*rows.shape[:-2], 1, 1)
    index = (clips * person_count + rows) * frame_count + arange_last_axis(values[..., 0])
    return take_rows(values.reshape(values.shape[0], -1, joint_count), index)
