"""The last transform of a pipeline that leaves preprocessing to ``SkeletonRecognizer``."""

from typing import Any

import numpy as np
import torch
from mmaction.registry import TRANSFORMS
from mmaction.structures import ActionDataSample
from mmcv.transforms import BaseTransform

from mmskel.data.clip import build_raw_array
from mmskel.errors import InputError


@TRANSFORMS.register_module()
class PackSkeleton(BaseTransform):
    """Packs the raw clip (M, T, V, C) for a ``SkeletonRecognizer``. It ends a stock pipeline.

    Required keys: keypoint. Optional keys: keypoint_score, label, frame_dir, sample_idx.
    """

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        if "point_sources" in results or "voxel_grid" in results:
            raise InputError(
                "SkeletonRecognizer adds bone points and voxels itself: set bone_points, grid and dilation in its "
                "data_preprocessor. The transforms are for pipelines of MMAction2's RecognizerGCN."
            )
        raw = build_raw_array(np.asarray(results["keypoint"]), results.get("keypoint_score"))
        sample = ActionDataSample(metainfo={key: results[key] for key in ("frame_dir", "sample_idx") if key in results})
        if "label" in results:
            label = results["label"]
            sample.set_gt_label(label if isinstance(label, torch.Tensor) else int(label))
        return {"inputs": torch.tensor(np.ascontiguousarray(raw, np.float32)), "data_samples": sample}
