"""Validating an annotation file against a model's layout and classes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mmengine import ConfigDict

from mmskel.data.annotations import Annotations
from mmskel.errors import InputError
from mmskel.layouts import Layout, get_layout
from mmskel.tasks import get_data_task
from mmskel.utils.text import error_context, format_name_list
from mmskel_ext.config.datasets import get_annotation_path, load_dataset_annotations, load_split_clips
from mmskel_ext.datasets.layout_option import resolve_layout
from mmskel_ext.models.recognizer import validate_layout


def get_data_layout(annotations: Annotations, default_layout: Any) -> Layout:
    """Return the layout of an annotation file, with the channels of its clips.

    Args:
        annotations: The annotation file.
        default_layout: A ``layout`` option, or None. It applies if the file stores no layout.
    """
    clip = annotations.clips[0]
    layout = annotations.layout or (None if default_layout is None else get_layout(default_layout))
    try:
        layout = resolve_layout("The model", layout, clip.keypoint.shape[2])
    except InputError as error:
        raise InputError(f"{annotations.path}: {error} The option is model.data_preprocessor.layout.") from None
    return replace(layout, channels=clip.channels)


def validate_class_count(annotations: Annotations, class_count: int) -> None:
    """Raise ``InputError`` if ``annotations`` has labels that a model with ``class_count`` classes cannot output."""
    if annotations.num_classes > class_count:
        raise InputError(
            f"{annotations.path} has labels up to {annotations.num_classes - 1}, but the model's {class_count} classes "
            f"have 0 to {class_count - 1}. Labels start at 0. The configs tacnn, sc4d and stgcnpp read the number of "
            "classes from the file."
        )


def validate_annotations_for_model(annotations: Annotations, layout: Layout, classes: Sequence[str]) -> None:
    """Raise ``InputError`` unless ``annotations`` has the joints of a model's ``layout`` and its ``classes``."""
    validate_layout(layout, get_data_layout(annotations, layout), str(annotations.path))
    validate_class_count(annotations, len(classes))
    mismatches = [
        f"{model_name} / {data_name}"
        for label, (model_name, data_name) in enumerate(zip(classes, annotations.classes or (), strict=False))
        if model_name not in (data_name, str(label))
    ]
    if mismatches:
        raise InputError(f"The model and {annotations.path} have different classes: {format_name_list(mismatches)}.")


def validate_training_labels(train_datasets: Sequence[ConfigDict]) -> None:
    """Raise ``InputError`` if the labels of the configs ``train_datasets`` give a model nothing to discriminate."""
    if train_datasets:
        clips = [clip for dataset in train_datasets for clip in load_split_clips(dataset)]
        with error_context(get_annotation_path(train_datasets[0])):
            get_data_task(load_dataset_annotations(train_datasets[0])).validate_training_labels(clips)
