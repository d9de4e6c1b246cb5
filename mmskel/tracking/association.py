"""Multi-person pose tracking by greedy matching, for files that list a frame's persons in arbitrary order."""

import numpy as np

from mmskel.data.valid_mask import compute_valid_mask
from mmskel.errors import InputError
from mmskel.limits import MAX_PERSONS

_MAX_DISTANCE = 0.5  # The gate between a track's predicted position and a detection, in body sizes.
_MAX_COAST_FRAMES = 5  # The number of frames for which an undetected track keeps its velocity.
_COAST_COST = 0.02  # Per coasted frame, so that the most recently detected track wins a near tie.
_EPSILON = 1e-9  # The body size of a pose with one joint.


def assign_track_ids(frames: np.ndarray, poses: np.ndarray, channels: str) -> np.ndarray:
    """Track the persons in a sequence of detections.

    Args:
        frames: (D,) the frame index of each of D detections, ascending.
        poses: (D, V, C) their keypoints.
        channels: The meaning of the C values, such as 'xyc'.

    Returns:
        (D,) track ids, with -1 for a detection that has no valid joint.
    """
    points = poses[..., : len(channels.removesuffix("c"))]
    valid_mask = compute_valid_mask(points, poses[..., -1] if channels.endswith("c") else None)
    track_ids = np.full(len(poses), -1)
    tracker = PoseTracker(points.shape[1], points.shape[2])
    valid_rows = np.flatnonzero(valid_mask.any(1))
    for rows in np.split(valid_rows, np.flatnonzero(np.diff(frames[valid_rows])) + 1) if valid_rows.size else ():
        frame_points = np.where(valid_mask[rows, :, None], points[rows], 0)
        track_ids[rows] = tracker.assign_detections(int(frames[rows[0]]), frame_points, valid_mask[rows])
    return track_ids


class PoseTracker:
    """An online tracker with a constant-velocity model. It keeps the ``MAX_PERSONS`` latest tracks in slots.

    Args:
        joint_count: V.
        coordinate_count: C, without a confidence.
        max_distance: The largest distance at which a detection matches a track, in body sizes.
    """

    def __init__(self, joint_count: int, coordinate_count: int, max_distance: float = _MAX_DISTANCE) -> None:
        self.max_distance = max_distance
        self.used_slot_count = self.next_track_id = 0
        self.track_ids = np.zeros(MAX_PERSONS, np.int64)
        self.points = np.zeros((MAX_PERSONS, joint_count, coordinate_count))
        self.valid_mask = np.zeros((MAX_PERSONS, joint_count), bool)
        self.centers = np.zeros((MAX_PERSONS, coordinate_count))
        self.velocities = np.zeros((MAX_PERSONS, coordinate_count))
        self.sizes = np.zeros(MAX_PERSONS)
        self.last_frames = np.zeros(MAX_PERSONS, np.int64)

    def assign_detections(self, frame: int, points: np.ndarray, valid_mask: np.ndarray) -> np.ndarray:
        """Match one frame's detections to tracks, lowest cost first. An unmatched detection starts a new track.

        Args:
            frame: The frame index, greater than that of the previous call.
            points: (M, V, C) coordinates, zero at invalid joints.
            valid_mask: (M, V), with at least one valid joint in each detection.

        Returns:
            (M,) track ids.
        """
        if len(points) > MAX_PERSONS:
            raise InputError(
                f"a frame has {len(points):,} persons, over the limit of {MAX_PERSONS}. Remove the bystanders."
            )
        points = points.astype(np.float64)
        box_max = np.where(valid_mask[..., None], points, -np.inf).max(1)
        sizes = np.linalg.norm(box_max - np.where(valid_mask[..., None], points, np.inf).min(1), axis=-1)
        centers = points.sum(1) / valid_mask.sum(1, keepdims=True)
        candidates = self._find_candidate_slots(centers, sizes)
        costs, shifts = self._compute_costs(candidates, frame, points, valid_mask, centers, sizes)
        slots = np.full(len(points), -1)
        while costs.size and np.isfinite(costs.min()):
            row, detection = divmod(int(costs.argmin()), len(points))
            slots[detection] = slot = candidates[row]
            velocity = shifts[row, detection] / (frame - self.last_frames[slot])
            self.velocities[slot] = (self.velocities[slot] + velocity) / 2
            costs[row] = costs[:, detection] = np.inf
        unmatched = np.flatnonzero(slots < 0)
        if unmatched.size:
            slots[unmatched] = self._start_tracks(len(unmatched), slots[slots >= 0])
        self.points[slots], self.valid_mask[slots] = points, valid_mask
        self.centers[slots], self.last_frames[slots] = centers, frame
        self.sizes[slots] = np.maximum(sizes, 0.9 * self.sizes[slots])  # Decay slowly under partial occlusion.
        return self.track_ids[slots]

    def _start_tracks(self, count: int, matched_slots: np.ndarray) -> np.ndarray:
        """Allocate ``count`` slots: unused ones first, then those of the least recently detected tracks."""
        last_frames = np.where(np.arange(MAX_PERSONS) < self.used_slot_count, self.last_frames, -1.0)
        last_frames[matched_slots] = np.inf
        slots = last_frames.argsort(kind="stable")[:count]
        self.track_ids[slots], self.velocities[slots], self.sizes[slots] = self.next_track_id + np.arange(count), 0, 0
        self.next_track_id += count
        self.used_slot_count = min(self.next_track_id, MAX_PERSONS)
        return slots

    def _find_candidate_slots(self, centers: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Gate the tracks by their centers alone. Every joint lies within one body size of its center."""
        used = slice(self.used_slot_count)
        coast_distances = _MAX_COAST_FRAMES * np.abs(self.velocities[used]).sum(1, keepdims=True)
        bounds = (2 + self.max_distance) * (np.maximum(self.sizes[used, None], sizes) + _EPSILON) + coast_distances
        return np.flatnonzero((np.abs(centers - self.centers[used, None]).max(-1) <= bounds).any(1))

    def _compute_costs(
        self,
        slots: np.ndarray,
        frame: int,
        points: np.ndarray,
        valid_mask: np.ndarray,
        centers: np.ndarray,
        sizes: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the matching costs (slots, M), infinite beyond ``max_distance``, and the shifts (slots, M, C)."""
        common_mask = self.valid_mask[slots, None] & valid_mask
        common_counts = common_mask.sum(-1)
        weights = common_mask / np.maximum(common_counts, 1)[..., None]
        joint_shifts = points - self.points[slots, None]
        center_shifts = centers - self.centers[slots, None]
        shifts = np.where(common_counts[..., None] > 0, (joint_shifts * weights[..., None]).sum(2), center_shifts)
        coast_frames = np.minimum(frame - self.last_frames[slots], _MAX_COAST_FRAMES)[:, None]
        predicted = (self.velocities[slots] * coast_frames)[:, None]
        scales = np.maximum(self.sizes[slots, None], sizes) + _EPSILON
        distances = np.minimum(np.linalg.norm(shifts - predicted, axis=-1), np.linalg.norm(shifts, axis=-1)) / scales
        residuals = (np.linalg.norm(joint_shifts - predicted[:, :, None], axis=-1) * weights).sum(-1) / scales
        costs = np.where(common_counts > 0, residuals, _MAX_DISTANCE + distances) + _COAST_COST * coast_frames
        return np.where(distances <= self.max_distance, costs, np.inf), shifts
