"""The "overlap" of the SC4D paper's Table 3: the fraction of a clip's points that keep a voxel of their own."""

from itertools import batched

import numpy as np
from mmengine import Config
from numpy.typing import NDArray

from mmskel.data.clip import build_raw_array
from mmskel.errors import InputError
from mmskel_ext.config.datasets import iter_dataset_configs, load_split_clips
from mmskel_ext.config.loading import uses_skeleton_recognizer
from mmskel_ext.config.resolve import resolve_config
from mmskel_ext.models.data_preprocessor import SkeletonPreprocessor
from mmskel_ext.ops import voxels

_BATCH_SIZE = 32


def measure_overlap(cfg: Config, split: str | None = None) -> NDArray:
    """Return voxels over points (N,) for each clip that has a point, as ``mmskel overlap`` does.

    Points are the stream's joints and bone points, without augmentation. Dilation adds no points, and is left out.

    Args:
        cfg: A config from ``configure``, with a voxel grid.
        split: A split of the config's training file; by default its training split.
    """
    if not uses_skeleton_recognizer(cfg) or cfg.model.data_preprocessor.get("grid") is None:
        raise InputError("`overlap` needs a SkeletonRecognizer config with a grid, such as sc4d.")
    cfg = resolve_config(cfg)
    dataset = next(iter_dataset_configs(cfg, "train"))
    dataset.split = split or dataset.get("split")
    options = {**cfg.model.data_preprocessor, "num_clips": 1, "dilation": 0}
    batch_preprocessor = SkeletonPreprocessor(num_classes=cfg.model.cls_head.num_classes, **options)
    preprocessor = batch_preprocessor.preprocessor
    sources = voxels.PointSources(preprocessor.start, preprocessor.end, preprocessor.share)
    actions = (action for clip in load_split_clips(dataset) for action in clip.get_action_clips())
    overlaps = []
    for clips in batched(actions, _BATCH_SIZE):
        arrays = [build_raw_array(clip.keypoint, clip.score) for clip in clips]
        joints = batch_preprocessor.sample(batch_preprocessor.collect({"inputs": arrays}, training=False))
        point_counts = voxels.interpolate_bones(preprocessor.derive_stream(joints), sources).mask.sum((1, 2, 3))
        cells = voxels.unpack_voxel_rows(preprocessor.build_network_input(joints))
        overlaps += (cells.clip.bincount(minlength=len(clips)) / point_counts)[point_counts > 0].tolist()
    if not overlaps:
        raise InputError(f"{dataset.ann_file}: no clip of the split '{dataset.split}' has a point. Choose another.")
    return np.array(overlaps)
