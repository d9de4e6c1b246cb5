"""The options that remove tracking errors from a model's input. ``docs/reference/cleaning.md`` describes each."""

from typing import Annotated

from mmskel.data.metadata.base import ValidatedStruct
from mmskel.utils.validation import between

_Confidence = Annotated[float, between(0, 1e6)]


class CleaningConfig(ValidatedStruct, frozen=True):
    """The rules of cleaning. Each is off by default, which only masks the joints that the file marks as missing.

    Attributes:
        min_joint_confidence: A joint with a lower confidence is missing. One value, or one for each joint.
        min_pose_confidence: A pose with a lower mean confidence, and few confident joints, is no person.
        placeholders: Mask a point that repeats exactly and stands for "missing".
        outlier_threshold: The factor on the thresholds of the Hampel filter, or 0 for no filter.
        id_swaps: Exchange two tracks back where each continues the other.
        bystanders: Remove the static persons whom the most active person does not approach.
        sort_persons: Order the persons by activity, so that a model with fewer slots takes the most active ones.
    """

    min_joint_confidence: _Confidence | tuple[_Confidence, ...] = 0.0
    min_pose_confidence: _Confidence = 0.0
    placeholders: bool = False
    outlier_threshold: Annotated[float, between(0, 1e6)] = 0.0
    id_swaps: bool = False
    bystanders: bool = False
    sort_persons: bool = False


NO_CLEANING = CleaningConfig()
# The fixed rules of metadata versions 1 to 3. Stored models depend on these values.
LEGACY_CLEANING = CleaningConfig(min_pose_confidence=0.3, placeholders=True, outlier_threshold=1.0, bystanders=True)
