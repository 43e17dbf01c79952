"""The views and macros. Each is defined once, in the .sql file of its name or in watch.py."""

import re
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.core.settings import Job, Watch
from pipeline.core.text import literal
from pipeline.outputs.views.watch import watch_sql
from pipeline.store.layout import Store, write_whole
from pipeline.store.summary import Summary, read_summaries
from pipeline.store.tables import TABLES

if TYPE_CHECKING:
    import duckdb

_REFERENCE = re.compile(r"(?:FROM|JOIN) (\w+)|(\w+)\(")
# With these, a query can reach a view without spelling its name.
_CATALOG = re.compile(
    r"\b(?:show|pragma|export|information_schema|(?:duckdb|sqlite|pg|pragma)_\w+|query_table|query\s*\()", re.IGNORECASE
)


@cache
def definitions() -> dict[str, str]:
    """The statement that creates each view or macro, by name, for a store in which nothing is watched."""
    files = sorted(Path(__file__).parent.glob("*.sql"))
    return {path.stem: path.read_text(encoding="utf-8") for path in files} | watch_sql({})


def watch_lists(summaries: Iterable[Summary], jobs: Iterable[Job] = ()) -> dict[str, list[Watch]]:
    """Each job's `[[watch]]`: that of its file if it is among `jobs`, else the one that `run` was given last."""
    runs = sorted((summary.info for summary in summaries), key=lambda run: run.settings_at or run.created_at)
    return {run.job: run.settings.watch for run in runs} | {job.run or "": job.watch for job in jobs}


def _needed(names: Iterable[str]) -> list[str]:
    """These views and macros, each after those that it uses."""
    ordered: list[str] = []

    def add(name: str) -> None:
        if name in definitions() and name not in ordered:
            for table, macro in _REFERENCE.findall(definitions()[name]):
                if macro != name:
                    add(table or macro)
            ordered.append(name)

    for name in names:
        add(name)
    return ordered


def _statements(names: Iterable[str], watched: Mapping[str, list[Watch]]) -> list[str]:
    statements = definitions() | watch_sql(watched)
    return [statements[name] for name in names]


def add_views(
    connection: "duckdb.DuckDBPyConnection",
    query: str | None = None,
    *,
    store: Store | None = None,
    jobs: Iterable[Job] = (),
) -> None:
    """Creates all the views, or only those that the query could need, since binding one takes time.

    The watched names are those of `jobs`, and for any other job those that the `store` has.
    """
    words = set(re.findall(r"\w+", (query or "").lower()))
    # A query that names nothing we know may hold a typing slip, and DuckDB can suggest only names that exist.
    if query is None or _CATALOG.search(query) or words.isdisjoint([*TABLES, *definitions()]):
        words = set(definitions())
    names = _needed(sorted(words))
    watching = not watch_sql({}).keys().isdisjoint(names)
    watched = watch_lists(read_summaries(store) if store else (), jobs) if watching else {}
    for statement in _statements(names, watched):
        connection.execute(statement)


def script(store_path: Path) -> str:
    """SQL that gives plain DuckDB the store's tables and all the views."""
    store = Store(store_path)
    default = literal(store.path.as_posix())
    lines = [
        "-- Citewell's tables and views, for DuckDB: duckdb -init views.sql",
        "-- If the store has moved, first run: SET VARIABLE citewell_store = 'its/new/path';",
        f"SET VARIABLE citewell_store = coalesce(getvariable('citewell_store'), {default});",
        "",
        "-- DuckDB reads [, * and ? in a path as a glob.",
        "CREATE OR REPLACE MACRO citewell_files(name) AS",
        r"    regexp_replace(getvariable('citewell_store'), '[\[*?]', '[\0]', 'g') || '/' || name || '/*/*.parquet';",
        *(
            f"CREATE OR REPLACE VIEW {name} AS FROM read_parquet(citewell_files('{name}'), hive_partitioning = false);"
            for name in TABLES
        ),
        "",
        *_statements(_needed(definitions()), watch_lists(read_summaries(store))),
    ]
    return "\n".join(lines)


def write_script(store: Store) -> None:
    """Brings the store's views.sql up to date."""
    path, text = store.path / "views.sql", script(store.path).encode(errors="surrogateescape")
    with store.writing():
        if not path.exists() or path.read_bytes() != text:
            write_whole(path, text)
