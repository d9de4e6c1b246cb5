"""Preprocessing and augmentation of whole batches, on the model's device."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from mmaction.registry import MODELS
from mmengine.model import BaseDataPreprocessor
from numpy.typing import NDArray
from torch import Tensor

from mmskel.cleaning.pipeline import Cleaner
from mmskel.data.metadata import AugmentConfig, PreprocessConfig
from mmskel.errors import InputError
from mmskel.layouts import get_layout
from mmskel_ext.ops.augmentation_samples import AugmentationSamples, draw_uniform_table
from mmskel_ext.ops.batching import copy_to_device, is_mostly_padding, pad_clips
from mmskel_ext.ops.clips import Clips
from mmskel_ext.ops.mix import make_soft_labels
from mmskel_ext.ops.preprocess import Preprocessor

_SLOT_MULTIPLE = 16  # a batch's person count is padded to a multiple of this, to limit the distinct shapes on a GPU


class RawBatch(NamedTuple):
    """A batch before preprocessing.

    Attributes:
        clips: A padded tensor (N, M, T, V, C) on the device or, if that would be mostly padding, a list of arrays.
        labels: In training, class indices or soft labels.
        draws: In training, each clip's random samples for augmentation.
        slots: The padded number of persons in the batch, if the dataset counts them.
        is_cleaned: Whether the clips are already cleaned. Otherwise they are cleaned on the device.
    """

    clips: Tensor | list[NDArray]
    labels: Tensor | None = None
    augmentation_samples: Tensor | None = None
    slots: int | None = None
    is_cleaned: bool = False


class Inputs(NamedTuple):
    """A preprocessed batch.

    Attributes:
        data: Clips (N, M, T, V, C) or voxel rows.
        present: The mask (N, M) of the persons that are not padding.
        labels: In training, the soft labels.
        slots: As in ``RawBatch``.
        dense: The clips (N, M, T, V, C) that the statistics classifier reads, if the preprocessing gives them.
    """

    data: Tensor
    present: Tensor
    labels: Tensor | None = None
    slots: int | None = None
    dense: Tensor | None = None


@MODELS.register_module()
class SkeletonPreprocessor(BaseDataPreprocessor):
    """Preprocesses raw clips from ``BatchedPoseDataset``, or from MMAction2's ``PoseDataset`` with ``PackSkeleton``.

    ``EpochSeedHook`` stores a training batch's random samples under the key ``draws``. For a batch without that key
    they come from the global generator, as in MMAction2's transforms.

    Args:
        layout: A layout's name, file or contents.
        num_classes: The length of a soft label.
        augment: The options of ``AugmentConfig``.
        **settings: The options of ``PreprocessConfig``.
    """

    def __init__(self, layout: Any, num_classes: int, augment: dict[str, Any] | None = None, **settings: Any) -> None:
        super().__init__()
        self.num_classes = num_classes
        self.preprocessor = Preprocessor(
            get_layout(layout), PreprocessConfig.from_dict(settings), AugmentConfig.from_dict(augment or {})
        )

    def collect(self, data: dict[str, Any], training: bool, cleaner: Cleaner | None = None) -> RawBatch:
        """Collate a batch on the CPU and move it to the device.

        Args:
            data: The data loader's batch, with raw clips (M, T, V, C) under ``inputs``.
            training: Whether to include the labels and the random samples for augmentation.
            cleaner: The cleaner of an ensemble, instead of this model's.
        """
        device, clips = self.preprocessor.parents.device, data["inputs"]
        is_cleaned = data.get("is_cleaned", False)
        if isinstance(clips, Sequence):
            if any(clip.ndim != 4 for clip in clips):
                raise InputError(
                    "SkeletonRecognizer preprocesses raw clips (M, T, V, C) itself, so its pipeline must end with "
                    "PackSkeleton. For a pipeline that does the preprocessing, use MMAction2's RecognizerGCN."
                )
            clips = [np.asarray(clip) for clip in clips]
            clips, is_cleaned = clips if is_cleaned else self.preprocessor.clean_clips(clips, cleaner), True
            clips = clips if is_mostly_padding(clips) else pad_clips(clips)
        if isinstance(clips, Tensor):
            clips = copy_to_device(clips, device)
        if not training:
            return RawBatch(clips, is_cleaned=is_cleaned)
        labels = data["labels"] if "labels" in data else torch.stack([s.gt_label for s in data["data_samples"]])
        draws = (
            data["augmentation_samples"]
            if "augmentation_samples" in data
            else draw_uniform_table(np.random.randint(2**31), 0, range(len(labels)))
        )
        slots = None
        if "persons" in data:
            onlooker_chances = AugmentationSamples.from_table(draws).onlooker[:, 0].numpy()
            persons = data["persons"] + (onlooker_chances < self.preprocessor.augment.onlookers)
            person_count = int(np.minimum(persons, self.preprocessor.settings.max_persons).sum())
            slots = -(-person_count // _SLOT_MULTIPLE) * _SLOT_MULTIPLE
        return RawBatch(clips, copy_to_device(labels, device), copy_to_device(draws, device), slots, is_cleaned)

    def sample(self, batch: RawBatch, draws: AugmentationSamples | None = None) -> Clips:
        """Normalize the joints of ``batch`` and resample them to one length, with the random crop of ``draws``."""
        if isinstance(batch.clips, Tensor):
            return self.preprocessor.sample_frames(batch.clips, draws, batch.is_cleaned)
        return self.preprocessor.sample_frames_per_clip(batch.clips, draws, batch.is_cleaned)

    def prepare(self, batch: RawBatch) -> Inputs:
        """Preprocess ``batch`` on the device, and augment it if it has random samples."""
        draws, labels = (
            None if batch.augmentation_samples is None else AugmentationSamples.from_table(batch.augmentation_samples),
            None,
        )
        with torch.autocast(self.preprocessor.parents.device.type, enabled=False):
            clips = self.sample(batch, draws)
            if draws is not None and batch.labels is not None:
                labels = make_soft_labels(batch.labels, self.num_classes)
                if self.preprocessor.augment.mix_ratio:
                    clips, labels = self.preprocessor.mix_clips(clips, labels, draws)
                clips = self.preprocessor.augment_clips(clips, draws)
            return self.build_inputs(clips, draws)._replace(labels=labels, slots=batch.slots)

    def build_inputs(self, clips: Clips, draws: AugmentationSamples | None = None) -> Inputs:
        """Return the network's input for sampled ``clips``. ``draws`` augments voxels after their scaling."""
        data, settings = self.preprocessor.build_network_input(clips, draws), self.preprocessor.settings
        dense = data if settings.grid is None else None
        if dense is None and settings.cues and draws is None:
            dense = self.preprocessor.build_dense_input(clips)
        return Inputs(data, clips.get_person_mask(), dense=dense)

    def forward(self, data: dict[str, Any], training: bool = False) -> dict[str, Any]:
        return {"inputs": self.prepare(self.collect(data, training)), "data_samples": data.get("data_samples")}
