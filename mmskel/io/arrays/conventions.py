"""Arrays whose shape identifies an estimator with a channel or joint order other than the documented one."""

import numpy as np

from mmskel.errors import InputError
from mmskel.io.arrays.smoothness import subsample
from mmskel.layouts.joint_order import HOLISTIC_PARTS

HOLISTIC_JOINT_COUNT = HOLISTIC_PARTS["right_hand"].stop
MOVENET_FRAME_SHAPE = (1, 1, 17, 3)
_MAX_NORMALIZED_VALUE = 1.5  # A joint outside the image exceeds 1.
_FACE_IN_ANY_ORDER = range(75, 468)  # The 468 face points start at an index from 0 to 75.
_EXTENT_RATIO = 1.3


def is_movenet_output(array: np.ndarray) -> bool:
    """Return whether ``array`` stacks MoveNet's outputs, which hold y, x and confidence from 0 to 1.

    Raises:
        InputError: It has that shape but other units, and the body is longer along the first channel.
    """
    if array.shape[1:] != MOVENET_FRAME_SHAPE or not array.size:
        return False
    poses = subsample(array)[:, 0, 0]
    if not (poses > _MAX_NORMALIZED_VALUE).any():
        return True
    first_extent, second_extent = _sum_extents(poses)
    if first_extent > _EXTENT_RATIO * second_extent:
        raise InputError(
            f"the shape {array.shape} is MoveNet's, which has y before x, but the values were rescaled. "
            "State their order: --channels yxc or --channels xyc."
        )
    return False


def validate_holistic_order(values: np.ndarray, requires_evidence: bool) -> None:
    """Verify that MediaPipe Holistic's points start with the body and then the face, which is the most compact part.

    Args:
        values: (M, T, 543, C).
        requires_evidence: Whether to reject also values that neither confirm nor contradict that order.
    """
    poses = subsample(values).reshape(-1, *values.shape[2:])
    body_size, face_size, known_face_size = (
        np.linalg.norm(_sum_extents(poses[:, joints]))
        for joints in (HOLISTIC_PARTS["body"], HOLISTIC_PARTS["face"], _FACE_IN_ANY_ORDER)
    )
    max_face_size = _EXTENT_RATIO * known_face_size
    if face_size > max_face_size or (requires_evidence and body_size < max_face_size):
        raise InputError(
            f"the {HOLISTIC_JOINT_COUNT} points do not appear to start with the body and then the face. State their "
            "order, such as --joint-order face,left_hand,body,right_hand for Google's ASL Signs, or "
            f"--joint-order {','.join(HOLISTIC_PARTS)}."
        )


def _sum_extents(poses: np.ndarray) -> np.ndarray:
    """Return the bounding box size along the first two channels, summed over (T, V, C) ``poses``."""
    points = poses[..., :2].astype(np.float64)
    points[~np.isfinite(points).all(-1) | (points == 0).all(-1) | (points == -1).all(-1)] = np.nan
    return np.nansum(np.fmax.reduce(points, 1) - np.fmin.reduce(points, 1), 0)
