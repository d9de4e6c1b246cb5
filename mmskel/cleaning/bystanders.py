"""Classify tracks as actor, passive or bystander by motion magnitude.

Throughout, ``points`` is (C, ..., M, T, V), ``valid_mask`` is (..., M, T, V), and ``radius`` is each person's body
radius, (..., M, 1).
"""

from mmskel.utils.array_namespace import (
    Array,
    arange_last_axis,
    clamp_min,
    compute_bounding_box,
    compute_box_distance,
    compute_masked_mean,
    get_array_namespace,
    reduce_max,
    run_if_any,
    to_float32,
)

_MIN_ACTOR_MOTION = 0.1  # in body radii
_MAX_PASSIVE_MOTION_FRACTION = 0.3  # of the actor's motion
_MAX_BYSTANDER_MOTION = 0.15  # in body radii; a bystander is passive too
_MIN_ACTOR_FRAME_FRACTION = 0.25  # of the frame count of the longest track
_JITTER_WEIGHT = 0.75  # of the squared step between frames; at 0.5, pure jitter would have zero mean motion
_MIN_REACH, _MAX_REACH = 0.3, 1.5  # in the actor's body radii


def compute_motion_magnitude(points: Array, valid_mask: Array, radius: Array) -> Array:
    """Compute each person's motion magnitude: the largest standard deviation of a joint, corrected for jitter.

    Args:
        points: (C, ..., M, T, V) coordinates.
        valid_mask: (..., M, T, V).
        radius: (..., M, 1) body radii.

    Returns:
        (..., M), in body radii.
    """
    xp = get_array_namespace(points)
    variance = compute_masked_mean(
        ((points - compute_masked_mean(points, valid_mask, -2)[..., None, :]) ** 2).sum(0), valid_mask, -2
    )
    step_mask = valid_mask[..., 1:, :] & valid_mask[..., :-1, :]
    jitter = compute_masked_mean(((points[..., 1:, :] - points[..., :-1, :]) ** 2).sum(0), step_mask, -2)
    deviation = xp.sqrt(clamp_min(reduce_max(variance - _JITTER_WEIGHT * jitter), 0))
    return xp.where(radius > 0, deviation / clamp_min(radius, 1e-20), 0.0)[..., 0]


def classify_roles(motion: Array, valid_mask: Array) -> tuple[Array, Array]:
    """Find the main actor, and the persons who are passive in comparison.

    Args:
        motion: (..., M) motion magnitudes.
        valid_mask: (..., M, T, V).

    Returns:
        The boolean masks ``is_actor`` and ``is_passive``, each (..., M).
    """
    frame_counts = to_float32(valid_mask.any(-1)).sum(-1)
    candidate_motion = motion * to_float32(frame_counts >= _MIN_ACTOR_FRAME_FRACTION * reduce_max(frame_counts))
    actor_motion = reduce_max(candidate_motion)
    is_actor = arange_last_axis(candidate_motion) == candidate_motion.argmax(-1)[..., None]
    return is_actor, (motion < _MAX_PASSIVE_MOTION_FRACTION * actor_motion) & (actor_motion > _MIN_ACTOR_MOTION)


def find_bystanders(points: Array, valid_mask: Array, radius: Array) -> Array:
    """Find the static persons whom the actor does not touch, reach for, approach or leave.

    Args:
        points: (C, ..., M, T, V) coordinates.
        valid_mask: (..., M, T, V).
        radius: (..., M, 1) body radii.

    Returns:
        A boolean mask (..., M).
    """
    motion = compute_motion_magnitude(points, valid_mask, radius)
    is_actor, is_passive = classify_roles(motion, valid_mask)
    is_static = is_passive & (motion < _MAX_BYSTANDER_MOTION)
    return run_if_any(is_static, lambda: is_static & ~_is_within_reach(points, valid_mask, radius, is_actor), is_static)


def _is_within_reach(points: Array, valid_mask: Array, radius: Array, is_actor: Array) -> Array:
    """Return a mask (..., M) of the persons whose mean pose a joint of the actor comes close to in any frame."""
    xp = get_array_namespace(points)
    actor_mask = (valid_mask & is_actor[..., None, None]).any(-3)[..., None, :, :]
    actor_points = (points * to_float32(is_actor)[..., None, None]).sum(-3)[..., None, :, :]
    actor_radius = compute_masked_mean(radius[..., 0], is_actor)[..., None, None]
    low, high = compute_bounding_box(compute_masked_mean(points, valid_mask, -2), valid_mask.any(-2))
    distances = xp.amin(
        xp.where(actor_mask, compute_box_distance(actor_points, low[..., None], high[..., None]), 1e16), -1
    )
    max_distance = reduce_max(xp.where(actor_mask.any(-1), distances, 0.0))
    reach = xp.minimum(xp.maximum(max_distance / 2, _MIN_REACH * actor_radius), _MAX_REACH * actor_radius)
    return (distances < reach).any(-1)
