"""Times the coverage report and every view over a year of nightly runs: `python -m benchmarks.views [--store DIR]`."""

import argparse
import datetime
import sys
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import duckdb
import msgspec

from benchmarks.timing import citewell, median, report, scratch
from pipeline.core.settings import Job, RunInfo, Watch
from pipeline.outputs.views import add_views, definitions
from pipeline.store.layout import Store
from pipeline.store.parquet import Part
from pipeline.store.query import open_tables
from pipeline.store.summary import Summary, count_statuses
from pipeline.store.tables import SHARD_SIZE, SHARD_TABLES, TABLES

FIRST_DAY = datetime.datetime(2026, 1, 1, tzinfo=datetime.UTC)
_FIRMS = ["Velora", "Nordhjul", "Løvlinje", "Velnett", "Brightwater", "Kestrel", "Orlen", "Skarvø", "Ansel", "Dunmar"]
WATCHED = [
    Watch(name=name, aliases=[f"{name} Group", f"{name[:4]}公司"], domains=[f"site{number + 2}.example"])
    for number, name in enumerate(_FIRMS)
]

# Each answer has 15 sentences of 96 characters, 10 sources and 15 citations, and one sentence in three has a watched
# name. Hashes stand in for part of the text, so that nothing compresses unduly well.
_ANSWERS = f"""
    CREATE OR REPLACE TABLE made_answers AS
    SELECT
        $run AS run_id, $day::DATE AS run_date, i AS position, i // $each AS list_row, true AS listed,
        'q' || list_row AS question_id, 'What changed this week in field number ' || list_row || '?' AS question,
        json_object('id', question_id, 'question', question) AS cells, '{{}}' AS fields,
        'gemini' AS provider, $models[1 + i % $each // $repeats] AS model, i % $repeats AS repeat, 0 AS candidate_index,
        md5(i::VARCHAR)[:16] AS item_id, md5($run || i)[:20] AS answer_id, 1 AS attempt_count, false AS truncated,
        CASE hash(answer_id) % 50 WHEN 0 THEN 'failed' WHEN 1 THEN 'ungrounded' ELSE 'grounded' END AS status,
        CASE status WHEN 'failed' THEN 'timeout' END AS error_kind, 0.015 AS cost_usd, 3 AS query_count,
        CASE WHEN status <> 'failed' THEN
            array_to_string([
                rpad(coalesce({_FIRMS}[1 + (hash(answer_id || n) % 30)::INTEGER], 'A firm') || '’s '
                    || md5(answer_id || n)[:24] || ' was reported this week by people who follow it', 94, ' more')
                || '. '
            FOR n IN range(15)], '')
        END AS answer
    FROM range($first, $last) AS t(i)
"""
_GROUNDED = "FROM made_answers, range({}) AS t(n) WHERE status = 'grounded' ORDER BY position, n"
_ROWS = {
    "answers": "FROM made_answers",
    "queries": f"SELECT run_id, answer_id, n AS query_index, question || n AS query {_GROUNDED.format(3)}",
    "chunks": f"""
        SELECT run_id, answer_id, n AS chunk_index, 'web' AS kind, n < 8 AS cited,
            'https://search.example/redirect/' || sha256(answer_id || n) || sha256(n || answer_id)
                || sha256(n || answer_id || n) AS uri,
            CASE WHEN hash(uri) % 40 > 0 THEN
                'site' || floor(pow(3000, hash(uri) % 9973 / 9973))::INTEGER || '.example'
            END AS domain,
            domain AS title
        {_GROUNDED.format(10)}""",
    "supports": f"""
        SELECT run_id, answer_id, n * 2 // 3 AS support_index, n % 8 AS chunk_index, 'exact' AS placement,
            support_index * 96 AS start_char, start_char + 95 AS end_char, answer[start_char + 1:end_char] AS text
        {_GROUNDED.format(15)}""",
    "runs": "SELECT run_id, run_date, 'nightly' AS job, true AS simulated FROM made_answers WHERE position = 0",
}


