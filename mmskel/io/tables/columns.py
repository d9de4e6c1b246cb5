"""Classification of a table's columns, from its header or else from the column count and contents."""

import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from typing import NoReturn

import numpy as np

from mmskel.data.channels import has_confidence_channel
from mmskel.errors import InputError
from mmskel.io.arrays.flat_rows import HOLISTIC_LAYOUT_BY_WIDTH, format_extra_columns_hint, unflatten_rows
from mmskel.io.options import ReadOptions
from mmskel.io.tables.column_names import (
    HEADER_HINT,
    build_unknown_names_error,
    get_column_role,
    is_box_or_rotation,
    match_joints,
    split_joint_and_channel,
)
from mmskel.io.tables.column_spec import KEYPOINTS, ROLES, SKIP
from mmskel.io.tables.dialect import TableSpec
from mmskel.io.tables.numbers import is_number_list, parse_number
from mmskel.layouts import CHANNELS
from mmskel.layouts.joint_names import find_joints, split_words
from mmskel.utils.text import format_name_list

JointColumns = dict[str, dict[str, int]]  # Joint name -> channel letter -> column index.
_IMAGE_FILE = re.compile(r"\.(?:jpe?g|png|bmp|tiff?|webp)\s*$", re.IGNORECASE)


@dataclass
class Columns:
    """The meaning of a table's columns.

    Args:
        value_indices: The keypoint columns, in (M, V, C) order. -1 marks a missing confidence column.
        key_indices: The column index of each role, such as 'frame' or 'label'.
        channels: The meaning of the C values, if the header specifies it.
        person_names: The persons in each row, if the header names their joints.
        is_long_format: Whether a row holds one joint (long format) rather than one frame (wide format).
        has_list_cells: Whether each keypoint cell is a list, such as "[0.7, 0.1]".
        stated_roles: The roles that ``--columns`` assigned, which are never reinterpreted.
        other_count: The number of the table's columns that are not in ``value_indices``.
    """

    value_indices: list[int]
    key_indices: dict[str, int]
    channels: str | None = None
    person_names: list[str] | None = None
    is_long_format: bool = False
    has_list_cells: bool = False
    stated_roles: frozenset[str] = frozenset()
    other_count: int = 0


def find_columns(table: TableSpec, options: ReadOptions) -> Columns:
    """Classify the columns of ``table`` for ``options.layout``. Those that are neither keypoint nor key are ignored."""
    stated = options.columns.assign_roles(table.width, table.header) if options.columns else {}
    stated_keys = {role: column for column, role in stated.items() if role != SKIP}
    first_row = table.sample_rows[0] if table.sample_rows else []
    list_columns = [column for column, cell in enumerate(first_row) if is_number_list(cell) and column not in stated]
    if table.header is not None:
        header = ["" if column in stated else cell for column, cell in enumerate(table.header)]
        keys = {role: column for role, column in find_key_columns(header).items() if column not in stated} | stated_keys
        if persons := find_joint_columns(table._replace(header=header)):
            columns = _classify_named_columns(header, keys, persons, options)
        elif list_columns := _select_joint_list_columns(header, list_columns, options):
            keys = {key: column for key, column in keys.items() if column not in list_columns}
            columns = Columns(list_columns, keys, has_list_cells=True)
        else:
            values = [
                column for column, cell in enumerate(header) if not (column in stated or get_column_role(cell, column))
            ]
            columns = _classify_by_count(values, keys, options) or _raise_width_error(len(values), table, options)
    elif list_columns:
        columns = Columns(list_columns, stated_keys, has_list_cells=True)
    elif options.columns:
        values = [column for column in range(table.width) if column not in stated]
        columns = _classify_by_count(values, stated_keys, options) or _raise_width_error(len(values), table, options)
    else:
        columns = _classify_headerless_columns(table, options)
    if not columns.is_long_format:
        columns.key_indices.pop("type", None)
    columns.stated_roles, columns.other_count = frozenset(stated_keys), table.width - len(columns.value_indices)
    _assign_image_column(columns, first_row, set(stated))
    return columns


def _assign_image_column(columns: Columns, first_row: list[str], stated_columns: set[int]) -> None:
    """Recognize a column of image files by its value in ``first_row``, unless its header already gives it a role."""
    keys = columns.key_indices
    assigned = stated_columns | {column for role, column in keys.items() if role != "index"}
    for column, cell in enumerate(first_row):
        if column not in assigned and _IMAGE_FILE.search(cell):
            if first_row[0].startswith("labeled-data"):  # DeepLabCut's hand-annotated images are sampled far apart.
                keys["clip"] = column
                columns.stated_roles |= {"clip"}
            else:
                keys["image"] = keys.get("image", column)
            return


