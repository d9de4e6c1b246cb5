"""Out-of-distribution detection by the distance of a clip's poses from prototypes of the training poses.

A pose is the list of its bone vectors. The prototypes are k-means centers, so none is a pose of a training clip.
A clip's distance is the root mean square distance of its bones from the nearest prototype, frame by frame.
"""

import warnings
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from mmskel.data.metadata import PosePrototypes
from mmskel.errors import InputError
from mmskel.tasks.uncertainty import Uncertainty
from mmskel_ext.ops.clips import Clips
from mmskel_ext.ops.geometry import compute_bone_vectors

_PROTOTYPE_COUNT = 24
_FRAME_STEP = 3
_MAX_CLUSTERED_VALUES = 2_000_000
# Axis errors to test for: y and z exchanged, by a rotation in either direction or a reflection; and y negated.
_AXIS_PERMUTATIONS: dict[int, list[tuple[tuple[int, ...], tuple[int, ...]]]] = {
    2: [((0, 1), (1, -1))],
    3: [((0, 2, 1), (1, 1, -1)), ((0, 2, 1), (1, -1, 1)), ((0, 2, 1), (1, 1, 1)), ((0, 1, 2), (1, -1, 1))],
}
# The training data can raise these thresholds. Random noise has a distance of at least 1.1 bone lengths.
_MIN_DISTANCE_THRESHOLD, _MIN_RATIO_THRESHOLD = 0.95, 1.3
_THRESHOLD_MARGIN = 1.1  # a factor on the 98th percentile of the training clips
_TAIL_FRACTION = 0.02
_MAX_COORDINATE = 1e6


def sample_poses(clips: Clips, bones: Tensor) -> tuple[Tensor, Tensor]:
    """Subsample the frames of each person, and compute their bone vectors.

    Args:
        clips: Normalized clips.
        bones: Joint pairs (B, 2).

    Returns:
        Vectors (N, F, B, C), zero where missing, and a float validity mask (N, F, B).
    """
    vectors, valid_mask = compute_bone_vectors(Clips(*(x[:, :, ::_FRAME_STEP].flatten(1, 2) for x in clips)), bones)
    return vectors, valid_mask.float()


class OutOfDistributionDetector(nn.Module):
    """Map normalized clips to an uncertainty code (N,) for each clip.

    Args:
        prototypes: The stored prototypes and thresholds.
        bones: Joint pairs (B, 2).
        dims: The number of coordinates, 2 or 3.
    """

    bones: Tensor
    directions: Tensor
    squares: Tensor

    def __init__(self, prototypes: PosePrototypes, bones: Tensor, dims: int) -> None:
        super().__init__()
        if any(len(pose) != len(bones) * dims for pose in prototypes.poses):
            raise InputError("Its metadata is corrupt: the size of typical_poses does not match its layout.")
        poses = torch.tensor(prototypes.poses).unflatten(1, (-1, dims))
        permuted = torch.cat(
            [poses, *(poses[..., axes] * torch.tensor(signs) for axes, signs in _AXIS_PERMUTATIONS[dims])]
        )
        self.prototypes = prototypes
        tables = {"bones": bones, "directions": -2 * permuted.flatten(1).T, "squares": permuted.square().sum(2).T}
        for name, table in tables.items():
            self.register_buffer(name, table.contiguous(), persistent=False)

    def measure_distances(self, vectors: Tensor, valid_mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Compare poses with the prototypes.

        Args:
            vectors: Bone vectors (N, F, B, C).
            valid_mask: A float mask (N, F, B).

        Returns:
            (N,) each: the maximum bone count of a frame, the mean squared distance, and the minimum of that
            distance over the axis permutations.
        """
        flat, bone_counts = vectors.flatten(2), valid_mask.sum(2)
        # |v - p|^2 over the valid bones, for every pose p at once
        nearest = (
            (flat @ self.directions + valid_mask @ self.squares).unflatten(2, (-1, len(self.prototypes.poses))).amin(3)
        )
        distances = (nearest + (flat * flat).sum(2, keepdim=True)).sum(1) / bone_counts.sum(1, keepdim=True).clamp(
            min=1
        )
        return bone_counts.amax(1), distances[:, 0], distances[:, 1:].amin(1)

    def forward(self, clips: Clips) -> Tensor:
        bone_counts, distance, permuted = self.measure_distances(*sample_poses(clips, self.bones))
        uncertainty = (distance > self.prototypes.max_distance**2) * int(Uncertainty.OUT_OF_DISTRIBUTION)
        uncertainty = uncertainty.masked_fill(
            distance > self.prototypes.max_permutation_gain**2 * permuted, int(Uncertainty.ROTATED_AXES)
        )
        return uncertainty.masked_fill(bone_counts < self.prototypes.min_bone_count, int(Uncertainty.FEW_JOINTS))


def fit_pose_prototypes(batches: Sequence[Clips], bones: Tensor) -> PosePrototypes | None:
    """Fit the prototypes and thresholds. Return None if no bone has a positive, finite length.

    Args:
        batches: Normalized training clips.
        bones: Joint pairs (B, 2).
    """
    parts = [tuple(x.cpu() for x in sample_poses(clips, bones)) for clips in batches]
    vectors, valid_mask = (torch.cat([x.flatten(0, 1) for x in field]) for field in zip(*parts, strict=True))
    bone_length = float(vectors.norm(dim=2).sum() / valid_mask.sum())
    if not (bone_length > 0 and vectors.abs().max() < _MAX_COORDINATE):
        return None
    poses = _compute_cluster_centers(vectors[valid_mask.any(1)], valid_mask[valid_mask.any(1)])
    detector = OutOfDistributionDetector(PosePrototypes(poses, 0, 0, 0), bones, vectors.shape[2])
    bone_counts, *squares = map(torch.cat, zip(*(detector.measure_distances(*part) for part in parts), strict=True))
    distance, permuted = (x.clamp(min=(0.01 * bone_length) ** 2).sqrt() for x in squares)

    def compute_threshold(min_threshold: float, values: Tensor) -> float:
        return round(max(min_threshold, _THRESHOLD_MARGIN * float(values.quantile(1 - _TAIL_FRACTION))), 4)

    min_bone_count = round(float(bone_counts.quantile(_TAIL_FRACTION)) / 2, 2)
    return PosePrototypes(
        poses,
        min_bone_count,
        compute_threshold(_MIN_DISTANCE_THRESHOLD * bone_length, distance),
        compute_threshold(_MIN_RATIO_THRESHOLD, distance / permuted),
    )


def _compute_cluster_centers(vectors: Tensor, valid_mask: Tensor) -> tuple[tuple[float, ...], ...]:
    """Return the k-means centers of poses (F, B, C), averaging each bone over the poses where it is valid."""
    from scipy.cluster.vq import kmeans2

    step = vectors.numel() // _MAX_CLUSTERED_VALUES + 1
    values, weights = (
        x[::step].flatten(1).double().numpy() for x in (vectors, valid_mask.unsqueeze(2).expand_as(vectors))
    )
    mean = values.sum(0) / weights.sum(0).clip(1)
    filled = np.where(weights > 0, values, mean)
    with warnings.catch_warnings(action="ignore"):  # about empty clusters
        cluster = kmeans2(filled, filled[:: len(filled) // _PROTOTYPE_COUNT + 1], minit="matrix")[1]
    members = cluster == np.unique(cluster)[:, None]
    # The mean pose is added to every cluster, so that a singleton cluster does not store a training pose.
    return tuple(map(tuple, ((members @ values + mean) / (members @ weights + 1)).round(3).tolist()))
