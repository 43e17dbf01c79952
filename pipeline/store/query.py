"""DuckDB over a store. A connection sees the tables as they were at one moment, whatever is published meanwhile."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import duckdb
from filelock import FileLock

from pipeline.core.errors import InputError
from pipeline.core.text import literal
from pipeline.store.layout import Store
from pipeline.store.tables import TABLES
from pipeline.store.writing import mend


def rebuild_hint(store: Store) -> str:
    return f"{store.command('rebuild')} writes the tables again from the ledgers."


def open_tables(store: Store, run_ids: Collection[str] | None = None) -> duckdb.DuckDBPyConnection:
    """A connection with a view for each table, over all runs or the named ones."""
    return Snapshot(store, run_ids).connection


class Snapshot:
    """The tables' files at one moment. They stay readable for as long as `connection` lives.

    Files that are missing or damaged are published again first. If they cannot be, it raises InputError.
    """

    def __init__(self, store: Store, run_ids: Collection[str] | None) -> None:
        self._store = store
        mend(store, store.known_run_ids() if run_ids is None else run_ids)
        self.connection = duckdb.connect(
            config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}
        )
        cleanup = ExitStack()
        weakref.finalize(self.connection, cleanup.close)
        try:
            self.files = _linked(store, run_ids, cleanup)
        except OSError:
            # A store that is read-only, full or without hard links is read in place.
            self.files = {table: _parts(store, table, run_ids) for table in TABLES}
        self.connection.execute("SET parquet_metadata_cache = true")
        self.show(self.connection, self.files)

    def show(
        self, connection: duckdb.DuckDBPyConnection, files: Mapping[str, Sequence[str]], temporary: bool = False
    ) -> None:
        """Creates a view for each table in `files`."""
        upgraded = self._store.upgraded
        for table, paths in files.items():
            try:
                connection.execute(f"CREATE {'TEMP' * temporary} VIEW {table} AS {_source(table, paths, upgraded)}")
            except duckdb.Error as error:
                raise InputError(f"The table {table} cannot be read: {error}\n{rebuild_hint(self._store)}") from error


def _source(table: str, paths: Sequence[str], upgraded: bool) -> str:
    empty = "SELECT " + ", ".join(f'NULL::{kind} AS "{name}"' for name, kind in TABLES[table].items()) + " WHERE false"
    if not paths:
        return empty
    listed = ", ".join(map(_literal, paths))
    parts = f"FROM read_parquet([{listed}], hive_partitioning = false, union_by_name = {not upgraded})"
    if upgraded:
        return parts
    # An older store that could not be upgraded lacks the newer columns. They are NULL, and no answer is `quiet`.
    columns = "* REPLACE (coalesce(quiet, false) AS quiet)" if table == "answers" else "*"
    return f"SELECT {columns} FROM ({empty} UNION ALL BY NAME {parts})"


def _parts(store: Store, table: str, run_ids: Collection[str] | None) -> list[str]:
    with suppress(FileNotFoundError):
        chosen = os.listdir(store.path / table) if run_ids is None else run_ids  # noqa: PTH208
        return [part for run_id in sorted(chosen) for part in store.parts(table, run_id)]
    return []


def _linked(store: Store, run_ids: Collection[str] | None, cleanup: ExitStack) -> dict[str, list[str]]:
    """Takes hard links to the files under the publish lock. A long query then reads those, and holds up no run."""
    files: dict[str, list[str]] = {table: [] for table in TABLES}
    with store.lock("publish"):
        store.sweep_snapshots()
        folder = tempfile.mkdtemp(dir=store.work("snapshots"))
        cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        cleanup.enter_context(FileLock(Path(folder, "lock"), thread_local=False))
        for table in TABLES:
            for part in _parts(store, table, run_ids):
                # DuckDB's errors quote the link's name, so that name says which table, run and file it is.
                files[table].append(f"{folder}/{'.'.join(Path(part).parts[-3:])}")
                os.link(part, files[table][-1])
    return files


def _literal(path: str) -> str:
    """A SQL string that names this one file: DuckDB reads `[`, `*` and `?` as a glob."""
    return literal(path.replace("[", "[[]").replace("*", "[*]").replace("?", "[?]"))
