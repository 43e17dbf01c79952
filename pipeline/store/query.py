"""DuckDB over a store. A connection sees the tables as they were at one moment, whatever is published meanwhile."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Collection
from contextlib import ExitStack, suppress
from pathlib import Path

import duckdb
from filelock import FileLock

from pipeline.core.errors import InputError
from pipeline.store.layout import Store
from pipeline.store.tables import TABLES
from pipeline.store.writing import mend


def rebuild_hint(store: Store) -> str:
    return f"{store.command('rebuild')} writes the tables again from the ledgers."


def open_tables(store: Store, run_ids: Collection[str] | None = None) -> duckdb.DuckDBPyConnection:
    """A connection with a view for each table, over all runs or the named ones.

    Files that are missing or damaged are published again first. If they cannot be, it raises InputError.
    """
    mend(store, store.known_run_ids() if run_ids is None else run_ids)
    connection = duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})
    cleanup = ExitStack()
    weakref.finalize(connection, cleanup.close)
    try:
        files = _snapshot(store, run_ids, cleanup)
    except OSError:
        # A store that is read-only, full or without hard links is read in place.
        files = {table: _parts(store, table, run_ids) for table in TABLES}
    connection.execute("SET parquet_metadata_cache = true")
    upgraded = store.upgraded
    for table, columns in TABLES.items():
        source = "SELECT " + ", ".join(f'NULL::{kind} AS "{name}"' for name, kind in columns.items()) + " WHERE false"
        if paths := ", ".join(_literal(path) for path in files[table]):
            parts = f"FROM read_parquet([{paths}], hive_partitioning = false, union_by_name = {not upgraded})"
            # In an older store that could not be upgraded, the newer columns are NULL.
            source = parts if upgraded else f"{source} UNION ALL BY NAME {parts}"
        try:
            connection.execute(f"CREATE VIEW {table} AS {source}")
        except duckdb.Error as error:
            raise InputError(f"The table {table} cannot be read: {error}\n{rebuild_hint(store)}") from error
    return connection


def _parts(store: Store, table: str, run_ids: Collection[str] | None) -> list[str]:
    with suppress(FileNotFoundError):
        chosen = os.listdir(store.path / table) if run_ids is None else run_ids  # noqa: PTH208
        return [part for run_id in sorted(chosen) for part in store.parts(table, run_id)]
    return []


def _snapshot(store: Store, run_ids: Collection[str] | None, cleanup: ExitStack) -> dict[str, list[str]]:
    """Takes hard links to the files under the publish lock. A long query then reads those, and holds up no run."""
    files: dict[str, list[str]] = {table: [] for table in TABLES}
    with store.lock("publish"):
        store.sweep_snapshots()
        folder = tempfile.mkdtemp(dir=store.work("snapshots"))
        cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        cleanup.enter_context(FileLock(Path(folder, "lock"), thread_local=False))
        for table in TABLES:
            for part in _parts(store, table, run_ids):
                # The link's name gives its table, run and file, so that DuckDB's errors do.
                files[table].append(f"{folder}/{'.'.join(Path(part).parts[-3:])}")
                os.link(part, files[table][-1])
    return files


def _literal(path: str) -> str:
    """A SQL string that names this one file: DuckDB reads `[`, `*` and `?` as a glob."""
    exact = path.replace("[", "[[]").replace("*", "[*]").replace("?", "[?]")
    return "'" + exact.replace("'", "''") + "'"
