"""SQL over a store's tables and views."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import duckdb

from pipeline.api.opening import Where, job_files, locate_runs, open_store
from pipeline.core.errors import InputError
from pipeline.core.settings import Job
from pipeline.outputs.views import add_views
from pipeline.store.layout import Store
from pipeline.store.query import open_tables, rebuild_hint


class Scope(NamedTuple):
    """What a query sees."""

    store: Store
    run_ids: Collection[str] | None = None
    """None for all runs."""
    jobs: Sequence[Job] = ()
    """The job files that were named. Their `[[watch]]` takes the place of the stored one."""


def scope_of(runs: Sequence[Where] | None, store: Where) -> Scope:
    """The whole store, or else the named runs and all the runs of the named jobs."""
    if not runs:
        return Scope(open_store(store))
    found, summaries = locate_runs(runs, store, whole_jobs=True)
    jobs = job_files(runs, store)
    return Scope(found, [summary.run_id for summary in summaries], jobs)


def connect(store: Where = None, runs: Sequence[Where] | None = None) -> duckdb.DuckDBPyConnection:
    """A DuckDB connection with every table and view, over all runs or the named runs and jobs.

    It sees the store as it is now, even while a run writes. Connect again to see more.
    """
    scope = scope_of(runs, store)
    connection = open_tables(scope.store, scope.run_ids)
    add_views(connection, store=scope.store, jobs=scope.jobs)
    return connection


@contextmanager
def querying(
    store: Store, query: str, run_ids: Collection[str] | None = None, jobs: Sequence[Job] = ()
) -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection with the views that this query needs. A wrong query raises InputError."""
    with open_tables(store, run_ids) as connection:
        add_views(connection, query, store=store, jobs=jobs)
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
