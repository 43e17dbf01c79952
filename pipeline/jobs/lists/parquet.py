"""Parquet lists, read a batch at a time."""

from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.core.errors import InputError
from pipeline.jobs.lists import limits
from pipeline.jobs.lists.columns import unique_names
from pipeline.jobs.lists.table import Records, Table, sole_column
from pipeline.jobs.lists.values import plain

_ALREADY_PLAIN = (pa.types.is_string, pa.types.is_large_string, pa.types.is_integer, pa.types.is_boolean)


def read_parquet(file: IO[bytes], name: str) -> Table:
    try:
        parquet = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
    except (pa.ArrowException, OSError, ValueError) as error:
        raise _damaged(name, error) from error
    limits.check_rows(name, parquet.metadata.num_rows)
    names = unique_names(parquet.schema_arrow.names)
    return Table(names, _records(parquet, names, name), "row", sole_column(names))


def _records(parquet: Any, names: list[str], name: str) -> Records:
    number = 0
    try:
        for batch in parquet.iter_batches(batch_size=2048, use_threads=False):
            for row in zip(*map(_values, batch.columns), strict=True):
                number += 1
                yield number, dict(zip(names, row, strict=True))
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise _damaged(name, error) from error


def _values(column: Any) -> list[Any]:
    kind = column.type
    if pa.types.is_timestamp(kind) and kind.unit == "ns":
        # Python's datetime stops at microseconds.
        column = column.cast(pa.timestamp("us", kind.tz), safe=False)
    values: list[Any] = column.to_pylist()
    return values if any(test(kind) for test in _ALREADY_PLAIN) else [plain(value) for value in values]


def _damaged(name: str, error: Exception) -> InputError:
    return InputError(f"{name} cannot be read as Parquet ({error}). Copy or write it again.")
