"""Time and memory of the commands that look after a store, on a research run with ten findings for each row."""

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.research import JOB, serving_on
from benchmarks.timing import citewell, median, report, run_list, scratch, write_list


def _rows(count: int) -> Iterator[tuple[str, ...]]:
    with scratch() as folder, serving_on(0) as url:
        job, store = Path(folder, "job.toml"), Path(folder, "store")
        job.write_text(JOB)
        write_list(Path(folder, "q.txt"), count)
        timings = {"`run`": run_list(job, url, store)}
        timings["`status`"] = median(citewell("status", job.stem, "--store", store) for _ in range(5))
        timings["`rebuild`"] = citewell("rebuild", job)
        shutil.rmtree(store / "findings")
        timings["`sql`, after a table was deleted"] = citewell("sql", "SELECT count(*) FROM findings", job)
        for name, (seconds, cpu, megabytes) in timings.items():
            yield f"{count:,}", name, f"{seconds:.2f}", f"{cpu:.2f}", f"{megabytes:.0f}"


def main(*counts: int) -> None:
    rows = (row for count in counts or (10_000, 100_000) for row in _rows(count))
    report("Upkeep of a run with ten findings a row", ["Rows", "", "Wall s", "CPU s", "Peak MB"], rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
