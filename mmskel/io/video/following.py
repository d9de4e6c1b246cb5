"""Online tracking of MediaPipe's detections, which come in arbitrary order and sometimes include duplicates."""

import numpy as np
from numpy.typing import NDArray

from mmskel.io.video.estimator import Estimator
from mmskel.tracking.association import PoseTracker


class Follower:
    """Assigns a track id to each person in a stream of frames, causally and in constant memory.

    It uses only x and y: MediaPipe's z jumps whenever its estimate of the facing direction flips.

    Args:
        estimator: The estimator that produces the detections.
    """

    def __init__(self, estimator: Estimator) -> None:
        self.estimator, self.frame_index = estimator, -1
        self.tracker = PoseTracker(len(estimator.spec.layout.joints), 2, estimator.spec.max_track_distance)

    def push(self, landmarks: NDArray) -> dict[int, NDArray]:
        """Track the next frame.

        Args:
            landmarks: (M, V, C), as the estimator's ``detect`` returns them.

        Returns:
            The layout's joints (V, C) by track id, which is the input of ``LiveTracks.push``.
        """
        self.frame_index += 1
        poses = self._drop_duplicates(landmarks[np.isfinite(landmarks).all((1, 2))])
        if not len(poses):
            return {}
        track_ids = self.tracker.assign_detections(self.frame_index, poses[..., :2], np.ones(poses.shape[:2], bool))
        return dict(zip(track_ids.tolist(), self.estimator.select_joints(poses), strict=True))

    def _drop_duplicates(self, poses: NDArray) -> NDArray:
        """Drop each pose whose center is close to that of an earlier one."""
        if len(poses) < 2:
            return poses
        centers, sizes = poses[..., :2].mean(1), np.linalg.norm(np.ptp(poses[..., :2], axis=1), axis=-1)
        distances = np.linalg.norm(centers[:, None] - centers, axis=-1)
        is_duplicate = distances < self.estimator.spec.duplicate_distance * np.maximum.outer(sizes, sizes)
        return poses[~np.tril(is_duplicate, -1).any(1)]
