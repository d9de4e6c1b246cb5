"""The objective of clip classification."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor

from mmskel.data.annotations import Annotations
from mmskel.data.clip import Clip
from mmskel.data.metadata import AugmentConfig, PreprocessConfig
from mmskel_ext.tasks.base import Objective
from mmskel_ext.tasks.loss import compute_head_loss


class ClassificationObjective(Objective):
    """One softmax over the classes for each clip."""

    uses_temperature_scaling = True
    dataset_type = "BatchedPoseDataset"
    base_config_name = None

    def resolve_options(
        self,
        model: Mapping[str, Any],
        dataset: Mapping[str, Any],
        annotations: Annotations,
        pooled_splits: Sequence[str],
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        return {}, {}

    def measure_input_limits(self, clips: Sequence[Clip]) -> dict[str, Any]:
        return {"longest_clip": max(1, *(clip.keypoint.shape[1] for clip in clips))} if clips else {}

    def get_label_rows(self, clip: Clip) -> list[tuple[int, ...]]:
        return [(clip.label,)]

    def format_label_rows(self, rows: Sequence[tuple[int, ...]]) -> str:
        return f"{rows[0][0]:d}"

    def validate_preprocessing(self, preprocessing: PreprocessConfig, augmentation: AugmentConfig) -> None:
        """No option changes a clip's label."""

    def get_dataset_keys(self, indices: Sequence[int], seed: int) -> list[Any]:
        return list(indices)

    def compute_loss(self, head: Any, logits: Tensor, targets: Tensor) -> dict[str, Tensor]:
        return compute_head_loss(head, logits, targets)

    def compute_probabilities(self, logits: Tensor, crop_count: int, average_clips: str) -> Tensor:
        logits = logits.unflatten(0, (-1, crop_count))
        return logits.mean(1).softmax(1) if average_clips == "score" else logits.softmax(2).mean(1)
