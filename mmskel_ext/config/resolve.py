"""Resolving a config against its data: the task, layout, classes and all ``auto`` values."""

import os
from copy import deepcopy
from dataclasses import replace
from typing import Any

from mmengine import Config, ConfigDict
from msgspec.structs import asdict

from mmskel.cleaning.thresholds import measure_confidence_scale
from mmskel.data.annotations import Annotations
from mmskel.data.metadata import LEGACY_CLEANING, CleaningConfig
from mmskel.errors import InputError
from mmskel.io.annotations.storage import read_task_name
from mmskel.layouts import Layout, get_layout
from mmskel.utils.text import format_name_list
from mmskel_ext.config.datasets import (
    get_annotation_path,
    get_empty_evaluation_datasets,
    get_pickle_datasets,
    has_annotation_file,
    load_dataset_annotations,
    load_split_clips,
)
from mmskel_ext.config.defaults import resolve_pretrained, resolve_statistics_options
from mmskel_ext.config.loading import CONFIG_DIRECTORY, uses_skeleton_recognizer
from mmskel_ext.config.measurements import (
    measure_body_axes,
    measure_bone_points,
    measure_cleaning,
    measure_max_persons,
    measure_split,
)
from mmskel_ext.config.overrides import merge_options, remove_keys
from mmskel_ext.config.training_length import resolve_training_length
from mmskel_ext.config.validation import get_data_layout, validate_class_count
from mmskel_ext.datasets.folds import get_pooled_split_names
from mmskel_ext.models.recognizer import validate_layout
from mmskel_ext.tasks import OBJECTIVES, get_dataset_objective

_DEFAULT_DATASET_TYPE = "BatchedPoseDataset"  # of configs/_base_/runtime.py, which a task's base config overrides
_DEFAULT_MIX_RATIO = 1 / 16


def resolve_config(cfg: Config) -> Config:
    """Return ``cfg`` with all values that it leaves to the data, and validate its other values against the data.

    Resolving the result again changes nothing.
    """
    cfg = deepcopy(apply_task_base(cfg) or cfg)
    empty_datasets = get_empty_evaluation_datasets(cfg)  # Training needs none of them, and testing rejects them.
    all_datasets = [dataset for dataset in get_pickle_datasets(cfg) if dataset not in empty_datasets]
    # Testing does not need the training file. A missing file that is needed raises an error when it is opened.
    for dataset in list(filter(has_annotation_file, all_datasets)) or all_datasets:
        annotations = load_dataset_annotations(dataset)
        annotations.get_split_indices(dataset.get("split"))  # raises for an unknown split
        if uses_skeleton_recognizer(cfg):
            _resolve_task_options(cfg.model, dataset, annotations)
            _resolve_model(cfg, annotations, dataset.get("split"))
        elif isinstance(cfg.model, dict) and "num_classes" in cfg.model.get("cls_head", {}):
            validate_class_count(annotations, cfg.model["cls_head"]["num_classes"])
    train_datasets = list(filter(has_annotation_file, get_pickle_datasets(cfg, "train")))
    if uses_skeleton_recognizer(cfg) and train_datasets:
        clips = [clip for dataset in train_datasets for clip in load_split_clips(dataset)]
        cfg.model.update(get_dataset_objective(train_datasets[0].type).measure_input_limits(clips))
    return resolve_training_length(cfg)


def resolve_model(cfg: Config, annotations: Annotations, split: str | None) -> Config:
    """Return ``cfg`` with its model resolved against one ``split`` of ``annotations``, whatever its datasets are."""
    cfg = deepcopy(cfg)
    _resolve_model(cfg, annotations, split)
    return cfg


def apply_task_base(cfg: Config) -> Config | None:
    """Merge in the base config for the task of the training file, such as ``configs/_base_/recordings.py``.

    The section of ``cfg`` that is named like that base overrides its values.

    Returns:
        A new config, or None if the task has no base config or ``cfg`` already has that task's dataset.
    """
    for path in (get_annotation_path(dataset) for dataset in get_pickle_datasets(cfg, "train") if dataset.ann_file):
        objective = OBJECTIVES[read_task_name(path)]
        if (base_name := objective.base_config_name) and cfg.train_dataloader.dataset.type != objective.dataset_type:
            if not uses_skeleton_recognizer(cfg) or cfg.train_dataloader.dataset.type != _DEFAULT_DATASET_TYPE:
                raise InputError(
                    f"{path} contains {base_name}, which need SkeletonRecognizer and one {_DEFAULT_DATASET_TYPE}. "
                    "Inherit from the config tacnn, sc4d or stgcnpp."
                )
            base = Config.fromfile(CONFIG_DIRECTORY / "_base_" / f"{base_name}.py").to_dict()
            return merge_options(merge_options(remove_keys(cfg, base_name), base), cfg.get(base_name, {}))
    return None


