"""The public entry to the cleaning pipeline for raw keypoint arrays."""

from mmskel.cleaning.pipeline import Cleaner
from mmskel.data.metadata import LEGACY_CLEANING
from mmskel.utils.array_namespace import Array


def mend(raw: Array, dims: int) -> Array:
    """Clean a pose estimator's output as release 0.3 did: zero missing joints and bystanders, and replace outliers.

    ``Model.clean_batch`` applies a model's own rules instead, and keeps the confidence if the model reads it.

    Args:
        raw: (..., M, T, V, ``dims``) coordinates, or (..., M, T, V, ``dims`` + 1) with the confidence last.
            An array or a tensor.
        dims: The number of coordinates, 2 or 3.

    Returns:
        (..., M, T, V, ``dims``) in float32.
    """
    return Cleaner(LEGACY_CLEANING, dims).clean(raw)
