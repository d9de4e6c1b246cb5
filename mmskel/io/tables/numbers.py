"""Parsing of spreadsheet numbers, with a decimal point or a decimal comma."""

import re
import unicodedata

from mmskel.errors import InputError

_MISSING_VALUES = frozenset(("", "na", "n/a", "#n/a", "<na>", "null", "none"))
_THOUSANDS_PATTERN = re.compile(r"\s*[-+]?[1-9]\d{0,2}[.,]\d{3}\s*")
_GROUPED_NUMBER = re.compile(
    r"\s*[-+\N{MINUS SIGN}]?[1-9]\d{0,2}"
    r"(?:(?P<space>[ '\N{RIGHT SINGLE QUOTATION MARK}])\d{3}(?:(?P=space)\d{3})*(?:[.,]\d+)?"
    r"|(?P<mark>[.,])\d{3}(?:(?P=mark)\d{3})*(?!(?P=mark))[.,]\d+)\s*"
)


def parse_number(cell: str) -> float | None:
    """Return the value of ``cell``: NaN if it denotes a missing value, and None if it is not numeric."""
    try:
        return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-").replace("_", "?"))
    except ValueError:
        if (normalized := _normalize_number(cell)) != cell:
            return parse_number(normalized)
        return float("nan") if cell.strip().casefold() in _MISSING_VALUES else None


def _normalize_number(cell: str) -> str:
    """Convert full-width characters, and remove the thousands separators that cannot be a decimal mark."""
    cell = unicodedata.normalize("NFKC", cell)
    match = _GROUPED_NUMBER.fullmatch(cell)
    return cell.replace(match["space"] or match["mark"], "") if match else cell


class NumberParser:
    """Parses one file's rows, and verifies that its point or comma is a decimal mark, not a thousands separator."""

    def __init__(self, delimiter: str) -> None:
        self._delimiter = delimiter
        self._decimal_mark = ""
        self._first_marked_cell = ""
        self._is_mark_confirmed = False
        self._has_integers = False

    def parse_row(self, cells: list[str], line: int) -> list[float]:
        """Parse ``cells``. ``line`` is their line number, for error messages."""
        text = "".join(cells)
        if not self._is_mark_confirmed or ("," if self._decimal_mark == "." else ".") in text:
            self._track_decimal_mark(cells, line)
        if "," not in text and "_" not in text:
            try:
                return list(map(float, cells))
            except ValueError:
                pass
        values = []
        for cell in cells:
            if (value := parse_number(cell)) is None:
                raise InputError(f"line {line}: expected a number, got {cell[:40]!r}.")
            values.append(value)
        return values

    def validate_decimal_mark(self) -> None:
        """After the last row, reject a file that has both 1,234 and 987 and no cell that disambiguates the mark."""
        if self._decimal_mark and self._has_integers and not self._is_mark_confirmed:
            raise InputError(
                f"{self._first_marked_cell} could have a decimal mark or a thousands separator. "
                "Save the file with commas between cells, decimal points and no thousands separators."
            )

    def _track_decimal_mark(self, cells: list[str], line: int) -> None:
        for cell in cells:
            number = _normalize_number(cell)
            marks = [mark for mark in ".," if mark in number]
            if not marks:
                self._has_integers |= bool(re.search("[1-9]", cell))
                continue
            if not self._decimal_mark:
                self._decimal_mark, self._first_marked_cell = marks[0], f"line {line}: {cell[:40]!r}"
            if marks != [self._decimal_mark]:
                conflict = "" if len(marks) > 1 else f" with {self._first_marked_cell}"
                raise InputError(
                    f"line {line}: {cell[:40]!r} mixes points and commas{conflict}. "
                    "Use one decimal mark and no thousands separators."
                )
            is_standard_csv = (self._decimal_mark, self._delimiter) == (".", ",")
            self._is_mark_confirmed |= is_standard_csv or not _THOUSANDS_PATTERN.fullmatch(cell)


def is_number_list(cell: str) -> bool:
    """Return whether ``cell`` is a Python-style list of numbers, such as "[0.7, 0.1]" or "[(3, 4), (5, 6)]"."""
    if not cell.startswith(("[", "(")) or not cell.rstrip().endswith(("]", ")")):
        return False
    items = split_number_list(cell)
    return len(items) > 1 and None not in map(parse_number, items)


def split_number_list(cell: str) -> list[str]:
    """Return the items of a list ``cell``, flattened and unparsed."""
    return re.findall(r"[^\s,\[\]()]+", cell)
