"""Label tables with one line per frame, and either a label column or a column of 0 and 1 for each class."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import pairwise

import numpy as np

from mmskel.errors import InputError
from mmskel.io.labels.formats.flags import find_flag_columns, is_flag, list_flagged_labels
from mmskel.io.labels.rows import (
    ATTRIBUTE_COLUMNS,
    LABEL_COLUMNS,
    SCORED_LABEL,
    LabelRow,
    TableLine,
    is_scored_label,
    parse_attributes,
)
from mmskel.io.labels.time_columns import Unit, find_decimal_mark, normalize_column_name, parse_time
from mmskel.utils.text import normalize_label

# In the order of preference.
_CLOCK_UNITS = dict.fromkeys(("frame", "frames", "frameidx", "frameindex", "framenumber"), Unit(None))
_CLOCK_UNITS |= dict.fromkeys(("seconds", "times", "timesec", "timeseconds"), Unit(1.0))
_CLOCK_UNITS |= {"timems": Unit(0.001), "time": Unit(1.0, is_inferred=True), "timestamp": Unit(1.0, is_inferred=True)}

_INDEX_NAME = re.compile(r"|index|Unnamed: 0")  # of the first column, as pandas writes it
_MAX_PERIOD_SECONDS = 1.0
_MIN_REGULAR_FRACTION = 0.8
_MAX_STEP_RATIO = 1.5  # A longer step, relative to the median, is a gap.


@dataclass
class _Run:
    location: str
    start: float
    end: float


def is_per_frame_header(names: list[str], next_lines: list[TableLine]) -> bool:
    """Distinguish a header from a line of a preamble, such as 'Frames,3000', by the times or flags below it."""
    header = list(map(normalize_column_name, names))
    if (column := _find_clock_column(names)) is None:
        has_only_flags = all(is_flag(cell) for line in next_lines for cell in line.cells)
        return bool(next_lines) and has_only_flags and not any(map(is_flag, filter(None, names)))
    return any(header[:column] + header[column + 1 :]) and all(
        re.match(r"[-.]?\d", "".join(line.cells[column : column + 1])) for line in next_lines
    )


def _find_clock_column(names: list[str]) -> int | None:
    header = list(map(normalize_column_name, names))
    default = 0 if _INDEX_NAME.fullmatch(names[0]) else None
    return next((header.index(name) for name in _CLOCK_UNITS if name in header), default)


def parse_per_frame_lines(names: list[str], lines: list[TableLine]) -> list[LabelRow]:
    """Return one row for each run of consecutive frames with the same label, and scored rows for the listed frames.

    Args:
        names: The header. Without a column of frames or times, the first line is frame 0.
        lines: The lines below it.
    """
    if (clock_column := _find_clock_column(names)) is None:
        clock_column, names, lines = 0, ["", *names], _prepend_frame_indices(lines)
    header = list(map(normalize_column_name, names))
    unit = _CLOCK_UNITS.get(header[clock_column], Unit(None))
    flag_columns = {
        index: name for index, name in find_flag_columns(names).items() if header[index] not in _CLOCK_UNITS
    }
    flag_columns.pop(clock_column, None)
    label_column = next((header.index(name) for name in LABEL_COLUMNS if name in header), None)
    lines_by_file: dict[str, list[tuple[TableLine, LabelRow]]] = defaultdict(list)
    templates: dict[tuple[str, ...], LabelRow] = {}
    attribute_columns = [index for index, name in enumerate(header) if name in ATTRIBUTE_COLUMNS]
    for location, cells in lines:
        cells = cells + [""] * (len(header) - len(cells))
        if (key := tuple(cells[index] for index in attribute_columns)) not in templates:
            row = LabelRow("", in_seconds=unit.seconds is not None, is_unit_inferred=unit.is_inferred)
            templates[key] = row._replace(**parse_attributes(header, cells))
        lines_by_file[templates[key].file].append((TableLine(location, cells), templates[key]))
    rows: list[LabelRow] = []
    for pairs in lines_by_file.values():
        times = _parse_clock([line for line, _ in pairs], clock_column) * (unit.seconds or 1)
        order = times.argsort(kind="stable")
        starts, ends = times[order].tolist(), _compute_frame_ends(times[order], unit).tolist()
        runs: dict[tuple[LabelRow, str], list[_Run]] = defaultdict(list)
        for index, start, end in zip(order.tolist(), starts, ends, strict=True):
            line, template = pairs[index]
            for label in _list_labels(line, label_column, flag_columns):
                if (label_runs := runs[template, label]) and label_runs[-1].end >= start:
                    label_runs[-1].end = end
                else:
                    label_runs.append(_Run(line.location, start, end))
        rows += _build_rows(runs)
    return rows


def _prepend_frame_indices(lines: list[TableLine]) -> list[TableLine]:
    for previous, line in pairwise(lines):
        if int(line.number) != int(previous.number) + 1:
            raise InputError(
                f"line {line.number} follows an empty one, which may be a frame. Add a column named frame."
            )
    return [TableLine(location, [str(index), *cells]) for index, (location, cells) in enumerate(lines)]


def _build_rows(runs: dict[tuple[LabelRow, str], list[_Run]]) -> Iterator[LabelRow]:
    for (template, label), label_runs in runs.items():
        if label == SCORED_LABEL:  # A frame is scored if any line lists it, whatever that line's actor and tier.
            template = template._replace(actor="", recipient="", tier="")
        yield from (template._replace(label=label, **asdict(run)) for run in label_runs)


def _parse_clock(lines: list[TableLine], column: int) -> np.ndarray:
    decimal_mark, times = find_decimal_mark(line.cells[column] for line in lines), []
    for line in lines:
        try:
            times.append(parse_time(line.cells[column], decimal_mark))
        except ValueError as error:
            raise InputError(f"line {line.number}: {error}.") from None
    return np.array(times)


def _compute_frame_ends(times: np.ndarray, unit: Unit) -> np.ndarray:
    """Return the exclusive end of each of the sorted ``times``. Reject a list of point events."""
    distinct_times, indices = np.unique(times, return_inverse=True)
    steps = np.diff(distinct_times)
    period = float(np.quantile(steps, 0.5, method="lower")) if steps.size else np.inf
    is_adjacent = steps <= _MAX_STEP_RATIO * period
    is_regular = (steps % period == 0) & is_adjacent if unit.seconds is None else is_adjacent
    if not steps.size or is_regular.mean() < _MIN_REGULAR_FRACTION or (unit.seconds and period > _MAX_PERIOD_SECONDS):
        raise InputError(
            "it has one time per line, but not one line per frame. Give each action a start and an end, as in "
            "file,label,start_seconds,end_seconds; or, if the times are milliseconds, name their column time_ms."
        )
    ends = distinct_times + period
    ends[:-1][is_adjacent] = distinct_times[1:][is_adjacent]
    return ends[indices]


def _list_labels(line: TableLine, label_column: int | None, flag_columns: dict[int, str]) -> list[str]:
    """Return the labels of ``line``, with ``SCORED_LABEL`` unless a flag is unknown or that is a column too."""
    if label_column is not None:
        return [*filter(None, [normalize_label(line.cells[label_column])]), SCORED_LABEL]
    labels, is_complete = list_flagged_labels(line, flag_columns)
    return [*labels, SCORED_LABEL] if is_complete and not any(map(is_scored_label, flag_columns.values())) else labels
