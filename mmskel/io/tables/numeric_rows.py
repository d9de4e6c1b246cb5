"""Text files with a fixed number of values on each line."""

from pathlib import Path

import numpy as np

from mmskel.data.array_conversion import convert_to_floats
from mmskel.errors import InputError
from mmskel.limits import MAX_CLIP_FRAMES


def read_numeric_rows(
    path: Path, width: int, separator: str | None = None, max_rows: int = MAX_CLIP_FRAMES
) -> np.ndarray:
    """Read a numeric text file, skipping blank lines.

    Args:
        path: A UTF-8 file.
        width: The number of values on each line.
        separator: The delimiter, or None for whitespace.
        max_rows: The limit on the number of rows.

    Returns:
        (rows, ``width``) in float32.
    """
    rows = []
    with path.open(encoding="utf-8-sig") as file:
        for line_number, line in enumerate(file, 1):
            if not line.strip():
                continue
            cells = line.split(separator)
            if len(cells) != width:
                raise InputError(f"line {line_number}: expected {width} numbers, got {len(cells)}.")
            try:
                rows.append(list(map(float, cells)))
            except ValueError as error:
                raise InputError(f"line {line_number}: {str(error)[:80]}.") from None
            if len(rows) > max_rows:
                raise InputError(f"the file has more lines than the limit of {max_rows:,}.")
    return convert_to_floats(np.array(rows).reshape(-1, width))
