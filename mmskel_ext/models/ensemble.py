"""Running several recognizers on the same raw clips."""

from collections.abc import Sequence
from typing import Any

import torch
from msgspec.structs import replace
from torch import Tensor, nn

from mmskel.cleaning.pipeline import Cleaner, has_shared_cleaning
from mmskel_ext.models.data_preprocessor import RawBatch
from mmskel_ext.models.recognizer import SkeletonRecognizer
from mmskel_ext.ops.clips import Clips
from mmskel_ext.ops.out_of_distribution import OutOfDistributionDetector


class Ensemble(nn.Module):
    """Scores a batch with each member. It freezes the members, so their weights must not change afterwards.

    Members that differ only in their stream share the sampled joints. The first member with pose prototypes runs
    out-of-distribution detection for all.
    """

    def __init__(self, members: Sequence[SkeletonRecognizer]) -> None:
        super().__init__()
        self.members, self.member_modules = tuple(members), nn.ModuleList(members)
        all_metadata = [member.metadata for member in members]
        settings = [metadata.preprocessing for metadata in all_metadata]
        self.cleaner = Cleaner.from_preprocessing(settings, all_metadata[0].layout.dims)
        self.has_shared_cleaning = has_shared_cleaning(settings)
        sampling_keys = [
            (metadata.layout, replace(metadata.preprocessing, stream="joint")) for metadata in all_metadata
        ]
        self.sampling_groups = [sampling_keys.index(key) for key in sampling_keys]
        for member in self.eval().members:
            member.backbone_adapter.freeze(member.backbone)
        self.detector_index, self.ood_detector = 0, None
        for index, member in enumerate(members):
            if prototypes := member.metadata.pose_prototypes:
                preprocessor = member.data_preprocessor.preprocessor
                self.detector_index = index
                self.ood_detector = OutOfDistributionDetector(prototypes, preprocessor.bones, preprocessor.dims)
                break

    def forward(self, batch: RawBatch) -> tuple[Tensor, Tensor]:
        """Return probabilities (N, members, outputs), zero for an empty clip, and input uncertainty codes (N,)."""
        sampled: dict[int, Clips] = {}
        scores = []
        if not self.has_shared_cleaning:
            batch = batch._replace(is_cleaned=False)
        for member, group in zip(self.members, self.sampling_groups, strict=True):
            if group not in sampled:
                sampled[group] = member.data_preprocessor.sample(batch)
            inputs = member.data_preprocessor.build_inputs(sampled[group])
            scores.append(member.probabilities(inputs))
        has_person = inputs.present.reshape(scores[0].shape[0], -1).any(1)
        if self.ood_detector is None:
            codes = torch.zeros_like(has_person, dtype=torch.int64)
        else:
            clips = sampled[self.sampling_groups[self.detector_index]]
            member = self.members[self.detector_index]
            codes = self.ood_detector(
                member.data_preprocessor.preprocessor.split_uncertainty(member.middle_crop(clips))[0]
            )
        return torch.stack(scores, 1) * has_person[:, None, None], codes

    @property
    def device(self) -> torch.device:
        """The members' device."""
        return self.members[0].data_preprocessor.preprocessor.parents.device

    def collate_batch(self, clips: Any) -> RawBatch:
        """Collate raw ``clips`` (M, T, V, C) into a batch on the members' device."""
        return self.members[0].data_preprocessor.collect({"inputs": clips}, training=False, cleaner=self.cleaner)
