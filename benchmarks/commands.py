"""Every command, the Python API and every view, on a small store and two large ones that real runs have made."""

import asyncio
import os
import sys
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path

import pipeline
from benchmarks.timing import citewell, measure, median, report, run_list, scratch, write_list
from benchmarks.views import time_view
from benchmarks.workload import serving
from pipeline.core.settings import MOST_DIGEST_ITEMS
from pipeline.outputs.views import definitions
from pipeline.store.layout import Store

_LAST_DAY = date(2026, 12, 31)
_STORES = ["One run of 200", "365 runs of 200", "One run of 100,000"]
_API = {
    "API `status()`": "pipeline.status(store=store)",
    "API `connect()` and a query": "pipeline.connect(store).sql('FROM run_coverage').fetchall()",
    "API `run()`, nothing to do": "asyncio.run(pipeline.run(questions, store=store, base_url=url, date=day or None))",
}


async def _year(questions: Path, url: str, store: Path, digest: Path) -> None:
    """The digest folder gets the last month's pages only, which saves ten minutes."""
    os.environ["CITEWELL_API_KEY"] = "simulated"
    for age in reversed(range(365)):
        day, pages = _LAST_DAY - timedelta(age), digest if age < 30 else None
        await pipeline.run(questions, store=store, base_url=url, date=day, digest=pages, concurrency=64, budget=1e6)


def _commands(questions: Path, url: str, store: Path, out: Path, day: str) -> Iterator[tuple[str, str]]:
    run_id = f"{questions.stem}-{day}" if day else questions.stem
    dated = ("--date", day) if day else ()
    ask = ("run", questions, "--base-url", url, "--budget", 1e6, *dated)
    commands = {
        "`status`": ("status",),
        "`show`": ("show", f"{run_id}:150:1"),
        "`sql`, a count": ("sql", "SELECT count(*) FROM answers"),
        "`sql`, top domains": ("sql", "FROM domain_share ORDER BY answers DESC LIMIT 20"),
        "`run`, nothing to do": ask,
        "`run --dry-run`": (*ask, "--dry-run"),
        "`rerun`, nothing to do": ("rerun",),
        "`digest`": ("digest", "--out", out / "digest"),
        "`coverage --out`": ("coverage", "--out", out / "coverage.html"),
        "`export` to .csv": ("export", "--out", out / "export.csv"),
        "`export` to .xlsx": ("export", "--out", out / "export.xlsx"),
        "`export` to .jsonl": ("export", "--out", out / "export.jsonl"),
        "`export` to .parquet": ("export", "--out", out / "export.parquet"),
        "`rebuild RUN`": ("rebuild", run_id),
    }
    for name, arguments in commands.items():
        if name == "`digest`" and pipeline.status(run_id, store=store)[0].items > MOST_DIGEST_ITEMS:
            yield name, f"refused in {citewell(*arguments, '--store', store, exits=2).seconds:.2f} s"
            continue
        first = citewell(*arguments, "--store", store)
        again = [citewell(*arguments, "--store", store) for _ in range(2 if first.seconds < 3 else 0)]
        timing = median([first, *again])
        yield name, f"{timing.seconds:.2f} s, {timing.megabytes:.0f} MB"
    for name, code in _API.items():
        program = f"import asyncio, sys, pipeline; questions, store, url, day = sys.argv[1:]; {code}"
        timing = measure(sys.executable, "-c", program, questions, store, url, day)
        yield name, f"{timing.seconds:.2f} s, {timing.megabytes:.0f} MB"
    timing = citewell("purge", run_id, "--yes", "--store", store)
    yield "`purge RUN`", f"{timing.seconds:.2f} s, {timing.megabytes:.0f} MB"


def _views(store: Path) -> Iterator[tuple[object, ...]]:
    for view in (name for name, text in definitions().items() if " VIEW " in text):
        rows, seconds, _ = sorted(time_view(Store(store), view) for _ in range(3))[1]
        yield f"`{view}`", f"{rows:,}", f"{seconds:.2f}"


def main() -> None:
    with serving() as url, scratch() as name:
        folders = [Path(name, str(number)) for number in range(len(_STORES))]
        columns = []
        for folder, count, day in zip(folders, (200, 200, 100_000), ("", str(_LAST_DAY), ""), strict=True):
            folder.mkdir()
            questions, store = write_list(folder / "news.txt", count), folder / "store"
            if day:
                asyncio.run(_year(questions, url, store, folder / "digest"))
                report("Views over 365 runs of 200", ["View", "Rows", "Seconds"], _views(store))
            else:
                run_list(questions, url, store)
            columns.append(dict(_commands(questions, url, store, folder, day)))
        report("Commands", ["", *_STORES], ((name, *(column[name] for column in columns)) for name in columns[0]))
        others = {
            "`--help`": ("--help",),
            "`check`": ("check", "--base-url", url),
            "`demo`": ("demo", "--store", Path(name, "demo")),
        }
        rows = ((name, f"{median(citewell(*each) for _ in range(3)).seconds:.2f}") for name, each in others.items())
        report("Commands with no store to read", ["", "Seconds"], rows)
