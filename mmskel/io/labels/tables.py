"""Reading of a label file: the detection of each table's format."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from mmskel.errors import InputError
from mmskel.io.labels.formats.bento import BENTO_TITLE, parse_bento_lines
from mmskel.io.labels.formats.boris import is_boris_header, parse_boris_lines
from mmskel.io.labels.formats.elan import apply_media_headers, extract_media_headers, parse_elan_lines
from mmskel.io.labels.formats.per_frame import is_per_frame_header, parse_per_frame_lines
from mmskel.io.labels.formats.plain import EXPECTED_HEADER, is_interval_header, parse_interval_lines
from mmskel.io.labels.formats.via import VIA_COLUMNS, parse_via_lines
from mmskel.io.labels.lines import WORKBOOK_SUFFIXES, read_sheets
from mmskel.io.labels.rows import NO_FILE, LabelRow, TableLine
from mmskel.io.labels.time_columns import UNIT_HINT, normalize_column_name
from mmskel.utils.text import error_context

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".annot", *WORKBOOK_SUFFIXES)


def read_label_table(path: Path, errors: list[str], elan_offset: str | None = None) -> list[LabelRow]:
    """Read the rows of a label file, including the unusable ones.

    Args:
        path: A text table or a workbook.
        errors: Receives a message for each sheet that is not a label table.
        elan_offset: The value of ``--elan-offset``.
    """
    rows: list[LabelRow] = []
    sheet_errors = []
    with error_context(path):
        sheets = read_sheets(path)
    for name, lines in sheets.items():
        source = str(path) if len(sheets) == 1 else f"{path}, sheet {name}"
        try:
            with error_context(source):
                lines, media_by_location = extract_media_headers(lines)
                sheet_rows = _parse_rows(lines, is_elan=bool(media_by_location))
                rows += _complete_rows(apply_media_headers(sheet_rows, media_by_location, elan_offset), name, source)
        except InputError as error:
            sheet_errors.append(str(error))
    if len(sheet_errors) == len(sheets):
        raise InputError(sheet_errors[0])
    errors += [f"{error} Skipped." for error in sheet_errors]
    return rows


def _parse_rows(lines: list[TableLine], is_elan: bool) -> list[LabelRow]:
    """Parse the lines below the first header. Only an ELAN export may lack one."""
    if lines and lines[0].cells[0] == BENTO_TITLE:
        return parse_bento_lines(lines)
    for index, line in enumerate(lines):
        header = list(map(normalize_column_name, line.cells))
        body = (other for other in islice(lines, index + 1, None) if other.cells != line.cells)  # It may be repeated.
        if set(VIA_COLUMNS) <= set(header):
            return parse_via_lines(header, list(body))
        if is_boris_header(header):
            return parse_boris_lines(line.cells, list(body), preamble=lines[:index])
        if is_interval_header(header):
            return parse_interval_lines(line.cells, list(body))
        if is_per_frame_header(line.cells, lines[index + 1 : index + 3]):
            return parse_per_frame_lines(line.cells, list(body))
    if (rows := parse_elan_lines(lines, is_elan)) is None:
        first_cells = next((line.cells for line in lines if any(line.cells[1:])), lines[0].cells)
        raise InputError(
            f"expected {EXPECTED_HEADER}, or an export of BORIS, ELAN, VIA or Bento, but it starts with "
            f"{','.join(first_cells)[:60]!r}. {UNIT_HINT}"
        )
    return rows


def _complete_rows(rows: list[LabelRow], table_name: str, source: str) -> Iterator[LabelRow]:
    """Set each row's source, and the file of those without one. An empty cell may continue the file above it."""
    previous_file = ""
    for row in rows:
        if row.file == NO_FILE:
            row = row._replace(file=table_name, is_file_inferred=True)
        elif not row.file:
            row = row._replace(file=previous_file, problem=row.problem or "it names no file")
        previous_file = row.file
        yield row._replace(source=row.source or source)
