"""Parsing of a table's rows into arrays."""

import math
import re
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from mmskel.data.shape_validation import validate_clip_shape, validate_value_count
from mmskel.errors import InputError
from mmskel.io.options import ReadOptions
from mmskel.io.tables.columns import Columns
from mmskel.io.tables.dialect import TableSpec
from mmskel.io.tables.numbers import NumberParser, parse_number, split_number_list
from mmskel.io.tables.timestamps import parse_seconds
from mmskel.limits import MAX_JOINTS, MAX_PERSONS
from mmskel.utils.text import casefold_name, normalize_label, parse_frame_file_name

_LIMIT_CHECK_INTERVAL = 4096
_MAX_EXACT_FLOAT = 2**53
_SUMMARY_ROW_LABELS = ("total", "sum", "mean", "average")
_UNIT_PATTERN = re.compile(r"\D{0,12}")


@dataclass
class Rows:
    """R rows of a table, stored by column.

    Args:
        values: (R, keypoint values per row).
        line_numbers: (R,) for error messages.
        keys: (R,) for each role. 'frame', 'index' and 'time' are numbers; the others are indices into ``categories``.
        categories: The distinct strings of each categorical key.
        time_unit: Header text that may name the unit of 'time'.
    """

    values: np.ndarray
    line_numbers: np.ndarray
    keys: dict[str, np.ndarray]
    categories: dict[str, list[str]]
    time_unit: str

    def group_by(self, codes: np.ndarray) -> Iterator[tuple[int, "Rows"]]:
        """Yield each distinct value of ``codes`` (R,) with its rows, in ascending order."""
        order = codes.argsort(kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1):
            keys = {key: column[rows] for key, column in self.keys.items()}
            group = replace(self, values=self.values[rows], line_numbers=self.line_numbers[rows], keys=keys)
            yield int(codes[rows[0]]), group

    def rename_key(self, old_role: str, new_role: str) -> None:
        """Reassign a categorical column from ``old_role`` to ``new_role``."""
        self.keys[new_role], self.categories[new_role] = self.keys.pop(old_role), self.categories.pop(old_role)


