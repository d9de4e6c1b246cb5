"""A recognizer that stores its preprocessing with its weights, so that they always get the input they expect."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from mmaction.models.recognizers import BaseRecognizer
from mmaction.registry import MODELS
from msgspec.structs import replace
from torch import Tensor

from mmskel import limits
from mmskel.data.metadata import EventSettings, ModelMetadata
from mmskel.errors import InputError
from mmskel.layouts import Layout
from mmskel.tasks import Task, get_model_task
from mmskel.utils.validation import get_type_name
from mmskel_ext.models.adapters.base import BackboneAdapter, HeadAdapter
from mmskel_ext.models.data_preprocessor import Inputs, SkeletonPreprocessor
from mmskel_ext.models.heads.statistics import StatisticsClassifier
from mmskel_ext.models.metadata import METADATA_KEY, decode_metadata, encode_metadata, get_third_party_modules
from mmskel_ext.ops.clips import Clips
from mmskel_ext.ops.preprocess import Preprocessor
from mmskel_ext.tasks import OBJECTIVES

_STATISTICS_KEY = "statistics_classifier."  # the prefix of its buffers in a state dict


def is_adopted(name: str) -> bool:
    """Return whether the state dict entry ``name`` is derived from a model's training data without gradients."""
    return name == METADATA_KEY or _STATISTICS_KEY in name


def validate_state_dict(expected: Mapping[str, Any], actual: Mapping[str, Any]) -> None:
    """Raise ``InputError`` if two state dicts differ in names or shapes. MMEngine would only log that.

    The metadata and the statistics classifier are not compared: a model adopts those of the state dict that it loads.

    Args:
        expected: The model's state dict.
        actual: The checkpoint's.
    """
    for name in sorted(name for name in expected.keys() | actual.keys() if not is_adopted(name)):
        expected_shape, actual_shape = (
            tuple(getattr(state[name], "shape", ())) if name in state else "absent" for state in (expected, actual)
        )
        if expected_shape != actual_shape:
            raise InputError(
                f"The checkpoint does not fit the model: {name} is {actual_shape} in the checkpoint and "
                f"{expected_shape} in the model. Use the config.py in the checkpoint's run directory."
            )


def validate_layout(expected: Layout, actual: Layout, source: str) -> None:
    """Raise ``InputError`` if two layouts differ in their joints or their number of coordinates.

    Args:
        expected: The model's layout.
        actual: The layout of the data or of a checkpoint.
        source: What the message calls the owner of ``actual``.
    """
    if expected.joints != actual.joints or expected.dims != actual.dims:
        expected_text, actual_text = (
            f"'{layout.name}' ({len(layout.joints)} joints, {layout.channels})" for layout in (expected, actual)
        )
        raise InputError(
            f"The model has the layout {expected_text}, but {source} has {actual_text}. They need the same joints in "
            "the same order; the configs 'tacnn', 'sc4d' and 'stgcnpp' take theirs from the data."
        )


def _validate_mmaction_options(data_preprocessor: Mapping[str, Any], **unsupported: Any) -> None:
    """Raise ``InputError`` for the options of MMAction2's recognizers that would have no effect here."""
    for name, value in unsupported.items():
        if value:
            raise InputError(f"SkeletonRecognizer does not support model.{name}. Omit it, or use RecognizerGCN.")
    if data_preprocessor.get("blending"):
        raise InputError("SkeletonRecognizer mixes clips by data_preprocessor.augment.mix_ratio. Omit blending.")
    if "type" in data_preprocessor and get_type_name(data_preprocessor) != "SkeletonPreprocessor":
        raise InputError("SkeletonRecognizer's data_preprocessor is a SkeletonPreprocessor. Leave its type out.")