def build_store(
    path: Path, runs: int = 365, questions: int = 200, models: tuple[str, ...] = ("model-a",), repeats: int = 1
) -> Store:
    """A simulated store of the job `nightly`: published tables and summaries, with empty files for ledgers."""
    store = Store(path)
    store.create(simulated=True)
    each = len(models) * repeats
    with duckdb.connect() as connection:
        for table, columns in TABLES.items():
            connection.execute(f"CREATE TABLE {table} ({', '.join(f'{n} {kind}' for n, kind in columns.items())})")
        for number in range(runs):
            day = FIRST_DAY + datetime.timedelta(days=number)
            run_id, tallies = f"nightly-{day.date()}", []
            for shard, first in enumerate(range(0, questions * each, SHARD_SIZE)):
                plan = {"run": run_id, "day": day.date(), "each": each, "models": list(models), "repeats": repeats}
                connection.execute(_ANSWERS, plan | {"first": first, "last": min(first + SHARD_SIZE, questions * each)})
                _publish(connection, store, run_id, shard)
                tallies += connection.sql(
                    "SELECT status, error_kind, count(*) FROM made_answers GROUP BY ALL"
                ).fetchall()
            job = Job(watch=WATCHED)
            info = RunInfo(
                run_id=run_id, job="nightly", run_date=day.date(), timezone="UTC", created_at=day, settings=job
            )
            store.summary(run_id).write_bytes(msgspec.json.encode(Summary(info, True, *count_statuses(tallies), {})))
            store.ledger(run_id).touch()
    return store


def _publish(connection: duckdb.DuckDBPyConnection, store: Store, run_id: str, shard: int) -> None:
    for table in SHARD_TABLES if shard else TABLES:
        rows = f"FROM {table}" + (f" UNION ALL BY NAME ({_ROWS[table]})" if table in _ROWS else "")
        typed = ", ".join(f"{name}::{kind} AS {name}" for name, kind in TABLES[table].items())
        store.table(table, run_id).mkdir(parents=True, exist_ok=True)
        batches = connection.sql(f"SELECT {typed} FROM ({rows})").to_arrow_table().to_batches()
        with closing(Part(table, run_id, store.table(table, run_id) / f"part-{shard:05}.parquet")) as part:
            part.write(batch.columns[1:] for batch in batches)
            part.finish()


def time_view(store: Store, view: str) -> tuple[int, float, float]:
    """Rows, seconds and CPU seconds from a new connection: binding the view, running it and fetching every row."""
    with open_tables(store) as connection:
        connection.execute("SET threads = 2")
        wall, cpu = time.perf_counter(), time.process_time()
        add_views(connection, view, store=store)
        rows = sum(len(batch) for batch in connection.sql(f"SELECT * FROM {view}").to_arrow_reader(10_000))
        return rows, time.perf_counter() - wall, time.process_time() - cpu


def main(arguments: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("views", nargs="*", default=[name for name, sql in definitions().items() if " VIEW " in sql])
    parser.add_argument("--store", type=Path, help="keep the store here, and use it again if it exists")
    parser.add_argument("--tries", type=int, default=3, help="the median is shown")
    parser.add_argument("--runs", type=int, default=365)
    parser.add_argument("--questions", type=int, default=200)
    parser.add_argument("--models", type=int, default=1, help="model_agreement is empty with one")
    parser.add_argument("--repeats", type=int, default=1, help="repeat_agreement is empty with one")
    options = parser.parse_args(arguments)
    with scratch() as folder:
        path, page, tries = options.store or Path(folder, "store"), Path(folder, "coverage.html"), range(options.tries)
        if not (path / "store.json").exists():
            models = tuple(f"model-{number}" for number in range(options.models))
            build_store(path, options.runs, options.questions, models, options.repeats)
        timing = median(citewell("coverage", "--store", path, "--out", page) for _ in tries)
        row = (f"{timing.seconds:.2f}", f"{timing.cpu:.2f}", f"{timing.megabytes:.0f}", page.stat().st_size // 1000)
        report(f"`coverage --out` with {len(WATCHED)} watched names", ["Seconds", "CPU", "MB", "Page, kB"], [row])
        times = (
            (view, *sorted(time_view(Store(path), view) for _ in tries)[len(tries) // 2]) for view in options.views
        )
        rows = ((f"`{view}`", f"{count:,}", f"{wall:.2f}", f"{cpu:.2f}") for view, count, wall, cpu in times)
        report("Views", ["View", "Rows", "Seconds", "CPU"], rows)


if __name__ == "__main__":
    main(sys.argv[1:])
