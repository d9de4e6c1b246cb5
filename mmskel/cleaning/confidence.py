"""The confidence thresholds of a model, for joints and for whole poses."""

from dataclasses import replace

import numpy as np

from mmskel.data.clip import Clip
from mmskel.data.metadata import CleaningConfig
from mmskel.limits import MAX_CLIP_FRAMES
from mmskel.utils.array_namespace import Array, get_array_namespace, to_float32

_HIGH_CONFIDENCE_RATIO = 5 / 3  # of a confident joint to ``min_pose_confidence``
_MIN_CONFIDENT_FRACTION = 1 / 6  # of a pose's joints: a face, where the rest of the body is outside the image


def apply_confidence_thresholds(score: Array, valid_mask: Array, config: CleaningConfig) -> Array:
    """Remove the poses and joints of low confidence from a mask. A confidence that is never set does not count.

    Args:
        score: (..., V) confidences in float32.
        valid_mask: (..., V) mask of the joints that are not missing.
        config: The thresholds.
    """
    xp, is_positive = get_array_namespace(score), valid_mask & (score > 0)
    if threshold := config.min_pose_confidence:
        confidence, positive_count = xp.where(is_positive, score, 0.0), to_float32(is_positive).sum(-1)
        confident_count = to_float32(confidence > _HIGH_CONFIDENCE_RATIO * threshold).sum(-1)
        has_person = (confidence.sum(-1) > threshold * positive_count) | (
            confident_count >= _MIN_CONFIDENT_FRACTION * positive_count
        )
        valid_mask = valid_mask & has_person[..., None]
    if config.min_joint_confidence:
        thresholds = (
            np.array(config.min_joint_confidence, np.float32)
            if xp is np
            else score.new_tensor(config.min_joint_confidence)
        )
        valid_mask = valid_mask & ~(is_positive & (score < thresholds))
    return valid_mask


def describe_confidence_rules(config: CleaningConfig | None = None) -> str:
    """Return why cleaning left no person in a clip, with the pose threshold of ``config`` if it has one."""
    threshold = f" ({config.min_pose_confidence:.3g})" if config and config.min_pose_confidence else ""
    return f"the confidences are below the model's min_pose_confidence{threshold} or min_joint_confidence"


def zero_low_confidence[ClipType: Clip](clip: ClipType, config: CleaningConfig) -> ClipType:
    """Return ``clip`` with zeros for the joints below the thresholds of ``config``, or itself if it has none.

    Windows are extracted from the result, so that they treat the same frames as empty as the model does.
    """
    if clip.score is None or not (config.min_pose_confidence or config.min_joint_confidence):
        return clip
    keypoint = clip.keypoint
    for start in range(0, keypoint.shape[1], MAX_CLIP_FRAMES):
        frames = slice(start, start + MAX_CLIP_FRAMES)
        present_mask = clip.get_valid_mask(frames, mask_placeholders=False)
        valid_mask = apply_confidence_thresholds(to_float32(clip.score[:, frames]), present_mask, config)
        if (valid_mask != present_mask).any():
            keypoint = keypoint.copy() if keypoint is clip.keypoint else keypoint
            keypoint[:, frames][~valid_mask] = 0
    return clip if keypoint is clip.keypoint else replace(clip, keypoint=keypoint)
