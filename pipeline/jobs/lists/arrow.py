"""Lists that Arrow reads, a batch at a time: Parquet files, and tables given in Python."""

import re
from collections.abc import Iterable
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.core.errors import InputError
from pipeline.jobs.lists import limits
from pipeline.jobs.lists.columns import unique_names
from pipeline.jobs.lists.table import Records, Table, sole_column
from pipeline.jobs.lists.values import plain

_BATCH = 2048
_ALREADY_PLAIN = (pa.types.is_string, pa.types.is_large_string, pa.types.is_integer, pa.types.is_boolean)
_FAILURES = (pa.ArrowException, OSError, ValueError, OverflowError)
# pandas adds this column for the row labels of a table that was filtered or sorted.
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")


def import_stream(source: object) -> Any:
    """An Arrow table for a table, and a Python list for a single column such as a Series."""
    try:
        found = pa.chunked_array(source)
    except (*_FAILURES, TypeError) as error:
        cause = "; ".join(map(str, error.args))
        raise InputError(f"The table cannot be read ({cause}). Give each column one name and one type.") from error
    if not pa.types.is_struct(found.type):
        return found.to_pylist()
    table = pa.Table.from_arrays(found.flatten(), [field.name for field in found.type])
    return table.select([index for index, name in enumerate(table.column_names) if not _PANDAS_INDEX.fullmatch(name)])


def read_arrow(table: Any, name: str) -> Table:
    return _table(table.column_names, table.num_rows, table.to_batches(_BATCH), name, "a table")


def read_parquet(file: IO[bytes], name: str) -> Table:
    try:
        parquet = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
    except _FAILURES as error:
        raise _damaged(name, "Parquet", error) from error
    batches = parquet.iter_batches(batch_size=_BATCH, use_threads=False)
    return _table(parquet.schema_arrow.names, parquet.metadata.num_rows, batches, name, "Parquet")


def _table(header: list[str], size: int, batches: Iterable[Any], name: str, kind: str) -> Table:
    limits.check_rows(name, size)
    names = unique_names(header)

    def records() -> Records:
        rows = (row for batch in batches for row in zip(*map(_values, batch.columns), strict=True))
        try:
            for number, row in enumerate(rows, 1):
                yield number, dict(zip(names, row, strict=True))
        except _FAILURES as error:
            raise _damaged(name, kind, error) from error

    return Table(names, records(), "row", sole_column(names))


def _values(column: Any) -> list[Any]:
    kind = column.type
    if pa.types.is_timestamp(kind) and kind.unit == "ns":
        # Python's datetime stops at microseconds.
        column = column.cast(pa.timestamp("us", kind.tz), safe=False)
    values: list[Any] = column.to_pylist()
    return values if any(test(kind) for test in _ALREADY_PLAIN) else [plain(value) for value in values]


def _damaged(name: str, kind: str, error: Exception) -> InputError:
    return InputError(f"{name} cannot be read as {kind} ({error}). Copy or write it again.")
