"""A Numba-compiled scanner for numeric text files, which converts only the first three fields of each line."""

import numpy as np

from mmskel.utils.jit import compile_with_numba

_MAX_DIGITS = 15  # The mantissa and the power of ten are then exact, so one division rounds as float() does.
_POWERS_OF_TEN = np.array([float(10**power) for power in range(_MAX_DIGITS + 1)])
_SPACE, _NEWLINE, _MINUS, _POINT, _ZERO, _NINE = b" \n-.09"


@compile_with_numba()
def scan_lines(text: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Scan the non-blank lines of ``text``, a uint8 array.

    Returns:
        (lines, 3) as start offset, end offset and field count, and (lines, 3) with the first three values.
        A value is NaN if it is not a plain decimal, or has too many digits to convert exactly.
    """
    ends = _find_line_ends(text)
    spans = np.empty((len(ends), 3), np.int64)
    values = np.empty((len(ends), 3), np.float64)
    line_count = start = 0
    for end in ends:
        field_count = np.uint32(start < end and _get_byte(text, start) > _SPACE)
        for offset in range(start + 1, end):  # Branch-free, so that it is vectorized.
            field_count += np.uint32((_get_byte(text, offset) > _SPACE) & (_get_byte(text, offset - 1) <= _SPACE))
        if field_count:
            spans[line_count, 0], spans[line_count, 1], spans[line_count, 2] = start, end, field_count
            for field in range(3):
                values[line_count, field], start = _parse_decimal(text, start, end)
            line_count += 1
        start = end + 1
    return spans[:line_count], values[:line_count]


@compile_with_numba()
def _find_line_ends(text: np.ndarray) -> np.ndarray:
    count = 0
    for offset in range(len(text)):
        count += text[offset] == _NEWLINE
    ends = np.empty(count + 1, np.int64)
    count = 0
    for offset in range(len(text)):
        if text[offset] == _NEWLINE:
            ends[count] = offset
            count += 1
    ends[count] = len(text)
    return ends


@compile_with_numba()
def _get_byte(text: np.ndarray, offset: int) -> int:
    """An unsigned index avoids Numba's negative-index check."""
    return text[np.uint64(offset)]


@compile_with_numba()
def _parse_decimal(text: np.ndarray, offset: int, end: int) -> tuple[float, int]:
    """Return the value of the next field in [``offset``, ``end``), and its end offset."""
    while offset < end and _get_byte(text, offset) <= _SPACE:
        offset += 1
    is_negative = offset < end and _get_byte(text, offset) == _MINUS
    offset += is_negative
    mantissa, digit_count, point_index, is_plain = 0, 0, -1, True
    while offset < end:
        byte = _get_byte(text, offset)
        if byte <= _SPACE:
            break
        if _ZERO <= byte <= _NINE:
            mantissa, digit_count = mantissa * 10 + (byte - _ZERO), digit_count + 1
        elif byte == _POINT and point_index < 0:
            point_index = digit_count
        else:
            is_plain = False
        offset += 1
    if not is_plain or not 0 < digit_count <= _MAX_DIGITS:
        return np.nan, offset
    return (-1.0 if is_negative else 1.0) * mantissa / _POWERS_OF_TEN[
        0 if point_index < 0 else digit_count - point_index
    ], offset
