"""The export's rows, as Arrow tables in the order of the list. Only a few shards are in memory at a time."""

import tempfile
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby, islice, pairwise
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core.errors import InputError
from pipeline.outputs.export.cited import cited_answers, may_hold_marks, unmarked
from pipeline.outputs.export.columns import Layout
from pipeline.outputs.views import add_views
from pipeline.store.layout import Store
from pipeline.store.query import Snapshot
from pipeline.store.summary import Summary
from pipeline.store.tables import SHARD_SIZE, TABLES

# Rows are converted a few at a time, because small buffers are used again and large ones come fresh from the system.
BATCH = 50
_WORKERS = 3
_KEYS = ["list_row", "question_id", "place", "repeat"]


class Rows:
    """A run's rows as they were published at one moment."""

    def __init__(self, store: Store, summary: Summary) -> None:
        self._store, self._snapshot = store, Snapshot(store, [summary.run_id])
        self._connection = connection = self._snapshot.connection
        self._tables = ["answers", "chunks", "supports", *(["findings"] if summary.info.settings.extract else [])]
        add_views(connection, "items finding_cells reviews" if "findings" in self._tables else "items")
        self._layout = Layout(connection, summary)
        self._condition = ""
        self.columns = self._layout.columns
        self.size = self.count("candidate_index = 0")
        self.scratch: Path | None = None
        """The folder for rows that wait to be put in order."""

    def close(self) -> None:
        self._connection.close()

    def count(self, each: str) -> int:
        """The sum over the listed answers of an expression on `answers`."""
        query = f"SELECT coalesce(sum(({each})::INTEGER), 0) FROM answers a WHERE listed {self._condition}"
        return int(self._connection.execute(query).fetchall()[0][0])

    def choose(self, condition: str) -> None:
        """Keeps the rows that meet a SQL condition on the export's columns, and on the other columns of `answers`."""
        values = {name: f"a.{name}" for name in TABLES["answers"]}
        values |= {column.name.lower(): column.typed for column in reversed(self.columns)}
        values["__position"] = "a.position"
        names = ", ".join(f"""{value} AS "{name.replace('"', '""')}" """ for name, value in values.items())
        try:
            add_views(self._connection, f"answers {condition}", store=self._store)
            self._connection.execute(f"CREATE VIEW export AS SELECT {names} {self._layout.source}")
            self._connection.execute(f"CREATE TABLE chosen AS SELECT __position FROM export WHERE (\n{condition}\n)")
        except duckdb.Error as error:
            raise InputError(
                f"--where is wrong: {error}\nIt may name the export's columns and those of the answers table. "
                "Put a name that has spaces in \"double quotes\", and text in 'single quotes'. "
                "The cells of a CSV list are text, so compare them as in size::DOUBLE > 2."
            ) from error
        self._condition = "AND a.position IN (FROM chosen)"
        self.size = self.count("candidate_index = 0")

    def tables(self, values: Sequence[str]) -> Iterator[Any]:
        """At least one table. `values` is SQL: first for each of `columns`, then for whatever else is needed."""
        keys = (f"{value} AS {name}" for name, value in zip(_KEYS, self._layout.order, strict=True))
        query = f"""SELECT {", ".join(f"{value} AS v{number}" for number, value in enumerate(values))},
            {", ".join(keys)}, a.answer_id {self._layout.source} WHERE true {self._condition}"""
        # Each query runs on the thread that asks, which also keeps an answer's sources in their order.
        self._connection.execute("SET threads = 1")
        shards = self._shards(query, len(values))
        for table in shards if self._in_order() else self._regrouped(shards):
            yield table.select(range(len(values)))

    def tuples(self, values: Sequence[str]) -> Iterator[tuple[Any, ...]]:
        """The rows of `tables` as Python values."""
        for table in self.tables(values):
            for batch in table.to_batches(BATCH):
                yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)

    def _shards(self, query: str, width: int) -> Iterator[Any]:
        """DuckDB works on the next shards while the caller writes this one."""
        with ThreadPoolExecutor(_WORKERS) as pool:
            started = (pool.submit(self._shard, files, query, width) for files in self._files_by_shard())
            ahead = deque(islice(started, _WORKERS))
            while ahead:
                table = ahead.popleft().result()
                ahead.extend(islice(started, 1))
                yield table

    def _files_by_shard(self) -> list[dict[str, list[str]]]:
        """A run with nothing published counts as one empty shard, so that its export still has the columns."""
        shards: dict[str, dict[str, list[str]]] = defaultdict(lambda: {table: [] for table in self._tables})
        for table in self._tables:
            for path in self._snapshot.files[table]:
                shards[path.rpartition("part-")[2]][table].append(path)
        return list(shards.values()) or [{}]

    def _shard(self, files: dict[str, list[str]], query: str, width: int) -> Any:
        with self._connection.cursor() as cursor:
            # A cursor's temporary views hide the run's tables of the same names, for that cursor alone.
            self._snapshot.show(cursor, files, temporary=True)
            table = _sorted(cursor.sql(query).to_arrow_table(), _KEYS)
            values = table.columns[:width]
            marked = may_hold_marks(values[[column.kind for column in self.columns].index("answer")])
            for number, column in enumerate(self.columns):
                if column.kind == "cited_answer":
                    values[number] = cited_answers(cursor, table["answer_id"], values[number], marked)
                elif column.kind in ("answer", "quote"):
                    values[number] = unmarked(values[number], marked)
        return pa.table([*values, *table.select(_KEYS).columns], [*table.column_names[:width], *_KEYS])

    def _in_order(self) -> bool:
        """Whether each shard's rows come after those of the shard before, as they do until a list is edited."""
        key = f"({', '.join(self._layout.order)})"
        spans = self._connection.execute(
            f"""SELECT min({key}), max({key}) FROM answers a WHERE listed
            GROUP BY position // {SHARD_SIZE} ORDER BY position // {SHARD_SIZE}"""
        ).fetchall()
        return all(last <= first for (_, last), (first, _) in pairwise(spans))

    def _regrouped(self, shards: Iterable[Any]) -> Iterator[Any]:
        """Sorts through a scratch file. Each shard is cut up by ranges of rows, and each range is read back whole."""
        rows = self._connection.execute(
            "SELECT count(DISTINCT list_row), count(*) FROM answers WHERE listed"
        ).fetchall()
        span = max(SHARD_SIZE * rows[0][0] // rows[0][1], 1)
        pieces: dict[int, list[tuple[int, int]]] = defaultdict(list)
        with tempfile.TemporaryFile(dir=self.scratch) as file:
            for table in shards:
                start = 0
                for group, members in groupby(row // span for row in table["list_row"].to_pylist()):
                    size = len(list(members))
                    for batch in table.slice(start, size).to_batches():
                        pieces[group].append((file.tell(), file.write(batch.serialize())))
                    start += size
            yield table.slice(0, 0)
            for group in sorted(pieces):
                batches = []
                for offset, size in pieces[group]:
                    file.seek(offset)
                    batches.append(pa.ipc.read_record_batch(pa.py_buffer(file.read(size)), table.schema))
                yield _sorted(pa.Table.from_batches(batches), _KEYS)


def _sorted(table: Any, keys: list[str]) -> Any:
    order = pc.sort_indices(table, [(key, "ascending") for key in keys])
    return table if order.to_pylist() == list(range(len(order))) else table.take(order)