def format_columns_option(table: TableSpec, columns: Columns, role: str, new_role: str) -> str:
    """Return the ``--columns`` value that gives ``new_role`` to the column of ``table`` that now has ``role``."""
    if table.header and (name := table.header[columns.key_indices[role]].strip()):
        return f"{name}={new_role}"
    roles = {column: "frame" if key == "index" else key for key, column in columns.key_indices.items()}
    roles[columns.key_indices[role]] = new_role
    names = [roles[column] if roles.get(column) in ROLES else SKIP for column in range(table.width)]
    values = [column for column in columns.value_indices if column >= 0]
    return ",".join([*names[: min(values)], KEYPOINTS, *names[max(values) + 1 :]])


def _select_joint_list_columns(header: list[str], list_columns: list[int], options: ReadOptions) -> list[int]:
    """Return the ``list_columns`` that are named after the layout's joints, or else all but the boxes."""
    list_columns = [
        column
        for column in list_columns
        if column < len(header) and not is_box_or_rotation(" ".join(split_words(header[column])))
    ]
    matches = find_joints([header[column] for column in list_columns], options.layout.joints)
    if len(matches) == len(options.layout.joints):
        return [list_columns[matches[joint]] for joint in sorted(matches)]
    if matches and len(list_columns) == len(options.layout.joints):  # Positions could contradict the names.
        raise build_unknown_names_error([header[column] for column in list_columns], matches, options.layout)
    return list_columns


def find_key_columns(header: list[str]) -> dict[str, int]:
    """Map each role to its first column in ``header``. For 'label' and 'hand', a name takes precedence over an id."""
    keys: dict[str, int] = {}
    for column, cell in enumerate(header):
        if key := get_column_role(cell, column):
            first = keys.setdefault(key, column)
            if key in ("label", "hand") and re.search("(?i)(id|idx|index)$", header[first]):
                keys[key] = column
    return keys


def find_joint_columns(table: TableSpec) -> dict[str, JointColumns]:
    """Return the joint columns of ``table`` by individual. A confidence without coordinates is dropped."""
    persons: dict[str, JointColumns] = defaultdict(dict)
    for column, cell in enumerate(header := table.header or []):
        joint, channel = split_joint_and_channel(cell)
        if channel and not is_box_or_rotation(joint):
            joint_columns = persons[table.individuals[column] if table.individuals else ""].setdefault(joint, {})
            if (first := joint_columns.setdefault(channel, column)) != column and channel != "c":
                raise InputError(f"the columns {header[first]!r} and {cell!r} are duplicates. Keep one.")
    persons = {
        name: {joint: columns for joint, columns in joints.items() if {*columns} != {"c"}}
        for name, joints in persons.items()
    }
    # DeepLabCut assigns the points that belong to no animal to the individual 'single'.
    return {name: joints for name, joints in persons.items() if joints and (name != "single" or len(persons) == 1)}


def is_long_format_header(joints: JointColumns, keys: dict[str, int]) -> bool:
    """Return whether the header's x and y apply to any joint. Next to many ``joints``, a bare x and y are a box."""
    return ("" in joints and ("joint" in keys or len(joints) <= 2)) or ("joint" in keys and len(joints) == 1)


def _classify_named_columns(
    header: list[str], keys: dict[str, int], persons: dict[str, JointColumns], options: ReadOptions
) -> Columns:
    joints = next(iter(persons.values()))
    if is_long_format := is_long_format_header(joints, keys):
        ordered = {"": [joints.get("") or next(iter(joints.values()))]}
        if "joint" not in keys and (other := next((key for key in ("name", "id") if key in keys), None)):
            keys["joint"] = keys.pop(other)
    else:
        keys.pop("joint", None)
        ordered = {}
        for individual, joints in persons.items():
            names = [name for name in joints if name]
            for prefix, indices in match_joints(names, options.layout).items():
                ordered[individual or prefix] = [joints[names[index]] for index in indices]
    used_joints = [joint_columns for person in ordered.values() for joint_columns in person]
    channels = "".join(channel for channel in "xyzc" if any(channel in joint_columns for joint_columns in used_joints))
    for joint_columns in used_joints:
        if not {*channels} <= {*joint_columns, "c"} or channels not in CHANNELS:
            raise InputError(
                f"each joint needs the same coordinates, including x and y, but one has only "
                f"{format_name_list(header[column] for column in joint_columns.values())}."
            )
    values = [joint_columns.get(channel, -1) for joint_columns in used_joints for channel in channels]
    return Columns(values, keys, channels, list(ordered), is_long_format)


def _classify_by_count(values: list[int], keys: dict[str, int], options: ReadOptions) -> Columns | None:
    """Treat unnamed columns as a flattened frame or as one joint, if their count fits."""
    if unflatten_rows(np.zeros((0, len(values))), options):
        return Columns(values, {key: column for key, column in keys.items() if key != "joint"})
    return Columns(values, keys, is_long_format=True) if 2 <= len(values) <= 4 else None


