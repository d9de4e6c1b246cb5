"""The stored form of a detection model's context network."""

from typing import Annotated

import msgspec

from mmskel.data.metadata.base import ValidatedStruct
from mmskel.utils.validation import between


class ContextWeights(ValidatedStruct, frozen=True):
    """The parameters of the network in ``mmskel.tasks.detection.context``.

    Args:
        values: All parameters as little-endian float16, in the order of ``list_parameter_shapes``. JSON has base64.
        mixture_weight: This network's weight in a time bin's scores. The backbone has the remainder.
    """

    values: Annotated[bytes, msgspec.Meta(max_length=1 << 24)]
    mixture_weight: Annotated[float, between(0, 1)]
