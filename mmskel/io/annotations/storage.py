"""Loading and saving of annotation files: MMAction2's pickles of ``split`` and ``annotations``, with a header."""

import math
import pickle
import pickletools
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from mmskel.data.annotations import Annotations
from mmskel.data.clip import Clip
from mmskel.data.task_name import TaskName
from mmskel.errors import InputError
from mmskel.io.annotations.header import HEADER_KEY, build_header, parse_header
from mmskel.io.annotations.hints import get_preparation_hint
from mmskel.io.annotations.records import RECORD_FORMATS, build_record
from mmskel.io.annotations.validation import parse_clips, parse_splits, validate_labels, validate_shapes
from mmskel.io.pickle.safe_loader import unpickle_file
from mmskel.layouts import Layout
from mmskel.utils.checksums import CHECKSUM_TAG
from mmskel.utils.outputs import OutputKind, write_output
from mmskel.utils.system import pause_garbage_collection
from mmskel.utils.text import error_context, escape_control_characters

_PICKLE_PROTOCOL = 5
_CLIP_KEYS = frozenset(("frame_dir", "label", "total_frames", "keypoint", "keypoint_score"))
# The opcodes that begin ``{"mmskel": {`` and ``{"mmskel": {"recordings": True``.
_HEADER_OPCODES = (("EMPTY_DICT", None), ("SHORT_BINUNICODE", HEADER_KEY), ("EMPTY_DICT", None))
_RECORDINGS_OPCODES = (*_HEADER_OPCODES, ("SHORT_BINUNICODE", "recordings"), ("NEWTRUE", None))
_IGNORED_OPCODES = ("FRAME", "MARK", "MEMOIZE")
_PREFIX_BYTES = 256  # Bounds the read of an untrusted file. Those opcodes take about 40.


def load_annotations(path: str | Path, label_key: str = "label") -> Annotations:
    """Load and validate an annotation file.

    Args:
        path: A pickle of ``split`` and ``annotations``, of a list of clip records, or of one record.
        label_key: The key of a clip's class index, such as SHREC's 'label28'.
    """
    path = Path(path)
    if not path.is_file():
        raise InputError(f"There is no annotation file {escape_control_characters(path)}. {get_preparation_hint(path)}")
    with error_context(path), pause_garbage_collection():
        contents = unpickle_file(path)
        if not isinstance(contents, Mapping) or "keypoint" in contents:
            contents = {"annotations": [contents] if isinstance(contents, Mapping) else contents}
        header, records = parse_header(contents.get(HEADER_KEY), label_key), contents.get("annotations", ())
        clips = parse_clips(records, header.record_format, label_key)
        validate_shapes(clips, header.layout)
        validate_labels(clips, header.classes)
        splits, extras = parse_splits(contents.get("split", {})), _collect_extras(records)
        return Annotations(path, clips, splits, header.layout, header.classes, extras, header.split_settings)


def save_annotations(
    path: str | Path,
    clips: Sequence[Clip],
    splits: Mapping[str, Sequence[str]],
    layout: Layout,
    classes: Sequence[str],
    other_labels: Mapping[str, tuple[Sequence[str], Mapping[str, int]]] | None = None,
    split_settings: str | None = None,
) -> None:
    """Write an annotation file that MMAction2's ``PoseDataset`` reads too.

    Args:
        path: The output file.
        clips: At least one labeled clip, or recording.
        splits: The clip names of each split.
        layout: The joints and channels of the clips.
        classes: The class names.
        other_labels: For each additional label key, its class names and each clip's label by clip name.
        split_settings: The settings with which the splits were drawn, in their stored form.
    """
    other_labels = other_labels or {}
    record_format = RECORD_FORMATS[clips[0].task_name]
    image_fields = {}
    if clips[0].keypoint.shape[-1] == 2:
        image_fields = dict.fromkeys(("img_shape", "original_shape"), _infer_image_shape(clips))
    records = [
        build_record(clip, record_format)
        | image_fields
        | {key: labels[clip.name] for key, (_, labels) in other_labels.items()}
        for clip in clips
    ]
    classes_by_key = {"label": list(classes)} | {key: list(names) for key, (names, _) in other_labels.items()}
    contents = {
        HEADER_KEY: build_header(record_format, layout, classes_by_key, split_settings),  # first, for ``is_prepared``
        "split": {name: list(members) for name, members in splits.items()},
        "annotations": records,
        "checksum": CHECKSUM_TAG,  # survives re-pickling, which drops the trailer: the file then counts as modified
    }
    with write_output(path, ANNOTATION_FILE) as file:
        pickle.dump(contents, file, protocol=_PICKLE_PROTOCOL)


def is_prepared(path: Path) -> bool:
    """Return whether ``save_annotations`` wrote the file at ``path``, without loading it."""
    return _starts_with_opcodes(path, _HEADER_OPCODES)


ANNOTATION_FILE = OutputKind("annotation file", ".pkl", is_prepared)


def read_task_name(path: Path) -> TaskName:
    """Return the task of the annotation file ``path`` without loading it. A missing file counts as classification."""
    has_recordings = path.is_file() and _starts_with_opcodes(path, _RECORDINGS_OPCODES)
    return TaskName.DETECTION if has_recordings else TaskName.CLASSIFICATION


def _starts_with_opcodes(path: Path, expected: Sequence[tuple[str, Any]]) -> bool:
    """Return whether ``path`` is a pickle whose first opcodes have the ``expected`` names and arguments."""
    with path.open("rb") as file:
        if file.read(2) != pickle.PROTO + bytes([_PICKLE_PROTOCOL]):
            return False
        opcodes = pickletools.genops(file.read(_PREFIX_BYTES))
    actual = ((opcode.name, argument) for opcode, argument, _ in opcodes if opcode.name not in _IGNORED_OPCODES)
    with suppress(ValueError):  # a truncated or corrupt pickle
        return all(next(actual, None) == opcode for opcode in expected)
    return False


def _infer_image_shape(clips: Sequence[Clip]) -> tuple[int, int]:
    """Return the smallest (height, width) that contains every joint. Keypoint files do not store the image size."""

    def get_max_coordinate(axis: int) -> int:
        coordinates = (clip.keypoint[..., axis] for clip in clips)
        return math.ceil(max(values.max(initial=1, where=np.isfinite(values)) for values in coordinates))

    return get_max_coordinate(1), get_max_coordinate(0)


def _collect_extras(records: Sequence[Mapping[str, Any]]) -> dict[int, dict[str, Any]]:
    extras = ({key: record[key] for key in record.keys() - _CLIP_KEYS} for record in records)
    return {index: extra for index, extra in enumerate(extras) if extra}
