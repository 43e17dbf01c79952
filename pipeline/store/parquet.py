"""A table's rows on their way to a Parquet file, always with the table's one schema."""

from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.store.layout import sync
from pipeline.store.tables import TABLES

_TYPES = {
    "VARCHAR": pa.string(),
    "INTEGER": pa.int32(),
    "BIGINT": pa.int64(),
    "DOUBLE": pa.float64(),
    "BOOLEAN": pa.bool_(),
    "DATE": pa.date32(),
    "TIMESTAMPTZ": pa.timestamp("us", "UTC"),
}
# Dictionaries pay for themselves on short values that repeat, and statistics on what queries filter by.
_REPEATING = ["run_id", "answer_id", "kind", "domain", "placement", "status", "provider", "model", "novelty"]
_FILTERED = ["run_id", "run_date", "position", "list_row"]


@cache
def schema(table: str) -> pa.Schema:
    return pa.schema([(name, _TYPES[kind]) for name, kind in TABLES[table].items()])


class Part:
    """`rows` holds the columns after `run_id`; in a `child` table, those after `answer_id`, which `add` takes."""

    def __init__(self, table: str, run_id: str, child: bool = False) -> None:
        self.rows: list[tuple[Any, ...]] = []
        self._keys: list[str] = []
        self._batches: list[pa.RecordBatch] = []
        self._run_id = pa.scalar(run_id, pa.string())
        self._schema = schema(table)
        self._row_type = pa.struct(list(self._schema)[1 + child :])
        self._writer: pq.ParquetWriter | None = None

    def add(self, answer_id: str, rows: list[Any]) -> None:
        self.rows += rows
        self._keys += [answer_id] * len(rows)

    def pack(self) -> None:
        """Turns the rows so far into Arrow, which is quickest while they are still in the processor's cache."""
        if self.rows:
            columns = [pa.repeat(self._run_id, len(self.rows))]
            if self._keys:
                columns.append(pa.array(self._keys, pa.string()))
            columns += pa.array(self.rows, self._row_type).flatten()
            self._batches.append(pa.RecordBatch.from_arrays(columns, schema=self._schema))
            self.rows.clear()
            self._keys.clear()

    def write(self, path: Path, last: bool = True) -> None:
        """Writes the rows so far as a row group. After the `last`, the file is complete and on disk."""
        self.pack()
        self._writer = self._writer or pq.ParquetWriter(
            path, self._schema, use_dictionary=_REPEATING, write_statistics=_FILTERED
        )
        if self._batches:
            self._writer.write_table(pa.Table.from_batches(self._batches))
            self._batches.clear()
        if last:
            self._writer.close()
            sync(path)

    def close(self) -> None:
        """Gives up a file that a failed write left open."""
        if self._writer and self._writer.is_open:
            with suppress(OSError):
                self._writer.close()
            self._writer.is_open = False
