"""Outlier removal: a Hampel filter over the frames in which a person is present.

An outlier is a joint or a body that a tracker briefly misplaced. A running median follows a cut and a steady movement,
and ignores up to three outlier frames in seven.
"""

import numpy as np

from mmskel.utils.array_namespace import (
    Array,
    arange_last_axis,
    argsort_true_first,
    clamp_min,
    compute_masked_mean,
    compute_norm,
    get_array_namespace,
    run_if_any,
    take_along_axis,
    take_rows,
    to_float32,
)

_WINDOW_SIZE = 7
# An outlier deviates from the median by more than a threshold in body radii, plus a multiple of the body's typical
# step between frames.
_BODY_THRESHOLD, _JOINT_THRESHOLD, _STEP_MULTIPLE = 0.75, 2.0, 5.0


def apply_hampel_filter(points: Array, valid_mask: Array, radius: Array) -> Array:
    """Replace the outliers among ``points`` by their running median.

    Args:
        points: (C, ..., T, V) coordinates.
        valid_mask: (..., T, V).
        radius: (..., 1) body radii.

    Returns:
        (C, ..., T, V).
    """
    xp, is_present = get_array_namespace(points), valid_mask.any(-1)
    frame_count = is_present.shape[-1]
    rank, present_count = is_present.cumsum(-1) - 1, clamp_min(is_present.sum(-1)[..., None], 1)
    # Each person's frames as row indices of ``flat_points``, those in which the person is present first.
    first_row = frame_count * arange_last_axis(present_count.reshape(-1)).reshape(present_count.shape)
    present_rows = first_row + argsort_true_first(is_present)
    flat_points = xp.where(valid_mask, points, np.nan).reshape(points.shape[0], -1, points.shape[-1])

    steps = compute_norm(points - take_rows(flat_points, take_along_axis(present_rows, abs(rank - 1) % present_count)))
    step_mask = valid_mask & ~xp.isnan(steps)
    steps = xp.where(step_mask, steps, 0.0)
    body_step = (
        compute_masked_mean(xp.sqrt(steps), step_mask) ** 2
    )  # a power mean, which is robust to a few outlier joints
    is_jump = (body_step > _BODY_THRESHOLD * radius) | (steps > _JOINT_THRESHOLD * radius[..., None]).any(-1)

    def replace_outliers() -> Array:
        start = clamp_min(xp.minimum(rank - _WINDOW_SIZE // 2, present_count - _WINDOW_SIZE), 0)
        window = xp.stack(
            [take_along_axis(present_rows, (start + offset) % present_count) for offset in range(_WINDOW_SIZE)]
        )
        neighbors = take_rows(flat_points, window)
        neighbors = xp.where(xp.isnan(neighbors), points[:, None], neighbors)
        median = _select_kth_smallest([neighbors[:, offset] for offset in range(_WINDOW_SIZE)], _WINDOW_SIZE // 2)
        tolerance = _STEP_MULTIPLE * _select_kth_smallest(list(body_step.reshape(-1)[window]), 1)
        deviation = compute_norm(points - median) - tolerance[..., None]
        is_body_outlier = (
            compute_masked_mean(to_float32(deviation > _BODY_THRESHOLD * radius[..., None]), valid_mask) > 0.5
        )
        is_outlier = is_body_outlier[..., None] | (deviation > _JOINT_THRESHOLD * radius[..., None])
        is_near_jump = is_jump.reshape(-1)[window].any(0) & (radius > 0)
        return xp.where(is_outlier & valid_mask & is_near_jump[..., None], median, points)

    return run_if_any(is_jump, replace_outliers, points)


def _select_kth_smallest(values: list[Array], k: int) -> Array:
    """Return the elementwise ``k``-th smallest of ``values``, counting from 0. This is far faster than a sort."""
    xp = get_array_namespace(values[0])
    for low in range(k + 1):
        for high in range(low + 1, len(values)):
            values[low], values[high] = xp.minimum(values[low], values[high]), xp.maximum(values[low], values[high])
    return values[k]
