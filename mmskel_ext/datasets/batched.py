"""A dataset that yields entire batches of raw clips, and leaves their preprocessing to the model's device."""

import functools
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmaction.registry import DATASETS
from mmaction.structures import ActionDataSample
from mmengine.dataset import Compose, pseudo_collate
from mmengine.logging import print_log
from mmengine.registry import FUNCTIONS
from numpy.typing import NDArray
from torch.utils.data import Dataset, get_worker_info

from mmskel.cleaning.pipeline import Cleaner
from mmskel.data.annotations import Annotations
from mmskel.data.clip import build_raw_array
from mmskel.data.raters import Rater, select_raters
from mmskel.errors import InputError
from mmskel.io.annotations.storage import load_annotations
from mmskel.tasks import ClassificationTask, require_data_task
from mmskel.utils.logging import logger
from mmskel.utils.text import error_context, format_name_list
from mmskel_ext.datasets.browsing import DrawSkeletons
from mmskel_ext.datasets.folds import FoldedAnnotations
from mmskel_ext.ops.batching import PackedClips, find_oversized_clips


def load_cached_annotations(path: str | Path, label_key: str = "label", rater: Rater = None) -> Annotations:
    """Return ``load_annotations(path, label_key)``, cached for all the splits, streams and folds of a command.

    With ``rater``, each recording has the labels of only one rater, as by ``select_raters``.
    """
    stat = Path(path).stat() if Path(path).is_file() else None
    version = stat and (stat.st_ino, stat.st_mtime_ns, stat.st_size)
    patterns = tuple(map(str, rater if isinstance(rater, list | tuple) else [] if rater is None else [rater]))
    return _load_cached(_FileKey(Path(path), Path(path).absolute(), version), label_key, patterns)


@dataclass(frozen=True)
class _FileKey:
    """The cache key of one version of a file. It does not depend on how ``path`` is spelled."""

    path: Path = field(compare=False)
    absolute_path: Path
    version: object


@functools.lru_cache(maxsize=2)
def _load_cached(file: _FileKey, label_key: str, rater_patterns: tuple[str, ...]) -> Annotations:
    annotations = load_annotations(file.path, label_key)
    if rater_patterns:
        with error_context(file.path):
            annotations.clips = select_raters(annotations.clips, rater_patterns)
    return FoldedAnnotations.from_annotations(annotations)


def select_nonempty_clips(annotations: Annotations, indices: list[int]) -> list[int]:
    """Return the ``indices`` of the clips in ``annotations`` that contain a person, and log the names of the rest."""
    nonempty = [index for index in indices if not annotations.clips[index].is_empty]
    if not nonempty:
        raise InputError(f"{annotations.path}: all {len(indices)} training clips are empty. Run `mmskel check` on it.")
    if skipped := [annotations.clips[index].name for index in sorted(set(indices) - set(nonempty))]:
        print_log(f"Training skips {len(skipped)} empty clips: {skipped!r}", "current", logging.WARNING)
    return nonempty


def _select_subset(clip_indices: list[int], indices: int | Sequence[int] | None) -> list[int]:
    if isinstance(indices, int):
        return clip_indices[:indices] if indices >= 0 else clip_indices[indices:]
    return clip_indices if indices is None else [clip_indices[index] for index in indices]


@FUNCTIONS.register_module()
def skeleton_collate(batch: Any) -> Any:
    """Pass a ``BatchedPoseDataset`` batch through, and collate the samples of other datasets as MMEngine does."""
    return batch if isinstance(batch, dict) else pseudo_collate(batch)


