"""Arrays that stack many clips and have a separate label array, as in the datasets of the ST-GCN family."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mmskel.data.clip import Clip
from mmskel.errors import InputError
from mmskel.io.arrays.axes import array_clip, convert_array
from mmskel.io.arrays.axis_order import AxisOrder
from mmskel.io.options import ReadOptions
from mmskel.limits import MAX_RECORDING_FRAMES
from mmskel.utils.text import error_context, escape_control_characters, normalize_label

_MAX_EXPECTED_PERSONS = 2
_DATA_WORD = re.compile(r"(?<![a-z])(?:data(?:_joint)?|joints?|keypoints?|features?|sequences?|x)(?![a-z])", re.I)


def format_stack_hint(clip: Clip, name: object) -> str | None:
    """Return a hint about ``--axes`` if ``clip``, from the file ``name``, has enough persons to be a stack of clips."""
    if not clip.stack_axes or len(clip.keypoint) <= _MAX_EXPECTED_PERSONS:
        return None
    return (
        f"{escape_control_characters(name)} was read as one clip of {len(clip.keypoint)} persons. "
        f"If it is a stack of clips, pass --axes {clip.stack_axes}."
    )


def list_label_array_names(name: str) -> list[str]:
    """List the candidate names of the labels of the array ``name``: train_label for train_data, y_test for x_test."""
    return [_DATA_WORD.sub(word, name, 1) for word in ("label", "labels", "y", "Y") if _DATA_WORD.search(name)]


def find_label_file(path: Path) -> Path | None:
    """Return the file that holds the labels of the ``.npy`` file ``path``, or None."""
    names = list_label_array_names(path.stem) if path.suffix.lower() == ".npy" else ()
    candidates = (path.with_name(name + suffix) for name in names for suffix in (".pkl", ".npy"))
    return next(filter(Path.is_file, candidates), None)


def convert_clip_or_stack(
    array: np.ndarray, options: ReadOptions, labels: Any = None, name_prefix: str = ""
) -> Clip | list[Clip]:
    """Convert an array to one clip, or a stack to its clips without their zero padding.

    Args:
        array: The keypoints. It is a stack if ``options.axes`` has an N, or if it has one label per clip.
        options: The layout, axis order and channels.
        labels: One label per clip of a stack, or per frame of a single clip.
        name_prefix: The text before each clip's index in its name.
    """
    axes = options.axes or ""
    if labels is None and "N" not in axes:
        return array_clip(array, options)
    is_single_clip = array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4)
    if "N" not in axes and is_single_clip:
        clip = array_clip(array, replace(options, max_frames=MAX_RECORDING_FRAMES))
        frame_labels = _decode_class_names(labels, clip.keypoint.shape[1])
        return replace(clip, name=name_prefix.rstrip("/"), frame_labels=np.array(frame_labels, object))
    if array.ndim <= max(axes.find("N"), 1):
        raise InputError(f"expected a stack of clips, got shape {array.shape}. Check --axes.")
    array = np.moveaxis(array, max(axes.find("N"), 0), 0)
    if not axes and array.ndim == 5 and array.shape[1] == array.shape[4] == 2:
        raise InputError(f"the shape {array.shape} is ambiguous. State the order: --axes NCTVM or --axes NMTVC.")
    options = replace(options, axes=axes.replace("N", "") or None, default_axis_order=AxisOrder("CTVM"))
    class_names = [None] * len(array) if labels is None else _decode_class_names(labels, len(array))
    clips = []
    for index, (values, class_name) in enumerate(zip(array, class_names, strict=True)):
        name = f"{name_prefix}{index}"
        with error_context(f"clip {name}"):
            clip, order = convert_array(values, options)
        clips.append(
            replace(
                _trim_padding(clip), name=name, class_name=class_name, format_description=f"a stack with axes N{order}"
            )
        )
    return clips


def _decode_class_names(labels: Any, count: int) -> list[Any]:
    """Return ``count`` class names from integers, strings, one-hot rows, or ST-GCN's (clip names, labels) pair."""
    if isinstance(labels, tuple | list) and len(labels) == 2 and isinstance(labels[1], list | np.ndarray):
        labels = labels[1]
    is_flat_list = isinstance(labels, tuple | list) and all(map(np.isscalar, labels))
    array = np.asarray(labels if is_flat_list or isinstance(labels, np.ndarray) else ())
    if array.shape[1:] == (1,):
        array = array[:, 0]
    elif array.ndim == 2 and array.size and array.dtype.kind in "biuf":
        if (is_tied := (array == array.max(1, keepdims=True)).sum(1) != 1).any():
            raise InputError(f"label row {is_tied.argmax()} is not one-hot: it marks no class or several. Mark one.")
        array = array.argmax(1)
    if array.shape != (count,) or array.dtype.kind not in "biufUS":
        raise InputError(f"expected one label for each of {count:,} clips or frames, got shape {array.shape}.")
    return [
        normalize_label(label.decode(errors="replace") if type(label) is bytes else label) for label in array.tolist()
    ]


def _trim_padding(clip: Clip) -> Clip:
    """Copy ``clip`` without its trailing all-zero persons and frames."""
    nonzero_mask = np.asarray(clip.keypoint.any((2, 3)))
    person_count, frame_count = (int(np.flatnonzero(nonzero_mask.any(axis)).max(initial=0)) + 1 for axis in (1, 0))
    score = None if clip.score is None else np.array(clip.score[:person_count, :frame_count])
    return replace(clip, keypoint=np.array(clip.keypoint[:person_count, :frame_count]), score=score)
