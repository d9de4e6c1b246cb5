"""SC4D's input as pipeline transforms: ``BoneInterpolate``, ``Voxelize``, ``Dilate``, in that order."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from mmaction.registry import TRANSFORMS
from mmcv.transforms import BaseTransform

from mmskel import limits
from mmskel.data.metadata import AugmentConfig
from mmskel.data.metadata.preprocessing import get_grid_shape
from mmskel.errors import InputError
from mmskel_ext.datasets.layout_option import get_optional_layout, resolve_layout
from mmskel_ext.datasets.transforms.keypoints import (
    PIPELINE_ORDER,
    pack_keypoints,
    unpack_keypoints,
    validate_pipeline_order,
)
from mmskel_ext.ops import voxels
from mmskel_ext.ops.augmentation_samples import AugmentationSamples, draw_uniform_table
from mmskel_ext.ops.clips import Clips, gather_frames, select_persons
from mmskel_ext.ops.preprocess import build_jitter_matrix


@TRANSFORMS.register_module()
class BoneInterpolate(BaseTransform):
    """Appends evenly spaced points on each bone: (M, T, V, C) -> (M, T, V + bone points, C).

    Required keys: keypoint. Modified keys: keypoint, keypoint_score. Added keys: point_sources.

    Args:
        layout: A layout's name, file or contents. Without it, 25 joints are NTU's, 17 COCO's and 18 OpenPose's.
        points: The number of points on every bone, or one count for each bone.
    """

    def __init__(self, layout: Any = None, points: int | Sequence[int] = 1) -> None:
        self.layout, self.points = get_optional_layout(layout), points
        self.sources: dict[int, voxels.PointSources] = {}

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        validate_pipeline_order("BoneInterpolate", results, "point_sources", "voxel_grid")
        clips, scores = unpack_keypoints(results)
        joint_count = clips.mask.shape[3]
        if joint_count not in self.sources:
            bones = resolve_layout("BoneInterpolate", self.layout, joint_count).bones
            self.sources[joint_count] = voxels.build_point_sources(joint_count, bones, self.points)
        sources = results["point_sources"] = self.sources[joint_count]
        if scores is not None:
            scores = scores[..., sources.start].minimum(scores[..., sources.end])
        pack_keypoints(results, voxels.interpolate_bones(clips, sources), scores)
        return results


@TRANSFORMS.register_module()
class Voxelize(BaseTransform):
    """Converts ``keypoint`` to SC4D's input, (num_clips, P, 10). It replaces ``FormatGCNInput``.

    Required keys: keypoint. Optional keys: keypoint_score, num_clips, point_sources. Modified keys: keypoint.
    Added keys: voxel_grid, overlap (voxels over points, as in the paper's Table 3).

    Args:
        grid: The number of cells along each axis, one size or four (t, z, y, x).
        features: 'occupancy', 'person_and_joint' or 'person_joint'. SC4D's ``in_channels`` is then 1,
            ``num_person`` + V or ``num_person`` * V.
        num_person: The number of persons that the features distinguish.
        rotate: Augmentation: the maximum angle about each axis, in degrees.
        scale: Augmentation: a range of factors.
    """

    def __init__(
        self,
        grid: int | Sequence[int] = 32,
        features: str = "person_joint",
        num_person: int = 2,
        rotate: float = 0.0,
        scale: tuple[float, float] = (1.0, 1.0),
    ) -> None:
        limits.validate_integer_range("num_person", num_person, 1, limits.MAX_PERSONS)
        voxels.count_features(features, num_person, 1)
        self.grid, self.features, self.num_person = get_grid_shape(grid), features, num_person
        self.augment = AugmentConfig(rotate=(rotate,) * 3, scale=(scale[0], scale[1]))

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        validate_pipeline_order("Voxelize", results, "voxel_grid")
        clips = self._split_crops(results)
        crop_count, _, _, point_count, dims = clips.points.shape
        if dims not in (2, 3):
            raise InputError(f"Voxelize takes 2D or 3D points, but keypoint has {dims} values for each joint.")
        jitter = None
        if self.augment != AugmentConfig():
            draws = AugmentationSamples.from_table(draw_uniform_table(np.random.randint(2**31), 0, range(crop_count)))
            jitter = build_jitter_matrix(self.augment, draws, dims)
        sources = results.pop("point_sources", None) or voxels.build_point_sources(point_count)
        cells = voxels.voxelize_clips(clips, sources, self.grid, self.features, self.num_person, jitter)
        results.pop("keypoint_score", None)
        results.update(keypoint=voxels.pack_voxel_rows(cells, crop_count).numpy(), voxel_grid=self.grid)
        results["overlap"] = len(cells.clip) / max(1, int(clips.mask.sum()))
        return results

    def _split_crops(self, results: dict[str, Any]) -> Clips:
        """Return a batch with one row for each test crop, limited to ``num_person`` persons."""
        clips, _ = unpack_keypoints(results)
        padding = (0, 0, 0, int(clips.mask.shape[2] == 0), 0, int(clips.mask.shape[1] == 0))
        clips = Clips(F.pad(clips.points, (0, 0, *padding)), F.pad(clips.mask, padding))
        if results["keypoint"].ndim == 4:
            clips = Clips(*(x[0].unflatten(1, (results.get("num_clips", 1), -1)).transpose(0, 1) for x in clips))
        frames = torch.arange(clips.mask.shape[2]).unsqueeze(0)
        return gather_frames(clips, select_persons(clips, self.num_person), frames)


@TRANSFORMS.register_module()
class Dilate(BaseTransform):
    """Adds cells up to ``dilation`` away along each spatial axis, with features divided by the distance plus one.

    Required keys: keypoint, voxel_grid. Modified keys: keypoint.

    Args:
        dilation: The maximum distance, in cells. ``keypoint`` stays (num_clips, P, 10), with more rows P.
    """

    def __init__(self, dilation: int = 1) -> None:
        limits.validate_integer_range("dilation", dilation, 0, limits.MAX_DILATION)
        self.dilation = dilation

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        if "voxel_grid" not in results:
            raise InputError(f"Dilate operates on voxels, so Voxelize must precede it. The order is {PIPELINE_ORDER}.")
        rows = torch.from_numpy(results["keypoint"])
        results["keypoint"] = voxels.pack_voxel_rows(
            voxels.dilate_voxels(voxels.unpack_voxel_rows(rows), self.dilation), len(rows)
        ).numpy()
        return results
