"""Every command, the Python API and every view, on a small store and two large ones that real runs have made."""

import asyncio
import json
import os
import sys
import time
from collections import Counter
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path

import pipeline
from benchmarks.timing import Timing, citewell, measure, median, report, run_list, scratch, write_list
from benchmarks.workload import SHAPES, bodies, serving
from pipeline.core.settings import MOST_DIGEST_ITEMS
from pipeline.outputs.views import add_views, definitions
from pipeline.store.layout import Store
from pipeline.store.query import open_tables

LAST_DAY = date(2026, 12, 31)
_STORES = ["One run of 200", "365 runs of 200", "One run of 100,000"]
_API = {
    "API `status()`": "pipeline.status(store=store)",
    "API `connect()` and a query": "pipeline.connect(store).sql('FROM run_coverage').fetchall()",
    "API `run()`, nothing to do": "asyncio.run(pipeline.run(job, store=store, base_url=url, date=day or None))",
}


def write_job(folder: Path, count: int) -> Path:
    """Its ten watched names are words of the made-up answers, which have two of them on average. It has no reader."""
    candidates = [json.loads(body)["candidates"][0] for body in bodies(SHAPES["typical"])]
    words = Counter(word for each in candidates for word in each["content"]["parts"][0]["text"].split())
    names = [word for word, _ in words.most_common() if word.isalpha() and len(word) > 4][20:70:5]
    domains = Counter(
        chunk["web"]["title"] for each in candidates for chunk in each["groundingMetadata"]["groundingChunks"]
    )
    lines = ['list = "topics.txt"', "reader = false", "budget = 1e6"]
    for name, (domain, _) in zip(names, domains.most_common(10), strict=True):
        lines += ["[[watch]]", f'name = "{name.title()}"', f'aliases = ["{name} Group"]', f'domains = ["{domain}"]']
    write_list(folder / "topics.txt", count)
    (folder / "news.toml").write_text("\n".join(lines), "utf-8")
    return folder / "news.toml"


async def run_a_year(job: Path, url: str, store: Path, digest: Path) -> None:
    """The digest folder gets the last week's pages only, which saves ten minutes."""
    os.environ["CITEWELL_API_KEY"] = "simulated"
    for age in reversed(range(365)):
        day, pages = LAST_DAY - timedelta(age), digest if age < 7 else None
        await pipeline.run(job, store=store, base_url=url, date=day, digest=pages, concurrency=64)


def _cell(timing: Timing) -> str:
    return f"{timing.seconds:.2f} s, {timing.megabytes:.0f} MB"


def time_commands(job: Path, url: str, store: Path, out: Path, day: str) -> Iterator[tuple[str, str]]:
    run_id = f"{job.stem}-{day}" if day else job.stem
    ask = ("run", job, "--base-url", url, *(("--date", day) if day else ()))
    commands = {
        "`status`": ("status",),
        "`show`": ("show", f"{run_id}:150:1"),
        "`sql`, a count": ("sql", "SELECT count(*) FROM answers"),
        "`sql`, top domains": ("sql", "FROM domain_share ORDER BY answers DESC LIMIT 20"),
        "`run`, nothing to do": ask,
        "`run --dry-run`": (*ask, "--dry-run"),
        "`digest`": ("digest", "--out", out / "digest"),
        "`coverage --out`": ("coverage", "--out", out / "coverage.html"),
        "`export` to .csv": ("export", "--out", out / "export.csv"),
        "`export` to .jsonl": ("export", "--out", out / "export.jsonl"),
        "`export` to .parquet": ("export", "--out", out / "export.parquet"),
        "`export` to .xlsx": ("export", "--out", out / "export.xlsx"),
        "`rebuild RUN`": ("rebuild", run_id),
    }
    for name, arguments in commands.items():
        if name == "`digest`" and pipeline.status(run_id, store=store)[0].items > MOST_DIGEST_ITEMS:
            yield name, f"refused in {citewell(*arguments, '--store', store, exits=2).seconds:.2f} s"
            continue
        first = citewell(*arguments, "--store", store)
        again = [citewell(*arguments, "--store", store) for _ in range(2 if first.seconds < 6 else 0)]
        yield name, _cell(median([first, *again]))
    for name, code in _API.items():
        program = f"import asyncio, sys, pipeline; job, store, url, day = sys.argv[1:]; {code}"
        yield name, _cell(measure(sys.executable, "-c", program, job, store, url, day))


def _time_view(store: Store, view: str) -> tuple[float, int]:
    """Seconds and rows on a new connection: binding the view, running it and fetching every row."""
    with open_tables(store) as connection:
        started = time.perf_counter()
        add_views(connection, view, store=store)
        rows = sum(len(batch) for batch in connection.sql(f"SELECT * FROM {view}").to_arrow_reader(10_000))
        return time.perf_counter() - started, rows


def time_views(store: Path) -> Iterator[tuple[object, ...]]:
    for view in (name for name, text in definitions().items() if " VIEW " in text):
        seconds, rows = sorted(_time_view(Store(store), view) for _ in range(3))[1]
        yield f"`{view}`", f"{rows:,}", f"{seconds:.2f}"


def first_minutes() -> None:
    with serving() as url, scratch() as folder:
        in_python = f"import pipeline; pipeline.ask({{}}, base_url={url!r}).to_arrow()"
        commands = {
            "`--help`": lambda: citewell("--help"),
            "`ask`": lambda: citewell("ask", "What is new?", "--base-url", url),
            "`check`": lambda: citewell("check", "--base-url", url),
            "`demo`": lambda: citewell("demo", "--store", Path(folder, "demo")),
            "API `ask()`, one question": lambda: measure(sys.executable, "-c", in_python.format("'What is new?'")),
            "API `ask()`, 20": lambda: measure(sys.executable, "-c", in_python.format("list(map(str, range(20)))")),
        }
        rows = ((name, _cell(median(each() for _ in range(5)))) for name, each in commands.items())
        report("Commands with no store to read; the server answers at once", ["", "Median of 5"], rows)


def main() -> None:
    with serving() as url, scratch() as name:
        columns = []
        for number, (count, day) in enumerate([(200, ""), (200, str(LAST_DAY)), (100_000, "")]):
            (folder := Path(name, str(number))).mkdir()
            job, store = write_job(folder, count), folder / "store"
            if day:
                asyncio.run(run_a_year(job, url, store, folder / "digest"))
                report("Views over 365 runs of 200", ["View", "Rows", "Seconds"], time_views(store))
            else:
                run_list(job, url, store)
            columns.append(dict(time_commands(job, url, store, folder, day)))
        report("Commands", ["", *_STORES], ((name, *(column[name] for column in columns)) for name in columns[0]))