@MODELS.register_module()
class SkeletonRecognizer(BaseRecognizer):
    """A ``SkeletonPreprocessor``, and any backbone and head that have an adapter.

    Its state dict contains a ``ModelMetadata``. Loading a state dict, with any tool, applies the stored preprocessing,
    stream and class names, and rejects the weights of another network or layout.

    Args:
        backbone: The backbone's config, without the sizes that are derived from the input.
        cls_head: The head's config, likewise.
        data_preprocessor: The options of ``SkeletonPreprocessor``.
        classes: The class names; by default their indices.
        stream_weights: The streams that this model is trained on, and their weights in fusion.
        events: The ``EventSettings`` of a detection model, whose head scores each time bin of a window.
        longest_clip: The frame count of the longest training clip. Far longer input is rejected as a recording.
        statistics_weight: The share of the logits that comes from a ``StatisticsClassifier``, or None to have none.
        neck: MMAction2's option, which must be empty.
        train_cfg: Likewise.
        test_cfg: Likewise.
    """

    data_preprocessor: SkeletonPreprocessor

    def __init__(
        self,
        backbone: dict[str, Any],
        cls_head: dict[str, Any],
        data_preprocessor: dict[str, Any],
        classes: Sequence[str] | None = None,
        stream_weights: dict[str, float] | None = None,
        events: EventSettings | dict[str, Any] | None = None,
        longest_clip: int | None = None,
        statistics_weight: float | None = None,
        neck: None = None,
        train_cfg: None = None,
        test_cfg: None = None,
    ) -> None:
        _validate_mmaction_options(data_preprocessor, neck=neck, train_cfg=train_cfg, test_cfg=test_cfg)
        options = {key: value for key, value in data_preprocessor.items() if key not in ("type", "blending")}
        class_count = cls_head.get("num_classes")
        if options.get("layout") is None or class_count is None or options.get("bone_points") == "auto":
            raise InputError("This config takes its sizes from the data. Use the config.py in the run directory.")
        limits.validate_integer_range("num_classes", class_count, 1, limits.MAX_CLASSES)
        class_names = tuple(map(str, classes or range(class_count)))
        if len(class_names) != class_count:
            raise InputError(f"The model has {class_count} classes but {len(class_names)} class names.")
        with torch.device("cpu"):  # adapters read its index tables, even if the model is built on the meta device
            batch_preprocessor = SkeletonPreprocessor(num_classes=class_count, **options)
        preprocessor = batch_preprocessor.preprocessor
        backbone_adapter, head_adapter = BackboneAdapter.find(backbone), HeadAdapter.find(cls_head)
        backbone = backbone_adapter.fit(backbone, preprocessor)
        super().__init__(backbone_adapter.build_config(backbone, preprocessor), data_preprocessor=batch_preprocessor)
        self.metadata = ModelMetadata(
            backbone=backbone_adapter.describe(backbone),
            layout=preprocessor.layout,
            preprocessing=preprocessor.settings,
            classes=class_names,
            stream_weight=(stream_weights or {}).get(preprocessor.settings.stream, 1),
            modules=get_third_party_modules(backbone_adapter, head_adapter),
            events=events,  # type: ignore[arg-type]
            max_training_frames=longest_clip,
        )
        task = self.task
        self.objective = OBJECTIVES[task.name].adapt_to(task)
        self.objective.validate_preprocessing(preprocessor.settings, preprocessor.augment)
        cls_head = {**cls_head, "num_classes": task.output_size}
        cls_head = head_adapter.fit(cls_head, backbone_adapter.out_channels(self.backbone), task.output_size)
        self.cls_head: Any = head_adapter.network(**cls_head)
        self.backbone_adapter, self.head_adapter = backbone_adapter, head_adapter
        self.metadata = replace(self.metadata, head=head_adapter.describe(cls_head))
        self.statistics_classifier = self._build_statistics_classifier(statistics_weight) if statistics_weight else None

    def _build_statistics_classifier(self, share: float) -> StatisticsClassifier:
        if self.task.output_size != len(self.metadata.classes):
            raise InputError("The statistics classifier gives one label for a clip. Set model.statistics_weight=None.")
        return StatisticsClassifier(self.data_preprocessor.preprocessor, self.task.output_size, share)

    @property
    def task(self) -> Task:
        """The output shape and decoding that the metadata specifies."""
        return get_model_task(self.metadata)

    def extract_feat(
        self, inputs: Inputs | Tensor, stage: str = "backbone", **kwargs: Any
    ) -> tuple[Tensor, dict[str, Any]]:
        """Return features (N, channels) or, if ``stage`` is ``head``, logits (N, outputs).

        Args:
            inputs: A preprocessed batch, or raw clips (B, N, M, T, V, C) as MMAction2's ``get_flops.py`` passes them.
            stage: ``backbone`` or ``head``.
            **kwargs: Ignored, as in MMAction2's recognizers.
        """
        inputs = self._preprocess_raw_tensor(inputs) if isinstance(inputs, Tensor) else inputs
        features = self.backbone_adapter.features(self.backbone, inputs)
        return self.head_adapter.logits(self.cls_head, features) if stage == "head" else features, {}

    def _preprocess_raw_tensor(self, raw: Tensor) -> Inputs:
        """Return one test crop of each clip in ``raw`` (B, N, M, T, V, C)."""
        layout, preprocessor = self.metadata.layout, self.data_preprocessor.preprocessor
        if raw.ndim != 6:
            raise InputError(
                f"A tensor must hold raw clips (B, N, M, T, V, C), but has {raw.ndim} axes. For get_flops.py, pass "
                f"N M T V C, such as --shape 1 1 64 {len(layout.joints)} {layout.dims}."
            )
        clips = self.middle_crop(preprocessor.sample_frames(raw.flatten(0, 1)))
        return self.data_preprocessor.build_inputs(clips)

    def loss(self, inputs: Inputs, data_samples: Any = None, **kwargs: Any) -> dict[str, Tensor]:
        if inputs.labels is None:
            raise InputError("The loss needs labels: call the data_preprocessor with training=True.")
        return self.objective.compute_loss(self.cls_head, self.extract_feat(inputs, "head")[0], inputs.labels)

    def logits(self, inputs: Inputs) -> Tensor:
        """Return the logits (N, outputs), with those of the statistics classifier and with the temperature, if any."""
        logits, temperature = self.extract_feat(inputs, "head")[0], self.metadata.temperature
        if self.statistics_classifier is not None:
            logits = self.statistics_classifier(inputs, logits)
        return logits if temperature is None else logits / temperature

    def middle_crop(self, clips: Clips) -> Clips:
        """Select the middle one of the ``num_clips`` consecutive test crops of each clip in ``clips``."""
        crop_count = self.metadata.preprocessing.num_clips
        if crop_count == 1:
            return clips
        return Clips(*(tensor.unflatten(0, (-1, crop_count))[:, crop_count // 2] for tensor in clips))

    def predict(self, inputs: Inputs, data_samples: list[Any], **kwargs: Any) -> list[Any]:
        # One copy for the batch: MMAction2's head and metrics would otherwise use the GPU several times for each clip.
        return self.cls_head.predict_by_feat(self.logits(inputs).cpu(), data_samples)

    def probabilities(self, inputs: Inputs) -> Tensor:
        """Return probabilities (N, outputs), with each clip's test crops averaged as ``average_clips`` specifies."""
        crop_count = self.metadata.preprocessing.num_clips
        return self.objective.compute_probabilities(self.logits(inputs), crop_count, self.cls_head.average_clips)

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        destination[prefix + METADATA_KEY] = encode_metadata(self.metadata)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        if prefix + METADATA_KEY not in state_dict:
            raise InputError("The checkpoint has no model metadata. Load it with the config that trained it.")
        stored, preprocessor = decode_metadata(state_dict[prefix + METADATA_KEY]), self.data_preprocessor.preprocessor
        validate_layout(preprocessor.layout, stored.layout, "the checkpoint")
        validate_state_dict(
            self.state_dict(prefix=prefix), {k: v for k, v in state_dict.items() if k.startswith(prefix)}
        )
        if stored.backbone != self.metadata.backbone:
            raise InputError(f"The checkpoint holds {stored.backbone}, but the config has {self.metadata.backbone}.")
        # The config sets num_clips and average_clips; everything else comes from the checkpoint.
        head = self.metadata.head or {}
        if stored.head and stored.head | {"average_clips": head["average_clips"]} != head:
            raise InputError(f"The checkpoint holds {stored.head}, but the config has {head}.")
        self.adopt(replace(stored, head=head), preprocessor.settings.num_clips)
        self._adopt_statistics_classifier(state_dict, prefix + _STATISTICS_KEY)

    def _adopt_statistics_classifier(self, state_dict: dict[str, Any], prefix: str) -> None:
        """Allocate the classifier in ``state_dict``, if it has one, once its shapes are known to match."""
        stored = {name.removeprefix(prefix): value for name, value in state_dict.items() if name.startswith(prefix)}
        self.statistics_classifier = None
        if stored:
            with torch.device("meta"):
                classifier = self._build_statistics_classifier(0.0)
            validate_state_dict(classifier.state_dict(), stored)
            self.statistics_classifier = classifier.to_empty(device=self.data_preprocessor.preprocessor.parents.device)

    def adopt(self, description: ModelMetadata, num_clips: int) -> None:
        """Replace the metadata and the preprocessing by those of ``description``, with ``num_clips`` test crops."""
        previous, settings = (
            self.data_preprocessor.preprocessor,
            replace(description.preprocessing, num_clips=num_clips),
        )
        self.metadata = replace(description, preprocessing=settings)
        task = self.task
        self.objective = OBJECTIVES[task.name].adapt_to(task)
        self.data_preprocessor.preprocessor = Preprocessor(description.layout, settings, previous.augment).to(
            previous.parents.device
        )
