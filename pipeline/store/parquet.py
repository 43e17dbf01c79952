"""Writes rows to a table's Parquet file, a row group at a time, always with the table's one schema."""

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
# Dictionaries and statistics pay for themselves on short values that repeat or are filtered on, not on prose.
_SHORT = {"run_id", "answer_id", "kind", "domain", "placement", "status", "provider", "model", "run_date", "novelty"}


class PartWriter:
    """`rows` holds the columns after `run_id`; in a child table, those after `answer_id`, which is in `keys`."""

    def __init__(self, table: str, run_id: str, path: Path, child: bool = False) -> None:
        self.rows: list[tuple[Any, ...]] = []
        self.keys: list[str] = []
        self._run_id = run_id
        self._path = path
        self._child = child
        self._schema = pa.schema([(name, _TYPES[kind]) for name, kind in TABLES[table].items()])
        self._row_type = pa.struct(list(self._schema)[1 + child :])
        short = [name for name in self._schema.names if name in _SHORT]
        self._writer = pq.ParquetWriter(
            path, self._schema, compression="snappy", use_dictionary=short, write_statistics=short
        )

    def add(self, answer_id: str, rows: list[Any]) -> None:
        self.rows += rows
        self.keys += [answer_id] * len(rows)

    def flush(self) -> None:
        if self.rows:
            columns = [pa.repeat(pa.scalar(self._run_id, pa.string()), len(self.rows))]
            if self._child:
                columns.append(pa.array(self.keys, pa.string()))
            columns += pa.array(self.rows, self._row_type).flatten()
            self._writer.write_batch(pa.RecordBatch.from_arrays(columns, schema=self._schema))
            self.rows.clear()
            self.keys.clear()

    def close(self) -> None:
        self.flush()
        self._writer.close()
        sync(self._path)
