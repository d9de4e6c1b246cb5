"""CSV dialect detection: the delimiter, the header and the first data line. Also iteration over the rows."""

import csv
import math
import re
from collections.abc import Iterable, Iterator
from itertools import accumulate, islice, pairwise
from pathlib import Path
from typing import NamedTuple

from mmskel.errors import InputError
from mmskel.io.tables.column_names import HEADER_HINT, get_column_role, split_joint_and_channel
from mmskel.io.tables.numbers import is_number_list, parse_number

_DELIMITERS = ";\t,| "
_MAX_SEARCHED_LINES = 1000
_MIN_WIDE_ROW_CELLS, _MAX_TEXT_CELLS = 8, 2  # A wide data row may also hold a label and a name.


class TableSpec(NamedTuple):
    """The detected structure of a text table.

    Args:
        delimiter: The cell separator.
        skip_lines: The number of lines before the data.
        width: The number of cells in a row.
        header: The column names, or None.
        individuals: The individual that each column belongs to, as in DeepLabCut's header, or None.
        sample_rows: The first data rows.
        block_joints: (column index, joint name) for each column that names the joint of a block of columns.
    """

    delimiter: str
    skip_lines: int
    width: int
    header: list[str] | None
    individuals: list[str] | None = None
    sample_rows: tuple[list[str], ...] = ()
    block_joints: tuple[tuple[int, str], ...] = ()


def detect_table(path: Path, key_count: int = 0) -> TableSpec | None:
    """Locate the header or first numeric row in the file at ``path``, below any title. Return None for a blank file.

    ``key_count`` cells of a data row are known not to be keypoints, and so may be text.
    """
    with path.open(encoding="utf-8-sig") as file:
        lines = list(islice(file, _MAX_SEARCHED_LINES))
    if not any(map(str.strip, lines)):
        return None
    lines[:-1] = [_uncomment_header(line, next_line) for line, next_line in pairwise(lines)]
    for delimiter in _DELIMITERS:
        preceding_rows: list[list[str]] = []
        for line in lines:
            cells = next(_parse_leniently([line], delimiter), []) if delimiter in line else [line.strip()]
            if delimiter in line and (table := _match_table_start(delimiter, preceding_rows, cells, key_count)):
                rows = _parse_leniently(lines[table.skip_lines :], delimiter)
                sample_rows = (row for row in rows if len(row) >= table.width and not _is_blank(row))
                return _name_column_blocks(
                    table._replace(sample_rows=tuple(islice(sample_rows, 3 if table.header else None)))
                )
            preceding_rows.append(cells)
    raise InputError(
        f"found neither a header nor a numeric row. The file starts with {lines[0][:40]!r}. {HEADER_HINT}."
    )


