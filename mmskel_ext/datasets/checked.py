"""The stock ``PoseDataset`` as the commands use it: safely unpickled, with records that stock transforms accept."""

from typing import Any

import numpy as np
import torch
from mmaction.datasets import PoseDataset
from mmaction.registry import DATASETS

from mmskel.cleaning.pipeline import Cleaner
from mmskel.data.clip import build_raw_array, split_raw_array
from mmskel.data.metadata import LEGACY_CLEANING, CleaningConfig
from mmskel_ext.compat.data import get_max_persons
from mmskel_ext.datasets.batched import load_cached_annotations, select_nonempty_clips
from mmskel_ext.ops.clips import mask_cleaned_clips, select_persons


@DATASETS.register_module()
class CheckedPoseDataset(PoseDataset):
    """Takes the options of ``PoseDataset``. Clips are float32, with zeros for missing joints and true lengths.

    Args:
        cleaning: The options of ``CleaningConfig``. A config without this key is from release 0.3, and keeps its rules.
    """

    def __init__(self, *args: Any, cleaning: dict[str, Any] | None = None, **kwargs: Any) -> None:
        self.cleaning = LEGACY_CLEANING if cleaning is None else CleaningConfig.from_dict(cleaning)
        super().__init__(*args, **kwargs)

    def load_data_list(self) -> list[dict[str, Any]]:
        annotations = load_cached_annotations(self.ann_file)
        indices = annotations.get_split_indices(self.split)
        clip_indices = indices if self.test_mode else select_nonempty_clips(annotations, indices)
        # The arrays stay in the validated clips, because MMEngine copies the contents of this list.
        self.clips = {index: annotations.clips[index] for index in clip_indices}
        return [
            annotations.extras.get(index, {})
            | {"frame_dir": clip.name, "label": clip.label, "total_frames": clip.keypoint.shape[1], "clip": index}
            for index, clip in self.clips.items()
        ]

    def get_data_info(self, idx: int) -> dict[str, Any]:
        info = super().get_data_info(idx)
        clip = self.clips[info.pop("clip")]
        cleaner = Cleaner(self.cleaning, clip.keypoint.shape[-1], keeps_confidence=clip.score is not None)
        keypoint, score = split_raw_array(cleaner.clean(build_raw_array(clip.keypoint, clip.score)), cleaner.dims)
        person_indices = np.arange(len(keypoint))
        max_persons = get_max_persons(self.pipeline.transforms)
        if max_persons is not None and len(keypoint) > max_persons and keypoint.size:
            person_indices = select_persons(
                mask_cleaned_clips(torch.from_numpy(keypoint[None])), max_persons, self.cleaning.sort_persons
            )[0].numpy()
        if score is not None:
            score = np.where(keypoint.any(-1), score, np.float32(0))
        for key, values in (("keypoint", keypoint), ("keypoint_score", score)):
            if values is not None:
                info[key] = values[person_indices] if values.size else np.zeros((1, 1, *values.shape[2:]), np.float32)
        return info | {"total_frames": info["keypoint"].shape[1]}
