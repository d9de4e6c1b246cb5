"""The mask of the joints that a file does not mark as missing, which is the same for every model.

It takes arrays and tensors alike. ``docs/reference/cleaning.md`` states it in words.
"""

from functools import cache

import numpy as np

from mmskel.utils.array_namespace import (
    Array,
    arange_last_axis,
    argsort_true_first,
    compute_bounding_box,
    compute_box_distance,
    compute_masked_mean,
    compute_norm,
    get_array_namespace,
    merge_last_axes,
    move_channels_first,
    reduce_max,
    run_if_any,
    sort_last_axis,
    take_along_axis,
    to_float32,
)

_MAX_MAGNITUDE = 1e15  # Above it, a coordinate's square overflows float32. The comparison also rejects NaN and inf.
_MIN_REPEATS = 4
_FAR_DISTANCE, _ABRUPT_STEP = 0.5, 0.1  # in diagonals of the bounding box of a person's other points


def compute_valid_mask(keypoint: Array, score: Array | None, mask_placeholders: bool = True) -> Array:
    """Compute the mask of valid joints.

    Args:
        keypoint: Coordinates (T, V, C), (M, T, V, C) or (N, M, T, V, C).
        score: Confidences in that shape without C, if there are any.
        mask_placeholders: Whether a repeated point that stands for "missing" is detected.

    Returns:
        Booleans in the shape of ``keypoint`` without C.
    """
    if keypoint.ndim == 3:
        return compute_valid_mask(keypoint[None], None if score is None else score[None], mask_placeholders)[0]
    points = move_channels_first(keypoint)
    present_mask = compute_present_mask(points, None if score is None else to_float32(score))
    return remove_placeholders(points, present_mask) if mask_placeholders else present_mask


@np.errstate(over="ignore", invalid="ignore")
def compute_present_mask(points: Array, score: Array | None) -> Array:
    """Compute the mask of the joints that have a position, and a confidence that is positive or never set.

    Args:
        points: (C, ..., M, T, V) coordinates in float32.
        score: (..., M, T, V) confidences in float32, if there are any.
    """
    magnitude = abs(points).sum(0)
    has_position = (magnitude > 0) & (magnitude < _MAX_MAGNITUDE) & (points != -1).any(0)
    if score is None:
        return has_position
    is_positive = has_position & (score > 0)
    is_ever_set = (is_positive | (has_position & (score < 0))).any(-2).any(-2)[..., None, None, :]
    return is_positive | (has_position & ~is_ever_set)


@np.errstate(over="ignore", invalid="ignore")
def remove_placeholders(points: Array, valid_mask: Array) -> Array:
    """Remove from ``valid_mask`` the joints of ``points`` (C, ..., M, T, V) at a point that stands for "missing"."""
    hashes = _hash_points(points, valid_mask)
    # The sort is expensive, and needless unless some joint equals that of the previous frame or the previous joint.
    repeats_frame, repeats_joint = hashes[..., 1:, :] == hashes[..., :-1, :], hashes[..., 1:] == hashes[..., :-1]
    has_repeats = (merge_last_axes(repeats_frame).any(-1) | merge_last_axes(repeats_joint).any(-1))[..., None, None]
    return run_if_any(
        has_repeats, lambda: valid_mask & ~(has_repeats & _find_placeholders(points, valid_mask, hashes)), valid_mask
    )


@np.errstate(over="ignore", invalid="ignore")
def compute_pose_mask(keypoint: np.ndarray, score: np.ndarray | None) -> np.ndarray:
    """Return ``compute_valid_mask(keypoint, score).any(-1)`` for ``keypoint`` (M, T, V, C), usually much faster."""
    points = move_channels_first(keypoint)
    valid_mask = compute_present_mask(points, None if score is None else to_float32(score))
    hashes = _hash_points(points, valid_mask)
    # A person has at most one placeholder, so it can empty only a pose whose joints are all at one point.
    if (np.fmin.reduce(hashes, -1) == np.fmax.reduce(hashes, -1)).any():
        valid_mask = remove_placeholders(points, valid_mask)
    return np.asarray(valid_mask.any(-1))


def _hash_points(points: Array, valid_mask: Array) -> Array:
    """Return a value (..., T, V) that is equal for equal ``points`` (C, ..., T, V), and NaN outside ``valid_mask``."""
    hashes = points[0]
    for coordinate in points[1:]:
        hashes = hashes * 0.7548777 + coordinate
    return get_array_namespace(points).where(valid_mask, hashes, np.nan)


