"""The objective of event detection."""

from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any

import msgspec
import torch
import torch.nn.functional as F
from torch import Tensor

from mmskel.data.annotations import Annotations
from mmskel.data.clip import Clip
from mmskel.data.intervals import find_runs
from mmskel.data.metadata import AugmentConfig, PreprocessConfig
from mmskel.data.metadata.events import BINS_PER_WINDOW, Role
from mmskel.errors import InputError
from mmskel.tasks import DetectionTask, Task, get_data_task
from mmskel.tasks.detection.settings import derive_event_settings, derive_roles, has_overlapping_labels
from mmskel.utils.text import error_context
from mmskel.utils.validation import convert_option
from mmskel_ext.tasks.base import Objective
from mmskel_ext.tasks.loss import compute_head_loss
from mmskel_ext.tasks.tuning import TUNABLE_KEYS

# The size of an epoch.
_WINDOWS_PER_CLASS = 192
_MIN_WINDOWS, _MAX_WINDOWS = 2048, 8192
_UNSCORED_LABEL = -1  # in the identity of the training data


class DetectionObjective(Objective):
    """For each time bin of a window, one softmax over the classes and the background, or a sigmoid for each.

    Args:
        overlapping: Whether labels may overlap, so that each has its own sigmoid.
    """

    uses_temperature_scaling = False  # the event thresholds are chosen for unscaled scores
    dataset_type = "WindowDataset"
    base_config_name = "recordings"

    def __init__(self, overlapping: bool = False) -> None:
        self.overlapping = overlapping

    def adapt_to(self, task: Task) -> Objective:
        assert isinstance(task, DetectionTask)
        return DetectionObjective(task.settings.overlapping)

    def resolve_options(
        self,
        model: Mapping[str, Any],
        dataset: Mapping[str, Any],
        annotations: Annotations,
        pooled_splits: Sequence[str],
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """The values are the event settings, those among them that training may tune, and the size of an epoch."""
        if (data_task := get_data_task(annotations)) is not DetectionTask:
            raise InputError(
                f"This config trains on recordings, but {annotations.path} contains {data_task.input_noun}s. "
                "Use a shipped config."
            )

        def load_recordings(*splits: str | None) -> list[Clip]:
            return [annotations.clips[index] for split in splits for index in annotations.get_split_indices(split)]

        recordings, class_count = load_recordings(dataset.get("split")), annotations.num_classes
        # A fold keeps its own thresholds, but folds can be fused only if they share one window and one form of output.
        pooled_recordings, overrides = load_recordings(*pooled_splits) or recordings, model.get("events") or {}
        roles = derive_roles(pooled_recordings, class_count) if overrides.get("overlapping", True) else None
        roles = convert_option("model.events.roles", overrides.get("roles", roles), tuple[Role, ...] | None)
        if roles is not None and len(roles) != class_count:
            raise InputError(f"model.events.roles needs one value for each of {class_count} classes, got {len(roles)}.")
        overlapping = overrides.get(
            "overlapping", bool(roles) or has_overlapping_labels(pooled_recordings, class_count)
        )
        with error_context(annotations.path):
            settings = derive_event_settings(recordings, class_count, overlapping, roles)
        if pooled_splits:
            pooled = derive_event_settings(pooled_recordings, class_count, overlapping, roles)
            settings = msgspec.structs.replace(
                settings.convert_to_rate(pooled.fps, pooled.frame_step), bin_length=pooled.bin_length
            )
        model_options = {"events": {**settings.to_dict(), **overrides}}
        dataset_options: dict[str, Any] = dict(model_options)
        if dataset["windows"] == "auto":
            dataset_options["windows"] = _compute_epoch_size(recordings, class_count)
        if dataset.get("tuned") == "auto":
            fixed_keys = {"idle_weight" if key == "idle_factors" else key for key in overrides}
            dataset_options["tuned"] = [key for key in TUNABLE_KEYS if key not in fixed_keys]
        if roles:
            model_options["data_preprocessor"] = _preserve_person_order(model["data_preprocessor"])
        return model_options, dataset_options

    def measure_input_limits(self, clips: Sequence[Clip]) -> dict[str, Any]:
        """A recording may have any length."""
        return {}

    def get_label_rows(self, clip: Clip) -> list[tuple[int, ...]]:
        """Actors, recipients and unscored frames add values only where they exist, which keeps the earlier hashes."""
        rows: list[tuple[int, ...]] = []
        for interval in clip.intervals or ():
            persons = (interval.actor, interval.recipient) if len(clip.keypoint) > 1 else ()
            rows.append((*interval[:3], *(person for person in persons if person is not None)))
        return rows + [(_UNSCORED_LABEL, start, end) for start, end in find_runs(~clip.get_scored_mask())]

    def format_label_rows(self, rows: Sequence[tuple[int, ...]]) -> str:
        names = ("label", "start", "end", "actor", "recipient")
        entries = (", ".join(f"{name}={value:d}" for name, value in zip(names, row, strict=False)) for row in rows)
        return f"[{', '.join(f'Interval({entry})' for entry in entries)}]"

    def validate_preprocessing(self, preprocessing: PreprocessConfig, augmentation: AugmentConfig) -> None:
        """Targets are aligned with the time bins, so no option may crop or warp a window."""
        is_cropped = min(augmentation.crop, preprocessing.test_crop) < 1 or preprocessing.num_clips > 1
        if is_cropped or augmentation.ends or augmentation.warp or preprocessing.frame_sampling != "linear":
            raise InputError(
                "A model for recordings takes whole windows, so crop, ends, warp, frame_sampling, test_crop and "
                "num_clips must keep their defaults. To vary the speed, set train_dataloader.dataset.pace."
            )

    def get_dataset_keys(self, indices: Sequence[int], seed: int) -> list[Any]:
        return [(seed, 0, index) for index in indices]

    def split_distributions(self, logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Convert ``logits`` and ``targets`` (bins, classes + 1) to one row for each softmax, for a cross-entropy.

        A sigmoid is a softmax of two logits. The rows of an unscored bin are zero, so they have no gradient.
        """
        is_scored = targets.any(1, keepdim=True)
        logits = logits * is_scored
        if not self.overlapping:
            return logits, targets
        return F.pad(logits.reshape(-1, 1), (0, 1)), torch.stack([targets, (1 - targets) * is_scored], 2).flatten(0, 1)

    def compute_loss(self, head: Any, logits: Tensor, targets: Tensor) -> dict[str, Tensor]:
        shape = BINS_PER_WINDOW * len(logits), -1
        return compute_head_loss(head, *self.split_distributions(logits.reshape(shape), targets.reshape(shape)))

    def compute_probabilities(self, logits: Tensor, crop_count: int, average_clips: str) -> Tensor:
        if self.overlapping:
            return logits.sigmoid()
        return logits.unflatten(1, (BINS_PER_WINDOW, -1)).softmax(2).flatten(1)


def _compute_epoch_size(recordings: Sequence[Clip], class_count: int) -> int:
    """Return the windows in an epoch: half as many if most recordings have several persons, who each cost a pass."""
    window_count = min(max(_WINDOWS_PER_CLASS * class_count, _MIN_WINDOWS), _MAX_WINDOWS)
    return window_count // 2 if median(len(recording.keypoint) for recording in recordings) >= 2 else window_count


def _preserve_person_order(preprocessor: Mapping[str, Any]) -> dict[str, Any]:
    """Return ``preprocessor`` options that keep the actor first and at the origin, which any backbone can see."""
    options = {**preprocessor, "center_on": "first"}
    options["augment"] = {**options.get("augment", {}), "swap": 0.0, "id_swaps": 0.0, "onlookers": 0.0}
    if isinstance(cleaning := options.get("cleaning", {}), Mapping):
        options["cleaning"] = {**cleaning, "id_swaps": False, "sort_persons": False, "bystanders": False}
    return options
