"""The number of frames, joints and persons that cleaning has changed."""

import threading
from dataclasses import dataclass

import numpy as np

_LOCK = threading.Lock()  # an exported model cleans on several threads


@dataclass
class CleaningCounts:
    """Running totals. A joint that the file itself marks as missing counts neither as present nor as changed."""

    frames: int = 0
    joints: int = 0
    persons: int = 0
    changed_frames: int = 0
    changed_joints: int = 0
    changed_persons: int = 0

    def add(self, present_mask: np.ndarray, changed_mask: np.ndarray, changed_person_count: int) -> None:
        """Count a clip or a batch.

        Args:
            present_mask: (..., M, T, V) mask of the input's joints.
            changed_mask: The same for those that were removed or moved.
            changed_person_count: The number of persons that were removed, left out or relinked.
        """
        has_pose = present_mask.any(-1)
        with _LOCK:
            self.frames += int(np.count_nonzero(has_pose.any(-2)))
            self.joints += int(np.count_nonzero(present_mask))
            self.persons += int(np.count_nonzero(has_pose.any(-1)))
            self.changed_frames += int(np.count_nonzero(changed_mask.any(-1).any(-2)))
            self.changed_joints += int(np.count_nonzero(changed_mask))
            self.changed_persons += changed_person_count

    def add_complete_clip(self, shape: tuple[int, ...], changed_person_count: int) -> None:
        """Count a clip of ``shape`` (M, T, V, C) whose joints are all present and unchanged."""
        person_count, frame_count, joint_count, _ = shape
        with _LOCK:
            self.frames += frame_count
            self.joints += person_count * frame_count * joint_count
            self.persons += person_count
            self.changed_persons += changed_person_count

    def format_changes(self) -> str:
        """Return the totals as the object of a sentence."""
        return (
            f"{self.changed_frames:,} of {self.frames:,} frames, {self.changed_joints:,} of {self.joints:,} joints "
            f"and {self.changed_persons:,} of {self.persons:,} persons"
        )
