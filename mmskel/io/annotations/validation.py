"""Validation of the clips and splits of an annotation file, from ``prepare`` or from any other tool."""

import reprlib
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from mmskel.data.channels import has_confidence_channel, resolve_channels
from mmskel.data.clip import Clip
from mmskel.data.shape_validation import validate_joint_count
from mmskel.errors import InputError
from mmskel.io.annotations.records import RecordFormat, parse_arrays, parse_subject
from mmskel.io.annotations.schema import convert_stored_value
from mmskel.layouts import Layout
from mmskel.utils.text import error_context, escape_control_characters, format_name_list

_HINT = "Save it as {'split': {NAME: [CLIP ID, ...]}, 'annotations': [CLIP, ...]}, or use `mmskel prepare files`."
_SAMPLE_CLIP_COUNT = 16


def parse_clips(records: Any, record_format: RecordFormat, label_key: str) -> list[Clip]:
    """Convert each of a file's records to a clip.

    Args:
        records: The value under 'annotations'.
        record_format: How the records store their labels.
        label_key: The key of a clip's class index.
    """
    if not isinstance(records, list | tuple) or not records:
        raise InputError(f"it holds no list of clips. {_HINT}")
    id_key = "filename" if isinstance(records[0], Mapping) and "filename" in records[0] else "frame_dir"
    clips = []
    cache: dict[tuple[int, ...], tuple[np.ndarray, np.ndarray | None]] = {}  # Clips may share their arrays.
    for index, record in enumerate(records):
        fields = record if isinstance(record, Mapping) else {}
        if not isinstance(clip_id := fields.get(id_key, index), str | int):
            raise InputError(f"a clip's '{id_key}' must be a string, but one is {reprlib.repr(clip_id)}.")
        with error_context(f"clip '{clip_id}'"):
            key = tuple(id(fields.get(name)) for name in ("keypoint", "keypoint_score", "frame_inds", "anno_inds"))
            keypoint, score = cache[key] = cache.get(key) or parse_arrays(record, record_format.max_frames)
            clip = Clip(str(clip_id), keypoint, score, subject=parse_subject(record))
            clips.append(record_format.read_labels(clip, record, label_key))
    duplicates = [name for name, count in Counter(clip.name for clip in clips).items() if count > 1]
    if duplicates:
        raise InputError(
            f"each clip needs a unique '{id_key}', but these occur more than once: {format_name_list(duplicates)}."
        )
    return clips


def parse_splits(splits: Any) -> dict[str, list[str]]:
    """Return the clip names of each split, given the value under 'split'."""
    names_by_split = {}
    for split, members in convert_stored_value(splits, dict[str, Any], "'split' is invalid", _HINT).items():
        members = members.tolist() if isinstance(members, np.ndarray) else members
        problem = f"the split '{escape_control_characters(split)}' must be a list of clip ids"
        names_by_split[split] = list(map(str, convert_stored_value(members, list[str | int], problem, _HINT)))
    return names_by_split


def validate_shapes(clips: list[Clip], layout: Layout | None) -> None:
    """Raise an ``InputError`` if the joints or channels of ``clips`` differ from each other or from ``layout``."""
    first = clips[0]
    for clip in clips:
        if clip.keypoint.shape[2:] != first.keypoint.shape[2:]:
            raise InputError(
                f"clip '{escape_control_characters(clip.name)}' has (joints, coordinates) = {clip.keypoint.shape[2:]}, "
                "but clip "
                f"'{escape_control_characters(first.name)}' has {first.keypoint.shape[2:]}. "
                "Use one layout for the whole file."
            )
    if layout is not None:
        validate_joint_count(first.keypoint.shape[2], layout)
        resolve_channels(first.keypoint, first.channels, layout.channels)
    elif first.channels == "xyz":
        sample = [clip for clip in clips[:: len(clips) // _SAMPLE_CLIP_COUNT + 1] if not clip.is_empty]
        if sample and all(has_confidence_channel(clip.keypoint) for clip in sample):
            raise InputError(
                "the third coordinate stays within 0 to 1 while x and y span pixels, as a confidence does. "
                "Keep x and y in 'keypoint', and move the confidence to 'keypoint_score'."
            )


def validate_labels(clips: list[Clip], classes: list[str] | None) -> None:
    """Raise an ``InputError`` if a label of ``clips`` is out of range for ``classes``, or the labels count from 1."""
    labels = {label for clip in clips for label in clip.labels}
    max_label = max(labels, default=0)
    if classes is not None and max_label >= len(classes):
        name = next(clip.name for clip in clips if max_label in clip.labels)
        raise InputError(
            f"clip '{escape_control_characters(name)}' has label {max_label}, but {len(classes)} classes have labels "
            f"0 to {len(classes) - 1}. Labels count from 0."
        )
    if classes is None and max_label > 1 and labels == set(range(1, max_label + 1)):
        raise InputError(
            f"its {max_label} classes have labels 1 to {max_label}, but labels count from 0. Subtract 1 from each."
        )
