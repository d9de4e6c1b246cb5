"""Splitting of a label file, a text table or a workbook, into lines of cells."""

import csv
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from mmskel.errors import InputError
from mmskel.io.labels.rows import TableLine
from mmskel.utils.optional_dependencies import explain_missing_package
from mmskel.utils.spreadsheets import unescape_formula
from mmskel.utils.text import escape_control_characters

WORKBOOK_SUFFIXES = (".xlsx", ".xls", ".ods")


def read_sheets(path: Path) -> dict[str, list[TableLine]]:
    """Return the nonempty lines of each table in ``path``, by the name of the recording that it describes by default.

    That is the file's name, or in a workbook with several nonempty sheets, the sheet's name.
    """
    if path.suffix.lower() not in WORKBOOK_SUFFIXES:
        return {path.name: _build_lines(path, _split_text(path))}
    with explain_missing_package("a workbook"):
        from python_calamine import CalamineError, CalamineWorkbook
    try:
        with CalamineWorkbook.from_path(path) as workbook:
            sheets = {
                name: workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(False)
                for name in workbook.sheet_names
            }
    except CalamineError as error:
        raise InputError(f"the workbook is corrupt or encrypted ({error}). Save it again, or as CSV.") from None
    tables = {name: _build_lines(f"{path}, sheet {name}", enumerate(rows, 1)) for name, rows in sheets.items() if rows}
    return tables if len(tables) > 1 else {path.name: next(iter(tables.values()), [])}


def _split_text(path: Path) -> list[tuple[int, list[str]]]:
    """Return the last line number and the cells of each record, split at the delimiter that is in the most lines."""
    lines = path.read_text("utf-8-sig").splitlines(keepends=True)
    delimiter = max("\t;,|", key=lambda candidate: sum(candidate in line for line in lines))
    create_reader = partial(csv.reader, delimiter=delimiter, skipinitialspace=True)
    with suppress(csv.Error):
        reader = create_reader(lines, strict=True)
        return [(reader.line_num, cells) for cells in reader]
    try:  # ELAN does not escape quotation marks, so an unbalanced one must not extend over the next lines.
        return [(number, next(create_reader([line]))) for number, line in enumerate(lines, 1)]
    except csv.Error as error:
        raise InputError(f"the file is not a text table ({error}).") from None


def _build_lines(source: object, numbered_rows: Iterable[tuple[int, Iterable[object]]]) -> list[TableLine]:
    name = escape_control_characters(source)
    lines = (TableLine(f"{name}, line {number}", list(map(_format_cell, row))) for number, row in numbered_rows)
    return [line for line in lines if any(line.cells)]


def _format_cell(cell: object) -> str:
    """A workbook stores integers as floats. Line breaks become spaces, and NUL padding is removed."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return unescape_formula(" ".join(str(cell).replace("\0", "").splitlines()).strip())
