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


def rebuild_hint(store: Store) -> str:
    return f"{store.command('rebuild')} writes the tables again from the ledgers."


def open_tables(store: Store, run_ids: Collection[str] | None = None) -> duckdb.DuckDBPyConnection:
    """A connection with a view for each table, over all runs or the named ones."""
    connection = duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})
    cleanup = ExitStack()
    weakref.finalize(connection, cleanup.close)
    try:
        files = _snapshot(store, run_ids, cleanup)
    except OSError:
        # Read-only, full, or without hard links: read in place.
        files = {table: _parts(store, table, run_ids) for table in TABLES}
    connection.execute("SET parquet_metadata_cache = true")
    for table, columns in TABLES.items():
        if files[table]:
            paths = ", ".join(_literal(path) for path in files[table])
            source = f"* FROM read_parquet([{paths}], hive_partitioning = false)"
        else:
            source = ", ".join(f'NULL::{kind} AS "{name}"' for name, kind in columns.items()) + " WHERE false"
        try:
            connection.execute(f"CREATE VIEW {table} AS SELECT {source}")
        except duckdb.Error as error:
            raise InputError(f"The table {table} cannot be read: {error}\n{rebuild_hint(store)}") from error
    return connection


def _parts(store: Store, table: str, run_ids: Collection[str] | None) -> list[str]:
    with suppress(FileNotFoundError):
        chosen = os.listdir(store.path / table) if run_ids is None else run_ids  # noqa: PTH208
        return [part for run_id in sorted(chosen) for part in store.parts(table, run_id)]
    return []


def _snapshot(store: Store, run_ids: Collection[str] | None, cleanup: ExitStack) -> dict[str, list[str]]:
    """Hard links, taken under the publish lock, so that a long query never holds up a run."""
    files: dict[str, list[str]] = {table: [] for table in TABLES}
    with store.lock("publish"):
        store.sweep_snapshots()
        folder = tempfile.mkdtemp(dir=store.work("snapshots"))
        cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        cleanup.enter_context(FileLock(Path(folder, "lock"), thread_local=False))
        for table in TABLES:
            for part in _parts(store, table, run_ids):
                # Named after its table, run and file, which DuckDB's errors then show.
                files[table].append(f"{folder}/{'.'.join(Path(part).parts[-3:])}")
                os.link(part, files[table][-1])
    return files


def _literal(path: str) -> str:
    """A SQL string that names this one file: DuckDB reads `[`, `*` and `?` as a glob."""
    exact = path.replace("[", "[[]").replace("*", "[*]").replace("?", "[?]")
    return "'" + exact.replace("'", "''") + "'"
