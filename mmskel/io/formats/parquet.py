"""Parquet files, read with pyarrow. Their rows are interpreted exactly as those of a text table."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from mmskel.data.clip import Clip
from mmskel.data.shape_validation import validate_value_count
from mmskel.io.formats.table import convert_table, find_table_joint_names
from mmskel.io.library_errors import convert_library_errors
from mmskel.io.options import ReadOptions
from mmskel.io.registry import JointNames, file_format
from mmskel.io.tables.dialect import TableSpec

_BATCH_CELLS = 1 << 16
_SAMPLE_ROW_COUNT = 3
_PANDAS_INDEX = "__index_level_0__"
_TUPLE_LABEL = re.compile(r"\((?:'[^']*', )+'[^']*'\)")  # pandas stores a MultiIndex label as its repr.


@contextmanager
def _open_table(path: Path) -> Iterator[tuple[TableSpec, Iterator[tuple[int, list[str]]]]]:
    """Yield the structure of the file at ``path``, and an iterator over its row numbers and cells."""
    with convert_library_errors("Parquet"), path.open("rb") as stream:
        import pyarrow
        import pyarrow.parquet

        file = pyarrow.parquet.ParquetFile(stream)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        validate_value_count(
            sum(group.column(index).num_values for group in groups for index in range(group.num_columns))
        )
        names = file.schema_arrow.names
        order = sorted(range(len(names)), key=lambda index: names[index] != _PANDAS_INDEX)
        labels = [_split_label(names[index]) for index in order]
        header = [" ".join(label[-2:]) for label in labels]
        individuals = [label[1] if len(label) == 4 else "" for label in labels]
        if range_index := _find_range_index(file):
            header, individuals = [str(range_index["name"] or ""), *header], ["", *individuals]
        sample_rows = tuple(cells for _, cells in islice(_iter_rows(file, order, range_index), _SAMPLE_ROW_COUNT))
        table = TableSpec(",", 0, len(header), header, individuals if any(individuals) else None, sample_rows)
        yield table, _iter_rows(file, order, range_index)


def _split_label(name: str) -> list[str]:
    """Return the levels of a column label, such as DeepLabCut's scorer, individual, body part and coordinate."""
    if name == _PANDAS_INDEX:
        return [""]  # As in the CSV files of pandas.
    return re.findall(r"'([^']*)'", name) if _TUPLE_LABEL.fullmatch(name) else [name]


def _find_range_index(file: Any) -> dict[str, Any] | None:
    """Return the name, start and step of a pandas ``RangeIndex``, which is stored as metadata and not as a column."""
    indices = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
    index = next((index for index in indices if isinstance(index, dict)), None)
    return index if index and (index["name"], index["start"], index["step"]) != (None, 0, 1) else None


def _iter_rows(
    file: Any, column_order: list[int], range_index: dict[str, Any] | None
) -> Iterator[tuple[int, list[str]]]:
    row_number = 0
    for batch in file.iter_batches(_BATCH_CELLS // max(len(column_order), 1) + 1, use_threads=False):
        for cells in zip(*(_format_cells(batch.column(index)) for index in column_order), strict=True):
            index = [str(int(range_index["start"]) + row_number * int(range_index["step"]))] if range_index else []
            yield (row_number := row_number + 1), [*index, *cells]


def _format_cells(column: Any) -> list[str]:
    """Return the values of an Arrow array as the cells of a text table. Numbers keep their exact value."""
    import pyarrow as pa

    if pa.types.is_duration(column.type):
        column = column.cast(pa.duration("ns")).cast(pa.int64())
        return ["" if value is None else f"0:{value / 1e9}" for value in column.to_pylist()]
    if pa.types.is_nested(column.type) or pa.types.is_binary(column.type):
        return ["" if value is None else str(value) for value in column.to_pylist()]
    return column.cast(pa.string()).fill_null("").to_pylist()


def _read_joint_names(path: Path) -> JointNames:
    with _open_table(path) as (table, lines):
        return find_table_joint_names(table, lines)


@file_format("Parquet", ".parquet", ".pq", package="pyarrow", read_joint_names=_read_joint_names)
def read_parquet(path: Path, options: ReadOptions) -> list[Clip]:
    """Read a table in wide or long format. Error messages call its rows lines."""
    with _open_table(path) as (table, lines):
        return convert_table(table, lines, options)
