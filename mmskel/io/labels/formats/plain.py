"""Tables with one line per interval, and a label column, a column of 0 and 1 for each class, or one for each tier."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from mmskel.errors import InputError
from mmskel.io.labels.formats.flags import find_flag_columns, list_flagged_labels
from mmskel.io.labels.rows import LABEL_COLUMNS, LabelRow, TableLine, parse_attributes
from mmskel.io.labels.time_columns import (
    DURATION_PREFIXES,
    END_PREFIXES,
    START_PREFIXES,
    Unit,
    find_decimal_mark,
    find_time_column,
    normalize_column_name,
    parse_time,
    resolve_unit,
)
from mmskel.utils.text import normalize_label

EXPECTED_HEADER = "a header of file,label,start,end"

_ELAN_FIXED_COLUMNS = re.compile("begintime|endtime|duration|file")
_TIME_PREFIXES = (*START_PREFIXES, *END_PREFIXES, *DURATION_PREFIXES)
_BACKGROUND_LABEL = "idle"  # of a line whose flags are all 0
_NO_LABEL = "it has no label"

_Labeler = Callable[[LabelRow, TableLine], list[LabelRow]]  # returns a line's rows, given its unlabeled one


def is_interval_header(header: list[str]) -> bool:
    """Return whether the normalized ``header`` has a start, and an end or a duration."""
    return bool(find_time_column(header, START_PREFIXES) and find_time_column(header, END_PREFIXES + DURATION_PREFIXES))


def parse_interval_lines(names: list[str], lines: list[TableLine]) -> list[LabelRow]:
    """Parse the ``lines`` below the header ``names``. With a label column, each line gives exactly one row."""
    header = list(map(normalize_column_name, names))
    tiers = _find_tier_columns(names, header)
    label_row = partial(_label_by_tiers, tiers) if tiers else _select_labeler(names, header)
    header = ["" if index in tiers else name for index, name in enumerate(header)]
    return [row for line, row in zip(lines, _parse_times(header, lines), strict=True) for row in label_row(row, line)]


def _parse_times(header: list[str], lines: list[TableLine]) -> Iterator[LabelRow]:
    """Yield a row without a label for each of ``lines``."""
    end_column = find_time_column(header, END_PREFIXES)
    second_column = end_column or find_time_column(header, DURATION_PREFIXES)
    time_columns = dict(filter(None, (find_time_column(header, START_PREFIXES), second_column)))
    if list(time_columns) == ["onset", "duration"]:  # BIDS specifies seconds for its events tables.
        time_columns["onset"] = Unit(1.0, is_inferred=True)
    indices = list(map(header.index, time_columns))
    times = [["".join(line.cells[index : index + 1]) for index in indices] for line in lines]
    decimal_mark = find_decimal_mark(cell for cells in times for cell in cells)
    unit = resolve_unit(time_columns.values(), times, decimal_mark)
    for (location, cells), time_cells in zip(lines, times, strict=True):
        bounds: dict[str, Any] = {}
        problem = ""
        for field, cell in zip(("start", "end"), time_cells, strict=True):
            try:
                bounds[field] = parse_time(cell, decimal_mark) * (unit.seconds or 1)
            except ValueError as error:
                problem = problem or str(error)
        if not end_column and (duration := bounds.pop("end", None)) is not None and bounds:
            bounds["end"] = bounds["start"] + duration
        row = LabelRow(
            location, in_seconds=unit.seconds is not None, is_unit_inferred=unit.is_inferred, problem=problem
        )
        yield row._replace(**parse_attributes(header, cells) | bounds)


def _find_tier_columns(names: list[str], header: list[str]) -> dict[int, str]:
    """Return the tiers by column index, if ELAN has exported a column for each. One may be named 'Path' or 'Type'."""
    is_elan = any(re.match(r"begin\stime\s-", name, re.IGNORECASE) for name in names) and "tier" not in header
    if not is_elan and (set(LABEL_COLUMNS) & set(header) or not any(name.startswith("begintime") for name in header)):
        return {}
    return {index: name for index, name in enumerate(names) if not _ELAN_FIXED_COLUMNS.match(header[index])}


def _select_labeler(names: list[str], header: list[str]) -> _Labeler:
    label_column = next((header.index(name) for name in LABEL_COLUMNS if name in header), None)
    if label_column is not None:
        return partial(_label_by_column, label_column)
    candidates = find_flag_columns(names).items()
    flag_columns = {index: name for index, name in candidates if not find_time_column([header[index]], _TIME_PREFIXES)}
    if not flag_columns:
        raise InputError(f"it has no label column. Expected {EXPECTED_HEADER}.")
    return partial(_label_by_flags, flag_columns)


def _label_by_column(column: int, row: LabelRow, line: TableLine) -> list[LabelRow]:
    label = normalize_label("".join(line.cells[column : column + 1]))
    return [row._replace(label=label, problem=row.problem or ("" if label else _NO_LABEL))]


def _label_by_tiers(tiers: dict[int, str], row: LabelRow, line: TableLine) -> list[LabelRow]:
    cells = [(tiers[index], cell) for index, cell in enumerate(line.cells) if cell and index in tiers]
    rows = [row._replace(label=normalize_label(cell), tier=tier) for tier, cell in cells]
    return rows or [row._replace(problem=_NO_LABEL)]


def _label_by_flags(columns: dict[int, str], row: LabelRow, line: TableLine) -> list[LabelRow]:
    labels, is_complete = list_flagged_labels(line, columns)
    rows = [row._replace(label=label) for label in labels]
    return rows or [row._replace(label=_BACKGROUND_LABEL) if is_complete else row._replace(problem=_NO_LABEL)]
