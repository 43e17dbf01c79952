"""A table's rows on their way to a Parquet file, always with the table's one schema, and back."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import cache
from operator import itemgetter
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.store.layout import sync
from pipeline.store.tables import SHARD_SIZE, TABLES

_TYPES = {
    "VARCHAR": pa.string(),
    "INTEGER": pa.int32(),
    "BIGINT": pa.int64(),
    "DOUBLE": pa.float64(),
    "BOOLEAN": pa.bool_(),
    "DATE": pa.date32(),
    "TIMESTAMPTZ": pa.timestamp("us", "UTC"),
    "INTEGER[]": pa.list_(pa.field("element", pa.int32())),
    "VARCHAR[]": pa.list_(pa.field("element", pa.string())),
}
# Both cost time to write, so only columns of short, repeated values get a dictionary, and only those that queries
# filter by get statistics.
_REPEATING = [
    *("run_id", "answer_id", "kind", "domain", "placement", "status", "provider", "model"),
    *("novelty", "verdict", "name", "evidence", "review"),
]
_FILTERED = ["run_id", "run_date", "position", "list_row"]


@cache
def schema(table: str) -> pa.Schema:
    return pa.schema([(name, _TYPES[kind]) for name, kind in TABLES[table].items()])


class Rows:
    """Rows of one shape. `pack` turns those added so far into Arrow, which takes much less memory."""

    def __init__(self, shape: pa.StructType) -> None:
        self._shape = shape
        self._in_order = itemgetter(*shape.names)
        self._rows: list[tuple[Any, ...]] = []
        self._packed: list[pa.StructArray] = []

    def add(self, row: Mapping[str, Any]) -> None:
        """The row must have every column. Other keys are ignored."""
        self._rows.append(self._in_order(row))

    def pack(self) -> None:
        if self._rows:
            self._packed.append(pa.array(self._rows, self._shape))
            self._rows.clear()

    def take(self, most: int = sys.maxsize) -> list[pa.StructArray]:
        """Hands over the rows so far, or the first `most` packs of them."""
        self.pack()
        packed, self._packed = self._packed[:most], self._packed[most:]
        return packed


def table_rows(table: str) -> Rows:
    """For the table's columns after `run_id`."""
    return Rows(pa.struct(list(schema(table))[1:]))


class Part:
    """One Parquet file. After `finish` it is complete and on disk."""

    def __init__(self, table: str, run_id: str, path: Path) -> None:
        self._run_id = pa.scalar(run_id, pa.string())
        self._schema = schema(table)
        self._path = path
        self._writer = pq.ParquetWriter(path, self._schema, use_dictionary=_REPEATING, write_statistics=_FILTERED)

    def write(self, batches: Iterable[list[pa.Array]]) -> None:
        """Writes a row group. Each batch has the columns after `run_id`."""
        whole = [
            pa.RecordBatch.from_arrays([pa.repeat(self._run_id, len(columns[0])), *columns], schema=self._schema)
            for columns in batches
            if len(columns[0])
        ]
        if whole:
            self._writer.write_table(pa.Table.from_batches(whole))

    def write_rows(self, rows: Rows) -> None:
        self.write(packed.flatten() for packed in rows.take())

    def finish(self) -> None:
        self._writer.close()
        sync(self._path)

    def close(self) -> None:
        """Gives up a file that a failed write left open."""
        if self._writer.is_open:
            with suppress(OSError):
                self._writer.close()
            self._writer.is_open = False


def write_part(table: str, run_id: str, path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    """Writes a file that has few rows."""
    collected = table_rows(table)
    for row in rows:
        collected.add(row)
    with closing(Part(table, run_id, path)) as part:
        part.write_rows(collected)
        part.finish()


class Unreadable(Exception):
    """A Parquet file is missing or damaged."""


@contextmanager
def _reading(path: str | Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path) as file:
            yield file
    except (OSError, ValueError, pa.ArrowException) as error:
        # Arrow reports damage as an OSError with no number. One with a number, such as a refusal, is not damage.
        if getattr(error, "errno", None) and not isinstance(error, FileNotFoundError):
            raise
        raise Unreadable(path) from error


def read_columns(path: str | Path) -> list[str]:
    with _reading(path) as file:
        return list(file.schema_arrow.names)


def read_batches(path: str | Path) -> Iterator[pa.RecordBatch]:
    with _reading(path) as file:
        for batch in file.iter_batches(SHARD_SIZE, use_threads=False):
            batch.validate(full=True)
            yield batch
