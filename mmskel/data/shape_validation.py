"""Validation of keypoint array shapes against the layout and the size limits."""

import math

from mmskel.errors import FrameCountError, InputError
from mmskel.layouts import Layout
from mmskel.layouts.subsets import load_builtin_layouts
from mmskel.limits import MAX_CLIP_FRAMES, MAX_JOINTS, MAX_PERSONS, MAX_VALUES
from mmskel.utils.text import escape_control_characters


def validate_joint_count(joint_count: int, layout: Layout) -> None:
    """Raise an ``InputError`` unless ``layout`` has ``joint_count`` joints."""
    if joint_count != len(layout.joints):
        candidates = " or ".join(other.name for other in load_builtin_layouts() if len(other.joints) == joint_count)
        raise InputError(
            f"expected the {len(layout.joints)} joints of layout '{escape_control_characters(layout.name)}', but found "
            f"{joint_count:,}. Use the layout and model of the estimator that made the data"
            f"{candidates and f', perhaps {candidates}'}."
        )


def validate_clip_shape(shape: tuple[int, ...], max_frames: int) -> None:
    """Raise an ``InputError`` if a clip's shape exceeds a size limit. Readers call this before they allocate.

    Args:
        shape: (M, T, V, C).
        max_frames: The limit on T.
    """
    person_count, frame_count, joint_count, _ = shape
    if frame_count > max_frames:
        raise FrameCountError(
            f"{frame_count:,} frames is over the limit of {max_frames:,}. Cut it into shorter clips"
            + (", or label a long recording with `mmskel predict --window`." if max_frames <= MAX_CLIP_FRAMES else ".")
        )
    if person_count > MAX_PERSONS:
        raise InputError(
            f"{person_count:,} persons is over the limit of {MAX_PERSONS}. If that axis holds frames or clips, "
            "pass --axes, such as TMVC or NTVC."
        )
    if not 1 <= joint_count <= MAX_JOINTS:
        raise InputError(f"expected 1 to {MAX_JOINTS:,} joints, but found {joint_count:,}.")
    validate_value_count(math.prod(shape))


def validate_value_count(value_count: int) -> None:
    """Raise an ``InputError`` if an array of ``value_count`` elements exceeds the size limit."""
    if value_count > MAX_VALUES:
        raise InputError(f"{value_count:,} values is over the limit of {MAX_VALUES:,}. Cut it into shorter clips.")
