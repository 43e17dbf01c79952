"""SQL over a store's tables and views."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

import duckdb

from pipeline.errors import InputError
from pipeline.opening import Where, open_store
from pipeline.store.layout import Store
from pipeline.store.query import open_tables
from pipeline.views import add_views


def connect(store: Where = None, runs: Collection[str] | None = None) -> duckdb.DuckDBPyConnection:
    """A DuckDB connection with every table and view, over all runs or those with the given ids.

    It sees the store as it is now, even while a run writes. Connect again to see more.
    """
    connection = open_tables(open_store(store), [runs] if isinstance(runs, str) else runs)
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
            raise InputError(f"{error}\n`citewell sql 'SHOW TABLES'` lists the tables and views.") from error


def positions_where(store: Store, run_id: str, condition: str) -> list[int]:
    query = f"SELECT DISTINCT position FROM answers WHERE listed AND ({condition}\n)"
    with querying(store, query, [run_id]) as connection:
        return [position for (position,) in connection.sql(query).fetchall()]
