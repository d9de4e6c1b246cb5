"""Correction of a hand's side, which estimators classify anew in each frame."""

import numpy as np

from mmskel.tracking.association import assign_track_ids

_MAX_GAP_FRAMES = 5  # After a longer absence, a hand at the same position may be the other one.


def vote_hand_sides(frames: np.ndarray, sides: np.ndarray, poses: np.ndarray, channels: str) -> np.ndarray:
    """Give each run of frames that show one continuously moving hand the majority side of that run.

    Frames with several hands keep their sides, since tracking by position can exchange hands that cross.

    Args:
        frames: (D,) the frame index of each of D detections.
        sides: (D,) the index of each detection's side.
        poses: (D, V, C) their keypoints.
        channels: The meaning of the C values, such as 'xyz'.

    Returns:
        (D,) side indices, with -1 for a detection that has no valid joint.
    """
    order = frames.argsort(kind="stable")
    tracks = assign_track_ids(frames[order], poses[order], channels)
    order, tracks = order[tracks >= 0], tracks[tracks >= 0]
    result = np.full(len(sides), -1)
    result[order] = sides[order]
    is_alone = np.bincount(frames[order])[frames[order]] == 1
    is_continued = is_alone[:-1] & is_alone[1:] & (np.diff(tracks) == 0) & (np.diff(frames[order]) <= _MAX_GAP_FRAMES)
    for run in np.split(order, np.flatnonzero(~is_continued) + 1):
        if len(run) > 1:
            result[run] = np.bincount(sides[run]).argmax()
    return result