def read_rows(lines: Iterable[tuple[int, list[str]]], table: TableSpec, columns: Columns, options: ReadOptions) -> Rows:
    """Parse a table in one pass, enforcing the size limits.

    Args:
        lines: The line number and cells of each row, from ``iter_rows``.
        table: Its structure, from ``detect_table``.
        columns: The meaning of its columns, from ``find_columns``.
        options: The layout and frame limit.
    """
    joint_count = len(options.layout.joints)
    value_indices = [column for column in columns.value_indices if column >= 0]
    values, line_numbers, keys = array("f"), array("q"), {key: array("d") for key in columns.key_indices}
    codes: dict[str, dict[str, int]] = {key: {} for key in keys if key not in _KEY_PARSERS}
    parser = NumberParser(table.delimiter)
    row_count = 0  # Excludes trailing blank rows.
    width = len(value_indices)
    if columns.has_list_cells:
        width = len(_split_list_cells(table.sample_rows[0], value_indices))
    time_unit = table.header[columns.key_indices["time"]] if table.header and "time" in keys else ""
    max_rows_per_frame = (joint_count if columns.is_long_format else 1) * (MAX_PERSONS if codes else 1)
    previous_first_cell = first_cell = ""
    for line, cells in lines:
        is_blank = not any(cells)
        if is_blank and keys:
            continue
        if columns.has_list_cells:
            value_cells = _flatten_list_row(cells, value_indices, width, line)
        else:
            value_cells = [cells[index] for index in value_indices]
        if not row_count and table.header and _is_unit_row(value_cells):
            time_unit += f" {cells[columns.key_indices['time']]}" if "time" in keys else ""
            continue
        values.extend(parser.parse_row(value_cells, line))
        line_numbers.append(line)
        for key, column in columns.key_indices.items():
            cell = cells[column].strip()
            keys[key].append(codes[key].setdefault(cell, len(codes[key])) if key in codes else _KEY_PARSERS[key](cell))
        if "frame" in keys and math.isnan(keys["frame"][-1]):
            raise InputError(f"line {line}: expected a frame number, got {cells[columns.key_indices['frame']][:40]!r}.")
        previous_first_cell, first_cell = first_cell, cells[0]
        row_count = row_count if is_blank else len(line_numbers)
        if len(line_numbers) % _LIMIT_CHECK_INTERVAL == 0:
            validate_clip_shape((1, len(line_numbers) // max_rows_per_frame, joint_count, 2), options.max_frames)
            validate_value_count(len(values))
    parser.validate_decimal_mark()
    if first_cell.casefold() in _SUMMARY_ROW_LABELS and first_cell != previous_first_cell:
        raise InputError(f"line {line_numbers[-1]} is a spreadsheet's {first_cell!r} row, not a frame. Remove it.")
    if len(codes.get("joint", ())) > MAX_JOINTS:
        raise InputError(f"the joint column has more values than the limit of {MAX_JOINTS:,}.")
    if columns.is_long_format and not keys:  # Blank rows at the end may be the last frame's missing joints.
        row_count = min(len(line_numbers), math.ceil(row_count / joint_count) * joint_count)
    table_values = _fill_missing_confidences(np.frombuffer(values, np.float32).reshape(-1, width)[:row_count], columns)
    rows = Rows(
        table_values, np.array(line_numbers[:row_count]), {key: np.array(keys[key]) for key in keys}, {}, time_unit
    )
    for key, code_by_cell in codes.items():
        merged_codes, rows.categories[key] = _merge_equivalent_names(list(map(_normalize_category, code_by_cell)))
        rows.keys[key] = merged_codes[rows.keys[key].astype(np.int64)]
    return rows


def _fill_missing_confidences(values: np.ndarray, columns: Columns) -> np.ndarray:
    """Insert a column of ones into ``values`` for each confidence that the table lacks."""
    present = np.array(columns.value_indices) >= 0
    if present.all():
        return values
    complete = np.ones((len(values), len(present)), np.float32)
    complete[:, present] = values
    return complete


def _merge_equivalent_names(texts: list[str]) -> tuple[np.ndarray, list[str]]:
    """Merge case variants in ``texts``. Return each one's code, and the first spelling of each code."""
    names: dict[str, tuple[int, str]] = {}
    codes = [names.setdefault(casefold_name(text), (len(names), text))[0] for text in texts]
    return np.array(codes, np.int64), [text for _, text in names.values()]


def _normalize_category(cell: str) -> str:
    """Map pandas' missing-value markers to ''. 'None' is kept, since it is a common class name."""
    return "" if cell in ("nan", "NaN", "NA", "<NA>") else normalize_label(cell)


def _parse_frame_number(cell: str) -> float:
    """Parse 12, 12.0 or frame_012.jpg. Return NaN for anything else."""
    number = parse_number(cell)
    if number is None and (video_and_number := parse_frame_file_name(cell)):
        number = float(video_and_number[1])
    return number if number is not None and number.is_integer() and 0 <= number < _MAX_EXACT_FLOAT else math.nan


_KEY_PARSERS = {"frame": _parse_frame_number, "index": _parse_frame_number, "time": parse_seconds}


def _is_unit_row(cells: list[str]) -> bool:
    return all(map(_UNIT_PATTERN.fullmatch, cells)) and any(parse_number(cell) is None for cell in cells)


def _split_list_cells(cells: list[str], columns: list[int]) -> list[str]:
    return [item for column in columns for item in split_number_list(cells[column])]


def _flatten_list_row(cells: list[str], columns: list[int], width: int, line: int) -> list[str]:
    """Concatenate the items of a row's list cells. An empty cell or list denotes missing joints."""
    items_per_cell = width // len(columns)
    items = [item for column in columns for item in split_number_list(cells[column]) or [""] * items_per_cell]
    if len(items) != width:
        raise InputError(
            f"line {line}: expected lists with {width} numbers in total, as in the first row, got {len(items)}."
        )
    return items
