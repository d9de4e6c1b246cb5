"""A user's own clips: ``DIR/<class>/<clip>``, ``DIR/{train,val}/<class>/<clip>``, or files that contain labels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from mmskel.data.clip import Clip
from mmskel.data.shape_validation import validate_clip_shape
from mmskel.data.splits import SPLIT_BY_NAME
from mmskel.errors import InputError
from mmskel.io.files import read_clips
from mmskel.io.formats.arrays import infer_default_axis_order
from mmskel.io.options import ReadOptions
from mmskel.layouts import Layout
from mmskel.layouts.joint_names import split_words
from mmskel.prepare.datasets.base import Item, Source, Splits
from mmskel.prepare.datasets.class_names import assign_class_labels, split_by_frame_labels
from mmskel.prepare.datasets.directory_tree import DirectoryTree, scan_directory_tree, use_test_as_default_val
from mmskel.prepare.splits.builder import SplitBuilder, validate_training_classes


def build_clip_source(roots: Sequence[Path], options: ReadOptions, split_builder: SplitBuilder) -> Source:
    """Return the source of ``prepare files``.

    Args:
        roots: The directories or files to read.
        options: How to read them.
        split_builder: Builds the splits, and collects the messages.
    """
    tree, messages = scan_directory_tree(roots, options), split_builder.messages
    options = infer_default_axis_order(options, [item.path for item in tree.items])
    messages += tree.messages
    split_builder.resolve_subjects([item.name for item in tree.items if item.label >= 0])

    def build_splits(clips: list[Clip], classes: Sequence[str]) -> Splits:
        return split_builder.build_splits(clips, classes, _get_predefined_splits(clips, tree))

    def label_clips(clips: list[Clip], read_errors: Mapping[Item, str]) -> list[str]:
        classes = assign_class_labels(clips, tree.classes, read_errors, messages)
        validate_training_classes(clips, classes, _get_predefined_splits(clips, tree))
        return classes

    return Source(
        options.layout,
        label_clips,
        tree.items,
        partial(_read_item, options),
        build_splits,
        messages=messages,
        split_settings=split_builder.holdout.settings,
        tests_empty_clips=True,
        read_options=options,
    )


def zero_missing_joints(clip: Clip) -> Clip:
    """Return ``clip`` with zeros for its missing joints, which is how MMAction2's transforms recognize them."""
    valid_mask = clip.get_valid_mask(mask_placeholders=False)
    score = None if clip.score is None else np.where(valid_mask & (clip.score > 0), clip.score, 0)
    return replace(clip, keypoint=np.where(valid_mask[..., None], clip.keypoint, 0), score=score)


def _read_item(options: ReadOptions, item: Item, layout: Layout) -> list[Clip]:
    clips = []
    for file_clip in read_clips(item.name, item.path, options):
        for clip in split_by_frame_labels(file_clip):
            if item.label < 0 and clip.class_name is None:
                raise InputError("it has no labels and is not in a class directory. Move it to DIR/<class>/.")
            validate_clip_shape(clip.keypoint.shape, options.max_frames)
            clips.append(zero_missing_joints(clip))
    return clips


def _get_predefined_splits(clips: list[Clip], tree: DirectoryTree) -> dict[str, str]:
    """Return each clip's split: by its directory or, for files with labels, by a name such as train_data.npy."""
    split_by_name = {}
    for clip in clips:
        if tree.split_by_name:
            item_name = clip.name
            while item_name not in tree.split_by_name:
                item_name = item_name.rpartition("#")[0]
            split_by_name[clip.name] = tree.split_by_name[item_name]
        elif clip.class_name is not None and (
            names := [word for word in split_words(clip.name) if word in SPLIT_BY_NAME]
        ):
            split_by_name[clip.name] = SPLIT_BY_NAME[names[0]]
    if len(split_by_name) < len(clips) or (not tree.split_by_name and "train" not in split_by_name.values()):
        return dict.fromkeys((clip.name for clip in clips), "train")
    return use_test_as_default_val(split_by_name)
