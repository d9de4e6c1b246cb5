"""Selection of the actors among a Kinect's bodies, which include false detections such as chairs and tables."""

from typing import NamedTuple

import numpy as np

_MAX_ACTORS = 2
_MAX_COORDINATE_METERS = 1000.0  # Larger values are sensor errors.
_MAX_MERGE_GAP_FRAMES, _MAX_MERGE_DISTANCE_METERS = 30, 0.3
_MAX_SPURIOUS_FRAMES = 10
_MIN_MOTION_METERS = 0.001
_WIDE_ASPECT_RATIO, _WIDE_FRAME_FRACTION = 0.8, 0.7


class Body(NamedTuple):
    """The track of one body id: ascending frame indices (T,) and poses (T, V, 3) in meters, with y up."""

    frames: np.ndarray
    poses: np.ndarray


def select_actors(bodies: list[Body], frame_count: int, joint_count: int) -> np.ndarray:
    """Merge fragmented tracks, drop false detections, and keep the two bodies with the most motion.

    Args:
        bodies: The tracks of one clip.
        frame_count: T.
        joint_count: V.

    Returns:
        (M, T, V, 3), in descending order of coordinate spread, as in MMAction2's converter.
    """
    bodies = [body for body in map(_drop_invalid_joints, bodies) if len(body.frames)]
    if len(bodies) > 1:
        bodies = _drop_false_detections(_merge_fragments(bodies))
    if len(bodies) > 1:
        bodies.sort(key=lambda body: -sum(body.poses[..., axis].std() for axis in range(3)))
    actors = np.zeros((max(len(bodies), 1), frame_count, joint_count, 3))
    for index, body in enumerate(bodies):
        actors[index, body.frames] = body.poses
    return actors


def _drop_invalid_joints(body: Body) -> Body:
    """Set invalid joints to zero, and remove the frames that have no valid joint."""
    poses = body.poses
    if not np.abs(poses).max() < _MAX_COORDINATE_METERS:
        poses = np.where((np.abs(poses) < _MAX_COORDINATE_METERS).all(-1, keepdims=True), poses, 0)
    valid_frames = poses.any((1, 2))
    return Body(body.frames[valid_frames], poses[valid_frames])


def _merge_fragments(bodies: list[Body]) -> list[Body]:
    """Append a track to one that ended nearby shortly before. The sensor assigns a new id after a brief loss."""
    merged: list[Body] = []
    for body in sorted(bodies, key=lambda body: body.frames[0]):
        candidates = [
            (np.linalg.norm(body.poses[0] - earlier.poses[-1], axis=-1).mean(), index)
            for index, earlier in enumerate(merged)
            if 0 < body.frames[0] - earlier.frames[-1] <= _MAX_MERGE_GAP_FRAMES
        ]
        distance, index = min(candidates, default=(np.inf, 0))
        if distance < _MAX_MERGE_DISTANCE_METERS:
            merged[index] = Body(*map(np.concatenate, zip(merged[index], body, strict=True)))
        else:
            merged.append(body)
    return merged


def _drop_false_detections(bodies: list[Body]) -> list[Body]:
    """Drop short, static and furniture-shaped tracks. Of those long enough, the one with the most motion is kept."""
    max_length = max(len(body.frames) for body in bodies)
    bodies = [body for body in bodies if len(body.frames) > min(_MAX_SPURIOUS_FRAMES, max_length / 2)]
    ranked = sorted(((_compute_motion(body), body) for body in bodies), key=lambda pair: -pair[0] * len(pair[1].frames))
    (primary_motion, primary), others = ranked[0], ranked[1:]
    moving = [body for motion, body in others if motion >= _MIN_MOTION_METERS or primary_motion < _MIN_MOTION_METERS]
    return [primary, *(body for body in moving if not _is_wide(body) or _is_wide(primary))][:_MAX_ACTORS]


def _compute_motion(body: Body) -> float:
    """Return the mean absolute deviation of the coordinates over time."""
    return float(np.abs(body.poses - body.poses.mean(0)).mean())


def _is_wide(body: Body) -> bool:
    width, height = np.ptp(body.poses[..., 0], axis=1), np.ptp(body.poses[..., 1], axis=1)
    return bool((width > _WIDE_ASPECT_RATIO * height).mean() > _WIDE_FRAME_FRACTION)