@DATASETS.register_module()
class BatchedPoseDataset(Dataset):
    """Reads the files of the stock ``PoseDataset``, in the same order, without executing code from them.

    Args:
        ann_file: The annotation file.
        split: The split's name, or None for the entire file.
        label_key: Which of a clip's labels to use, such as SHREC's ``label28``.
        indices: As in MMEngine's datasets: the clips to keep, or the number of leading (if negative, trailing) ones.
        test_mode: Keep empty clips, and create a data sample of each clip for the metrics.
        device: The device that stores all clips in one packed tensor. 'auto' is the GPU if they fit in a quarter of
            its free memory. With None they stay in the arrays that they were read into.
        pipeline: It must be empty, since the model preprocesses its batches. MMAction2's tools pass an empty one.
    """

    def __init__(
        self,
        ann_file: str,
        split: str | None = None,
        test_mode: bool = False,
        label_key: str = "label",
        device: str | None = "auto",
        indices: int | Sequence[int] | None = None,
        pipeline: Sequence[Any] = (),
    ) -> None:
        if pipeline:
            raise InputError("BatchedPoseDataset runs no pipeline. For per-clip transforms, set type='PoseDataset'.")
        annotations = load_cached_annotations(ann_file, label_key)
        require_data_task(annotations, ClassificationTask, "To evaluate event detection, use `mmskel test`.")
        split_indices = annotations.get_split_indices(split)
        clip_indices = split_indices if test_mode else select_nonempty_clips(annotations, split_indices)
        self.clips = [annotations.clips[index] for index in _select_subset(clip_indices, indices)]
        self.test_mode, self.device = test_mode, device
        self.labels = np.array([clip.label for clip in self.clips])
        self.person_counts = np.array([len(clip.keypoint) for clip in self.clips])
        self._is_oversized = find_oversized_clips([clip.keypoint for clip in self.clips])
        # For confusion_matrix.py. In training, ConcatDataset would reject files of which only some name their classes.
        self.metainfo = {"classes": list(annotations.classes)} if test_mode and annotations.classes else {}
        self._draw_skeletons = DrawSkeletons(annotations)
        self._browsing_pipeline: Compose | None = None
        self._cleaned: list[NDArray] | None = None

    def __len__(self) -> int:
        return len(self.clips)

    @property
    def pipeline(self) -> Compose:
        """A pipeline that draws a clip. It runs only after it is assigned back, as ``browse_dataset.py`` does."""
        return self._browsing_pipeline or Compose([self._draw_skeletons])

    @pipeline.setter
    def pipeline(self, pipeline: Compose) -> None:
        self._browsing_pipeline = pipeline

    def full_init(self) -> None:
        """Do nothing: MMEngine's dataset wrappers call this, and the clips are already loaded."""

    def get_cat_ids(self, index: int) -> list[int]:
        """Return the class of clip ``index``, for ``ClassBalancedDataset``."""
        return [self.clips[index].label]

    def get_data_info(self, index: int) -> dict[str, Any]:
        """Return the label of clip ``index``, as MMEngine's datasets and their wrappers do."""
        return {"label": self.clips[index].label}

    def apply_cleaning(self, cleaner: Cleaner) -> None:
        """Clean all clips once with a model's ``cleaner``. Until then batches are raw, and the model cleans each."""
        self._cleaned = cleaner.clean_clips(self.clips)
        vars(self).pop("packed_clips", None)

    def _get_arrays(self, indices: Any) -> list[NDArray]:
        if self._cleaned is not None:
            return [self._cleaned[index] for index in indices]
        return [build_raw_array(self.clips[index].keypoint, self.clips[index].score) for index in indices]

    @functools.cached_property
    def packed_clips(self) -> PackedClips | None:
        """The clips on their device, or None. Oversized clips are excluded: every batch would be padded to them."""
        device = self._select_packing_device()
        if device is None:
            return None
        if self._is_oversized.any():
            names = format_name_list(self.clips[index].name for index in np.flatnonzero(self._is_oversized))
            logger.info("Batches with these oversized clips are slower, as they are built in CPU memory: %s.", names)
        arrays = zip(self._get_arrays(range(len(self))), self._is_oversized, strict=True)
        return PackedClips([array[:0, :0] if skip else array for array, skip in arrays], torch.device(device))

    def _select_packing_device(self) -> str | None:
        if self.device != "auto":
            return self.device
        if get_worker_info() is not None or not torch.cuda.is_available():
            return None
        if sum(clip.keypoint.nbytes for clip in self.clips) < torch.cuda.mem_get_info()[0] / 4:
            return "cuda"
        logger.info("The clips would take over a quarter of the GPU's free memory, so batches are copied to it.")
        return None

    def _create_data_sample(self, index: int) -> ActionDataSample:
        clip = self.clips[index]
        return ActionDataSample(metainfo={"frame_dir": clip.name, "sample_idx": index}).set_gt_label(clip.label)

    def __getitem__(self, index: int) -> dict[str, Any]:
        """Return one clip in the format of ``PackSkeleton``: MMEngine's dataset wrappers fetch single clips."""
        clip = self.clips[index]
        if self._browsing_pipeline:
            self._browsing_pipeline({"clip": clip})
        return {
            "inputs": torch.tensor(build_raw_array(clip.keypoint, clip.score)),
            "data_samples": self._create_data_sample(index),
        }

    def __getitems__(self, indices: Sequence[int]) -> dict[str, Any]:
        index = np.array(indices)
        packed = None if self._is_oversized[index].any() else self.packed_clips
        batch = {
            "inputs": self._get_arrays(index) if packed is None else packed.get_batch(index),
            "is_cleaned": self._cleaned is not None,
        }
        if self.test_mode:
            return {**batch, "data_samples": list(map(self._create_data_sample, indices))}
        fixed_shapes = {} if self.packed_clips is None else {"persons": self.person_counts[index]}
        return {**batch, "labels": torch.from_numpy(self.labels[index]), "index": index, **fixed_shapes}