def _classify_headerless_columns(table: TableSpec, options: ReadOptions) -> Columns:
    """Up to two leading columns and one trailing column may be an index, a time and a label."""
    _validate_first_long_column(table, len(options.layout.joints))
    last, candidates = table.width - 1, []
    for key_columns in ((), (last,), (0,), (0, last), (0, 1), (0, 1, last)):
        if key_columns and table.width - len(key_columns) <= 4:  # In long format, a key is indistinguishable from z.
            break
        roles = {
            column: _infer_column_role([row[column].strip() for row in table.sample_rows]) for column in key_columns
        }
        keys = {key: column for column, key in roles.items() if key}
        values = [column for column in range(table.width) if column not in key_columns]
        is_plausible = len(keys) == len(key_columns) and (last not in key_columns or keys.get("label") == last)
        if key_columns == (last,) and is_plausible and _is_non_negative_integer(table.sample_rows[0][last].strip()):
            is_plausible = _infer_column_role([row[0].strip() for row in table.sample_rows]) not in ("index", "label")
        if is_plausible and (columns := _classify_by_count(values, keys, options)):
            candidates.append(columns)
    if not candidates:
        _raise_width_error(table.width, table, options)
    return _choose_candidate(candidates, table, options)


def _validate_first_long_column(table: TableSpec, joint_count: int) -> None:
    """Reject a headerless long-format table whose first column counts frames or joints, and so cannot be x."""
    if table.width > 4 or not 1 < joint_count < len(table.sample_rows) or 2 * joint_count <= table.width:
        return
    numbers = np.array([parse_number(row[0]) for row in table.sample_rows], float)
    for role, counter in zip(("frame", "joint"), np.divmod(np.arange(len(numbers)), joint_count), strict=True):
        if (numbers == numbers[0] + counter).all():
            raise InputError(
                f"the table has no header, and its first column counts {role}s. "
                f"List the columns, as in --columns {role},{KEYPOINTS} or --columns frame,joint,{KEYPOINTS}."
            )


def _choose_candidate(candidates: list[Columns], table: TableSpec, options: ReadOptions) -> Columns:
    """Resolve an ambiguous width: 52 columns are an index and 17 x 3 values, or a larger skeleton's 26 x 2."""
    joint_count, first = len(options.layout.joints), candidates[0]
    exact_matches = [
        columns
        for columns in candidates
        if len(columns.value_indices) in (2 * joint_count, 3 * joint_count, 4 * joint_count, *HOLISTIC_LAYOUT_BY_WIDTH)
    ]
    if not exact_matches or (first is exact_matches[0] and not first.key_indices):
        return first
    rows = table.sample_rows[:32]
    for columns in exact_matches:
        if len(columns.value_indices) == 3 * joint_count:
            values = np.array([[parse_number(row[column]) for column in columns.value_indices] for row in rows], float)
            if has_confidence_channel(values.reshape(1, -1, joint_count, 3)):
                return columns
    if first is exact_matches[0] or any(parse_number(rows[0][column]) is None for column in first.value_indices):
        return exact_matches[0]
    channel_count = len(exact_matches[0].value_indices) // joint_count
    if options.channels:
        return exact_matches[0] if len(options.channels) == channel_count else first
    raise InputError(
        f"the table has no header, and its {table.width} columns are either {joint_count} joints of {channel_count} "
        f"values plus {' and '.join(exact_matches[0].key_indices)}, or more joints. State the channels, as in "
        f"--channels {options.layout.channels or 'xyz'}, or add a header."
    )


def _is_non_negative_integer(cell: str) -> bool:
    """Accept plain digits, and the scientific notation of ``np.savetxt``."""
    return cell.isdecimal() or ("e+" in cell and (number := parse_number(cell)) is not None and number.is_integer())


def _infer_column_role(cells: list[str]) -> str | None:
    """Infer the role of an unnamed non-keypoint column from its ``cells``."""
    numbers = [parse_number(cell) for cell in cells]
    if None in numbers:
        return "name" if len(set(cells)) == len(cells) > 2 else "label"
    is_integral = all(map(_is_non_negative_integer, cells))
    if all(before < after for before, after in pairwise(np.array(numbers))):
        return "index" if is_integral else "time"
    return "label" if is_integral and len(set(cells)) <= (len(cells) + 1) / 2 else None


def _raise_width_error(width: int, table: TableSpec, options: ReadOptions) -> NoReturn:
    """Report that the ``width`` columns of ``table`` that have no role do not fit ``options.layout``."""
    joint_count, hint = len(options.layout.joints), format_extra_columns_hint(table.width, options)
    if joint_count > 4 and width == table.width and (trailing_count := width - 3 * joint_count - 5) in (0, 1, 2):
        raise InputError(
            f"the table has no header and {width} columns, like an Ultralytics frame. If it is one, pass its "
            f"directory, or --columns {SKIP}:5,{KEYPOINTS}{f',{SKIP}' * trailing_count}.{hint}"
        )
    raise InputError(
        f"the table has no header and {width} columns, but the {joint_count} joints of layout "
        f"{options.layout.name!r} need {2 * joint_count}, {3 * joint_count} or {4 * joint_count}. {HEADER_HINT}, "
        f"or list their roles with --columns.{hint}"
    )
