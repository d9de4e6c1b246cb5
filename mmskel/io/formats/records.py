"""Arrays in pickles and JSON files, either bare or in the per-clip dicts of MMAction2 and PYSKL."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mmskel.data.array_conversion import convert_to_numeric_array
from mmskel.data.clip import Clip, build_raw_array
from mmskel.errors import InputError
from mmskel.io.annotations.compressed_poses import decompress_poses
from mmskel.io.annotations.records import make_score_shape_error, parse_label
from mmskel.io.arrays.axes import array_clip
from mmskel.io.arrays.layout_mapping import build_clip
from mmskel.io.formats.poses import is_dict_list_with
from mmskel.io.formats.stacks import convert_clip_or_stack
from mmskel.io.options import ReadOptions
from mmskel.io.registry import Clips, contents_format
from mmskel.utils.text import error_context


def _is_array(data: Any) -> bool:
    for _ in range(5):
        data = data[0] if isinstance(data, list) and data else data
    return isinstance(data, np.ndarray | int | float)


def _is_records(data: Any) -> bool:
    return (
        ("keypoint" in data or "annotations" in data)
        if isinstance(data, Mapping)
        else is_dict_list_with(data, "keypoint")
    )


@contents_format("array", _is_array)
def read_array(data: Any, options: ReadOptions) -> Clips:
    """Read an array or nested lists."""
    return convert_clip_or_stack(convert_to_numeric_array(data), options)


@contents_format("MMAction2 or PYSKL", _is_records)
def read_records(data: Any, options: ReadOptions) -> Clips:
    """Read one clip's dict, or a list of labeled dicts that has no splits yet."""
    if isinstance(data, Mapping) and "annotations" in data:
        if data.get("split") or not is_dict_list_with(data["annotations"], "keypoint"):
            raise InputError("this is an annotation file, not one clip. Use it with `mmskel train`, `test` or `check`.")
        data = data["annotations"]
    if isinstance(data, Mapping) or len(data) == 1:
        return convert_record(data if isinstance(data, Mapping) else data[0], options)
    clips = []
    for index, record in enumerate(data):
        name = record["frame_dir"] if isinstance(record.get("frame_dir"), str) else str(index)
        with error_context(f"clip {name}"):
            class_name = str(parse_label(record, "label"))
            clips.append(replace(convert_record(record, options), name=name, class_name=class_name))
    return clips


def convert_record(record: Mapping[str, Any], options: ReadOptions) -> Clip:
    """Build a clip from the ``keypoint`` of ``record`` and its optional ``keypoint_score``, which has no C axis."""
    if decompressed := decompress_poses(record, options.max_frames):
        return build_clip(*decompressed, options)
    keypoint = convert_to_numeric_array(record.get("keypoint"))
    if record.get("keypoint_score") is None:
        return array_clip(keypoint, options)
    score = convert_to_numeric_array(record["keypoint_score"])
    if keypoint.shape[-1:] not in ((2,), (3,)) or score.squeeze().shape != keypoint[..., 0].squeeze().shape:
        raise make_score_shape_error(keypoint, score)
    values = build_raw_array(keypoint, score.reshape(keypoint.shape[:-1]))
    return array_clip(values, options, "xyz"[: keypoint.shape[-1]] + "c")
