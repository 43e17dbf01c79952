"""Time and memory of a research job with ten names as its list grows, and of `diff` and `export` after it."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.timing import citewell, report, run_list, scratch, write_list

JOB = """
list = "q.txt"
store = "store"
every = "month"

[extract]
ceo = "The current chief executive"
founded = { type = "integer", about = "Year of founding" }
employees = { type = "integer", about = "Number of employees" }
revenue = { type = "number", about = "Revenue in US dollars" }
headquarters = "The city of its head office"
products = { type = "list", about = "Its main products" }
profitable = { type = "boolean", about = "Whether it made a profit last year" }
reported = { type = "date", about = "When its last annual report came out" }
stage = { choices = ["private", "listed", "acquired"] }
website = "Its website"
"""
_SERVER = """
import asyncio, sys, uvloop
from pipeline.simulator import Scenario, Simulator

async def serve():
    async with Simulator(Scenario(days_ahead=int(sys.argv[1])), keep_requests=False) as simulator:
        print(simulator.url, flush=True)
        await asyncio.Future()

uvloop.run(serve())
"""


@contextmanager
def serving_on(days_ahead: int) -> Iterator[str]:
    with subprocess.Popen([sys.executable, "-c", _SERVER, str(days_ahead)], stdout=subprocess.PIPE) as server:
        try:
            yield server.stdout.readline().decode().strip()
        finally:
            server.terminate()


def _rows(count: int) -> Iterator[tuple[str, ...]]:
    with scratch() as folder, serving_on(0) as may, serving_on(31) as june:
        job, store = Path(folder, "job.toml"), Path(folder, "store")
        job.write_text(JOB)
        write_list(Path(folder, "q.txt"), count)
        steps = {
            "First month": lambda: run_list(job, may, store, "--date", "2026-05-01"),
            "Second month": lambda: run_list(job, june, store, "--date", "2026-06-01"),
            "Resume with nothing to do": lambda: run_list(job, june, store, "--date", "2026-06-01"),
            "`diff`": lambda: citewell("diff", job),
            "`export` to CSV": lambda: citewell("export", job, "--out", Path(folder, "out.csv")),
        }
        for name, step in steps.items():
            seconds, cpu, megabytes = step()
            yield f"{count:,}", name, f"{seconds:.1f}", f"{cpu:.1f}", f"{megabytes:.0f}"


def main(*counts: int) -> None:
    rows = (row for count in counts or (10_000, 100_000) for row in _rows(count))
    report("Research with ten names", ["Rows", "", "Wall s", "CPU s", "Peak MB"], rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