def iter_rows(path: Path, table: TableSpec) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and cells of each data row of ``table`` in the file at ``path``. Skip blank lines."""
    with path.open(encoding="utf-8-sig") as file:
        reader = csv.reader(islice(file, table.skip_lines, None), delimiter=table.delimiter, skipinitialspace=True)
        try:
            for cells in reader:
                line = table.skip_lines + reader.line_num
                if len(cells) != table.width:
                    if not (filled_count := len(_trim_trailing_blanks(cells))) and len(cells) < table.width:
                        continue
                    if len(cells) < table.width or filled_count > table.width:
                        raise InputError(f"line {line}: {_format_width_error(table, cells)}")
                for column, joint in table.block_joints:
                    if cells[column].strip() not in (joint, ""):
                        raise InputError(
                            f"line {line}: expected the joint {joint!r} in column {column + 1}, as in the first row, "
                            f"got {cells[column][:40]!r}. List the joints in the same order in every row."
                        )
                yield line, cells
        except csv.Error as error:
            raise InputError(f"not a CSV file, or a quote is not closed ({error}).") from None


def _name_column_blocks(table: TableSpec) -> TableSpec:
    """Name repeated blocks such as Joint, X, Y, Z, as Kinect recorders write them, after the value of their Joint."""
    header = table.header or []
    name_columns = [column for column, cell in enumerate(header) if get_column_role(cell, column) in ("joint", "name")]
    name_columns = [column for column in name_columns if header[column] == header[name_columns[0]]]
    names = list(map(split_joint_and_channel, header))
    numbers = [number for number, channel in names if channel == "x" and number.isdecimal()]
    row = next((row for row in table.sample_rows if all(row[column].strip() for column in name_columns)), None)
    if row is None or not 1 < len(name_columns) == len(set(numbers)) == len(numbers):
        return table
    block_joints = tuple((column, row[column].strip()) for column in name_columns)
    joint_by_number = {number: joint for number, (_, joint) in zip(numbers, block_joints, strict=True)}
    header = [
        f"{joint_by_number[number]} {channel}" if number in joint_by_number else cell
        for cell, (number, channel) in zip(header, names, strict=True)
    ]
    return table._replace(header=header, block_joints=block_joints)


def _format_width_error(table: TableSpec, cells: list[str]) -> str:
    message = f"expected {table.width} cells, got {len(cells)}."
    if table.delimiter == "," and len(cells) > 1.5 * table.width and not any("." in cell for cell in cells):
        return f"{message} The numbers appear to have decimal commas. Use decimal points, or semicolon delimiters."
    return message


def _uncomment_header(line: str, next_line: str) -> str:
    """Convert the '#' header of ``np.savetxt`` to a row with the delimiter of ``next_line``. Keep any other line."""
    if not line.startswith("#") or next_line.startswith("#"):
        return line
    names = re.findall(r"[^\s,;|]+", line[1:])
    delimiter = next((delimiter for delimiter in _DELIMITERS if delimiter in next_line), " ")
    has_same_width = len(names) == len(next(_parse_leniently([next_line.strip()], delimiter), []))
    is_header = has_same_width and (
        {"x", "y"} <= {split_joint_and_channel(name)[1] for name in names} or _is_numbered_header(names)
    )
    return delimiter.join(names) if is_header else line


def _parse_leniently(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    """Parse rows for detection only. ``iter_rows`` reports the syntax errors."""
    try:
        yield from csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    except csv.Error:
        return


def _match_table_start(
    delimiter: str, preceding_rows: list[list[str]], cells: list[str], key_count: int
) -> TableSpec | None:
    """Return the table that has ``cells`` as its header or first data row, or None if they can be neither."""
    filled = _trim_trailing_blanks(cells)
    text_count = sum(parse_number(cell) is None for cell in filled)
    previous_row = next((row for row in reversed(preceding_rows) if any(row)), [])
    if any(map(is_number_list, filled)):
        header = previous_row if len(_trim_trailing_blanks(previous_row)) == len(filled) else None
        return TableSpec(delimiter, len(preceding_rows), len(filled), header)
    names = [split_joint_and_channel(cell) for cell in filled] if text_count else []
    if {"x", "y"} <= {channel for _, channel in names}:
        follows_bodyparts = previous_row and previous_row[0].strip().casefold() == "bodyparts"
        is_multi_row = names.count(("", "x")) > 1 or follows_bodyparts
        header, individuals = _merge_header_rows(preceding_rows, filled) if is_multi_row else (filled, None)
        return TableSpec(delimiter, len(preceding_rows) + 1, len(filled), header, individuals)
    if _is_numbered_header(filled):
        return TableSpec(delimiter, len(preceding_rows) + 1, len(filled), filled)
    max_text_count = _MAX_TEXT_CELLS if len(filled) >= _MIN_WIDE_ROW_CELLS else 0
    max_text_count = max(max_text_count, min(key_count, len(filled) - 2))
    if len(filled) > 1 and text_count <= max_text_count and not _is_blank(cells):
        return _build_headerless_spec(delimiter, preceding_rows, cells)
    return None


def _is_numbered_header(cells: list[str]) -> bool:
    """Return whether ``cells`` count up, as in pandas' 0, 1, 2 or in f1, f2, f3. Key columns are ignored."""
    first = cells[0].strip() if cells else ""
    cells = [cell.strip() for column, cell in enumerate(cells) if not get_column_role(cell, column)]
    if len(cells) > 2 and all(parse_number(cell) == column for column, cell in enumerate(cells)):
        return True
    match = re.fullmatch(r"(\D*)([01])", cells[0]) if len(cells) > 2 else None
    if not match or (match[2] == "1" and not match[1] and first == "1"):
        return False
    return cells == [f"{match[1]}{int(match[2]) + column}" for column in range(len(cells))]


def _merge_header_rows(preceding_rows: list[list[str]], channel_row: list[str]) -> tuple[list[str], list[str] | None]:
    """Merge a row of x, y, x, y with the joint names above it. Also return the row of individuals, if any."""

    def forward_fill(row: list[str]) -> list[str]:
        cells = [cell.strip() for cell in (row + [""] * len(channel_row))[: len(channel_row)]]
        for column in range(1, len(cells)):  # A merged spreadsheet cell is saved in its first column.
            cells[column] = cells[column] or cells[column - 1]
        return cells

    rows = [row for row in preceding_rows if sum(map(bool, row)) > 1]
    channels = ["" if joint else channel for joint, channel in map(split_joint_and_channel, channel_row)]
    joints = forward_fill(rows[-1]) if rows else list(map(str, accumulate(channel == "x" for channel in channels)))
    # A cell such as x_variance belongs to the joint above it, and is no coordinate of a joint named variance.
    header = [
        f"{joint} {channel or cell}" if split_joint_and_channel(cell)[1] else cell
        for joint, channel, cell in zip(joints, channels, channel_row, strict=True)
    ]
    coordinates = [name for name, channel in zip(header, channels, strict=True) if channel == "x"]
    if len(rows) > 1 and (len(set(coordinates)) < len(coordinates) or rows[-2][0].strip().casefold() == "individuals"):
        return header, forward_fill(rows[-2])
    return header, None


def _build_headerless_spec(delimiter: str, preceding_rows: list[list[str]], cells: list[str]) -> TableSpec:
    width = len(cells) - (cells[-1] == "" and cells[-2] != "")  # Ignore a trailing delimiter.
    if all(map(_is_blank, preceding_rows)):  # Without a title, blank rows are empty frames.
        preceding_rows = []
    for line, title in enumerate(preceding_rows, 1):
        if sum(map(bool, title)) > width / 2:
            text = next((cell for cell in title if parse_number(cell) is None), "")
            raise InputError(
                f"line {line} is neither numeric (it contains {text[:40]!r}) nor a header with x and y columns. "
                f"{HEADER_HINT}."
            )
    return TableSpec(delimiter, len(preceding_rows), width, None)


def _trim_trailing_blanks(cells: list[str]) -> list[str]:
    end = len(cells)
    while end and not cells[end - 1].strip():
        end -= 1
    return cells[:end]


def _is_blank(cells: list[str]) -> bool:
    return all((value := parse_number(cell)) is not None and math.isnan(value) for cell in cells)