def resolve_annotation_paths(cfg: Config) -> Config:
    """Return ``cfg`` with absolute annotation paths. Raise ``InputError`` for an invalid file or an unknown split."""
    cfg = deepcopy(cfg)
    empty_datasets = get_empty_evaluation_datasets(cfg)
    for dataset in get_pickle_datasets(cfg):
        if dataset not in empty_datasets:
            load_dataset_annotations(dataset).get_split_indices(dataset.get("split"))
        dataset.ann_file = os.path.abspath(get_annotation_path(dataset))
    return cfg


# The functions below write into sections of the copy that resolve_config has made.


def _resolve_task_options(model: ConfigDict, dataset: ConfigDict, annotations: Annotations) -> None:
    model_options, dataset_options = get_dataset_objective(dataset.type).resolve_options(
        model, dataset, annotations, get_pooled_split_names(dataset.get("split"))
    )
    for section, options in ((model, model_options), (dataset, dataset_options)):
        for key, value in options.items():
            section[key] = value


def _resolve_model(cfg: Config, annotations: Annotations, split: str | None) -> None:
    model = cfg.model
    layout = _resolve_layout(model.data_preprocessor.get("layout"), annotations)
    model.data_preprocessor.layout = layout.to_dict()
    _resolve_classes(model, annotations)
    if cfg.get("pretrained"):
        cfg.pretrained = resolve_pretrained(cfg.pretrained, model, layout, has_checkpoint=bool(cfg.get("load_from")))
    _resolve_preprocessor(model.data_preprocessor, layout, annotations, split)
    resolve_statistics_options(model, layout, annotations, split)


def _resolve_layout(layout_option: Any, annotations: Annotations) -> Layout:
    """Return the config's layout, which must match the file, or else the file's. The channels are the file's."""
    file_layout = get_data_layout(annotations, layout_option)
    if layout_option is None:
        return file_layout
    layout = get_layout(layout_option)
    validate_layout(
        replace(layout, channels=layout.channels or file_layout.channels), file_layout, str(annotations.path)
    )
    return replace(layout, channels=file_layout.channels)


def _resolve_classes(model: ConfigDict, annotations: Annotations) -> None:
    head = model.cls_head
    head.num_classes = head.get("num_classes") or annotations.num_classes
    validate_class_count(annotations, head.num_classes)
    if model.get("classes") and annotations.classes and list(model.classes) != annotations.classes:
        raise InputError(
            f"{annotations.path} has the classes {format_name_list(annotations.classes)}; the config has "
            f"{format_name_list(model.classes)}. "
            "To use the file's, add --cfg-options model.classes=None model.cls_head.num_classes=None."
        )
    if len(annotations.classes or ()) == head.num_classes:
        model.classes = annotations.classes


def _resolve_cleaning(options: ConfigDict, annotations: Annotations, split: str | None) -> CleaningConfig:
    if isinstance(rules := options.get("cleaning", LEGACY_CLEANING), CleaningConfig):  # or from a model's metadata
        return rules
    if not isinstance(rules, dict):
        raise InputError(f"data_preprocessor.cleaning must be a dict of rules, got {rules!r}. An empty one has none.")
    if "auto" not in rules.values():
        return CleaningConfig.from_dict(rules)
    items = tuple((key, tuple(value) if isinstance(value, list) else value) for key, value in rules.items())
    cleaning = measure_split(measure_cleaning, annotations, split, items)
    options.cleaning = asdict(cleaning)
    return cleaning


def _resolve_preprocessor(options: ConfigDict, layout: Layout, annotations: Annotations, split: str | None) -> None:
    cleaning = _resolve_cleaning(options, annotations, split)
    if options.get("confidence_scale") == "auto":
        options.confidence_scale = measure_split(measure_confidence_scale, annotations, split)
    if options.get("max_persons") == "auto":
        options.max_persons = measure_split(measure_max_persons, annotations, split, cleaning)
    if options.get("bone_points") == "auto":
        options.bone_points = (
            measure_split(measure_bone_points, annotations, split, layout, cleaning) if layout.bones else 0
        )
    if options.get("cues") and "body_axes" not in options:
        has_axes = layout.dims == 3 and len(layout.joints) > 2
        options.body_axes = measure_split(measure_body_axes, annotations, split, cleaning) if has_axes else None
    if options.get("augment", {}).get("mix_ratio") == "auto":
        options.augment.mix_ratio = _DEFAULT_MIX_RATIO if layout.lower_body else 0.0
