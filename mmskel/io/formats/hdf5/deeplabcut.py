"""DeepLabCut's HDF5 output: a pandas data frame in the table or the fixed format.

pandas and PyTables would unpickle the file's attributes without restriction, so neither is used.
"""

from collections import defaultdict
from typing import Any

import numpy as np

from mmskel.data.clip import Clip
from mmskel.data.shape_validation import validate_clip_shape, validate_value_count
from mmskel.errors import InputError
from mmskel.io.formats.hdf5.datasets import decode_string, get_member, read_dataset, read_strings
from mmskel.io.options import ReadOptions
from mmskel.io.pickle.safe_loader import unpickle_bytes
from mmskel.io.tables.named_points import NamedPoint, convert_named_poses, list_joint_names
from mmskel.utils.text import format_name_list

_CHANNEL_BY_COORD = {"x": "x", "y": "y", "z": "z", "likelihood": "c"}
_UNIQUE_BODYPARTS_OWNER = "single"  # The points that belong to no animal.
_CSV_HINT = "Save the keypoints as a CSV or Parquet file."


def find_data_frames(file: Any) -> list[str]:
    """Return the keys of the pandas data frames in the HDF5 ``file``."""
    return [
        key for key in file if decode_string(get_member(file, key).attrs.get("pandas_type")) in ("frame", "frame_table")
    ]


def read_joint_names(file: Any) -> tuple[list[str], str]:
    """Return the body parts of an animal in the HDF5 ``file``, and their channels."""
    points, channels = _list_points(_get_data_frame(file))
    return list_joint_names([point for point in points if point.owner != _UNIQUE_BODYPARTS_OWNER] or points), channels


def read_deeplabcut(file: Any, options: ReadOptions) -> Clip:
    """Read the HDF5 ``file`` with the layout of ``options``. Each individual is a person."""
    group = _get_data_frame(file)
    points, channels = _list_points(group)
    is_table = "table" in group
    if not is_table and "axis1" not in group:
        raise _build_index_error()
    index = get_member(group, "table" if is_table else "axis1")
    validate_clip_shape((1, len(index), len(options.layout.joints), len(channels)), options.max_frames)
    validate_value_count(len(index) * len(points) * len(channels))
    if is_table:
        table = read_dataset(index)
        numbers = table["index"]
        blocks = [table[name] for name in _list_table_blocks(group)]
    else:
        numbers = read_dataset(index)
        blocks = [read_dataset(get_member(group, f"{name}_values")) for name in _list_fixed_blocks(group)]
    if numbers.dtype.kind not in "iu" or any(block.dtype.kind not in "fiu" for block in blocks):
        raise _build_index_error()
    values = np.column_stack([block.astype(np.float32) for block in blocks])
    return convert_named_poses(values, points, channels, numbers, options)


def _build_index_error() -> InputError:
    return InputError(
        "expected numeric columns indexed by frame number. A CollectedData file holds annotated images, not a "
        "tracked video. Use the output of `deeplabcut.analyze_videos`."
    )


def _get_data_frame(file: Any) -> Any:
    if len(keys := find_data_frames(file)) > 1:
        raise InputError(f"expected one data frame, got {format_name_list(keys)}. Save each in its own file.")
    group = get_member(file, keys[0])
    if "multi" in decode_string(group.attrs.get("table_type")):  # The rows have a MultiIndex of image paths.
        raise _build_index_error()
    return group


def _list_table_blocks(group: Any) -> list[str]:
    return unpickle_bytes(bytes(group.attrs["values_cols"]))


def _list_fixed_blocks(group: Any) -> list[str]:
    return [f"block{index}" for index in range(min(int(group.attrs["nblocks"]), len(group)))]


def _read_column_labels(group: Any) -> list[Any]:
    """Return each column's label in storage order, in which pandas groups the columns into blocks by dtype."""
    if "table" in group:
        attributes = get_member(group, "table").attrs
        blocks = _list_table_blocks(group)
        return [label for name in blocks for label in unpickle_bytes(bytes(attributes[f"{name}_kind"]))]
    labels: list[Any] = []
    for name in _list_fixed_blocks(group):
        levels = []
        for level in range(int(group.attrs.get(f"{name}_items_nlevels", 0))):
            names = read_strings(group, f"{name}_items_level{level}")
            levels.append([names[code] for code in read_dataset(get_member(group, f"{name}_items_label{level}"))])
        labels += zip(*levels, strict=True) if levels else read_strings(group, f"{name}_items")
    return labels


def _list_points(group: Any) -> tuple[list[NamedPoint], str]:
    """Parse column labels of the form (scorer, [individual,] body part, coordinate)."""
    labels = _read_column_labels(group)
    if not all(isinstance(label, tuple) and 2 <= len(label) <= 4 for label in labels):
        raise InputError(
            "this pandas data frame lacks DeepLabCut's column levels (scorer, bodyparts, coords): its columns are "
            f"{format_name_list(labels, 4)}. {_CSV_HINT}"
        )
    columns_by_point: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
    for column, label in enumerate(labels):
        if channel := _CHANNEL_BY_COORD.get(label[-1]):
            columns = columns_by_point[str(label[1]) if len(label) == 4 else "", str(label[-2])]
            if columns.setdefault(channel, column) != column:
                raise InputError(f"the column {label[1:]!r} occurs twice. Keep the columns of one scorer.")
    channels = "".join(filter({key for columns in columns_by_point.values() for key in columns}.__contains__, "xyzc"))
    if not channels.startswith("xy") or any(len(columns) < len(channels) for columns in columns_by_point.values()):
        raise InputError(
            f"each body part needs the same coordinates, including x and y, but the columns are "
            f"{format_name_list(labels, 4)}."
        )
    points = [
        NamedPoint(owner, name, [columns[channel] for channel in channels])
        for (owner, name), columns in columns_by_point.items()
    ]
    return points, channels
