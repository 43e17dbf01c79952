"""Coverage in SQL. Each view and macro is defined once, in the .sql file of its name, and reads listed items only."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.store.tables import TABLES

if TYPE_CHECKING:
    import duckdb

_REFERENCE = re.compile(r"(?:FROM|JOIN) (\w+)|(\w+)\(")
# These reach a view without spelling its name.
_CATALOG = re.compile(
    r"\b(?:show|pragma|export|information_schema|(?:duckdb|sqlite|pg|pragma)_\w+|query_table|query\s*\()", re.IGNORECASE
)


@cache
def definitions() -> dict[str, str]:
    """The statement that creates each view or macro, by name."""
    return {path.stem: path.read_text(encoding="utf-8") for path in sorted(Path(__file__).parent.glob("*.sql"))}


def _statements(names: Iterable[str]) -> list[str]:
    """The definitions of these names, each after those that it uses."""
    ordered: dict[str, str] = {}

    def add(name: str) -> None:
        if name in definitions() and name not in ordered:
            for table, macro in _REFERENCE.findall(definitions()[name]):
                if macro != name:
                    add(table or macro)
            ordered[name] = definitions()[name]

    for name in names:
        add(name)
    return list(ordered.values())


def add_views(connection: "duckdb.DuckDBPyConnection", query: str | None = None) -> None:
    """Creates all the views, or only those that the query could need, since binding one takes time."""
    words = set(re.findall(r"\w+", (query or "").lower()))
    # A query that names nothing we know may hold a slip, and DuckDB suggests only names that exist.
    if query is None or _CATALOG.search(query) or words.isdisjoint([*TABLES, *definitions()]):
        words = set(definitions())
    for statement in _statements(sorted(words)):
        connection.execute(statement)


def script(store_path: Path) -> str:
    """SQL that gives plain DuckDB the store's tables and all the views."""
    default = store_path.absolute().as_posix().replace("'", "''")
    lines = [
        "-- Citewell's tables and views, for DuckDB: duckdb -init views.sql",
        "-- If the store has moved, first run: SET VARIABLE citewell_store = 'its/new/path';",
        f"SET VARIABLE citewell_store = coalesce(getvariable('citewell_store'), '{default}');",
        "",
        "-- DuckDB reads [, * and ? in a path as a glob.",
        "CREATE OR REPLACE MACRO citewell_files(name) AS",
        r"    regexp_replace(getvariable('citewell_store'), '[\[*?]', '[\0]', 'g') || '/' || name || '/*/*.parquet';",
        *(
            f"CREATE OR REPLACE VIEW {name} AS FROM read_parquet(citewell_files('{name}'), hive_partitioning = false);"
            for name in TABLES
        ),
        "",
    ]
    return "\n".join([*lines, *_statements(definitions())])
