"""Writes the export as CSV, JSON Lines or Parquet."""

from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from pipeline.core.text import defused
from pipeline.outputs.export.rows import BATCH, Rows
from pipeline.outputs.export.texts import rewritten


def write_csv(path: Path, rows: Rows) -> None:
    names = [defused(column.name) for column in rows.columns]
    with pa.OSFile(str(path), "wb") as file:
        # Excel reads UTF-8 only after a byte order mark.
        file.write(b"\xef\xbb\xbf")
        for number, table in enumerate(rows.tables([column.text for column in rows.columns])):
            options = pyarrow.csv.WriteOptions(include_header=number == 0, batch_size=BATCH)
            pyarrow.csv.write_csv(pa.table(list(map(_defused, table.columns)), names), file, options)


def _defused(texts: Any) -> Any:
    """A column in which no cell starts as a formula could is passed on as it is, which saves decoding it."""
    starts = pc.unique(pc.utf8_slice_codeunits(texts, 0, 1)).to_pylist()
    if all(defused(f"{start}=") == f"{start}=" for start in starts if start):
        return texts
    return rewritten(texts, (text and defused(text) for text in texts.to_pylist()))


def write_jsonl(path: Path, rows: Rows) -> None:
    names, encoder = [column.name for column in rows.columns], msgspec.json.Encoder()
    # The list's own cells are taken from their JSON, so that mixed and nested values stay as they were.
    # DuckDB encodes the sources, which is much quicker than making Python objects of them.
    special = {"cell": "NULL", "sources": "encode(to_json({})::VARCHAR)"}
    values = [special.get(column.kind, "{}").format(column.typed) for column in rows.columns]
    encoded = [column.name for column in rows.columns if column.kind == "sources"]
    with path.open("wb", buffering=1 << 18) as file:
        for *row, cells in rows.tuples([*values, "a.cells"]):
            line = dict(zip(names, row, strict=True), **msgspec.json.decode(cells))
            for name in encoded:
                line[name] = msgspec.Raw(line[name])
            file.write(encoder.encode_lines([line]))


def write_parquet(path: Path, rows: Rows) -> None:
    names = [column.name for column in rows.columns]
    tables = (table.rename_columns(names) for table in rows.tables([column.typed for column in rows.columns]))
    first = next(tables)
    with (
        pa.OSFile(str(path), "wb") as file,
        pq.ParquetWriter(file, first.schema, use_dictionary=False, write_statistics=False) as writer,
    ):
        for table in chain([first], tables):
            writer.write_table(table)
