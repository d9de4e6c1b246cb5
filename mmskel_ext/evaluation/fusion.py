"""Score fusion: the weighted mean of several sources' probabilities that testing, prediction and export share."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mmskel.errors import InputError
from mmskel.tasks.uncertainty import compute_uncertainty
from mmskel_ext.evaluation.sources import ScoreSource

_MAX_EXPONENT = 3
_EPSILON = 1e-30


class Fusion:
    """The late fusion of ``sources``.

    Attributes:
        weights: The normalized weight of each source. They sum to 1, and each model has the same total.
        is_calibrated: Whether every source is calibrated, so that fusion must preserve the calibration.
    """

    def __init__(self, sources: Sequence[ScoreSource]) -> None:
        self.weights = _normalize_weights(sources)
        self.is_calibrated = all(source.is_calibrated for source in sources)

    def fuse_scores[Array: (NDArray, Tensor)](self, scores: Array) -> Array:
        """Fuse probabilities (N, sources, outputs) to (N, outputs), in their own dtype."""
        weights: Any = (
            scores.new_tensor(self.weights) if isinstance(scores, Tensor) else np.array(self.weights, scores.dtype)
        )
        return fuse_probabilities(scores, weights, self.is_calibrated)

    def fuse_predictions[Array: (NDArray, Tensor)](self, scores: Array, input_codes: Array) -> tuple[Array, Array]:
        """Fuse ``scores`` (N, sources, outputs), and complete the uncertainty codes ``input_codes`` (N,) from them.

        Returns:
            The fused probabilities (N, outputs), and the uncertainty code (N,) of each predicted label.
        """
        fused = self.fuse_scores(scores)
        return fused, compute_uncertainty(input_codes, _get_namespace(fused).amax(fused, 1), fused.shape[1])


def fuse_probabilities[Array: (NDArray, Tensor)](scores: Array, weights: Array, is_calibrated: bool = False) -> Array:
    """Return the weighted mean (N, classes) of probabilities.

    The mean of calibrated members is underconfident: it is more accurate than they are, but has no higher scores. To
    restore the calibration it is raised to a power, from 1 where the members agree to 3 where they are disjoint. That
    preserves the ranking of the classes.

    Args:
        scores: (N, members, classes).
        weights: (members,), with a sum of 1.
        is_calibrated: Whether every member is calibrated.
    """
    mean = (scores * weights[:, None]).sum(1)
    if not is_calibrated or len(weights) == 1:
        return mean
    xp = _get_namespace(scores)
    agreement = xp.exp((xp.log(scores.clip(_EPSILON)) * weights[:, None]).sum(1)).sum(1)  # of the geometric mean
    sharpened = mean ** (_MAX_EXPONENT - (_MAX_EXPONENT - 1) * agreement)[:, None]
    return sharpened / sharpened.sum(1).clip(_EPSILON)[:, None]


def _get_namespace(array: NDArray | Tensor) -> Any:
    return torch if isinstance(array, Tensor) else np


def _normalize_weights(sources: Sequence[ScoreSource]) -> list[float]:
    """Scale the weights to a sum of 1, with the same total for each model, whatever its number of streams."""
    model_totals: dict[str, float] = defaultdict(float)
    for source in sources:
        if not (math.isfinite(source.weight) and source.weight >= 0):
            raise InputError(f"Fusion weights must be finite and >= 0, but that of {source.name} is {source.weight}.")
        model_totals[source.model_key] += source.weight
    if len(sources) == 1:
        return [1.0]
    if not all(model_totals.values()):
        raise InputError("Fusion weights must not all be zero. Give at least one stream of each model a weight > 0.")
    return [source.weight / model_totals[source.model_key] / len(model_totals) for source in sources]
