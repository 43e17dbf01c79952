"""SQL over a store's tables and views."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

import duckdb

from pipeline.api.opening import Where, locate_runs, open_store
from pipeline.core.errors import InputError
from pipeline.outputs.views import add_views
from pipeline.store.layout import Store
from pipeline.store.query import open_tables, rebuild_hint


def connect(store: Where = None, runs: Sequence[Where] | None = None) -> duckdb.DuckDBPyConnection:
    """A DuckDB connection with every table and view, over all runs or the named runs and jobs.

    It sees the store as it is now, even while a run writes. Connect again to see more.
    """
    if runs:
        found, summaries = locate_runs(runs, store, whole_jobs=True)
        connection = open_tables(found, [summary.run_id for summary in summaries])
    else:
        connection = open_tables(open_store(store))
    add_views(connection)
    return connection


@contextmanager
def querying(store: Store, query: str, run_ids: Collection[str] | None = None) -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection with the views that this query needs. A wrong query raises InputError."""
    with open_tables(store, run_ids) as connection:
        add_views(connection, query)
        try:
            yield connection
        except duckdb.Error as error:
            damaged = os.fspath(store.path) in str(error) and ".parquet" in str(error)
            listing = f"{store.command('sql', 'SHOW TABLES')} lists the tables and views."
            raise InputError(f"{error}\n{rebuild_hint(store) if damaged else listing}") from error


def positions_where(store: Store, run_id: str, condition: str) -> list[int]:
    query = f"SELECT DISTINCT position FROM answers WHERE listed AND ({condition}\n)"
    with querying(store, query, [run_id]) as connection:
        return [position for (position,) in connection.sql(query).fetchall()]