def _find_placeholders(points: Array, valid_mask: Array, hashes: Array) -> Array:
    """Return a mask (..., T, V) of the joints at a person's most frequent point, if that stands for "missing".

    Exact repeats alone are no evidence: integer pixels, a planted foot and a root fixed by normalization all give them.
    """
    xp = get_array_namespace(points)
    sorted_hashes = sort_last_axis(merge_last_axes(xp.where(valid_mask, hashes, np.inf)))
    if xp is np:  # Rounded coordinates often repeat by chance, but rarely _MIN_REPEATS times.
        run_starts, run_ends = sorted_hashes[..., : 1 - _MIN_REPEATS], sorted_hashes[..., _MIN_REPEATS - 1 :]
        if not ((run_starts == run_ends) & (run_ends < np.inf)).any():
            return np.zeros_like(valid_mask)
    mode, mode_count, second_count = _find_mode(sorted_hashes)
    is_repeated = (mode_count >= _MIN_REPEATS) & (mode_count > second_count) & (second_count > 0)
    is_mode, points = valid_mask & (hashes == mode[..., None]), xp.where(valid_mask, points, 0.0)
    low, high = compute_bounding_box(merge_last_axes(points), merge_last_axes(valid_mask & ~is_mode))
    diagonal = compute_norm(high - low)
    is_far = (
        compute_box_distance(
            compute_masked_mean(merge_last_axes(points), merge_last_axes(is_mode))[..., None], low, high
        )
        > _FAR_DISTANCE * diagonal
    )
    is_shared = (is_mode.any(-2).sum(-1)[..., None] > 1) & (mode_count >= _MIN_REPEATS * second_count)
    steps = compute_norm(points[..., 1:, :] - points[..., :-1, :])
    is_transition = valid_mask[..., 1:, :] & valid_mask[..., :-1, :] & (is_mode[..., 1:, :] ^ is_mode[..., :-1, :])
    transition_step = compute_masked_mean(merge_last_axes(steps), merge_last_axes(is_transition))[..., None]
    is_abrupt = (transition_step > _ABRUPT_STEP * diagonal) & (mode_count >= 2 * second_count)
    return is_mode & (is_repeated & (is_far | is_shared | is_abrupt))[..., None]


def _find_mode(sorted_rows: Array) -> tuple[Array, Array, Array]:
    """Return the mode of each row's finite values, its count and the second highest count, each (..., 1)."""
    xp, index = get_array_namespace(sorted_rows), arange_last_axis(sorted_rows)
    is_finite = sorted_rows < np.inf
    finite_count = is_finite.sum(-1)[..., None]
    is_run_start = is_finite & ((sorted_rows != xp.roll(sorted_rows, 1, -1)) | (index == 0))
    run_starts = xp.where(index < is_run_start.sum(-1)[..., None], argsort_true_first(is_run_start), finite_count)
    run_lengths = xp.concatenate([run_starts[..., 1:], finite_count], -1) - run_starts
    longest_run = run_lengths.argmax(-1)[..., None]
    second_count = reduce_max(xp.where(index == longest_run, 0, run_lengths))
    return (
        take_along_axis(sorted_rows, take_along_axis(run_starts, longest_run)),
        take_along_axis(run_lengths, longest_run),
        second_count,
    )


def is_first_pose_valid(keypoint: np.ndarray, score: np.ndarray | None) -> bool:
    """Test a fast sufficient condition for ``compute_valid_mask`` to find a valid joint. Most clips satisfy it.

    Args:
        keypoint: (M, T, V, C) coordinates, of which only the first pose is read.
        score: (M, T, V) confidences, if there are any.
    """
    points = (point for point in keypoint[0, 0].tolist() if 0 < sum(map(abs, point)) < 1e14 and point[0] != -1)
    first_point = next(points, None)
    has_two_points = any(point != first_point for point in points)  # At most one of them is a placeholder.
    return has_two_points and (score is None or bool(score[0, 0].min() > 0))


def are_all_joints_present(keypoint: np.ndarray) -> bool:
    """Test a fast sufficient condition for ``compute_present_mask`` to be all true for ``keypoint`` without scores.

    The coordinates of a missing joint are all 0 or all -1, or one is out of range. Non-negative floats have the order
    of their bit patterns, so this needs no conversion from float16.
    """
    limit = _get_magnitude_limit(keypoint.dtype)
    doubled_bits = keypoint.view(limit.dtype) << 1  # without the sign
    x, y, last = (doubled_bits[..., axis] for axis in (0, 1, -1))
    return keypoint.size > 0 and bool(doubled_bits.max() <= limit) and not ((x == y) & (x == last)).any()


@cache
def _get_magnitude_limit(dtype: np.dtype) -> np.ndarray:
    """Return the bit pattern, without the sign, of a finite coordinate that is within range in any joint."""
    return np.array(min(_MAX_MAGNITUDE / 10, float(np.finfo(dtype).max)), dtype).view(f"u{dtype.itemsize}") << 1


def mark_zero_scores_missing(score: np.ndarray, is_ever_set: Array) -> np.ndarray:
    """Mark zero confidences as missing in a slice of a recording, which alone cannot tell zero from never set.

    Args:
        score: (..., V) confidences of the slice.
        is_ever_set: (V,) mask of the joints that have a confidence anywhere in the recording.

    Returns:
        ``score`` with -1 where such a joint's confidence is not positive.
    """
    return np.where(is_ever_set & ~(score > 0), -1, score)
