"""What calibration stores in a model's metadata: the softmax temperature and the pose prototypes."""

from typing import Annotated

import msgspec

from mmskel.data.metadata.base import ValidatedStruct
from mmskel.utils.validation import between

TEMPERATURE_RANGE = 0.2, 10  # the minimum and the maximum

Temperature = Annotated[float, between(*TEMPERATURE_RANGE)]
_BoundedFloat = Annotated[float, between(-1e9, 1e9)]


class PosePrototypes(ValidatedStruct, frozen=True):
    """The prototypes and thresholds for out-of-distribution detection.

    Args:
        poses: The cluster centers of the training poses, each as its flattened bone vectors.
        min_bone_count: The minimum number of valid bones that a clip must have in at least one frame.
        max_distance: The maximum root mean square distance of a clip's bones from the nearest prototypes.
        max_permutation_gain: The maximum factor by which permuting or flipping the axes may reduce that distance.
    """

    poses: Annotated[tuple[tuple[_BoundedFloat, ...], ...], msgspec.Meta(min_length=1, max_length=256)]
    min_bone_count: _BoundedFloat = msgspec.field(name="fewest_bones")
    max_distance: _BoundedFloat = msgspec.field(name="most_misfit")
    max_permutation_gain: _BoundedFloat = msgspec.field(name="most_gain")
