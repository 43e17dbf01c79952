"""A run as the user's own rows with the answers beside them. Their columns stay theirs, and text stays text.

columns.py says what each column holds, in SQL. rows.py runs that SQL a shard at a time and puts the rows in order.
formats.py and workbook.py write them, and files.py replaces the output file safely.
"""

import logging
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core.errors import InputError
from pipeline.outputs.export.files import refuse_to_overwrite, replacing
from pipeline.outputs.export.formats import write_csv, write_jsonl, write_parquet
from pipeline.outputs.export.rows import Rows
from pipeline.outputs.export.workbook import write_xlsx
from pipeline.store.layout import Store
from pipeline.store.summary import Summary

log = logging.getLogger("citewell")

_WRITERS = {".csv": write_csv, ".xlsx": write_xlsx, ".jsonl": write_jsonl, ".parquet": write_parquet}


def export(store: Store, summary: Summary, out: Path, where: str | None = None) -> int:
    """Writes a row for each listed item that meets `where`, in the format that the suffix names. Returns how many."""
    write = _WRITERS.get(out.suffix.lower())
    if write is None:
        raise InputError(f"Cannot tell the format of {out}. End its name with .csv, .xlsx, .jsonl or .parquet.")
    out = out.resolve()
    refuse_to_overwrite(store, summary, out)
    with closing(Rows(store, summary)) as rows:
        if rows.size < summary.items:
            log.warning(
                "%s has %d of the run's %d items: the rest are not published yet.", out, rows.size, summary.items
            )
        if where:
            rows.choose(where)
        with replacing(out) as aside:
            rows.scratch = aside.parent
            write(aside, rows)
    return rows.size


def to_arrow(store: Store, summary: Summary, positions: Sequence[int] | None = None) -> Any:
    """The rows of a .parquet export as an Arrow table. With `positions`, only those items, in that order."""
    with closing(Rows(store, summary)) as rows:
        if positions is not None:
            rows.choose(f"__position IN (SELECT unnest({list(positions)}))")
        table = pa.concat_tables(rows.tables([*(column.typed for column in rows.columns), "a.position"]))
    if positions is not None:
        table = table.take(pc.index_in(pa.array(positions, pa.int64()), table.columns[-1]).drop_null())
    return pa.table(table.columns[:-1], [column.name for column in rows.columns])
