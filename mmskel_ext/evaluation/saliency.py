"""Occlusion saliency (Zeiler and Fergus, 2014) over joints and time, computed from a model's scores alone.

A masked joint would look like a tracking error, and a frozen one would keep its pose. A bone is therefore occluded by
moving it to a baseline: the median pose of the other classes. Its descendant joints move with it, so the skeleton stays
connected. A joint represents the bone that ends at it, and the root represents the body's trajectory.

A saturated model does not react to one bone in one time bin. Each bone is therefore toggled in a clip that is
interpolated between the baseline and the input, as along the path of integrated gradients (Sundararajan et al., 2017).
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from mmskel.cleaning.pipeline import Cleaner
from mmskel.data.metadata import CleaningConfig
from mmskel.layouts import Layout
from mmskel.layouts.ancestors import build_ancestor_mask
from mmskel.visualization.projection import compute_view_matrix

TIME_BIN_COUNT = 5  # the time bins of a saliency map
_MAX_BATCH_SIZE, _MAX_BATCH_VALUES = 64, 5_000_000

ScoreFunction = Callable[[Sequence[NDArray]], NDArray]  # raw clips (M, T, V, C) -> (N, classes) probabilities


def compute_saliency(
    score: ScoreFunction, clip: NDArray, others: Sequence[NDArray], label: int, layout: Layout, level: float = 0.5
) -> NDArray:
    """Measure how much each bone of ``clip``, compared with its baseline, raises the log odds of ``label``.

    A bone is perturbed in all persons at once.

    Args:
        score: The model.
        clip: (M, T, V, C), from ``clean_and_trim_clip``.
        others: Clips of other classes, likewise. Their median pose is the baseline.
        label: The class index.
        layout: The skeleton layout.
        level: The position of the unperturbed bones, from 0 at the baseline to 1 at ``clip``.

    Returns:
        The difference in log odds, (time bins, V).
    """
    perturbed = _generate_perturbations(clip, others, layout, level)
    batch_size = int(np.clip(_MAX_BATCH_VALUES // clip.size, 1, _MAX_BATCH_SIZE))
    batches = iter(lambda: list(islice(perturbed, batch_size)), [])
    log_odds = np.concatenate([_compute_log_odds(score(batch), label) for batch in batches]).reshape(
        TIME_BIN_COUNT, -1, 2
    )
    return log_odds[..., 0] - log_odds[..., 1]


def clean_and_trim_clip(raw: NDArray, layout: Layout, cleaning: CleaningConfig) -> NDArray:
    """Clean ``raw`` (M, T, V, C) and drop its empty persons and frames. Missing joints are zeros."""
    cleaned = Cleaner(cleaning, layout.dims, keeps_confidence=raw.shape[-1] > layout.dims).clean(raw)
    valid_mask = get_valid_mask(cleaned[..., : layout.dims])
    return cleaned[valid_mask.any((1, 2))][:, valid_mask.any((0, 2))]


def get_valid_mask(points: NDArray) -> NDArray:
    """Return the mask (..., V) of the valid joints in the cleaned ``points`` (..., V, C)."""
    return np.asarray(points.any(-1))


def sample_time_bins(clip: NDArray) -> NDArray:
    """Return the center frame of each time bin of ``clip`` (M, T, V, C), as (M, time bins, V, C)."""
    return clip[:, ((np.arange(TIME_BIN_COUNT) + 0.5) / TIME_BIN_COUNT * clip.shape[1]).astype(int)]


def find_root_joint(layout: Layout) -> int:
    """Return the joint that represents the body's trajectory: the root of the tree that has the center joint."""
    parents, root = layout.parents, layout.center
    while parents[root] != root:
        root = parents[root]
    return root


def _compute_log_odds(scores: NDArray, label: int) -> NDArray:
    positive, negative = scores[:, label], np.delete(scores, label, 1).sum(1)
    return np.log(positive.astype(float) + 1e-12) - np.log(negative.astype(float) + 1e-12)


def _generate_perturbations(
    clip: NDArray, others: Sequence[NDArray], layout: Layout, level: float
) -> Iterator[NDArray]:
    """For each time bin and joint, yield a clip with its bone active, then occluded. It fades into adjacent bins."""
    points, frame_count = clip[..., : layout.dims], clip.shape[1]
    bones = _compute_bones(points, layout)
    aligned = [
        _align_bones(sample_time_bins(other)[..., : layout.dims], sample_time_bins(bones), layout) for other in others
    ]
    baseline = np.ma.median(np.ma.masked_invalid(np.concatenate(aligned, 1)), 1, keepdims=True).filled(np.nan)
    offsets, subtrees, valid_mask = (
        np.nan_to_num(bones - baseline),
        build_ancestor_mask(_build_parents(layout)).T,
        get_valid_mask(points)[..., None],
    )
    interpolated = clip.copy()
    interpolated[..., : layout.dims] -= (1 - level) * (subtrees.T @ offsets) * valid_mask
    bin_positions = (np.arange(frame_count) + 0.5) / frame_count * TIME_BIN_COUNT - 0.5
    for one_hot in np.eye(TIME_BIN_COUNT):
        frame_weights = np.interp(bin_positions, range(TIME_BIN_COUNT), one_hot)[:, None, None]
        for joint, subtree in enumerate(subtrees):
            shift = frame_weights * offsets[:, :, joint, None] * (subtree[:, None] & valid_mask)
            for step in (1 - level, -level):
                perturbed = interpolated.copy()
                perturbed[..., : layout.dims] += step * shift
                yield perturbed


def _build_parents(layout: Layout) -> NDArray:
    """Return the parents (V,) of a single tree: the layout's, with any other root attached to the main root."""
    parents = np.array(layout.parents)
    return np.where(parents == np.arange(len(parents)), find_root_joint(layout), parents)


def _compute_bones(points: NDArray, layout: Layout) -> NDArray:
    """Return each joint relative to its parent, and the root relative to its mean. NaN where an end is missing."""
    joints, root = (
        np.ma.masked_array(points, ~get_valid_mask(points)[..., None].repeat(layout.dims, -1)),
        find_root_joint(layout),
    )
    starts = joints[:, :, _build_parents(layout)]
    starts[:, :, root] = joints[:, :, root].mean(1, keepdims=True)
    return (joints - starts).filled(np.nan)


def _align_bones(points: NDArray, target_bones: NDArray, layout: Layout) -> NDArray:
    """Return the bones of ``points``, with the person count, body sizes and initial headings of ``target_bones``."""
    points = points[np.arange(len(target_bones)) % len(points)]
    bones = _compute_bones(points, layout)
    comparable = np.isfinite(target_bones + bones)
    comparable[:, :, find_root_joint(layout)] = False
    source, target = (np.where(comparable, vectors, 0) for vectors in (bones, target_bones))
    source_size, target_size = (np.linalg.norm(vectors, axis=-1).sum((1, 2)) for vectors in (source, target))
    scale = np.divide(target_size, source_size, out=np.ones_like(target_size), where=source_size > 0)
    bones *= scale[:, None, None, None]
    if layout.dims == 3 and layout.lower_body:  # a hand's orientation may be what identifies its class
        lateral, depth = np.flatnonzero(compute_view_matrix(points, get_valid_mask(points), layout)[:, 1] == 0)
        ground, source, target = (xyz[..., lateral] + 1j * xyz[..., depth] for xyz in (bones, source, target))
        ground *= np.exp(1j * np.angle((target * source.conj())[:, :1].sum(2, keepdims=True)))
        bones[..., lateral], bones[..., depth] = ground.real, ground.imag
    return bones
