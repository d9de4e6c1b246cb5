"""The part of a task that needs PyTorch. ``mmskel.tasks.Task`` has the output shape and the decoding."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from torch import Tensor

from mmskel.data.annotations import Annotations
from mmskel.data.clip import Clip
from mmskel.data.metadata import AugmentConfig, PreprocessConfig
from mmskel.tasks import Task


class Objective(ABC):
    """A task's targets, loss and activation. It is immutable.

    Attributes:
        uses_temperature_scaling: Whether calibration fits a temperature for the logits.
        dataset_type: The registry name of the task's training dataset.
        base_config_name: The file in ``configs/_base_`` that adapts any config to the task's data, if one is needed.
    """

    uses_temperature_scaling: ClassVar[bool]
    dataset_type: ClassVar[str]
    base_config_name: ClassVar[str | None]

    def adapt_to(self, task: Task) -> "Objective":
        """Return the objective for a model with this ``task``, whose outputs may need their own loss and activation."""
        return self

    @abstractmethod
    def resolve_options(
        self,
        model: Mapping[str, Any],
        dataset: Mapping[str, Any],
        annotations: Annotations,
        pooled_splits: Sequence[str],
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the values that the task derives from the data, for the model's config and for the dataset's.

        Args:
            model: The model's config.
            dataset: The config of a dataset of this task.
            annotations: That dataset's file.
            pooled_splits: If its split is that of a cross-validation fold, the splits that all folds partition.
        """

    @abstractmethod
    def measure_input_limits(self, clips: Sequence[Clip]) -> dict[str, Any]:
        """Return the model options that limit its input to what the training ``clips`` cover."""

    @abstractmethod
    def get_label_rows(self, clip: Clip) -> list[tuple[int, ...]]:
        """Return the labels of ``clip`` as rows of integers."""

    @abstractmethod
    def format_label_rows(self, rows: Sequence[tuple[int, ...]]) -> str:
        """Serialize ``rows`` for the identity of the training data. Checkpoints store its hash, so it cannot change."""

    @abstractmethod
    def validate_preprocessing(self, preprocessing: PreprocessConfig, augmentation: AugmentConfig) -> None:
        """Raise ``InputError`` for options that would invalidate the task's targets."""

    @abstractmethod
    def get_dataset_keys(self, indices: Sequence[int], seed: int) -> list[Any]:
        """Return the keys under which the task's training dataset yields the samples ``indices`` of epoch 0."""

    @abstractmethod
    def compute_loss(self, head: Any, logits: Tensor, targets: Tensor) -> dict[str, Tensor]:
        """Compute the losses and training metrics of ``head``, from logits and soft targets (N, output_size)."""

    @abstractmethod
    def compute_probabilities(self, logits: Tensor, crop_count: int, average_clips: str) -> Tensor:
        """Apply the activation.

        Args:
            logits: (N * crop_count, output_size), with the test crops of each clip in consecutive rows.
            crop_count: The number of test crops.
            average_clips: MMAction2's option: average the crops' logits (``score``) or probabilities (``prob``).

        Returns:
            Probabilities (N, output_size).
        """
