"""Statistics over time of each joint's input channels, and a ridge classifier on them.

They hardly depend on when a motion happens, and the classifier has a closed form. So it needs few examples, and it
finds small, steady differences such as a posture, which the augmentation of a network hides.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from mmskel_ext.ops.geometry import compute_masked_mean

_SEGMENT_COUNT = 4
_STATISTIC_COUNT = 5 + _SEGMENT_COUNT
_MIN_DEVIATION = 0.01  # the input channels have a magnitude of about 1
_MIN_UNEXPLAINED_VARIANCE = 0.1  # added to that fraction, which few examples underestimate
_PENALTY = 0.3  # relative to a clip's mean squared distance from the center


class RidgeSolution(NamedTuple):
    """Scores are ``normalize((statistics - mean) * scale) @ weight + bias``, with the statistics flattened to D."""

    mean: Tensor  # (D,)
    scale: Tensor  # (D,)
    weight: Tensor  # (D, classes)
    bias: Tensor  # (classes,)


def count_statistics(joint_count: int, channel_count: int, max_persons: int) -> int:
    """Return D, the number of statistics of a clip."""
    return _STATISTIC_COUNT * joint_count * channel_count * min(max_persons, 2)


def compute_clip_statistics(data: Tensor, present: Tensor, has_several_persons: bool) -> Tensor:
    """Return the mean, deviation, maximum, minimum and mean absolute step, and the means of four segments.

    Args:
        data: A network's input (N, M, T, V, C). A missing joint is zero, and counts as its mean.
        present: The mask (N, M) of the persons that are not padding.
        has_several_persons: Return the maximum over the persons after their mean. Neither depends on their order.

    Returns:
        (N, 9, V, C), or 2C channels for several persons.
    """
    is_valid = (data.abs().sum(4, keepdim=True) > 0).to(data.dtype)
    mean = compute_masked_mean(data, is_valid, 2)
    data = data + (1 - is_valid) * mean
    deviation = (data - mean).square().mean(2, keepdim=True).sqrt()
    step = (data[:, :, 1:] - data[:, :, :-1]).abs().mean(2, keepdim=True)
    segments = [segment.mean(2, keepdim=True) for segment in _split_frames(data)]
    statistics = torch.cat([mean, deviation, data.amax(2, True), data.amin(2, True), step, *segments], 2)
    weights = present[..., None, None, None].to(data.dtype)
    person_mean = compute_masked_mean(statistics * weights, weights, 1)
    if not has_several_persons:
        return person_mean[:, 0]
    return torch.cat([person_mean[:, 0], torch.where(weights > 0, statistics, person_mean).amax(1)], 3)


def _split_frames(data: Tensor) -> list[Tensor]:
    frame_count = data.shape[2]
    starts = [index * frame_count // _SEGMENT_COUNT for index in range(_SEGMENT_COUNT)]
    return [data[:, :, start : start + max(1, frame_count // _SEGMENT_COUNT)] for start in starts]


def standardize_statistics(statistics: Tensor, mean: Tensor, scale: Tensor) -> Tensor:
    """Map ``statistics`` (N, ...) to unit vectors (N, D), with the ``mean`` and ``scale`` of a ``RidgeSolution``."""
    return F.normalize((statistics.flatten(1) - mean) * scale)


def _compute_fisher_ratios(statistics: Tensor, targets: Tensor) -> Tensor:
    """Return (9, 1, C): the variance between classes over that within them, each pooled over the joints.

    With one clip of each class, all ratios are equal.
    """
    offsets, class_sizes = statistics - statistics.mean(0), targets.sum(0).clamp(min=1)
    between = (targets.T @ offsets.flatten(1)).square().T @ (1 / class_sizes)
    total = offsets.square().sum((0, 2)).unsqueeze(1)
    explained = between.view_as(offsets[0]).sum(1, keepdim=True) / total.clamp(min=1e-12)
    return explained / (1 - explained + _MIN_UNEXPLAINED_VARIANCE)


def fit_ridge(statistics: Tensor, targets: Tensor, is_weighted: bool = True) -> tuple[RidgeSolution, Tensor]:
    """Fit a ridge regression in its dual form, in which every class has the same total weight.

    Args:
        statistics: The result of ``compute_clip_statistics``.
        targets: One-hot labels (N, classes).
        is_weighted: Weight each channel by how well it separates the classes. That uses every clip's label, so the
            held-out scores are then optimistic.

    Returns:
        The solution, and each clip's scores (N, classes) from a fit without that clip.
    """
    # A channel has one scale for all joints, so that a joint that never varies stays unimportant.
    deviation = statistics.var(0, correction=0).mean(1, keepdim=True).sqrt() + _MIN_DEVIATION
    deviation[-_SEGMENT_COUNT:] *= _SEGMENT_COUNT**0.5  # together, the segments count as one statistic
    scale = (_compute_fisher_ratios(statistics, targets) if is_weighted else 1) / deviation
    mean, scale = statistics.mean(0).flatten(), scale.expand_as(statistics[0]).flatten()
    features = standardize_statistics(statistics, mean, scale)
    clip_weights = targets @ (1 / targets.sum(0).clamp(min=1))
    clip_weights = (clip_weights / clip_weights.mean()).unsqueeze(1)
    feature_mean, target_mean = (features * clip_weights).mean(0), (targets * clip_weights).mean(0)
    features = features - feature_mean
    gram = features @ features.T
    penalties = (_PENALTY * gram.diagonal().mean() + 1e-6) / clip_weights
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram + penalties.squeeze(1).diag()))
    coefficients = inverse @ (targets - target_mean)
    weight = features.T @ coefficients
    # The intercept adds each clip's share of the mean to its leverage.
    residual_fractions = penalties * inverse.diagonal().unsqueeze(1) - clip_weights / len(targets)
    held_out_scores = targets - penalties * coefficients / residual_fractions.clamp(min=1e-6)
    return RidgeSolution(mean, scale, weight, target_mean - feature_mean @ weight), held_out_scores
